-- COPY's binary format, through the wrapper and through a load.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = UTC;

CREATE TYPE binary_mood AS ENUM ('sad', 'gläd');
CREATE TYPE binary_pair AS (n int, s text);
CREATE DOMAIN binary_code AS varchar(8) CHECK (VALUE <> 'bad');

CREATE TABLE source AS
SELECT i AS id, i % 2 = 0 AS flag, (pick(i, 1, 65536) - 32768)::smallint AS small, hashint4extended(i, 2) AS big,
       (hashint4(i) / 7e3)::real AS single, hashint4extended(i, 3) * 10::float8 ^ (pick(i, 4, 400) - 200) AS double,
       round(hashint4extended(i, 5) * ('1e' || pick(i, 6, 90) - 50)::numeric, pick(i, 7, 45)) AS number,
       (hashint4(i) / 1e3)::numeric(12,2) AS price, (i / 7.0)::money AS cash,
       substr(E'plain "text", a\\b\n表ポ山 and so on ', 1 + pick(i, 8, 30), pick(i, 9, 30)) AS words,
       left(md5(i::text), i % 7)::char(6) AS code, left(md5(i::text), i % 9)::binary_code AS limited,
       ('né' || i)::name AS label, decode(repeat(md5(i::text), pick(i, 10, 4)), 'hex') AS bytes,
       date '2000-01-01' + hashint4(i) / 1000 AS day, time '0:00' + i * interval '61.000001 s' AS clock,
       timetz '1:02+03' + i * interval '1 s' AS zoned, timestamp '2000-01-01' + hashint4(i) * interval '1.000001 s' AS moment,
       (timestamptz '2000-01-01' + hashint4(i) * interval '1.001 s')::timestamptz(2) AS instant,
       make_interval(0, i, 0, -i, secs => i / 8.0) AS span, md5(i::text)::uuid AS key,
       json_build_object('a', i) AS document, jsonb_build_object('k', ARRAY[i, NULL], 's', left('aé', i % 3)) AS tree,
       inet '10.0.0.0' + i AS address, i::bit(12) AS bits, point(i, -i) AS spot, int4range(i, 2 * i) AS stretch,
       ARRAY[[i, NULL], [3, 4]] AS matrix, ARRAY['é', NULL, i::text] AS list, i::oid AS object,
       (enum_range(NULL::binary_mood))[1 + i % 2] AS mood, ROW(i, 'ü')::binary_pair AS pair
FROM generate_series(1, 1000) i;
INSERT INTO source (id) VALUES (0);
INSERT INTO source (id, single, double, number, day, clock, moment, instant, words, bytes)
VALUES (-1, 'NaN', '-0', 'NaN', 'infinity', '24:00', 'infinity', '-infinity', repeat('long', 5000), ''),
       (-2, 'Infinity', '-Infinity', '-Infinity', '-infinity', '0:00', '4713-01-01 BC', '294276-01-01', '', '\x00');

SELECT format('CREATE FOREIGN TABLE sent (%s) SERVER haul_files OPTIONS (filename ''haul/sent'', format ''binary'')',
              string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', ' ORDER BY attnum)) AS definition
FROM pg_attribute WHERE attrelid = 'source'::regclass AND attnum > 0 \gset
:definition;
CREATE TABLE target (LIKE source);

SELECT put_query('TABLE source', 'sent', 'FORMAT binary');
SELECT rows_differing('source', 'sent');
SELECT counts(r) FROM haul.load('target', 'haul/sent', options => '{"format": "binary"}') r;
SELECT rows_differing('source', 'target');
SELECT rows_differing('(SELECT id, tree FROM source WHERE price > 0 AND day < ''2000-01-01'')',
                      '(SELECT id, tree FROM sent WHERE price > 0 AND day < ''2000-01-01'')');

