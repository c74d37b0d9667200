-- Format hirdb, through the wrapper and through a load.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = UTC;

CREATE FUNCTION plain(columns text, digits text, options text DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN read_both(columns, concat_ws(', ', $$format 'hirdb', framing 'sentinel'$$, options), hex(digits));
CREATE FUNCTION offsets(columns text, digits text, options text DEFAULT NULL) RETURNS text LANGUAGE sql
RETURN read_both(columns, concat_ws(', ', $$format 'hirdb'$$, options), hex(digits));

-- Worked examples
\set first 'a smallint, b int, c numeric(5,2), d varchar(9), e text OPTIONS (type ''NCHAR(2)''), f real'
SELECT plain(:'first', '0201 | FEFFFFFF | 12345D | 0300 616263 | 8E52 8140 | 000000C0', $$encoding 'SJIS'$$);
SELECT plain(:'first', '0102 | FFFFFFFE | 12345D | 0003 616263 | 8E52 8140 | C0000000',
             $$encoding 'SJIS', byte_order 'big'$$);
SELECT plain('a int, b smallint, c numeric(5,2), d char(3)', '00000080 | 0080 | 99999D | 232323');
SELECT plain('a smallint[], b numeric(6,2), c float8, d char(4)',
             '0200 0A00 1400 | 0123450C | 000000000000F83F | 41422020');
SELECT plain('a date, b time, c timestamp(2), d interval, e interval hour to second',
             '20240229 | 130509 | 2024022913050950 | 000010203C | 0010203D');
SELECT offsets('a int, b varchar, c varchar', '19000000 10000000 00000000 14000000 | 07000000 | 0300 616263');

-- The types, by name
SELECT type, plain(format('v %s OPTIONS (type %L)', column_type, type), digits, $$encoding 'SJIS'$$)
FROM (VALUES ('SMALLINT', 'int', 'FF7F 0180'),
             ('int', 'bigint', 'FFFFFF7F 01000080'),
             ('BIGINT', 'bigint', 'FFFFFFFFFFFFFF7F'),
             ('DECIMAL', 'numeric', '123456789012345C'),
             ('DEC(1)', 'numeric', '1A 2B 3C 4D 5E 6F 0D'),
             ('NUMERIC (4, 4)', 'numeric', '00012D'),
             ('DECIMAL(38,10)', 'numeric', '012345678901234567890123456789012345678D'),
             ('FLOAT', 'float8', 'FFFFFFFFFFFFEF7F 0100000000000000 0000000000000080'),
             ('SMALLFLT', 'real', '0000803F CDCCCC3D'),
             ('CHAR', 'text', '41 20'),
             ('CHAR(4)', 'text', '20612020'),
             ('MCHAR(4)', 'text', '618E5220'),
             ('NCHAR(3)', 'text', '8140 8E52 8140'),
             ('VARCHAR(3)', 'text', '0200 6120 0000'),
             ('MVARCHAR(3)', 'text', '0300 955C61'),
             ('NVARCHAR(2)', 'text', '0400 8E528140'),
             ('DATE', 'date', '00010203 99991231'),
             ('TIME', 'time', '000000 235959'),
             ('TIMESTAMP', 'timestamp', '20240229130509'),
             ('TIMESTAMP(4)', 'timestamp', '202402291305090012'),
             ('TIMESTAMP(6)', 'timestamp', '20240229130509123456'),
             ('INTERVAL YEAR TO DAY', 'interval', '099991199C 000010203D'),
             ('INTERVAL HOUR TO SECOND', 'interval', '0995959C'),
             ('BINARY(3)', 'bytea', '03000000 002000 00000000')) v(type, column_type, digits);

-- The types that columns imply
SELECT plain('a bigint, b timestamptz, c bytea, d boolean, e uuid',
             '9223372036854775807C | 20240229130509000001 | 01000000 FF | 0100 74 | 2000' || repeat('31', 32));

-- The points of the layout that options decide
SELECT plain($$v text OPTIONS (type 'NVARCHAR(2)')$$, '0200 8E5290EC', $$encoding 'SJIS', national_length 'characters'$$);
SELECT plain('v bytea', '0000000000000002 ABCD', $$length_size '8', byte_order 'big'$$);
SELECT plain('a real, b float8', 'C276A000 4110000000000000', $$float_format 'ibm', byte_order 'big'$$);
SELECT plain($$v text OPTIONS (type 'CHAR(4)')$$, '61200000', $$padding '\x00'$$);
SELECT trim, plain($$v text OPTIONS (type 'CHAR(6)')$$, '206120202020 232323232020', format('trim %L', trim))
FROM unnest('{none,trailing,both}'::text[]) trim;
SELECT offsets('a int', '08000000 08000000 07000000', $$length_includes_itself 'false'$$);
SELECT plain($$a int OPTIONS (byte_order 'big'), b int$$, '00000001 01000000');
SELECT empty, plain('v text', '0000', format('empty %L', empty)) FROM unnest(ARRAY['store', 'null', 'reject']) empty;

-- The usual sentinels, and values that are nearly them
SELECT plain('a real, b float8, c date, d time, e timestamp(0), f interval, g interval hour to second, h bytea, i numeric(4)',
             'FFFF7FFF FFFFFFFFFFFFEFFF 00000000 999999 00000000000000 099999999D 0999999D 04000000 23232323 09999D');
SELECT plain('v char(6)', '232323232020 232323232323 232323202020');
SELECT plain('a varchar(2), b text', '0200 2323 0400 23232323 | 0100 23 0500 2323232320');
SELECT plain($$a text OPTIONS (type 'NCHAR(1)'), b text OPTIONS (type 'NCHAR(3)')$$,
             '8194 819481948140 | 8195 819481408140', $$encoding 'SJIS'$$);
SELECT plain($$a bytea OPTIONS (type 'BINARY(2)'), b bytea OPTIONS (type 'CHAR(5)')$$,
             '02000000 2323 2323232320 | 01000000 23 6120202020');

-- Other sentinels; a column that is NOT NULL, and a row with offsets, have none.
SELECT sentinel, plain(format('v smallint OPTIONS (sentinel %L)', sentinel), '0080 FF7F 0000 FFFF')
FROM unnest(ARRAY['low', 'HIGH', 'zero', '\xffff', 'none', '\xff', '-1']) sentinel;
SELECT sentinel, plain(format('v numeric(3) OPTIONS (sentinel %L)', sentinel), '999D 999C 000C')
FROM unnest(ARRAY['low', 'high', 'zero']) sentinel;
SELECT sentinel, plain(format('v char(3) OPTIONS (sentinel %L)', sentinel), '202020 4E4120 232323')
FROM unnest(ARRAY['space', 'NA', '\x4e41', 'low']) sentinel;
SELECT plain($$v varchar(2) OPTIONS (sentinel 'space')$$, '0200 2020 | 0100 20 | 0000');
SELECT plain('a smallint NOT NULL, b smallint', '0080 0080');
SELECT offsets('a smallint', '0A000000 08000000 0080');
SELECT plain($$a numeric(3) OPTIONS (null_if_blank 'true'), b smallint$$, '2020 2020');

-- Repetition columns
SELECT plain('v smallint[]', '0100 0200 0300 | 0100 0080 0080 | 0080 0080 0080', $$"array" 'FF', elements '3'$$);
SELECT plain('v smallint[]', '0080 0080', $$"array" 'FF', elements '2', null_elements 'e'$$);
SELECT plain('v numeric(3)[]', '0002 001C 002D FFFF | 0000 FFFF FFFF FFFF',
             $$"array" 'FV', elements '3', byte_order 'big'$$);
SELECT plain('v text[], n smallint', '0500 0400 4E554C4C 0400 23232323 0000 0300 225C2C 0200 7B20 | 0100 | 0000 | 0200');
SELECT plain('a char(2)[], b date[], c bytea[], d interval[]',
             '0100 6120 | 0100 20240229 | 0200 02000000 5C22 00000000 | 0100 000010203D');
SELECT plain($$v smallint[] OPTIONS (type 'DECIMAL(3,1)')$$, '0200 015C 024D');
SELECT offsets('a int[], b int[]', '16000000 00000000 0C000000 | 0200 07000000 00000080');
SELECT plain('v smallint[]', '0300 0100 0200 0300', $$elements '2'$$);
SELECT plain('v smallint[]', '0100', $$"array" 'FF'$$);

-- An assignment cast if there is one, and else the column's type reads the text.
SELECT type, column_type, plain(format('v %s OPTIONS (type %L)', column_type, type), digits)
FROM (VALUES ('DECIMAL(3,1)', 'int', '025C 025D'),
             ('DECIMAL(3,2)', 'numeric(2,1)', '125C'),
             ('DECIMAL(3,2)', 'text', '150C'),
             ('DECIMAL(3,2)', 'money', '150C'),
             ('DECIMAL(8)', 'date', '020240229C'),
             ('INTEGER', 'smallint', '00800000'),
             ('INTEGER', 'varchar(2)', '64000000'),
             ('INTEGER', 'float8', '07000000'),
             ('SMALLINT', 'boolean', '0100 0000'),
             ('FLOAT', 'int', '0000000000000440'),
             ('SMALLFLT', 'float8', 'CDCCCC3D'),
             ('SMALLFLT', 'numeric', 'CDCCCC3D'),
             ('DATE', 'timestamptz', '20240229'),
             ('TIMESTAMP(2)', 'date', '2024022913050950'),
             ('TIMESTAMP(2)', 'time(0)', '2024022913050950'),
             ('TIMESTAMP(2)', 'text', '2024022913050950'),
             ('TIME', 'interval', '130509'),
             ('INTERVAL YEAR TO DAY', 'text', '000010203C'),
             ('CHAR(4)', 'int', '20343220'),
             ('BINARY', 'text', '02000000 6162')) v(type, column_type, digits);

CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);
SELECT plain($$v positive OPTIONS (type 'DECIMAL(3,1)')$$, digits) FROM unnest('{015C,004C,999D}'::text[]) digits;
SELECT plain('v positive[]', digits) FROM unnest('{0100 01000000,0100 00000000}'::text[]) digits;
DROP DOMAIN positive;

