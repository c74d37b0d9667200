-- Parallel workers help haul.build_indexes to scan a table.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SET client_min_messages = error;
SELECT set_config('tests.caller', pg_backend_pid()::text, false) IS NOT NULL;
SELECT put_query($$SELECT i, pick(i, 1, 500), nullif('v' || pick(i, 2, 9), 'v0')
                   FROM generate_series(1, 40000) i$$, 'a.csv');

-- While one process dwells on the first row, the others get the next pages.
CREATE FUNCTION dwell(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF id = 1 THEN
        PERFORM pg_sleep(0.2);
    END IF;
    RETURN id;
END $$;
CREATE TABLE t (id int, n int, v text) WITH (autovacuum_enabled = off);
CREATE INDEX t_slow ON t (dwell(id));
CREATE INDEX t_n ON t (n DESC, v);
CREATE INDEX t_some ON t (upper(v)) WHERE n < 100;

CREATE PROCEDURE refill(index_mode text DEFAULT 'suppress') LANGUAGE sql
AS $$SELECT haul.load('t', 'haul/a.csv', 'replace', index_mode => index_mode)$$;
CREATE FUNCTION scanned() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    how text := (SELECT string_agg(DISTINCT source, ', ') FROM haul.build_indexes('t', workers => 3));
BEGIN
    RETURN format('%s; %s; %s and %s beyond the rows', how, checked('t'),
                  entries_of('t_n') - (SELECT count(*) FROM t),
                  entries_of('t_some') - (SELECT count(*) FROM t WHERE n < 100));
END $$;

CALL refill();
SELECT scanned();

-- The caller's own rows, with some that it has rolled back
BEGIN ISOLATION LEVEL SERIALIZABLE;
CALL refill();
SAVEPOINT s;
INSERT INTO t SELECT -i, 1, 'gone' FROM generate_series(1, 5000) i;
ROLLBACK TO s;
INSERT INTO t SELECT -i, 1, 'kept' FROM generate_series(1, 5000) i;
SELECT scanned();
COMMIT;

-- Changed pages among those that files have
CALL refill('info-output');
UPDATE t SET n = n + 1 WHERE id % 3000 < 2;
DELETE FROM t WHERE id BETWEEN 20000 AND 21000;
VACUUM t;
SELECT scanned();

-- Queries with older snapshots must pass over an index if any process met a broken chain.
ALTER TABLE t SET (fillfactor = 90);
BEGIN;
CALL refill();
SAVEPOINT s;
SELECT scanned();
SELECT bool_or(indcheckxmin) FROM pg_index WHERE indrelid = 't'::regclass;
ROLLBACK TO s;
UPDATE t SET n = n WHERE id = 10000;
SELECT count(*) FROM haul.build_indexes('t', workers => 3);
SELECT checked('t'), bool_and(indcheckxmin) FROM pg_index WHERE indrelid = 't'::regclass;
COMMIT;

-- Keys that are far larger than their rows, and more than there is memory for
CREATE INDEX t_long ON t (repeat(md5(id::text), 12));
CALL refill();
SET maintenance_work_mem = '1MB';
SELECT scanned(), entries_of('t_long');
RESET maintenance_work_mem;
DROP INDEX t_long;

-- A worker's error is the caller's, and a function that is unsafe keeps workers out.
CREATE FUNCTION only_here(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$
BEGIN
    IF pg_backend_pid() <> current_setting('tests.caller')::int THEN
        RAISE 'in a worker, as %', current_user;
    END IF;
    PERFORM pg_sleep(current_setting('tests.patience')::float8) WHERE id = 1;
    RETURN id;
END $$;
SET tests.patience = 0;
CREATE ROLE regress_haul_scanned;
ALTER TABLE t OWNER TO regress_haul_scanned;
TRUNCATE t;
CREATE INDEX t_here ON t (only_here(id));
CALL refill();
SET tests.patience = 60;
\set VERBOSITY terse
SELECT scanned();
SET tests.patience = 0.2;
ALTER FUNCTION only_here PARALLEL RESTRICTED;
SELECT scanned();

-- Nor can they read a temporary table, or start if there is no place for them.
CREATE TEMP TABLE own (LIKE t);
CREATE INDEX ON own (dwell(id));
SELECT rows_loaded FROM haul.load('own', 'haul/a.csv', index_mode => 'suppress');
SELECT source, checked('own') FROM haul.build_indexes('own', workers => 3);
DROP INDEX t_here;
SET max_parallel_workers = 0;
CALL refill();
SELECT scanned();

DROP TABLE t, own;
DROP ROUTINE dwell, only_here, refill, scanned;
DROP ROLE regress_haul_scanned;
