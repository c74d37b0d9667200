-- Format "fixed", with fields by position.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;

-- As read_both(), with the errors of the table's definition too.
CREATE FUNCTION fixed(columns text, options text, content bytea) RETURNS text LANGUAGE sql
RETURN coalesce(outcome(format('SELECT read_both(%L, %L, %L)', columns, options, content)), 'no rows');

-- Widths and positions, in any order and overlapping.
SELECT fixed('a int, b text, c date', $$fields '3, 4, 8'$$, E'  1 ab 20270104\n-20cdef20271231\n');
SELECT fixed('a text, b int, c text', $$fields '4-6, 1-2, 3'$$, E'12abcdefg\n');
SELECT fixed('a int, b text', $$fields '2, 2'$$, '');

-- Records with no line ends are not taken for one long line.
SELECT fixed('a int, b text', $$fields '1, 2'$$, '1ab2cd');
SELECT fixed('a int, b text', $$fields '1, 2', record_length '3'$$, '1ab2cd');
SELECT fixed('a int, b text', $$fields '1, 2'$$, E'1ab2cd\n3ef4gh');

-- Blanks
SELECT fixed('a int, b text', $$fields '2, 4'$$, E'   ab \n 1    \n');
SELECT fixed('a text, b text OPTIONS (trim ''both''), c text OPTIONS (trim ''none'')', $$fields '3, 3, 3'$$, E' a  b  c \n');
SELECT fixed('a int, b text', $$fields '2, 4', null 'NA'$$, E'NANA  \n 1    \n');
SELECT fixed('a int OPTIONS (sentinel ''-9''), b text OPTIONS (padding ''*'')', $$fields '2, 4'$$, E'-9ab**\n-8a*b*\n');

-- Over many groups, NULLs are written in changing ways, beside values that differ from them only late.
CREATE VIEW spotty (i, field, wanted) AS
SELECT i, field, nullif(nullif(trim(field), ''), 'not a value')
FROM generate_series(1, 3000) i,
     one_of(i, 1, CASE i / 200 % 3 WHEN 0 THEN '{"", "         x", x}' WHEN 1 THEN '{not a value, not a valve, not a}'
                                   ELSE '{"", not a value, " not a value", y}' END::text[]) field;
CREATE TABLE spots (i int, narrow text, wide text);
SELECT rows_loaded
FROM haul.load('spots', (SELECT put_bytes('spots', convert_to(string_agg(format(E'%4s%-12s%70s\n', i, field, field), ''), 'UTF8')) FROM spotty),
               options => '{"format": "fixed", "fields": "4, 12, 70", "trim": "both", "sentinel": "none", "null": "not a value", "empty": "null"}');
SELECT count(*) FILTER (WHERE wanted IS NULL) BETWEEN 1000 AND 2000,
       count(*) FILTER (WHERE (narrow, wide) IS DISTINCT FROM (wanted, wanted))
FROM spots JOIN spotty USING (i);
TRUNCATE spots;
SELECT rows_loaded
FROM haul.load('spots', (SELECT put_bytes('spots', convert_to(string_agg(format(E'%4s%-12s%70s\n', i, wanted, wanted), ''), 'UTF8')) FROM spotty),
               options => '{"format": "fixed", "fields": "4, 12, 70", "trim": "both"}');
SELECT count(*) FILTER (WHERE (narrow, wide) IS DISTINCT FROM (wanted, wanted)) FROM spots JOIN spotty USING (i);
TRUNCATE spots;
SELECT rows_loaded
FROM haul.load('spots', (SELECT put_bytes('spots', convert_to(string_agg(format(E'%s,%s,"%2$s"\n', i, field), ''), 'UTF8')) FROM spotty),
               options => '{"null": "not a value", "trim": "none", "header": false}');
SELECT count(*) FILTER (WHERE (narrow, wide) IS DISTINCT FROM (nullif(field, 'not a value'), field)) FROM spots JOIN spotty USING (i);
DROP TABLE spots;
DROP VIEW spotty;

-- Line ends, blank lines, a title, a header and a byte order mark
SELECT fixed('a int, b text', $$fields '2, 2'$$, E'01ab\r\n\r\n02cd\n  \n    \n03ef');
SELECT fixed('a int, b text', $$fields '2, 2'$$, E'01ab\r02cd\r03ef\r');
SELECT fixed('a int, b text', $$fields '2, 2', skip '2', header 'true'$$, E'Report\n\nno\n01ab\n');
SELECT fixed('a int, b text', $$fields '2, 2'$$, '\xefbbbf' || E'01ab\n'::bytea);

-- Short lines were trimmed, unless the file ends in one.
SELECT fixed('a int, b text', $$fields '2, 4'$$, E'01abcd\n02\n03ab\n');
SELECT fixed('a int, b text', $$fields '2, 4', pad_lines 'false'$$, E'01abcd\n02\n03ab\n');
SELECT fixed('a int, b int', $$fields '2, 4'$$, E'011234\n0212');

-- Records without line ends
SELECT fixed('a int, b text', $$fields '2, 2', record_length '5'$$, E'01ab.02c\n.');
SELECT fixed('a int, b text', $$fields '2, 2', record_format 'fixed'$$, '01ab02cd03');
SELECT fixed('a int, b text', $$fields '2, 2', record_length '3'$$, '01a');
SELECT fixed('a int, b text', $$fields '1, 2', record_format 'rdw'$$, '\x00070000316162 000800003263647a');
SELECT fixed('a int', $$fields '1', record_format 'rdw', length_includes_itself 'false'$$, '\x0001000031 0001000032');
SELECT fixed('a int', $$fields '1', record_format 'rdw'$$, '\x0005000031 0003000032');
SELECT fixed('a int', $$fields '1', record_format 'rdw'$$, '\x0005000031 0005010032');
SELECT fixed('a int', $$fields '1', record_format 'rdw'$$, '\x0005000031 0009000032');

