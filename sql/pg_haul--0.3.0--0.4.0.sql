\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Whoever owns the schema could put other tables and functions in the place of ours.
DO $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_catalog.pg_namespace n JOIN pg_catalog.pg_roles r ON r.oid = nspowner
            WHERE nspname = 'haul') THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "haul" must belong to a superuser',
            HINT = 'Check what is in it, and run ALTER SCHEMA haul OWNER TO CURRENT_USER.';
    END IF;
END $$;

-- Owners.  src/common/owner.c says why they need a type of their own.

CREATE TYPE haul.owner;

CREATE FUNCTION haul.owner_in(cstring) RETURNS haul.owner
AS 'MODULE_PATHNAME', 'haul_owner_in' LANGUAGE C STRICT STABLE PARALLEL SAFE;
CREATE FUNCTION haul.owner_out(haul.owner) RETURNS cstring
AS 'MODULE_PATHNAME', 'haul_owner_out' LANGUAGE C STRICT STABLE PARALLEL SAFE;
CREATE FUNCTION haul.owner_recv(internal) RETURNS haul.owner
AS 'MODULE_PATHNAME', 'haul_owner_recv' LANGUAGE C STRICT STABLE PARALLEL SAFE;
CREATE FUNCTION haul.owner_send(haul.owner) RETURNS bytea
AS 'MODULE_PATHNAME', 'haul_owner_send' LANGUAGE C STRICT STABLE PARALLEL SAFE;

CREATE TYPE haul.owner (
    INPUT = haul.owner_in, OUTPUT = haul.owner_out,
    RECEIVE = haul.owner_recv, SEND = haul.owner_send,
    INTERNALLENGTH = 68, ALIGNMENT = int4);

CREATE FUNCTION haul.is_own(haul.owner) RETURNS boolean
AS 'MODULE_PATHNAME', 'haul_is_own' LANGUAGE C STRICT STABLE PARALLEL SAFE;

COMMENT ON TYPE haul.owner IS 'internal: a role, kept by its OID and dumped by its name';
COMMENT ON FUNCTION haul.owner_in IS 'internal: I/O';
COMMENT ON FUNCTION haul.owner_out IS 'internal: I/O';
COMMENT ON FUNCTION haul.owner_recv IS 'internal: I/O';
COMMENT ON FUNCTION haul.owner_send IS 'internal: I/O';
COMMENT ON FUNCTION haul.is_own IS 'internal: has the current user the privileges of this role?';

-- The views let go of the column for a moment.  To drop them would take users' views along.
CREATE OR REPLACE VIEW haul.rejects AS
    SELECT run_id, reject_number, NULL::name AS owner, target, file, line, column_name,
           constraint_name, sqlstate, message, detail, record
    FROM haul.reject_log;
CREATE OR REPLACE VIEW haul.feeds AS
    SELECT feed_id, name, NULL::name AS owner, publication, server, slot, directory,
           false AS queue, copy_data, workers, triggers,
           skip_mvcelmwarn, sqlerr_skip_info, skip_sqlstates, options
    FROM haul.feed_definition;

ALTER TABLE haul.reject_log ALTER owner TYPE haul.owner USING owner::haul.owner;
ALTER TABLE haul.feed_definition ALTER owner TYPE haul.owner USING owner::haul.owner;

CREATE OR REPLACE VIEW haul.feeds WITH (security_barrier) AS
    SELECT feed_id, name, owner::name, publication, server, slot, directory,
           publication IS NULL AND directory IS NULL AS queue, copy_data, workers, triggers,
           skip_mvcelmwarn, sqlerr_skip_info, skip_sqlstates, options
    FROM haul.feed_definition
    WHERE haul.is_own(owner);

-- Loading, transferring and extracting

DROP FUNCTION haul.load(regclass, text, text, integer, text[], bigint, text, bigint,
                        text, integer, text, jsonb, text, text, boolean, regclass);
DROP FUNCTION haul.load(regclass, text[], text, integer, text[], bigint, text, bigint,
                        text, integer, text, jsonb, text, text, boolean, regclass);

ALTER TYPE haul.load_result
    ADD ATTRIBUTE rows_inserted bigint,
    ADD ATTRIBUTE rows_updated bigint,
    ADD ATTRIBUTE rows_deleted bigint,
    ADD ATTRIBUTE rows_unchanged bigint;

CREATE TYPE haul.extract_result AS (
    run_id  bigint,
    path    text,
    rows    bigint,
    bytes   bigint,
    workers integer,
    note    text,
    elapsed interval
);

