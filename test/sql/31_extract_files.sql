-- Where an extract's rows go, and what becomes of the files that were there.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA files;
SET search_path = files, public;
CALL use_helpers();
CREATE TABLE t (id int NOT NULL, gone int, v text, twice int GENERATED ALWAYS AS (id * 2) STORED);
ALTER TABLE t DROP gone;
INSERT INTO t SELECT i, md5(i::text) FROM generate_series(1, 3000) i;
CREATE TABLE back (LIKE t INCLUDING GENERATED);
CREATE PROCEDURE start_over() LANGUAGE sql AS $$ CALL shell('rm -rf out && mkdir out out/lobs') $$;

-- Each file is as the result says, and together they load as the table.
CREATE FUNCTION files(arguments text, name text DEFAULT 'out/t.csv', source text DEFAULT 't') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT string_agg(format('%%s: %%s', replace(path, full_path('out/'), ''), rows), ', ')
                             || CASE WHEN bool_and(bytes = (pg_stat_file(path)).size) THEN '' ELSE ' WRONG SIZE' END
                      FROM haul.extract(%L, %L, %s)$q$, source, full_path(name), arguments) INTO result;
    PERFORM haul.load('back', 'haul/' || name || '.haul-manifest', 'replace', min_rows => 0);
    RETURN result || format('; %s differ', rows_differing('t', 'back'));
END $$;

CALL start_over();
SELECT files('workers => 3'), listing('out');
SELECT rows_of('t') = rows_of('back') AS in_table_order;
SELECT files($$parts => 3, if_exists => 'overwrite', options => '{"header": true}'$$), listing('out');
SELECT files($$parts => 2, if_exists => 'overwrite'$$), listing('out');
SELECT files($$max_file_size => '40kB', if_exists => 'overwrite'$$), listing('out');
SELECT rows_of('t') = rows_of('back') AS in_table_order, max((pg_stat_file('haul/out/' || name)).size) BETWEEN 38000 AND 40960
FROM pg_ls_dir('haul/out') name WHERE name LIKE '%.csv';
SELECT files($$max_file_size => 40000, parts => 2$$, 'out/t.bin.gz') LIKE 't.0001-0001.bin.gz: %t.0002-0001.bin.gz: %; 0 differ';
SELECT rows FROM haul.extract('SELECT 1 UNION ALL SELECT 2', full_path('out/few.csv'), parts => 3);
SELECT rows > 1000 FROM haul.extract('t', ARRAY[full_path('out/a.csv'), full_path('out/b.csv')]);
SELECT path = full_path('out/run-' || run_id) FROM haul.extract('t', full_path('out/run-{run_id}'));
SELECT put_extract('SELECT 1, 2', 'out/tabs.tsv'), bytes_of('out/tabs.tsv');

