-- Every shape of index comes out right in every mode.  amcheck is the judge, and a
-- copy of the table that the server has indexed.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SET pg_haul.chunk_size = '64kB';
SET client_min_messages = error;
SET DateStyle = ISO;

CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
CREATE FUNCTION compare_backwards(int, int) RETURNS int LANGUAGE sql IMMUTABLE RETURN btint4cmp($2, $1);
CREATE OPERATOR CLASS backwards FOR TYPE int USING btree AS
    OPERATOR 1 >, OPERATOR 2 >=, OPERATOR 3 =, OPERATOR 4 <=, OPERATOR 5 <, FUNCTION 1 compare_backwards(int, int);

-- Like a language that minds case and punctuation last, and has a letter "12" after "z".
CREATE FUNCTION compare_spoken(a text, b text) RETURNS int LANGUAGE sql IMMUTABLE
RETURN coalesce(nullif(bttext_pattern_cmp(replace(translate(a, 'ABZ _/:.', 'abz'), '12', '~'),
                                          replace(translate(b, 'ABZ _/:.', 'abz'), '12', '~')), 0),
                bttext_pattern_cmp(a, b));
CREATE OPERATOR CLASS spoken FOR TYPE text USING btree AS OPERATOR 3 =, FUNCTION 1 compare_spoken(text, text);

-- Some collation that is not the order of the bytes, if the server has one.
SELECT coalesce(min(quote_ident(collname)) FILTER (WHERE collname = 'und-x-icu'),
                min(quote_ident(collname)) FILTER (WHERE collname ILIKE '%.utf%8'), '"C"') AS language
FROM pg_collation \gset

CREATE TABLE model (id int, small smallint, big bigint, flag bool, o oid, real4 real, real8 float8,
                    n numeric, day date, moment timestamptz, u uuid, word text, url text,
                    padded bpchar, bytes bytea, long text, name name, address inet, mood mood,
                    tags int[], span int4range);

CREATE FUNCTION some_rows(first int, last int) RETURNS SETOF model LANGUAGE sql AS $$
    SELECT i * 7919 % 100003, nullif(pick(i, 1, 40) - 20, 0), hashint4extended(i / 2, 2),
           (ARRAY[true, false, NULL])[1 + pick(i, 3, 3)], (4294967295 - pick(i, 4, 3) * 2000000000::bigint)::oid,
           ('{0,-0,NaN,Infinity,-Infinity,1.5,-1.5,1e-40}'::real[])[1 + pick(i, 5, 9)],
           coalesce(('{0,-0,NaN,-NaN,-Infinity}'::float8[])[1 + pick(i, 6, 50)], hashint4extended(i, 7) / 1e9),
           coalesce(('{0,0.0,1.0,1.00,NaN,Infinity,-Infinity,1e100,-1e-100}'::numeric[])[1 + pick(i, 8, 40)],
                    (pick(i, 9, 2000) - 1000) * 123456789012345678.0 + pick(i, 10, 5) / 7.0),
           date '2000-01-01' + pick(i, 11, 60) - 30, to_timestamp(hashint4(i)),
           (left(md5(pick(i, 12, 900)::text), 16) || left(md5(i::text), 16))::uuid,
           CASE WHEN i % 13 > 0 THEN substr('aAbéÉ zZ_0日本ab', 1 + pick(i, 13, 12), pick(i, 14, 9)) END,
           'https://example.org/catalogue/' || repeat('x', pick(i, 15, 3) * 60) || pick(i, 16, 5000),
           substr('ab a	b', 1 + pick(i, 17, 5), 3) || repeat(' ', pick(i, 18, 9)),
           substr('\x00000000000000ff000001ffffffffffffffff'::bytea, 1 + pick(i, 19, 9), pick(i, 20, 17)),
           CASE i % 97 WHEN 0 THEN repeat(pick(i, 21, 4)::text, 5000)
                       WHEN 1 THEN (SELECT string_agg(md5(pick(i, 21, 9) || '.' || j), '') FROM generate_series(1, 80) j)
                       ELSE repeat('1', pick(i, 22, 30)) END,
           'n' || pick(i, 23, 500), '10.0.0.0'::inet + pick(i, 24, 3000),
           (enum_range(NULL::mood))[1 + pick(i, 25, 4)], ARRAY[pick(i, 26, 20), pick(i, 27, 20)],
           int4range(i, i + 3)
    FROM generate_series(first, last) i
$$;
SELECT put_query('SELECT * FROM some_rows(1, 12000)', 'first.csv');
SELECT put_query('SELECT * FROM some_rows(12001, 15000)', 'second.csv');