-- Layouts that cannot be
SELECT plain(format('v text OPTIONS (type %L)', type), '00')
FROM unnest(ARRAY['CHAR(0)', 'CHAR(70000)', 'CHAR(-1)', 'CHAR(1,2)', 'CHAR(2', 'INTEGER(5)', 'DECIMAL()',
                  'DECIMAL(2,3)', 'DECIMAL(99999999999999999999)', 'TIMESTAMP(8)', 'BLOB(2M)']) type;
SELECT plain('v numeric', '00');

-- Damage, in the second record
SELECT plain('a smallint, b varchar(3) OPTIONS (type ''VARCHAR(3)''), c numeric(3), d date',
             '0100 0100 61 001C 20240229' || digits)
FROM unnest(ARRAY['02', '0200 01', '0200 0300 61', '0200 0400 61626364 001C 20240229', '0200 FFFF',
                  '0200 0000 0B1C 20240229', '0200 0000 0011 20240229', '0200 0000 001C 2024022F',
                  '0200 0000 001C 20230229', '0200 0100 00 001C 20240229']) digits;
SELECT plain('a smallint, b int', '0100 01000000 0200 0200');
SELECT plain('v bytea', digits, $$length_size '8'$$) FROM unnest('{FFFFFFFFFFFFFFFF,0000000001000000}'::text[]) digits;
SELECT plain('v int[]', 'FFFF 01000000');
SELECT offsets('a smallint, b text', '0E000000 0C000000 00000000 0100' || digits)
FROM unnest(ARRAY['0E00', '0E000000 0C000000', 'FFFFFFFF', '0B000000 00000000 00000000', '00000000',
                  '0E000000 FFFFFFFF 00000000 0100', '0F000000 0C000000 00000000 0100 00',
                  '11000000 0C000000 0E000000 0100 0200 61']) digits;

