\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Feeds.  Only the C code writes these tables; src/feed/catalog.h says what they hold.

CREATE SEQUENCE haul.feed_id_seq AS integer;
CREATE SEQUENCE haul.change_id_seq;

CREATE TABLE haul.feed_definition (
    feed_id          bigint NOT NULL,
    name             text NOT NULL UNIQUE,
    owner            name NOT NULL,
    publication      text,
    server           text,
    slot             text,
    directory        text,
    copy_data        boolean NOT NULL,
    workers          integer NOT NULL,
    triggers         text NOT NULL,
    skip_mvcelmwarn  boolean NOT NULL,
    sqlerr_skip_info text NOT NULL,
    skip_sqlstates   text[],
    options          jsonb
);

CREATE TABLE haul.feed_mapping (
    feed_id        bigint NOT NULL,
    source_schema  text NOT NULL,
    source_table   text NOT NULL,
    target         regclass,
    key            text[],
    map            jsonb,
    filter         text,
    kind           text NOT NULL,
    on_delete      text NOT NULL,
    on_truncate    text NOT NULL,
    row_editor     text,
    column_editors jsonb,
    ignore         text[],
    search_path    text NOT NULL
);

CREATE TABLE haul.feed_progress (
    feed_id      bigint NOT NULL,
    file         text,
    place        bigint NOT NULL,
    changes_read bigint NOT NULL,
    transactions bigint NOT NULL,
    inserts      bigint NOT NULL,
    updates      bigint NOT NULL,
    deletes      bigint NOT NULL,
    truncates    bigint NOT NULL,
    filtered     bigint NOT NULL,
    skipped      bigint NOT NULL,
    rows_copied  bigint NOT NULL,
    source_time  timestamptz,
    apply_time   timestamptz,
    is_behind    boolean NOT NULL
);

CREATE TABLE haul.feed_state (
    feed_id      bigint NOT NULL,
    database     oid NOT NULL,
    role         oid NOT NULL,
    state        text NOT NULL,
    pid          integer NOT NULL,
    caught_up_at timestamptz,
    error_time   timestamptz,
    sqlstate     text,
    message      text,
    detail       text,
    hint         text,
    context      text
);

CREATE TABLE haul.feed_copy (
    feed_id    bigint NOT NULL,
    source     oid NOT NULL,
    target     regclass NOT NULL,
    lsn        bigint NOT NULL,
    has_lapsed boolean NOT NULL
);

CREATE TABLE haul.feed_column (
    feed_id       bigint NOT NULL,
    source_schema text NOT NULL,
    source_table  text NOT NULL,
    target        regclass NOT NULL,
    name          text NOT NULL
);

CREATE TABLE haul.feed_file (
    feed_id bigint NOT NULL,
    name    text NOT NULL
);

CREATE TABLE haul.feed_share (
    feed_id      bigint NOT NULL,
    first_number bigint NOT NULL,
    applied      bytea NOT NULL
);

CREATE TABLE haul.feed_queue (
    feed_id bigint NOT NULL,
    sender  bigint NOT NULL,
    number  bigint NOT NULL,
    sent_at timestamptz NOT NULL,
    change  json NOT NULL
);

CREATE TABLE haul.unimported_log (
    feed_id           bigint NOT NULL,
    change_id         bigint NOT NULL,
    status            text NOT NULL,
    number            bigint NOT NULL,
    file              text,
    place             bigint NOT NULL,
    whole_transaction boolean NOT NULL,
    source_table      text,
    source_time       timestamptz,
    logged_at         timestamptz NOT NULL,
    sqlstate          text NOT NULL,
    message           text NOT NULL,
    detail            text,
    spelling          text NOT NULL,
    change            json NOT NULL
);

