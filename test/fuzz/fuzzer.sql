-- Mutates a reader's seed file, and reads the result through the wrapper and haul.load.
-- Everything random comes from random(), which each case seeds anew.

CREATE EXTENSION pg_haul;

CREATE TABLE readers (
    name      text PRIMARY KEY,
    columns   text,             -- NULL: haul.describe gives them, for each case
    options   jsonb NOT NULL,
    data      bytea NOT NULL,
    copybook  text,             -- mutated in place of the data, if columns is NULL
    words     text[]            -- worth inserting
);

CREATE FUNCTION path_of(name text) RETURNS text
RETURN current_setting('fuzz.files') || '/' || name;

CREATE FUNCTION write_file(name text, contents bytea) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    object oid := lo_from_bytea(0, contents);
BEGIN
    PERFORM lo_export(object, path_of(name));
END $$;

CREATE FUNCTION below(n integer) RETURNS integer
RETURN floor(random() * n);

CREATE FUNCTION one_of(VARIADIC choices anyarray) RETURNS anyelement
AS 'SELECT choices[1 + below(cardinality(choices))]' LANGUAGE sql;

-- Most changes keep the length, since in a binary file little survives one that does not.
CREATE FUNCTION mutate(data bytea, words text[]) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    place integer;
    piece bytea;
    kind integer;
