-- What users write in JSON and SQL: manifests, jobs, templates and the like.

CREATE FUNCTION check_template(jsonb, integer, bytea) RETURNS boolean
LANGUAGE c AS 'pg_haul', 'fuzz_template';

SELECT add_variant('jobs', 'template', 'check_template', '{}',
                   utf8($$SELECT ${a}, "t""${a}", 'x', E'\'', t_${b} /* c */ -- d$$));

-- The setting has a "statement", whose $1 is the data.
CREATE FUNCTION check_statement(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    RETURN attempt(setting ->> 'statement', data) IS NOT NULL;
END $$;

CREATE TABLE t (id integer, words text) PARTITION BY RANGE (id);
CREATE TABLE t_loaded PARTITION OF t DEFAULT;
SELECT write_file(path_of('rows.csv'), utf8(E'2,b\n1,a\n'));

-- A job is only defined, and never run.
SELECT add_variant('jobs', name, 'check_statement',
                   jsonb_build_object('statement',
                       format($$SELECT haul.create_job('j', edited(%L, $1))$$, definition)),
                   VARIADIC edits_of(definition::jsonb))
FROM (VALUES
    ('job_load', '{"defaults": {"max_rejects": 1, "options": {"header": false}}, "params": {"a": "1"},
               "max_parallel": 2, "steps": [
               {"load": {"target": "t", "each_partition": true, "source": ["/d/${partition}-${a}.csv"],
                         "ready_file": ".ok", "archive_dir": "/a", "if_missing": "skip", "commit_every": 5}},
               {"name": "n", "sql": "SELECT ${a}"}]}'),
    ('job_parallel', '{"steps": [{"parallel": [
               {"extract": {"source": "TABLE t", "program": "p ${a}"}}, {"build_indexes": {"target": "t"}},
               {"load": {"target": "t", "source": "/d", "mode": "upsert", "key": ["id"],
                         "map": {"words": "words||${a}"}, "filter": "id>1"}}]}]}'),
    ('job_trickle', '{"steps": [{"trickle": {"target": "t", "source": "/d/*.csv"}}]}'))
    jobs (name, definition);

SELECT add_variant('jobs', name, 'check_statement', jsonb_build_object('statement', statement),
                   utf8(seed))
FROM (VALUES
    ('order_by', $$SELECT run_id FROM haul.load('t_loaded', path_of('rows.csv'),
                                                order_by => convert_from($1, 'UTF8'))$$,
     'words COLLATE "C" DESC NULLS LAST, id'),
    ('owner', $$SELECT convert_from($1, 'UTF8')::haul.owner$$, 'pg_dropped:clerk'),
    ('feed_options', $$SELECT haul.create_feed('f', queue => true, options => edited('{}', $1))$$,
     E'batch=true\ndate_format=DMY'),
    ('index_reference', $$SELECT convert_from($1, 'UTF8')::haul.index_reference$$,
     '{"schema": "public", "table": "t_loaded", "index": "i", "definition": "USING btree (id)"}'))
    seeds (name, statement, seed);

-- The setting names a file that haul.extract wrote, and the data is its manifest, or
-- edits to the setting's "manifest".
CREATE FUNCTION check_manifest(setting jsonb, knobs integer, data bytea) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    path text := path_of(setting ->> 'file');
BEGIN
    IF setting ? 'manifest' THEN
        data := utf8(attempt(format('SELECT edited(%L, $1)', setting -> 'manifest'), data));
    END IF;

    -- Nothing but that file is to be opened.
    IF data IS NULL OR encode(data, 'escape') ~* 'copybook|lob_dir|program|filename' THEN
        RETURN false;
    END IF;
    PERFORM write_file(path || '.haul-manifest', data);
    RETURN attempt(format(
        CASE knobs & 3
            WHEN 0 THEN $sql$SELECT run_id FROM haul.load('t_loaded', %L)$sql$
            WHEN 1 THEN 'SELECT haul.describe(%L)'
            WHEN 2 THEN $sql$SELECT haul.describe(%L || '.haul-manifest')$sql$
            ELSE format('SELECT max(r::text) FROM %I r', setting ->> 'file')
        END, path)) IS NOT NULL;
END $$;

DO $$
DECLARE
    name text;
    format text;
    manifest jsonb;
BEGIN
    FOREACH format IN ARRAY '{csv, binary, hirdb}'::text[] LOOP
        name := 'extracted_' || format;
        PERFORM haul.extract($sql$SELECT 1 AS id, 'a'::varchar(5) AS words$sql$, path_of(name),
                             options => jsonb_build_object('format', format));
        EXECUTE format('CREATE FOREIGN TABLE %I (id bigint, words text) SERVER haul_files
                        OPTIONS (filename %L)', name, path_of(name));
        manifest := pg_read_file(path_of(name || '.haul-manifest'));
        PERFORM add_variant('manifests', name, 'check_manifest',
                            jsonb_build_object('file', name, 'manifest', manifest),
                            VARIADIC edits_of(manifest));
    END LOOP;
    PERFORM add_variant('manifests', 'manifest_text', 'check_manifest',
                        jsonb_build_object('file', name), utf8(manifest::text));
END $$;
