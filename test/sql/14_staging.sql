-- order_by and staging
\pset format unaligned
\pset tuples_only on
CALL use_helpers();

-- How many rows are stored out of the order given.
CREATE FUNCTION misplaced(t regclass, ordering text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('SELECT count(*) FILTER (WHERE stored <> wanted)
                    FROM (SELECT row_number() OVER (PARTITION BY tableoid ORDER BY ctid) AS stored,
                                 row_number() OVER (PARTITION BY tableoid ORDER BY %s) AS wanted FROM %s) places',
                   ordering, t) INTO result;
    RETURN result;
END $$;

-- Long rows too stay in order, and equal ones in that of the input.
CREATE TABLE t (line int PRIMARY KEY, a int, "B b" text, twice int GENERATED ALWAYS AS (a * -2) STORED);
CREATE TABLE theirs (LIKE t INCLUDING ALL);
SELECT put_query($$SELECT i, nullif(pick(i, 1, 50), 0), repeat(pick(i, 2, 9)::text, pick(i, 3, 1500))
                   FROM generate_series(1, 6000) i$$);
COPY theirs FROM 'haul/in.csv' (FORMAT csv);
SET maintenance_work_mem = '1MB';
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', order_by => 'A DESC NULLS LAST, "B b" COLLATE "C"', workers => 2) r;
SELECT misplaced('t', 'a DESC NULLS LAST, "B b", line'), rows_differing('t', 'theirs'), checked('t');
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace', order_by => 'twice', staging => true) r;
SELECT misplaced('t', 'twice, line'), rows_differing('t', 'theirs'), checked('t');
RESET maintenance_work_mem;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace', staging => true, index_mode => 'update', workers => 2) r;
SELECT contents_differing('t', 'theirs'), checked('t');

SELECT failure(format($$SELECT haul.load('t', 'haul/in.csv', order_by => %L)$$, ordering))
FROM unnest(ARRAY['lin', 'a + 1', '', 'a; DROP TABLE t', 'a LIMIT 1', 'a USING <', 't.a', '1']) ordering;
DROP TABLE t;

-- Rows far longer than their key, and a key that is too long
CREATE TABLE t (id int, body text);
SELECT put_query($$SELECT pick(i, 1, 1000), (SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, i) j)
                   FROM generate_series(1, 400, 3) i$$, 'long.csv');
CREATE TABLE long_theirs (LIKE t);
COPY long_theirs FROM 'haul/long.csv' (FORMAT csv);
SELECT counts(r) FROM haul.load('t', 'haul/long.csv', order_by => 'id') r;
SELECT misplaced('t', 'id, length(body)'), rows_differing('t', 'long_theirs');
SELECT failure($$SELECT haul.load('t', 'haul/long.csv', order_by => 'body')$$);
SELECT counts(r) FROM haul.load('t', 'haul/long.csv', order_by => 'body', max_rejects => -1) r;
DROP TABLE t, long_theirs;

-- Partitions, one with its columns in another order
CREATE TABLE t (LIKE theirs INCLUDING GENERATED) PARTITION BY HASH (line);
CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE t1 (twice int GENERATED ALWAYS AS (a * -2) STORED, "B b" text, a int, line int NOT NULL);
ALTER TABLE t ATTACH PARTITION t1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace', order_by => 'twice', staging => true) r;
SELECT misplaced('t', 'twice, line'), rows_differing('t', 'theirs');
DROP TABLE t, theirs;

-- The order is that of the converted values: in Shift JIS, 亜 comes before 一.
CREATE TABLE t (v text, n int DEFAULT 0);
SELECT counts(r) FROM haul.load('t', put_bytes('in.csv', '\x889f0a88ea0a'), columns => '{v}', order_by => 'v',
                                options => '{"encoding": "SJIS"}') r;
SELECT rows_of('t');

-- Staged rows are checked before the old ones go, and triggers fire once, afterwards.
ALTER TABLE t ADD CHECK (n >= 0);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% %: % rows', TG_WHEN, TG_OP, (SELECT count(*) FROM t);
    RETURN NEW;
END $$;
CREATE TRIGGER tell_before BEFORE INSERT OR TRUNCATE ON t EXECUTE FUNCTION tell();
CREATE TRIGGER tell_after AFTER INSERT ON t EXECUTE FUNCTION tell();
SELECT failure($$SELECT haul.load('t', put(E'a,1\nb,-1\n'), 'replace', staging => true)$$);
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace', staging => true, max_rejects => 1) r;
SELECT failure($$SELECT haul.load('t', put(''), 'replace', staging => true)$$);
SELECT rows_of('t');
DROP TRIGGER tell_before ON t;
DROP TRIGGER tell_after ON t;

-- The sql writer, with files that have different columns
CREATE TRIGGER keep_row BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep_row();
SELECT put(E'n,v\n3,d\n-1,b\nx,e\n1,a\n', 'a.csv'), put(E'v\nc\n', 'b.csv');
SELECT counts(r) FROM haul.load('t', 'haul/[ab].csv', 'replace', order_by => 'v', staging => true, max_rejects => 9) r;
SELECT rows_of('t');
TABLE last_rejects;
DROP TRIGGER keep_row ON t;

SELECT haul.enable_copy();
SET client_min_messages = warning;
COPY t FROM 'haul/a.csv' (haul, format csv, header, mode replace, max_rejects 2, staging, order_by 'n', index_mode 'update');
SELECT rows_of('t');
DROP TABLE t;
