-- Whatever happens between a load that leaves indexes pending and their build.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SELECT put_query($$SELECT i, i % 100, 'v' || i FROM generate_series(1, 5000) i$$, 'a.csv');
SELECT put_query($$SELECT i, i % 100, 'v' || i FROM generate_series(5001, 9000) i$$, 'b.csv');
CREATE VIEW files AS SELECT 'pg_haul/' || name AS path FROM pg_ls_dir('pg_haul', true, false) name
WHERE name LIKE (SELECT oid || '.%' FROM pg_database WHERE datname = current_database());

CREATE TABLE t (id int PRIMARY KEY, n int, v text);
CREATE INDEX t_n ON t (n);
CREATE INDEX t_v ON t USING hash (v);
SELECT indexes_pending FROM haul.load('t', 'haul/a.csv', index_mode => 'info-output');
SELECT table_name, index_name, files, run_id > 0, since <= now() FROM haul.pending_indexes ORDER BY 2;
SELECT count(*) FROM files;

-- Only the index that enforces something is in use.
SET enable_seqscan = off;
SELECT count(*), checked('t') FROM t WHERE n = 7 AND v <> '';
SELECT count(*) FROM t WHERE v = 'v7';
INSERT INTO t VALUES (7);
RESET enable_seqscan;

-- A build that is rolled back leaves the file.
BEGIN;
SELECT * FROM haul.build_indexes('t') ORDER BY 2;
ROLLBACK;
SELECT * FROM haul.build_indexes('t') ORDER BY 2;
SELECT checked('t'), (SELECT count(*) FROM files), (SELECT count(*) FROM haul.index_log);
SELECT * FROM haul.build_indexes('t');
DROP INDEX t_v;

SET client_min_messages = error;
CREATE PROCEDURE reload() LANGUAGE sql
AS $$SELECT haul.load('t', 'haul/a.csv', 'replace', index_mode => 'info-output')$$;
CREATE FUNCTION built() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    how text := (SELECT string_agg(concat_ws(': ', source, note), ', ') FROM haul.build_indexes('t'));
BEGIN
    RETURN format('%s; %s; %s entries, %s rows', coalesce(how, 'nothing'), checked('t'),
                  entries_of('t_n'), (SELECT count(*) FROM t));
END $$;

-- What leaves the rows as they are leaves the file current.
CALL reload();
SELECT count(*) FROM (SELECT FROM t WHERE n = 1 FOR UPDATE) locked;
VACUUM FREEZE t;
ALTER TABLE t ADD COLUMN added int DEFAULT 1;
ALTER TABLE t DROP COLUMN added;
SELECT built();

CALL reload();
INSERT INTO t VALUES (0, 0, 'new');
SELECT built();

-- A HOT update, and one of the key
CALL reload();
UPDATE t SET v = 'hot' WHERE id = 5000;
UPDATE t SET n = -1 WHERE id IN (1, 4999);
VACUUM (INDEX_CLEANUP on) t;
SELECT built();

-- Other rows in the same places, and pages that are gone
CALL reload();
DELETE FROM t WHERE id < 1000 OR id > 4000;
VACUUM (INDEX_CLEANUP on) t;
INSERT INTO t SELECT i, -i, 'v' || i FROM generate_series(1, 999) i;
SELECT built();

-- Several loads, and one in another mode
CALL reload();
SELECT indexes_pending FROM haul.load('t', 'haul/b.csv', index_mode => 'info-output');
SELECT files FROM haul.pending_indexes;
SELECT built();
CALL reload();
SELECT indexes_pending FROM haul.load('t', 'haul/b.csv');
SELECT built();

-- Other rows of the same transaction in the same places, as new files are emptied in place
SELECT put_query($$SELECT i, -i, 'v' || i FROM generate_series(1, 5000) i$$, 'other.csv');
BEGIN;
CALL reload();
SELECT rows_loaded FROM haul.load('t', 'haul/other.csv', 'replace', index_mode => 'info-output');
COMMIT;
SELECT built();
BEGIN;
CALL reload();
TRUNCATE t;
COPY t FROM 'haul/other.csv' (FORMAT csv);
COMMIT;
SELECT built();

-- A damaged file, a short one and a missing one
CREATE PROCEDURE spoil(command text) LANGUAGE plpgsql AS $$
DECLARE
    file text := (SELECT '../' || path FROM files);
BEGIN
    CALL shell(format(command, file));
