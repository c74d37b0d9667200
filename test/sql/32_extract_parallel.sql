-- A query gives the same rows however many run it, or else it runs once and says why.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA shared;
SET search_path = shared, public;
CALL use_helpers();
CREATE TABLE sale AS SELECT i AS id, nullif(pick(i, 1, 700), 0) AS shop, md5(i::text) AS memo FROM generate_series(1, 12000) i;
CREATE TABLE shop AS SELECT i AS shop, pick(i, 2, 9) AS region, repeat('n', 100) AS name FROM generate_series(100, 900) i;
ALTER TABLE sale ADD PRIMARY KEY (id);
CREATE TABLE spread (LIKE sale) PARTITION BY HASH (id);
CREATE TABLE spread_0 PARTITION OF spread FOR VALUES WITH (MODULUS 3, REMAINDER 0);
CREATE TABLE spread_1 PARTITION OF spread FOR VALUES WITH (MODULUS 3, REMAINDER 1);
CREATE TABLE spread_2 PARTITION OF spread FOR VALUES WITH (MODULUS 3, REMAINDER 2);
INSERT INTO spread TABLE sale;
CREATE TEMP TABLE passing AS TABLE shop;
CREATE VIEW totals AS SELECT shop, count(*) FROM sale GROUP BY shop;
CREATE VIEW screened WITH (security_barrier) AS SELECT * FROM sale WHERE shop > 5;
CREATE SEQUENCE counter;
CREATE FUNCTION unmarked(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1; END';
ANALYZE sale, shop, spread, passing;

CREATE FUNCTION lines(name text) RETURNS text[] LANGUAGE sql
RETURN array(SELECT string_to_table(convert_from(bytes_of(name), 'UTF8'), E'\n') ORDER BY 1);
CREATE FUNCTION against_copy(query text, driving_table regclass DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result haul.extract_result;
BEGIN
    PERFORM setval('counter', 1);
    result := haul.extract(query, full_path('ours'), workers => 3, driving_table => driving_table, if_exists => 'overwrite');
    PERFORM setval('counter', 1), put_query(query, 'theirs');
    RETURN format('%s rows, %s, %s', result.rows, CASE WHEN lines('ours') = lines('theirs') THEN 'same' ELSE 'DIFFERENT' END,
                  coalesce(result.note, CASE WHEN result.workers > 1 THEN 'split' ELSE 'too small to split' END));
END $$;

SELECT query || E'\n    ' || against_copy(query) FROM unnest(ARRAY[
    'TABLE sale', 'TABLE spread', 'TABLE screened',
    'SELECT id, upper(memo) FROM sale WHERE shop % 50 = 1 AND now() > ''2020-01-01''',
    'SELECT id, generate_series(1, shop % 3) FROM spread',
    'SELECT * FROM sale JOIN shop USING (shop)',
    'SELECT * FROM sale LEFT JOIN shop USING (shop)',
    'SELECT * FROM sale RIGHT JOIN shop USING (shop)',
    'SELECT * FROM sale FULL JOIN shop USING (shop)',
    'SELECT a.id, b.id FROM sale a JOIN sale b ON a.shop = b.id',
    'SELECT * FROM spread WHERE EXISTS (SELECT FROM shop WHERE shop.shop = spread.shop AND region = 1)',
    'SELECT * FROM spread WHERE NOT EXISTS (SELECT FROM shop WHERE shop.shop = spread.shop)',
    'SELECT * FROM sale JOIN totals USING (shop)',
    'SELECT * FROM sale, LATERAL generate_series(1, shop % 3)',
    'SELECT id FROM sale UNION ALL SELECT count(*) FROM shop UNION ALL SELECT shop FROM spread',
    'SELECT id FROM sale JOIN shop USING (shop) WHERE region = 99 UNION ALL SELECT shop FROM spread',
    'SELECT id FROM sale WHERE now() < ''2020-01-01'' UNION ALL SELECT shop FROM spread',
    'SELECT shop FROM sale UNION SELECT shop FROM shop',
    'SELECT shop FROM sale EXCEPT ALL SELECT shop FROM shop',
    'TABLE totals', 'SELECT count(*) FROM spread', 'SELECT DISTINCT shop FROM sale',
    'SELECT * FROM sale LIMIT 100', 'SELECT * FROM (TABLE sale OFFSET 100) s WHERE shop > 0',
    'SELECT id, row_number() OVER () FROM sale', 'SELECT * FROM sale ORDER BY memo',
    'SELECT id, nextval(''counter'') FROM sale', 'SELECT id FROM sale WHERE random() < 2',
    'SELECT unmarked(id) FROM sale', 'SELECT * FROM sale JOIN passing USING (shop)',
    'SELECT * FROM sale JOIN shop TABLESAMPLE bernoulli (100) USING (shop)', 'SELECT * FROM shop FOR SHARE',
    'WITH s AS MATERIALIZED (TABLE sale) SELECT * FROM s']) query;

SELECT driver, query || E'\n    ' || against_copy(query, driver::regclass)
FROM (VALUES ('shop', 'SELECT * FROM sale JOIN shop USING (shop)'),
             ('shop', 'SELECT * FROM sale RIGHT JOIN shop USING (shop)'),
             ('shop', 'SELECT * FROM sale LEFT JOIN shop USING (shop)'),
             ('spread', 'SELECT * FROM sale JOIN spread USING (id)'),
             ('sale', 'SELECT * FROM sale JOIN spread USING (id)')) v(driver, query);

-- A hash join in batches holds rows back; a nested loop runs its inner side again.
SET work_mem = '64kB';
SELECT against_copy('SELECT * FROM sale a LEFT JOIN spread b ON a.shop = b.id', 'sale');
SET enable_hashjoin = off;
SELECT against_copy('SELECT * FROM spread a JOIN sale b ON a.shop = b.id', 'spread');
RESET enable_hashjoin;
RESET work_mem;

-- The files are the same to the byte, compressed or divided.
CREATE FUNCTION digest(source text, workers int) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(md5(pg_read_binary_file(path)), '')
    FROM haul.extract(source, full_path('d.csv.gz'), workers, parts => 3, max_file_size => 30000, if_exists => 'overwrite')
$$;
SELECT source, count(DISTINCT digest(source, workers))
FROM unnest(ARRAY['sale', 'spread', 'SELECT * FROM sale ORDER BY memo']) source, generate_series(1, 4) workers GROUP BY 1 ORDER BY 1;
SELECT workers FROM haul.extract('SELECT * FROM sale ORDER BY memo', full_path('sorted.gz'), workers => 2);

-- Every process scans a joined table from its start.
SELECT workers FROM haul.extract($$SELECT current_setting('synchronize_seqscans') FROM sale$$, full_path('synchronized'), workers => 2);
SELECT DISTINCT line, current_setting('synchronize_seqscans')
FROM string_to_table(rtrim(pg_read_file(full_path('synchronized')), E'\n'), E'\n') line;

-- A Gather that is forced on every plan does not hide the partitions.
BEGIN;
SELECT set_config(name, 'on', true) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query') \gset
SELECT count(*), max(workers) FROM haul.extract('spread', full_path('forced'), by_partition => true, workers => 2);
COMMIT;

-- Workers see what the transaction has done, and their errors are ours.
BEGIN;
DELETE FROM sale WHERE id % 3 = 0;
INSERT INTO sale SELECT -id, shop, memo FROM sale;
SELECT against_copy('TABLE sale');
ROLLBACK;
SELECT failure($$SELECT against_copy('SELECT 1 / (id % 1000) FROM sale')$$);
SET max_parallel_workers = 0;
SELECT against_copy('TABLE sale');
RESET max_parallel_workers;

SET client_min_messages = warning;
DROP SCHEMA shared CASCADE;
