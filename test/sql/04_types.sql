-- Each native parser against the type's input function, on seeded random text.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SELECT setseed(0.5);

CREATE FUNCTION below(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION any_of(VARIADIC choices text[]) RETURNS text LANGUAGE sql
RETURN choices[1 + below(cardinality(choices))];
CREATE FUNCTION letters(alphabet text, max_length int) RETURNS text LANGUAGE sql
RETURN (SELECT coalesce(string_agg(substr(alphabet, 1 + below(length(alphabet)), 1), ''), '')
        FROM generate_series(1, below(max_length + 1)));
CREATE FUNCTION digits(max_length int) RETURNS text LANGUAGE sql
RETURN letters(any_of('0123456789', '0123456789', '09', '0001'), max_length);
CREATE FUNCTION two(n int) RETURNS text LANGUAGE sql RETURN lpad(below(n)::text, 2, '0');
CREATE FUNCTION a_sign() RETURNS text LANGUAGE sql RETURN any_of('', '', '', '-', '-', '+');
CREATE FUNCTION a_decimal(size int) RETURNS text LANGUAGE sql
RETURN a_sign() || digits(size) || any_of('', '.' || digits(size), '.' || digits(size));
CREATE FUNCTION a_date() RETURNS text LANGUAGE sql
RETURN any_of(two(100) || two(100), '19' || two(100), '20' || two(40), two(25) || '00')
       || '-' || any_of(two(14), '02') || '-' || any_of(two(33), '29');
CREATE FUNCTION a_time() RETURNS text LANGUAGE sql
RETURN two(25) || ':' || two(61) || any_of('', ':' || two(62), ':' || two(60) || '.' || digits(17),
                                           ':59.' || lpad(digits(6), 6, '9') || '5');
CREATE FUNCTION a_timestamp() RETURNS text LANGUAGE sql
RETURN any_of(a_date(), a_date(), '2021-03-14', '2021-11-07')
       || any_of('', ' ' || a_time(), ' ' || a_time(), 'T' || a_time(), ' 0' || below(4) || ':30:00')
       || any_of('', '', '', 'Z', '+' || two(17), '-' || two(17) || any_of(':', '') || two(61), ' UTC');
CREATE FUNCTION a_json(depth int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    kind int := below(CASE WHEN depth > 0 THEN 8 ELSE 4 END);
    count int := CASE WHEN below(30) = 0 THEN 70 ELSE below(5) END;
    blank text := any_of('', '', ' ', E'\n\t');
BEGIN
    RETURN blank || CASE
        WHEN kind = 0 THEN any_of('true', 'false', 'null')
        WHEN kind = 1 THEN any_of('', '-') || any_of('0', (1 + below(9)) || digits(22), below(9999)::text)
                           || any_of('', '', '.' || below(10) || digits(12), '.0', 'e' || below(9))
        WHEN kind < 4 THEN '"' || letters('abc é€', 12)
                           || any_of('', '', '', '\n', '\"\\\/', '\u00e9\u0041', '\ud83d\uDE00')
                           || CASE below(60) WHEN 0 THEN any_of('\u0000', '\ud83d', '\ude00', '\x', E'\t') ELSE '' END
                           || letters('xy', 3) || '"'
        WHEN kind < 6 THEN (SELECT '[' || coalesce(string_agg(a_json(depth - 1 - count / 10), ','), blank) || ']'
                            FROM generate_series(1, count))
        ELSE (SELECT '{' || coalesce(string_agg(format('"%s"%s:%s', letters('abé', 3), blank,
                                                       a_json(depth - 1 - count / 10)), ','), blank) || '}'
              FROM generate_series(1, count))
    END || blank;
END $$;

-- One time in eight, a character is dropped, added or replaced.
CREATE FUNCTION damaged(original text) RETURNS text LANGUAGE sql
RETURN CASE WHEN below(8) > 0 THEN original
            ELSE overlay(original PLACING letters(' -+.:/e0x_,"[}é', 1)
                         FROM 1 + below(length(original) + 1) FOR below(2)) END;

-- The bytes around the value show faults in alignment, and in the null bitmap.
CREATE FUNCTION compare(type text, generator text, count int DEFAULT 2000, storage text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    sample record;
    result haul.load_result;
    report text;
BEGIN
    EXECUTE format('CREATE TABLE samples AS
                    SELECT n, repeat(''x'', n %% 9) AS before,
                           CASE WHEN n %% 50 > 0 THEN damaged(%s) END AS v, true AS valid
                    FROM generate_series(1, %s) n', generator, count);
    EXECUTE format('CREATE TABLE ours (n int, before text, v %s, valid boolean)', type);
    IF storage IS NOT NULL THEN
        EXECUTE 'ALTER TABLE ours ALTER v SET STORAGE ' || storage;
    END IF;
    CREATE TABLE theirs (LIKE ours INCLUDING STORAGE);
    CREATE INDEX ON samples (n);

    -- A load takes more spellings than the server, and options turn off all but these.
    IF type !~ 'char|text|mood' THEN
        DELETE FROM samples WHERE v ~ '^ *$|\d- *$' OR (type ~ 'int' AND v ~ '\d\.0+ *$')
                                  OR (type = 'uuid' AND v ~ '^ | $');
    END IF;

    FOR sample IN SELECT n, v FROM samples LOOP
        BEGIN
            EXECUTE format('INSERT INTO theirs (v) VALUES (%L)', sample.v);
        EXCEPTION WHEN OTHERS THEN
            UPDATE samples SET valid = false WHERE n = sample.n;
        END;
    END LOOP;
    TRUNCATE theirs;
    EXECUTE format('COPY theirs FROM %L (FORMAT csv)',
                   put_query('SELECT * FROM samples WHERE valid ORDER BY n'));

    result := haul.load('ours', put_query('SELECT * FROM samples ORDER BY n'), workers => 2,
                        max_rejects => -1,
                        options => '{"decimal": ".", "thousands": "", "date_format": "datestyle"}');
    report := format('%s: %s differ, some valid: %s, some not: %s', type,
                     contents_differing('ours', 'theirs'), result.rows_loaded > count / 8,
                     result.rows_rejected > 0);
    DROP TABLE samples, ours, theirs;
    RETURN report;
END $$;

SELECT compare('smallint', $$any_of(a_sign() || digits(6), (32760 + below(16))::text, (-32760 - below(16))::text)$$);
SELECT compare('integer', $$any_of(a_sign() || digits(11), a_sign() || (2147483640::bigint + below(16)))$$);
SELECT compare('bigint', $$any_of(a_sign() || digits(21), a_sign() || (9223372036854775800.0 + below(16))::numeric(20))$$);

SELECT compare('numeric', $$any_of(a_decimal(5), a_decimal(9), a_decimal(40), a_decimal(3) || 'e2', 'NaN')$$, 4000);
SELECT compare(type, $$any_of(a_decimal(3), a_decimal(3), a_decimal(9))$$)
FROM unnest('{"numeric(8,3)", "numeric(3)", "numeric(2,2)", "numeric(4,-1)", "numeric(72,70)"}'::text[]) type;

-- Integers just past 2^24 and 2^53 lie halfway between two floats.
SELECT compare(type, $$any_of(a_decimal(4), a_decimal(11), a_decimal(22), '0.000' || digits(22),
                              a_decimal(9) || any_of('e', 'E') || a_sign() || below(45),
                              (random() * 10 ^ (below(40) - 20))::text, '-Infinity',
                              (16777216 + below(99)) || any_of('', '.0', '.00000000001'),
                              (9007199254740992 + below(99)) || any_of('', '.0', '.001'))$$, 6000)
FROM unnest('{real, double precision}'::text[]) type;

SELECT compare('boolean', $$any_of('t', 'f', 'T', 'true', 'FALSE', 'y', 'no', 'on', 'of', 'o', '1', '0', '')$$, 500);
SELECT compare('uuid', $$any_of(md5(random()::text), upper(md5(random()::text)::uuid::text), md5(random()::text)::uuid::text)$$);
SELECT compare('bytea', $$any_of('\x', '\x', '') || letters('0123456789abcdefABCDEF', 300)$$, 1000);

SET DateStyle = 'SQL, DMY';
SELECT compare('date', $$any_of(a_date(), a_date(), a_date(), '03/04/2026', 'today')$$, 4000);
SELECT compare(type, 'a_time()') FROM unnest('{time, time(2)}'::text[]) type;
SET TimeZone = 'America/New_York';
SELECT compare(type, $$any_of(a_timestamp(), a_timestamp(), a_timestamp(), 'now')$$, 3000)
FROM unnest('{timestamp, timestamp(0), timestamptz, timestamptz(3)}'::text[]) type;
SET TimeZone = '<+0545>-5:45';
SELECT compare('timestamptz', 'a_timestamp()');
RESET DateStyle;
RESET TimeZone;

SELECT compare(type, $$any_of(letters('ab ', 12), letters('aé€😀 ', 12), letters('ab', 200))$$, 1000)
FROM unnest('{text, varchar, varchar(8), char(8), char(130), bpchar}'::text[]) type;
SELECT compare(type, $$digits(5)$$, 300, 'PLAIN') FROM unnest('{text, numeric, jsonb}'::text[]) type;

SELECT compare('jsonb', 'a_json(2)', 4000);
SELECT compare('json', 'a_json(2)', 1000);
SELECT compare('jsonb', $$repeat('[', n) || repeat(']', n)$$, 100);

SELECT compare(type || '[]',
               format($$(SELECT '{' || string_agg(CASE below(40) WHEN 0 THEN any_of('null', '"NULL"', '', '"\""')
                                                  ELSE format(any_of('%%s', '%%s', '"%%s"'), %s) END, ',') || '}'
                         FROM generate_series(0, below(n %% 30)))$$, element), 600)
FROM (VALUES ('smallint', 'below(999)'), ('bigint', 'a_sign() || below(99999)'), ('boolean', $$any_of('t', 'f')$$),
             ('float8', 'random()'), ('numeric(6,2)', 'below(9999) * 0.01'), ('uuid', 'md5(random()::text)'),
             ('text', $$'x' || letters('abcé', 9) || any_of('', '', '', ' y')$$), ('varchar(6)', $$'x' || letters('aé', 5)$$),
             ('char(3)', $$'x'$$), ('date', $$'2026-01-1' || below(9)$$)) AS cases (type, element);

CREATE TYPE mood AS ENUM ('sad', 'ok', 'happy', '', 'très');
SELECT compare('mood', $$any_of('sad', 'ok', 'happy', '', 'très', 'OK')$$, 500);

-- Types that have no native parser, or that only the caller can read
CREATE DOMAIN percent AS numeric(5,2) CHECK (VALUE BETWEEN 0 AND 100);
CREATE DOMAIN sure_percent AS percent NOT NULL CHECK (VALUE <> 1);
CREATE TYPE pair AS (n int, m mood);
CREATE EXTENSION hstore;
SELECT compare(type, generator, 300) FROM (VALUES
    ('sure_percent', $$a_decimal(2)$$),
    ('integer[]', $$'{{' || below(99) || ',NULL},{' || digits(3) || ',1}}'$$),
    ('timestamptz[]', $$'{"' || any_of(a_timestamp(), 'n\ow') || '"}'$$),
    ('interval', $$below(99) || ' days ' || a_time()$$),
    ('inet', $$'10.0.' || below(300) || '.1'$$),
    ('name', $$letters('ab', 80)$$),
    ('bit(4)', $$letters('01', 5)$$),
    ('daterange', $$'[' || a_date() || ',)'$$),
    ('hstore', $$letters('ab', 3) || '=>' || letters('ab', 3)$$),
    ('mood[]', $$'{' || any_of('sad', 'ok', 'no') || '}'$$),
    ('percent[]', $$'{' || below(120) || '}'$$),
    ('pair', $$'(' || digits(3) || ',ok)'$$),
    ('regclass', $$any_of('pg_class', 'samples', 'nothing')$$)) AS cases (type, generator);

-- Values far larger than their text, between others, fill a row's room to every level.
CREATE TABLE ours (a char(1500)[], b text, c char(1500)[]);
CREATE TABLE theirs (LIKE ours);
SELECT put_query($$SELECT '{a}', repeat('b', n), '{c,c,c,c}' FROM generate_series(1, 1200) n$$);
COPY theirs FROM 'haul/in.csv' (FORMAT csv);
SELECT counts(r) FROM haul.load('ours', 'haul/in.csv', workers => 2) r;
SELECT rows_differing('ours', 'theirs');
DROP TABLE ours, theirs;

-- Large values are compressed and moved out of line into no more room than COPY needs.
CREATE TABLE ours (n int, a text, b bytea, c jsonb, d text);
ALTER TABLE ours ALTER d SET STORAGE EXTERNAL;
CREATE TABLE theirs (LIKE ours INCLUDING STORAGE);
RESET pg_haul.chunk_size;
SELECT put_query($$
    SELECT n, repeat(letters('abc', 30), below(400)),
           (SELECT decode(string_agg(md5(i || '.' || n), ''), 'hex') FROM generate_series(1, n % 7 * 50) i),
           (SELECT jsonb_agg(i * n) FROM generate_series(1, n % 5 * 300) i), repeat('d', n % 3 * 1500)
    FROM generate_series(1, 300) n$$);
COPY theirs FROM 'haul/in.csv' (FORMAT csv);
SELECT counts(r) FROM haul.load('ours', 'haul/in.csv', workers => 2) r;
SELECT rows_differing('ours', 'theirs'),
       (SELECT sum(pg_column_size(a) + pg_column_size(b) + pg_column_size(c) + pg_column_size(d)) FROM ours) <=
       (SELECT sum(pg_column_size(a) + pg_column_size(b) + pg_column_size(c) + pg_column_size(d)) FROM theirs),
       (SELECT count(*) > 100 FROM ours WHERE pg_column_compression(a) IS NOT NULL);

DROP TABLE ours, theirs;
DROP EXTENSION hstore;
DROP TYPE pair, mood, sure_percent, percent;