CREATE TABLE shapes (definition text, is_plain bool);
INSERT INTO shapes SELECT unnest(ARRAY[
    'UNIQUE INDEX ON %s (id)', 'UNIQUE INDEX ON %s (small DESC NULLS LAST, id) NULLS NOT DISTINCT',
    'UNIQUE INDEX ON %s (u) INCLUDE (word, n)', 'INDEX ON %s (small NULLS FIRST)',
    'INDEX ON %s (big DESC) WITH (fillfactor = 50)', 'INDEX ON %s (flag, o DESC, day)',
    'INDEX ON %s (day) WITH (deduplicate_items = off)', 'INDEX ON %s (real4, real8 DESC)',
    'INDEX ON %s (n)', 'INDEX ON %s (moment) INCLUDE (flag) WITH (fillfactor = 100)',
    'INDEX ON %s (word DESC, big)', 'INDEX ON %s (flag, word text_pattern_ops)',
    'INDEX ON %s (word COLLATE ' || :'language' || ', small)', 'INDEX ON %s (padded) INCLUDE (id)',
    'INDEX ON %s (bytes DESC)', 'INDEX ON %s (address, mood)', 'INDEX ON %s (tags)',
    'INDEX ON %s (id backwards)', 'INDEX ON %s (word spoken DESC)']), true;
