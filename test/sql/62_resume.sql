-- Steps that commit as they go: commit_every, and trickles from a directory.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE TABLE res_t (n int, label text);
CREATE TABLE res_whole (LIKE res_t);
CALL shell('mkdir in done');

CREATE PROCEDURE define(arguments jsonb, kind text DEFAULT 'load') LANGUAGE sql AS $$
    SELECT haul.create_job('r', jsonb_build_object('steps', jsonb_build_array(jsonb_build_object(
        kind, '{"target": "res_t", "source": "haul/in/*"}' || arguments))), true)
$$;

-- How many rows each transaction stored.
CREATE FUNCTION commits() RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(count::text, ' ' ORDER BY first)
    FROM (SELECT count(*), min(ctid) AS first FROM res_t GROUP BY xmin::text) t
$$;

-- It goes on from its last commit, and only the first one replaces.
INSERT INTO res_t VALUES (-1);
SELECT put(E'label,n\na,1\nb,2\nc,3\nd,4\ne,5\nf,x\ng,7\n', 'in/a.csv');
CALL define('{"commit_every": 2, "mode": "replace"}');
CALL haul.run_job('r');
SELECT last_runs(), rows_of('res_t');
SELECT file, state, next_line FROM haul.job_positions;

-- Not if what it has loaded has changed or is gone, nor by other means.
SELECT put(E'label,n\na,1\nB,2\nc,3\nd,4\ne,5\nf,6\ng,7\n', 'in/a.csv');
CALL haul.run_job('r');
SELECT put(E'label,n\na,1\n', 'in/a.csv');
CALL haul.run_job('r');
CALL shell('mv in/a.csv in/b.csv');
CALL haul.run_job('r');
CALL shell('mv in/b.csv in/a.csv');
CALL define('{}');
CALL haul.run_job('r');
CALL define('{"commit_every": "${n}"}');
CALL haul.run_job('r', '{"n": 2}');

-- The rest of the file may be put right.  Rejects have their lines and count together.
CALL define('{"commit_every": 2, "mode": "replace", "max_rejects": 2}');
SELECT put(E'label,n\na,1\nb,2\nc,3\nd,4\ne,5\nf,6\ng,y\nh,8\ni,z\nj,10\nk,w\nl,12', 'in/a.csv');
CALL haul.run_job('r');
SELECT last_runs();
SELECT reject_number, line FROM haul.rejects WHERE target = 'public.res_t' ORDER BY run_id, 1;
CALL haul.run_job('r');
SELECT last_runs(), rows_of('res_t'), (SELECT count(*) FROM haul.job_positions);

-- Several files share transactions, and are archived once all are loaded.
TRUNCATE res_t;
SELECT put(E'1,a\n2,a\n3,a\n', 'in/a.csv'), put('', 'in/b.csv'), put(E'4,c\n5,c\n6,c\nx,c\n', 'in/c.csv');
CALL define(jsonb_build_object('commit_every', 5, 'archive_dir', full_path('done'),
                               'source', ARRAY['haul/in/*', 'haul/in/a*']));
CALL haul.run_job('r');
SELECT file, state, next_line FROM haul.job_positions ORDER BY 1;
SELECT put(E'4,c\n5,c\n6,c\n7,c\n', 'in/c.csv');
CALL haul.run_job('r');
SELECT commits(), rows_of('res_t'), listing('in'), listing('done');

CREATE UNLOGGED TABLE res_unlogged (n int);
CALL define('{"commit_every": 1, "target": "res_unlogged", "source": null, "program": "seq 3"}');
CALL haul.run_job('r');
DROP TABLE res_unlogged;

-- In each form of input, a load that fails now and then ends with the rows of a plain one.
CREATE VIEW res_rows (n, label) AS
SELECT i, CASE pick(i, 1, 5) WHEN 0 THEN E'two\nlines, "quoted"' WHEN 1 THEN NULL
                             ELSE repeat('é', pick(i, 2, 90)) END
FROM generate_series(1, 3000) i;
CREATE SEQUENCE res_rows_seen;
CREATE FUNCTION stumble() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('res_rows_seen') IN (700, 1900, 2600) THEN RAISE 'stumble'; END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER stumble AFTER INSERT ON res_t FOR EACH ROW EXECUTE FUNCTION stumble();
INSERT INTO res_whole TABLE res_rows;
SELECT put_query('TABLE res_rows', 'plain.csv', 'FORMAT csv, HEADER'),
       put_query('TABLE res_rows', 'plain.txt', 'FORMAT text'),
       put_query('TABLE res_rows', 'plain.bin', 'FORMAT binary');
