-- What the other files use.  Their inputs go in a folder of the data directory,
-- which the server can write, and which keeps the paths in messages short.
CREATE EXTENSION pg_haul;
CREATE EXTENSION amcheck;
CREATE EXTENSION pageinspect;

COPY (SELECT WHERE false) TO PROGRAM 'rm -rf haul && mkdir haul';

CREATE FUNCTION full_path(name text) RETURNS text LANGUAGE sql SECURITY DEFINER
RETURN current_setting('data_directory') || '/haul/' || name;

-- Writes a file, and returns its relative path.
CREATE FUNCTION put_bytes(name text, content bytea) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    object oid := lo_from_bytea(0, content);
BEGIN
    PERFORM lo_export(object, full_path(name)), lo_unlink(object);
    RETURN 'haul/' || name;
END $$;

CREATE FUNCTION put(content text, name text DEFAULT 'in.csv') RETURNS text LANGUAGE sql
RETURN put_bytes(name, convert_to(content, 'UTF8'));

-- Writes a query's rows as COPY does.
CREATE FUNCTION put_query(query text, name text DEFAULT 'in.csv',
                          options text DEFAULT 'FORMAT csv') RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET DateStyle = ISO AS $$
BEGIN
    EXECUTE format('COPY (%s) TO %L (%s)', query, full_path(name), options);
    RETURN 'haul/' || name;
END $$;

