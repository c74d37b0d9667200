-- Duplicate keys and missing parents, as errors and as rejects.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();

-- An error gives the key and both places, whenever the two meet.
CREATE TABLE t (id int PRIMARY KEY, v text);
SELECT put_query($$SELECT i, 'v' FROM generate_series(1, 90000) i$$, 'a.csv');
SELECT put(E'id,v\n0,"two\nlines"\n17,again\n', 'b.csv');
SELECT haul.load('t', 'haul/[ab].csv');
SET maintenance_work_mem = '1MB';
SELECT mode, failure_detail(format($$SELECT haul.load('t', 'haul/[ab].csv', index_mode => %L)$$, mode))
FROM unnest('{batch,update,info-output,suppress}'::text[]) mode;
SELECT failure_detail($$SELECT haul.load('t', 'haul/[ab].csv', staging => true)$$);
SELECT failure_detail($$SELECT haul.load('t', 'haul/[ab].csv', order_by => 'v')$$);
RESET maintenance_work_mem;

TRUNCATE t;
INSERT INTO t VALUES (5, 'old'), (17, 'old');
DELETE FROM t WHERE id = 5;
SELECT failure_detail($$SELECT haul.load('t', 'haul/a.csv')$$);
SELECT failure_detail($$SELECT haul.load('t', 'haul/a.csv', staging => true)$$);
SELECT counts(r) FROM haul.load('t', 'haul/a.csv', 'replace', staging => true) r;

-- The key is not shown to one who may not read it.
CREATE ROLE regress_loader IN ROLE pg_read_server_files;
GRANT INSERT ON t TO regress_loader;
SET ROLE regress_loader;
SELECT failure_detail($$SELECT haul.load('t', 'haul/b.csv')$$);
RESET ROLE;

-- The same rows twice
TRUNCATE t;
SELECT put_query($$SELECT i, 'v' FROM generate_series(1, 1000) i$$);
SELECT counts(r) FROM haul.load('t', ARRAY['haul/in.csv', 'haul/in.csv'], max_rejects => -1) r;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => -1) r;
SELECT count(*), checked('t'), pg_relation_size('t') / 8192 AS pages FROM t;
DROP TABLE t;

-- A rejected row claims none of its keys, and rejects of all kinds stay in order.
CREATE TABLE parent (id bigint PRIMARY KEY);
INSERT INTO parent SELECT generate_series(1, 90);
CREATE TABLE t (a int UNIQUE, b numeric UNIQUE, parent int REFERENCES parent);
SELECT counts(r) FROM haul.load('t', put(E'1,1.0,1\n2,1.00,1\n2,2,1\nx,3,1\n3,3,99\n3,3,\n,,\n,,\n1,4,1\n'),
                                max_rejects => 9, reject_file => full_path('bad.csv'),
                                options => '{"empty_rows": "keep"}') r;
SELECT rows_of('t');
SELECT line, constraint_name, detail FROM haul.rejects WHERE run_id = (SELECT max(run_id) FROM haul.rejects) ORDER BY reject_number;
SELECT pg_read_file('haul/bad.csv');
SELECT failure($$SELECT haul.load('t', put(E'7,7,1\n8,8,99\n9,9,1\n'))$$);
DROP TABLE t;

-- Seeded rows, against INSERTs one by one.  Both sets of keys outgrow their memory.
CREATE TABLE serial (line int, a int, b text, c float8, d numeric, parent int REFERENCES parent);
CREATE UNIQUE INDEX ON serial (a);
CREATE UNIQUE INDEX ON serial (lower(b)) WHERE a % 2 = 0;
CREATE UNIQUE INDEX ON serial (c DESC, d) NULLS NOT DISTINCT;
CREATE VIEW input (line, a, b, c, d, parent) AS
SELECT i, pick(i, 1, 300000), CASE i % 2 WHEN 0 THEN 'k' ELSE 'K' END || pick(i, 2, 200000),
       nullif(pick(i, 3, 700), 1) * (1 - i % 2 * 2)::float8, round(nullif(pick(i, 4, 700), 1), i % 3), 1 + pick(i, 5, 91)