CALL shell('gzip -k plain.csv && iconv -f UTF-8 -t UTF-16 plain.csv > wide.csv && tr ''\n'' ''\r'' < plain.txt > cr.txt');
CALL use_helpers();
CREATE FUNCTION until_done(arguments jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT format('CALL define(%L)', '{"commit_every": 170}' || arguments)
    UNION ALL VALUES ('TRUNCATE res_t'), ('ALTER SEQUENCE res_rows_seen RESTART')
    UNION ALL SELECT 'CALL haul.run_job(''r'')' FROM generate_series(1, 4)
    UNION ALL SELECT format('SELECT %L, rows_differing(''res_t'', ''res_whole'')', arguments)
$$;
\set ECHO none
\set VERBOSITY terse
SELECT until_done(a) FROM unnest(ARRAY[
    '{"source": "haul/plain.csv", "workers": 1}', '{"source": "haul/plain.csv", "workers": 2}',
    '{"source": "haul/plain.csv.gz"}', '{"source": null, "program": "cat haul/plain.csv"}',
    '{"source": "haul/wide.csv", "options": {"encoding": "UTF-16"}}',
    '{"source": "haul/cr.txt", "options": {"format": "text"}}',
    '{"source": "haul/plain.bin", "options": {"format": "binary"}}']::jsonb[]) a \gexec
\set ECHO all
\set VERBOSITY default
RESET ALL;
DROP TRIGGER stumble ON res_t;
TRUNCATE res_t;

-- A trickle remembers how far it has got in each file, for as long as that exists.
CALL shell('rm done/*');
CALL define('{"stop_when_idle": "1ms", "commit_interval": "10ms", "settle_time": "30ms"}', 'trickle');
SELECT put(E'n,label\n1,a\n', 'in/a.csv'), put('2,b', 'in/b.csv');
CALL shell('echo 3,c | gzip > in/c.csv.gz');
CALL haul.run_job('r');
SELECT last_runs(), rows_of('res_t');
CALL shell('echo 4,d >> in/a.csv; touch in/b.csv; rm in/c.csv.gz');
CALL haul.run_job('r');
SELECT last_runs(), rows_of('res_t');
SELECT file, state, next_line FROM haul.job_positions ORDER BY 1;
CALL shell('echo b >> in/b.csv');
CALL haul.run_job('r');
SELECT put('2,b', 'in/b.csv'), put(E'5,e\n6,e\n7,e\n', 'in/e.csv');
CALL define(jsonb_build_object('stop_when_idle', 1, 'settle_time', 30, 'commit_every', 2,
                               'source', ARRAY['haul/in/*', 'haul/in/e*'],
                               'archive_dir', full_path('done')), 'trickle');
DELETE FROM res_t;
CALL haul.run_job('r');
SELECT commits(), rows_of('res_t'), listing('in'), listing('done'), (SELECT count(*) FROM haul.job_positions);

-- In a keyed mode, a file that has to wait keeps back those after it.
CALL define('{"stop_when_idle": 1, "settle_time": 100, "mode": "upsert", "key": "n"}', 'trickle');
CREATE UNIQUE INDEX ON res_t (n);
CALL shell('echo 5,first | gzip > in/1.gz; echo 5,second > in/2; printf 6,first > in/3; echo 6,second > in/4');
CALL haul.run_job('r');
SELECT * FROM res_t ORDER BY n;

-- Brokers are servers.
CREATE SERVER res_broker FOREIGN DATA WRAPPER haul_amqp;
CREATE SERVER res_broker FOREIGN DATA WRAPPER haul_amqp OPTIONS (hots '127.0.0.1');
CREATE SERVER res_broker FOREIGN DATA WRAPPER haul_amqp OPTIONS (host '127.0.0.1', port '70000');
CALL define('{"source": null, "queue": "q", "broker": "haul_files", "target": "res_whole"}', 'trickle');
CALL haul.run_job('r');

SELECT haul.drop_job('r');
DROP VIEW res_rows;
DROP ROUTINE define, commits, until_done, stumble;
DROP SEQUENCE res_rows_seen;
DROP TABLE res_t, res_whole;
CALL shell('rm -r in done plain.* wide.csv cr.txt');
