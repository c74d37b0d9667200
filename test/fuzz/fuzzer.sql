-- The targets, and what their checks share.  harness.c says how a check is called.

CREATE EXTENSION pg_haul;
CREATE EXTENSION amcheck;

-- Each lists the source files from which its dictionary is made.
CREATE TABLE targets (name text PRIMARY KEY, sources text NOT NULL);
INSERT INTO targets VALUES
    ('delimited', 'format/split.c format/field.c'),
    ('survey', 'format/top.c format/line.c format/header.c fdw/survey.c fdw/findings.c'),
    ('frames', 'format/reader.c'),
    ('fixed', 'format/number.c'),
    ('layouts', 'format/co[bpn]*.c format/picture.c format/fields.c format/hirdb.c common/options.c'),
    ('values', 'value/*.c'),
    ('changes', 'feed/debezium.c feed/event.c feed/json.c'),
    ('lines', 'feed/debezium.c feed/event.c'),
    ('messages', 'job/amqp_message.c'),
    ('paths', 'io/rights.c io/glob.c'),
    ('jobs', 'job/definition.c job/settings.c job/call.c job/template.c index/reference.c feed/options.c'),
    ('manifests', 'io/manifest.c common/options.c'),
    ('private', 'index/info.c');

CREATE TABLE variants (
    number   serial,
    target   text NOT NULL REFERENCES targets,
    name     text PRIMARY KEY,
    checker  regproc NOT NULL,
    setting  jsonb NOT NULL,
    seeds    bytea[] NOT NULL
);

CREATE FUNCTION add_variant(target text, name text, checker regproc, setting jsonb,
                            VARIADIC seeds bytea[]) RETURNS void
BEGIN ATOMIC
    INSERT INTO variants VALUES (DEFAULT, target, name, checker, setting, seeds);
END;

CREATE PROCEDURE run(target text, seconds integer, seed integer, results text, inputs text)
LANGUAGE c AS 'pg_haul', 'fuzz_run';
CREATE FUNCTION write_file(path text, contents bytea) RETURNS void STRICT
LANGUAGE c AS 'pg_haul', 'fuzz_write_file';
CREATE FUNCTION crc32c(data bytea) RETURNS bigint STRICT
LANGUAGE c AS 'pg_haul', 'fuzz_crc32c';

CREATE FUNCTION path_of(name text) RETURNS text
RETURN current_setting('fuzz.files') || '/' || name;

CREATE FUNCTION utf8(string text) RETURNS bytea RETURN convert_to(string, 'UTF8');
CREATE FUNCTION hex(digits text) RETURNS bytea RETURN decode(digits, 'hex');

-- Bad input must end in an error that is meant for it.
CREATE FUNCTION check_error(state text, message text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF state = 'XX000' THEN
        RAISE '%', message USING DETAIL = 'That is an internal error.';
    END IF;
END $$;

-- Returns the statement's value, or NULL if it refused the data, which is its $1.
CREATE FUNCTION attempt(statement text, data bytea DEFAULT NULL, OUT value text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement INTO value USING data;
EXCEPTION WHEN OTHERS THEN
    IF SQLSTATE = 'XX000' OR current_setting('fuzz.is_seed', true) = 'on' THEN
        RAISE;
    END IF;
END $$;

-- Most changes to JSON's text only break its syntax.  So a document is also fuzzed as
-- lines of the form "member.0.member=value", which are set in a base.
CREATE FUNCTION edited(base jsonb, data bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    line text;
    value text;
BEGIN
    FOREACH line IN ARRAY string_to_array(convert_from(data, 'UTF8'), E'\n') LOOP
        value := nullif(substr(line, strpos(line, '=') + 1), line);
        base := jsonb_set_lax(base, string_to_array(split_part(line, '=', 1), '.'),
                              CASE WHEN value ~ '^(-?[1-9]\d*|0|true|false|null|\[.*\]|\{.*\})$'
                                   THEN value::jsonb ELSE to_jsonb(value) END,
                              null_value_treatment => 'delete_key');
    END LOOP;
    RETURN base;
END $$;

-- The line for each of a document's members and elements, at any depth.
CREATE FUNCTION edits_of(document jsonb) RETURNS bytea[]
RETURN ARRAY(
    WITH RECURSIVE parts (path, value) AS (
        SELECT NULL, document
        UNION ALL
        SELECT concat_ws('.', path, key), part FROM parts, LATERAL (
            SELECT * FROM jsonb_each(CASE jsonb_typeof(value) WHEN 'object' THEN value END)
            UNION ALL
            SELECT (n - 1)::text, element
            FROM jsonb_array_elements(CASE jsonb_typeof(value) WHEN 'array' THEN value END)
                 WITH ORDINALITY e (element, n)) p (key, part))
    SELECT utf8(path || '=' || (value #>> '{}')) FROM parts WHERE path IS NOT NULL);

-- The harness calls this now and then, since cases leave dead rows behind.
CREATE FUNCTION tidy() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN SELECT oid FROM pg_class
                    WHERE relname LIKE '%\_loaded' AND pg_relation_size(oid) > 0
    LOOP
        EXECUTE format('TRUNCATE %s', relation);
    END LOOP;
END $$;

-- Every seed must be accepted, or the fuzzer would start from nothing.
CREATE PROCEDURE write_seeds(target_name text, directory text) LANGUAGE plpgsql AS $$
DECLARE
    seed record;
    is_accepted boolean;
BEGIN
    FOR seed IN SELECT v.*, data, n
                FROM (SELECT *, (rank() OVER (ORDER BY number))::integer - 1 AS place
                      FROM variants WHERE target = target_name) v,
                     unnest(seeds) WITH ORDINALITY s (data, n)
    LOOP
        BEGIN
            SET LOCAL fuzz.is_seed = on;
            EXECUTE format('SELECT %s($1, 0, $2)', seed.checker)
            INTO is_accepted USING seed.setting, seed.data;
            ASSERT is_accepted, format('seed %s of %s is refused', seed.n, seed.name);
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
            PERFORM write_file(format('%s/%s-%s', directory, seed.name, seed.n),
                               set_byte('\x0000', 0, seed.place) || seed.data);
        END;
    END LOOP;
END $$;

\ir scans.sql
\ir readers.sql
\ir values.sql
\ir changes.sql
\ir documents.sql
\ir paths.sql
\ir private_files.sql