FROM generate_series(1, 40000) i;
INSERT INTO serial SELECT -i, i * 97, 'k' || i, i, i, 1 FROM generate_series(1, 2000) i;
CREATE TABLE t (LIKE serial INCLUDING ALL, FOREIGN KEY (parent) REFERENCES parent);
INSERT INTO t TABLE serial;
INSERT INTO serial SELECT * FROM input WHERE parent <= 90 ON CONFLICT DO NOTHING;
SELECT put_query('TABLE input'), count(*) FROM serial;

CREATE FUNCTION against_serial(arguments text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($q$SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => -1, %s) r$q$, arguments)
    INTO result;
    RAISE '%, % differ, %', result, rows_differing('t', 'serial'), checked('t');
EXCEPTION WHEN raise_exception THEN
    RETURN SQLERRM;
END $$;
SET pg_haul.chunk_size = '64kB';
SELECT against_serial('workers => 1');
SET maintenance_work_mem = '1MB';
SELECT against_serial('workers => 3');
SELECT against_serial($$index_mode => 'update'$$);
SELECT against_serial($$staging => true, order_by => 'd DESC'$$);
RESET maintenance_work_mem;
DROP VIEW input;
DROP TABLE t, serial;

-- Keys that are equal though their characters suggest otherwise
CREATE FUNCTION compare_unpadded(a text, b text) RETURNS int LANGUAGE sql IMMUTABLE
RETURN bttext_pattern_cmp(replace(a, 'z0', 'z'), replace(b, 'z0', 'z'));
CREATE OPERATOR CLASS unpadded FOR TYPE text USING btree AS OPERATOR 3 =, FUNCTION 1 compare_unpadded(text, text);
CREATE TABLE t (k text);
CREATE UNIQUE INDEX ON t (k unpadded);
SELECT failure_detail($$SELECT haul.load('t', program => 'seq -f k%g 1000 2000; echo z01; echo z1')$$);
DROP TABLE t;

-- Partitions have keys of their own; a key too long, or one that cannot be computed.
CREATE TABLE t (part int, id int, v text) PARTITION BY LIST (part);
CREATE TABLE t1 PARTITION OF t (UNIQUE (id)) FOR VALUES IN (1);
CREATE TABLE t2 (v text, id int UNIQUE, part int);
ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2);
CREATE INDEX ON t (v, (100 / id));
SELECT counts(r) FROM haul.load('t', put(E'1,1,a\n2,1,b\n2,1,c\n1,0,d\n1,2,'
                                         || (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 90) i)
                                         || E'\n1,2,e\n'), max_rejects => 9) r;
SELECT line, sqlstate FROM last_rejects;
SELECT rows_of('t'), checked('t');
DROP TABLE t;

-- Foreign keys of several columns, to a partitioned table that the user cannot read
CREATE TABLE pairs (a text, b int, PRIMARY KEY (b, a)) PARTITION BY HASH (b);
CREATE TABLE pairs_all PARTITION OF pairs FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO pairs VALUES ('x', 1);
ALTER TABLE pairs ENABLE ROW LEVEL SECURITY;
CREATE TABLE t (a varchar, b smallint, FOREIGN KEY (a, b) REFERENCES pairs (a, b) MATCH FULL);
GRANT INSERT ON t TO regress_loader;
SELECT put(E'x,1\nx,2\n,\nx,\nx,1\n');
SET ROLE regress_loader;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 9, options => '{"empty_rows": "keep"}') r;
RESET ROLE;
SELECT line, detail FROM haul.rejects WHERE owner = 'regress_loader' ORDER BY line;