-- A file for each partition, through the parent's rules
CREATE TABLE parent (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF parent FOR VALUES FROM (0) TO (1000);
CREATE TABLE high PARTITION OF parent FOR VALUES FROM (1000) TO (9000) PARTITION BY RANGE (id);
CREATE TABLE "../odd name" (v text, id int);
ALTER TABLE high ATTACH PARTITION "../odd name" FOR VALUES FROM (1000) TO (5000);
CREATE TABLE vacant PARTITION OF high DEFAULT;
INSERT INTO parent SELECT id, v FROM t;
CALL start_over();
SELECT files('by_partition => true, workers => 3', source => 'parent');
SELECT files($$by_partition => true, if_exists => 'overwrite'$$, source => 'SELECT * FROM parent WHERE id < 1000 AND random() < 2');
SELECT files($$by_partition => true, if_exists => 'overwrite'$$, source => 'SELECT * FROM parent WHERE false'), listing('out');
SELECT failure($$SELECT haul.extract('SELECT * FROM parent ORDER BY v', full_path('out/x'), by_partition => true)$$);

CREATE TABLE heir () INHERITS (back);
SELECT note FROM haul.extract('back', full_path('out/back'));
DROP TABLE heir;

-- Files that exist
CALL start_over();
SELECT put('old', 'out/t.csv');
SELECT failure($$SELECT files('workers => 1')$$), bytes_of('out/t.csv'), listing('out');
CALL shell('touch -d 2026-12-31T23:59:58Z out/t.csv && chmod 600 out/t.csv');
SELECT files($$if_exists => 'rename_old'$$), listing('out');
CALL shell('test "$(stat -c %a out/t.csv)" = 600');
CALL start_over();
CREATE TABLE docs AS SELECT i AS id, int4send(i) AS body FROM generate_series(1, 2) i;
CREATE FUNCTION put_docs(source text, if_exists text) RETURNS bigint LANGUAGE sql
RETURN (SELECT sum(rows) FROM haul.extract(source, full_path('out/d.csv'), parts => 2, if_exists => if_exists,
                                           options => jsonb_build_object('lob_dir', full_path('out/lobs'))));
SELECT put_docs('docs', 'error'), listing('out/lobs');
CALL shell('mkdir aside && mv out/d.* aside');
SELECT failure($$SELECT put_docs('docs', 'error')$$) LIKE '58P02 file "haul/out/lobs/d.csv.1-%" already exists', listing('out');
CALL shell('mv aside/* out && rmdir aside && touch -d 2026-12-31T23:59:58Z out/d.* out/lobs/*');
SELECT put_docs($$SELECT 3 AS id, 'new'::bytea AS body$$, 'rename_old'), listing('out'), listing('out/lobs');
SELECT rows_loaded FROM haul.load('docs', 'haul/out/d.csv.20261231T235958Z.haul-manifest', 'replace');
SELECT rows_loaded FROM haul.load('docs', 'haul/out/d.000?.csv');
TABLE docs;

-- A failure leaves all as it was.
CREATE TABLE before AS SELECT listing('out') || listing('out/lobs') AS names, bytes_of('out/d.0001.csv');
SELECT failure(format($$SELECT put_docs('SELECT id, int4send(1 / (id - 2900)) FROM t', %L)$$, if_exists)),
       (listing('out') || listing('out/lobs'), bytes_of('out/d.0001.csv')) = (TABLE before)
FROM unnest('{overwrite,rename_old}'::text[]) if_exists;
SELECT put_docs('docs', 'overwrite'), listing('out/lobs');

-- Files of one name in two directories keep each its own LOB files.
CALL shell('mkdir out/monday out/tuesday');
SELECT put_extract(format('SELECT 1 AS id, %L::bytea AS body', day), format('out/%s/d.csv', day),
                   jsonb_build_object('lob_dir', full_path('out/lobs')))
FROM unnest('{monday,tuesday}'::text[]) day;
SELECT rows_loaded FROM haul.load('docs', 'haul/out/*day/d.csv', 'replace');
SELECT encode(body, 'escape') FROM docs;

-- A name that leaves no room for the manifest's is refused before any row is read.
SELECT left(failure($$SELECT put_extract('SELECT 1 / (id - 1) FROM t', repeat('n', 228))$$), 20);

-- Programs
SELECT path, rows, bytes FROM haul.extract('t', program => 'cat > haul/piped');
SELECT put_query('SELECT id, v FROM t'), bytes_of('piped') = bytes_of('in.csv');
SELECT failure($$SELECT haul.extract('t', program => 'cat > /dev/null; exit 3')$$);
SELECT failure($$SELECT haul.extract('SELECT generate_series(1, 1000000)', program => 'head -c 1 > /dev/null')$$);

-- Rows that the query takes from their table
SELECT rows, note FROM haul.extract('DELETE FROM parent WHERE id < 10 RETURNING *', full_path('out/old.csv'), workers => 2);
SELECT min(id) FROM parent;
BEGIN READ ONLY;
SELECT run_id, rows FROM haul.extract('t', full_path('out/read-only'));
SELECT failure($$SELECT haul.extract('t', full_path('out/night-{run_id}'))$$);
COMMIT;
SELECT kind, target, status, rows_loaded, bytes FROM haul.runs WHERE kind = 'extract' AND status = 'ok' ORDER BY run_id DESC LIMIT 1;

-- Arguments
SELECT failure(format('SELECT haul.extract(%s)', replace(arguments, 'OUT', quote_literal(full_path('out/x')))))
FROM unnest(ARRAY[$$NULL, OUT$$, $$'t'$$, $$'t', OUT, program => 'cat'$$, $$'nope', OUT$$, $$'t', 'relative'$$,
                  $$'SELECT 1; SELECT 2', OUT$$, $$'DROP TABLE t', OUT$$, $$'DELETE FROM t', OUT$$, $$'SELECT 1 INTO made', OUT$$,
                  $$'t', OUT || '/y'$$, $$'t', full_path('out')$$, $$'t', OUT || '.haul-manifest'$$, $$'t', ARRAY[OUT, OUT]$$,
                  $$'t', OUT, parts => 0$$, $$'t', OUT, parts => 2, by_partition => true$$, $$'t', 'stdout', parts => 2$$,
                  $$'t', OUT, max_file_size => 10$$, $$'t', OUT, max_file_size => 'big'$$, $$'t', OUT, if_exists => 'append'$$,
                  $$'t', OUT, driving_table => 'docs'$$]) arguments;
SELECT haul.extract('SELECT nope FROM t', 'stdout');

-- Rights
CREATE ROLE regress_haul_reader;
GRANT USAGE ON SCHEMA files TO regress_haul_reader;
SET ROLE regress_haul_reader;
SELECT failure($$SELECT haul.extract('SELECT 1', full_path('out/x'))$$);
SELECT failure($$SELECT haul.extract('SELECT 1', program => 'cat')$$);
SELECT failure($$SELECT haul.extract('SELECT ''a''::bytea', 'stdout', options => jsonb_build_object('lob_dir', full_path('out')))$$);
SELECT failure($$SELECT haul.extract('SELECT 1 AS id', 'stdout', options => jsonb_build_object('copybook', full_path('r.cpy')))$$);
SELECT failure($$SELECT haul.extract('parent', 'stdout')$$);
RESET ROLE;
GRANT pg_write_server_files TO regress_haul_reader;
GRANT SELECT (id) ON parent TO regress_haul_reader;
ALTER TABLE parent ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON parent USING (id % 2 = 0);
SET ROLE regress_haul_reader;
SELECT failure($$SELECT haul.extract('parent', full_path('out/x'))$$);
SELECT rows, workers FROM haul.extract('SELECT id FROM parent', full_path('out/x'), by_partition => true, workers => 2);
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA files CASCADE;
DROP ROLE regress_haul_reader;
