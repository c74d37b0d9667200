\pset format unaligned
\pset tuples_only on
CREATE DOMAIN code AS text CHECK (VALUE ~ '^[A-Z]+$');
CREATE TABLE t (id int PRIMARY KEY, day date NOT NULL, amount numeric CHECK (amount >= 0), tag code);

SELECT put_bytes('in.csv', convert_to(concat_ws(E'\n',
    'id,day,amount,tag',
    '1,2026-01-01,1.5,A',
    'two,2026-01-01,1,A',
    '3,2026-02-30,1,A',
    '4,,1,A',
    '5,2026-01-01,-1,A',
    E'6,2026-01-01,1,"a\nb"',
    '7,2026-01-01,1',
    '8,2026-01-01,1,A,extra',
    '',
    '9,"2026-01-01"x,1,A',
    E'10,2026-01-02,,B\r',
    '11,2026-01-01,1,A'), 'UTF8') || '\x00420a31322c323032362d30312d30312c312cff');

-- By default the first bad record fails the load.
SELECT haul.load('t', 'haul/in.csv');
SELECT count(*) FROM t;

SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 10, reject_file => full_path('bad.csv')) r;
SELECT rows_of('t');
TABLE last_rejects;
SELECT reject_number, owner = current_user, target, constraint_name, message, detail FROM haul.rejects
WHERE run_id = (SELECT max(run_id) FROM haul.rejects) AND line IN (6, 15);

-- The file has the header and the original bytes, and is read the same way again.
SELECT encode(pg_read_binary_file('haul/bad.csv'), 'escape');
SELECT counts(r) FROM haul.load('t', 'haul/bad.csv', max_rejects => 10, reject_file => full_path('again.csv')) r;
SELECT pg_read_binary_file('haul/bad.csv') = pg_read_binary_file('haul/again.csv');

-- One too many fails the load, and the file outlives that.
SELECT haul.load('t', 'haul/in.csv', 'replace', max_rejects => 1, reject_file => full_path('bad.csv'));
SELECT pg_read_file('haul/bad.csv'), count(*) FROM t;

-- A clean load leaves no earlier rejects in the file.
SELECT counts(r) FROM haul.load('t', put(E'20,2026-01-01,1,A\n'), reject_file => full_path('bad.csv')) r;
SELECT size FROM pg_stat_file('haul/bad.csv');

SELECT failure($$SELECT haul.load('t', 'haul/again.csv', reject_file => full_path('../haul/again.csv'))$$);
SELECT size > 0 FROM pg_stat_file('haul/again.csv');
SELECT failure($$SELECT haul.load('t', 'haul/in.csv', reject_file => 'bad.csv')$$);
SELECT failure($$SELECT haul.load('t', 'haul/in.csv', reject_file => full_path('none/bad.csv'))$$);
SELECT failure($$SELECT haul.load('t', put('x'), max_rejects => 1, reject_file => '/dev/full')$$);

-- It keeps the encoding and the skipped lines' places; another header needs another file.
CREATE TABLE u (id int CHECK (id < 10), v text);
SELECT put_bytes('a.csv', convert_to(E'title\nid;v\n1;é\n11;è\n', 'latin1')),
       put_bytes('b.csv', convert_to(E'title\r\nid;v\r\n12;à', 'latin1'));
SELECT put(E'title\nv;id\nc;13\n', 'c.csv');
SET client_min_messages = warning;
SELECT counts(r) FROM haul.load('u', 'haul/[abc].csv', max_rejects => -1, reject_file => full_path('bad.csv'),
                                options => '{"skip": 1, "delimiter": ";", "encoding": "latin1"}') r;
RESET client_min_messages;
ALTER TABLE u DROP CONSTRAINT u_id_check;
SELECT counts(r) FROM haul.load('u', 'haul/bad.csv*',
                                options => '{"skip": 1, "delimiter": ";", "encoding": "latin1"}') r;
SELECT rows_of('u');

-- A quote that is never closed is one reject only if it has swallowed no other line.
SELECT counts(r) FROM haul.load('u', put(E'1,a\n2,"b\n'), max_rejects => -1) r;
SELECT failure($$SELECT haul.load('u', put(E'1,a\n2,"b\n3,c\n'), max_rejects => -1)$$);
SELECT failure($$SELECT haul.load('u', put(E'1,a\n2,"b\n3,c\n4,"d"\n5,e\n'), max_rejects => -1)$$);