-- As for INSERT, a key whose trigger does not fire is not checked.
SET session_replication_role = replica;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 9, options => '{"empty_rows": "keep"}') r;
RESET session_replication_role;
DROP TABLE t, pairs;
DROP ROLE regress_loader;

-- A row may refer to a later one, or to itself.  An orphan takes its descendants along.
CREATE TABLE t (id bigint PRIMARY KEY, boss int REFERENCES t);
INSERT INTO t VALUES (100, NULL);
SELECT put(E'1,2\n2,100\n3,3\n4,5\n5,4\n6,7\n7,8\n8,99\n9,6\n10,\n');
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 9) r;
SELECT rows_of('t');
TABLE last_rejects;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', 'replace', max_rejects => 9, staging => true) r;
SELECT failure($$SELECT haul.load('t', 'haul/in.csv', 'replace', max_rejects => 2)$$);
DROP TABLE t;

CREATE TABLE t (id text PRIMARY KEY, boss text REFERENCES t);
SELECT counts(r) FROM haul.load('t', put(E'a,\nb,' || (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 400) i)),
                                max_rejects => 1) r;
DROP TABLE t;
CREATE TABLE t (id int PRIMARY KEY, boss bigint REFERENCES t);
SELECT counts(r) FROM haul.load('t', put(E'1,\n2,9\n'), max_rejects => 1) r;
DROP TABLE t;

-- Where only the server can tell, an INSERT decides.
CREATE TABLE t (during int4range, EXCLUDE USING gist (during WITH &&));
SELECT counts(r) FROM haul.load('t', put(E'"[1,5)"\n"[4,8)"\n"[5,9)"\n'), max_rejects => 9) r;
DROP TABLE t;
CREATE TABLE t (bits varbit UNIQUE);
SELECT counts(r) FROM haul.load('t', put(E'1\n10\n1\n'), max_rejects => 9) r;
SELECT failure_detail($$SELECT haul.load('t', 'haul/in.csv', 'replace', staging => true)$$);
DROP TABLE t;
CREATE TABLE t (id int CONSTRAINT later REFERENCES parent DEFERRABLE);
SELECT counts(r) FROM haul.load('t', put(E'1\n91\n'), max_rejects => 9) r;
BEGIN;
SET CONSTRAINTS later DEFERRED;
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 9) r;
INSERT INTO parent VALUES (91);
COMMIT;
DROP TABLE t;

-- A trigger that fires before the check can still supply the parent.
CREATE TABLE t (id int REFERENCES parent);
CREATE FUNCTION adopt() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO parent SELECT NEW.id WHERE NEW.id < 200;
    RETURN NULL;
END $$;
CREATE TRIGGER "Adopt" AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION adopt();
SELECT counts(r) FROM haul.load('t', put(E'101\n')) r;
SELECT counts(r) FROM haul.load('t', put(E'102\n201\n'), max_rejects => 1) r;
DROP TABLE t;

-- So can one of another partition.
CREATE TABLE t (id int REFERENCES parent) PARTITION BY LIST (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t2 PARTITION OF t DEFAULT;
CREATE FUNCTION adopt_next() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO parent VALUES (150); RETURN NULL; END';
CREATE TRIGGER later AFTER INSERT ON t1 FOR EACH ROW EXECUTE FUNCTION adopt_next();
SELECT counts(r) FROM haul.load('t', put(E'1\n150\n')) r;
DROP TABLE t, parent;

-- Keys are screened after a BEFORE statement trigger has run.
CREATE TABLE t AS SELECT 1 AS id;
ALTER TABLE t ADD PRIMARY KEY (id);
CREATE FUNCTION clear_t() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t; RETURN NULL; END';
CREATE TRIGGER clear_t BEFORE INSERT ON t EXECUTE FUNCTION clear_t();
SELECT counts(r) FROM haul.load('t', put(E'2\n1\n'), max_rejects => 1, order_by => 'id') r;
DROP TABLE t;
