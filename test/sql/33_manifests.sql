-- A file with a manifest needs no options, and is checked.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA kept;
SET search_path = kept, public;
CALL use_helpers();
CALL shell('mkdir kept');
CREATE TABLE t (id int NOT NULL, "Unit Price" numeric(7,2), mood feeling);
INSERT INTO t SELECT i, i / 8.0, 'sad' FROM generate_series(1, 3000) i;
SELECT put_extract('t', 'kept/t.dat', '{"format": "hirdb", "byte_order": "big", "column_options": {"id": {"type": "DECIMAL(5)"}}}');
SELECT convert_from(bytes_of('kept/t.dat.haul-manifest'), 'UTF8');
SELECT haul.describe('haul/kept/t.dat');

-- A NOT NULL that is NOT VALID, as 18 allows, promises nothing.
CREATE TABLE unproven AS SELECT NULL::int AS id;
DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        EXECUTE 'ALTER TABLE unproven ADD NOT NULL id NOT VALID';
    END IF;
END $$;
SELECT haul.describe(put_extract('unproven', 'unproven.csv'));

-- Version 1, as every later release must read it.  The checksum is that of the standard's example.
SELECT put('123456789', 'v1.txt'), put($${"pg_haul_manifest": 1,
 "options": {"format": "csv", "header": "false", "encoding": "UTF8", "delimiter": "5", "empty_rows": "keep", "compression": "none"},
 "columns": [{"name": "a", "type": "integer", "not_null": true}, {"name": "b", "type": "gone.kind", "not_null": false}],
 "files": [{"name": "v1.txt", "rows": 1, "bytes": 9, "crc32c": "e3069283"}], "rows": 1}$$, 'v1.txt.haul-manifest');
SELECT haul.describe('haul/v1.txt');
CREATE TABLE v1 (b int, a int);
SELECT rows_loaded FROM haul.load('v1', 'haul/v1.txt');
TABLE v1;

-- Columns go by name, or else by position.
CREATE FUNCTION first_row(columns text, arguments text DEFAULT '', name text DEFAULT 't.dat') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    loaded text;
    queried text;
BEGIN
    EXECUTE format('CREATE TABLE target (%s)', columns);
    loaded := outcome(format('SELECT NULL FROM haul.load(''target'', %L%s)', 'haul/kept/' || name, arguments));
    EXECUTE format('CREATE FOREIGN TABLE wrapped (%s) SERVER haul_files OPTIONS (filename %L)', columns, 'haul/kept/' || name);
    loaded := coalesce(loaded, outcome('SELECT target::text FROM target LIMIT 1'));
    queried := outcome('SELECT wrapped::text FROM wrapped LIMIT 1');
    DROP TABLE target;
    DROP FOREIGN TABLE wrapped;
    RETURN CASE WHEN arguments <> '' OR loaded = queried THEN loaded ELSE format('load: %s; query: %s', loaded, queried) END;
END $$;
SELECT put_extract('t', 'kept/t.csv', '{"header": true}'), put_extract('t', 'kept/t.bin');
SELECT columns, arguments, string_agg(DISTINCT replace(first_row(columns, arguments, name), name, '*'), ' / ')
FROM (VALUES (1, 'mood text, extra int, unit_price float8, id bigint', ''),
             (2, 'a int, b numeric, c feeling', ''),
             (3, 'a int, id numeric, c feeling', ''),
             (4, 'mood feeling, id int', ''),
             (5, 'mood feeling, id int', $$, columns => '{id,mood}'$$),
             (6, 'a int, b text', $$, columns => '{a,NULL,b}'$$),
             (7, 'a int, b text', $$, columns => '{a,b}'$$),
             (8, 'id int, cents int, mood text', $$, map => '{"cents": "source.\"Unit Price\" * 100"}'$$)) v(n, columns, arguments),
     unnest('{t.dat,t.csv,t.bin}'::text[]) name
GROUP BY n, 1, 2 ORDER BY n;

CREATE FOREIGN TABLE numbered (mood text OPTIONS (metadata 'filename'), id int, n bigint OPTIONS (metadata 'record_number'))
SERVER haul_files OPTIONS (filename 'haul/kept/t.bin');
SELECT * FROM numbered WHERE id = 7;

-- Damage
CREATE TABLE back (LIKE t);
CREATE FOREIGN TABLE wrapped (id int) SERVER haul_files OPTIONS (filename 'haul/kept/t.csv');
CALL shell('sed -i s/^1500,187.50/1500,187.51/ kept/t.csv');
SELECT failure($$SELECT haul.load('back', 'haul/kept/t.csv', max_rejects => -1, workers => 2)$$);
SELECT failure('SELECT count(*) FROM wrapped');
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT count(*) FROM wrapped;
SELECT failure('CREATE TABLE counted AS SELECT count(*) FROM wrapped');
SELECT rows_loaded FROM haul.load('back', 'haul/kept/t.csv', options => '{"manifest": false}');
CALL shell('sed -i s/^1500,187.51/1500,187.50/ kept/t.csv');
SELECT count(*) FROM wrapped;
RESET parallel_setup_cost;
CALL shell('sed -i /^3000,/d kept/t.csv');
SELECT failure_detail($$SELECT haul.load('back', 'haul/kept/t.csv')$$);
ALTER FOREIGN TABLE wrapped OPTIONS (manifest 'false', header 'true'), ADD price text, ADD mood text;
SELECT count(*) FROM wrapped;