-- Encodings, and what positions count
SELECT fixed('a text, b int', $$fields '4, 2'$$, convert_to(E'é  12\n', 'UTF8'));
SELECT fixed('a text, b int', $$fields '1, 3'$$, convert_to(E'é12\n', 'UTF8'));
SELECT fixed('a text, b int', $$fields '3, 2', position_unit 'characters'$$, convert_to(E'é日 12\nabc34\n日\n', 'UTF8'));
SELECT fixed('a text, b int', $$fields '4, 2', encoding 'SJIS'$$, convert_to(E'表示12\nｱ   34\n', 'SJIS'));
SELECT fixed('a text, b text OPTIONS (encoding ''LATIN1'')', $$fields '2, 1'$$, '\xc3a9e90a');
SELECT fixed('a text, b int', $$fields '2, 1', encoding 'UTF-16LE'$$, '\xe900e56531000a00');
SELECT fixed('a text, b int', $$fields '2, 2', encoding 'IBM037'$$, '\xc181f1f215 c24040f325 c315');
SELECT fixed('a text, b int', $$fields '2, 2', encoding 'IBM037'$$, '\xc181f1f215 c240c1f315');

-- Binary fields among text
SELECT fixed('a text, b numeric OPTIONS (type ''DECIMAL(5,2)''), c int OPTIONS (type ''SMALLINT''), d bytea',
             $$fields '1, 3, 2, 2', record_format 'fixed', byte_order 'big'$$, '\x61 12345d fffe 0020');
SELECT fixed('a int OPTIONS (type ''INTEGER'')', $$fields '3'$$, '');

-- Kinds of record.  A trailer may be short, and have no line end.
SELECT fixed('kind text, n int', $$fields '1, 4', record_condition 'kind = ''D''', pad_lines 'false'$$, E'Hx\nD0001\nD0002\nT2');
SELECT fixed('kind text, n int', $$fields '1, 4', record_condition 'kind = ''D'''$$, E'D0001\nD00');
SELECT fixed('kind text, n int', $$fields '2, 4', record_condition 'kind = ''DD'''$$, E'DD0001\nD');
SELECT fixed('kind text, n int', $$fields '1, 1', record_condition 'kind NOT IN (''H'', ''T'') AND n <> ''2'''$$, E'Hx\nA1\nB2\nC3\nTx\n');
SELECT fixed($$kind text, n int OPTIONS (condition 'kind IN (''N'', ''M'')'), s text OPTIONS (condition 'kind = ''S''')$$,
             $$fields '1, 2-3, 2-5'$$, E'N12\nSabcd\nM34');
SELECT fixed('kind int', format('fields ''2'', record_condition %L', condition), E'01\n')
FROM unnest(ARRAY['kind = 1', 'kind > ''1''', 'kind = ''1'' OR kind = ''2''', 'kind = NULL', 'sort = ''1''',
                  'kind =', 'kind = ''1''); SELECT (1']) condition;

-- Bad options
SELECT fixed('a int, b text', options, '')
FROM unnest(ARRAY[$$fields '2'$$, $$fields '2, 2, 2'$$, $$fields '2, 0'$$, $$fields '0-1, 2'$$, $$fields '3-2, 1'$$,
                  $$fields '1, x'$$, $$fields '1, 99999999999999999999'$$, $$format 'fixed'$$, $$fields '1, 1', delimiter ','$$,
                  $$fields '1, 1', record_length '2', skip '1'$$, $$fields '1, 1', header 'match'$$]) options;

-- A load with no foreign table, which leaves out a field and has rejects.
CREATE TABLE t (a int, b text, c text DEFAULT 'usual');
SELECT counts(haul.load('t', put(E'01..abcd\n02\nx3..abcd\n04..ab  \n', 'in.dat'), columns => '{a, NULL, b}',
                        max_rejects => 2, options => '{"fields": [2, 2, "5-8"], "pad_lines": false}'));
SELECT rows_of('t');
TABLE last_rejects;
DROP TABLE t;

-- Many chunks, with helpers
CALL use_helpers();
CREATE TABLE wanted AS
SELECT i, repeat('é', i % 4) || i AS s, (i / 8.0)::numeric(9, 3) AS n FROM generate_series(1, 5000) i;
CREATE TABLE t (LIKE wanted);
SELECT put(string_agg(CASE WHEN i % 1000 = 0 THEN E'D bad\nT\n' ELSE '' END || format(E'D%5s%-8s%s\r\n', i, s, n), ''), 'in.dat')
FROM wanted;
CREATE FOREIGN TABLE f (kind text, i int, s text, n numeric(9, 3)) SERVER haul_files
OPTIONS (filename 'haul/in.dat', fields '1, 5, 8, 9', position_unit 'characters', record_condition 'kind = ''D''',
         on_error 'ignore');
SELECT counts(haul.load('t', 'haul/in.dat', layout => 'f', columns => '{i, s, n}', workers => 2, max_rejects => 5));
TABLE last_rejects;
SELECT rows_differing('t', 'wanted'), count(*), sum(i) FROM f;

-- The condition holds for a query that reads no column, and in parallel workers.
ALTER FOREIGN TABLE f OPTIONS (DROP on_error);
SELECT count(*) FROM f;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT count(*), sum(n) FROM f;
SELECT count(*), sum(n) FROM f;

DROP FOREIGN TABLE f;
DROP TABLE t, wanted;
DROP FUNCTION fixed;