-- An encoder of its own
CREATE FUNCTION ordered(bytes bytea, big boolean) RETURNS bytea LANGUAGE sql STRICT
RETURN CASE WHEN big THEN bytes ELSE
    (SELECT string_agg(substr(bytes, i, 1), '' ORDER BY i DESC) FROM generate_series(1, length(bytes)) i) END;
CREATE FUNCTION packed(n numeric, size int) RETURNS bytea LANGUAGE sql
RETURN hex(lpad(trunc(abs(n))::text, 2 * size - 1, '0') || CASE WHEN n < 0 THEN 'D' ELSE 'C' END);
CREATE FUNCTION counted(bytes bytea, big boolean) RETURNS bytea LANGUAGE sql
RETURN ordered(int2send(length(bytes)::int2), big) || bytes;

CREATE TABLE source (id int, small smallint, wide numeric(20,4), single real, double float8, code char(6),
                     name varchar(40), day date, clock time, moment timestamp(4), span interval, list int[]);
INSERT INTO source
SELECT i,
       CASE WHEN pick(i, 1, 9) > 0 THEN pick(i, 2, 65535) - 32767 END,
       CASE WHEN pick(i, 3, 9) > 0 THEN hashint4extended(i, 4) / 10::numeric ^ (4 + pick(i, 5, 18)) END,
       CASE WHEN pick(i, 6, 9) > 0 THEN hashint4(i) / 7e3 END,
       CASE WHEN pick(i, 7, 9) > 0 THEN hashint4extended(i, 8) * 10::float8 ^ (pick(i, 9, 400) - 200) END,
       CASE WHEN pick(i, 10, 9) > 0 THEN left(md5(i::text), pick(i, 11, 7)) END,
       CASE WHEN pick(i, 12, 9) > 0 THEN substr(E'plain "text", a\\b\n表ポ山 ｱ and so on ', 1 + pick(i, 13, 30), pick(i, 14, 30)) END,
       CASE WHEN pick(i, 15, 9) > 0 THEN date '0001-01-01' + pick(i, 16, 3652059) END,
       CASE WHEN pick(i, 17, 9) > 0 THEN time '0:00' + pick(i, 18, 86400) * interval '1 s' END,
       CASE WHEN pick(i, 19, 9) > 0 THEN timestamp '1970-01-01' + pick(i, 20, 2000000000) * interval '1.0001 s' END,
       CASE WHEN pick(i, 21, 9) > 0 THEN (1 - i % 2 * 2) * make_interval(pick(i, 22, 9999), i % 12, 0, i % 99) END,
       nullif(array(SELECT CASE WHEN k <> 3 THEN hashint4(i * k) END FROM generate_series(1, pick(i, 23, 6)) k), '{}')
