-- A load needs COPY's rights, and no more.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SELECT put_query('SELECT i AS id, i % 3 AS v FROM generate_series(1, 3000) i', options => 'FORMAT csv, HEADER');
CREATE ROLE regress_haul_loader NOLOGIN;
CREATE ROLE regress_haul_other NOLOGIN;
CREATE TABLE t (n int GENERATED ALWAYS AS IDENTITY, id int, v int CHECK (v < 9), secret text DEFAULT 'hidden');

CREATE FUNCTION attempt(arguments text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    SET LOCAL ROLE regress_haul_loader;
    outcome := failure(format('SELECT haul.load(%s, workers => 2)', arguments));
    RESET ROLE;
    RETURN outcome;
END $$;

-- Files: a refusal does not say whether the file exists.
SELECT attempt($$'t', 'haul/in.csv'$$);
SELECT attempt($$'t', 'haul/missing*'$$);
GRANT pg_read_server_files TO regress_haul_loader;
SELECT attempt($$'t', program => 'cat haul/in.csv'$$);

-- The table and its columns
SELECT attempt($$'t', 'haul/in.csv'$$);
GRANT INSERT (id) ON t TO regress_haul_loader;
SELECT attempt($$'t', 'haul/in.csv'$$);
GRANT INSERT (v) ON t TO regress_haul_loader;
SELECT attempt($$'t', 'haul/in.csv'$$);
SELECT attempt($$'t', ARRAY['haul/in.csv', put(E'id,secret\n1,a\n', 'more.csv')]$$);
SELECT count(*), max(n) FROM t;
SELECT attempt($$'t', 'haul/in.csv', 'replace'$$);
GRANT TRUNCATE ON t TO regress_haul_loader;
SELECT attempt($$'t', 'haul/in.csv', 'replace'$$);
SELECT attempt($$'t', 'haul/in.csv', 'replace', log_mode => 'none'$$);

SELECT attempt($$'t', 'haul/in.csv', reject_file => full_path('forbidden')$$);
SELECT pg_stat_file('haul/forbidden', true) IS NULL;
GRANT pg_write_server_files, pg_execute_server_program TO regress_haul_loader;
SELECT attempt($$'t', program => 'cat haul/in.csv', reject_file => full_path('allowed')$$);
REVOKE pg_write_server_files, pg_execute_server_program FROM regress_haul_loader;

-- A serial column needs the right to its sequence; USAGE is enough.
CREATE TABLE numbered (n serial, id int, v int);
GRANT INSERT ON numbered TO regress_haul_loader;
SELECT attempt($$'numbered', 'haul/in.csv', max_rejects => -1$$);
GRANT USAGE ON numbered_n_seq TO regress_haul_loader;
SELECT attempt($$'numbered', 'haul/in.csv'$$);
SELECT count(*) FROM numbered WHERE n = id;

-- A table's expressions run as the user who loads.
CREATE FUNCTION is_loader() RETURNS boolean LANGUAGE plpgsql
AS $$BEGIN RETURN current_user = 'regress_haul_loader'; END$$;
ALTER TABLE numbered ADD CHECK (is_loader()) NOT VALID, ADD who name DEFAULT current_user;
SELECT attempt($$'numbered', 'haul/in.csv'$$);
SELECT count(*) FROM numbered WHERE who = 'regress_haul_loader';

-- Anyone can load stdin.  A reject shows no column that the user may not read.
GRANT INSERT (id, v) ON t TO regress_haul_other;
SET ROLE regress_haul_other;
SET client_min_messages = warning;
SELECT haul.enable_copy();
COPY t (id, v) FROM stdin (haul, max_rejects 1);
1	1
2	10
\.
RESET client_min_messages;
SELECT owner, file, line, detail FROM haul.rejects;
SELECT failure(statement) FROM unnest(ARRAY[
    'TABLE haul.reject_log', 'UPDATE haul.rejects SET line = 0', $$SELECT nextval('haul.run_id_seq')$$,
    $$SELECT haul.load('haul.reject_log', 'stdin')$$, $$SELECT haul.load('haul.rejects', 'stdin')$$,
    $$COPY t FROM 'haul/in.csv' (haul)$$]) statement;

-- Users see and delete only their own rejects.
SET ROLE regress_haul_loader;
SELECT count(*) FROM haul.rejects;
DELETE FROM haul.rejects;
RESET ROLE;
SELECT count(*) FROM haul.rejects WHERE owner = 'regress_haul_other';

-- Row security
TRUNCATE t;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON t WITH CHECK (id % 1000 <> 0);
SELECT attempt($$'t', 'haul/in.csv'$$);
SET ROLE regress_haul_loader;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', workers => 2, max_rejects => 3) r;
SELECT line, sqlstate FROM haul.rejects ORDER BY reject_number;
RESET ROLE;
SELECT attempt($$'t', 'haul/more.csv', max_rejects => -1$$);
SELECT counts(r) FROM haul.load('t', 'haul/in.csv') r;

-- Rights on a parent are enough for its partitions, and give none to load them directly.
CREATE TABLE p (id int, v int) PARTITION BY LIST (v);
CREATE TABLE p1 PARTITION OF p DEFAULT;
GRANT INSERT ON p TO regress_haul_loader;
SELECT attempt($$'p', 'haul/in.csv'$$);
SELECT attempt($$'p1', 'haul/in.csv'$$);

DROP TABLE t, numbered, p;
DROP ROLE regress_haul_loader, regress_haul_other;