SELECT count(*) FROM haul.extract('t', full_path('kept/p.csv'), parts => 3);
SELECT rows_loaded FROM haul.load('back', 'haul/kept/p.*');
CALL shell('rm kept/p.0002.csv');
SELECT failure($$SELECT haul.load('back', 'haul/kept/p.*')$$);
SELECT rows_loaded < 3000 FROM haul.load('back', ARRAY['haul/kept/p.0001.csv', 'haul/kept/p.0003.csv']);
SELECT failure($$SELECT haul.load('back', ARRAY['haul/kept/t.bin', 'haul/kept/t.dat'])$$);
SELECT failure($$SELECT haul.load('back', ARRAY['haul/kept/t.bin', put('1,2,sad')])$$);

-- An only part is not mistaken for a file that has the destination's name.
SELECT put('not ours', 'kept/only.csv'), count(*) FROM haul.extract('t', full_path('kept/only.csv'), max_file_size => '1GB');
SELECT rows_loaded FROM haul.load('back', 'haul/kept/only.csv.haul-manifest');

-- It names the bytes' true encoding, if the client's converts nothing.
SET client_encoding = SQL_ASCII;
SELECT pg_read_file(put_extract('t', 'kept/raw.csv') || '.haul-manifest')::jsonb #>> '{options,encoding}';
RESET client_encoding;

CREATE TABLE docs AS SELECT 1 AS id, 'abc'::bytea AS body;
CALL shell('mkdir made made/lobs');
SELECT put_extract('docs', 'made/docs.csv', jsonb_build_object('lob_dir', full_path('made/lobs')));
CALL shell('mv made moved && cd moved && mv docs.csv d && mv docs.csv.haul-manifest d.haul-manifest');
SELECT rows_loaded FROM haul.load('docs', 'haul/moved/d');
CALL shell('sed -i s/b/x/ moved/lobs/*');
SELECT failure($$SELECT haul.load('docs', 'haul/moved/d')$$);

CREATE TABLE sound AS SELECT convert_from(bytes_of('v1.txt.haul-manifest'), 'UTF8') AS text;
SELECT failure(format($$SELECT haul.load('v1', replace(put(%L, 'v1.txt.haul-manifest'), '.haul-manifest', ''))$$, replace(text, old, new)))
FROM sound, (VALUES ('manifest": 1', 'manifest": 2'), ('"files"', '"filez"'), ('}], "rows"', '}, "rows"'), ('e3069283', 'x'),
                    ('"name": "v1.txt"', '"name": "../v1.txt"'), ('integer', 'int); DROP TABLE t; --'),
                    ('"header"', '"program"')) v(old, new);

-- A foreign table for each manifest
CALL shell('rm -r kept && mkdir kept');
SELECT put_extract('t', 'kept/Daily Sales.csv.gz'), put_extract('docs', 'kept/docs.bin'), put_extract('docs', 'kept/docs.csv');
SELECT count(*) FROM haul.extract('t', full_path('kept/it''s.csv'), parts => 2);
CREATE SCHEMA imported;
IMPORT FOREIGN SCHEMA "haul/kept" EXCEPT (docs_csv) FROM SERVER haul_files INTO imported;
IMPORT FOREIGN SCHEMA any_name LIMIT TO (docs_csv) FROM SERVER haul_files INTO imported OPTIONS (directory 'haul/kept');
SELECT ftrelid::regclass, ftoptions FROM pg_foreign_table WHERE ftrelid::regclass::text LIKE 'imported.%' ORDER BY ftrelid;
SELECT rows_differing('t', 'imported.daily_sales'), rows_differing('t', 'imported."it''s"'), rows_differing('docs', 'imported.docs');
CALL shell('mkdir alike');
SELECT count(put_extract('docs', 'alike/' || name))
FROM unnest(ARRAY['d.2027.bin', 'd.2027.csv', 'd-2027.csv', repeat('n', 70) || '1.csv', repeat('n', 70) || '2.csv']) name;
IMPORT FOREIGN SCHEMA "haul/alike" FROM SERVER haul_files INTO imported;
SELECT ftrelid::regclass, right(ftoptions[1], 24) FROM pg_foreign_table WHERE ftoptions[1] LIKE '%/alike/%' ORDER BY ftrelid;
CALL shell('mkdir system');
SELECT haul.describe(put_extract('SELECT 1 AS ctid, 2 AS xmin, 3 AS xmin_', 'system/names.csv'));
IMPORT FOREIGN SCHEMA "haul/system" FROM SERVER haul_files INTO imported;
TABLE imported.names;
CALL shell('cd system && rm names.csv.haul-manifest && ln -s names.csv.haul-manifest names.csv.haul-manifest');
SELECT failure($$SELECT haul.describe('haul/system/names.csv')$$) LIKE '%could not open manifest%' AS is_missed;
IMPORT FOREIGN SCHEMA "haul/moved/lobs" FROM SERVER haul_files INTO imported;
IMPORT FOREIGN SCHEMA "haul/none" FROM SERVER haul_files INTO imported;
CREATE ROLE regress_haul_importer;
GRANT USAGE ON FOREIGN SERVER haul_files TO regress_haul_importer;
GRANT CREATE ON SCHEMA imported TO regress_haul_importer;
SET ROLE regress_haul_importer;
IMPORT FOREIGN SCHEMA "haul/kept" FROM SERVER haul_files INTO imported;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA kept, imported CASCADE;
DROP OWNED BY regress_haul_importer;
DROP ROLE regress_haul_importer;