FROM generate_series(1, 1000) i;

CREATE TABLE cells AS
SELECT big, id, place, bytes, coalesce(bytes, sentinel) AS or_sentinel
FROM source, unnest('{f,t}'::boolean[]) big, LATERAL (VALUES
    (1, ordered(int4send(id), big), NULL),
    (2, ordered(int2send(small), big), ordered('\x8000', big)),
    (3, packed(wide * 10000, 11), packed(1 - 1e20, 11)),
    (4, ordered(float4send(single), big), ordered('\xff7fffff', big)),
    (5, ordered(float8send(double), big), ordered('\xffefffffffffffff', big)),
    (6, convert_to(rpad(code, 6), 'SJIS'), '####  '),
    (7, counted(convert_to(name, 'SJIS'), big), counted('####', big)),
    (8, hex(to_char(day, 'YYYYMMDD')), '\x00000000'),
    (9, hex(to_char(clock, 'HH24MISS')), '\x999999'),
    (10, hex(to_char(moment, 'YYYYMMDDHH24MISSFF4')), hex(repeat('00', 9))),
    (11, packed(extract(year FROM span) * 10000 + extract(month FROM span) * 100 + extract(day FROM span), 5),
     '\x099999999d'),
    (12, ordered(int2send(cardinality(list)::int2), big)
         || (SELECT string_agg(ordered(int4send(coalesce(e, -2147483648)), big), '') FROM unnest(list) e), '\x0000')
) v(place, bytes, sentinel);

CREATE TABLE records AS
SELECT big, id, string_agg(or_sentinel, '' ORDER BY place) AS sentinel,
       ordered(int4send(52 + sum(length(bytes))::int), big)
       || string_agg(ordered(int4send(coalesce(finish - length(bytes), 0)), big), '' ORDER BY place)
       || string_agg(bytes, '' ORDER BY place) AS offsets
