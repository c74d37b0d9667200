-- LOBs, in files of their own and inline.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = UTC;

CALL shell('mkdir lobs lobs/sub lobs2 && mkfifo lobs/pipe && ln -s a lobs/alias && ln -s ../secret lobs/out \
            && ln -s ../lobs2 lobs/door && ln -s loop lobs/loop && ln -s lobs linked');
SELECT count(put_bytes(name, content))
FROM (VALUES ('lobs/a', '\x00ff01'::bytea), ('lobs/b', 'words'), ('lobs/empty', ''), ('lobs/sub/c', 'c'),
             ('lobs/.hidden', 'h'), ('lobs/sjis', '\x8e52'), ('lobs/be', '\xfeff5c71'), ('lobs/le', '\xfffe715c'),
             ('lobs/json', '{"a":1}'), ('secret', 's'), ('lobs2/d', 'd')) v(name, content);
\set csv 'lob_dir ''haul/lobs'''
\set hirdb 'format ''hirdb'', framing ''sentinel'''

-- A file for each value
SELECT read_both('n int, v bytea', :'csv', E'1,a\n2,empty\n3,\n4,sub/c\n5,alias\n6,sub/../b\n7,.hidden\n');
SELECT read_both('v bytea', $$lob_dir 'haul/linked/'$$, E'a\nalias\n');
SELECT read_both('v bytea', :'csv' || $$, format 'text'$$, 'b');
SELECT read_both('n smallint, v bytea', :'hirdb' || ',' || :'csv', hex('0100 0100 61 | 0200 0400 23232323'));
SELECT read_both('v bytea', $$format 'hirdb', $$ || :'csv', hex('0B000000 08000000 0100 61 | 08000000 00000000'));
SELECT read_both('v bytea', $$fields '6', $$ || :'csv', E'a     \n      \n');
SELECT read_both('v bytea', $$format 'binary', $$ || :'csv',
                 pg_read_binary_file(put_query($$VALUES ('a'), (NULL)$$, 'sent', 'FORMAT binary')));

-- Which columns are LOBs
SELECT read_both($$a bytea, b bytea OPTIONS (lob_mode 'none'), c text, d text OPTIONS (lob_mode 'file')$$,
                 :'csv' || $$, header 'false'$$, 'b,b,b,b');
SELECT read_both($$a text OPTIONS (type 'BLOB(1M)'), b bytea OPTIONS (type 'BINARY(1)')$$,
                 :'hirdb' || $$, lob_mode 'file', $$ || :'csv', hex('0100 62 | 01000000 62'));
SELECT read_both($$v text OPTIONS (lob_mode 'file')$$, $$format 'csv'$$, 'b');

-- Text is converted, and read by the column's type.
SELECT read_both($$a text OPTIONS (lob_mode 'file', encoding 'SJIS'), b jsonb OPTIONS (lob_mode 'file')$$, :'csv', 'sjis,json');
SELECT read_both($$v text OPTIONS (lob_mode 'file', encoding 'UTF-16')$$, :'csv', E'be\nle\nbe\nempty\n');
SELECT read_both($$v text OPTIONS (lob_mode 'file')$$, :'csv', 'a');
SELECT read_both($$v varchar(3) OPTIONS (lob_mode 'file')$$, :'csv', 'b');

-- Inline
SELECT read_both($$a bytea, b text OPTIONS (type 'BLOB', encoding 'SJIS')$$, :'hirdb' || $$, lob_mode 'inline'$$,
                 hex('02000000 00FF 02000000 8E52 | 00000000 04000000 23232323'));
SELECT read_both('v bytea', :'hirdb' || $$, lob_mode 'inline', length_size '8'$$, hex('0100000000000000 FF'));
SELECT read_both('v bytea', :'hirdb' || $$, lob_mode 'inline'$$, hex('05000000 FF'));

-- Names that lead nowhere, or outside
SELECT read_both('v bytea', :'csv', convert_to(name, 'UTF8'))
FROM unnest(ARRAY['missing', 'a/b', 'sub', 'pipe', '""', '..', '../secret', '../missing', 'sub/../../secret',
                  '../lobs2/d', '/a', 'out', 'door/d']) name;