END $$;
CALL reload();
CALL spoil('printf x | dd of=%s bs=1 seek=9000 conv=notrunc 2>/dev/null');
SELECT built();
CALL reload();
CALL spoil('printf x > %s');
SELECT built();
CALL reload();
CALL spoil('rm %s');
SELECT built();

-- What completes or drops the index ends the wait, and the next call removes the file.
CALL reload();
REINDEX INDEX t_n;
SELECT count(*) FROM haul.pending_indexes;
SELECT built();
CALL reload();
VACUUM FULL t;
SELECT built();
CALL reload();
CALL reload();
SELECT count(*) FROM files;
DROP INDEX t_n;
SELECT count(*) FROM haul.pending_indexes;
SELECT count(*), checked('t') FROM haul.build_indexes('t');
SELECT count(*) FROM files;

-- A load that is rolled back leaves nothing.
CREATE INDEX t_n ON t (n);
BEGIN;
CALL reload();
SELECT count(*) FROM files;
ROLLBACK;
SELECT count(*), checked('t') FROM files;

-- The sql writer makes no file.
CREATE TRIGGER keep_row BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION keep_row();
CALL reload();
SELECT built();
DROP TRIGGER keep_row ON t;

-- Only the owner may do either, and the index's functions run as the owner.
CREATE ROLE regress_owner IN ROLE pg_read_server_files;
GRANT ALL ON t TO regress_owner;
SET ROLE regress_owner;
SELECT failure($$SELECT haul.load('t', 'haul/b.csv', index_mode => 'suppress')$$);
SELECT failure($$SELECT haul.build_indexes('t')$$);
RESET ROLE;
ALTER TABLE t OWNER TO regress_owner;
CREATE FUNCTION as_owner(int) RETURNS int LANGUAGE sql IMMUTABLE
RETURN $1 / (current_user = 'regress_owner')::int;
CREATE INDEX t_function ON t (as_owner(n));
SELECT indexes_pending FROM haul.load('t', 'haul/b.csv', index_mode => 'suppress');
SELECT index_name, source FROM haul.build_indexes('t') ORDER BY 1;

CREATE VIEW v AS TABLE t;
SELECT failure($$SELECT haul.load('v', 'haul/b.csv', index_mode => 'suppress')$$);
SELECT failure($$SELECT haul.build_indexes('v')$$);
SELECT failure($$SELECT haul.build_indexes(0)$$);
DROP VIEW v;
DROP TABLE t;
DROP ROLE regress_owner;

-- Through a parent, only the partitions that get rows lose their indexes.
CREATE TABLE t (id int, n int, v text) PARTITION BY RANGE (id);
CREATE TABLE t_low PARTITION OF t FOR VALUES FROM (0) TO (5001);
CREATE TABLE t_high PARTITION OF t DEFAULT;
CREATE INDEX ON t (n);
SELECT indexes_pending FROM haul.load('t', 'haul/a.csv', index_mode => 'info-output');
SELECT indexes_pending FROM haul.load('t_high', 'haul/b.csv', index_mode => 'suppress');
SELECT * FROM haul.build_indexes('t_high');
SELECT * FROM haul.build_indexes('t');
SELECT checked('t');
DROP TABLE t;

-- A temporary table, with names that look like the rest of a definition
CREATE TEMP TABLE "a"" USING b" (id int, n int, v text);
CREATE INDEX "USING c" ON "a"" USING b" (n);
SELECT indexes_pending FROM haul.load('"a"" USING b"', 'haul/a.csv', index_mode => 'info-output');
SELECT reference::text::jsonb ->> 'definition' FROM haul.index_log;
SELECT source, checked(table_name) FROM haul.build_indexes('"a"" USING b"');
DROP TABLE "a"" USING b";

-- More columns than one scan can fetch, and a whole row
SELECT format('CREATE TABLE t (%s)', string_agg(format('c%s int DEFAULT %1$s', i), ', '))
FROM generate_series(1, 40) i \gexec
SELECT format('CREATE INDEX ON t (%s)', string_agg('c' || i, ', '))
FROM generate_series(1, 40) i GROUP BY i % 2 \gexec
CREATE INDEX ON t ((t IS NOT NULL));
SELECT indexes_pending FROM haul.load('t', 'haul/a.csv', columns => '{c1,c40,NULL}', index_mode => 'suppress');
SELECT count(*), checked('t') FROM haul.build_indexes('t');
DROP TABLE t;
DROP VIEW files;