-- With helpers, who finish the rows once the types are all built in
CALL use_helpers();
SELECT counts(r), workers FROM haul.load('target', 'haul/sent', 'replace', 3, options => '{"format": "binary"}') r;
SELECT rows_differing('source', 'target');
ALTER TABLE target DROP pair;
SELECT counts(r), workers
FROM haul.load('target', 'haul/sent', 'replace', 3, layout => 'sent',
               columns => array(SELECT attname::text FROM pg_attribute
                                WHERE attrelid = 'target'::regclass AND attnum > 0 AND NOT attisdropped)) r;
ALTER TABLE source DROP pair;
SELECT rows_differing('source', 'target');

-- COPY can read the reject file.
SELECT put_query('TABLE source', 'sent', 'FORMAT binary');
CREATE TABLE picky (LIKE source, CHECK (id % 100 <> 7));
SELECT counts(r) FROM haul.load('picky', 'haul/sent', workers => 3, max_rejects => 10,
                                reject_file => full_path('bad'), options => '{"format": "binary"}') r;
SELECT string_agg(line::text, ' ') FROM last_rejects;
TRUNCATE target;
COPY target FROM 'haul/bad' (FORMAT binary);
SELECT rows_differing('target', '(SELECT * FROM source WHERE id % 100 = 7)');

CALL shell('gzip -c sent > zipped');
SELECT counts(r) FROM haul.load('target', '{haul/zipped,haul/bad}'::text[], 'replace', options => '{"format": "binary"}') r;

-- It can read one with no rejects too.
SELECT counts(r) FROM haul.load('target', 'haul/sent', 'replace', reject_file => full_path('bad'), options => '{"format": "binary"}') r;
COPY target FROM 'haul/bad' (FORMAT binary);
SELECT rows_differing('source', 'target');

CREATE FUNCTION copied(query text) RETURNS bytea LANGUAGE sql
RETURN pg_read_binary_file(put_query(query, 'copied', 'FORMAT binary'));

-- Another type in the file
SELECT type, column_type, read_both(format('v %s OPTIONS (type %L)', column_type, type), $$format 'binary'$$,
                                    copied(format('SELECT %L::%s', value, type)))
FROM (VALUES ('int', 'bigint', '-7'), ('bigint', 'smallint', '40000'), ('numeric', 'int', '2.5'),
             ('real', 'float8', '0.1'), ('int', 'text', '7'), ('boolean', 'text', 't'), ('text', 'int', '42'),
             ('char(4)', 'text', 'ab'), ('timestamp', 'date', '2024-02-29 13:00'), ('json', 'jsonb', '{"a":1}'),
             ('int[]', 'numeric[]', '{1,2}'), ('text', 'binary_code', 'bad'), ('int', 'date', '1')) v(type, column_type, value);

-- A column's modifier applies.
SELECT read_both('a numeric(3,1), b timestamp(0), c char(3), d varchar(2)', $$format 'binary'$$,
                 copied($$SELECT 1.25, timestamp '2024-02-29 13:00:00.6', 'a', 'ab  '$$));
SELECT read_both('v varchar(2)', $$format 'binary'$$, copied($$SELECT 'abc'$$));

-- The encoding holds for text within other values too.
SET client_encoding = 'EUC_JP';
SELECT put_query($$SELECT chr(23665), ARRAY[chr(24029)], to_jsonb(chr(34920))$$, 'euc', 'FORMAT binary');
RESET client_encoding;
SELECT read_both('a text, b text[], c jsonb', $$format 'binary', encoding 'EUC_JP'$$, pg_read_binary_file('haul/euc'));
CREATE TABLE texts (b text[]);
SELECT counts(r), workers
FROM haul.load('texts', put_bytes('latin', hex('5047434F50590AFF0D0A00 00000000 00000000'
               || repeat('0001 00000019 00000001 00000000 00000019 00000001 00000001 00000001 E9', 2000) || 'FFFF')),
               workers => 3, options => '{"format": "binary", "encoding": "LATIN1"}') r;
SELECT b, count(*), pg_client_encoding() FROM texts GROUP BY b;