FROM (SELECT *, 52 + sum(length(bytes)) OVER (PARTITION BY big, id ORDER BY place)::int AS finish FROM cells) c
GROUP BY big, id;

CREATE FOREIGN TABLE encoded (id int, small smallint, wide numeric(20,4), single real, double float8, code char(6),
                              name varchar(40), day date, clock time, moment timestamp(4), span interval, list int[])
SERVER haul_files OPTIONS (filename 'haul/encoded', format 'hirdb', encoding 'SJIS', framing 'offsets', byte_order 'big');
CREATE TABLE target (LIKE source);

CREATE FUNCTION round_trip(framing text, byte_order text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result;
BEGIN
    PERFORM put_bytes('encoded', string_agg(CASE framing WHEN 'offsets' THEN offsets ELSE sentinel END, '' ORDER BY id))
    FROM records WHERE big = (byte_order = 'big');
    EXECUTE format('ALTER FOREIGN TABLE encoded OPTIONS (SET framing %L, SET byte_order %L)', framing, byte_order);
    SELECT * INTO result FROM haul.load('target', 'haul/encoded', 'replace', workers => 3, options =>
        jsonb_build_object('format', 'hirdb', 'encoding', 'SJIS', 'framing', framing, 'byte_order', byte_order));
    RETURN format('%s; %s workers; rows that differ: %s queried, %s loaded', counts(result), result.workers,
                  rows_differing('source', 'encoded'), contents_differing('source', 'target'));
END $$;

SELECT f, o, round_trip(f, o) FROM unnest('{offsets,sentinel}'::text[]) f, unnest('{little,big}'::text[]) o;
CALL use_helpers();
SELECT f, o, round_trip(f, o) FROM unnest('{offsets,sentinel}'::text[]) f, unnest('{little,big}'::text[]) o;

-- A parallel query
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SELECT put_bytes('encoded_too', pg_read_binary_file('haul/encoded'));
ALTER FOREIGN TABLE encoded OPTIONS (SET filename 'haul/encoded*');
CREATE TABLE gathered AS TABLE encoded;
SELECT rows_differing('gathered', '(TABLE source UNION ALL TABLE source)');
ROLLBACK;

-- Rejects, with helpers: the file gets the records as they were.
CREATE TABLE picky (LIKE source, CHECK (id % 100 <> 0));
SELECT counts(r) FROM haul.load('picky', 'haul/encoded', layout => 'encoded', workers => 3,
                                max_rejects => 10, reject_file => full_path('bad')) r;
SELECT string_agg(line::text, ' ') FROM last_rejects;
SELECT pg_read_binary_file('haul/bad') = string_agg(sentinel, '' ORDER BY id) FROM records WHERE big AND id % 100 = 0;

-- A bad digit or offset spoils one record.  After a bad length, no other can be found.
CREATE TABLE pair (a smallint, b numeric(3));
SELECT counts(r) FROM haul.load('pair', put_bytes('in', hex('
    10000000 0C000000 0E000000 0100 001C | 10000000 0C000000 0E000000 0200 0F2C
    10000000 0C000000 0D000000 0300 003C | 0E000000 0C000000 00000000 0400')),
    max_rejects => 5, options => '{"format": "hirdb"}') r;
SELECT line, column_name, sqlstate FROM last_rejects;
SELECT rows_of('pair');
SELECT failure($$SELECT haul.load('pair', put_bytes('in', hex('01000000 0E000000 0C000000 00000000 0400')),
                                  max_rejects => 5, options => '{"format": "hirdb"}')$$);

-- Some of a layout's columns, into a table with other types
CREATE TABLE some_of (day text, id numeric);
SELECT counts(r) FROM haul.load('some_of', 'haul/encoded', layout => 'encoded', columns => '{id,day}') r;
SELECT rows_differing('some_of', '(SELECT day::text, id FROM source)');

DROP FOREIGN TABLE encoded;
DROP TABLE source, cells, records, target, picky, pair, some_of;
DROP FUNCTION round_trip, counted, packed, ordered, plain, offsets;
