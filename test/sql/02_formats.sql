\pset format unaligned
\pset tuples_only on
CREATE TABLE t (id int, v text);
CREATE TABLE one (v text);

-- The rows that these bytes load as, or the error.
CREATE FUNCTION reads_as(content bytea, options jsonb DEFAULT '{}', target text DEFAULT 't')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text := failure(format($s$SELECT haul.load(%L, %L, 'replace', min_rows => 0, options => %L)$s$,
                                   target, put_bytes('in.csv', content), options));
BEGIN
    RETURN CASE outcome WHEN 'no error' THEN coalesce(rows_of(target), 'no rows') ELSE outcome END;
END $$;
CREATE FUNCTION utf8(text) RETURNS bytea LANGUAGE sql RETURN convert_to($1, 'UTF8');

-- Quotes
SELECT reads_as(utf8(E'1,"a\n2,b\n"\n3,c\n'));
SELECT reads_as(utf8(E'1,5" nail\n2,3" nail\n'));
SELECT reads_as(utf8(E'"1","say ""hi"", twice"\n2,""\n3,\n4,""""\n5, "a"\n'));
SELECT reads_as(utf8(E'1,\'a\\\'b\\\\c\\d\'\n2,"x"\n'), $${"quote": "'", "escape": "\\"}$$);
SELECT reads_as(utf8(E'1,"a"b\n'));
SELECT reads_as(utf8(E'1,a\n2,"open\n3,c\n'));

-- Line ends, which stay as they are within quotes
SELECT reads_as(utf8(E'1,a\r\n2,"b\r\nc"\n3,"d"\r\n4,\r\n5,e'));
SELECT reads_as(utf8(E'1,a\r2,"b\rc"\r3,d\r'));
SELECT reads_as(utf8(E'1,a\n2,b\r'));
SELECT reads_as(utf8(E'1,a\n2,b\rc\n'));
SELECT reads_as(utf8(E'1,a\r2,b\n'));

-- Blank lines are rows only where a record has one field.
SELECT counts(r) FROM haul.load('t', put(E'\n\r\nid,v\n1,a\n  \n\r\n2,b\n\n'), 'replace') r;
SELECT reads_as(utf8(E'\na\n\nb\n'), target => 'one');

-- A byte order mark counts only at the start.
SELECT reads_as('\xefbbbf312c610a322cefbbbf620a') = E'["1","a"] ["2","\uFEFFb"]';
SELECT reads_as('\xefbbbf' || utf8(E'"v",id\na,1\n'));
SELECT reads_as('\xefbbbf');
SELECT reads_as('\xefbbbf312c610a', '{"encoding": "latin1"}');
SELECT reads_as('\xfffe31002c0061000a00');

-- Delimiters
SELECT reads_as(utf8(E'1¦©\n'), '{"delimiter": "¦"}');
SELECT reads_as(utf8(E'2~~!a~b\n3~~!"~~!"\n4~~!~~\n'), '{"delimiter": "~~!"}');
SELECT reads_as('\x31a6e90a', '{"delimiter": "¦", "encoding": "latin1"}');
SELECT haul.load('t', put(E'1;a\n'), options => '{"delimiter": ","}');
SELECT haul.load('t', put(E'id\tv\n1\ta\n'), options => '{"header": true, "delimiter": ","}');
SELECT haul.load('t', put(E'1,a,b\n'));
SELECT haul.load('t', put(E'1\n'));
SELECT haul.load('t', put(E'Sales,\n1,a\n'));
SELECT haul.load('t', put(E'id,,v\n1,,a\n'));

-- \. ends format text only at the very end, and is plain data in a CSV file.
SELECT reads_as(utf8(E'a\n\\.\nb\n\\.\n'), target => 'one');
SELECT reads_as(utf8(E'1\ta\n\\.\n\n\n'), '{"format": "text"}');
SELECT reads_as(utf8(E'\\.\n'), '{"format": "text"}');
SELECT reads_as(utf8(E'a\n\\.\nb\n'), '{"format": "text"}', 'one');

-- Escapes in format text
SELECT reads_as(utf8(E'1\t\\N\n2\t\\\\N\n3\t\n4\t"a\\tb\\nc\\\\\n5\t\\101\\x42\\x\\q\\303\\251\n6\ta\\\tb\\\nc\n'),
                '{"format": "text"}');
SELECT reads_as(utf8(E'1\ta\\000b\n'), '{"format": "text"}');
SELECT reads_as(utf8(E'1\t\\xff\n'), '{"format": "text"}');

