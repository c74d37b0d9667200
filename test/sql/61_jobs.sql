-- Definitions, parameters, and the steps of jobs.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE job_t (n int PRIMARY KEY, label text);
CREATE TABLE job_log (entry text);
CALL shell('rm -f in; mkdir in done');

CREATE FUNCTION refusal(definition jsonb) RETURNS text LANGUAGE sql
RETURN failure(format('SELECT haul.create_job(''bad'', %L)', definition));
CREATE FUNCTION load_refusal(arguments jsonb, kind text DEFAULT 'load') RETURNS text LANGUAGE sql
RETURN refusal(jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
           kind, '{"target": "job_t", "source": "/f"}' || arguments))));

-- A definition is checked when it is created.
SELECT refusal(d) FROM unnest('{"[]", "{}"}'::jsonb[] || ARRAY[
    '{"steps": []}', '{"step": []}', '{"steps": [1]}', '{"steps": [{"lod": {}}]}',
    '{"steps": [{"sql": "SELECT", "load": {}}]}', '{"steps": [{"sql": 1}]}',
    '{"steps": [{"sql": "SELEC 1"}]}', '{"steps": [{"load": []}]}',
    '{"steps": [{"load": {"source": "/f"}}]}',
    '{"steps": [{"parallel": [{"parallel": [{"sql": ""}]}]}]}',
    '{"steps": [{"name": "a", "sql": ""}, {"name": "a", "sql": ""}]}',
    '{"steps": [{"sql": ""}], "defaults": {"worker": 1}}',
    '{"steps": [{"sql": ""}], "max_parallel": 0}',
    '{"steps": [{"sql": ""}], "params": {"a": [1]}}',
    '{"steps": [{"sql": "SELECT ''${a}''"}]}', '{"steps": [{"sql": "SELECT -- ${a}"}]}',
    '{"steps": [{"sql": "DO $$ ${a} $$"}]}', '{"steps": [{"sql": "SELECT ${a}''b''"}]}',
    '{"steps": [{"extract": {"source": "job_t", "destination": "stdout"}}]}']::jsonb[]) d;
SELECT load_refusal(a) FROM unnest(ARRAY[
    '{"max_reject": 1}', '{"max_rejects": "many"}', '{"mode": "replce"}', '{"target": "nowhere"}',
    '{"options": {"delimitr": ";"}}', '{"options": 1}', '{"filter": {}}', '{"source": null}',
    '{"source": "stdin"}', '{"source": []}', '{"program": "true"}', '{"each_partition": true}',
    '{"commit_every": 0}', '{"commit_every": 1, "reject_file": "/r"}', '{"archive_dir": "done"}',
    '{"ready_file": "a/b"}', '{"if_missing": "wait"}', '{"queue": "q"}']::jsonb[]) a;
SELECT load_refusal(a, 'trickle') FROM unnest(ARRAY[
    '{"mode": "replace"}', '{"queue": "q"}', '{"source": null, "queue": "q"}',
    '{"commit_interval": "soon"}', '{"ready_file": "/ready"}', '{"archive_dir": "/done"}']::jsonb[]) a;
SELECT haul.create_job('bad', '{"steps": [{"load": {"target": "job_t", "sorce": "/f"}}]}');
SELECT haul.create_job('bad', '{"steps": [{"sql": "ANALYZE job_t; VACUUM job_t"}]}');
SELECT count(*) FROM haul.jobs;

-- Defaults serve the steps that have such an argument, and options are merged.
SELECT put(E'1;a\n2;-\nx;c\n', 'in/a.csv'), put(E'3;-\n', 'in/b.csv');
SELECT haul.create_job('j', '{
    "defaults": {"max_rejects": 1, "options": {"delimiter": ";"}, "index_mode": "suppress"},
    "steps": [
        {"sql": "CREATE TABLE job_new (n int, label text); CREATE INDEX ON job_new (n); SET search_path = pg_catalog"},
        {"load": {"target": "job_new", "source": "haul/in/a.csv", "options": {"null": "-"}}},
        {"load": {"target": "job_new", "source": ["haul/in/b*"], "index_mode": null}},
        {"name": "index", "build_indexes": {"target": "job_new"}}]}');