CREATE PROCEDURE shell(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L', 'cd haul && ' || command);
END $$;

-- A load's result, less what changes from run to run.
CREATE FUNCTION counts(r haul.load_result) RETURNS text LANGUAGE sql
RETURN format('%s: %s read, %s loaded, %s rejected, %s filtered', r.writer, r.rows_read,
              r.rows_loaded, r.rows_rejected, r.rows_filtered)
       || coalesce(' (' || r.note || ')', '');

-- How a statement fails: SQLSTATE, message, and the place in the input.
CREATE FUNCTION failure(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    context text;
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    RETURN replace(SQLSTATE || ' ' || SQLERRM, full_path(''), 'haul/')
           || coalesce(' @ ' || substring(context FROM 'pg_haul load of ([^\n]*)'), '');
END $$;

-- A table's rows in stored order.
CREATE FUNCTION rows_of(t regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT string_agg(to_json(array(SELECT json_each_text.value
                                                    FROM json_each_text(to_json(t))))::text,
                                      '' '' ORDER BY tableoid::regclass::text, ctid)
                    FROM %s t', t) INTO result;
    RETURN result;
END $$;

-- How many rows one table has and the other has not.
CREATE FUNCTION rows_differing(a text, b text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (
                        (SELECT t::text FROM %1$s t EXCEPT ALL SELECT t::text FROM %2$s t)
                        UNION ALL
                        (SELECT t::text FROM %2$s t EXCEPT ALL SELECT t::text FROM %1$s t)) d',
                   a, b) INTO result;
    RETURN result;
END $$;

-- A table's tuples byte for byte, with their places but not their transactions.  The flags
-- left out are those that say whether the inserting one has ended.
CREATE FUNCTION tuples_of(t regclass)
RETURNS TABLE (block int, item int, length int, flags int, columns int, nulls text, data bytea)
LANGUAGE sql AS $$
    SELECT block, lp, lp_len, t_infomask & ~x'0300'::int, t_infomask2, t_bits, t_data
    FROM generate_series(0, (pg_relation_size(t) / current_setting('block_size')::int)::int - 1) block,
         heap_page_items(get_raw_page(t::text, block))
$$;

CREATE FUNCTION tuples_differing(a regclass, b regclass) RETURNS bigint LANGUAGE sql
RETURN (SELECT count(*) FROM tuples_of(a) x FULL JOIN tuples_of(b) y USING (block, item)
        WHERE x IS DISTINCT FROM y);

-- The same wherever the tuples are; long rows may be placed out of turn.
CREATE FUNCTION contents_differing(a regclass, b regclass) RETURNS bigint LANGUAGE sql
RETURN rows_differing(format('(SELECT length, flags, columns, nulls, data FROM tuples_of(%L))', a),
                      format('(SELECT length, flags, columns, nulls, data FROM tuples_of(%L))', b));

CREATE VIEW last_rejects AS
SELECT file, line, column_name, sqlstate, replace(replace(encode(record, 'escape'), E'\n', '\n'), E'\r', '\r') AS record
FROM haul.rejects
WHERE run_id = (SELECT max(run_id) FROM haul.rejects)
ORDER BY reject_number;

-- Makes helpers start, and get a share of the work, however small the input.
CREATE PROCEDURE use_helpers() LANGUAGE sql AS $$
    SET pg_haul.min_parallel_input = 0;
    SET pg_haul.chunk_size = '4kB';
$$;

-- The rows that a B-tree's leaves point to.
CREATE FUNCTION entries_of(i regclass) RETURNS bigint LANGUAGE sql
RETURN (SELECT coalesce(sum(coalesce(cardinality(tids), 1)), 0)
        FROM generate_series(1, (pg_relation_size(i) / current_setting('block_size')::int)::int - 1) block,
             bt_page_items(get_raw_page(i::text, block))
        WHERE (SELECT type IN ('l', 'r') AND btpo_level = 0 FROM bt_page_stats(i::text, block))
          AND dead IS NOT NULL);

-- Has amcheck go through a table's B-trees, and counts the indexes that are in use.
CREATE FUNCTION checked(t regclass) RETURNS text LANGUAGE sql
RETURN (SELECT format('%s of %s indexes in use', count(*) FILTER (WHERE indisvalid), count(*))
               || coalesce(string_agg(CASE WHEN indisvalid AND amname = 'btree'
                                           THEN bt_index_parent_check(indexrelid, true)::text END, ''), '')
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
        WHERE relkind = 'i' AND (indrelid = t OR indrelid IN (SELECT relid FROM pg_partition_tree(t))));

-- A failure's detail, and the line that it is blamed on.
CREATE FUNCTION failure_detail(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    context text;
    detail text;
BEGIN
    EXECUTE statement;
    RETURN 'no error';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT, detail = PG_EXCEPTION_DETAIL;
    RETURN SQLSTATE || ' ' || detail || coalesce(' @ ' || substring(context FROM 'pg_haul load of [^\n]*(line \d+)'), '');
END $$;

-- A seeded number below a limit.
CREATE FUNCTION pick(i int, salt int, choices int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN (hashint4extended(i, salt) & 2147483647) % choices;

-- A trigger that changes nothing, and needs the SQL writer.
CREATE FUNCTION keep_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT NEW); END';

-- What a statement returns, or how and where it fails.
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE statement INTO result;
    RETURN result;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS result = PG_EXCEPTION_CONTEXT;
    RETURN SQLSTATE || ' ' || SQLERRM
           || coalesce(' @ ' || substring(result FROM '(?:pg_haul \w+ of|copybook) ([^\n]*)'), '');
END $$;

-- A file's rows or its error: once if a query and a load agree, and else from each.
CREATE FUNCTION read_both(columns text, options text, content bytea) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    path text := put_bytes('in', content);
    scanned text;
    loaded text;
BEGIN
    EXECUTE format('CREATE FOREIGN TABLE in_file (%s) SERVER haul_files OPTIONS (filename %L, %s)',
                   columns, path, options);
    CREATE TABLE in_table (LIKE in_file);
    scanned := outcome('SELECT string_agg(in_file::text, '' '') FROM in_file');
    loaded := outcome(format('SELECT NULL FROM haul.load(''in_table'', %L, layout => ''in_file'')', path));
    loaded := coalesce(loaded, (SELECT string_agg(in_table::text, ' ') FROM in_table));
    DROP TABLE in_table;
    DROP FOREIGN TABLE in_file;
    RETURN CASE WHEN scanned IS NOT DISTINCT FROM loaded THEN scanned
                ELSE format('query: %s; load: %s', scanned, loaded) END;
END $$;

CREATE FUNCTION hex(digits text) RETURNS bytea LANGUAGE sql
RETURN decode(translate(digits, '|', ' '), 'hex');

CREATE FUNCTION bytes_of(name text) RETURNS bytea LANGUAGE sql
RETURN pg_read_binary_file(full_path(name));

-- The names in a folder, hidden ones too.
CREATE FUNCTION listing(folder text) RETURNS text LANGUAGE sql
RETURN (SELECT string_agg(name, ' ' ORDER BY name COLLATE "C") FROM pg_ls_dir(full_path(folder)) name);

-- Extracts over any earlier file, and returns the name to load it by.
CREATE FUNCTION put_extract(source text, name text, options jsonb DEFAULT NULL) RETURNS text
LANGUAGE sql AS $$
    SELECT 'haul/' || name FROM haul.extract(source, full_path(name), workers => 3,
                                             if_exists => 'overwrite', options => options)
$$;

-- Seeded rows of many types, with the values that are hardest to write.
CREATE TYPE feeling AS ENUM ('sad', 'so, "so"', 'übel');
CREATE TYPE spot AS (x float8, label text, day date);
CREATE DOMAIN small_count AS int CHECK (VALUE >= 0);
CREATE FUNCTION one_of(i int, salt int, choices anyarray) RETURNS anyelement LANGUAGE sql IMMUTABLE
AS 'SELECT choices[1 + pick(i, salt, cardinality(choices))]';
CREATE FUNCTION odd_text(i int, salt int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT coalesce(string_agg(one_of(i, salt + n, ARRAY['a', 'Zq', 'the quick brown fox', ' ', ',', ';', '|', '"', '''',
                                   '\', '\.', '\N', 'NULL', E'\n', E'\r', E'\t', E'\b', '{', '}', '(', '=', '7',
                                   'é', '表', 'ポ', '😀', U&'\FEFF']), ''), '')
        FROM generate_series(1, pick(i, salt, 7)) n);
CREATE VIEW assorted AS
SELECT i AS id, odd_text(i, 100) AS words,
       one_of(i, 1, ARRAY[NULL, 0, -32768, 32767, pick(i, 2, 999)]::int2[]) AS small,
       one_of(i, 3, ARRAY[NULL, -2147483648, 2147483647, hashint4(i) >> i % 32]) AS usual,
       one_of(i, 4, ARRAY[NULL, -9223372036854775808, 9223372036854775807, hashint4extended(i, 0) >> i % 64]) AS big,
       one_of(i, 5, '{NULL,NaN,Infinity,-Infinity,-0,3.4028235e38,1e-45,1e6,123456}'::real[] || (hashint4(i) / 7e3)::real) AS single,
       one_of(i, 6, '{NULL,NaN,Infinity,-Infinity,-0,1.7976931348623157e308,5e-324,1e15,0.0001}'::float8[]
                    || hashint4extended(i, 1) * 10::float8 ^ (pick(i, 7, 80) - 50)) AS double,
       one_of(i, 8, '{NULL,NaN,Infinity,0,0.000,1e300,1e-80,10000,-0.5}'::numeric[]
                    || round(hashint4extended(i, 2) * 10.0 ^ (pick(i, 9, 40) - 30), pick(i, 10, 20))) AS exact,
       one_of(i, 11, ARRAY[NULL, 0, hashint4(i) * 0.001])::numeric(12, 3) AS amount,
       one_of(i, 12, '{NULL,t,f}'::bool[]) AS flag,
       one_of(i, 13, '{NULL,infinity,-infinity,0001-01-01,0044-03-15 BC,12345-06-07}'::date[] || date '1900-01-01' + pick(i, 14, 80000)) AS day,
       one_of(i, 15, '{NULL,24:00,00:00}'::time[] || time '00:00' + pick(i, 16, 86400000) * interval '1.001 ms') AS clock,
       one_of(i, 17, '{NULL,infinity,0044-03-15 10:00 BC}'::timestamp[] || timestamp '1800-01-01' + pick(i, 18, 2000000000) * interval '4.3215 s') AS moment,
       one_of(i, 19, '{NULL,-infinity,2021-11-07 05:30Z,2021-11-07 06:30Z}'::timestamptz[]
                     || to_timestamp(hashint4(i) * 2.001)) AS instant,
       one_of(i, 20, '{NULL,0,-1 year +2 days -3 s}'::interval[] || hashint4(i) * interval '1.7 s') AS span,
       one_of(i, 21, ARRAY[NULL, md5(i::text)::uuid]) AS token,
       one_of(i, 22, ARRAY[NULL, '', convert_to(odd_text(i, 200), 'UTF8') || '\x00ff']) AS bytes,
       one_of(i, 23, ARRAY[NULL, odd_text(i, 300)])::char(12) AS padded,
       one_of(i, 24, ARRAY[NULL, 'null', '[]', jsonb_build_object(odd_text(i, 400), ARRAY[i / 8.0, NULL], 'k', odd_text(i, 500))]) AS document,
       one_of(i, 25, ARRAY[NULL, '{}', '[0:1]={1,2}', '{{1,NULL},{3,4}}', ARRAY[i, -i]::text])::int[] AS numbers,
       CASE WHEN i % 9 > 0 THEN ARRAY[odd_text(i, 600), NULL, odd_text(i, 700)] END AS phrases,
       one_of(i, 26, enum_range(NULL::feeling) || NULL::feeling) AS mood,
       CASE WHEN i % 7 > 0 THEN (i / 3::float8, odd_text(i, 800), date '2027-01-04')::spot END AS place,
       nullif(i % 5, 4)::small_count AS counted,
       one_of(i, 27, '{NULL,10.0.0.1,::1/64}'::inet[]) AS address,
       CASE WHEN i % 3 > 0 THEN daterange('2020-02-03', date '2020-02-03' + i % 40) END AS period,
       CASE WHEN i % 400 = 0 THEN repeat(odd_text(i, 900) || md5(i::text), 1200) END AS long
FROM generate_series(1, 2000) i;

-- The last run of a job, and its steps.
CREATE FUNCTION last_runs() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' | ', coalesce(step, 'job'), target, status, rows_loaded, sqlstate,
                     replace(note, full_path(''), 'haul/'))
    FROM haul.runs
    WHERE (SELECT max(run_id) FROM haul.runs WHERE kind = 'job') IN (run_id, parent_id)
    ORDER BY kind <> 'job', step, target
$$;
