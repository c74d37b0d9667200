-- Encodings of files, columns and elements, and the option "type" in delimited text.
\pset format unaligned
\pset tuples_only on
SET DateStyle = ISO;
SET IntervalStyle = postgres;
SET TimeZone = UTC;

-- Whole files.  In Shift JIS these characters end in a backslash and a bar.
SELECT read_both('n int, v text', $$encoding 'SJIS', escape '\'$$, hex('312C 22955C22 0A'));
SELECT read_both('n int, v text', $$encoding 'SJIS', delimiter '|'$$, hex('327C 837C 0A'));
SELECT read_both('n int, v text', $$encoding 'EUC_JP'$$, hex('312C BBB3 8EB1 8FB0A1 0A'));
SELECT encoding, read_both('n int, v text', format('encoding %L', encoding), hex(digits))
FROM (VALUES ('UTF-16LE', '3100 2C00 715C 0A4E 3DD800DE 0D00 0A00 3200 2C00'),
             ('UTF-16LE', 'FFFE 3100 2C00 715C'),
             ('utf-16be', '0031 002C 5C71 4E2C 000A'),
             ('UTF-16', 'FEFF 0031 002C 5C71'),
             ('UTF-16', 'FFFE 3100 2C00 715C'),
             ('UTF-16', 'FFFE'),
             ('EBCDIC', 'F1 6B C1814A 15 F2 6B 7F6B7F 25'),
             ('IBM500', 'F1 6B C1814A 0D25'),
             ('CP1258', '31 2C 6162')) v(encoding, digits);
SELECT read_both('n int, v text', $$encoding 'UTF-16LE', header 'match', delimiter '、', null '無'$$,
                 hex('6E00 0130 7600 0A00 | 3100 0130 2171'));

-- Bytes that the encoding does not have
SELECT read_both('n int, v text', format('encoding %L', encoding), hex(digits))
FROM (VALUES ('SJIS', '312C61 0A 322C 8E'),
             ('EUC_JP', '312C 61 BB20'),
             ('UTF8', '312C 610062'),
             ('UTF-16LE', '3100 2C00 61'),
             ('UTF-16LE', '3100 2C00 00DC 6100'),
             ('UTF-16LE', '3100 2C00 0000')) v(encoding, digits);
SELECT failure(format($$CREATE FOREIGN TABLE f (v text) SERVER haul_files OPTIONS (encoding %L)$$, name))
FROM unnest(ARRAY['Klingon', 'UTF-16//IGNORE', '']) name;

-- Columns of delimited text
SELECT read_both($$a text, b text OPTIONS (encoding 'SJIS'), c text OPTIONS (encoding 'EUC_JP'), d text[] OPTIONS (encoding 'SJIS')$$,
                 $$encoding 'UTF8'$$, hex('E5B1B1 2C 8E52 2C BBB3 2C 22 7B 955C 2C 837D 7D 22'));
SELECT read_both($$a text, b text OPTIONS (encoding 'LATIN1')$$, $$encoding 'UTF8'$$, hex('61 2C C3A9 0A E9 2C E9'));
SELECT read_both($$a text, b text OPTIONS (encoding 'LATIN1')$$, $$encoding 'UTF8'$$, hex('61 2C C3A9'));
SELECT read_both($$v text OPTIONS (encoding 'UTF-16LE')$$, $$encoding 'UTF-16LE'$$, hex('715C'));
SELECT read_both($$v text OPTIONS (encoding 'IBM037')$$, $$encoding 'UTF8'$$, hex('C1'));
SELECT read_both($$v text OPTIONS (encoding 'SJIS')$$, $$encoding 'UTF8', format 'text'$$, hex('955C'));

-- Columns and elements of binary records, with padding and sentinels in their own encodings
CREATE FUNCTION stored(column_type text, type text, encoding text, digits text, byte_order text DEFAULT 'little')
RETURNS text LANGUAGE sql
RETURN read_both(format('v %s OPTIONS (type %L, encoding %L)', column_type, type, encoding),
                 format($$format 'hirdb', framing 'sentinel', byte_order %L$$, byte_order), hex(digits));
SELECT encoding, type, stored('text', type, encoding, digits)
FROM (VALUES ('SJIS', 'CHAR(5)', '955CB12020 2323232320'),
             ('EUC_JP', 'NCHAR(3)', 'BBB3A1A1A1A1 A1F4A1F4A1A1'),
             ('UTF-16LE', 'CHAR(8)', '2020 2000 2000 2000 | 2300 2300 2300 2300'),
             ('UTF-16BE', 'VARCHAR(8)', '0600 D83DDE00 0020'),
             ('UTF-16', 'NCHAR(2)', '715C 0030'),
             ('IBM037', 'CHAR(5)', 'C1814A4040 7B7B7B7B40 4040404040'),
             ('IBM1047', 'VARCHAR(4)', '0200 ADBD'),
             ('CP1258', 'CHAR(3)', '616220'),
             ('SJIS', 'CHAR(2)', '618E'),
             ('UTF-16LE', 'VARCHAR(4)', '0300 610062')) v(encoding, type, digits);
SELECT stored('text', 'CHAR(6)', 'UTF-16', '5C71 0020 0020', 'big');
SELECT encoding, type, stored('text[]', type, encoding, digits)
FROM (VALUES ('SJIS', 'VARCHAR(4)', '0300 0200 955C 0400 23232323 0100 22'),
             ('EUC_JP', 'NCHAR(2)', '0200 BBB3A1A1 C0EEBBB3'),
             ('UTF-16BE', 'CHAR(4)', '0300 5C710020 005C0022 00230023'),
             ('IBM037', 'CHAR(4)', '0300 C1404040 7B7B7B7B 7F4AE040'),
             ('SJIS', 'CHAR(1)', '0200 8E 52')) v(encoding, type, digits);
SELECT stored('int', 'CHAR(3)', 'IBM037', '60F4F2'), stored('date', 'CHAR(16)', 'UTF-16LE', '32003000320034003000320032003900'),
       stored('bytea', 'CHAR(2)', 'SJIS', '8E52');

-- Long files, so that characters lie across every kind of boundary
CREATE TABLE source AS
SELECT i AS n, substr(E'表ポ山 "a",\\|\n川ｱ表表ポポ', 1 + pick(i, 1, 16), 1 + pick(i, 2, 16)) AS v FROM generate_series(1, 6000) i;
CREATE TABLE target (LIKE source);
CREATE FOREIGN TABLE recoded (n int, v text) SERVER haul_files OPTIONS (filename 'haul/recoded', encoding 'UTF8');
CREATE FUNCTION utf16(content text, big boolean) RETURNS bytea LANGUAGE sql
RETURN (SELECT string_agg(int2send((CASE WHEN big THEN code ELSE code % 256 * 256 + code / 256 END << 16 >> 16)::int2), '' ORDER BY i)
        FROM string_to_table(content, NULL) WITH ORDINALITY s(c, i), ascii(c) code);
CREATE FUNCTION round_trip(encoding text, content bytea) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result;
BEGIN
    EXECUTE format('ALTER FOREIGN TABLE recoded OPTIONS (SET encoding %L)', encoding);
    SELECT * INTO result FROM haul.load('target', put_bytes('recoded', content), 'replace', 3,
                                        options => jsonb_build_object('encoding', encoding));
    RETURN format('%s; %s workers; rows that differ: %s queried, %s loaded', counts(result), result.workers,
                  rows_differing('source', 'recoded'), rows_differing('source', 'target'));
END $$;
CALL use_helpers();
CREATE TABLE whole AS SELECT pg_read_file(put_query('TABLE source')) AS content;
SELECT round_trip('SJIS', convert_to(content, 'SJIS')) FROM whole;
SELECT round_trip('EUC_JP', convert_to(content, 'EUC_JP')) FROM whole;
SELECT round_trip('UTF-16', '\xfeff' || utf16(content, true)) FROM whole;
SELECT round_trip('UTF-16LE', utf16(content, false)) FROM whole;

-- Surrogate pairs, one of which lies across the end of each buffer
SELECT read_both('v text', $$encoding 'UTF-16BE'$$, hex('0061' || repeat('D83DDE00', 20000)))
       = '(a' || repeat(U&'\+01F600', 20000) || ')';

-- Helpers convert columns too.
CREATE TABLE columns_of_own (a text, b text[]);
SELECT counts(r), workers
FROM haul.load('columns_of_own', put_bytes('in', hex(repeat('C14A40 | 0100 715C', 3000))), workers => 3, options => '{
    "format": "hirdb", "framing": "sentinel", "encoding": "IBM037",
    "column_options": {"a": {"type": "CHAR(3)"}, "b": {"type": "NCHAR(1)", "encoding": "UTF-16LE"}}}') r;
SELECT a, b, count(*) FROM columns_of_own GROUP BY a, b;

-- Each file has its own byte order mark.
SELECT counts(r) FROM haul.load('target', ARRAY[put_bytes('be', hex('FEFF 0031 002C 5C71')), put_bytes('le', hex('FFFE 3200 2C00 715C'))],
                                'replace', options => '{"encoding": "UTF-16"}') r;
SELECT rows_of('target');

-- The reject file is in the encoding of the input.
SELECT counts(r), pg_read_binary_file('haul/bad')
FROM (VALUES ('UTF-16BE', '006E002C0076000A 0031002C0061000A 5C71002C0062'), ('IBM037', 'F16B8125 4A6B8225'),
             ('SJIS', '312C610A 8E522C620A')) v(encoding, digits),
     haul.load('target', put_bytes('in', hex(digits)), max_rejects => 1, reject_file => full_path('bad'),
               options => jsonb_build_object('encoding', encoding)) r;

-- In delimited text, "type" is what the field is read as before it is assigned.
SELECT type, column_type, read_both(format('v %s OPTIONS (type %L)', column_type, type), $$delimiter '|'$$, convert_to(field, 'UTF8'))
FROM (VALUES ('numeric', 'int', '2.5'), ('numeric', 'text', '1e3'), ('numeric(3,1)', 'numeric', '1.25'),
             ('int', 'text', 'x'), ('boolean', 'text', 'y'), ('char(4)', 'text', 'ab  '), ('varchar(2)', 'text', 'abc'),
             ('timestamptz', 'timestamp', '2024-02-29 09:00+09'), ('numeric[]', 'int[]', '{1.5,2}'),
             ('no_such_type', 'int', '1'), ('cstring', 'text', 'x')) v(type, column_type, field);

-- A long value is converted in pieces, which must not part two characters that make one.
SELECT bool_and(pg_read_binary_file(put_extract(format('SELECT %L', long), 'long', '{"encoding": "SHIFT_JIS_2004"}'))
                = convert_to(long || E'\n', 'SHIFT_JIS_2004'))
FROM generate_series(0, 5) shift, concat(repeat('x', shift), repeat(U&'\304B\309A', 25000)) long;

DROP FOREIGN TABLE recoded;
DROP TABLE source, target, whole, columns_of_own;
DROP FUNCTION round_trip, utf16, stored;
