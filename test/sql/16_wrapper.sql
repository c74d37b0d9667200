-- Foreign tables over delimited files: their rows, options and errors.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT errors
CREATE SCHEMA wrapper;
SET search_path = wrapper, public;
CREATE EXTENSION file_fdw SCHEMA wrapper;
CREATE SERVER their_files FOREIGN DATA WRAPPER file_fdw;

-- Defines "ours" and "theirs" alike but for the server, and compares their rows.
CREATE FUNCTION both_ways(columns text, options text) RETURNS text LANGUAGE plpgsql
SET client_min_messages = warning AS $$
BEGIN
    DROP FOREIGN TABLE IF EXISTS ours, theirs;
    EXECUTE format('CREATE FOREIGN TABLE ours (%1$s) SERVER haul_files OPTIONS (%2$s);
                    CREATE FOREIGN TABLE theirs (%1$s) SERVER their_files OPTIONS (%2$s)',
                   columns, options);
    RETURN format('%s rows, %s differing', (SELECT count(*) FROM ours),
                  rows_differing('ours', 'theirs'));
END $$;

CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
CREATE TYPE pair AS (n int, t text);
CREATE TABLE sample AS
SELECT i AS id, i::positive AS p, (enum_range(NULL::mood))[pick(i, 1, 4)] AS m,
       (ARRAY['', 'plain', E'two\nlines', 'a,"b"', E'\\N\t', 'é表', repeat('long ', 60)])[pick(i, 2, 8)] AS s,
       nullif(pick(i, 3, 500), 7) / 8.0 AS n, date '2027-01-01' + pick(i, 4, 900) AS d,
       timestamptz '2027-01-01 UTC' + pick(i, 5, 9999) * interval '1 hour 1.5 s' AS ts,
       (i % 90)::char(4) AS c, i % 3 = 0 AS b, sqrt(i) AS f, md5(i::text)::uuid AS u,
       jsonb_build_object('k', i) AS j, ARRAY[i, NULL] AS a, (i, 'x y')::pair AS r,
       int4send(i) AS y
FROM generate_series(1, 700) i;
\set columns 'id int, p positive, m mood, s text, n numeric(9, 2), d date, ts timestamptz, c char(4), b bool, f float8, u uuid, j jsonb, a int[], r pair, y bytea'

