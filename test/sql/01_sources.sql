\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int PRIMARY KEY, v text);

-- The result row
SELECT run_id > 0, rows_read, rows_loaded, rows_rejected, rows_filtered, indexes_pending,
       workers, writer, note, elapsed > '0'
FROM haul.load('t', put(E'1,a\n2,b\n'));
SELECT rows_of('t');

-- Expanding the row in the select list loads once.
TRUNCATE t;
SELECT rows_loaded FROM (SELECT (haul.load('t', 'haul/in.csv')).*) r;
SELECT count(*) FROM t;

-- Globs go in byte order, skip directories, and mix with paths in an array.
SELECT put(E'id,v\n1,a\n', 'part-B.csv'), put('2,b', 'part-a.csv'), put('', 'part-b.csv'),
       put(E'3,c\n', 'other.csv'), put(E'4,d\n', 'odd[1].csv');
CALL shell('mkdir part-dir.csv');
SELECT counts(r) FROM haul.load('t', 'haul/part-*.csv', 'replace') r;
SELECT rows_of('t');
SELECT counts(r) FROM haul.load('t', ARRAY['haul/other.csv', 'haul/part-?.csv', 'haul/odd[1].csv'],
                                'replace') r;
SELECT rows_of('t');
SELECT failure($$SELECT haul.load('t', 'haul/nothing-*.csv', 'replace')$$);
SELECT failure($$SELECT haul.load('t', ARRAY['haul/other.csv', 'haul/none/*'], 'replace')$$);
SELECT haul.load('t', 'haul/missing.csv');
SELECT haul.load('t', 'haul');
SELECT count(*) FROM t;

-- gzip is known by its content, and may have several members and padding.
SELECT put_query('SELECT i, md5(i::text) FROM generate_series(1, 5000) i', 'first'),
       put_query('SELECT i, md5(i::text) FROM generate_series(5001, 9000) i', 'second');
CALL shell('gzip -c first > both && gzip -c < /dev/null >> both && gzip -c second >> both');
CALL shell('cp both padded.gz && head -c 700 /dev/zero >> padded.gz');
SELECT counts(r) FROM haul.load('t', 'haul/both', 'replace') r;
SELECT count(*) FROM t WHERE v = md5(id::text);
SELECT counts(r) FROM haul.load('t', 'haul/padded.gz', 'replace') r;
SELECT counts(r) FROM haul.load('t', program => 'cat haul/both', mode => 'replace') r;
SELECT left(failure($$SELECT haul.load('t', 'haul/both', options => '{"compression": "none"}')$$), 2);
SELECT failure($$SELECT haul.load('t', 'haul/first', options => '{"compression": "gzip"}')$$);

-- Cut short anywhere, it fails the load even with rejects allowed.
SELECT put(E'1,a\n2,b\n', 'small');
CALL shell('gzip small');
CREATE FUNCTION load_cut(length int) RETURNS text LANGUAGE sql
RETURN failure(format($$SELECT haul.load('t', %L, 'replace', max_rejects => -1)$$,
                      put_bytes('cut.gz', substr(pg_read_binary_file('haul/small.gz'), 1, length))));
SELECT DISTINCT load_cut(n) FROM generate_series(0, (pg_stat_file('haul/small.gz')).size::int - 1) n;
CALL shell('cat small.gz first > junk.gz');
SELECT failure($$SELECT haul.load('t', 'haul/junk.gz', 'replace', max_rejects => -1)$$);
SELECT put_bytes('flipped.gz', set_byte(bytes, length(bytes) - 6, get_byte(bytes, length(bytes) - 6) # 1))
FROM pg_read_binary_file('haul/small.gz') bytes;
SELECT failure($$SELECT haul.load('t', 'haul/flipped.gz', 'replace', max_rejects => -1)$$);
SELECT count(*) FROM t;

-- A program that fails, fails the load, whatever it wrote first.
SELECT haul.load('t', program => 'printf "1,a\n2,"; exit 3', mode => 'replace', max_rejects => -1);
SELECT count(*) FROM t;

-- A named pipe, whose writer comes late and pauses in the middle of a record.
CALL shell('mkfifo pipe && { (sleep 0.2; { printf "1,a\n2,"; sleep 0.2; echo b; } > pipe) > /dev/null 2>&1 & }');
SELECT counts(r) FROM haul.load('t', 'haul/pipe', 'replace') r;
SELECT rows_of('t');

-- psql sends data only to a COPY statement, which keeps its own defaults.
SELECT haul.enable_copy();
TRUNCATE t;
COPY t FROM stdin (haul, format csv, header, force_null (v), mode 'replace');
v,id
"two
lines",7
"",8
\.
COPY t (v, id) FROM stdin (haul, column_options '{"v": {"null": "it''s"}}');
it's	9
\.
\echo :ROW_COUNT
COPY t FROM PROGRAM 'echo 10,d' (haul, format csv, workers 1);
SELECT rows_of('t');
\set VERBOSITY terse
COPY t FROM stdin (haul);
x	bad
12	f
\.
COPY t FROM 'haul/other.csv' (haul, freeze);
COPY t FROM 'haul/other.csv' (haul) WHERE id > 0;
\set VERBOSITY default
COPY t FROM 'haul/other.csv' (haul, on_error ignore);
COPY t FROM PROGRAM 'echo x,d' (haul, format csv);
SELECT count(*) FROM t;

-- With helpers: files, gzip, and a stream that turns out to be long.
CALL use_helpers();
SELECT workers, counts(r) FROM haul.load('t', ARRAY['haul/first', 'haul/second'], 'replace', 3) r;
SELECT workers, counts(r) FROM haul.load('t', 'haul/both', 'replace', 2) r;
SET pg_haul.min_parallel_input = '100kB';
SELECT workers, counts(r) FROM haul.load('t', program => 'cat haul/both', mode => 'replace', workers => 2) r;
SELECT count(*) FROM t WHERE v = md5(id::text);
SELECT workers FROM haul.load('t', program => 'cat haul/other.csv', mode => 'replace', workers => 2);
CALL shell('head -c -9 both > short.gz');
SELECT failure($$SELECT haul.load('t', 'haul/short.gz', 'replace', 2, max_rejects => -1)$$);

-- A device
SELECT counts(r) FROM haul.load('t', '/dev/null') r;

-- Arguments
SELECT failure('SELECT haul.load(' || arguments || ')') FROM unnest(ARRAY[
    $$NULL, 'haul/first'$$,
    $$'t'$$,
    $$'t', 'haul/first', program => 'true'$$,
    $$'t', '{}'::text[]$$,
    $$'t', ARRAY['haul/first', NULL]$$,
    $$'t', ARRAY['haul/first', 'stdin']$$,
    $$'t', 'haul/first', mode => 'merge'$$,
    $$'t', 'haul/first', workers => 0$$,
    $$'t', 'haul/first', batch_pages => 0$$,
    $$'t', 'haul/first', max_rejects => -2$$,
    $$'t', 'haul/first', min_rows => -1$$,
    $$'t', 'haul/first', columns => '{}'$$,
    $$'t', 'haul/first', log_mode => 'none'$$,
    $$'t_pkey', 'haul/first'$$,
    $$'pg_class', 'haul/first'$$,
    $$1::regclass, 'haul/first'$$]) arguments;

DROP TABLE t;