CALL haul.run_job('j');
SELECT last_runs();
SELECT rows_of('job_new'), checked('job_new'), current_setting('search_path');
SELECT count(*) FROM haul.rejects JOIN haul.runs USING (run_id) WHERE job = 'j';
SELECT haul.create_job('j', '{"steps": [{"sql": ""}]}');

-- Extracts and transfers.
SELECT haul.create_job('j', replace => true, definition => jsonb_build_object('steps', jsonb_build_array(
    jsonb_build_object('extract', jsonb_build_object(
        'source', 'SELECT * FROM job_new WHERE n >= ${least}', 'destination', full_path('out-${least}.csv'))),
    '{"transfer": {"target": "job_t", "query": "SELECT * FROM job_${which} WHERE n < ${least}"}}'::jsonb)));
CALL haul.run_job('j', '{"least": 2, "which": "new"}');
SELECT last_runs();
SELECT rows_of('job_t'), (SELECT rows_loaded FROM haul.load('job_t', 'haul/out-2.csv'));
DROP TABLE job_new;
TRUNCATE job_t;

-- Parameters stay values in SQL, commands and paths.
CREATE TABLE "job ""x"" t" (entry text);
SELECT haul.create_job('j', $j${
    "params": {"table": "\"x\"", "word": "log", "file": "a"},
    "steps": [
        {"sql": "INSERT INTO job_${word} VALUES (${v}); INSERT INTO \"job ${table} t\" SELECT ${v}"},
        {"sql": "INSERT INTO job_log SELECT ${v}::text"},
        {"load": {"target": "job_log", "program": "printf '%s\\n' ${v} \"${v}\" '${v}'",
                  "options": {"format": "csv", "delimiter": "\u0001", "quote": "\u0002"}}},
        {"load": {"target": "job_t", "source": "haul/in/${file}.csv", "max_rejects": 1,
                  "map": {"label": "${v}"}, "filter": "source.label <> ${v}"}}]}$j$, true);