SELECT left(read_both('v bytea', :'csv', 'loop'), 48);
SELECT read_both('v bytea', $$lob_dir 'haul/nowhere'$$, 'a');
SET pg_haul.max_record_size = '1MB';
SELECT put(repeat('x', 1024 * 1024 + 1), 'lobs/long');
SELECT read_both('v bytea', :'csv', 'long');
RESET pg_haul.max_record_size;

-- A query opens only the files that it needs.
CREATE FOREIGN TABLE listed (n int, v bytea) SERVER haul_files OPTIONS (filename 'haul/listed', lob_dir 'haul/lobs');
SELECT put(E'1,a\n2,missing\n3,../secret\n4,sub\n5,long\n', 'listed');
SELECT sum(n) FROM listed;
SELECT v FROM listed WHERE n = 1;
SELECT v FROM listed LIMIT 1;
SELECT length(v) FROM listed WHERE n % 5 = 0;
ALTER FOREIGN TABLE listed OPTIONS (on_error 'ignore');
SELECT n, length(v) FROM listed;

CREATE TABLE bytes (n int, v bytea);
SELECT counts(r) FROM haul.load('bytes', 'haul/listed', layout => 'listed', columns => '{n}') r;
SELECT counts(r) FROM haul.load('bytes', 'haul/listed', 'replace', max_rejects => 3, reject_file => full_path('bad'),
                                options => '{"lob_dir": "haul/lobs"}') r;
SELECT line, column_name, sqlstate FROM last_rejects;
SELECT pg_read_file('haul/bad');

-- The layout says which columns are LOBs, whatever the target's types.
CREATE TABLE texts (n int, v text);
SELECT counts(r) FROM haul.load('texts', put('1,b'), layout => 'listed') r;
TABLE texts;

-- Large objects
CREATE TABLE earlier AS SELECT oid FROM pg_largeobject_metadata;
CREATE TABLE objects (n int PRIMARY KEY CHECK (n > 0), v oid, parent int);
CREATE VIEW object_state AS
SELECT string_agg(format('%s=%s', n, lo_get(v)), ' ' ORDER BY n) AS contents,
       (SELECT count(*) FROM pg_largeobject_metadata m
        WHERE oid NOT IN (TABLE earlier) AND NOT EXISTS (SELECT FROM objects WHERE v = m.oid)) AS left_behind
FROM objects;
CREATE PROCEDURE clear_objects() LANGUAGE sql AS $$
    SELECT lo_unlink(v) FROM objects;
    DELETE FROM objects;
$$;

SELECT counts(r) FROM haul.load('objects', put(E'1,a,\n2,,\n3,empty,\n'), options => '{"lob_dir": "haul/lobs"}') r;
SELECT counts(r) FROM haul.load('objects', put(E'4,\\xabcd,\n'), options => '{"lob_mode": "inline"}') r;
SELECT counts(r) FROM haul.load('objects', put_bytes('in', hex('05000000 02000000 00FF 00000080')),
                                options => '{"format": "hirdb", "framing": "sentinel", "lob_mode": "inline"}') r;
SELECT counts(r) FROM haul.load('objects', put_bytes('in', hex('06000000 0100 62 00000080')),
                                options => '{"format": "hirdb", "framing": "sentinel", "lob_dir": "haul/lobs"}') r;
TABLE object_state;
CALL clear_objects();

-- A rejected row leaves none, at whichever step it is rejected.
SELECT put(E'1,a,\n-2,a,\n1,b,\n3,a,x\n4,missing,\n5,b,1\n6,b,9\n7,a,6\n', 'mixed');
\set load 'SELECT writer, rows_loaded, rows_rejected FROM haul.load(''objects'', ''haul/mixed'', options => ''{"lob_dir": "haul/lobs"}'', max_rejects => 9'
:load);
TABLE object_state;
CALL clear_objects();
ALTER TABLE objects ADD CONSTRAINT tree FOREIGN KEY (parent) REFERENCES objects;
:load);
TABLE object_state;
CALL clear_objects();
ALTER TABLE objects DROP CONSTRAINT tree;
CREATE TRIGGER keep BEFORE INSERT ON objects FOR EACH ROW EXECUTE FUNCTION keep_row();
:load);
TABLE object_state;
CALL clear_objects();
:load, order_by => 'parent');
TABLE object_state;
CALL clear_objects();
DROP TRIGGER keep ON objects;
SELECT failure($$SELECT haul.load('objects', 'haul/mixed', options => '{"lob_dir": "haul/lobs"}')$$);
TABLE object_state;

