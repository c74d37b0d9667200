-- Keyed loads by a key that rows share, against the same loads by statements.
CREATE SCHEMA shared;
SET search_path = shared, public;
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

CREATE TABLE owners (id int PRIMARY KEY);
INSERT INTO owners SELECT generate_series(0, 9);
CREATE FUNCTION do_nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

-- What a load comes to.  It is rolled back.
CREATE FUNCTION attempt(mode text, more text, OUT writer text, OUT result text) LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result;
BEGIN
    PERFORM setval('t_number_seq', 100000);
    EXECUTE format('SELECT * FROM haul.load(''t'', ''haul/in.csv'', %L, key => ''{id}'', max_rejects => -1, op => %L,
                                            columns => %L %s)', mode, CASE mode WHEN 'changes' THEN 'op' END,
                   ARRAY[CASE mode WHEN 'changes' THEN 'op' END, 'id', 'owner', 'n'], more) INTO r;
    writer := concat_ws(', ', r.writer, r.note);
    result := concat_ws(' ', r.rows_inserted, r.rows_updated, r.rows_unchanged, r.rows_deleted, r.rows_rejected,
                        (SELECT md5(string_agg(t::text, ' ' ORDER BY t::text)) FROM t),
                        (SELECT md5(string_agg(line || sqlstate || message, ' ' ORDER BY line))
                         FROM haul.rejects WHERE run_id = r.run_id));
    PERFORM checked('t');
    RAISE SQLSTATE 'U0000';
EXCEPTION WHEN SQLSTATE 'U0000' THEN RETURN;
END $$;

-- Each even key has from one to three rows.  A trigger for statements is enough to need statements.
CREATE FUNCTION compare(definition text, mode text, more text DEFAULT '', keys int DEFAULT 300, partitions text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    fast record;
    slow record;
BEGIN
    CREATE SEQUENCE t_number_seq;
    EXECUTE concat('CREATE TABLE t (number bigint, id numeric, owner int, n int)', ' PARTITION BY HASH (' || partitions || ')');
    IF partitions IS NOT NULL THEN
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    END IF;
    INSERT INTO t SELECT row_number() OVER (), round(nullif(i, 4), j), i % 10, j % 2
                  FROM generate_series(0, keys, 2) i, generate_series(0, i % 3) j;
    EXECUTE definition;
    fast := attempt(mode, more);
    CREATE TRIGGER idle AFTER TRUNCATE ON t EXECUTE FUNCTION do_nothing();
    slow := attempt(mode, more);
    ASSERT slow.writer LIKE 'sql%';
    RAISE SQLSTATE 'U0000';
EXCEPTION WHEN SQLSTATE 'U0000' THEN
    RETURN concat_ws(': ', fast.writer, regexp_replace(fast.result, ' \w{32}', '', 'g'), 'but ' || nullif(slow.result, fast.result));
END $$;

-- Keys repeat, some are NULL, and one record in 20 gives its rows another owner.
SELECT put_query($$SELECT substr('IUUD', 1 + pick(i, 1, 4), 1), nullif(k, 4), (k + (pick(i, 3, 20) = 0)::int) % 10, pick(i, 4, 2)
                   FROM generate_series(1, 500) i, pick(i, 2, 300) k ORDER BY i$$);

\set serial 'ALTER TABLE t ADD PRIMARY KEY (number), ALTER number SET DEFAULT nextval(''t_number_seq'')'
SELECT name, mode, compare(definition, mode, keys => keys, partitions => partitions)
FROM (VALUES ('no index', '', 300, NULL),
             ('indexes', 'CREATE INDEX ON t (n); CREATE INDEX ON t (id)', 300, NULL),
             ('few records', 'CREATE INDEX ON t (id); CREATE INDEX ON t (n); ANALYZE t;' || :'serial', 12000, NULL),
             ('a sequence', :'serial', 300, NULL),
             ('a foreign key', 'ALTER TABLE t ADD FOREIGN KEY (owner) REFERENCES owners', 300, NULL),
             ('partitions by key', '', 300, 'id'),
             ('other partitions', 'CREATE INDEX ON t (id)', 300, 'number')) s (name, definition, keys, partitions),
     unnest('{upsert,update,delete,changes}'::text[]) mode;

SELECT compare(definition, 'upsert', $$, map => '{"n": "target.n + source.n"}'$$)
FROM (VALUES (''), (:'serial'), ('CREATE UNIQUE INDEX ON t (number, n)')) d (definition);

-- These go to statements: a row that moves, one that is refused, and a key that another index finds.
SELECT compare('', 'update', partitions => 'owner');
SELECT compare('ALTER TABLE t ADD CHECK (number % 50 > 0 OR n = 0) NOT VALID', 'update');
SELECT compare('CREATE INDEX ON t USING hash (id); ANALYZE t', 'delete', keys => 12000);

-- An index that tells 1.0 from 1.00 would miss rows.
CREATE FUNCTION compare_digits(a numeric, b numeric) RETURNS int IMMUTABLE RETURN bttextcmp(a::text COLLATE "C", b::text);
CREATE FUNCTION same_digits(a numeric, b numeric) RETURNS bool IMMUTABLE RETURN a::text = b::text;
CREATE OPERATOR === (LEFTARG = numeric, RIGHTARG = numeric, FUNCTION = same_digits);
CREATE OPERATOR CLASS digits_ops FOR TYPE numeric USING btree AS OPERATOR 3 ===, FUNCTION 1 compare_digits;
CREATE TABLE spelled AS SELECT round(i / 2, i % 2) AS id FROM generate_series(0, 999) i;
CREATE INDEX ON spelled (id digits_ops);
SELECT rows_deleted FROM haul.load('spelled', put('7'), 'delete', key => '{id}');
SELECT count(*) FROM spelled;

DROP SCHEMA shared CASCADE;
