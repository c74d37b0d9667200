-- Checks that read a file in several ways, which must all give the same rows.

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

-- A relation's rows as text, or NULL if it refuses the input.
CREATE FUNCTION rows_of(relation text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    lines text := attempt(format('SELECT ARRAY(SELECT ROW(r.*)::text FROM %s r ORDER BY 1)',
                                 relation));
BEGIN
    -- This fails on a value that is not valid in the encoding.
    RETURN convert_from(textsend(lines), 'UTF8');
END $$;

CREATE FUNCTION require_same(a text[], b text[], what text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF a IS DISTINCT FROM b THEN
        RAISE '% differ', what USING DETAIL = format(E'Only first: %s\nOnly second: %s',
            CASE WHEN a IS NULL THEN 'refused'
                 ELSE ARRAY(SELECT unnest(a) EXCEPT ALL SELECT unnest(b))::text END,
            CASE WHEN b IS NULL THEN 'refused'
                 ELSE ARRAY(SELECT unnest(b) EXCEPT ALL SELECT unnest(a))::text END);
    END IF;
END $$;

CREATE FUNCTION loaded_rows(prefix text, max_rejects integer) RETURNS text[]
LANGUAGE plpgsql AS $$
DECLARE
    run bigint := attempt(format(
        'SELECT run_id FROM haul.load(%L, %L, layout => %L, max_rejects => %s)',
        prefix || '_loaded', path_of('input'), prefix || '_stop', max_rejects));
BEGIN
    IF run IS NULL THEN
        RETURN NULL;
    END IF;
    PERFORM check_error(sqlstate, message) FROM haul.rejects WHERE run_id = run;
    RETURN rows_of(prefix || '_loaded');
END $$;

CREATE FUNCTION set_knobs(knobs integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('pg_haul.enable_avx2', (knobs & 1)::text, true),
            set_config('pg_haul.chunk_size',
                       ('{65536, 1, 37, 300}'::text[])[1 + (knobs >> 1 & 3)], true);
END $$;

-- The manual lists these differences: an end marker, a byte order mark, padding, and a quote
-- within a field.  The csv in SJIS has "|" for its delimiter and "\" for its escape.
CREATE FUNCTION is_read_as_by_copy(data bytea, copy text) RETURNS boolean
RETURN CASE
    WHEN copy LIKE '%binary' THEN true
    WHEN position('\x5c2e' IN data) > 0 OR position('\xefbbbf' IN data) = 1
         OR encode(data, 'escape') ~ '[,|\t] ' THEN false
    WHEN copy NOT LIKE '%csv%' THEN true
    WHEN copy LIKE '%SJIS%'
        THEN regexp_replace(convert_from(data, 'SJIS'), '(?<![^|\r\n])"([^"\\]|\\.)*"', '', 'g') !~ '"'
    ELSE regexp_replace(convert_from(data, 'UTF8'), '(?<![^,\r\n])"([^"]|"")*"', '', 'g') !~ '"'
END;

-- The setting has the tables' "prefix", and may have the options for a "copy".
CREATE FUNCTION check_reader(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    prefix text := setting ->> 'prefix';
    way integer := knobs >> 3 & 7;
    queried text[];
    other text[];
BEGIN
    PERFORM write_file(path_of('input'), data), set_knobs(knobs);
    queried := rows_of(prefix || CASE WHEN way IN (1, 2) THEN '_stop' ELSE '_ignore' END);
    PERFORM set_knobs(knobs + 3);

    IF way = 0 THEN
        -- A load rejects more kinds of fault than a query ignores, and fails if it rejects all.
        other := loaded_rows(prefix, 1000000);
        IF queried IS NOT NULL THEN
            PERFORM require_same(queried, coalesce(other, '{}'), 'rows with rejects');
        END IF;
    ELSIF way = 1 THEN
        PERFORM require_same(queried, loaded_rows(prefix, 0), 'query and load');
    ELSIF way = 2 AND setting ? 'copy' AND queried IS NOT NULL THEN
        BEGIN
            EXECUTE format('COPY %s_loaded FROM %L (%s)', prefix, path_of('input'),
                           setting ->> 'copy');
        EXCEPTION WHEN OTHERS THEN
            RETURN true;
        END;
        IF is_read_as_by_copy(data, setting ->> 'copy') THEN
            PERFORM require_same(queried, rows_of(prefix || '_loaded'), 'query and COPY');
        END IF;
    ELSIF way = 3 THEN
        -- A query that needs few columns, or tests one, takes other paths.
        PERFORM attempt(format('SELECT count(*) FROM %s_ignore', prefix)),
                rows_of(format('(SELECT * FROM %s_ignore WHERE id > 3)', prefix));
    ELSIF way = 4 THEN
        PERFORM require_same(queried, rows_of(prefix || '_ignore'), 'two chunk sizes');
    END IF;
    RETURN coalesce(queried <> '{}', false);
END $$;

-- Reads the input through the table that haul.describe gives.  That costs a change to
-- the catalog, so only some knobs ask for it.
CREATE FUNCTION check_described(options jsonb, knobs integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    described text := attempt(format('SELECT haul.describe(%L, %L)', path_of('input'), options));
BEGIN
    IF described IS NOT NULL AND knobs >> 3 & 3 = 0 THEN
        EXECUTE format('CREATE FOREIGN TABLE described (%s) SERVER haul_files OPTIONS (%s)',
                       substring(described FROM '\((.*)\)'),
                       (SELECT string_agg(format('%I %L', key, value), ', ')
                        FROM jsonb_each_text(options || jsonb_build_object(
                            'filename', path_of('input'), 'on_error', 'ignore'))));
        SET LOCAL fuzz.is_seed = off;
        PERFORM rows_of('described');
    END IF;
    RETURN described IS NOT NULL;
END $$;

-- The setting is the options.
CREATE FUNCTION check_describe(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_file(path_of('input'), data), set_knobs(knobs);
    RETURN check_described(setting, knobs);
END $$;

-- The setting has the "options", and the "input" that the copybook is for.
CREATE FUNCTION check_copybook(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_file(path_of('input.cpy'), data),
            write_file(path_of('input'), (setting ->> 'input')::bytea);
    RETURN check_described(setting -> 'options' || jsonb_build_object('copybook', path_of('input.cpy')),
                           knobs);
END $$;

-- The setting has the "table" to load, its "input", and the "options" that the data edits.
CREATE FUNCTION check_options(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM write_file(path_of('input'), (setting ->> 'input')::bytea);
    RETURN attempt(format(
        $sql$SELECT run_id FROM haul.load(%L, %L, max_rejects => %s,
                 options => edited(%L, $1) - '{copybook, lob_dir, filename, program}'::text[])$sql$,
        setting ->> 'table', path_of('input'), knobs & 8, setting -> 'options'), data) IS NOT NULL;
END $$;
