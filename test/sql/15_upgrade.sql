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

-- So is what 0.2.0 stored, and the update adds feeds.
SELECT pg_get_function_arguments(oid) AS arguments FROM pg_proc WHERE prosrc = 'haul_load' \gset
CREATE TABLE result (LIKE haul.load_result);
DROP EXTENSION pg_haul;
CREATE EXTENSION pg_haul VERSION '0.2.0';
CREATE FUNCTION load(:arguments) RETURNS SETOF result AS 'pg_haul', 'haul_load' LANGUAGE C;
SELECT indexes_pending FROM load('t', program => 'echo 4', index_mode => 'suppress');
ALTER EXTENSION pg_haul UPDATE;
SELECT * FROM haul.build_indexes('t');
SELECT haul.create_feed('f', queue => true), haul.start_feed('f'),
       haul.enqueue('f', '{"op": "c", "table": "t", "after": {"n": 5}}');
SELECT haul.wait_feed('f');
SELECT n FROM t WHERE n > 3 ORDER BY n;
SELECT haul.drop_feed('f');
\c :home
DROP DATABASE regression_haul_upgrade;
