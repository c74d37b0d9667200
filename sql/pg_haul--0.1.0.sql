\echo Use "CREATE EXTENSION pg_haul" to load this file. \quit

GRANT USAGE ON SCHEMA haul TO PUBLIC;

-- Catalog.  Only the C code writes these; src/common/catalog.c knows their shape.

CREATE SEQUENCE haul.run_id_seq;

CREATE TABLE haul.reject_log (
    run_id          bigint NOT NULL,
    reject_number   bigint NOT NULL,
    owner           name NOT NULL,
    target          text NOT NULL,
    file            text NOT NULL,
    line            bigint NOT NULL,
    column_name     text,
    constraint_name text,
    sqlstate        text NOT NULL,
    message         text NOT NULL,
    detail          text,
    record          bytea NOT NULL,
    PRIMARY KEY (run_id, reject_number)
);

SELECT pg_catalog.pg_extension_config_dump('haul.run_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('haul.reject_log', '');

CREATE VIEW haul.rejects WITH (security_barrier) AS
    SELECT run_id, reject_number, owner, target, file, line, column_name,
           constraint_name, sqlstate, message, detail, record
    FROM haul.reject_log
    WHERE owner IN (SELECT rolname FROM pg_catalog.pg_roles
                    WHERE pg_catalog.pg_has_role(oid, 'USAGE'))
       OR (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = CURRENT_USER);

GRANT SELECT, DELETE ON haul.rejects TO PUBLIC;

COMMENT ON VIEW haul.rejects IS 'records that loads set aside, with their reasons';

-- Loading

CREATE TYPE haul.load_result AS (
    run_id          bigint,
    rows_read       bigint,
    rows_loaded     bigint,
    rows_rejected   bigint,
    rows_filtered   bigint,
    indexes_pending integer,
    workers         integer,
    writer          text,
    note            text,
    elapsed         interval
);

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
    options     jsonb DEFAULT NULL)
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
    options     jsonb DEFAULT NULL)
RETURNS SETOF haul.load_result
AS 'MODULE_PATHNAME', 'haul_load_array' LANGUAGE C ROWS 1;

COMMENT ON FUNCTION haul.load(regclass, text, text, integer, text[], bigint, text,
                              bigint, text, integer, text, jsonb)
    IS 'load a file, a glob, a named pipe, stdin or a program''s output into a table';
COMMENT ON FUNCTION haul.load(regclass, text[], text, integer, text[], bigint, text,
                              bigint, text, integer, text, jsonb)
    IS 'load several files, globs or named pipes into a table';

CREATE FUNCTION haul.enable_copy() RETURNS void
AS 'MODULE_PATHNAME', 'haul_enable_copy' LANGUAGE C;

COMMENT ON FUNCTION haul.enable_copy
    IS 'let COPY FROM and psql''s \copy take the option "haul" in this session';

CREATE FUNCTION haul.at_row(file integer, line bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'haul_at_row' LANGUAGE C STRICT COST 1;

COMMENT ON FUNCTION haul.at_row
    IS 'internal: tells a load which input line its INSERT statement has reached';
