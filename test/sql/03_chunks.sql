-- Where chunks end, and how many processes there are, must make no difference.
\pset format unaligned
\pset tuples_only on
SET pg_haul.min_parallel_input = 0;
SET client_min_messages = warning;
CREATE TABLE t (id int, v text);

-- The rows in stored order, and the rejects with their lines.
CREATE FUNCTION load_outcome(file text, options jsonb, workers int, chunk_size int) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result;
BEGIN
    PERFORM set_config('pg_haul.chunk_size', chunk_size::text, true);
    result := haul.load('t', file, 'replace', workers, max_rejects => -1, min_rows => 0,
                        options => options);
    ASSERT result.workers = workers;
    ASSERT result.rows_read = result.rows_loaded + result.rows_rejected + result.rows_filtered;
    RETURN concat(rows_of('t'),
                  (SELECT string_agg(format(' %s:%s', line, to_json(encode(record, 'escape'))),
                                     '' ORDER BY reject_number)
                   FROM haul.rejects WHERE run_id = result.run_id));
END $$;

-- The distinct outcomes with a chunk edge at every offset: there should be one.
CREATE FUNCTION sweep(content bytea, options jsonb DEFAULT '{}') RETURNS SETOF text
LANGUAGE sql AS $$
    SELECT DISTINCT load_outcome(file, options, workers, chunk_size)
    FROM put_bytes('in.csv', content) file, generate_series(1, length(content) + 1) chunk_size,
         unnest('{1,3}'::int[]) workers
$$;
CREATE FUNCTION twice(text) RETURNS bytea LANGUAGE sql RETURN convert_to(repeat($1, 2), 'UTF8');

SELECT sweep(twice(E'1,"a\n2,b\n"\n3,c\n'));
SELECT sweep(twice(E'1,5" nail\n2,3" nail\n'));
SELECT sweep(twice(E'1,"""\r\n"""\r\nx,y\r\n\r\n2,"a"b\r\n3,é\r\n'));
SELECT sweep(twice(E'1,"a\rb"\rx,y\r2,c\r'));
SELECT sweep(twice(E'1¦©\n2¦"¦\n"\n'), '{"delimiter": "¦"}');
SELECT sweep(twice(E'2~~!a~b\n3~~!"~\n"\n4~~~!x\n'), '{"delimiter": "~~!"}');
SELECT sweep(twice(E'1,"\\"\n\\\\"\n2,\\\n'), '{"escape": "\\"}');
SELECT sweep(twice(E'1\ta\\\nb\\\\\n2\t\\N\nx\ty\n') || '\x5c2e0a0a', '{"format": "text"}');
SELECT sweep('\x317c22955c220a327c837c220a337c830a347c22837c0a220a',
             '{"encoding": "sjis", "delimiter": "|", "escape": "\\"}');
SELECT sweep('\xefbbbf' || convert_to(E'title\r\n\r\nid,v\n1,a\n2,b\n3,c', 'UTF8'), '{"skip": 1}');
SELECT sweep(convert_to(E'1,a\n2,' || repeat('x', 30), 'UTF8'));

-- Random records, good and bad, made of the bytes that matter.  With a delimiter
-- of two bytes, which no vector code knows, the byte-by-byte splitter gives the answer.
CREATE FUNCTION noise(VARIADIC pieces text[]) RETURNS text LANGUAGE sql
RETURN (SELECT coalesce(string_agg(pieces[1 + floor(random() * cardinality(pieces))::int], ''), '')
        FROM generate_series(1, floor(random() * 9)::int));
