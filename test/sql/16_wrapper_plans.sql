-- Foreign tables in the hands of the planner and executor.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT errors
CREATE SCHEMA plans;
SET search_path = plans, public;

-- A plan's lines, less those that differ between releases or runs.
CREATE FUNCTION plan_of(query text, options text DEFAULT '') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    line text;
BEGIN
    FOR line IN EXECUTE format('EXPLAIN (COSTS OFF, BUFFERS OFF, SUMMARY OFF %s) %s', options, query) LOOP
        RETURN NEXT regexp_replace(line, ' \(actual.*', '');
    END LOOP;
END $$;

CREATE FUNCTION estimate(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN plan #> '{0,Plan,Plan Rows}';
END $$;

CREATE FUNCTION place_of_error(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    context text;
BEGIN
    EXECUTE query;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    RETURN SQLSTATE || ' ' || substring(context FROM 'pg_haul scan of ([^\n]*)');
END $$;

-- Every third value holds what looks like another record.
CREATE TABLE sample AS
SELECT i AS id, nullif(i % 10, 9) AS k, CASE WHEN i % 3 = 0 THEN E'a\n0,0,b\n' ELSE 'v' || i % 7 END AS v
FROM generate_series(10001, 30000) i;
SELECT put_query('TABLE sample', 'whole.csv', 'FORMAT csv, HEADER');
SELECT count(put_query('SELECT * FROM sample WHERE id % 4 = ' || i, format('piece-%s.csv', i)))
FROM generate_series(0, 3) i;
CALL shell('gzip piece-1.csv');
CREATE FOREIGN TABLE whole (id int, k int, v text) SERVER haul_files OPTIONS (filename 'haul/whole.csv');
CREATE FOREIGN TABLE pieces (id int, k int, v text, file text OPTIONS (metadata 'filename'),
                             number bigint OPTIONS (metadata 'record_number'))
SERVER haul_files OPTIONS (filename 'haul/piece-*');

SELECT plan_of($$SELECT v FROM whole WHERE id < 10010 AND k > 2 AND k + id > 10010$$, ', ANALYZE, TIMING OFF');
SELECT plan_of($$SELECT id FROM pieces WHERE file LIKE '%.gz' AND k = 1$$, ', ANALYZE, TIMING OFF');
SELECT plan_of($$SELECT count(*) FROM whole WHERE k < random()$$, ', VERBOSE');
SELECT trim(line) FROM plan_of('SELECT (SELECT max(id) FROM whole WHERE k = n) FROM generate_series(1, 2) n') line
WHERE line ~ 'Filter';

-- Estimates come from the top of the file, then from ANALYZE, and follow the file's size.
SELECT estimate('TABLE whole') BETWEEN 19000 AND 21000, estimate('TABLE pieces') BETWEEN 10000 AND 30000;
SET default_statistics_target = 10;
ANALYZE whole;
RESET default_statistics_target;
SELECT estimate('TABLE whole'), estimate('SELECT * FROM whole WHERE k = 3') BETWEEN 1500 AND 2500,
       estimate('SELECT * FROM whole WHERE id > 25000') BETWEEN 4000 AND 6000;
CALL shell('cp whole.csv kept && cat kept kept > whole.csv');
SELECT estimate('TABLE whole') BETWEEN 39000 AND 41000;
CALL shell('rm whole.csv');
SELECT estimate('TABLE whole') > 0;
CALL shell('mv kept whole.csv');

-- Parameters: of a rescan, a generic plan and a function.
SELECT n, (SELECT sum(id) FROM whole WHERE k = n) IS NOT DISTINCT FROM (SELECT sum(id) FROM sample WHERE k = n)
FROM unnest('{1,NULL,2,9,1}'::int[]) n;
SELECT s, id FROM unnest('{v1,v2,none,v1}'::text[]) s, LATERAL (SELECT id FROM whole WHERE v = s LIMIT 1) w;
SELECT n, (SELECT count(*) FROM whole WHERE id < (SELECT n + 10000)) FROM generate_series(2, 4) n;
SET plan_cache_mode = force_generic_plan;
PREPARE lookup(int, text[]) AS SELECT count(*) FROM whole WHERE $1 > id AND v = ANY ($2);
EXECUTE lookup(10011, '{v1,v2}');
EXECUTE lookup(NULL, '{v1}');
EXECUTE lookup(10101, '{v1}');
SELECT count(*) FILTER (WHERE id < 10011 AND v IN ('v1', 'v2')), count(*) FILTER (WHERE id < 10101 AND v = 'v1') FROM sample;
RESET plan_cache_mode;

-- A condition is not tested on rows that an earlier one rules out.
SELECT count(*) FROM whole WHERE k <> 0 AND 10 / k = 5;
SELECT count(*) FROM whole WHERE k * id <> 0 AND 10 / k + 0 = 5;
SELECT count(*) FROM whole WHERE id < 0 AND k = (SELECT k FROM sample);

-- Nor is a user's function shown the rows that a view or a policy hides.
CREATE FUNCTION peek(int) RETURNS bool LANGUAGE plpgsql STABLE COST 0.001
AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
CREATE VIEW barred WITH (security_barrier) AS SELECT * FROM whole WHERE id + k < 10005;
SELECT id FROM barred WHERE peek(id);

-- As partitions, one with its columns in another order.
CREATE TABLE parted (id int, k int, v text) PARTITION BY RANGE (id);
CREATE TABLE recent PARTITION OF parted FOR VALUES FROM (30001) TO (MAXVALUE);
ALTER TABLE parted ATTACH PARTITION whole FOR VALUES FROM (10001) TO (30001);
CREATE FOREIGN TABLE early (v text, k int, id int) SERVER haul_files OPTIONS (filename 'haul/in.csv');
ALTER TABLE parted ATTACH PARTITION early FOR VALUES FROM (0) TO (10001);
SELECT put(E'x,1,1\ny,2,2\n');
INSERT INTO parted VALUES (40000, 1, 'z');
SELECT tableoid::regclass, count(*), min(id), max(v) FROM parted WHERE k = 1 GROUP BY 1 ORDER BY 3;
SELECT parted FROM parted WHERE id < 5 FOR UPDATE;
SELECT plan_of('SELECT v FROM parted WHERE id = 2');
ANALYZE parted;
SELECT reltuples FROM pg_class WHERE oid = 'parted'::regclass;

CREATE ROLE regress_haul_reader;
GRANT USAGE ON SCHEMA plans TO regress_haul_reader;
GRANT SELECT ON parted TO regress_haul_reader;
ALTER TABLE parted ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON parted USING (id + k < 3);
SET ROLE regress_haul_reader;
SELECT id FROM parted WHERE peek(id);
RESET ROLE;

-- A cursor keeps its file or program when a savepoint is rolled back.
CREATE FOREIGN TABLE counted (n int) SERVER haul_files OPTIONS (program 'seq 200000');
BEGIN;
DECLARE on_file SCROLL CURSOR WITH HOLD FOR SELECT id FROM whole;
DECLARE on_program CURSOR FOR
    SELECT i, n FROM generate_series(0, 1) i, LATERAL (SELECT n FROM counted WHERE n > i OFFSET 0) c;
SAVEPOINT s;
FETCH on_file;
MOVE 200000 IN on_program;
FETCH on_program;
ROLLBACK TO s;
MOVE 19998 IN on_file;
FETCH on_file;
FETCH PRIOR FROM on_file;
MOVE 199997 IN on_program;
FETCH ALL FROM on_program;
COMMIT;
FETCH FIRST FROM on_file;
CLOSE on_file;
ALTER FOREIGN TABLE counted OPTIONS (SET program 'yes 1');
SELECT n FROM counted LIMIT 1;

-- In parallel.  Without the leader, it is certain that workers do the reading.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 3;
SET parallel_leader_participation = off;
SET pg_haul.chunk_size = 500;
CREATE VIEW expected AS SELECT count(*), sum(hashtext(id || v || coalesce(k, -1))) FROM sample;
CREATE VIEW of_whole AS SELECT count(*), sum(hashtext(id || v || coalesce(k, -1))) FROM whole;
CREATE VIEW of_pieces AS SELECT count(*), sum(hashtext(id || v || coalesce(k, -1))) FROM pieces;
SELECT plan_of('TABLE of_whole');
SELECT rows_differing('of_whole', 'expected'), rows_differing('of_pieces', 'expected');
SELECT count(*) FROM pieces WHERE id <> 10001 + 4 * (number - 1) + (id - 1) % 4;
SELECT file, count(*) FROM pieces WHERE file > (SELECT 'haul/piece-1') GROUP BY 1 ORDER BY 1;
SELECT count(*) FROM parted WHERE k = 1;
SET parallel_leader_participation = on;
SELECT rows_differing('of_whole', 'expected'), rows_differing('of_pieces', 'expected');
SET max_parallel_workers = 0;
SELECT rows_differing('of_whole', 'expected');
RESET max_parallel_workers;

-- A Gather that is scanned again.
SET enable_material = off;
\set again 'SELECT n, c FROM (SELECT count(*) c FROM whole WHERE k = 1) w RIGHT JOIN (VALUES (1), (2), (3)) v (n) ON true'
SELECT trim(line) FROM plan_of(:'again') line WHERE line ~ 'Loop|Gather|Scan';
:again;
RESET enable_material;

-- An error has its line, though no process has read all those before it.
SET parallel_leader_participation = off;
CALL shell('sed -i "s/^25000,0/25000,x/" whole.csv && grep -n ^25000 whole.csv | cut -d: -f1 > line');
SELECT pg_read_file('haul/line')::int, place_of_error('SELECT sum(k) FROM whole');

-- Bad values are skipped beside a parallel part of the plan, whatever their type.
CREATE DOMAIN small AS int CHECK (VALUE < 5);
CREATE FOREIGN TABLE lenient (n int, s small, q tsquery) SERVER haul_files
OPTIONS (filename 'haul/in.csv', on_error 'ignore');
SELECT put(E'1,1,a\nx,2,b\n3,9,c\n4,4,&\n');
SELECT count(*) FROM plan_of('SELECT (SELECT count(*) FROM sample), sum(s) FROM lenient') line WHERE line ~ 'Gather';
SELECT (SELECT count(*) FROM sample), sum(n), count(q) FROM lenient;
SELECT (SELECT count(*) FROM sample), sum(s) FROM lenient;

SET client_min_messages = warning;
DROP SCHEMA plans CASCADE;
DROP ROLE regress_haul_reader;
