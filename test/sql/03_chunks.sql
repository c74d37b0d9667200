-- Where chunks end, and how many processes there are, must make no difference.
\pset format unaligned
\pset tuples_only on
SET pg_haul.min_parallel_input = 0;
CREATE TABLE t (id int, v text);

-- The rows in stored order, and the rejects with their lines.
CREATE FUNCTION outcome(file text, options jsonb, workers int, chunk_size int) RETURNS text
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
    SELECT DISTINCT outcome(file, options, workers, chunk_size)
    FROM put_bytes('in.csv', content) file, generate_series(1, length(content) + 1) chunk_size,
         unnest('{1,3}'::int[]) workers
$$;
CREATE FUNCTION twice(text) RETURNS bytea LANGUAGE sql RETURN convert_to(repeat($1, 2), 'UTF8');

SELECT sweep(twice(E'1,"a\n2,b\n"\n3,c\n'));
SELECT sweep(twice(E'1,5" nail\n2,3" nail\n'));
SELECT sweep(twice(E'1,"""\r\n"""\r\nx,y\r\n\r\n2,"a"b\r\n3,é\r\n'));
SELECT sweep(twice(E'1,"a\rb"\rx,y\r2,c\r'));
SELECT sweep(twice(E'1¦©\n2¦"¦\n"\n'), '{"delimiter": "¦"}');
SELECT sweep(twice(E'2~~!a~b\n3~~!"~\n"\n4~~~!"\n'), '{"delimiter": "~~!"}');
SELECT sweep(twice(E'1,"\\"\n\\\\"\n2,\\\n'), '{"escape": "\\"}');
SELECT sweep(twice(E'1\ta\\\nb\\\\\n2\t\\N\nx\ty\n') || '\x5c2e0a0a', '{"format": "text"}');
SELECT sweep('\x317c22955c220a327c837c220a337c830a347c22837c0a220a',
             '{"encoding": "sjis", "delimiter": "|", "escape": "\\"}');
SELECT sweep('\xefbbbf' || convert_to(E'title\r\n\r\nid,v\n1,a\n2,b\n3,c', 'UTF8'), '{"skip": 1}');
SELECT sweep(convert_to(E'1,a\n2,' || repeat('x', 30), 'UTF8'));

-- Random noise made of the bytes that matter.  With a delimiter of two bytes,
-- which no vector code knows, the byte-by-byte splitter gives the answer.
CREATE FUNCTION noise(pieces text[]) RETURNS text LANGUAGE sql
RETURN (SELECT E'0,0\n' || string_agg(pieces[1 + floor(random() * cardinality(pieces))::int], '')
               || E'\n"\n,"\n1,end' FROM generate_series(1, 600));
CREATE FUNCTION disagreements(content text, options jsonb) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    expected text;
    count bigint := 0;
    avx2 boolean;
BEGIN
    BEGIN
        expected := replace(outcome(put(replace(content, ',', '<>')), options || '{"delimiter": "<>"}', 1, 262144),
                            '<>', ',');
    EXCEPTION WHEN bad_copy_file_format THEN
        RETURN NULL; -- a quote that is never closed
    END;
    PERFORM put(content);
    FOREACH avx2 IN ARRAY '{t,f}'::boolean[] LOOP
        PERFORM set_config('pg_haul.enable_avx2', avx2::text, true);
        count := count + (SELECT count(*) FROM unnest('{262144,200,67}'::int[]) size
                          WHERE outcome('haul/in.csv', options || '{"delimiter": ","}', 1, size) <> expected);
    END LOOP;
    RETURN count;
END $$;
SELECT setseed(0.25);
SELECT count(d) > 10, sum(d)
FROM (VALUES ('{}'::jsonb), ('{"escape": "\\"}'), ('{"format": "text"}')) AS dialect (options),
     generate_series(1, 25) i,
     disagreements(noise(ARRAY[E'\n1,', E'\n2,"', E'"\n3,', E'\r\n4,', E'\n5,"a,b"\n', '""', 'é', 'abc',
                               'some longer text', i::text] ||
                         CASE WHEN i % 2 = 0 THEN ARRAY['"', ',', E'\r', E'\n', '\'] END), options) d
GROUP BY options ORDER BY options::text;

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