-- NULL, default and empty values
ALTER TABLE t ALTER v SET DEFAULT 'usual';
SELECT reads_as(utf8(E'1,NA\n2,"NA"\n3,\n4,""\n'), options) FROM unnest('{
    "{\"null\": \"NA\"}",
    "{\"null\": \"NA\", \"force_null\": [\"v\"]}",
    "{\"null\": \"NA\", \"force_not_null\": \"v\"}",
    "{\"force_null\": true, \"force_not_null\": \"*\"}",
    "{\"default\": \"NA\"}",
    "{\"empty\": \"null\"}",
    "{\"empty\": \"reject\"}",
    "{\"column_options\": {\"id\": {\"null\": 3}, \"v\": {\"null\": \"NA\", \"empty\": \"null\"}}}"
    }'::jsonb[]) options;

-- Lines to skip need not be well-formed, and still count in line numbers.
SELECT reads_as(utf8(E'"Sales, 5\n\nv,id\na,1\n'), '{"skip": 1}');
SELECT reads_as(utf8(E'title\r\nid,v\r\n1,"a\r\nb"\r\nx,c\r\n'), '{"skip": 1}');
SELECT reads_as(utf8(E'1,a\n'), '{"skip": 5}');

-- Bytes that are not text
SELECT haul.load('t', put_bytes('in.csv', '\x312c6100620a'));
SELECT haul.load('t', put_bytes('in.csv', '\x312c636166e90a'));
SELECT reads_as('\x312c810a', '{"encoding": "win1252"}');
SELECT reads_as('\x312c830a322c620a', '{"encoding": "sjis", "delimiter": ","}');

-- The second byte of a Shift JIS character can be a backslash or a bar.
SELECT reads_as('\x312c22955c220a', '{"encoding": "sjis", "escape": "\\"}');
SELECT reads_as('\x327c837c0a', '{"encoding": "sjis", "delimiter": "|"}');
SELECT reads_as('\x3309955c0a3409955c5c6e0a', '{"encoding": "sjis", "format": "text"}');

-- As for COPY, the encoding is the client's unless stated.
SET client_encoding = 'latin1';
SELECT reads_as('\x312ce90a') = E'["1","\u00e9"]';
RESET client_encoding;

-- Every encoding that the server converts, with characters from all over it.
CREATE FUNCTION survives(sample text, encoding name) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN convert_from(convert_to($1, encoding), encoding) = $1;
EXCEPTION WHEN data_exception THEN
    RETURN false;
END $$;
CREATE TABLE expected (id int, v text);
CREATE FUNCTION differences_in(encoding name) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint := 0;
    format text;
BEGIN
    TRUNCATE expected;
    INSERT INTO expected
    SELECT code, chr(code) || repeat('|"', code % 2) || chr(code)
    FROM (SELECT generate_series(160, 1700, 3) UNION ALL SELECT generate_series(3585, 3630)
          UNION ALL SELECT generate_series(12353, 12540) UNION ALL SELECT generate_series(19968, 21000)
          UNION ALL SELECT generate_series(44032, 44200)) AS codes (code)
    WHERE survives(chr(code), encoding);
    ASSERT FOUND;

    FOREACH format IN ARRAY '{csv,text}'::text[] LOOP
        PERFORM haul.load('t', put_query('TABLE expected', options =>
                                         format('FORMAT %s, DELIMITER ''|'', ENCODING %L', format, encoding)),
                          'replace',
                          options => jsonb_build_object('format', format, 'delimiter', '|', 'encoding', encoding));
        total := total + rows_differing('t', 'expected');
    END LOOP;
    RETURN total;
END $$;
SELECT count(*) > 35, sum(differences_in(pg_encoding_to_char(conforencoding)))
FROM pg_conversion WHERE contoencoding = pg_char_to_encoding('UTF8') AND condefault;

-- Options
SELECT haul.load('t', 'haul/in.csv', options => '{"delimeter": ";"}');
SELECT haul.load('t', 'haul/in.csv', options => '{"on_error": "ignore"}');
SELECT haul.load('t', 'haul/in.csv', options => '{"format": "xml"}');
SELECT haul.load('t', 'haul/in.csv', options => '{"force_null": ["vv"]}');
SELECT reads_as('', options::jsonb) FROM unnest(ARRAY[
    '[]', '{"null": null}', '{"skip": -1}', '{"encoding": "morse"}', '{"header": "maybe"}',
    '{"delimiter": ""}', '{"delimiter": "\n"}', '{"delimiter": "\""}', '{"quote": "<>"}',
    '{"null": "a,b"}', '{"null": "x", "default": "x"}', '{"format": "text", "quote": "\""}',
    '{"format": "text", "delimiter": "n"}', '{"format": "text", "force_null": true}',
    '{"column_options": 1}', '{"column_options": {"v": 1}}',
    '{"column_options": {"v": {"quote": "x"}}}', '{"column_options": {"v": {"empty": "x"}}}',
    '{"delimiter": "=================================="}']) options;

DROP TABLE t, one, expected;