-- Not unique, since that check would visit each version that an old snapshot keeps.
CREATE INDEX feed_definition_index ON haul.feed_definition (feed_id);
CREATE INDEX feed_mapping_index ON haul.feed_mapping (feed_id, source_schema, source_table, target);
CREATE INDEX feed_progress_index ON haul.feed_progress (feed_id);
CREATE INDEX feed_state_index ON haul.feed_state (feed_id);
CREATE INDEX feed_copy_index ON haul.feed_copy (feed_id);
CREATE INDEX feed_column_index ON haul.feed_column (feed_id);
CREATE INDEX feed_file_index ON haul.feed_file (feed_id);
CREATE INDEX feed_share_index ON haul.feed_share (feed_id);
CREATE INDEX feed_queue_index ON haul.feed_queue (feed_id, sender, number);
CREATE INDEX unimported_log_index ON haul.unimported_log (feed_id, change_id);

-- All but feed_state, so that a restored feed is stopped.  The row for a table that has
-- been dropped would be restored as that of whichever table had its number.
SELECT pg_catalog.pg_extension_config_dump('haul.feed_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('haul.change_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('haul.feed_definition', '');
SELECT pg_catalog.pg_extension_config_dump('haul.feed_progress', '');
SELECT pg_catalog.pg_extension_config_dump('haul.feed_file', '');
SELECT pg_catalog.pg_extension_config_dump('haul.feed_share', '');
SELECT pg_catalog.pg_extension_config_dump('haul.feed_queue', '');
SELECT pg_catalog.pg_extension_config_dump('haul.unimported_log', '');
SELECT pg_catalog.pg_extension_config_dump(
    'haul.feed_mapping', 'WHERE target IS NULL OR target IN (SELECT oid FROM pg_catalog.pg_class)');
SELECT pg_catalog.pg_extension_config_dump(
    'haul.feed_copy', 'WHERE target IN (SELECT oid FROM pg_catalog.pg_class)');
SELECT pg_catalog.pg_extension_config_dump(
    'haul.feed_column', 'WHERE target IN (SELECT oid FROM pg_catalog.pg_class)');

CREATE FUNCTION haul.create_feed(
    name             text,
    publication      text DEFAULT NULL,
    server           text DEFAULT NULL,
    directory        text DEFAULT NULL,
    queue            boolean DEFAULT false,
    copy_data        boolean DEFAULT true,
    workers          integer DEFAULT 1,
    triggers         text DEFAULT 'replica',
    skip_mvcelmwarn  boolean DEFAULT false,
    sqlerr_skip_info text DEFAULT 'output',
    skip_sqlstates   text[] DEFAULT NULL,
    options          jsonb DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_create_feed' LANGUAGE C;

CREATE FUNCTION haul.alter_feed(
    name             text,
    server           text DEFAULT NULL,
    directory        text DEFAULT NULL,
    owner            text DEFAULT NULL,
    workers          integer DEFAULT NULL,
    triggers         text DEFAULT NULL,
    skip_mvcelmwarn  boolean DEFAULT NULL,
    sqlerr_skip_info text DEFAULT NULL,
    skip_sqlstates   text[] DEFAULT NULL,
    options          jsonb DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_alter_feed' LANGUAGE C;

CREATE FUNCTION haul.drop_feed(name text, drop_slot boolean DEFAULT true)
RETURNS void AS 'MODULE_PATHNAME', 'haul_drop_feed' LANGUAGE C;

CREATE FUNCTION haul.map_table(
    feed           text,
    source         text,
    target         regclass,
    key            text[] DEFAULT NULL,
    map            jsonb DEFAULT NULL,
    filter         text DEFAULT NULL,
    kind           text DEFAULT 'mirror',
    on_delete      text DEFAULT 'delete_row',
    on_truncate    text DEFAULT NULL,
    row_editor     text DEFAULT NULL,
    column_editors jsonb DEFAULT NULL,
    ignore         text[] DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_map_table' LANGUAGE C;

CREATE FUNCTION haul.unmap_table(feed text, source text, target regclass DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_unmap_table' LANGUAGE C;

CREATE FUNCTION haul.start_feed(name text)
RETURNS void AS 'MODULE_PATHNAME', 'haul_start_feed' LANGUAGE C;
CREATE FUNCTION haul.stop_feed(name text)
RETURNS void AS 'MODULE_PATHNAME', 'haul_stop_feed' LANGUAGE C;
CREATE FUNCTION haul.wait_feed(name text, timeout interval DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_wait_feed' LANGUAGE C;

CREATE FUNCTION haul.enqueue(feed text, change jsonb)
RETURNS bigint AS 'MODULE_PATHNAME', 'haul_enqueue' LANGUAGE C;

CREATE FUNCTION haul.skip_change(feed text, change_id bigint DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'haul_skip_change' LANGUAGE C;
CREATE FUNCTION haul.retry_unimported(feed text, change_id bigint DEFAULT NULL)
RETURNS TABLE (change_id bigint, applied boolean, error text)
AS 'MODULE_PATHNAME', 'haul_retry_unimported' LANGUAGE C ROWS 10;
CREATE FUNCTION haul.discard_unimported(feed text, change_id bigint DEFAULT NULL)
RETURNS bigint AS 'MODULE_PATHNAME', 'haul_discard_unimported' LANGUAGE C;

CREATE FUNCTION haul.verify_feed(name text)
RETURNS TABLE (source text, target regclass, matches boolean, source_rows bigint,
               target_rows bigint, source_hash bigint, target_hash bigint,
               differing_keys text[], note text)
AS 'MODULE_PATHNAME', 'haul_verify_feed' LANGUAGE C ROWS 10;
CREATE FUNCTION haul.sync_sequences(name text)
RETURNS TABLE (sequence regclass, last_value bigint)
AS 'MODULE_PATHNAME', 'haul_sync_sequences' LANGUAGE C ROWS 10;

CREATE FUNCTION haul.feed_worker_is_alive(pid integer) RETURNS boolean
AS 'MODULE_PATHNAME', 'haul_feed_worker_is_alive' LANGUAGE C STRICT STABLE;
CREATE FUNCTION haul.feed_retained_wal(name text) RETURNS bigint
AS 'MODULE_PATHNAME', 'haul_feed_retained_wal' LANGUAGE C STRICT STABLE COST 100000;

COMMENT ON FUNCTION haul.create_feed IS 'define a stream of changes from a publication, a directory or a queue';
COMMENT ON FUNCTION haul.alter_feed IS 'change the settings of a feed';
COMMENT ON FUNCTION haul.drop_feed IS 'remove a feed, with its queue and its replication slot';
COMMENT ON FUNCTION haul.map_table IS 'say where and how a feed applies the changes to a table';
COMMENT ON FUNCTION haul.unmap_table IS 'undo haul.map_table';
COMMENT ON FUNCTION haul.start_feed IS 'have a feed apply changes, once this transaction commits';
COMMENT ON FUNCTION haul.stop_feed IS 'have a feed apply no more changes';
COMMENT ON FUNCTION haul.wait_feed IS 'wait until a feed has applied all that has been sent';
COMMENT ON FUNCTION haul.enqueue IS 'send a change to a feed, as part of this transaction';
COMMENT ON FUNCTION haul.skip_change IS 'go on without the change that a feed has stopped at';
COMMENT ON FUNCTION haul.retry_unimported IS 'try again the changes that a feed has skipped or stopped at';
COMMENT ON FUNCTION haul.discard_unimported IS 'forget changes that a feed has skipped';
COMMENT ON FUNCTION haul.verify_feed IS 'compare each published table with its targets';
COMMENT ON FUNCTION haul.sync_sequences IS 'advance the sequences of a feed''s tables for a cut-over';
COMMENT ON FUNCTION haul.feed_worker_is_alive IS 'internal: is this process the worker of a feed?';
COMMENT ON FUNCTION haul.feed_retained_wal IS 'internal: asks a feed''s source how much WAL it keeps';

CREATE VIEW haul.feeds WITH (security_barrier) AS
    SELECT feed_id, name, owner, publication, server, slot, directory,
           publication IS NULL AND directory IS NULL AS queue, copy_data, workers, triggers,
           skip_mvcelmwarn, sqlerr_skip_info, skip_sqlstates, options
    FROM haul.feed_definition
    WHERE owner IN (SELECT rolname FROM pg_catalog.pg_roles
                    WHERE pg_catalog.pg_has_role(oid, 'USAGE'))
       OR (SELECT rolsuper FROM pg_catalog.pg_roles WHERE rolname = CURRENT_USER);

CREATE VIEW haul.feed_tables WITH (security_barrier) AS
    SELECT name AS feed, pg_catalog.format('%I.%I', source_schema, source_table) AS source,
           target, key, map, filter, kind, on_delete, NULLIF(on_truncate, 'default') AS on_truncate,
           row_editor, column_editors, ignore
    FROM haul.feeds JOIN haul.feed_mapping USING (feed_id);

CREATE FUNCTION haul.feed_position(publication text, file text, place bigint) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE WHEN place = 0 AND file IS NULL THEN NULL
            WHEN publication IS NOT NULL THEN ('0/0'::pg_lsn + place::numeric)::text
            ELSE COALESCE(file || ':', '') || place::text END;

COMMENT ON FUNCTION haul.feed_position IS 'internal: how the views spell a place in a feed';

CREATE VIEW haul.feed_status WITH (security_barrier) AS
    SELECT name, shown.state, CASE WHEN alive THEN pid END AS pid,
           haul.feed_position(publication, file, place) AS position,
           -- A worker cannot say that it has fallen behind until it commits.
           CASE WHEN shown.state = 'running' AND NOT is_behind THEN
                COALESCE((SELECT busy FROM pg_catalog.pg_stat_get_activity(own.pid),
                                           LATERAL (SELECT pg_catalog.statement_timestamp() - xact_start) t (busy)
                          WHERE busy > interval '1 s'), interval '0')
                ELSE pg_catalog.statement_timestamp() - source_time END AS lag,
           source_time, apply_time,
           transactions, inserts, updates, deletes, truncates, filtered, skipped, rows_copied,
           CASE WHEN queue THEN (SELECT pg_catalog.count(*) FROM haul.feed_queue q
                                 WHERE q.feed_id = feeds.feed_id) END AS queued,
           CASE WHEN publication IS NOT NULL THEN haul.feed_retained_wal(name) END AS retained_wal,
           message || COALESCE(E'\nDETAIL:  ' || detail, '') || COALESCE(E'\nHINT:  ' || hint, '')
                   || COALESCE(E'\nCONTEXT:  ' || context, '') AS last_error,
           sqlstate AS last_sqlstate, error_time
    FROM haul.feeds
    JOIN haul.feed_progress USING (feed_id)
    LEFT JOIN (SELECT *, haul.feed_worker_is_alive(pid) AS alive FROM haul.feed_state
               WHERE database = (SELECT oid FROM pg_catalog.pg_database
                                 WHERE datname = pg_catalog.current_database())) own USING (feed_id),
    LATERAL (SELECT CASE WHEN own.state IS NULL THEN 'stopped'
                         WHEN alive OR own.pid = 0 OR own.state = 'error' THEN own.state
                         ELSE 'down' END AS state) shown;

CREATE VIEW haul.unimported WITH (security_barrier) AS
    SELECT name AS feed, change_id, status, source_table,
           haul.feed_position(publication, file, CASE WHEN queue THEN number ELSE place END) AS position,
           source_time, logged_at, sqlstate, message, detail, change::jsonb
    FROM haul.feeds JOIN haul.unimported_log USING (feed_id);

GRANT SELECT ON haul.feeds, haul.feed_tables, haul.feed_status, haul.unimported TO PUBLIC;

COMMENT ON VIEW haul.feeds IS 'the definitions of feeds';
COMMENT ON VIEW haul.feed_tables IS 'what haul.map_table has defined';
COMMENT ON VIEW haul.feed_status IS 'how far each feed has got, and why it has stopped';
COMMENT ON VIEW haul.unimported IS 'changes that feeds could not apply, with their reasons';