-- The header and the trailer
\set signature '5047434F50590AFF0D0A00'
SELECT what, read_both('a smallint', $$format 'binary'$$, hex(digits))
FROM (VALUES ('no rows', :'signature' || '00000000 00000000 FFFF'),
             ('extension', :'signature' || '00000001 00000002 ABCD 0001 00000002 0007 FFFF'),
             ('empty', ''),
             ('signature', '312C320A'),
             ('short header', :'signature' || '0000'),
             ('critical flag', :'signature' || '00010000 00000000 FFFF'),
             ('long extension', :'signature' || '00000000 FFFFFFFF FFFF'),
             ('no trailer', :'signature' || '00000000 00000000 0001 00000002 0007'),
             ('after trailer', :'signature' || '00000000 00000000 FFFF 00')) v(what, digits);

-- Damage, in the second record
SELECT read_both('a smallint, b numeric', $$format 'binary'$$,
                 hex(:'signature' || '00000000 00000000 0002 00000002 0001 FFFFFFFF' || digits))
FROM unnest(ARRAY['00', '0002 0000', '0002 00000002 00', '0002 00000002 0002 FFFFFFFE FFFF', '0002 7FFFFFFF FFFF',
                  '0001 00000002 0002 FFFF', '0003 FFFFFFFF FFFFFFFF FFFFFFFF FFFF', 'FFFE FFFF',
                  '0002 00000004 00000002 FFFFFFFF FFFF', '0002 00000001 02 FFFFFFFF FFFF',
                  '0002 FFFFFFFF 0000000A 0001 0000 0000 0000 2710 FFFF']) digits;

-- Times are rounded to the column's precision, if they need to be.
SELECT read_both('a timestamp(0), b time(2)', $$format 'binary'$$, pg_read_binary_file(put_query($$
    SELECT t, t::time FROM unnest('{1999-12-31 23:59:58, 1999-12-31 23:59:58.5, 2027-01-04 01:02:03.456}'::timestamp[]) t$$,
    'times', 'FORMAT binary')));

-- Numerics that no server would send, and those at the edge of a column's precision
SELECT put_bytes('in', hex(:'signature' || '00000000 00000000')
           || string_agg('\x0001' || int4send(8 + length(digits)) || int2send((length(digits) / 2)::int2)
                         || int2send(weight) || sign || int2send(scale) || digits, '') || '\xffff')
FROM unnest(ARRAY['', '0000', '0001', '03E7', '03E8', '270F', '0000 0064', '000A 0000', '0063 26AC', '0001 0002 0003',
                  repeat('1000', 14)]) spelled, hex(spelled) digits,
     unnest('{-65, -32, -31, -2, -1, 0, 1, 2, 63, 64}'::int2[]) weight,
     unnest('{0, 1, 2, 3, 4, 8, 63, 64}'::int2[]) scale, unnest(ARRAY[hex('0000'), hex('4000')]) sign;