SELECT written, both_ways(:'columns', format('filename %L, %s', put_query('TABLE sample', 'all', written), stated))
FROM (VALUES ('FORMAT text', $$format 'text'$$),
             ('FORMAT binary', $$format 'binary'$$),
             ('FORMAT text, DELIMITER ''|'', NULL ''-''', $$format 'text', delimiter '|', null '-'$$),
             ('FORMAT csv, HEADER', $$format 'csv', header 'on'$$),
             ('FORMAT csv, HEADER', $$format 'csv', header 'match'$$),
             ('FORMAT csv, QUOTE ''@'', ESCAPE ''\''', $$format 'csv', quote '@', escape '\'$$),
             ('FORMAT csv, ENCODING ''EUC_JP''', $$format 'csv', encoding 'EUC_JP'$$),
             ('FORMAT csv', $$format 'csv'$$)) v (written, stated);

-- Conditions and choices of columns, with the edges of chunks in many places.
SET pg_haul.chunk_size = 700;
SELECT test, rows_differing(format('(SELECT %s FROM ours WHERE %s)', list, test),
                            format('(SELECT %s FROM theirs WHERE %s)', list, test)) AS differing
FROM (VALUES ('*', 'id < 100 AND n >= 20'), ('s', '30 > n AND d BETWEEN ''2027-03-01'' AND ''2028-01-01'''),
             ('id', 's IS NULL'), ('id', 's = '''''), ('j, m', 's LIKE ''%e%'' AND m > ''sad'''),
             ('u', 'n IS NOT DISTINCT FROM NULL OR n < 3'), ('id', 'p IN (1, 64, 65, 700)'),
             ('r', 'b AND c = ''12'''), ('y', 'NOT b AND id > f * 20 AND a[1] < 600'),
             ('1', 'j @> ''{"k": 9}'''), ('id', '(r).n = 5'), ('id', 'tableoid > 0 AND id < 9'),
             ('id', 'id = (SELECT 8)'), ('id', 'id = (SELECT NULL::int)'),
             ('id', 'id IN (SELECT id FROM sample WHERE b)')) v (list, test);
RESET pg_haul.chunk_size;

SELECT put(E'a,b,c\n,"",\n"",,""\n');
SELECT both_ways($$x text OPTIONS (force_not_null 'true'), y text OPTIONS (force_null 'true'), z text$$,
                 $$filename 'haul/in.csv', format 'csv', header 'true'$$);
SELECT both_ways('n int, s text', $$program 'printf "1,a\n2,b"', format 'csv'$$);
SELECT both_ways('s text', format('filename %L, format ''csv''', put(E'a\n\n""\n')));
SELECT both_ways('n int, s text', format('filename %L, format ''csv''', put('')));

-- A header is recognized, and then each file's fields go by name.
SELECT put(E'id,v\n1,a\n2,b\n', 'week-1.csv'), put(E'V,ID\n\n"c\nc",3\nd,4\n', 'week-2.csv'),
       put(E'id,v\n', 'week-3.csv'), put(E'id\n5\n', 'week-4.csv'), put(E'6,f\n', 'week-5.csv');
CALL shell('gzip week-2.csv');
CREATE FOREIGN TABLE parts (file text OPTIONS (metadata 'filename'), id int, v text,
                            number bigint OPTIONS (metadata 'record_number'))
SERVER haul_files OPTIONS (filename 'haul/week-*');
SELECT to_json(parts) FROM parts;
SELECT id FROM parts WHERE number = 2 AND id > 2;
SELECT id FROM parts WHERE v IS NULL;

-- A file that a condition rules out is not opened.
SELECT put_bytes('week-6.csv.gz', '\x1f8b08');
SELECT count(*) FROM parts;
SELECT id FROM parts WHERE file < 'haul/week-3';
SELECT f, (SELECT sum(id) FROM parts WHERE file = f) FROM unnest('{haul/week-4.csv,NULL,haul/week-1.csv}'::text[]) f;
CALL shell('rm week-6.csv.gz');

-- Dropped and generated columns have no field.
CREATE FOREIGN TABLE t (gone int, id int, size int GENERATED ALWAYS AS (length(v) + id) STORED, v text)
SERVER haul_files OPTIONS (filename 'haul/in.csv');
ALTER FOREIGN TABLE t DROP gone;
SELECT put(E'1,abc\n2,\n3,x\n');
SELECT t FROM t;
SELECT size FROM t;
SELECT id FROM t WHERE size = 4;
ANALYZE t;
SELECT attname, null_frac::numeric(3, 2) FROM pg_stats WHERE schemaname = 'wrapper' AND tablename = 't' ORDER BY 1;
DROP FOREIGN TABLE t;

CREATE FOREIGN TABLE t (id int DEFAULT 9, v text) SERVER haul_files OPTIONS (filename 'haul/in.csv', default '?');
SELECT put(E'?,a\n2,?\n');
SELECT t FROM t;
DROP FOREIGN TABLE t;

-- A bad value is an error when its row is reached and its column is used.
CREATE FOREIGN TABLE t (id int, d date, p positive, m mood) SERVER haul_files OPTIONS (filename 'haul/in.csv');
SELECT put(E'1,2027-01-01,1,sad\n2,"never\n",1,sad\n3,2027-01-03,0,sad\n4,2027-01-04,,sad\n5,2027-01-05,1,mad\n6,Jan 6 2027,1,glad\n');
SELECT id FROM t WHERE d > '2000-01-01' LIMIT 1;
SELECT count(id) FROM t;
SELECT count(d) FROM t;
SELECT count(p) FROM t;
SELECT count(p) FROM t WHERE id > 3;
SELECT count(m) FROM t;
SELECT count(t) FROM t WHERE id IN (1, 6);

ALTER FOREIGN TABLE t OPTIONS (on_error 'ignore');
SELECT id FROM t WHERE t::text <> '';
SELECT id FROM t WHERE d > '2027-01-04';
ALTER FOREIGN TABLE t OPTIONS (log_verbosity 'verbose');
SELECT count(m) FROM t;
ALTER FOREIGN TABLE t OPTIONS (SET log_verbosity 'silent', reject_limit '4');
SELECT count(t) FROM t;
ANALYZE t;
SELECT reltuples FROM pg_class WHERE oid = 't'::regclass;
ALTER FOREIGN TABLE t OPTIONS (SET reject_limit '4294967297');
SELECT count(t) FROM t;
SELECT failure(format('ALTER FOREIGN TABLE t OPTIONS (SET reject_limit %L)', n))
FROM unnest('{0, -1, 9223372036854775808}'::text[]) n;
ALTER FOREIGN TABLE t OPTIONS (SET reject_limit '3');
SELECT count(t) FROM t;

-- A malformed record is never skipped.
SELECT put(E'1,2027-01-01,1,sad\n2,2027-01-01\n');
SELECT count(*) FROM t;
SELECT put(E'id,d,p,extra\n');
SELECT count(*) FROM t;
SELECT put(E'1,2027-01-01,1,sad\n"' || repeat('x', 300000));
SET pg_haul.max_record_size = '256kB';
SELECT count(*) FROM t;
RESET pg_haul.max_record_size;
DROP FOREIGN TABLE t;

-- Faults of a definition.
SELECT failure(format('CREATE FOREIGN TABLE t (%s) SERVER haul_files OPTIONS (%s); TABLE t', columns, options))
FROM (VALUES ('n int', $$filenam 'x'$$), ('n int', $$filename 'x', program 'y'$$),
             ('n int', $$format 'text', quote '"'$$), ('n int', $$reject_limit '3'$$),
             ('n int', $$on_error 'maybe'$$), ('n int', $$encoding 'Klingon'$$),
             ('n int', $$metadata 'filename'$$), ($$n int OPTIONS (delimiter ';')$$, $$format 'csv'$$),
             ($$n int OPTIONS (metadata 'record_number')$$, $$filename 'x'$$),
             ('n int', $$format 'csv'$$), ('n int', $$filename 'haul/absent'$$),
             ('n int', $$filename 'haul/absent*'$$), ('n int', $$filename 'haul'$$),
             ('n int', $$program 'echo 1; exit 3'$$)) v (columns, options);
CREATE FOREIGN TABLE t (n int) SERVER haul_files OPTIONS (filename 'haul/absent');
TABLE t;
DROP FOREIGN TABLE t;
SELECT failure($$CREATE SERVER s FOREIGN DATA WRAPPER haul_fdw OPTIONS (format 'csv')$$);
INSERT INTO parts (id) VALUES (1);

-- A load can borrow a foreign table's description.
CREATE FOREIGN TABLE shape (v text OPTIONS (null '-'), file text OPTIONS (metadata 'filename'), id int)
SERVER haul_files OPTIONS (delimiter ';', skip '1');
CREATE TABLE target (id int, v text, extra int DEFAULT 7);
SELECT counts(haul.load('target', put(E'title\na;1\n-;2\n'), layout => 'shape'));
SELECT counts(haul.load('target', put(E'b|3\n'), layout => 'shape', columns => '{id}',
                        options => '{"delimiter": "|", "skip": 0}'));
SELECT rows_of('target');
SELECT failure(format($$SELECT haul.load('target', 'haul/in.csv', layout => %L)$$, layout))
FROM unnest('{sample,theirs}'::text[]) layout;

-- Naming a file takes the right to read files, and a scan has the rights of the owner.
CREATE ROLE regress_haul_owner;
CREATE ROLE regress_haul_reader;
GRANT ALL ON SCHEMA wrapper TO regress_haul_owner, regress_haul_reader;
SELECT put(E'1\n');
SET ROLE regress_haul_owner;
CREATE FOREIGN TABLE t (n int) SERVER haul_files;
GRANT SELECT ON t TO regress_haul_reader;
SELECT failure(format('ALTER FOREIGN TABLE t OPTIONS (%I ''haul/in.csv'')', option))
FROM unnest('{filename,program,copybook,lob_dir}'::text[]) option;
RESET ROLE;
GRANT pg_read_server_files TO regress_haul_owner;
SET ROLE regress_haul_owner;
ALTER FOREIGN TABLE t OPTIONS (program 'echo 1');
ALTER FOREIGN TABLE t OPTIONS (filename 'haul/in.csv');
SET ROLE regress_haul_reader;
PREPARE everything AS TABLE t;
EXECUTE everything;
TABLE parts;
RESET ROLE;
REVOKE pg_read_server_files FROM regress_haul_owner;
EXECUTE everything;
ANALYZE t;
ALTER FOREIGN TABLE t OPTIONS (DROP filename, program 'echo 1');
TABLE t;

SET client_min_messages = warning;
DROP SCHEMA wrapper CASCADE;
DROP ROLE regress_haul_owner, regress_haul_reader;