-- A row that no page can hold
ALTER TABLE u ALTER v SET STORAGE PLAIN;
SELECT counts(r) FROM haul.load('u', put(E'1,a\n2,' || repeat('x', 9000) || E'\n3,c\n'), max_rejects => 1) r;
SELECT line, sqlstate FROM last_rejects;

-- Around the limit, just the rows that COPY refuses, on both ways to the table.
CREATE FUNCTION fits_like_copy(ncolumns int, value text, rule text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    copied boolean;
    result haul.load_result;
BEGIN
    EXECUTE format('CREATE TABLE crowded (%s %s)',
                   (SELECT string_agg(format('c%s text', i), ',') FROM generate_series(1, ncolumns) i), rule);
    PERFORM put(repeat(rtrim(repeat(value || ',', ncolumns), ',') || E'\n', 2));
    copied := failure($s$COPY crowded FROM 'haul/in.csv' (FORMAT csv)$s$) = 'no error';
    result := haul.load('crowded', 'haul/in.csv', max_rejects => 2);
    DROP TABLE crowded;
    RETURN format('%s/%s', copied, result.rows_loaded);
END $$;
CREATE FUNCTION anything(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN true; END';
SELECT string_agg(fits_like_copy(n, value, rule), ' ' ORDER BY rule, n)
FROM (VALUES (repeat('x', 20), 387), (md5(''), 452), (repeat('x', 100), 508)) AS cases (value, most),
     generate_series(most, most + 1) n, unnest(ARRAY['', ', CHECK (anything(c1))']) rule
GROUP BY most ORDER BY most;

-- A fault in a domain's function is not the records'.
CREATE FUNCTION looks_up(int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN EXISTS (TABLE nowhere); END';
CREATE DOMAIN known AS int CHECK (looks_up(VALUE));
CREATE TABLE broken (id known);
SELECT failure($$SELECT haul.load('broken', program => 'seq 3', max_rejects => -1)$$);
DROP TABLE broken;

-- Where keys are added as rows are stored, a duplicate comes before a later fault.
SELECT haul.load('t', put(E'30,2026-01-01,1,A\n1,2026-01-01,1,A\nx,,,\n'), index_mode => 'update');

-- Rejects, their order and the rows do not depend on the number of processes.
CALL use_helpers();
CREATE TABLE numbered (n serial, id int, day date NOT NULL, amount numeric CHECK (100 / amount > 0), tag code);
SELECT put_query($$SELECT CASE WHEN i % 101 = 0 THEN 'x' ELSE i::text END AS id,
                          CASE WHEN i % 103 > 0 THEN date '2026-01-01' + i END AS day,
                          i % 107 AS amount, CASE WHEN i % 109 = 0 THEN E'a\nb' ELSE 'A' END AS tag
                   FROM generate_series(1, 20000) i$$, options => 'FORMAT csv, HEADER');
CREATE FUNCTION digest(workers int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result;
BEGIN
    TRUNCATE numbered RESTART IDENTITY;
    result := haul.load('numbered', 'haul/in.csv', workers => workers, max_rejects => -1,
                        reject_file => full_path('bad.csv'));
    RETURN concat_ws(' ', counts(result), md5(rows_of('numbered')), md5(pg_read_file('haul/bad.csv')),
                     (SELECT md5(string_agg(r::text, '')) FROM last_rejects r));
END $$;
SELECT count(DISTINCT digest(workers)) FROM unnest('{1,2,5}'::int[]) workers;
SELECT count(*) = (SELECT count(*) FROM generate_series(1, 20000) i
                   WHERE i % 101 > 0 AND i % 103 > 0 AND i % 107 > 0 AND i % 109 > 0) FROM numbered;
SELECT count(*), bool_and(line = 1 + id + (id - 1) / 109)
FROM (SELECT line, split_part(record, ',', 1)::int AS id FROM last_rejects WHERE record NOT LIKE 'x%') r;

-- Rejects can be deleted through the view.
DELETE FROM haul.rejects;
SELECT count(*) FROM haul.reject_log;

DROP TABLE t, u, numbered;
DROP DOMAIN code;