CREATE TABLE received (v numeric);
SELECT full_path('in') AS path \gset
COPY received FROM :'path' (FORMAT binary);
CREATE FUNCTION numerics_as(type text, fits text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE assigned (v %s);
                    CREATE TABLE loaded (LIKE assigned);
                    INSERT INTO assigned SELECT v FROM received WHERE %s', type, fits);
    result := counts(haul.load('loaded', 'haul/in', max_rejects => -1, options => '{"format": "binary"}'));
    result := format('%s; %s differ', result, contents_differing('assigned', 'loaded'));
    DROP TABLE assigned, loaded;
    RETURN result;
END $$;
SELECT type, numerics_as(type, fits)
FROM (VALUES ('numeric', 'true'), ('numeric(5,2)', 'abs(v) < 999.995'),
             ('numeric(4,4)', 'abs(v) < 0.99995'), ('numeric(3,5)', 'abs(v) < 0.009995'),
             ('numeric(3,-1)', 'abs(v) < 9995'), ('numeric(80,70)', 'abs(v) < 1e10')) v(type, fits);
DROP TABLE received;
DROP FUNCTION numerics_as;

-- An unknown version of jsonb, alone or in an array, is bad data like any other.
SELECT read_both('a jsonb, b jsonb[]', concat($$format 'binary'$$, more),
                 hex(:'signature' || '00000000 00000000 0002 00000002 0137 FFFFFFFF' || digits || 'FFFF'))
FROM unnest(ARRAY['', $$, on_error 'ignore', log_verbosity 'silent'$$]) more,
     unnest(ARRAY['0002 00000002 0237 FFFFFFFF',
                  '0002 FFFFFFFF 0000001A 00000001 00000000 00000EDA 00000001 00000001 00000002 0237']) digits;
CREATE TABLE documents (a jsonb, b jsonb[]);
SELECT counts(haul.load('documents', 'haul/in', max_rejects => 1, options => '{"format": "binary"}'));
SELECT line, column_name, sqlstate FROM last_rejects;
DROP TABLE documents;

-- Fields of the wrong size or number can be rejected.
CREATE TABLE numbers (a smallint);
SELECT counts(r) FROM haul.load('numbers', put_bytes('in', hex(:'signature' || '00000000 00000000
    0001 00000001 01 | 0001 00000003 000002 | 0002 FFFFFFFF FFFFFFFF | 0001 00000000 | 0001 00000002 0005 | FFFF')),
    max_rejects => 4, options => '{"format": "binary"}') r;
SELECT line, column_name, sqlstate FROM last_rejects;
TABLE numbers;

DROP FOREIGN TABLE sent;
DROP TABLE source, target, picky, texts, numbers;
DROP TYPE binary_mood, binary_pair, binary_code;
DROP FUNCTION copied;

-- Intervals, addresses and arrays are read and written natively where they are plain, and as COPY does.
CREATE TABLE source AS
SELECT make_interval(months => one_of(i, 1, '{0,0,1,12,14,25,-3,2000000000}'::int[]),
                     days => one_of(i, 2, '{0,0,1,2,400,-1}'::int[]),
                     secs => one_of(i, 3, '{0,0,0.000001,1.5,61,86400,359999.999999,360000,-1}'::float8[])) AS span,
       (i * interval '1.2345 s')::interval(1) AS rounded,
       one_of(i, 4, ARRAY[NULL, '::1', '0.0.0.0/0', '255.255.255.255', set_masklen(inet '1.0.0.0' + i * 99991, i % 33)]) AS address,
       one_of(i, 5, ARRAY['{}', '{1,NULL}', '[0:1]={1,2}', '{{1},{2}}', '{-32768}', '{1,2,3}'])::int2[] AS smalls,
       array_fill(hashint4extended(i, 6), ARRAY[i % 20]) AS bigs, ARRAY[i / 7e0, 'NaN']::real[] AS singles,
       ARRAY[odd_text(i, 7), repeat('x', i % 70), '']::varchar[] AS words, ARRAY['a']::varchar(2)[] AS codes
FROM generate_series(1, 2000) i;
CREATE TABLE loaded (LIKE source);
SELECT counts(r) FROM haul.load('loaded', put_query('TABLE source', 'plain.bin', 'FORMAT binary'), options => '{"format": "binary"}') r;
SELECT contents_differing('source', 'loaded');
SELECT pg_read_file(put_extract('source', 'native.csv')) = pg_read_file(put_query('TABLE source'));
SELECT type, read_both('v ' || type, $$format 'binary'$$,
                       hex('5047434F50590AFF0D0A00 00000000 00000000 0001') || int4send(length(hex(field))) || hex(field || 'FFFF'))
FROM (VALUES ('inet', '02210004 01020304'), ('inet', '02200010 01020304'), ('interval', '00000000 00000000 00000001'),
             ('int[]', '00000001 00000000 00000017 3FFFFFFF 00000001 00000004 00000007'),
             ('int[]', '00000001 00000000 00000017 00000001 00000001 00000002 0007'),
             ('int[]', '00000001 00000000 00000017 00000001 00000001 00000004 00000007 00'),
             ('int[]', '00000001 00000000 00000019 00000001 00000001 00000004 00000007'),
             ('text[]', '00000001 00000000 00000019 00000001 00000001 00000002 6100')) v(type, field);
DROP TABLE source, loaded;