-- Making one, and reading LOB files, each take their privilege.
SELECT put(E'1,\\x00,\n');
BEGIN;
CREATE ROLE regress_haul_lobs;
GRANT INSERT ON objects TO regress_haul_lobs;
GRANT CREATE ON SCHEMA public TO regress_haul_lobs;
REVOKE EXECUTE ON FUNCTION lo_from_bytea FROM PUBLIC;
SET LOCAL ROLE regress_haul_lobs;
SELECT left(failure($$CREATE FOREIGN TABLE mine (v bytea) SERVER haul_files OPTIONS (lob_dir 'haul/lobs')$$), 5);
RESET ROLE;
GRANT pg_read_server_files TO regress_haul_lobs;
SET LOCAL ROLE regress_haul_lobs;
SELECT failure($$SELECT haul.load('objects', 'haul/in.csv', max_rejects => 1, options => '{"lob_mode": "inline"}')$$);
ROLLBACK;

-- A query makes none, and without the options an oid is a number.
ALTER FOREIGN TABLE listed ALTER v TYPE oid;
SELECT outcome('SELECT v FROM listed');
SELECT read_both('v oid', $$format 'csv'$$, '42');

-- With helpers
CALL use_helpers();
SELECT count(put(repeat(md5(i::text), i * i), 'lobs/' || i)) FROM generate_series(0, 19) i;
SELECT put_query($$SELECT i, CASE WHEN i % 500 = 0 THEN 'missing' ELSE (i % 20)::text END FROM generate_series(1, 2000) i$$);
SELECT counts(r), workers FROM haul.load('bytes', 'haul/in.csv', 'replace', 3, max_rejects => 4,
                                         options => '{"lob_dir": "haul/lobs"}') r;
SELECT count(*) FROM bytes WHERE v = pg_read_binary_file('haul/lobs/' || n % 20);
SELECT counts(r), workers FROM haul.load('objects', 'haul/in.csv', workers => 3, max_rejects => 4, columns => '{n,v}',
                                         options => '{"lob_dir": "haul/lobs"}') r;
SELECT count(*), count(DISTINCT v) FROM objects WHERE lo_get(v) = pg_read_binary_file('haul/lobs/' || n % 20);
SELECT left_behind FROM object_state;
CALL clear_objects();

-- Helpers read files ahead, which changes no row, place or reject.  Among the files are
-- some that compress, some that do not, and some too long to be read ahead.
CREATE TABLE noise AS SELECT string_agg(sha512(int4send(i)), '') AS bytes FROM generate_series(1, 20000) i;
SELECT count(put_bytes('lobs/n' || i, substr(bytes, i, CASE i WHEN 9 THEN 1200000 ELSE i * i * i * 900 END)))
FROM noise, generate_series(0, 9) i;
SELECT put_query($$SELECT i, CASE WHEN i % 97 = 0 THEN (ARRAY['missing', '../secret', 'out', 'pipe'])[i / 97]
                                  WHEN i % 50 = 0 THEN 'long' WHEN i % 3 = 0 THEN 'n' || i % 10
                                  WHEN i % 7 > 0 THEN (i % 20)::text END,
                             CASE WHEN i = 150 THEN 'a' WHEN i % 5 > 0 THEN (i % 19)::text END
                   FROM generate_series(1, 400) i$$, 'pairs');
CREATE FOREIGN TABLE pairs (n int, v bytea, t text OPTIONS (lob_mode 'file'))
SERVER haul_files OPTIONS (filename 'haul/pairs', lob_dir 'haul/lobs', on_error 'ignore');

CREATE FUNCTION stored_as(t regclass, place text DEFAULT 'NULL') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT md5(string_agg(concat_ws('' '', %s, n, md5(v), pg_column_size(v), pg_column_compression(v),
                                                    md5(t), pg_column_size(t), pg_column_compression(t)), '','' ORDER BY n))
                    FROM %s', place, t) INTO result;
    RETURN result;