-- The arguments for loading are in the order of src/load/request.h.  The results are SETOF,
-- because "SELECT (f()).*" would call a plain function once per column.
DO $$
DECLARE
    loading CONSTANT text := $arguments$
        mode        text DEFAULT 'append',
        workers     integer DEFAULT NULL,
        columns     text[] DEFAULT NULL,
        max_rejects bigint DEFAULT 0,
        reject_file text DEFAULT NULL,
        min_rows    bigint DEFAULT NULL,
        log_mode    text DEFAULT 'full',
        batch_pages integer DEFAULT NULL,
        options     jsonb DEFAULT NULL,
        index_mode  text DEFAULT 'batch',
        order_by    text DEFAULT NULL,
        staging     boolean DEFAULT false,
        map         jsonb DEFAULT NULL,
        filter      text DEFAULT NULL,
        key         text[] DEFAULT NULL,
        op          text DEFAULT NULL,
        identity    text DEFAULT 'store',
        exception_table text DEFAULT NULL,
        load_id     anycompatible DEFAULT NULL::text,
        dry_run     boolean DEFAULT false
    $arguments$;
    reading CONSTANT text := 'program text DEFAULT NULL, layout regclass DEFAULT NULL';
    transferring CONSTANT text := $arguments$
        server      text DEFAULT NULL,
        output_file text DEFAULT NULL,
        keep_output boolean DEFAULT false,
        if_exists   text DEFAULT 'error'
    $arguments$;
    extracting CONSTANT text := $arguments$
        workers       integer DEFAULT NULL,
        driving_table regclass DEFAULT NULL,
        parts         integer DEFAULT NULL,
        by_partition  boolean DEFAULT false,
        max_file_size anycompatible DEFAULT NULL::text,
        if_exists     text DEFAULT 'error',
        program       text DEFAULT NULL,
        options       jsonb DEFAULT NULL,
        durable       boolean DEFAULT NULL
    $arguments$;
    f record;
BEGIN
    FOR f IN SELECT * FROM (VALUES
        ('load', 'haul_load', 'load_result',
         ARRAY['target regclass, source text DEFAULT NULL', loading, reading],
         'load a file, a glob, a named pipe, stdin or a program''s output into a table'),
        ('load', 'haul_load_array', 'load_result',
         ARRAY['target regclass, source text[]', loading, reading],
         'load several files, globs or named pipes into a table'),
        ('transfer', 'haul_transfer', 'load_result',
         ARRAY['target regclass, query text', loading, transferring],
         'load the rows of a query, run here or on another server, into a table'),
        ('extract', 'haul_extract', 'extract_result',
         ARRAY['source text, destination text DEFAULT NULL', extracting],
         'write a table or a query to files, a named pipe, stdout or a program'),
        ('extract', 'haul_extract_array', 'extract_result',
         ARRAY['source text, destination text[]', extracting],
         'share out a table or a query among several files or named pipes')
        ) AS v (name, symbol, result, arguments, purpose)
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION haul.%s(%s) RETURNS SETOF haul.%s
             AS ''MODULE_PATHNAME'', %L LANGUAGE C ROWS 1',
            f.name, pg_catalog.array_to_string(f.arguments, ', '), f.result, f.symbol);
        EXECUTE pg_catalog.format(
            'COMMENT ON FUNCTION %s IS %L',
            (SELECT oid::regprocedure FROM pg_catalog.pg_proc
             WHERE pronamespace = 'haul'::regnamespace AND prosrc = f.symbol), f.purpose);
    END LOOP;
END $$;

CREATE FUNCTION haul.read_spelled(
    value            text,
    of_type          anyelement,
    "decimal"        text,
    thousands        text,
    date_format      text,
    timestamp_format text,
    time_zone        text)
RETURNS anyelement AS 'MODULE_PATHNAME', 'haul_read_spelled' LANGUAGE C STABLE PARALLEL SAFE;

COMMENT ON FUNCTION haul.read_spelled IS 'internal: a cast from text in the expressions of a load';

-- Rejects and load ids

-- The tables from here on have no key, so that logical decoding sends nothing when we delete a row.
CREATE FUNCTION haul.delete_row(table_name text, address tid) RETURNS boolean
AS 'MODULE_PATHNAME', 'haul_delete_row' LANGUAGE C STRICT;

REVOKE ALL ON FUNCTION haul.delete_row FROM PUBLIC;
COMMENT ON FUNCTION haul.delete_row IS 'internal: deletes from a table that has no replica identity';

