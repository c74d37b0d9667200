-- What could make a job miss rows, tear them or load them twice.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE inp (n int, label text);
CALL shell('mkdir in done');

CREATE PROCEDURE define(arguments jsonb, kind text DEFAULT 'load') LANGUAGE sql AS $$
    TRUNCATE inp;
    SELECT haul.drop_job(name) FROM haul.jobs;
    SELECT haul.create_job('i', jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
        kind, '{"target": "inp", "source": "haul/in/*"}' || arguments))))
$$;

-- A lost part of an extract is noticed, and a manifest is archived with its files.
CREATE PROCEDURE make_parts() LANGUAGE sql AS $$
    SELECT haul.extract('SELECT n, ''a'' AS label FROM generate_series(1, 4) n', full_path('in/e.csv'), parts => 2)
$$;
CALL make_parts();
CALL shell('mv in/e.0002.csv .');
CALL define('{"commit_every": 10}');
CALL haul.run_job('i');
CALL define(jsonb_build_object('archive_dir', full_path('done')));
CALL haul.run_job('i');
CALL shell('mv e.0002.csv in');
CALL haul.run_job('i');
SELECT count(*), listing('in'), listing('done') FROM inp;
CALL shell('rm -f in/* done/*');
CALL make_parts();
CALL define(jsonb_build_object('archive_dir', full_path('done'), 'source', 'haul/in/*.haul-manifest'));
CALL haul.run_job('i');
SELECT count(*), listing('in'), listing('done') FROM inp;
CALL shell('rm -f in/* done/*');

-- Where parts come one by one, it goes with the last.
CALL make_parts();
CALL shell('mv in/e.0002.csv .; touch in/e.0001.csv.ok');
CALL define(jsonb_build_object('archive_dir', full_path('done'), 'source', 'haul/in/*.csv', 'ready_file', '.ok',
                               'stop_when_idle', 1), 'trickle');
CALL haul.run_job('i');
SELECT count(*), listing('in'), (SELECT string_agg(state, ' ') FROM haul.job_positions) FROM inp;
CALL shell('mv e.0002.csv in; touch in/e.0002.csv.ok');
CALL haul.run_job('i');
SELECT count(*), listing('in'), listing('done'), (SELECT count(*) FROM haul.job_positions) FROM inp;
CALL shell('rm -f in/* done/*');

-- So is a file for a partition that does not exist, but not another table's.
CREATE TABLE parted (n int) PARTITION BY LIST (n);
CREATE TABLE parted_1 PARTITION OF parted FOR VALUES IN (1);
CALL shell('cd in; echo 1 | tee parted_1 parted_2 other_1 >/dev/null; touch parted_1.ok');
CALL define('{"target": "parted", "each_partition": true, "source": "haul/in/${partition}", "ready_file": ".ok"}');
CALL haul.run_job('i');
SELECT last_runs();
DROP TABLE parted;
CALL shell('rm in/*');

-- A night that has failed keeps its marker, though a later one succeeds.
TRUNCATE inp;
SELECT haul.create_job('i', jsonb_build_object(
    'defaults', jsonb_build_object('ready_file', full_path('in/${day}.ok'), 'archive_dir', full_path('done')),
    'steps', '[{"name": "a", "load": {"target": "inp", "source": "haul/in/${day}.a"}},
               {"name": "b", "load": {"target": "inp", "source": "haul/in/${day}.b"}}]'::jsonb), true);
CALL shell('cd in; echo 1,a >mon.a; echo x,b >mon.b; echo 3,a >tue.a; echo 4,b >tue.b; touch mon.ok tue.ok');
CALL haul.run_job('i', '{"day": "mon"}');
CALL haul.run_job('i', '{"day": "tue"}');
SELECT listing('in'), put('2,b', 'in/mon.b');
CALL haul.run_job('i', '{"day": "mon"}');
SELECT rows_of('inp'), listing('in'), listing('done'), (SELECT count(*) FROM haul.job_positions);
CALL shell('rm done/*');

-- A trickle does not forget the files of a directory that is away for a while.
CALL define('{"stop_when_idle": 1, "settle_time": 1}', 'trickle');
SELECT put(E'1,a\n', 'in/a');
CALL haul.run_job('i');
CALL shell('mv in away');
CALL haul.run_job('i');
CALL shell('mv away in');
CALL haul.run_job('i');
SELECT rows_of('inp');

-- Nor those of a file system that is not mounted, or that has got another number since.
UPDATE haul.job_progress SET device = device + 1;
CALL shell('mv in/a .');
CALL haul.run_job('i');
CALL shell('mv a in');
CALL haul.run_job('i');
SELECT rows_of('inp');
CALL shell('rm in/*');
CALL haul.run_job('i');
SELECT count(*) FROM haul.job_positions;

-- Unless the job says when a file is finished, no pause ends a line.
CALL define('{"stop_when_idle": 1}', 'trickle');
SELECT put(E'1,a\n2,to', 'in/a');
CALL shell('printf "3,c\n4,to" | gzip >in/b.gz; echo 5,e | gzip >in/c.gz');
CALL haul.run_job('i');
SELECT * FROM inp ORDER BY n;
CALL shell('echo rn >>in/a; echo rn | gzip >>in/b.gz');
SELECT haul.create_job('i', jsonb_set(definition, '{steps,0,trickle,settle_time}', '1'), true) FROM haul.jobs;
CALL haul.run_job('i');
SELECT * FROM inp ORDER BY n;
CALL shell('rm in/*');

-- A file has not settled just because the one before it took long.
CREATE FUNCTION send_more() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CALL shell(CASE NEW.n WHEN 1 THEN 'echo 8,slow >in/a1'
                          WHEN 8 THEN 'printf ho >>in/b; echo 9,next >in/a2; sleep 0.5'
                          WHEN 9 THEN 'echo le >>in/b' ELSE 'true' END);
    RETURN NULL;
END $$;
CREATE TRIGGER send_more AFTER INSERT ON inp FOR EACH ROW EXECUTE FUNCTION send_more();
CALL define('{"stop_when_idle": 1, "settle_time": 400, "commit_interval": 1}', 'trickle');
SELECT put(E'1,first\n2,w', 'in/b');
CALL haul.run_job('i');
SELECT * FROM inp ORDER BY n;
DROP FUNCTION send_more CASCADE;
CALL shell('rm in/*');

-- The rest of a line that was taken for whole is no record, with fields at positions either.
CALL define('{"stop_when_idle": 1, "settle_time": 1, "options": {"fields": "1, 3"}}', 'trickle');
SELECT put(E'1abc\n2def', 'in/a');
CALL haul.run_job('i');
CALL shell('echo 3456 >>in/a');
CALL haul.run_job('i');
SELECT rows_of('inp');
CALL shell('rm in/*');

-- Workers have an application's settings, and those that take a superuser.
SELECT haul.drop_job('i'), haul.create_job('i', '{"steps": [{"parallel": [{"sql": ""},
    {"sql": "INSERT INTO inp SELECT current_setting(''app.batch'', true)::int, current_setting(''session_replication_role'')"}]}]}');
TRUNCATE inp;
SET app.batch = 7;
SET session_replication_role = replica;
CALL haul.run_job('i');
RESET session_replication_role;
SELECT rows_of('inp');

SELECT haul.drop_job('i');
DROP ROUTINE define, make_parts;
DROP TABLE inp;
CALL shell('rm -r in done');
