-- What 0.1.0 stored is still there after an update.
\pset format unaligned
\pset tuples_only on
SELECT current_database() AS home \gset
CREATE DATABASE regression_haul_upgrade;
\c regression_haul_upgrade
CREATE EXTENSION pg_haul VERSION '0.1.0';
CREATE TABLE t (n int);
CREATE INDEX ON t (n);
INSERT INTO haul.reject_log
VALUES (nextval('haul.run_id_seq'), 1, current_user, 'public.t', 'old.csv', 2, 'n', NULL, '22P02', 'bad', NULL, 'x');

SELECT * FROM haul.load('t', program => 'seq 3');
ALTER EXTENSION pg_haul UPDATE;
SELECT run_id, indexes_pending FROM haul.load('t', program => 'seq 3', index_mode => 'suppress');
SELECT run_id, file, line, message FROM haul.rejects;
SELECT * FROM haul.build_indexes('t');
\c :home
DROP DATABASE regression_haul_upgrade;
