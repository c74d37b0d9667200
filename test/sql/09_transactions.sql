\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SELECT put_query('SELECT i, md5(i::text) FROM generate_series(1, 10000) i', 'many.csv');
CREATE TABLE t (id int PRIMARY KEY, v text);
INSERT INTO t VALUES (0, 'old');

-- A load is one statement of the caller's transaction.
BEGIN;
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', workers => 2) r;
SELECT count(*), count(DISTINCT xmin::text), bool_or(xmin = pg_current_xact_id()::xid) FROM t;
ROLLBACK;
SELECT rows_of('t');

BEGIN;
SAVEPOINT a;
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', 'replace', 2) r;
ROLLBACK TO a;
SELECT rows_of('t');
SELECT failure($$SELECT haul.load('t', ARRAY['haul/many.csv', put('x,y')], workers => 2)$$);
DECLARE before CURSOR FOR SELECT count(*) FROM t;
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', workers => 2) r;
FETCH before;
COMMIT;
VACUUM t;
SELECT count(*), bt_index_parent_check('t_pkey', true) FROM t;

BEGIN READ ONLY;
SELECT haul.load('t', 'haul/many.csv');
ROLLBACK;

-- min_rows keeps an empty file from emptying a table.
SELECT haul.load('t', put(E'id,v\n'), 'replace');
SELECT failure($$SELECT haul.load('t', put(E'x,y\n'), 'replace', max_rejects => 1)$$);
SELECT failure($$SELECT haul.load('t', put(E'-1,y\n'), min_rows => 2)$$);
SELECT count(*) FROM t;
SELECT counts(r) FROM haul.load('t', put(''), 'replace', min_rows => 0) r;
SELECT count(*) FROM t;

-- Replacing follows TRUNCATE's rules, and spares children by inheritance.
CREATE TABLE child () INHERITS (t);
INSERT INTO child VALUES (-1, 'child');
SELECT counts(r) FROM haul.load('t', put('1,a'), 'replace') r;
SELECT rows_of('t');
CREATE TABLE referring (id int REFERENCES t);
SELECT failure($$SELECT haul.load('t', 'haul/in.csv', 'replace')$$);
DROP TABLE child, referring;

-- Without WAL, the table is left UNLOGGED, unless the load fails.
SELECT failure($$SELECT haul.load('t', put('x,y'), 'replace', log_mode => 'none')$$);
SELECT relpersistence FROM pg_class WHERE relname = 't';
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', 'replace', log_mode => 'none') r;
SELECT relpersistence, bt_index_parent_check('t_pkey', true) FROM pg_class WHERE relname = 't';
DROP TABLE t;
CREATE TABLE t (id int, v text) PARTITION BY HASH (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE t2 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', 'replace', log_mode => 'none') r;
SELECT relpersistence FROM pg_class WHERE relname IN ('t1', 't2');
DROP TABLE t;

-- Temporary tables, with few local buffers
SET temp_buffers = 100;
CREATE TEMP TABLE t (id int PRIMARY KEY, v text);
SELECT workers, counts(r) FROM haul.load('t', 'haul/many.csv', workers => 2, batch_pages => 4096) r;
SELECT count(*), bt_index_parent_check('t_pkey', true) FROM t WHERE v = md5(id::text);
DROP TABLE t;

-- Helpers cannot see what this transaction has made or changed, and do not need to.
CREATE TYPE state AS ENUM ('old', 'gone');
CREATE DOMAIN amount AS int;
CREATE FUNCTION allowed(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN true; END';
SELECT put_query($$SELECT i, (ARRAY['old', 'new', 'gone', 'added'])[1 + i % 4], i % 5, 'x'
                   FROM generate_series(1, 4000) i$$);
BEGIN;
LOCK pg_type, pg_proc;
ALTER TYPE state RENAME VALUE 'gone' TO 'new';
ALTER DOMAIN amount ADD CHECK (VALUE > 0);
CREATE TYPE fresh AS ENUM ('x');
CREATE TABLE t (id int, s state, a amount, f fresh) PARTITION BY HASH (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT workers, counts(r) FROM haul.load('t1', 'haul/in.csv', workers => 3, max_rejects => -1) r;
SELECT s, count(*), min(a) FROM t GROUP BY s ORDER BY s;

CREATE OR REPLACE FUNCTION allowed(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 < 2000; END';
TRUNCATE t;
ALTER TABLE t ADD CONSTRAINT is_allowed CHECK (allowed(id));
SELECT workers, counts(r) FROM haul.load('t', 'haul/in.csv', workers => 3, max_rejects => -1) r;

ALTER TYPE state ADD VALUE 'added';
SELECT failure($$SELECT haul.load('t', put('1,added,1,x'))$$);
ROLLBACK;

-- Small loads share pages, and free space inside a table is used again.
CREATE TABLE t (id int, v text) WITH (autovacuum_enabled = off);
SELECT count(*) FROM generate_series(1, 50) i, haul.load('t', put(i || ',a'), workers => 1);
SELECT pg_relation_size('t') / current_setting('block_size')::int;
DROP TABLE t;
CREATE TEMP TABLE t (id int, v text);
SELECT counts(r) FROM haul.load('t', ARRAY['haul/many.csv', 'haul/many.csv']) r;
SELECT pg_relation_size('t') AS full_size \gset
DELETE FROM t WHERE id % 2 = 0;
VACUUM t;
SELECT counts(r) FROM haul.load('t', 'haul/many.csv') r;
SELECT count(*), pg_relation_size('t') < :full_size * 1.05 FROM t;

-- The statistics count the rows.
BEGIN;
CREATE TABLE counted (LIKE t);
SELECT counts(r) FROM haul.load('counted', 'haul/many.csv') r;
SELECT n_tup_ins FROM pg_stat_xact_user_tables WHERE relname = 'counted';
ROLLBACK;

-- Nothing is left behind, by loads that succeed or fail.
CREATE FUNCTION memory_after(loads int) RETURNS numeric LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..loads LOOP
        PERFORM haul.load('t', 'haul/in.csv', workers => 1, max_rejects => 1),
                failure($s$SELECT haul.load('t', 'haul/in.csv', workers => 1)$s$);
    END LOOP;
    RETURN (SELECT sum(total_bytes) FROM pg_backend_memory_contexts);
END $$;
SELECT put(E'1,a\nx,b\n');
SELECT memory_after(20) AS early \gset
-- Under the sanitizer, a small allocation that lasts as long as the transaction takes 8 kB.
SELECT memory_after(500) - :early < CASE current_setting('tests.red_zones', true) WHEN 'on' THEN 10000000 ELSE 500000 END;

DROP TABLE t;
DROP TYPE state, amount;
