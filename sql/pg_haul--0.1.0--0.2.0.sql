\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Pending indexes.  src/index/reference.c says why they need a type of their own.

CREATE TYPE haul.index_reference;

CREATE FUNCTION haul.index_reference_in(cstring) RETURNS haul.index_reference
AS 'MODULE_PATHNAME', 'haul_reference_in' LANGUAGE C STRICT STABLE;
CREATE FUNCTION haul.index_reference_out(haul.index_reference) RETURNS cstring
AS 'MODULE_PATHNAME', 'haul_reference_out' LANGUAGE C STRICT STABLE;
CREATE FUNCTION haul.index_reference_recv(internal) RETURNS haul.index_reference
AS 'MODULE_PATHNAME', 'haul_reference_recv' LANGUAGE C STRICT STABLE;
CREATE FUNCTION haul.index_reference_send(haul.index_reference) RETURNS bytea
AS 'MODULE_PATHNAME', 'haul_reference_send' LANGUAGE C STRICT STABLE;

CREATE TYPE haul.index_reference (
    INPUT = haul.index_reference_in, OUTPUT = haul.index_reference_out,
    RECEIVE = haul.index_reference_recv, SEND = haul.index_reference_send,
    ALIGNMENT = double, STORAGE = extended);

CREATE FUNCTION haul.find_pending(haul.index_reference, OUT table_name regclass,
                                  OUT index_name name)
AS 'MODULE_PATHNAME', 'haul_find_pending' LANGUAGE C STRICT STABLE;

COMMENT ON FUNCTION haul.find_pending
    IS 'internal: the index that a reference stands for, if it is still pending';

-- A row for each load that left an index pending.  It has no key, so that logical
-- decoding has nothing to send when a row is deleted.
CREATE TABLE haul.index_log (
    run_id     bigint NOT NULL,
    since      timestamptz NOT NULL,
    file       text,
    reference  haul.index_reference NOT NULL
);

SELECT pg_catalog.pg_extension_config_dump(
    'haul.index_log', 'WHERE (haul.find_pending(reference)).table_name IS NOT NULL');

CREATE VIEW haul.pending_indexes WITH (security_barrier) AS
    SELECT table_name, index_name, pg_catalog.min(run_id) AS run_id,
           pg_catalog.min(since) AS since, pg_catalog.count(file)::integer AS files
    FROM haul.index_log, haul.find_pending(reference)
    WHERE table_name IS NOT NULL
    GROUP BY table_name, index_name;

GRANT SELECT ON haul.pending_indexes TO PUBLIC;

COMMENT ON VIEW haul.pending_indexes IS 'indexes that wait for haul.build_indexes';

CREATE FUNCTION haul.build_indexes(target regclass, workers integer DEFAULT NULL)
RETURNS TABLE (table_name regclass, index_name name, source text, note text)
AS 'MODULE_PATHNAME', 'haul_build_indexes' LANGUAGE C ROWS 10;

COMMENT ON FUNCTION haul.build_indexes
    IS 'complete the pending indexes of a table and its partitions';

-- Loading

DROP FUNCTION haul.load(regclass, text, text, integer, text[], bigint, text,
                        bigint, text, integer, text, jsonb);
DROP FUNCTION haul.load(regclass, text[], text, integer, text[], bigint, text,
                        bigint, text, integer, text, jsonb);

-- SETOF, because "SELECT (f()).*" would call a plain function once per column.
CREATE FUNCTION haul.load(
    target      regclass,
    source      text DEFAULT NULL,
    mode        text DEFAULT 'append',
    workers     integer DEFAULT NULL,
    columns     text[] DEFAULT NULL,
    max_rejects bigint DEFAULT 0,
    reject_file text DEFAULT NULL,
    min_rows    bigint DEFAULT NULL,
    log_mode    text DEFAULT 'full',
    batch_pages integer DEFAULT NULL,
    program     text DEFAULT NULL,
    options     jsonb DEFAULT NULL,
    index_mode  text DEFAULT 'batch',
    order_by    text DEFAULT NULL,
    staging     boolean DEFAULT false,
    layout      regclass DEFAULT NULL)
RETURNS SETOF haul.load_result
AS 'MODULE_PATHNAME', 'haul_load' LANGUAGE C ROWS 1;

CREATE FUNCTION haul.load(
    target      regclass,
    source      text[],
    mode        text DEFAULT 'append',
    workers     integer DEFAULT NULL,
    columns     text[] DEFAULT NULL,
    max_rejects bigint DEFAULT 0,
    reject_file text DEFAULT NULL,
    min_rows    bigint DEFAULT NULL,
    log_mode    text DEFAULT 'full',
    batch_pages integer DEFAULT NULL,
    program     text DEFAULT NULL,
    options     jsonb DEFAULT NULL,
    index_mode  text DEFAULT 'batch',
    order_by    text DEFAULT NULL,
    staging     boolean DEFAULT false,
    layout      regclass DEFAULT NULL)
RETURNS SETOF haul.load_result
AS 'MODULE_PATHNAME', 'haul_load_array' LANGUAGE C ROWS 1;

COMMENT ON FUNCTION haul.load(regclass, text, text, integer, text[], bigint, text, bigint,
                              text, integer, text, jsonb, text, text, boolean, regclass)
    IS 'load a file, a glob, a named pipe, stdin or a program''s output into a table';
COMMENT ON FUNCTION haul.load(regclass, text[], text, integer, text[], bigint, text, bigint,
                              text, integer, text, jsonb, text, text, boolean, regclass)
    IS 'load several files, globs or named pipes into a table';

CREATE FUNCTION haul.describe(source text, options jsonb DEFAULT NULL) RETURNS text
AS 'MODULE_PATHNAME', 'haul_describe' LANGUAGE C;

COMMENT ON FUNCTION haul.describe IS 'the CREATE TABLE that fits a copybook or a delimited file';

-- The foreign data wrapper

CREATE FUNCTION haul.fdw_handler() RETURNS fdw_handler
AS 'MODULE_PATHNAME', 'haul_fdw_handler' LANGUAGE C STRICT;
CREATE FUNCTION haul.fdw_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME', 'haul_fdw_validator' LANGUAGE C STRICT;

CREATE FOREIGN DATA WRAPPER haul_fdw HANDLER haul.fdw_handler VALIDATOR haul.fdw_validator;
CREATE SERVER haul_files FOREIGN DATA WRAPPER haul_fdw;

-- Naming a file takes a right of its own, and a table with none can serve as a layout.
GRANT USAGE ON FOREIGN SERVER haul_files TO PUBLIC;
