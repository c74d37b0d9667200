-- The readers, each with a seed file that it reads without error.
-- Each list of columns has a number named "id".

CREATE FUNCTION add_reader(target text, name text, columns text, options jsonb, data bytea,
                           copy text DEFAULT NULL) RETURNS void
BEGIN ATOMIC
    SELECT create_tables(name, columns, options);
    SELECT add_variant(target, name, 'check_reader',
                       jsonb_strip_nulls(jsonb_build_object('prefix', name, 'copy', copy)), data);
END;

CREATE FUNCTION copied(query text, options text) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (%s) TO %L (%s)', query, path_of('input'), options);
    RETURN pg_read_binary_file(path_of('input'));
END $$;

CREATE FUNCTION piped(data bytea, command text) RETURNS bytea LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_file(path_of('input'), data);
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L',
                   format('%s <%L >%L', command, path_of('input'), path_of('input.cpy')));
    RETURN pg_read_binary_file(path_of('input.cpy'));
END $$;

CREATE FUNCTION sjis(string text) RETURNS bytea RETURN convert_to(string, 'SJIS');
CREATE FUNCTION ebcdic(string text) RETURNS bytea RETURN piped(utf8(string), 'iconv -f UTF-8 -t IBM037');

CREATE FUNCTION ordered(big_endian bytea, byte_order text) RETURNS bytea
RETURN (SELECT string_agg(substr(big_endian, i, 1), ''
                          ORDER BY CASE byte_order WHEN 'big' THEN i ELSE -i END)
        FROM generate_series(1, length(big_endian)) i);

CREATE FUNCTION number(value bigint, size integer, byte_order text) RETURNS bytea
RETURN ordered(substr(int8send(value), 9 - size), byte_order);

CREATE FUNCTION counted(data bytea, size integer, byte_order text) RETURNS bytea
RETURN number(length(data), size, byte_order) || data;

-- Formats csv, text and binary

CREATE TYPE mood AS ENUM ('sad', 'glad');

CREATE TABLE sample AS
SELECT i AS id, (i * 300)::smallint AS small, -i * 98765432101234 AS big,
       (i * 1234.567)::numeric(12, 2) AS amount, 10.0 ^ (i % 30) / 7 AS free,
       (i / 7.0)::real AS single, 1.5e10::float8 ^ (i % 9 - 4) AS wide, i % 2 = 0 AS flag,
       date '2024-02-29' + i * 99 AS day, time '13:05:09.5' + i * interval '7 min' AS clock,
       timestamp '1999-12-31 23:59:59.123' + i * interval '1 day' AS stamp,
       timestamptz '2024-02-29 12:00+09' AS zoned, i * interval '25 hours' AS span,
       md5(i::text)::uuid AS key, substr(sha256(int4send(i)), i % 34 + 1) AS bytes,
       (ARRAY['plain', '', NULL, 'a,"b"', E'two\nlines\t\\', '山田表', repeat('long ', 30)])[i % 7 + 1]
           AS words,
       'ab'::char(4) AS padded, left('山abcde', i % 6)::varchar(5) AS short,
       (enum_range(NULL::mood))[i % 3] AS mood, ARRAY[i, NULL, -i] AS numbers,
       jsonb_build_object('a', ARRAY[i, 1.5], 'b', E'x\n"山', 'c', NULL) AS document
FROM generate_series(3, 5) i;

SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ', '
                  ORDER BY attnum) AS columns,
       copied('TABLE sample', 'FORMAT csv, HEADER') AS csv
FROM pg_attribute WHERE attrelid = 'sample'::regclass AND attnum > 0 \gset

SELECT add_reader('delimited', name, :'columns', options::jsonb, data)
FROM (VALUES
    ('csv', '{"format": "csv", "header": "match"}', :'csv'::bytea),
    ('csv_long_delimiter', '{"format": "csv", "delimiter": "||", "skip": 1, "header": false}',
     piped(:'csv', 'sed "s/,/||/g; s/^\(.*{[0-9]*\)||NULL||/\1,NULL,/; s/|| /, /g; s/$/\r/"')),
    ('gzip', '{"format": "csv", "header": true}', piped(:'csv', 'gzip -n')),
    ('utf16', '{"format": "csv", "header": true, "encoding": "UTF-16"}',
     piped(:'csv', 'iconv -f UTF-8 -t UTF-16'))) seeds (name, options, data);