CREATE FUNCTION noisy_record(id int, escaped_quote text) RETURNS text LANGUAGE sql
RETURN CASE floor(random() * 12)
           WHEN 0 THEN id || ',x' || noise('"', E'\r', '\', '\\', 'é', 'some longer text')
           WHEN 1 THEN id || ',"' || noise('a', ',') || '"x' || noise('"', ',a')
           WHEN 2 THEN noise('a', ',')
           WHEN 3 THEN id || ',' || noise('\N', 'abc', 'é')
           ELSE id || ',"' || noise(escaped_quote, ',', E'\n', E'\r\n', 'é', '\\', 'some longer text') || '"'
       END || CASE WHEN random() < 0.3 THEN E'\r\n' ELSE E'\n' END;
CREATE FUNCTION disagreements(content text, options jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    expected text := replace(load_outcome(put(replace(content, ',', '<>')), options || '{"delimiter": "<>"}', 1, 262144),
                             '<>', ',');
    count bigint := 0;
    avx2 boolean;
BEGIN
    PERFORM put(content);
    FOREACH avx2 IN ARRAY '{t,f}'::boolean[] LOOP
        PERFORM set_config('pg_haul.enable_avx2', avx2::text, true);
        count := count + (SELECT count(*) FROM unnest('{262144,200,67}'::int[]) size
                          WHERE load_outcome('haul/in.csv', options || '{"delimiter": ","}', 1, size) <> expected);
    END LOOP;
    RETURN count;
END $$;
SELECT setseed(0.25);
SELECT disagreements((SELECT E'0,0\n' || string_agg(noisy_record(i, escaped_quote), '') FROM generate_series(1, 3000) i),
                     options)
FROM (VALUES ('{}'::jsonb, '""'), ('{"escape": "\\"}', '\"'), ('{"format": "text"}', '\n'))
     AS dialect (options, escaped_quote);

-- Whatever COPY writes comes back the same.
CREATE TABLE expected AS
SELECT i AS id, nullif((SELECT string_agg(substr(E'ab ,,""\\\\\n\r\t.N€', 1 + floor(random() * 15)::int, 1), '')
                        FROM generate_series(0, floor(random() * (i % 150))::int)), 'a') AS v
FROM generate_series(1, 5000) i;
SET pg_haul.chunk_size = 1000;
CREATE FUNCTION round_trip(copy_options text, options jsonb) RETURNS bigint LANGUAGE sql AS $$
    SELECT haul.load('t', put_query('TABLE expected', options => copy_options), 'replace', 3,
                     options => options);
    SELECT contents_differing('t', 'expected');
$$;
SELECT round_trip('FORMAT csv', '{}'),
       round_trip('FORMAT csv, FORCE_QUOTE *, HEADER', '{}'),
       round_trip($$FORMAT csv, ESCAPE '\', NULL 'N'$$, '{"escape": "\\", "null": "N"}'),
       round_trip('FORMAT text', '{"format": "text"}'),
       round_trip($$FORMAT text, DELIMITER ','$$, '{"format": "text", "delimiter": ","}');
RESET pg_haul.chunk_size;

-- Records of several chunks, first, in the middle and last, with and without a line end.
CREATE FUNCTION lengths(content text, workers int) RETURNS text LANGUAGE sql AS $$
    SELECT haul.load('t', put(content), 'replace', workers);
    SELECT string_agg(id || ':' || length(v), ' ' ORDER BY id) FROM t;
$$;
SELECT lengths(format(E'1,%s\n2,a\n3,"%s"\n4,b\n5,%1$s%3$s', repeat('x', 800000), repeat(E'y\n', 1500000), ending),
               workers)
FROM unnest(ARRAY['', E'\n']) ending, unnest('{1,2}'::int[]) workers;

-- Past the limit, the error names the line on which the record starts.
SET pg_haul.max_record_size = '512kB';
SELECT put(E'1,"a\nb"\n2,"never closed\n' || repeat(E'3,c\n', 300000));
SELECT failure(format($$SELECT haul.load('t', 'haul/in.csv', workers => %s, max_rejects => -1)$$, workers))
FROM unnest('{1,2}'::int[]) workers;

-- Rows so much larger than their text that a chunk fills several batches.
CREATE TABLE padded (id int, v char(1000));
SELECT counts(r) FROM haul.load('padded', put_query('SELECT i, 0 FROM generate_series(1, 5000) i'), workers => 2) r;
SELECT count(*) FROM (SELECT id, row_number() OVER (ORDER BY ctid) FROM padded WHERE v = '0') p
WHERE id = row_number;

DROP TABLE t, expected, padded;

DROP FUNCTION round_trip;
