\echo Use "ALTER EXTENSION pg_haul UPDATE" to load this file. \quit

-- Runs.  Only the C code writes this table; src/common/run_record.h says what it holds.

CREATE TABLE haul.run_log (
    run_id        bigint NOT NULL,
    started_at    timestamptz NOT NULL,
    updated_at    timestamptz NOT NULL,
    parent_id     bigint NOT NULL,
    kind          text NOT NULL,
    job           text,
    step          text,
    params        json,
    owner         haul.owner NOT NULL,
    pid           integer NOT NULL,
    target        text,
    status        text NOT NULL,
    phase         text NOT NULL,
    files         text[],
    file_count    bigint NOT NULL,
    rows_read     bigint NOT NULL,
    rows_loaded   bigint NOT NULL,
    rows_rejected bigint NOT NULL,
    rows_filtered bigint NOT NULL,
    bytes         bigint NOT NULL,
    work_done     bigint NOT NULL,
    work_total    bigint NOT NULL,
    phases        json NOT NULL,
    note          text,
    sqlstate      text,
    error         text
);

CREATE INDEX run_log_index ON haul.run_log (run_id);
SELECT pg_catalog.pg_extension_config_dump('haul.run_log', '');

CREATE FUNCTION haul.recent_runs() RETURNS SETOF haul.run_log
AS 'MODULE_PATHNAME', 'haul_recent_runs' LANGUAGE C STABLE ROWS 10;

CREATE FUNCTION haul.stop(run_id bigint) RETURNS boolean
AS 'MODULE_PATHNAME', 'haul_stop' LANGUAGE C STRICT;

CREATE VIEW haul.runs WITH (security_barrier) AS
    SELECT run_id, NULLIF(parent_id, 0) AS parent_id, kind, job, step, params::jsonb, owner::name,
           target, status, started_at,
           CASE WHEN status <> 'running' THEN updated_at END AS ended_at,
           updated_at - started_at AS elapsed, phases::jsonb, files, file_count, bytes,
           rows_read, rows_loaded, rows_rejected, rows_filtered, note, sqlstate, error
    FROM (SELECT * FROM haul.run_log
          UNION ALL
          SELECT * FROM haul.recent_runs() r
          WHERE NOT EXISTS (SELECT FROM haul.run_log WHERE run_id = r.run_id)) runs
    WHERE haul.is_own(owner);

CREATE VIEW haul.progress AS
    SELECT run_id, pid, kind, job, step, target, phase,
           pg_catalog.floor(100 * share)::integer AS per_cent,
           '[' || pg_catalog.rpad(pg_catalog.repeat('#', pg_catalog.floor(20 * share)::integer),
                                  20, '.') || ']' AS bar,
           rows_read, rows_loaded, rows_rejected, bytes,
           (rows_read / seconds)::bigint AS rows_per_second,
           (bytes / seconds)::bigint AS bytes_per_second,
           pg_catalog.date_trunc('second', updated_at - started_at) AS elapsed,
           CASE WHEN phase IN ('reading', 'writing') AND share > 0 THEN
                pg_catalog.ceil(seconds * (1 - share) / share) * interval '1 s' END AS time_left
    FROM haul.recent_runs(),
         LATERAL (SELECT CASE WHEN work_total > 0 AND kind <> 'trickle'
                              THEN LEAST(work_done::float8 / work_total, 1) END,
                         GREATEST(pg_catalog.date_part('epoch', updated_at - started_at)
                                  - COALESCE((phases ->> 'preparing')::float8, 0), 0.001)
                 ) AS t (share, seconds)
    WHERE status = 'running';

GRANT SELECT ON haul.runs, haul.progress TO PUBLIC;

COMMENT ON FUNCTION haul.recent_runs IS 'internal: the runs that are under way or have just failed';
COMMENT ON FUNCTION haul.stop IS 'cancel a run';
COMMENT ON VIEW haul.runs IS 'each load, extract, transfer, job and step, and how it ended';
COMMENT ON VIEW haul.progress IS 'how far each run that is under way has got';

-- Jobs.  Only the C code writes these tables; src/job/catalog.h says what they hold.

CREATE SEQUENCE haul.job_id_seq AS integer;

CREATE TABLE haul.job_definition (
    job_id      bigint NOT NULL,
    name        text NOT NULL UNIQUE,
    owner       haul.owner NOT NULL,
    definition  jsonb NOT NULL,
    search_path text NOT NULL
);

CREATE TABLE haul.job_progress (
    job_id      bigint NOT NULL,
    task        bigint NOT NULL,
    file_key    bigint NOT NULL,
    step        text NOT NULL,
    partition   text,
    params      json,
    state       text NOT NULL,
    file        text,
    device      bigint NOT NULL,
    inode       bigint NOT NULL,
    size        bigint NOT NULL,
    modified    bigint NOT NULL,
    place       bigint NOT NULL,
    line        bigint NOT NULL,
    checksum    integer NOT NULL,
    archive_dir text
);

CREATE TABLE haul.job_message (
    job_id bigint NOT NULL,
    task   bigint NOT NULL,
    number bigint NOT NULL,
    ids    text[] NOT NULL
);

