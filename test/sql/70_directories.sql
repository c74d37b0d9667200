-- A granted directory serves every entry point, and nothing leads out of it.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SET client_min_messages = warning;
CREATE ROLE regress_haul_team;
CREATE ROLE regress_haul_clerk IN ROLE regress_haul_team;
CREATE SCHEMA granted AUTHORIZATION regress_haul_clerk;
SET search_path = granted, public;
CALL shell('mkdir -p g/in/sub g/in/odd g/out/lobs g/in2 g/secret && cd g && seq 5000 >in/a.csv && seq 2 >in/sub/b.csv
            seq 7 >secret/s.csv && cp secret/s.csv in2 && echo text >in/sub/lob && echo "       01 R. 05 ID PIC 9." >in/r.cpy
            cp in/r.cpy secret && ln -s in alias && ln -s ../secret out/away && ln -s ../secret/new out/dangling
            cd in/odd && ln -s ../sub/b.csv near && ln -s "$PWD/../sub" absolute && ln -s ../../secret away
            ln -s ../../secret/s.csv there && ln -s ../../secret/none gone && ln -s loop loop');

-- Runs a statement as the clerk.  In it, and in the answer, @ stands for the folder.
CREATE FUNCTION clerk(statement text) RETURNS text LANGUAGE sql SET role = regress_haul_clerk
RETURN replace(outcome(replace(statement, '@', full_path('g'))), full_path('g'), '@');
CREATE FUNCTION does(statement text) RETURNS text LANGUAGE sql SET role = regress_haul_clerk
RETURN failure(replace(statement, '@', full_path('g')));
CREATE FUNCTION loads(path text) RETURNS text LANGUAGE sql
RETURN clerk(format($$SELECT rows_loaded FROM haul.load('t', %L, workers => 3)$$, path));
SELECT does('CREATE TABLE t (id int); CREATE TABLE docs (id int, body bytea)');

-- Granting
SELECT loads('@/in/a.csv'), clerk($$SELECT haul.grant_directory('@/in', current_user)$$);
SELECT failure(format('SELECT haul.grant_directory(%L, %L, %L)', path, role, access))
FROM (VALUES ('haul/g', 'public', 'read'), (full_path('g/in/..'), 'public', 'read'), ('/', 'public', 'read'),
             (full_path('g/none'), 'public', 'read'), (full_path('g/in/a.csv'), 'public', 'read'),
             (full_path('g'), 'regress_haul_none', 'read'), (full_path('g'), 'public', 'run'),
             (NULL, 'public', 'read')) v (path, role, access);
SELECT left(failure($$SELECT haul.grant_directory(current_setting('data_directory'), 'public')$$), 18);
SELECT haul.grant_directory(full_path('g/alias/'), 'regress_haul_team'),
       haul.grant_directory(full_path('g/out'), 'regress_haul_clerk', 'write');
SELECT clerk($$SELECT string_agg(g::text, ' ' ORDER BY path) FROM haul.granted_directories g$$);

-- Sources.  What is outside is refused alike, whether it exists or not.
SELECT path, loads(path) FROM unnest('{@/in/a.csv, @/alias/a.csv, @//in/./sub/../../in/sub/b.csv, @/in/s*/?.csv,
    @/in/odd/near, @/in/odd/absolute/*.csv, @/in/none, @/in/odd/loop,
    @/secret/s.csv, @/secret/none, @/in2/s.csv, @/in/../secret/s.csv, @/secret/../in/a.csv, haul/g/in/a.csv, @/*/a.csv,
    @/in/odd/there, @/in/odd/gone, @/in/odd/the*, @/in/odd/gon*, @/in/odd/aw*/s.csv, @/in/odd/aw*/none, @/in/odd/away/*,
    @/out/x}'::text[]) path;
SELECT clerk($$SELECT workers FROM haul.load('t', '@/in/a.csv', workers => 3)$$);
SELECT clerk($$SELECT haul.load('t', program => 'cat @/in/a.csv')$$);
SELECT path, clerk(format('SELECT left(haul.describe(%L), 14)', path))
FROM unnest('{@/in/a.csv, @/in/r.cpy, @/in/odd/there, @/in/odd/away/r.cpy}'::text[]) path;
SELECT haul.enable_copy();
SELECT does($$COPY t FROM '@/in/a.csv' (haul)$$), does($$COPY t FROM '@/in/odd/there' (haul)$$);

-- LOB files
SELECT put('1,sub/lob', 'g/in/l1'), put('1,odd/there', 'g/in/l2'), put('1,odd/gone', 'g/in/l3');
SELECT clerk(format($$SELECT rows_loaded FROM haul.load('docs', '@/in/%s', workers => 3, options => '{"lob_dir": "%s"}')$$, file, dir))
FROM (VALUES ('l1', '@/alias'), ('l2', '@/in'), ('l3', '@/in'), ('l1', '@/in/odd/away')) v (file, dir);

-- Reject files
SELECT put(E'1\nx\n', 'g/in/bad');
SELECT path, clerk(format($$SELECT rows_rejected FROM haul.load('t', '@/in/bad', max_rejects => 1, reject_file => %L)$$, path))
FROM unnest('{@/in/r, @/out/away/s.csv, @/out/dangling, @/out/r.haul-manifest, @/out/r}'::text[]) path;
\set reload 'SELECT rows_loaded FROM haul.reload_rejects((SELECT max(run_id) FROM haul.rejects), source => ''@/out/r'')'
SELECT put('5', 'g/out/r'), clerk(:'reload');
SELECT haul.grant_directory(full_path('g/out'), 'regress_haul_clerk'), clerk(:'reload');

-- Extracts and transfers
SELECT path, clerk(format($$SELECT count(*) FROM haul.extract('t', %L, parts => 2, workers => 3, if_exists => 'overwrite')$$, path))
FROM unnest('{@/out/t.csv, @/out/t.csv, @/in/t.csv, @/out/away/t.csv, @/out/../secret/t.csv, @/out/dangling}'::text[]) path;
SELECT clerk($$SELECT workers FROM haul.extract('t', '@/out/split.csv', workers => 3)$$);
SELECT clerk(format($$SELECT sum(rows) FROM haul.extract('docs', '@/out/docs.csv', workers => 3, if_exists => 'overwrite',
                                                        options => '{"lob_dir": "%s"}')$$, dir))
FROM unnest('{@/out/lobs, @/out/lobs, @/out/away}'::text[]) dir;
SELECT clerk(format($$SELECT rows_loaded FROM haul.transfer('t', 'SELECT 1 AS id', output_file => %L)$$, path))
FROM unnest('{@/out/kept.bin, @/in/kept.bin, @/out/away/kept.bin}'::text[]) path;
SELECT listing('g/out'), listing('g/secret'), length(bytes_of('g/secret/s.csv'));

-- The wrapper, and what manifests name
SELECT does($$IMPORT FOREIGN SCHEMA x LIMIT TO (docs) FROM SERVER haul_files INTO granted OPTIONS (directory '@/out/away')$$);
SELECT does($$DROP TABLE docs; IMPORT FOREIGN SCHEMA x LIMIT TO (docs) FROM SERVER haul_files INTO granted OPTIONS (directory '@/out')$$);
SELECT clerk('SELECT length(body) FROM docs');
CALL shell('cd g/out && sed -i "s/\"lobs\"/\"..\/secret\"/" docs.csv.haul-manifest && ln -sf ../secret/s.csv t.0002.csv');
SELECT clerk('SELECT length(body) FROM docs'), loads('@/out/t.csv.haul-manifest');
SELECT does(format('CREATE FOREIGN TABLE f (id int) SERVER haul_files OPTIONS (%s)', options))
FROM unnest(ARRAY[$$filename '@/secret/s.csv'$$, $$copybook '@/secret/r.cpy'$$, $$lob_dir '@/secret'$$, $$filename '@/in/later'$$]) options;
CALL shell('ln -s a.csv g/in/later');
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT does('ANALYZE f'), clerk('SELECT count(*) FROM f'), (SELECT reltuples FROM pg_class WHERE oid = 'f'::regclass);
SELECT jsonb_path_exists(clerk('EXPLAIN (ANALYZE, FORMAT json) SELECT count(*) FROM f')::jsonb,
                         '$.**."Workers Launched" ? (@ > 0)');
CALL shell('ln -sf ../secret/s.csv g/in/later');
SELECT does('ANALYZE f'), outcome('SELECT count(*) FROM f');

-- A granted directory that becomes a link is no longer granted.
CALL shell('cd g && mv in moved && ln -s secret in');
SELECT loads('@/in/s.csv');
CALL shell('cd g && rm in && mv moved in');

-- Revoking, and the life of a role
SELECT failure($$SELECT haul.revoke_directory(full_path('g/in'), 'regress_haul_clerk')$$);
SELECT clerk($$SELECT haul.revoke_directory('@/out', current_user)$$);
SELECT haul.revoke_directory(full_path('g/out'), 'regress_haul_clerk', 'write'), loads('@/out/r'),
       clerk($$SELECT haul.extract('t', '@/out/u.csv')$$);
ALTER ROLE regress_haul_team RENAME TO regress_haul_crew;
SELECT loads('@/in/sub/b.csv'), failure('DROP ROLE regress_haul_crew');
DROP OWNED BY regress_haul_crew;
DROP ROLE regress_haul_crew;
CREATE ROLE regress_haul_crew ROLE regress_haul_clerk;
SELECT loads('@/in/sub/b.csv');
SELECT haul.grant_directory(full_path('g/alias'), 'public'), loads('@/in/sub/b.csv');
SELECT haul.revoke_directory(full_path('g/in'), 'public'), loads('@/in/sub/b.csv'),
       haul.revoke_directory(full_path('g/out'), 'regress_haul_clerk');
SELECT srvname FROM pg_foreign_server WHERE srvname ~ '^haul_(read|write)';

SELECT clerk('WITH gone AS (DELETE FROM haul.rejects RETURNING 1) SELECT count(*) FROM gone');
DROP OWNED BY regress_haul_clerk CASCADE;
DROP ROLE regress_haul_clerk, regress_haul_crew;