END $$;

-- Compares a load by one process with one by three, and with an INSERT.
CREATE FUNCTION compare_workers(arguments text DEFAULT '') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result;
    outcomes text[];
    loaded text;
BEGIN
    FOR workers IN 1..3 BY 2 LOOP
        TRUNCATE ahead;
        EXECUTE format('SELECT * FROM haul.load(''ahead'', ''haul/pairs'', workers => %s, layout => ''pairs'',
                                                max_rejects => 99 %s)', workers, arguments) INTO r;
        outcomes := outcomes || concat(counts(r), stored_as('ahead', 'ctid'), (SELECT array_agg(l) FROM last_rejects l));
    END LOOP;
    loaded := stored_as('ahead');
    TRUNCATE ahead;
    INSERT INTO ahead (n, v, t) SELECT * FROM pairs WHERE n NOT IN (SELECT line FROM last_rejects);
    RETURN format('%s; %s workers, same as 1: %s, as INSERT: %s', counts(r), r.workers, outcomes[1] = outcomes[2],
                  loaded = stored_as('ahead'));
END $$;

SET client_min_messages = warning;
CREATE TABLE ahead (n int, v bytea, t text);
SELECT compare_workers();
SELECT line, column_name, sqlstate FROM last_rejects;
SELECT compare_workers(', order_by => ''n''');
SELECT failure(format($$SELECT haul.load('ahead', 'haul/pairs', workers => %s, layout => 'pairs')$$, workers))
FROM unnest('{1,3}'::int[]) workers;

-- A file that fails the whole load does so only in its turn.
SELECT put('x', 'lobs/locked');
CALL shell('chmod 0 lobs/locked');
SELECT failure(format($$SELECT haul.load('ahead', %L, workers => 3, layout => 'pairs', max_rejects => %s)$$,
                      put(E'1,a,b\n2,a,b\n3,missing,b\n4,locked,b\n'), max_rejects))
FROM generate_series(0, 1) max_rejects;

-- The caller's limit holds for helpers too.
SET pg_haul.max_record_size = '256kB';
SELECT compare_workers();
RESET pg_haul.max_record_size;

-- Rules see the values uncompressed, and each column's storage is kept to.
TRUNCATE ahead;
ALTER TABLE ahead ADD CONSTRAINT plain CHECK (pg_column_compression(v) IS NULL), ALTER t SET STORAGE EXTERNAL;
SELECT compare_workers();
ALTER TABLE ahead DROP CONSTRAINT plain, ALTER t SET STORAGE MAIN;
CREATE TRIGGER keep BEFORE INSERT ON ahead FOR EACH ROW EXECUTE FUNCTION keep_row();
SELECT compare_workers();
DROP TABLE ahead;
CREATE TABLE ahead (n int, v bytea, t text) PARTITION BY RANGE (n);
CREATE TABLE ahead_low PARTITION OF ahead FOR VALUES FROM (1) TO (200);
CREATE TABLE ahead_high PARTITION OF ahead FOR VALUES FROM (200) TO (399);
ALTER TABLE ahead_high ALTER v SET STORAGE EXTERNAL;
SELECT compare_workers();
RESET client_min_messages;

-- A short list of files is enough for helpers, even from a program.
RESET pg_haul.min_parallel_input;
RESET pg_haul.chunk_size;
SELECT workers FROM haul.load('ahead', 'haul/pairs', workers => 3, layout => 'pairs', max_rejects => 99);
SELECT workers FROM haul.load('ahead', program => 'cat haul/pairs', workers => 3, layout => 'pairs', max_rejects => 99);
SELECT workers FROM haul.load('ahead', put('1,a,b'), workers => 3, layout => 'pairs');

DROP FUNCTION compare_workers, stored_as;
DROP FOREIGN TABLE pairs;
DROP TABLE ahead, noise;
DROP PROCEDURE clear_objects;
DROP VIEW object_state;
DROP FOREIGN TABLE listed;
DROP TABLE bytes, texts, objects, earlier;
