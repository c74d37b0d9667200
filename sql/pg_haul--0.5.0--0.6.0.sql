\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Queues

ALTER TABLE haul.feed_queue
    ALTER change DROP NOT NULL,
    ADD count  integer NOT NULL DEFAULT 1,
    ADD bundle bytea,
    ADD CHECK ((change IS NULL) <> (bundle IS NULL));

-- A bundle fills a page, and compressing it would take longer than all else.
ALTER TABLE haul.feed_queue ALTER bundle SET STORAGE EXTERNAL;
DO $$ BEGIN
    EXECUTE pg_catalog.format('ALTER TABLE haul.feed_queue SET (toast_tuple_target = %s)',
                              pg_catalog.current_setting('block_size')::integer - 32);
END $$;

CREATE FUNCTION haul.feed_unwritten(feed_id bigint)
RETURNS bigint AS 'MODULE_PATHNAME', 'haul_feed_unwritten' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION haul.feed_unwritten IS 'internal: how many changes this transaction has yet to write to a queue';

CREATE OR REPLACE VIEW haul.feed_status WITH (security_barrier) AS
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
           CASE WHEN queue THEN (SELECT COALESCE(pg_catalog.sum(q.count), 0) FROM haul.feed_queue q
                                 WHERE q.feed_id = feeds.feed_id)
                                + haul.feed_unwritten(feeds.feed_id) END AS queued,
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

-- Loads

-- Only money depends on a setting, and helpers are given that.
CREATE FUNCTION haul.read_number(
    value        text,
    of_type      anyelement,
    "decimal"    text,
    thousands    text,
    doubts_point boolean)
RETURNS anyelement AS 'MODULE_PATHNAME', 'haul_read_number' LANGUAGE C IMMUTABLE PARALLEL SAFE;

COMMENT ON FUNCTION haul.read_number IS 'internal: a cast from text to a number in the expressions of a load';

-- Rejects and load ids.  Whoever may delete from a view may LOCK it, and with it the tables
-- below, by the rights of the view's owner.  That fails on coming to one that goes by the user's.

CREATE VIEW haul.not_for_locking AS SELECT;
CREATE VIEW haul.lock_guard WITH (security_invoker) AS SELECT FROM haul.not_for_locking;
GRANT SELECT ON haul.not_for_locking TO PUBLIC;

COMMENT ON VIEW haul.not_for_locking IS 'internal: one row, which users may read but not lock';
COMMENT ON VIEW haul.lock_guard IS 'internal: keeps users from locking a view that reads it';

CREATE OR REPLACE VIEW haul.rejects WITH (security_barrier) AS
    SELECT run_id, reject_number, owner::name, target, file, line, column_name,
           constraint_name, sqlstate, message, detail, record,
           CASE WHEN sqlstate = '22P04' OR (column_name IS NOT NULL AND sqlstate NOT LIKE '23%')
                THEN 'bad' ELSE 'failed' END AS kind,
           (SELECT nullif(max(r.reloaded_by), 0) FROM haul.reject_run r
            WHERE r.run_id = reject_log.run_id) AS reloaded_by
    FROM haul.reject_log
    WHERE haul.is_own(owner) AND EXISTS (SELECT FROM haul.lock_guard);

CREATE OR REPLACE VIEW haul.load_ids WITH (security_barrier) AS
    SELECT target, load_id, run_id, owner::name, loaded
    FROM haul.load_id_log
    WHERE EXISTS (SELECT FROM pg_catalog.pg_class c
                  WHERE c.oid = target
                    AND (pg_catalog.pg_has_role(c.relowner, 'USAGE') OR haul.is_own(owner)))
      AND EXISTS (SELECT FROM haul.lock_guard);