CREATE INDEX job_definition_index ON haul.job_definition (job_id);
CREATE INDEX job_progress_index ON haul.job_progress (job_id, task, file_key);
CREATE INDEX job_message_index ON haul.job_message (job_id, task, number);

SELECT pg_catalog.pg_extension_config_dump('haul.job_id_seq', '');
SELECT pg_catalog.pg_extension_config_dump('haul.job_definition', '');
SELECT pg_catalog.pg_extension_config_dump('haul.job_progress', '');
SELECT pg_catalog.pg_extension_config_dump('haul.job_message', '');

CREATE FUNCTION haul.create_job(name text, definition jsonb, replace boolean DEFAULT false)
RETURNS void AS 'MODULE_PATHNAME', 'haul_create_job' LANGUAGE C;

CREATE FUNCTION haul.alter_job(name text, owner text)
RETURNS void AS 'MODULE_PATHNAME', 'haul_alter_job' LANGUAGE C;

CREATE FUNCTION haul.drop_job(name text)
RETURNS void AS 'MODULE_PATHNAME', 'haul_drop_job' LANGUAGE C;

CREATE PROCEDURE haul.run_job(name text, params jsonb DEFAULT NULL, restart boolean DEFAULT false)
AS 'MODULE_PATHNAME', 'haul_run_job' LANGUAGE C;

CREATE VIEW haul.jobs WITH (security_barrier) AS
    SELECT job_id, name, owner::name, definition, search_path
    FROM haul.job_definition
    WHERE haul.is_own(owner);

CREATE VIEW haul.job_positions WITH (security_barrier) AS
    SELECT name AS job, params::jsonb, step, partition, state, file, NULLIF(line, 0) AS next_line
    FROM haul.jobs JOIN haul.job_progress USING (job_id);

GRANT SELECT ON haul.jobs, haul.job_positions TO PUBLIC;

CREATE FUNCTION haul.amqp_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME', 'haul_amqp_validator' LANGUAGE C STRICT;

CREATE FOREIGN DATA WRAPPER haul_amqp VALIDATOR haul.amqp_validator;

COMMENT ON FUNCTION haul.create_job IS 'define a series of steps, or change one';
COMMENT ON FUNCTION haul.alter_job IS 'give a job another owner';
COMMENT ON FUNCTION haul.drop_job IS 'remove a job';
COMMENT ON PROCEDURE haul.run_job IS 'run a job, or what its last run has left to do';
COMMENT ON FUNCTION haul.amqp_validator IS 'internal: checks the options of haul_amqp';
COMMENT ON FOREIGN DATA WRAPPER haul_amqp IS 'its servers are the message brokers of trickles';
COMMENT ON VIEW haul.jobs IS 'the definitions of jobs';
COMMENT ON VIEW haul.job_positions IS 'what unfinished runs and trickles have committed';

-- Shards.  src/shard/commit.c says what this holds.  A dump leaves it out.

CREATE TABLE haul.shard_commit (
    key            bigint NOT NULL,
    name           text NOT NULL,
    owner          oid NOT NULL,
    shard          regclass NOT NULL,
    mapped_user    oid NOT NULL,
    transaction_id bigint NOT NULL
);
CREATE INDEX shard_commit_index ON haul.shard_commit (key);

CREATE FUNCTION haul.forget_commit(name text)
RETURNS void AS 'MODULE_PATHNAME', 'haul_forget_commit' LANGUAGE C STRICT;

COMMENT ON FUNCTION haul.forget_commit IS 'go on after a commit that reached shards, but not this server';

-- Granted directories.  src/io/grants.c says why they are foreign servers.

CREATE FUNCTION haul.directory_validator(text[], oid) RETURNS void
AS 'MODULE_PATHNAME', 'haul_directory_validator' LANGUAGE C STRICT;

CREATE FOREIGN DATA WRAPPER haul_directory VALIDATOR haul.directory_validator;

CREATE FUNCTION haul.grant_directory(path text, role text, access text DEFAULT 'read')
RETURNS void AS 'MODULE_PATHNAME', 'haul_grant_directory' LANGUAGE C;

CREATE FUNCTION haul.revoke_directory(path text, role text, access text DEFAULT 'read_write')
RETURNS void AS 'MODULE_PATHNAME', 'haul_revoke_directory' LANGUAGE C;

CREATE VIEW haul.granted_directories AS
    SELECT path, COALESCE(r.rolname, 'public') AS role,
           pg_catalog.string_agg(DISTINCT access, '_' ORDER BY access) AS access, real_path
    FROM pg_catalog.pg_foreign_server s
    JOIN pg_catalog.pg_foreign_data_wrapper w ON w.oid = srvfdw AND fdwname = 'haul_directory'
    CROSS JOIN LATERAL (
        SELECT pg_catalog.min(option_value) FILTER (WHERE option_name = 'path'),
               pg_catalog.min(option_value) FILTER (WHERE option_name = 'real_path'),
               pg_catalog.min(option_value) FILTER (WHERE option_name = 'access')
        FROM pg_catalog.pg_options_to_table(srvoptions)) o (path, real_path, access)
    CROSS JOIN pg_catalog.aclexplode(srvacl)
    LEFT JOIN pg_catalog.pg_roles r ON r.oid = grantee
    WHERE r.oid IS NULL OR pg_catalog.pg_has_role(r.oid, 'USAGE')
    GROUP BY path, real_path, r.rolname;

