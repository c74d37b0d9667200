-- Records that a COBOL copybook describes.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;

-- As read_both().  The columns are those of haul.describe, unless they are stated.
CREATE FUNCTION cobol(copybook text, content bytea, options text DEFAULT NULL, columns text DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN outcome(format($$SELECT read_both(coalesce(%L, substring(haul.describe(%L) FROM '\((.*)\)')), %L, %L)$$,
                      columns, put(copybook, 'in.cpy'), concat($$copybook 'haul/in.cpy'$$, ', ' || options), content));

CREATE FUNCTION ascii_cobol(copybook text, content text, options text DEFAULT NULL, columns text DEFAULT NULL)
RETURNS text LANGUAGE sql
RETURN cobol(copybook, convert_to(content, 'UTF8'), concat('encoding ''LATIN1''', ', ' || options), columns);

-- Code pages, which differ in these bytes
SELECT page, cobol('01 A PIC X(6).', '\xc14a5a9f4000', format('encoding %L', page))
FROM unnest('{IBM037, IBM500, IBM273, IBM1140}'::text[]) page;
SELECT cobol('01 R. 05 A PIC N(3). 05 B PIC G. 05 C PIC N DISPLAY-1.', '\x65e500e90020 4562 4566');
SELECT cobol('01 R. 05 A PIC X(2). 05 B PIC X(2).', '\x4040 0000', NULL, 'a text, b text OPTIONS (null_if_blank ''true'')');
SELECT cobol('01 R. 05 A PIC X(3).', '\xc100c2');

-- Numbers in EBCDIC
SELECT clauses, cobol('01 N ' || clauses || '.', content) FROM (VALUES
    ('PIC S999', '\xf1f2c0 f1f2d1 f0f0d0 f1f2f3'::bytea),
    ('PIC S9V99 SIGN LEADING', '\xd1f2f3'),
    ('PIC S9V9 SIGN IS LEADING SEPARATE CHARACTER', '\x60f1f2 4ef1f2'),
    ('PIC S99 TRAILING SEPARATE', '\xf1f260'),
    ('PIC 99PP', '\xf1f2'),
    ('PIC VPP99', '\xf1f2'),
    ('PIC 9.9', '\xf14bf2'),
    ('PIC 99 BLANK WHEN ZERO', '\x4040 f0f7'),
    ('PIC S9(3)V99 COMP-3', '\x12345c 12345d 00000d 00001f'),
    ('PIC 9(4) USAGE IS PACKED-DECIMAL', '\x01234f'),
    ('PIC S9(31) COMPUTATIONAL-3', '\x1234567890123456789012345678901d'),
    ('PIC S9(4) COMP', '\xfffe 7fff 4040'),
    ('PIC 9(4) COMP-5', '\xfffe'),
    ('PIC S9(5)V99 BINARY', '\xffffcfc7'),
    ('PIC 9(18) COMP-4', '\xffffffffffffffff'),
    ('PIC S9(20) COMP', '\xff0000000000000000'),
    ('COMP-1', '\x41100000 c276a000 00000000'),
    ('COMP-2', '\x4080000000000000 c13243f6a8885a30'),
    ('PIC 99/99', '\xf0f161f0f4'),
    ('PIC S999', '\xf1f2c0 f1c2c0'),
    ('PIC S999 COMP-3', '\x123c 1a3c'),
    ('PIC S999 COMP-3', '\x1234'),
    ('PIC S999 COMP-3', '\x4040')) v (clauses, content);
SELECT cobol('01 R. 05 P PIC S999 COMP-3. 05 B PIC S9(4) COMP. 05 Z PIC 99.', '\x404040404040 000000000000', $$null_if_blank 'true'$$);
SELECT cobol('01 R. 05 A COMP-1. 05 B COMP-2.', '\x3fc00000 c004000000000000', $$float_format 'ieee'$$);
SELECT cobol('01 R. 05 A PIC 99 COMP. 05 B PIC 999 COMP.', '\x07 0100', $$binary_size '1-2-4-8'$$);
SELECT cobol('01 R. 05 A PIC 9(4) COMP. 05 B PIC 9(4) COMP-5.', '\x0100 0100', options)
FROM unnest(ARRAY[NULL, $$encoding 'LATIN1'$$, $$byte_order 'little'$$]) options;

-- Numbers in ASCII
SELECT clauses, ascii_cobol('01 N PIC ' || clauses || '.', content) FROM (VALUES
    ('S999', '12{12J12q123'),
    ('$$,$$9.99CR', '$1,234.50CR    $0.05  '),
    ('---.--', ' -1.25      '),
    ('**9.9-', '**1.5-'),
    ('+ZZ9', '+  7- 12'),
    ('ZZ9DB', ' 12DB'),
    ('ZZ9.99', '  1x50')) v (clauses, content);

-- A field goes into any type that can take it.
SELECT cobol('01 R. 05 D PIC 9(8) COMP-3. 05 N PIC S9V9 COMP-3. 05 G. 10 A PIC X. 10 B PIC 9.', '\x020270104f 025d c1f1', NULL,
             $$d date, n int, g text, raw bytea OPTIONS (field 'G'), n_text text OPTIONS (field 'n')$$);
SELECT cobol('01 N PIC S9(9) COMP.', '\x00000001 00010000', NULL, 'n smallint');

-- OCCURS
SELECT ascii_cobol('01 R. 05 G OCCURS 2 TIMES ASCENDING KEY IS A INDEXED BY I J. 10 A PIC X(2). 10 B PIC 9 OCCURS 3. 05 C PIC X.',
                   '"\123, 456z');
SELECT ascii_cobol('01 A PIC 9 OCCURS 3.', '1 3', $$null_if_blank 'true'$$);
SELECT ascii_cobol('01 A PIC 9 OCCURS 3.', '123', NULL, 'a int');

-- DEPENDING ON
\set odo '01 R. 05 N PIC 9. 05 G. 10 A PIC X OCCURS 0 TO 3 DEPENDING ON N OF R. 10 M PIC 9. 10 B PIC 99 OCCURS 1 TO 2 DEPENDING M. 05 Z PIC X.'
SELECT ascii_cobol(:'odo', '2ab112z...0134y.....3abc21234z');
SELECT ascii_cobol(:'odo', '2ab.112..z', $$odo_slide 'false'$$);
SELECT ascii_cobol(:'odo', E'1a112z\n0134y', $$record_format 'lines', pad_lines 'false'$$, 'g text, z text');
SELECT cobol(:'odo', '\x00090000 f0f1f1f2e9 000a0000 f1c1f1f3f4e8', $$record_format 'rdw'$$);
SELECT cobol(:'odo', '\x00090000 f3c1c2c3f1', $$record_format 'rdw'$$);
SELECT ascii_cobol(:'odo', content) FROM unnest('{4abc112z.., 1a0z......, xa112z....}'::text[]) content;
SELECT ascii_cobol(:'odo', '4abc112z..', NULL, 'n int');

-- A table moves nothing in the items that share its storage, or after them.
SELECT ascii_cobol('01 R. 05 K PIC X. 05 A. 10 N PIC 9. 10 V PIC X OCCURS 3 DEPENDING ON N. 05 B REDEFINES A PIC X(4). 05 Z PIC X.',
                   'A1a..zBwxyzz', NULL, $$v text[] OPTIONS (condition 'k = ''A'''), b text, z text$$);

-- Blanks that were trimmed from a line
SELECT ascii_cobol('01 R. 05 A PIC X. 05 N PIC Z9.9-.', E'a 1.5\nb 2.5-\n', $$record_format 'lines'$$);
SELECT ascii_cobol('01 R. 05 N PIC 9. 05 A PIC XX OCCURS 3 DEPENDING ON N.', E'3abc\n1\n0\n', $$record_format 'lines'$$);
SELECT ascii_cobol('01 R. 05 A PIC X. 05 N PIC 99.', content, $$record_format 'lines'$$) FROM unnest(ARRAY[E'a\n', E'a1\n']) content;

-- Kinds of record, by REDEFINES and by several levels 01
\set kinds '01 A. 05 KIND PIC S9V9 COMP-3. 05 X PIC X(2). 05 N REDEFINES X PIC 999 COMP-3. 01 B. 05 FILLER PIC X(4). 05 X PIC 9.'
SELECT cobol(:'kinds', '\x00080000 010cc1c2 00080000 025d123f 00090000 030c4040f7', $$record_format 'rdw'$$, columns)
FROM unnest(ARRAY[$$a_x text OPTIONS (condition 'kind = 1'), n int OPTIONS (condition 'kind IN (-2.50, 0)'),
                    last int OPTIONS (field 'B.X', condition 'a.kind = 3')$$,
                  'n int', 'b_x int', 'x text', 'kinds int']) columns;
SELECT cobol(:'kinds', '\x010cc1c240 025d123f40', $$record_condition '"KIND" <> 1'$$, 'n int');
SELECT cobol('01 R. 05 K PIC X. 05 N PIC 9.', '\xc1f1 ffff', $$record_condition 'k <> ''\xff'''$$);

-- A block of records is not taken for a record.
SELECT cobol('01 A PIC X(2).', '\x00100000 00060000c1c2 00060000c3c4', $$record_format 'rdw'$$);
SELECT cobol('01 A PIC X(2).', '\x00070000c1c2c3', $$record_format 'rdw', record_length '3'$$);
SELECT cobol('01 A PIC X(2).', '\xc1c2c3');

-- SYNCHRONIZED, and clauses that a group hands down
SELECT cobol('01 R. 05 A PIC X. 05 G OCCURS 2. 10 N PIC S9(9) COMP SYNC. 10 B PIC X. 05 C PIC X.',
             '\xc1ffffff 00000001c2ffffff 00000002c3ffffff c4');
SELECT cobol('01 R. 05 G COMP-3. 10 A PIC 9. 05 H SIGN LEADING SEPARATE. 10 B PIC S9. 10 C PIC 9.', '\x1f 60f2 f3');

-- Card columns, comments and what takes no room
SELECT ascii_cobol(concat_ws(E'\r\n',
    rpad('000100 01  R.', 72) || 'BOOK0010',
    '000200*    05  GONE PIC X.',
    'JD01  *    05  GONE PIC X.',
    '      /',
    '       SKIP1',
    rpad('JD01       05  A PIC X(2) VALUE ''. 05', 72, '.') || 'BOOK0020',
    '      -    ''B''.',
    '               88  A-OK VALUES ''a.'' THRU "b", 1.',
    lpad('05  b pic 9 value is zero.', 72) || '00000030',
    lpad('05  C PIC 999 COMP-3', 74),
    E'\tVALUE 0. *> 05 GONE PIC X.',
    '05 PIC X JUST RIGHT. 05 D PIC',
    '-9.',
    '66 E RENAMES A THRU B.'), 'ab1B<.-5');
SELECT ascii_cobol(E'01 R. 05 A PIC X. *> first\r05 B PIC X.\r', 'ab');

-- Copybooks that cannot be read
SELECT cobol(copybook, '') FROM unnest(ARRAY[
    '', '01 A PIC X', E'01 R.\n05 A PIC X\n05 B PIC X.', E'01 R.\n05 A PIC X.\n88 OK VALUE 1\n05 B PIC X.',
    'COPY OTHER.', '01 A.', '77 A PIC X.', '01 A PIC X. 05 B PIC X.', '01 A PIC X(0).', '01 A PIC Q.', '01 A PIC 9(70).',
    '01 A PIC X COMP-3.', '01 A PIC 99 VALUE 0 COMP-X.', '01 A PIC ZZ9,99.', '01 A PIC Z.ZZ9,99.', '01 A PIC 9V9 NATIONAL.',
    '01 R. 05 A PIC X. 05 B REDEFINES C PIC X.', '01 A PIC X OCCURS 0.', '01 A PIC X(60000000) OCCURS 60000000.',
    '01 R. 05 A PIC X OCCURS 2 DEPENDING ON N. 05 N PIC 9.', '01 R. 05 N PIC X. 05 A PIC X OCCURS 2 DEPENDING ON N.',
    '01 R. 05 N PIC 9. 05 G OCCURS 2. 10 A PIC X OCCURS 2 DEPENDING ON N.']) copybook;

-- Names longer than a column's can be, two of which differ only at their ends
SELECT ascii_cobol(format(E'01 R.\n 05 %sA PIC 9.\n 05 %1$sB PIC 9.\n 05 C%1$s PIC 9.', repeat('名', 22)), '123');

-- Many chunks of records that vary, with helpers and rejects
CALL use_helpers();
CREATE TABLE wanted AS
SELECT i AS id, (i * (1 - i % 2 * 2) / 100.0)::numeric(7, 2) AS amount, array(SELECT generate_series(1, i % 4)) AS items
FROM generate_series(1, 5000) i;
SELECT put('01 R. 05 ID PIC S9(9) COMP. 05 AMOUNT PIC S9(5)V99 COMP-3. 05 N PIC 9. 05 ITEMS PIC 9 OCCURS 3 DEPENDING ON N.', 'in.cpy'),
       put_bytes('in.dat', string_agg(
           int2send((13 + id % 4)::int2) || '\x0000' || int4send(id)
           || decode(lpad(id::text, 7, '0') || CASE WHEN id % 2000 = 0 THEN '0' WHEN amount < 0 THEN 'd' ELSE 'c' END
                     || 'f' || id % 4 || left('f1f2f3', id % 4 * 2), 'hex'), '' ORDER BY id))
FROM wanted;
DELETE FROM wanted WHERE id % 2000 = 0;
CREATE TABLE t (LIKE wanted, loaded boolean DEFAULT true);
\set options '{"copybook": "haul/in.cpy", "record_format": "rdw"}'
SELECT failure(format('SELECT haul.load(''t'', ''haul/in.dat'', workers => 2, options => %L)', :'options'));
SELECT counts(haul.load('t', 'haul/in.dat', workers => 2, max_rejects => 2, options => :'options'));
SELECT line, column_name, sqlstate, record FROM haul.rejects WHERE run_id = (SELECT max(run_id) FROM haul.rejects) ORDER BY line;
CREATE FOREIGN TABLE f (id int, amount numeric, items int[]) SERVER haul_files
OPTIONS (filename 'haul/in.dat', copybook 'haul/in.cpy', record_format 'rdw', on_error 'ignore', log_verbosity 'silent');
SELECT rows_differing('(SELECT id, amount, items FROM t WHERE loaded)', 'wanted'), rows_differing('f', 'wanted');

DROP FOREIGN TABLE f;
DROP TABLE t, wanted;
DROP FUNCTION ascii_cobol, cobol;
