-- What an extract writes: COPY's bytes, and files that read back as the same rows.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA formats;
SET search_path = formats, public;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = 'America/New_York';
CALL use_helpers();
CREATE TABLE t AS TABLE assorted;

-- Byte for byte COPY's
CREATE FUNCTION is_as_copy(source text, options jsonb, copy_options text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM put_extract(source, 'ours', options), put_query(source, 'theirs', copy_options);
    RETURN bytes_of('ours') = bytes_of('theirs') AND length(bytes_of('ours')) > 0;
END $$;
SELECT copy_options, is_as_copy('TABLE t', options::jsonb, copy_options)
FROM (VALUES ('{}', 'FORMAT csv'),
             ('{"header": true, "delimiter": ";", "null": "NULL"}', $$FORMAT csv, HEADER, DELIMITER ';', NULL 'NULL'$$),
             ('{"quote": "''", "escape": "\\"}', $$FORMAT csv, QUOTE '''', ESCAPE '\'$$),
             ('{"delimiter": "-", "null": "0"}', $$FORMAT csv, DELIMITER '-', NULL '0'$$),
             ('{"force_quote": ["id", "words", "day"]}', 'FORMAT csv, FORCE_QUOTE (id, words, day)'),
             ('{"force_quote": "*"}', 'FORMAT csv, FORCE_QUOTE *'),
             ('{"format": "text"}', 'FORMAT text'),
             ('{"format": "text", "header": true, "delimiter": ":", "null": "?"}', $$HEADER, DELIMITER ':', NULL '?'$$),
             ('{"format": "binary"}', 'FORMAT binary')) v(options, copy_options);
SELECT is_as_copy('SELECT words AS "a ""name""" FROM t', '{"header": true}', 'FORMAT csv, HEADER'),
       is_as_copy('SELECT FROM t', '{}', 'FORMAT csv'),
       is_as_copy('SELECT 1 AS a, 2 AS a, ROW(1, ''x y''), ''pg_class''::regclass', '{"header": true}', 'FORMAT csv, HEADER');
SELECT zone, set_config('TimeZone', zone, true) IS NOT NULL AND is_as_copy('SELECT instant FROM t', '{}', 'FORMAT csv')
FROM unnest('{UTC,Asia/Kolkata,Africa/Monrovia,Australia/Lord_Howe,-3.5}'::text[]) zone;

SELECT format, is_as_copy($$SELECT repeat(E'"\\\n,a', 300000), repeat('"', 1500000), repeat('\', 3000000)$$,
                          jsonb_build_object('format', format), 'FORMAT ' || format)
FROM unnest('{csv,text}'::text[]) format;

CREATE TABLE japanese AS SELECT id, translate(words, U&'é😀\FEFF', '') AS words FROM t;
SELECT encoding, format, is_as_copy('TABLE japanese', jsonb_build_object('encoding', encoding, 'format', format, 'delimiter', '|'),
                                    format($$FORMAT %s, ENCODING %L, DELIMITER '|'$$, format, encoding))
FROM unnest('{SJIS,EUC_JP,GB18030}'::text[]) encoding, unnest('{csv,text}'::text[]) format;

-- No setting makes a value inexact or ambiguous.
SET extra_float_digits = -3;
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SELECT put_extract('t', 'ours');
RESET extra_float_digits;
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SELECT put_query('TABLE t', 'theirs'), bytes_of('ours') = bytes_of('theirs');

-- An array whose elements are not parted by commas
SELECT failure($$SELECT put_extract('SELECT ARRAY[box(point(0, 0)), box(point(1, 1))] AS boxes', 'ours', '{"format": "hirdb"}')$$);

-- Round trips, with nothing but the manifest to go by
CREATE FUNCTION round_trip(source text, options jsonb) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    path text := put_extract(source, 'trip', options);
    result text;
BEGIN
    EXECUTE format('CREATE TABLE loaded (LIKE %s)', source);
    PERFORM haul.load('loaded', path, workers => 2);
    EXECUTE replace(haul.describe(path), 'CREATE TABLE', 'CREATE FOREIGN TABLE')
            || format(' SERVER haul_files OPTIONS (filename %L)', path);
    result := format('%s rows, %s differ when loaded, %s when queried', (SELECT count(*) FROM loaded),
                     rows_differing(source, 'loaded'), rows_differing(source, 'trip'));
    DROP TABLE loaded;
    DROP FOREIGN TABLE trip;
    RETURN result;
END $$;
SELECT options, round_trip('t', options)
FROM unnest(ARRAY['{}', '{"header": true, "delimiter": "¦¦", "compression": "gzip"}', '{"format": "text"}',
                  '{"format": "binary"}', '{"format": "binary", "compression_level": 1}',
                  '{"encoding": "UTF-16"}', '{"encoding": "UTF-16LE", "format": "text", "header": true}',
                  '{"encoding": "GB18030"}', '{"encoding": "GB18030", "format": "binary"}']::jsonb[]) options;

-- Rows that an ordinary file would have as a mark, a header, a title or an empty row
CREATE TABLE misleading AS VALUES (U&'\FEFFsep=;', NULL), ('column1', 'column2'), (NULL, NULL), (' ', ' '), ('', ''), ('\.', NULL);
CREATE TABLE single AS VALUES ('column1'), (NULL), ('\.'), (NULL);
CREATE TABLE empty (LIKE t);
SELECT source, format, round_trip(source, jsonb_build_object('format', format))
FROM unnest('{misleading,single}'::text[]) source, unnest('{csv,text,binary,hirdb}'::text[]) format;
SELECT round_trip('empty', options) FROM unnest(ARRAY['{}', '{"compression": "gzip"}', '{"format": "binary"}']::jsonb[]) options;

-- Those values that HiRDB's types can hold
CREATE TABLE h AS
SELECT id, words, small, usual, big, single, double, exact, amount, flag,
       CASE WHEN day BETWEEN '0001-01-01' AND '9999-12-31' THEN day END AS day, clock::time(0),
       CASE WHEN moment BETWEEN '0001-01-01' AND '9999-12-31' THEN moment END AS moment,
       CASE WHEN isfinite(instant) AND extract(month FROM instant) NOT IN (9, 10, 11) AND instant > '1900-01-01' THEN instant END AS instant,
       make_interval(months => id % 50, days => id % 30) AS span, token, bytes, document, mood, place,
       CASE WHEN id % 4 > 0 THEN ARRAY[id, -id] END AS numbers
FROM t;
SELECT options, round_trip('h', '{"format": "hirdb"}' || options)
FROM unnest(ARRAY['{}', '{"byte_order": "big", "length_includes_itself": false, "length_size": 8}',
                  '{"encoding": "UTF-16", "compression": "gzip"}',
                  '{"column_options": {"big": {"type": "BIGINT"}, "numbers": {"array": "FV", "elements": 5}}}']::jsonb[]) options;
SELECT put_extract('h', 'trip', '{"format": "hirdb"}');
SET TimeZone = 'Asia/Tokyo';
CREATE TABLE elsewhere (LIKE h);
SELECT rows_loaded, rows_differing('h', 'elsewhere') FROM haul.load('elsewhere', 'haul/trip');

CREATE TABLE simple AS
SELECT id, nullif(rtrim(translate(words, U&'é😀\FEFF\000A\000D\0009\0008\\|{}', '')), '')::varchar(120) AS words,
       nullif(small, -32768) AS small, amount, date '2027-01-04' + id AS day FROM t;
SELECT encoding, round_trip('simple', jsonb_build_object('format', 'hirdb', 'framing', 'sentinel', 'encoding', encoding))
FROM unnest('{UTF8,SJIS,EUC_JP,UTF-16BE}'::text[]) encoding;
SELECT options, round_trip('simple', '{"fields": "5,250,6,13,10"}' || options)
FROM unnest(ARRAY['{}', '{"header": true, "encoding": "SJIS"}', '{"position_unit": "characters"}',
                  '{"position_unit": "characters", "encoding": "UTF-16"}', '{"record_format": "fixed"}',
                  '{"record_format": "rdw", "encoding": "EUC_JP"}']::jsonb[]) options;
CREATE TABLE latin AS SELECT id, nullif(rtrim(translate(words, U&'表ポ😀\FEFF\000A\000D', '')), '') AS words FROM t;
SELECT options, round_trip('latin', options)
FROM unnest(ARRAY['{"encoding": "LATIN1"}', '{"encoding": "EBCDIC", "header": true}', '{"encoding": "IBM500", "fields": "4,130"}',
                  '{"encoding": "IBM1047", "format": "hirdb"}']::jsonb[]) options;

SELECT put($$       01  R.
           05  ID      PIC 9(4).
           05  AMOUNT  PIC S9(9)V999 COMP-3.
           05  ZONED   PIC S9(10).
           05  BIG     PIC S9(9) COMP.
           05  DAY     PIC 9(8).
           05  N       PIC 9.
           05  ITEMS   PIC X(3) OCCURS 0 TO 3 DEPENDING ON N.
$$, 'r.cpy');
CREATE TABLE cobol AS
SELECT id, coalesce(amount, 0.000) AS amount, coalesce(usual, 0) AS zoned, hashint4(id) / 4 AS big,
       date '2027-01-04' + id AS day, ('{a,bc,def}'::text[])[:1 + id % 3] AS items FROM t;
SELECT options, round_trip('cobol', options || jsonb_build_object('copybook', full_path('r.cpy')))
FROM unnest(ARRAY['{}', '{"encoding": "LATIN1"}', '{"record_format": "rdw"}']::jsonb[]) options;

-- The bytes themselves, against the layouts in the manual
SELECT put_extract($$SELECT 258::int2, -2, '-123.45'::numeric(5,2), 'abc'::varchar(9), NULL::int, date '2027-01-04'$$, 'one',
                   '{"format": "hirdb", "framing": "sentinel"}'), bytes_of('one');
SELECT put_extract($$SELECT 'ab'::text, NULL::int, 7::int2$$, 'one', '{"format": "hirdb", "byte_order": "big"}'), bytes_of('one');
SELECT put_extract($$SELECT 12 AS id, -1.5 AS amount, -121 AS zoned, 258 AS big, date '2027-01-04' AS day, '{ab}'::text[] AS items$$,
                   'one', jsonb_build_object('copybook', full_path('r.cpy'))), bytes_of('one');

-- gzip and COPY read ours.
SELECT put_extract('t', 'rows.csv.gz');
CREATE TABLE copied (LIKE t);
COPY copied FROM PROGRAM 'gzip -dc haul/rows.csv.gz' (FORMAT csv);
SELECT rows_differing('t', 'copied');

-- LOBs in files of their own, and within the file
CALL shell('mkdir values');
CREATE TABLE lobs AS SELECT id, bytes, long FROM t WHERE id % 100 = 0;
SELECT format, round_trip('lobs', jsonb_build_object('format', format, 'lob_dir', full_path('values'), 'encoding', 'GB18030',
                                                     'column_options', '{"long": {"lob_mode": "file"}}'::jsonb)),
       (SELECT count(*) FROM pg_ls_dir('haul/values')) = (SELECT count(bytes) + count(long) FROM lobs)
FROM unnest('{csv,binary,hirdb}'::text[]) format;
SELECT round_trip('lobs', '{"format": "hirdb", "lob_mode": "inline", "column_options": {"long": {"lob_mode": "inline"}}}');
CREATE TABLE objects AS SELECT 1 AS id, lo_from_bytea(0, '\x00ff01') AS body;
SELECT note FROM haul.extract('objects', full_path('objects.csv'), workers => 2, options => jsonb_build_object('lob_dir', full_path('values')));
SELECT rows_loaded FROM haul.load('objects', 'haul/objects.csv');
SELECT count(DISTINCT body), min(lo_get(body)::text), max(lo_get(body)::text) FROM objects;
SELECT sum(lo_unlink(body)) FROM objects;

-- What a format cannot hold
SELECT value, failure(format('SELECT put_extract(%L, ''one'', %L)', 'SELECT ' || value || ' AS v', options))
FROM (VALUES ($$'abcd'$$, '{"fields": "3"}'),
             ($$'a '$$, '{"fields": "3"}'),
             ($$''$$, '{"fields": "3"}'),
             ($$E'a\nb'$$, '{"fields": "3"}'),
             ($$'é'$$, '{"encoding": "SJIS"}'),
             ($$'表'$$, '{"encoding": "EBCDIC"}'),
             ($$repeat('x', 70000)$$, '{"format": "hirdb"}'),
             ($$'NaN'::numeric(5,2)$$, '{"format": "hirdb"}'),
             ($$1.005$$, '{"format": "hirdb", "column_options": {"v": {"type": "DECIMAL(5,2)"}}}'),
             ($$1000$$, '{"format": "hirdb", "column_options": {"v": {"type": "DECIMAL(5,2)"}}}'),
             ($$40000$$, '{"format": "hirdb", "column_options": {"v": {"type": "SMALLINT"}}}'),
             ($$0.1::float8$$, '{"format": "hirdb", "column_options": {"v": {"type": "SMALLFLT"}}}'),
             ($$date 'infinity'$$, '{"format": "hirdb"}'),
             ($$time '10:00:00.5'$$, '{"format": "hirdb"}'),
             ($$interval '1 day 1 s'$$, '{"format": "hirdb"}'),
             ($$'{{1},{2}}'::int[]$$, '{"format": "hirdb"}'),
             ($$'-32768'::int2$$, '{"format": "hirdb", "framing": "sentinel"}')) v(value, options);
SELECT haul.extract($$VALUES (1, 'a'), (2, 'abcd')$$, full_path('wide'), options => '{"fields": "1,3"}');

-- For a spreadsheet
SELECT put_extract($$SELECT v AS "=name", -1.5 AS n, date '2027-01-04' AS day, interval '-1 day' AS span
                     FROM unnest(ARRAY['=1+1', '+1', '-1', '@a', E'\t=1', ' =1', '＝1', 'a=b', 'é', NULL]) v$$,
                   'sheet.csv', '{"spreadsheet": true}');
SELECT replace(encode(bytes_of('sheet.csv'), 'escape'), E'\r', '\r');
SELECT failure($$SELECT put_extract('SELECT repeat(''x'', 40000)', 'sheet.csv', '{"spreadsheet": true}')$$);
SELECT failure($$SELECT put_extract('SELECT FROM generate_series(1, 1048576)', 'sheet.csv', '{"spreadsheet": true}')$$);

-- Options
SELECT failure(format('SELECT put_extract(''t'', ''one'', %L)', options))
FROM unnest(ARRAY['{"skip": 1}', '{"header": "match"}', '{"compression_level": 10}', '{"delimeter": ";"}', '{"trim": "both"}',
                  '{"format": "text", "spreadsheet": true}', '{"column_options": {"nope": {"null": "x"}}}', '{"format": "fixed"}', '[]']) options;

SET client_min_messages = warning;
DROP SCHEMA formats CASCADE;