-- Strings survive most changes.  There are more rows than are parsed as one group.
CREATE TABLE strings AS
SELECT i AS id, (ARRAY['', NULL, 'a,"b"|', E'2\n\t\\', '山表'])[i % 5 + 1] AS words, 'x' AS more
FROM generate_series(1, 66) i;

SELECT add_reader('delimited', name, 'id integer, words text, more text',
                  '{"header": false, "empty_rows": "keep"}' || options::jsonb,
                  copied(format('TABLE strings LIMIT %s', rows), copy), copy)
FROM (VALUES
    ('csv_strings', '{"format": "csv", "delimiter": ","}', 'FORMAT csv', 66),
    ('csv_sjis', '{"format": "csv", "encoding": "SJIS", "escape": "\\", "delimiter": "|"}',
     $$FORMAT csv, ENCODING 'SJIS', ESCAPE '\', DELIMITER '|'$$, 5),
    ('text', '{"format": "text"}', 'FORMAT text', 66),
    ('text_sjis', '{"format": "text", "encoding": "SJIS"}', $$ENCODING 'SJIS'$$, 5))
    seeds (name, options, copy, rows);

SELECT add_reader('frames', 'binary', :'columns', '{"format": "binary"}',
                  copied('TABLE sample', 'FORMAT binary'), 'FORMAT binary'),
       add_reader('frames', 'binary_strings', 'id integer, words text, more text',
                  '{"format": "binary"}', copied('TABLE strings', 'FORMAT binary'), 'FORMAT binary');

-- Format hirdb

CREATE FUNCTION hirdb_values(i integer, o text) RETURNS bytea[]
RETURN ARRAY[
    number(i, 4, o), number(-32767 - i % 2, 2, o), hex('12345d'), hex('0000000001234567890c'),
    ordered(float4send(i), o), ordered(float8send(i / 7.0), o), sjis('AB  '), sjis('山　'),
    hex('20240229'), hex('130509'), hex('2024022913050950'), hex('000010203c'), hex('0010203d'),
    counted(sjis(left('表abc####', i % 9)), 2, o), counted(sjis('山田'), 2, o),
    counted(substr(sha256('x'), i % 33 + 1), 4, o), counted(hex('00ff10'), 4, o),
    counted(sjis('inline 山'), 8, o),
    number(2, 2, o) || number(10, 2, o) || number(-32768, 2, o),
    number(2, 2, o) || counted(sjis('a"\'), 2, o) || counted('', 2, o),
    hex('001c002d'), number(i % 4, 2, o) || sjis('aabbcc')];

-- A NULL has the offset 0 and no bytes.
CREATE FUNCTION offset_row(fields bytea[], o text) RETURNS bytea
RETURN (SELECT number(4 + 4 * count(*) + sum(length(field)), 4, o)
               || string_agg(number(coalesce(ends - length(field), 0), 4, o), '' ORDER BY n)
               || string_agg(field, '' ORDER BY n)
        FROM (SELECT field, n,
                     4 + 4 * cardinality(fields) + sum(length(field)) OVER (ORDER BY n) AS ends
              FROM unnest(fields) WITH ORDINALITY u (field, n)) placed);

CREATE FUNCTION plain_row(fields bytea[]) RETURNS bytea
RETURN (SELECT string_agg(field, '') FROM unnest(fields) field);

SELECT $$id integer, small smallint, amount numeric(5, 2), big bigint, single real,
         wide float8, padded char(4), national text OPTIONS (type 'NCHAR(2)'), day date,
         clock time, stamp timestamp(2), days interval, hours interval hour to second$$
       AS fixed_columns,
       $$, words text, wide_words text OPTIONS (type 'NVARCHAR(9)'), bytes bytea,
         lob bytea OPTIONS (type 'BLOB', lob_mode 'inline'),
         text_lob text OPTIONS (type 'BLOB', lob_mode 'inline', length_size '8'),
         numbers smallint[] OPTIONS (null_elements 'e'), strings text[] OPTIONS (elements '5'),
         pair numeric(3, 1)[] OPTIONS ("array" 'FF', elements '2'),
         codes char(2)[] OPTIONS ("array" 'FV', elements '3')$$ AS other_columns \gset

SELECT add_reader(
    'frames', format('hirdb_%s_%s', framing, o), :'fixed_columns' || :'other_columns',
    jsonb_build_object('format', 'hirdb', 'framing', framing, 'byte_order', o, 'encoding', 'SJIS'),
    string_agg(CASE framing WHEN 'sentinel' THEN plain_row(fields)
               ELSE offset_row(fields[:i % 22 - 1] || NULL::bytea || fields[greatest(i % 22, 1) + 1:], o)
               END, '' ORDER BY i))
FROM unnest('{offsets, sentinel}'::text[]) framing, unnest('{little, big}'::text[]) o,
     generate_series(2, 4) i, hirdb_values(i, o) fields
GROUP BY framing, o;

-- With few fields, more of the changes are to lengths and counts.
SELECT add_reader(
    'frames', 'hirdb_narrow_' || framing,
    $$id integer, strings text[] OPTIONS (elements '5'), words text$$,
    jsonb_build_object('format', 'hirdb', 'framing', framing, 'encoding', 'SJIS'),
    string_agg(CASE framing WHEN 'sentinel' THEN plain_row(few) ELSE offset_row(few, 'little') END,
               '' ORDER BY i))
FROM unnest('{offsets, sentinel}'::text[]) framing, generate_series(2, 4) i,
     hirdb_values(i, 'little') fields, LATERAL (SELECT ARRAY[fields[1], fields[20], fields[14]]) f (few)
GROUP BY framing;

-- With no varying field, these records are found by their length.
SELECT add_reader('frames', 'hirdb_fixed', :'fixed_columns',
                  '{"format": "hirdb", "framing": "sentinel", "encoding": "SJIS"}',
                  string_agg(plain_row((hirdb_values(i, 'little'))[:13]), ''))
FROM generate_series(1, 3) i;

-- Names of LOB files

SELECT write_file(path_of('lob1'), utf8('one 山')), write_file(path_of('lob2'), '');

SELECT add_reader('delimited', 'lob_files',
                  $$id integer, bytes bytea, words text OPTIONS (lob_mode 'file')$$,
                  jsonb_build_object('header', false, 'lob_dir', path_of('')),
                  utf8(E'1,lob1,lob1\n4,lob2,\n5,"lob1",lob2\n'));

-- Format fixed, by positions

SELECT add_reader(
    'fixed', name,
    $$id integer, kind char(1), amount numeric(8, 2) OPTIONS (condition 'kind = ''A'''),
      day date, overlap text, words varchar(12)$$,
    options::jsonb || '{"fields": "4, 1, 9, 10, 3-20, 25-36", "record_condition": "kind <> ''C''"}',
    utf8(string_agg(format(E'%4s%s%9s%s%s\n', i, chr(65 + i % 3), i * 1.25,
                           date '2024-02-29' + i, left('山田 and more', i % 12)), '')))
FROM (VALUES ('fixed_lines', '{}'), ('fixed_characters', '{"position_unit": "characters"}'))
         seeds (name, options), generate_series(1, 6) i
GROUP BY name, options;

-- Format fixed, by a copybook

SELECT $$
000100* Every kind of item.
000200 01  ACCOUNT.
           05  ID          PIC 9(4) COMP.
           05  KIND        PIC X.
               88  IS-OPEN VALUE 'A' 'B'.
           05  BODY        PIC X(6).
           05  FIGURES REDEFINES BODY.
               10  ZONED   PIC S9(4)V99.
           05  PACKED      PIC S9(5)V99 USAGE IS COMP-3.
           05  HUGE        PIC S9(20) BINARY.
           05  SCALED      PIC 99PPP.
           05  APART       PIC S999 SIGN LEADING SEPARATE.
           05  EDITED      PIC $$ || '$$,$$9.99CR' || $$ BLANK WHEN ZERO.
           05  SINGLE      COMP-1.
           05  WIDE        COMP-2.
           05  WIDE-NAME   PIC N(2).
           05  FILLER      PIC X VALUE SPACE.
           05  GRID OCCURS 2 TIMES INDEXED BY I.
               10  CELL    PIC S9 COMP-3 OCCURS 2.
           05  HOW-MANY    PIC 9.
           05  LINE-ITEM OCCURS 0 TO 3 DEPENDING ON HOW-MANY.
               10  CODE    PIC XX.
               10  AMOUNT  PIC S9(4) COMP-5.
           05  TAIL        PIC X(3).
$$ AS copybook,
       $$id integer, kind text, body text OPTIONS (condition 'kind = ''A'''),
         zoned numeric OPTIONS (condition 'kind IN (''B'', ''C'') AND id <> 7'),
         packed numeric(7, 2), huge numeric, scaled integer, apart smallint, edited numeric,
         single float8, wide float8, wide_name text, cell integer[], how_many text,
         code text[], amount bigint[], tail bytea$$ AS columns \gset

CREATE TABLE records AS
SELECT i, number(i, 2, 'big') || kinds[i % 3 + 1] || middle || set_byte('x', 0, 240 + i % 4)
          || substr(items, 1, 4 * (i % 4)) || hex('c5d5c4') AS record
FROM generate_series(1, 4) i,
     (SELECT ARRAY[ebcdic('A'), ebcdic('B'), ebcdic('C')],
             ebcdic('12345N') || hex('1234567d 0000123456789abcde') || ebcdic('12-123$1,234.50CR')
             || hex('41180000 c276a00000000000 5c710020 40 1c2d3c4f'),
             hex('c1c20001 7fe0ffff 40402710')) parts (kinds, middle, items);

SELECT string_agg(substr(record || hex(repeat('40', 12)), 1, longest), '' ORDER BY i) AS padded,
       string_agg(number(length(record) + 4, 2, 'big') || hex('0000') || record, '' ORDER BY i)
           AS with_rdw
FROM records, (SELECT max(length(record)) FROM records) lengths (longest) \gset

SELECT write_file(path_of('account.cpy'), utf8(:'copybook'));

SELECT add_reader('fixed', name, :'columns',
                  options::jsonb || jsonb_build_object('copybook', path_of('account.cpy')), data)
FROM (VALUES ('copybook_fixed', '{}', :'padded'::bytea),
             ('copybook_rdw', '{"record_format": "rdw", "record_condition": "kind <> ''C''"}',
              :'with_rdw')) seeds (name, options, data);

-- Copybooks and options themselves

SELECT add_variant('layouts', 'copybook', 'check_copybook',
                   jsonb_build_object('options', '{"record_format": "rdw"}'::jsonb,
                                      'input', :'with_rdw'::text),
                   utf8(:'copybook'), utf8(E'01 R.\n 05 A PIC S9(3)V9 COMP SYNC.\n 05 B PIC X(2).\n'));

SELECT add_variant('layouts', 'options_' || name, 'check_options',
                   jsonb_build_object('table', name || '_loaded', 'input', seeds[1], 'options', options),
                   VARIADIC edits_of(options))
FROM variants JOIN (VALUES
    ('csv_strings', '{"format": "csv", "header": false, "delimiter": ",", "quote": "\"", "null": "",
                      "encoding": "UTF8", "column_options": {"id": {"thousands": ","}}}'::jsonb),
    ('fixed_lines', $${"fields": "4, 1, 9, 10, 3-20, 25-36", "record_condition": "kind <> 'C'",
                      "column_options": {"amount": {"condition": "kind IN ('A', 'B') AND id <> '7'"}}}$$),
    ('hirdb_fixed', '{"format": "hirdb", "framing": "sentinel", "encoding": "SJIS", "column_options":
                      {"national": {"type": "NCHAR(2)"}, "amount": {"type": "DECIMAL(5,2)"}}}'))
    o (name, options) USING (name)
ORDER BY name;

-- A file as a spreadsheet saves it, with and without options for its spellings

SELECT utf8(E'Stock;;;;;;\n;;;;;;\nID; Amount; Day; Stamp; Days; Words;\n' ||
            string_agg(format(E'%s; 1.%s,5; %s.02.2024; %3$s.02.2024 9:05:06.5; '
                              '{%3$s.02.2024}; "a;b";\n', id, 100 + id, 13 + id % 15), ''))
       AS sheet
FROM sample \gset

SELECT add_reader('survey', name,
                  'id int, amount numeric, day date, stamp timestamptz, days date[], words text',
                  options, :'sheet')
FROM (VALUES ('ordinary', '{}'::jsonb),
             ('ordinary_masks', '{"decimal": ",", "date_format": "DD.MM.YYYY", "time_zone": "Europe/Berlin",
                                  "timestamp_format": "DD.MM.YYYY HH24:MI:SS.FF"}')) r (name, options);

SELECT add_reader('survey', 'ordinary_strings', 'id integer, words text', '{}',
                  utf8(E'sep=|\nwords|id\na|1\n"b|"|2\n')),
       add_variant('survey', 'describe', 'check_describe', '{}', :'sheet', :'csv',
                   utf8(E'a\tb\n1\tx\n'));