INSERT INTO shapes SELECT unnest(ARRAY[
    'INDEX ON %s (url)', 'INDEX ON %s (long)', 'INDEX ON %s (name)', 'INDEX ON %s (lower(word), (id %% 7))',
    'INDEX ON %s ((id / 2 || '''') spoken)', 'INDEX ON %s (day) WHERE flag', 'INDEX ON %s (id) WHERE false', 'INDEX ON %s USING hash (word)',
    'INDEX ON %s USING gin (tags)', 'INDEX ON %s USING gist (span)', 'INDEX ON %s USING brin (day)',
    'INDEX ON %s USING spgist (address)']), false;

CREATE PROCEDURE add_indexes(t text, only_plain bool) LANGUAGE plpgsql AS $$
DECLARE
    shape text;
BEGIN
    FOR shape IN SELECT definition FROM shapes WHERE is_plain OR NOT only_plain LOOP
        EXECUTE 'CREATE ' || format(shape, t);
    END LOOP;
END $$;

-- The indexes of t, each with its twin.
CREATE VIEW twins AS
SELECT a.oid::regclass AS ours, b.oid::regclass AS theirs, amname
FROM pg_index JOIN pg_class a ON a.oid = indexrelid JOIN pg_am m ON m.oid = a.relam
     JOIN pg_class b ON b.relname = 's' || substr(a.relname, 2) AND b.relkind = 'i'
WHERE indrelid::regclass::text = 't';

CREATE FUNCTION found_by_other_kinds(t text) RETURNS text LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT concat_ws(' ', (SELECT count(*) FROM %1$s WHERE word = 'a'),
                                            (SELECT count(*) FROM %1$s WHERE tags @> '{7}'),
                                            (SELECT count(*) FROM %1$s WHERE span && '[11990,12010)'),
                                            (SELECT count(*) FROM %1$s WHERE address << '10.0.1/24'))$q$, t)
    INTO result;
    RETURN result;
END $$;

-- Loads a file, and says how the result differs from the server's.
CREATE FUNCTION try(file text, mode text, index_mode text, check_size bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    pending int;
    sources text;
BEGIN
    SELECT indexes_pending INTO pending
    FROM haul.load('t', 'haul/' || file, mode, 2, index_mode => index_mode);
    SELECT string_agg(n || ' ' || source, ', ' ORDER BY source) INTO sources
    FROM (SELECT source, count(*) AS n FROM haul.build_indexes('t') GROUP BY source) counted;

    RETURN concat_ws('; ', index_mode, checked('t'), pending || ' pending', sources,
        CASE WHEN found_by_other_kinds('t') <> found_by_other_kinds('s') THEN 'OTHER ANSWERS' END,
        (SELECT string_agg('OTHER ENTRIES IN ' || ours, ', ') FROM twins
         WHERE amname = 'btree' AND entries_of(ours) <> entries_of(theirs)),
        (SELECT string_agg('OTHER SIZE OF ' || ours, ', ') FROM twins
         WHERE check_size AND amname = 'btree'
           AND abs(pg_relation_size(ours) - pg_relation_size(theirs)) > 0.02 * pg_relation_size(theirs) + 8192));
END $$;

CREATE TABLE t (LIKE model);
CREATE TABLE s (LIKE model);
CALL add_indexes('t', false);
COPY s FROM 'haul/first.csv' (FORMAT csv);
CALL add_indexes('s', false);
SELECT count(*), found_by_other_kinds('s') FROM twins;

-- From the bottom up, in memory and then through many runs.
SELECT try('first.csv', 'replace', 'batch', true);
SELECT try('first.csv', 'replace', 'update', false);
SELECT try('first.csv', 'replace', 'info-output', true);
SELECT try('first.csv', 'replace', 'suppress', true);
SET maintenance_work_mem = '1MB';
SELECT try('first.csv', 'replace', 'info-output', true);
TRUNCATE t;
SELECT relfilenode AS old_file FROM pg_class WHERE oid = 't_id_idx'::regclass \gset
SELECT try('first.csv', 'append', 'batch', true);
SELECT relfilenode <> :old_file AS built_anew, reltuples FROM pg_class WHERE oid = 't_id_idx'::regclass;

-- Into indexes that have rows, and into space that VACUUM has freed among those.
DELETE FROM s WHERE id % 3 = 0;
COPY s FROM 'haul/second.csv' (FORMAT csv);
REINDEX TABLE s;
DELETE FROM t WHERE id % 3 = 0;
VACUUM (INDEX_CLEANUP on) t;
CREATE FUNCTION try_and_undo(index_mode text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RAISE '%', try('second.csv', 'append', index_mode, false);
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END $$;
SELECT try_and_undo('batch');
VACUUM (INDEX_CLEANUP on) t;
RESET maintenance_work_mem;
SELECT try_and_undo('update');
VACUUM (INDEX_CLEANUP on) t;
SELECT try_and_undo('suppress');
VACUUM (INDEX_CLEANUP on) t;
SELECT regexp_replace(try('second.csv', 'append', 'info-output', false), 'pending.*scan', 'pending');
DROP TABLE t, s;

-- Keys that the helpers make, with the columns in any order and indexes of a partition's own.
CREATE TABLE t (LIKE model) PARTITION BY LIST (flag);
CREATE TABLE t_true PARTITION OF t FOR VALUES IN (true);
CREATE TABLE t_false (gone int, LIKE model);
ALTER TABLE t_false DROP gone;
CREATE TABLE t_null AS SELECT span, tags, mood, address, name, long, bytes, padded, url, word, u, moment, day,
                              n, real8, real4, o, flag, big, small, id FROM model;
DELETE FROM shapes WHERE definition LIKE 'UNIQUE%';
CALL add_indexes('t', true);
ALTER TABLE t ATTACH PARTITION t_false FOR VALUES IN (false);
ALTER TABLE t ATTACH PARTITION t_null DEFAULT;
SELECT counts(r) FROM haul.load('t', ARRAY['haul/first.csv', 'haul/first.csv', 'haul/first.csv'], workers => 2) r;
SELECT checked('t');
CREATE INDEX ON t_true (id);
SELECT counts(r) FROM haul.load('t', 'haul/second.csv', workers => 2) r;
SELECT counts(r) FROM haul.load('t_true', 'haul/second.csv', 'replace', max_rejects => -1, index_mode => 'suppress') r;
SELECT checked('t'), count(*) FROM haul.pending_indexes;
SELECT count(*), checked('t') FROM haul.build_indexes('t');
DROP TABLE t;

-- A serial value, first in the key or not; tables that are not logged.
SELECT put_query($$SELECT nullif(i % 100, 0) FROM generate_series(1, 30000) i$$);
CREATE UNLOGGED TABLE t (id smallserial PRIMARY KEY, n int, UNIQUE (id, n));
CREATE TEMPORARY TABLE s (id bigserial PRIMARY KEY, n int, UNIQUE (n, id));
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', columns => '{n}', workers => 2) r;
SELECT counts(r) FROM haul.load('s', 'haul/in.csv', columns => '{n}', workers => 2) r;
SELECT checked('t'), checked('s'), pg_relation_size('t_pkey', 'init') > 0;
DROP TABLE t, s;

-- An empty heap does not mean an empty index.
CREATE TABLE t (id serial, n int);
CREATE INDEX ON t (n);
INSERT INTO t (n) SELECT 1 FROM generate_series(1, 5000);
DELETE FROM t;
VACUUM t;
SELECT pg_relation_size('t'), pg_relation_size('t_n_idx') > 8192;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', columns => '{n}') r;
SELECT checked('t'), entries_of('t_n_idx');

-- Nothing is built under a query of our own.
TRUNCATE t;
CREATE INDEX t_hash ON t USING hash (n);
BEGIN;
SET LOCAL enable_seqscan = off;
DECLARE open_scan CURSOR FOR SELECT * FROM t WHERE n = 7 UNION ALL SELECT * FROM t WHERE n < 7;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', columns => '{n}') r;
FETCH ALL open_scan;
CLOSE open_scan;
SELECT checked('t');
DROP INDEX t_n_idx;
SELECT count(*) FROM t WHERE n = 7;
COMMIT;
DROP TABLE t;

-- A function that reads the table finds each stored row through the indexes too.
CREATE TABLE t (n int);
CREATE INDEX ON t (n);
CREATE FUNCTION index_is_whole(n int) RETURNS bool LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    RETURN n <> 1 OR (SELECT count(*) FROM t WHERE t.n = 1) = (SELECT count(*) FROM t WHERE t.n + 0 = 1);
END $$;
ALTER TABLE t ADD CHECK (index_is_whole(n));
SELECT rows_loaded FROM haul.load('t', 'haul/in.csv', batch_pages => 1);
DROP TABLE t;

-- An index that a failed concurrent build left ready is kept up, and stays out of use.
CREATE TABLE t (n int);
CREATE INDEX ON t (n);
UPDATE pg_index SET indisvalid = false WHERE indrelid = 't'::regclass;
SELECT indexes_pending FROM haul.load('t', 'haul/in.csv', index_mode => 'suppress');
SELECT checked('t'), entries_of('t_n_idx');

SELECT failure($$SELECT haul.load('t', 'haul/in.csv', index_mode => 'info_output')$$);
DROP VIEW twins;
DROP TABLE t, shapes;
DROP FUNCTION some_rows;
DROP TABLE model;
DROP TYPE mood;