BEGIN
    FOR i IN 0 .. below(one_of(1, 3, 8, 40)) LOOP
        EXIT WHEN data = '';
        place := below(length(data));
        kind := below(40);
        piece := CASE below(CASE WHEN words IS NULL THEN 5 ELSE 9 END)
            WHEN 0 THEN set_byte('x', 0, below(256))
            WHEN 1 THEN set_byte('x', 0, get_byte(data, place) # (1 << below(8)))
            WHEN 2 THEN set_byte('x', 0, get_byte(data, place) + one_of(1, 255))
            WHEN 3 THEN substr(data, 1 + below(length(data)), 1 + below(one_of(4, 20, 300)))
            WHEN 4 THEN one_of('\x00'::bytea, '\xff', '\x0000', '\xffff', '\x7fff', '\x8000',
                               '\x00000000', '\xffffffff', '\x7fffffff', '\xffffff7f',
                               '\x80000000', '\x0a', '\x0d', '\x20', '\x40', '\x99', '\xe3',
                               '\xd800', '\x00d8', '\x0e', '\x0f')
            ELSE convert_to(one_of(VARIADIC words), 'UTF8')
        END;
        data := CASE
            WHEN kind = 0 THEN substr(data, 1, place)
            WHEN kind < 3 THEN overlay(data PLACING '' FROM place + 1 FOR length(piece))
            WHEN kind < 5 OR (kind < 18 AND words IS NOT NULL)
                THEN overlay(data PLACING piece FROM place + 1 FOR 0)
            ELSE overlay(data PLACING piece FROM place + 1)
        END;
    END LOOP;
    RETURN data;
END $$;

CREATE FUNCTION create_tables(prefix text, columns text, options jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    list text := string_agg(format('%I %L', key, value), ', ')
                 FROM jsonb_each_text(options || jsonb_build_object('filename', path_of('input')));
BEGIN
    EXECUTE format($sql$
        CREATE FOREIGN TABLE %1$s_stop (%2$s) SERVER haul_files OPTIONS (%3$s);
        CREATE FOREIGN TABLE %1$s_ignore (%2$s) SERVER haul_files
            OPTIONS (%3$s, on_error 'ignore');
        CREATE TABLE %1$s_loaded (LIKE %1$s_stop)$sql$, prefix, columns, list);
END $$;

-- Bad input must end in an error that is meant for it.  The server's jsonb_recv has none.
CREATE FUNCTION check_error(state text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF state = 'XX000' AND message NOT LIKE 'unsupported jsonb version number%' THEN
        RAISE 'internal error: %', message;
    END IF;
END $$;

-- Returns the statement's value, or NULL if it refused the input.
CREATE FUNCTION attempt(statement text, OUT value text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement INTO value;
EXCEPTION WHEN OTHERS THEN
    PERFORM check_error(SQLSTATE, SQLERRM);
    IF current_setting('fuzz.must_succeed')::boolean THEN
        RAISE;
    END IF;
END $$;

CREATE FUNCTION rows_query(relation text) RETURNS text
RETURN format($$SELECT coalesce(string_agg(line, E'\n' ORDER BY line), '')
                FROM (SELECT ROW(whole_row.*)::text FROM %s whole_row) lines (line)$$,
              relation);

-- Returns whether both ways of reading gave rows, which must then be the same.
CREATE FUNCTION compare(prefix text, on_error text, helpers integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    queried text := attempt(rows_query(prefix || '_' || on_error));
    run bigint;
    loaded text;
BEGIN
    EXECUTE format('DELETE FROM %s_loaded', prefix);
    run := attempt(format(
        'SELECT run_id FROM haul.load(%L, %L, layout => %L, max_rejects => %s, workers => %s)',
        prefix || '_loaded', path_of('input'), prefix || '_stop',
        CASE on_error WHEN 'stop' THEN 0 ELSE 1000000 END, 1 + helpers));
    PERFORM check_error(sqlstate, message)
    FROM (SELECT r.sqlstate, r.message FROM haul.rejects r WHERE run_id = run) rejects;

    -- This fails on a value that is not valid in its type or in the encoding.
    EXECUTE rows_query(prefix || '_loaded') INTO loaded;
    PERFORM convert_from(textsend(loaded), 'UTF8');

    IF run IS NOT NULL AND queried <> loaded THEN
        RAISE 'with on_error %, the wrapper and the load give different rows', on_error
        USING DETAIL = format(E'Only queried: %s\nOnly loaded: %s',
            ARRAY(SELECT string_to_table(queried, E'\n')
                  EXCEPT ALL SELECT string_to_table(loaded, E'\n')),
            ARRAY(SELECT string_to_table(loaded, E'\n')
                  EXCEPT ALL SELECT string_to_table(queried, E'\n')));
    END IF;
    RETURN run IS NOT NULL AND queried IS NOT NULL AND loaded <> '';
END $$;

-- Returns the number of comparisons made.  Case 0 is the seed itself, and must be read.
CREATE FUNCTION run_case(reader_name text, seed bigint, number integer) RETURNS integer
LANGUAGE plpgsql AS $$
DECLARE
    reader readers;
    copybook bytea;
    prefix text := reader_name;
    helpers integer;
    described text;
    compared integer;
BEGIN
    SELECT * INTO STRICT reader FROM readers WHERE name = reader_name;
    PERFORM setseed(hashtext(concat_ws(' ', reader_name, seed, number)) / 2147483648.0);

    copybook := convert_to(reader.copybook, 'UTF8');
    IF number > 0 AND reader.columns IS NULL AND copybook IS NOT NULL THEN
        copybook := mutate(copybook, reader.words);
    ELSIF number > 0 THEN
        reader.data := mutate(reader.data, reader.words);
    END IF;
    PERFORM write_file('case', number::text::bytea), write_file('input', reader.data),
            write_file('input.cpy', coalesce(copybook, ''));

    -- Only a chunk that is full has its end next to a red zone.
    helpers := (below(20) = 0)::integer;
    PERFORM set_config(name, value::text, true)
    FROM (VALUES ('fuzz.must_succeed', (number = 0)::integer),
                 ('pg_haul.chunk_size',
                  one_of(1, 1 + below(500), greatest(length(reader.data), 1),
                         length(reader.data) + 1, 65536)),
                 ('pg_haul.enable_avx2', below(2)),
                 ('pg_haul.min_parallel_input', 0),
                 ('max_parallel_workers_per_gather', helpers),
                 ('min_parallel_table_scan_size', 0),
                 ('parallel_setup_cost', 0),
                 ('parallel_tuple_cost', 0)) settings (name, value);

    IF reader.columns IS NULL THEN
        described := attempt(format('SELECT haul.describe(%L, %L)', path_of('input'),
                                    reader.options));
        IF described IS NULL THEN
            RETURN 0;
        END IF;
        prefix := 'described';
        PERFORM create_tables(prefix, substring(described FROM '\((.*)\)'), reader.options);
    END IF;

    -- A query that needs few columns, or tests one, takes other paths.
    PERFORM attempt(format('SELECT count(*) FROM %s_ignore', prefix));
    IF reader.columns IS NOT NULL THEN
        PERFORM attempt(rows_query(format('(SELECT * FROM %s_ignore WHERE id > 3)', prefix)));
    END IF;

    compared := compare(prefix, 'stop', helpers)::integer
                + compare(prefix, 'ignore', helpers)::integer;
    ASSERT number > 0 OR compared = 2, 'the seed gives no rows';
    RETURN compared;
END $$;
