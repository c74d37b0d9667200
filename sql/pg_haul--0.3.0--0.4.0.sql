\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Loading and transferring

DROP FUNCTION haul.load(regclass, text, text, integer, text[], bigint, text, bigint,
                        text, integer, text, jsonb, text, text, boolean, regclass);
DROP FUNCTION haul.load(regclass, text[], text, integer, text[], bigint, text, bigint,
                        text, integer, text, jsonb, text, text, boolean, regclass);

ALTER TYPE haul.load_result
    ADD ATTRIBUTE rows_inserted bigint,
    ADD ATTRIBUTE rows_updated bigint,
    ADD ATTRIBUTE rows_deleted bigint,
    ADD ATTRIBUTE rows_unchanged bigint;

-- The shared arguments are in the order of src/load/request.h.  The result is SETOF,
-- because "SELECT (f()).*" would call a plain function once per column.
DO $$
DECLARE
    shared CONSTANT text := $arguments$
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
    f record;
BEGIN
    FOR f IN SELECT * FROM (VALUES
        ('load', 'source text DEFAULT NULL', 'haul_load',
         'program text DEFAULT NULL, layout regclass DEFAULT NULL',
         'load a file, a glob, a named pipe, stdin or a program''s output into a table'),
        ('load', 'source text[]', 'haul_load_array',
         'program text DEFAULT NULL, layout regclass DEFAULT NULL',
         'load several files, globs or named pipes into a table')
        ) AS v (name, input, symbol, own, purpose)
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE FUNCTION haul.%s(target regclass, %s, %s, %s)
             RETURNS SETOF haul.load_result AS ''MODULE_PATHNAME'', %L LANGUAGE C ROWS 1',
            f.name, f.input, shared, f.own, f.symbol);
        EXECUTE pg_catalog.format(
            'COMMENT ON FUNCTION %s IS %L',
            (SELECT oid::regprocedure FROM pg_catalog.pg_proc
             WHERE pronamespace = 'haul'::regnamespace AND prosrc = f.symbol), f.purpose);
    END LOOP;
END $$;
