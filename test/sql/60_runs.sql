-- haul.runs has a row for each run, however it ends.
\pset format unaligned
CREATE TABLE run_t (n int PRIMARY KEY, m int);
SELECT coalesce(max(run_id), 0) AS before FROM haul.runs \gset
CREATE VIEW last_run AS
SELECT kind, target, status, files, file_count, bytes, rows_read, rows_loaded, rows_rejected,
       rows_filtered, sqlstate, error
FROM haul.runs ORDER BY run_id DESC LIMIT 1;

SELECT put(E'1,1\n2,2\n', 'run1.csv'), put(E'3,3\n\n', 'run2.csv');
SELECT run_id AS id FROM haul.load('run_t', 'haul/run?.csv') \gset
TABLE last_run;
SELECT elapsed = ended_at - started_at AS timed, owner = current_user AS owned,
       array(SELECT jsonb_object_keys(phases) ORDER BY 1) AS phases,
       abs(extract(epoch FROM elapsed) - (SELECT sum(value::numeric) FROM jsonb_each_text(phases))) < 1e-5 AS add_up
FROM haul.runs WHERE run_id = :id;
SELECT haul.stop(:id);
SELECT haul.stop(-1);

SELECT run_id AS id FROM haul.load('run_t', put(E'4,4\nx,5\n'), max_rejects => 1) \gset
TABLE last_run;
SELECT line FROM haul.rejects WHERE run_id = :id;
SELECT FROM haul.build_indexes('run_t');
TABLE last_run;

-- A failure outlives its rollback, and counts nothing as loaded.
SELECT FROM haul.load('run_t', put(E'5,5\n6,x\n'));
TABLE last_run;
SELECT failure($$SELECT haul.load('run_t', 'haul/none*')$$);
SELECT status, sqlstate FROM last_run;
SET statement_timeout = '200ms';
SELECT FROM haul.load('run_t', program => 'sleep 60');
RESET statement_timeout;
SELECT status, sqlstate, files FROM last_run;

-- So does a run that is rolled back after it has finished.
BEGIN;
SELECT FROM haul.load('run_t', put('7,7'));
SELECT status FROM last_run;
SAVEPOINT s;
SELECT FROM haul.load('run_t', put('8,8'));
ROLLBACK TO s;
SELECT status, rows_loaded, error FROM last_run;
COMMIT;
BEGIN;
SELECT FROM haul.load('run_t', put('9,9'));
ROLLBACK;
SELECT status, rows_loaded FROM haul.runs ORDER BY run_id DESC LIMIT 3;

-- A run within a run names it, and can see its progress.
CREATE TABLE run_inner (n int);
CREATE FUNCTION load_more() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%', (SELECT (kind, target, phase, per_cent, bar, rows_read) FROM haul.progress
                       WHERE pid = pg_backend_pid());
    PERFORM haul.load('run_inner', program => 'seq 3');
    RETURN NULL;
END $$;
CREATE TRIGGER more AFTER INSERT ON run_t EXECUTE FUNCTION load_more();
SELECT run_id AS id FROM haul.load('run_t', put('10,10')) \gset
SELECT target, parent_id = :id AS is_inner, rows_loaded FROM haul.runs WHERE run_id >= :id ORDER BY run_id;
DROP FUNCTION load_more CASCADE;
SELECT count(*) FROM haul.progress;

-- Users see and stop only their own.
CREATE ROLE regress_run_user;
GRANT INSERT ON run_inner TO regress_run_user;
SET ROLE regress_run_user;
SELECT FROM haul.load('run_inner', program => 'seq 3');
SELECT target, status, sqlstate FROM haul.runs;
SELECT count(*) FROM haul.recent_runs();
SELECT regexp_replace(failure(format('SELECT haul.stop(%s)', :id)), '\d+$', 'N');
SELECT FROM haul.run_log;
SET pg_haul.run_retention = 0;
RESET ROLE;

-- Failed runs move to the table, once each, and then their files go.
SELECT count(*) AS runs FROM haul.runs WHERE run_id > :before;
SET pg_haul.run_retention = -1;
SELECT FROM haul.load('run_inner', program => 'true');
SET pg_haul.run_retention = '1d';
SELECT FROM haul.load('run_inner', program => 'true');
SELECT count(*) AS in_files FROM haul.recent_runs();
SELECT status, count(*) FROM haul.runs WHERE run_id > :before GROUP BY 1 ORDER BY 1;

-- Retention goes by when a run ended.
UPDATE haul.run_log SET started_at = started_at - interval '3 h',
                        updated_at = updated_at - CASE WHEN run_id <> :id THEN interval '3 h' ELSE '0' END;
SET pg_haul.run_retention = '2h';
SELECT FROM haul.load('run_inner', program => 'true');
SELECT target FROM haul.runs ORDER BY run_id;

-- Files do not pile up where no run ever commits.
SELECT max(run_id) AS before FROM haul.runs \gset
SELECT put('x') AS bad \gset
SELECT count(failure(format('SELECT haul.load(''run_inner'', %L) -- %s', :'bad', i))) FROM generate_series(1, 250) i;
SELECT count(*) <= 200 AS few_in_files FROM haul.recent_runs();
SELECT status, count(*), count(DISTINCT run_id) AS ids FROM haul.runs WHERE run_id > :before GROUP BY 1;
SELECT FROM haul.load('run_inner', program => 'true');

DROP VIEW last_run;
DROP TABLE run_t, run_inner;
DROP ROLE regress_run_user;
