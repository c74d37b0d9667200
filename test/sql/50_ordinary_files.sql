-- Headers, titles, delimiters and empty rows that no option tells of
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
SET DateStyle = ISO;

-- The rows or the error, if a query and a load agree on them.
CREATE FUNCTION reading(content text, options text DEFAULT NULL,
                        columns text DEFAULT 'id int, name text, day date') RETURNS text
LANGUAGE sql RETURN read_both(columns, coalesce(options, $$compression 'auto'$$), convert_to(content, 'UTF8'));

-- Where all columns are strings, one name in its own place is enough to doubt a line.
SELECT regexp_replace(reading(content, options, 'first_name text, last_name text, city text'), ' of relation [^;]*', '', 'g')
FROM (VALUES (E'given,family,City\na,b,c\n', NULL), (E'given,family,City\na,b,c\n', $$header 'false'$$),
             (E'city,b,c\na,b,c\n', NULL)) v (content, options);
SELECT regexp_replace(reading(E'id,x\n1,a\n'), ' of relation [^;]*', '', 'g');

-- The NULL of format text names no column.
SELECT reading(content, $$format 'text'$$, columns)
FROM (VALUES (E'\\N\n2\n', 'n int'), (E'N\n2\n', 'n int'),
             (E'1\t\\N\t\\N\n2\t3\ta\n', 'id int, n int, v text'),
             (E'1\t2\ta\n2\t\\N\t\\N\n', 'id int, n int, v text')) v (content, columns);

-- Delimiters
SELECT reading(replace(content, ',', delimiter))
FROM unnest(ARRAY[',', ';', E'\t', '|']) delimiter,
     unnest(ARRAY[E'1,a,2027-01-04\n', E'DAY, Name ,I_D\n2027-01-04,a,1\n']) content;
SELECT reading(E'1;a,b,c;2027-01-04\n2;d,e,f;2027-01-05\n');
SELECT reading(E'1,a;b;c,2027-01-04\n');
SELECT reading(E'a;b,c\nd;e,f\n', columns => 'v text, w text');
SELECT reading(E'v;w\na;b,c\n', columns => 'v text, w text');
SELECT reading(E'a;b\nc|d\n', columns => 'v text');
SELECT reading(E'sep=:\nid:name\n1:a,b\n');
SELECT reading(E'"sep=;"\r\na;b,c\r\n', columns => 'v text, w text');
SELECT reading(E'sep=;\n1,a,\n', $$delimiter ','$$);

-- The second byte of a character is no bar.
SELECT read_both('id int, v text', $$encoding 'SJIS'$$, hex('32 7c 837c 0a'));
SELECT read_both($$v text OPTIONS (encoding 'SJIS'), w text$$, $$encoding 'LATIN1'$$, hex('837c 0a'));

-- Titles are passed over only above a header, and never if they are records.
SELECT reading(E'Stock, "January\n\nName\nPrinted,2027-01-04\nid,name,day\n1,a,2027-01-04\n');
SELECT reading(E'Stock;;\n;;\nname;id\na;1\n');
SELECT reading(E'Printed,on,2027-01-04\n\nid,name,day\n1,a,\n');
SELECT reading(E'Stock\n1,a,2027-01-04\n');
SELECT reading(E'1,a,2027-01-04\nid,name,day\n2,b,\n');
SELECT reading(E'1,a,2027-01-04\n\nid,name,day\n2,b,\n');
SELECT reading(E'a,b\nv,w\nc,d\n', columns => 'v text, w text');
SELECT reading(E'a,b\nv,w\nc,d\n', $$header 'false'$$, 'v text, w text');
SELECT reading(E'a,b\nv,w\nc,d\n', $$skip '1'$$, 'v text, w text');
SELECT reading(E'1,"a\nid,name,day\n",\n');
SELECT reading(E'Stock\nid,name,day\nx,a,\n');

-- Names
SELECT reading(E'Gro\u0308ße,Order\u00a0No\n1,2\n', columns => 'order_no int, größe int');
CREATE TABLE t (id int, name text, day date);
SELECT haul.load('t', put(E'Stock\nID;Naem;Day\n1;a;\n'));
SELECT reading(E'id,name,day,remarks\n1,a,,x\n');

-- A name that an expression uses need be no column.
SELECT counts(r) FROM haul.load('t', put(E'Stock\nID;First Name;Last Name\n1;Ada;Okafor\n'),
                                map => $${"name": "source.first_name || ' ' || source.last_name"}$$) r;
SELECT rows_of('t');
TRUNCATE t;

-- Delimiters at the ends of lines, and spaces
SELECT reading(E'id,name,\n1,a,\n2,,\n');
SELECT reading(E'id,name\n1,a,\n2,b,\n');
SELECT reading(E'1|a|2027-01-04|\n2|b||\n');
SELECT reading(E'1|a|2027-01-04|\n2|b||x\n');
SELECT reading(E'1,a,2027-01-04\n2,b,,\n');
SELECT reading(E' 1 , a ,  2027-01-04 \n  ,b,""\n');
SELECT reading(E'id, name, day\n1, "a, b ", 2027-01-04\n2, c, \n');
SELECT reading(E'1, a, 2027-01-04\n2,"b", 2027-01-05\n');
SELECT reading(E'1, a, 2027-01-04\n', $$trim 'none'$$);
SELECT reading(E'1, a\n2, b\n', columns => 'id int, name text');