-- How each load with rejects was run.  The columns are those of src/load/reject_run.c.
CREATE TABLE haul.reject_run (
    run_id          bigint NOT NULL,
    owner           haul.owner NOT NULL,
    reloaded_by     bigint NOT NULL,
    search_path     text NOT NULL,
    target          regclass NOT NULL,
    layout          regclass,
    options         jsonb,
    mode            text NOT NULL,
    max_rejects     bigint NOT NULL,
    reject_file     text,
    exception_table text,
    map             jsonb,
    filter          text,
    op              text,
    key             text[],
    identity        text NOT NULL,
    columns         text[],
    field_names     text[],
    field_types     text[],
    files           text[] NOT NULL,
    tops            text[] NOT NULL,
    line_end        text NOT NULL,
    trailer         text NOT NULL,
    has_no_header   boolean NOT NULL,
    is_recoded      boolean NOT NULL,
    written         text[],
    written_stamp   text NOT NULL
);
CREATE INDEX reject_run_index ON haul.reject_run (run_id);

CREATE TABLE haul.load_id_log (
    checksum bigint NOT NULL,
    target   regclass NOT NULL,
    load_id  text NOT NULL,
    run_id   bigint NOT NULL,
    owner    haul.owner NOT NULL,
    loaded   timestamptz NOT NULL
);
CREATE INDEX load_id_log_index ON haul.load_id_log (checksum);

-- A name that the dump does not create could not be restored.
SELECT pg_catalog.pg_extension_config_dump('haul.reject_run', $$
    WHERE target IN (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')
      AND coalesce(layout, target) IN (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')
      AND run_id IN (SELECT run_id FROM haul.reject_log)$$);
SELECT pg_catalog.pg_extension_config_dump('haul.load_id_log', $$
    WHERE target IN (SELECT oid FROM pg_catalog.pg_class WHERE relpersistence <> 't')$$);

CREATE OR REPLACE VIEW haul.rejects WITH (security_barrier) AS
    SELECT run_id, reject_number, owner::name, target, file, line, column_name,
           constraint_name, sqlstate, message, detail, record,
           CASE WHEN sqlstate = '22P04' OR (column_name IS NOT NULL AND sqlstate NOT LIKE '23%')
                THEN 'bad' ELSE 'failed' END AS kind,
           (SELECT nullif(max(r.reloaded_by), 0) FROM haul.reject_run r
            WHERE r.run_id = reject_log.run_id) AS reloaded_by
    FROM haul.reject_log
    WHERE haul.is_own(owner);

GRANT UPDATE (record) ON haul.rejects TO PUBLIC;

CREATE VIEW haul.load_ids WITH (security_barrier) AS
    SELECT target, load_id, run_id, owner::name, loaded
    FROM haul.load_id_log
    WHERE EXISTS (SELECT FROM pg_catalog.pg_class c
                  WHERE c.oid = target
                    AND (pg_catalog.pg_has_role(c.relowner, 'USAGE') OR haul.is_own(owner)));

GRANT SELECT, DELETE ON haul.load_ids TO PUBLIC;

COMMENT ON VIEW haul.load_ids IS 'the load ids that each table has had, and will refuse';

CREATE INDEX load_id_log_by_run ON haul.load_id_log (run_id);

CREATE FUNCTION haul.forget_load_id() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_RELID = 'haul.load_ids'::regclass AND
       (SELECT bool_or(haul.delete_row('load_id_log', ctid)) FROM haul.load_id_log
        WHERE (run_id, target, load_id) = (OLD.run_id, OLD.target, OLD.load_id)) THEN
        RETURN OLD;
    END IF;
    RETURN NULL;
END $$;

REVOKE ALL ON FUNCTION haul.forget_load_id FROM PUBLIC;
COMMENT ON FUNCTION haul.forget_load_id IS 'internal: deletes a row of haul.load_ids';

CREATE TRIGGER forget_load_id INSTEAD OF DELETE ON haul.load_ids
    FOR EACH ROW EXECUTE FUNCTION haul.forget_load_id();

CREATE FUNCTION haul.reload_rejects(
    run_id      bigint,
    source      text DEFAULT NULL,
    max_rejects bigint DEFAULT NULL,
    dry_run     boolean DEFAULT false)
RETURNS SETOF haul.load_result AS 'MODULE_PATHNAME', 'haul_reload_rejects' LANGUAGE C ROWS 1;

COMMENT ON FUNCTION haul.reload_rejects IS 'load the corrected rejects of a run, as that run would have';