GRANT SELECT ON haul.granted_directories TO PUBLIC;

COMMENT ON FUNCTION haul.directory_validator IS 'internal: checks the options of haul_directory';
COMMENT ON FOREIGN DATA WRAPPER haul_directory IS 'its servers are the directories of haul.grant_directory';
COMMENT ON FUNCTION haul.grant_directory IS 'let a role read or write the files under a directory';
COMMENT ON FUNCTION haul.revoke_directory IS 'take back what haul.grant_directory gave';
COMMENT ON VIEW haul.granted_directories IS 'who may read or write under which directory';

-- Rejects

-- A run that is under way may be about to replace its row.
CREATE FUNCTION haul.forget_reject_runs() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM haul.delete_row('reject_run', ctid) FROM haul.reject_run r
    WHERE run_id IN (SELECT run_id FROM deleted EXCEPT SELECT run_id FROM haul.progress)
      AND NOT EXISTS (SELECT FROM haul.reject_log WHERE run_id = r.run_id);
    RETURN NULL;
END $$;

REVOKE ALL ON FUNCTION haul.forget_reject_runs FROM PUBLIC;
COMMENT ON FUNCTION haul.forget_reject_runs IS 'internal: removes the arguments of a run with its last reject';

CREATE TRIGGER forget_reject_runs AFTER DELETE ON haul.reject_log
    REFERENCING OLD TABLE AS deleted
    FOR EACH STATEMENT EXECUTE FUNCTION haul.forget_reject_runs();

-- Feeds

ALTER TABLE haul.feed_share
    ADD inserts  bigint NOT NULL DEFAULT 0,
    ADD updates  bigint NOT NULL DEFAULT 0,
    ADD deletes  bigint NOT NULL DEFAULT 0,
    ADD filtered bigint NOT NULL DEFAULT 0;

-- Comments for older objects

COMMENT ON FUNCTION haul.index_reference_in IS 'internal: I/O for haul.index_reference';
COMMENT ON FUNCTION haul.index_reference_out IS 'internal: I/O for haul.index_reference';
COMMENT ON FUNCTION haul.index_reference_recv IS 'internal: I/O for haul.index_reference';
COMMENT ON FUNCTION haul.index_reference_send IS 'internal: I/O for haul.index_reference';
COMMENT ON FUNCTION haul.fdw_handler IS 'internal: the handler of haul_fdw';
COMMENT ON FUNCTION haul.fdw_validator IS 'internal: checks the options of haul_fdw';
COMMENT ON FOREIGN DATA WRAPPER haul_fdw IS 'its tables query files in place';

-- Shards

CREATE FUNCTION haul.held_rows() RETURNS SETOF record
AS 'MODULE_PATHNAME', 'haul_held_rows' LANGUAGE C;

COMMENT ON FUNCTION haul.held_rows
    IS 'internal: the rows that a load''s INSERT statement hands to Citus';

-- Our rows say what runs as whom.  So pg_write_all_data, or a default privilege, must not
-- be enough to write them.  Rejects are only data, and users change them through their view.

CREATE FUNCTION haul.refuse_writing() RETURNS trigger
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT (SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = TG_RELID) THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of table %s', TG_TABLE_NAME);
    END IF;
    RETURN NULL;
END $$;

COMMENT ON FUNCTION haul.refuse_writing IS 'internal: keeps all but their owner from writing pg_haul''s tables';

DO $$
DECLARE
    own regclass;
BEGIN
    FOR own IN SELECT c.oid FROM pg_catalog.pg_class c
               JOIN pg_catalog.pg_depend ON classid = c.tableoid AND objid = c.oid AND deptype = 'e'
               JOIN pg_catalog.pg_extension e ON e.oid = refobjid AND extname = 'pg_haul'
               WHERE relkind = 'r' AND relname <> 'reject_log'
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER refuse_writing BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s
             EXECUTE FUNCTION haul.refuse_writing()', own);
    END LOOP;
END $$;

-- Dropping.  src/drop/drop.c does the work, for which the library must be loaded.

CREATE FUNCTION haul.watch_drop() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    LOAD 'MODULE_PATHNAME';
EXCEPTION WHEN OTHERS THEN
    -- A library that has been removed must not keep anything from being dropped.
END $$;

COMMENT ON FUNCTION haul.watch_drop IS 'internal: loads the library, in case the extension is being dropped';

CREATE EVENT TRIGGER pg_haul_watch_drop ON ddl_command_start
    WHEN TAG IN ('DROP EXTENSION', 'DROP SCHEMA', 'DROP OWNED') EXECUTE FUNCTION haul.watch_drop();
ALTER EVENT TRIGGER pg_haul_watch_drop ENABLE ALWAYS;