-- Empty rows
SELECT option, reading(E'1,a,\n\n,,\n  \n,\n2,b,\n', format('empty_rows %L', option))
FROM unnest(ARRAY['auto', 'skip', 'keep', 'skip_blank']) option;
SELECT option, reading(E'\na\n\nb\n', format('empty_rows %L', option), 'v text')
FROM unnest(ARRAY['auto', 'skip', 'keep']) option;
SELECT reading(E'1\ta\n\t\n', $$format 'text'$$, 'id int, v text');
SELECT reading(E'1\ta\n\t\n', $$format 'text'$$, 'id text, v text');

RESET client_min_messages;
SELECT counts(r) FROM haul.load('t', put(E'sep=;\nStock\n\nid;name;day\n1;a;\n;;\n\n2;b;\n')) r;
CREATE FOREIGN TABLE f (id int, name text, day date) SERVER haul_files OPTIONS (filename 'haul/in.csv');
SELECT count(*) FROM f;
SELECT haul.describe('haul/in.csv');
ALTER FOREIGN TABLE f OPTIONS (log_verbosity 'silent');
SELECT count(*) FROM f;
DROP FOREIGN TABLE f;
SET client_min_messages = warning;

-- With everything stated, nothing is looked for.
SELECT reading(content, $$header 'false', delimiter ';', empty_rows 'keep'$$, 'v text, w text')
FROM unnest(ARRAY[E'sep=;\nv;w\n;\n a; b\n', E'a;b;\n']) content;

-- Each file goes by its own top, and its rejects load as it did.
SELECT put(E'Stock\nname;id\na;1\nb;x\n', 'top-1.csv'), put(E'2|c|2027-01-04|\n3|d|x|\n', 'top-2.csv');
SELECT counts(r) FROM haul.load('t', 'haul/top-*.csv', 'replace', max_rejects => 2,
                                reject_file => full_path('bad.csv')) r;
TABLE last_rejects;
SELECT counts(r) FROM haul.load('t', ARRAY[put(replace(pg_read_file('haul/bad.csv'), 'x', '4'), 'top-1.csv'),
                                           put(replace(pg_read_file('haul/bad.csv.2'), 'x', ''), 'top-2.csv')]) r;
SELECT rows_of('t');

-- With no table to go by
SELECT regexp_replace(outcome(format('SELECT haul.describe(%L)', put(content))), '\s+', ' ', 'g')
FROM unnest(ARRAY[
    E'Stock;;\n;;\nid;price;day\n1;2,5;25.01.2027\n', E'a;b\n' || repeat(E'1;2,5\n', 9), E'a|b|\n1|x|\n',
    E'1, "a, b", 2\n', E'a,b,c\n"1,250",03/04/2027,(7.25)\n', E'1;2,5\n']) content;

-- Seeded files in every mix of these habits, read in small chunks by several processes
CREATE TABLE original AS
SELECT i AS id, (ARRAY['a', 'b, c', 'd;e', 'f|g', E'h\ni', 'Zoë', 'name', NULL])[1 + pick(i, 1, 8)] AS name,
       date '2027-01-01' + nullif(pick(i, 2, 9), 0) AS day
FROM generate_series(1, 400) i;

CREATE FUNCTION saved(seed int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    delimiter text := (ARRAY[',', ';', E'\t', '|'])[1 + pick(seed, 1, 4)];
    gap text := delimiter || repeat(' ', pick(seed, 2, 2));
    line_end text := repeat(delimiter, pick(seed, 3, 2)) || (ARRAY[E'\n', E'\r\n'])[1 + pick(seed, 4, 2)];
    top text := repeat(E'\uFEFF', pick(seed, 5, 2)) || repeat('sep=' || delimiter || E'\n', pick(seed, 6, 3) / 2);
BEGIN
    IF pick(seed, 7, 3) > 0 THEN
        top := top || repeat('Stock by day' || line_end, pick(seed, 8, 3))
                   || concat_ws(gap, 'ID', 'Name', 'day') || line_end;
    END IF;
    RETURN top || string_agg(concat(id, gap, '"' || name || '"', gap, day, line_end,
                                    repeat(delimiter || delimiter || line_end, pick(id, seed, 50) / 49)),
                             '' ORDER BY id) FROM original;
END $$;

CREATE FUNCTION loads_right(seed int) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result := haul.load('t', put(saved(seed)), 'replace', workers => 1 + seed % 3);
BEGIN
    DROP TABLE IF EXISTS scanned;
    CREATE TABLE scanned AS TABLE f;
    RETURN rows_differing('t', 'original') = 0 AND rows_differing('scanned', 'original') = 0
           AND result.rows_filtered = (SELECT count(*) FROM original WHERE pick(id, seed, 50) = 49);
END $$;

CREATE FOREIGN TABLE f (id int, name text, day date) SERVER haul_files OPTIONS (filename 'haul/in.csv');
CALL use_helpers();
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT put(saved(1));
EXPLAIN (COSTS OFF) TABLE f;
SELECT count(*), array_agg(seed) FILTER (WHERE NOT loads_right(seed)) AS wrong FROM generate_series(1, 60) seed;

DROP FOREIGN TABLE f;
DROP TABLE t, original, scanned;
DROP FUNCTION reading, saved, loads_right;
CALL shell('rm top-?.csv bad.csv*');