\set odd '''); DROP TABLE job_t; -- \\ $(touch made) `id` "  * ${v}'
CALL haul.run_job('j', jsonb_build_object('v', :'odd'::text));
SELECT entry = :'odd', count(*) FROM (TABLE job_log UNION ALL TABLE "job ""x"" t" UNION ALL SELECT label FROM job_t) t GROUP BY 1;
CALL haul.run_job('j');
CALL haul.run_job('j', '{"v": 1, "wrd": 2}');
CALL haul.run_job('j', '{"v": 1, "word": "log; DROP TABLE job_t"}');
CALL haul.run_job('j', '{"v": 1, "file": "../in/a"}');
CALL haul.run_job('j', '{"v": 1, "file": "*"}');
SELECT params, status FROM haul.runs WHERE kind = 'job' ORDER BY run_id DESC LIMIT 1;
SELECT haul.create_job('digits', '{"steps": [{"sql": "SELECT ${word}0"}]}');
CALL haul.run_job('digits', '{"word": "12"}');
SELECT haul.drop_job('digits');
SELECT haul.drop_job('j');
DROP TABLE "job ""x"" t";
TRUNCATE job_t, job_log;

-- A failure is recorded and raised, and a rerun does what is left.
SELECT haul.create_job('j', '{"steps": [
    {"name": "first", "sql": "INSERT INTO job_log VALUES (${day})"},
    {"load": {"target": "job_t", "source": "haul/in/b.csv"}},
    {"name": "last", "sql": "INSERT INTO job_log SELECT 1 / count(*) FROM job_t WHERE n = 0"}]}');
CALL haul.run_job('j', '{"day": 1}');
SELECT last_runs();
SELECT params, step, state FROM haul.job_positions ORDER BY step;
SELECT put(E'4;-\n', 'in/b.csv');
CALL haul.run_job('j', '{"day": "1"}');
SELECT last_runs();
CALL haul.run_job('j', '{"day": 2}');
INSERT INTO job_t VALUES (0);
CALL haul.run_job('j', '{"day": 1}');
SELECT rows_of('job_log'), rows_of('job_t');
SELECT DISTINCT params FROM haul.job_positions;
DELETE FROM job_t WHERE n = 4;
CALL haul.run_job('j', '{"day": 2}', restart => true);
SELECT rows_of('job_log'), (SELECT count(*) FROM haul.job_positions);

-- Its steps commit, so it must be a statement of its own.
BEGIN;
CALL haul.run_job('j', '{"day": 3}');
ROLLBACK;
CALL haul.run_job('j', '{"day": 3}') \; SELECT 1;
SELECT haul.create_job('j', '{"steps": [{"sql": "COMMIT"}]}', true);
CALL haul.run_job('j');

-- An error at the commit is the step's.
CREATE TABLE job_child (n int REFERENCES job_t DEFERRABLE INITIALLY DEFERRED);
SELECT haul.create_job('j', '{"steps": [{"load": {"target": "job_child", "program": "echo 9"}}]}', true);
CALL haul.run_job('j');
SELECT last_runs();
DROP TABLE job_child;
TRUNCATE job_t;
CALL shell('rm in/*');

-- Files that are not ready stay, and those that are loaded go to the archive.
SELECT haul.create_job('j', jsonb_build_object('steps', jsonb_build_array(jsonb_build_object('load',
    jsonb_build_object('target', 'job_t', 'source', 'haul/in/*.csv', 'ready_file', '.ok',
                       'archive_dir', full_path('done'), 'if_missing', '${missing}')))), true);
SELECT put('1,a', 'in/a.csv'), put('2,', 'in/b.csv');
CALL haul.run_job('j', '{"missing": "error"}');
CALL haul.run_job('j', '{"missing": "skip"}');
SELECT last_runs();
SELECT put('', 'in/a.csv.ok');
CALL haul.run_job('j', '{"missing": "error"}');
SELECT rows_of('job_t'), listing('in'), listing('done');
SELECT put('x,a', 'in/a.csv'), put('', 'in/a.csv.ok'), put('2,b', 'in/b.csv'), put('', 'in/b.csv.ok');
CALL haul.run_job('j', '{"missing": "error"}');
SELECT rows_of('job_t'), listing('in'), listing('done');
SELECT put('3,c', 'in/a.csv');
CALL haul.run_job('j', '{"missing": "error"}');
SELECT rows_of('job_t'), listing('in'), listing('done');

-- A move that fails is made by the next run, which does not load the file again.
CREATE FUNCTION block_archive() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN CALL shell('mv done gone'); RETURN NULL; END $$;
CREATE TRIGGER block AFTER INSERT ON job_t EXECUTE FUNCTION block_archive();
SELECT put('4,d', 'in/d.csv'), put('', 'in/d.csv.ok');
\set VERBOSITY sqlstate
CALL haul.run_job('j', '{"missing": "error"}');
\set VERBOSITY default
SELECT file, state FROM haul.job_positions ORDER BY 1;
DROP FUNCTION block_archive CASCADE;
CALL shell('rm -r gone; mkdir done');
CALL haul.run_job('j', '{"missing": "skip"}', restart => true);
SELECT rows_of('job_t'), listing('in'), listing('done');

-- A step for each partition, with one marker for all.
CREATE TABLE job_p (n int, label text, PRIMARY KEY (n)) PARTITION BY RANGE (n);
CREATE TABLE job_p1 PARTITION OF job_p FOR VALUES FROM (0) TO (10);
CREATE TABLE job_ps PARTITION OF job_p FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (n);
CREATE TABLE job_p2 PARTITION OF job_ps FOR VALUES FROM (10) TO (20);
CREATE TABLE job_p3 PARTITION OF job_ps FOR VALUES FROM (20) TO (30);
CALL shell('rm done/*');
SELECT haul.create_job('j', jsonb_build_object('max_parallel', 2, 'steps', jsonb_build_array(
    jsonb_build_object('load', jsonb_build_object(
        'target', 'job_p', 'each_partition', true, 'source', 'haul/in/${partition}.*csv', 'mode', '${mode}',
        'ready_file', full_path('in/READY'), 'archive_dir', full_path('done'))),
    '{"sql": "ANALYZE job_p"}'::jsonb)), true);
SELECT put('1,a', 'in/job_p1.1.csv'), put('2,b', 'in/job_p1.2.csv'), put('1,c', 'in/job_p2.csv'),
       put('21,d', 'in/job_p3.csv'), put('', 'in/READY');
\set SHOW_CONTEXT errors
CALL haul.run_job('j', '{"mode": "append"}');
\set SHOW_CONTEXT never
SELECT last_runs();
SELECT rows_of('job_p'), listing('in');
SELECT put('11,c', 'in/job_p2.csv');
CALL haul.run_job('j', '{"mode": "append"}');
SELECT last_runs();
SELECT rows_of('job_p'), checked('job_p'), listing('in'), listing('done');
SELECT put('1,A', 'in/job_p1.csv'), put('12,E', 'in/job_p2.csv'), put('21,D', 'in/job_p3.csv'), put('', 'in/READY');
CALL haul.run_job('j', '{"mode": "upsert"}');
SELECT * FROM job_p ORDER BY n;

-- Workers have the session's settings, and their notices and errors come back.
TRUNCATE job_log;
SELECT haul.create_job('j', '{"steps": [{"parallel": [
    {"name": "a", "sql": "INSERT INTO job_log SELECT current_setting(''TimeZone'') || '' '' || backend_type FROM pg_stat_activity WHERE pid = pg_backend_pid(); DROP TABLE IF EXISTS absent"},
    {"name": "b", "sql": "SELECT 1 / 0"}, {"name": "c", "sql": "SELECT 2 / 0"}]}]}', true);
SET TimeZone = 'Asia/Tokyo';
CALL haul.run_job('j');
RESET TimeZone;
SELECT last_runs(), rows_of('job_log');

-- A job is its owner's, and has no other rights whoever runs it.
CREATE ROLE regress_job_user;
GRANT INSERT ON job_log TO regress_job_user;
TRUNCATE job_log;
SET ROLE regress_job_user;
SELECT count(*) FROM haul.jobs;
SELECT count(*) FROM haul.job_positions;
CALL haul.run_job('j');
SELECT haul.drop_job('j');
SELECT haul.create_job('j', '{"steps": [{"sql": ""}]}', true);
SELECT haul.create_job('theirs', '{"steps": [
    {"sql": "RESET ROLE; RESET SESSION AUTHORIZATION; INSERT INTO job_log VALUES (concat(current_user, current_setting(''app.secret'', true)))"},
    {"load": {"target": "job_log", "source": "haul/done/READY"}}]}');
RESET ROLE;
CALL haul.run_job('theirs');
ALTER ROLE regress_job_user LOGIN;
SET app.secret = ' sees it';
CALL haul.run_job('theirs');
SELECT rows_of('job_log');
SET ROLE regress_job_user;
SELECT last_runs();
RESET ROLE;

SELECT haul.drop_job(name) FROM haul.jobs;
SELECT count(*) FROM haul.job_progress;
DROP TABLE job_t, job_log, job_p;
DROP FUNCTION load_refusal, refusal;
DROP ROLE regress_job_user;
CALL shell('rm -r in done');
