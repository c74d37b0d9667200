-- A table's indexes, triggers, keys and policies hold, whichever writer runs.
\pset format unaligned
\pset tuples_only on
CALL use_helpers();
SELECT put_query($$SELECT i, 'v' || i % 500 FROM generate_series(1, 5000) i$$, 'many.csv');

-- Indexes
CREATE TABLE t (id int PRIMARY KEY, v text, EXCLUDE USING hash ((id + 1) WITH =)) WITH (fillfactor = 70);
CREATE INDEX t_partial ON t (upper(v) DESC) WHERE id % 3 = 0;
CREATE INDEX t_gin ON t USING gin ((ARRAY[v]));
BEGIN;
CREATE TABLE theirs (LIKE t) WITH (fillfactor = 70);
COPY theirs FROM 'haul/many.csv' (FORMAT csv);
COMMIT;
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', workers => 2) r;
SELECT tuples_differing('t', 'theirs'), bt_index_parent_check('t_pkey', true), bt_index_parent_check('t_partial', true);
SET enable_seqscan = off;
SELECT count(*) FROM t WHERE ARRAY[v] @> '{v7}';
RESET enable_seqscan;
DELETE FROM t WHERE id <> 4321;
SELECT failure($$SELECT haul.load('t', 'haul/many.csv', workers => 2)$$);
DROP TABLE t, theirs;

-- Long rows fill pages out of turn, and still have their own entries and lines.
CREATE TABLE t (id int PRIMARY KEY, v text);
CREATE TABLE theirs (LIKE t);
SELECT put_query($$SELECT i, repeat('x', 100 + (hashint4(i) & 1023)) FROM generate_series(1, 3000) i$$);
COPY theirs FROM 'haul/in.csv' (FORMAT csv);
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', workers => 2) r;
SELECT contents_differing('t', 'theirs'), bt_index_parent_check('t_pkey', true),
       pg_relation_size('t') < pg_relation_size('theirs') * 1.02;
SELECT min(id) AS moved FROM (SELECT id, lead(id) OVER (ORDER BY ctid) FROM t) s WHERE id > lead \gset
DELETE FROM t WHERE id <> :moved;
VACUUM FULL t;
SELECT failure($$SELECT haul.load('t', 'haul/in.csv', workers => 2)$$) LIKE '23505 %, line ' || :moved;
DROP TABLE t, theirs;

CREATE TABLE t (id int UNIQUE DEFERRABLE INITIALLY DEFERRED, v text);
BEGIN;
SELECT counts(r) FROM haul.load('t', ARRAY['haul/many.csv', put('7,again')]) r;
COMMIT;
DROP TABLE t;

-- Foreign keys are checked at the end of the statement, so rows can refer forward.
CREATE TABLE t (id int PRIMARY KEY, next int REFERENCES t);
SELECT counts(r) FROM haul.load('t', put_query('SELECT i, i % 3000 + 1 FROM generate_series(1, 3000) i')) r;
SELECT failure($$SELECT haul.load('t', put('5000,5001'))$$);
DROP TABLE t;

-- AFTER and statement triggers stay with the bulk writer.
CREATE TABLE t (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2500);
CREATE TABLE t2 (v text, id int);
ALTER TABLE t ATTACH PARTITION t2 DEFAULT;
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_LEVEL = 'ROW' THEN
        RAISE NOTICE '% got % %', TG_TABLE_NAME, NEW.id, NEW.v;
    ELSIF TG_WHEN = 'AFTER' THEN
        RAISE NOTICE 'after: %', (SELECT (count(*), sum(id), max(v)) FROM added);
    ELSE
        RAISE NOTICE 'before %', TG_OP;
    END IF;
    RETURN NULL;
END $$;
CREATE TRIGGER a BEFORE INSERT OR TRUNCATE ON t EXECUTE FUNCTION announce();
CREATE TRIGGER b AFTER INSERT ON t FOR EACH ROW WHEN (NEW.id % 2000 = 0) EXECUTE FUNCTION announce();
CREATE TRIGGER c AFTER INSERT ON t REFERENCING NEW TABLE added EXECUTE FUNCTION announce();
SELECT counts(r) FROM haul.load('t', ARRAY['haul/many.csv', put(E'v,id\nz,6000\nz,x\n')], 'replace', 2,
                                max_rejects => 1) r;
SELECT counts(r) FROM haul.load('t', put('')) r;

-- A BEFORE ROW trigger with a query, on any partition, needs the SQL writer: still one statement.
CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.v = 'refuse' THEN
        RAISE EXCEPTION 'row % is refused', NEW.id USING ERRCODE = 'U0001';
    END IF;
    NEW.v := (SELECT upper(NEW.v));
    RETURN CASE WHEN NEW.id % 10 <> 1 THEN NEW END;
END $$;
CREATE TRIGGER d BEFORE INSERT ON t2 FOR EACH ROW EXECUTE FUNCTION edit();
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', 'replace', 2) r;
SELECT counts(r) FROM haul.load('t', put('')) r;
DROP TABLE t;

-- With rejects allowed, each bad row is found, and reported in file order.
CREATE TABLE parent (id int PRIMARY KEY);
INSERT INTO parent SELECT i FROM generate_series(1, 5000) i WHERE i NOT IN (40, 4000);
CREATE TABLE t (id int PRIMARY KEY REFERENCES parent, v text NOT NULL);
CREATE TRIGGER d BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit();
SELECT put_query($$SELECT CASE i WHEN 30 THEN 'x' WHEN 3000 THEN '2' ELSE i::text END,
                          CASE i WHEN 20 THEN 'refuse' WHEN 2000 THEN NULL WHEN 10 THEN E'two\nlines' ELSE 'v' END
                   FROM generate_series(1, 5000) i$$);
SELECT failure($$SELECT haul.load('t', 'haul/in.csv')$$);
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', workers => 2, max_rejects => 6, reject_file => full_path('bad.csv')) r;
TABLE last_rejects;
SELECT count(*), pg_read_file('haul/bad.csv') FROM t;

-- A malformed record does not end the statement, so rows can refer past it.
CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree, v text);
CREATE TRIGGER d BEFORE INSERT ON tree FOR EACH ROW EXECUTE FUNCTION edit();
SELECT counts(r) FROM haul.load('tree', put(E'2,3,\nx,3,\n3,,\n'), max_rejects => 9) r;
DROP TABLE tree;

-- An error that is no row's fault is not a reject.
CREATE OR REPLACE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM FROM nowhere; END';
SELECT failure($$SELECT haul.load('t', 'haul/many.csv', max_rejects => -1)$$);
DROP TABLE t, parent;

-- Views, and rules
CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY, v varchar(3), n int DEFAULT 4);
CREATE VIEW small AS SELECT v, id FROM t WHERE id < 3 WITH CHECK OPTION;
SELECT counts(r) FROM haul.load('small', put(E'a,1\nb,3\nlong,2\n'), max_rejects => 2) r;
TABLE last_rejects;
SELECT failure($$SELECT haul.load('small', 'haul/in.csv', 'replace')$$);
SELECT failure($$SELECT haul.load('small', 'haul/in.csv', options => '{"default": "D"}')$$);

CREATE VIEW doubled AS SELECT v || v AS vv FROM t;
SELECT failure($$SELECT haul.load('doubled', put('bb'), max_rejects => -1)$$);
CREATE FUNCTION halve() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN PERFORM haul.load('t', put(left(NEW.vv, 1), 'inner.csv'), columns => '{v}'); RETURN NEW; END$$;
CREATE TRIGGER i INSTEAD OF INSERT ON doubled FOR EACH ROW EXECUTE FUNCTION halve();
SELECT counts(r) FROM haul.load('doubled', put(E'bb\ncc\n')) r;

CREATE TABLE audit (v text);
CREATE RULE copy AS ON INSERT TO t DO ALSO INSERT INTO audit VALUES (NEW.v);
SELECT counts(r) FROM haul.load('t', put(E'v,n\nd,D\n'), options => '{"default": "D"}') r;
SELECT rows_of('t'), rows_of('audit');
DROP VIEW small, doubled;
DROP TABLE t, audit;

-- Foreign partitions, here on this same server
CREATE EXTENSION postgres_fdw;
DO $$ BEGIN
    EXECUTE format('CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, port %L, dbname %L)',
                   split_part(current_setting('unix_socket_directories'), ',', 1), current_setting('port'),
                   current_database());
END $$;
CREATE USER MAPPING FOR CURRENT_USER SERVER here;
CREATE TABLE remote (id int CHECK (id <> 4990), v text);
CREATE TABLE t (id int, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (4900);
CREATE FOREIGN TABLE t2 PARTITION OF t FOR VALUES FROM (4900) TO (6000) SERVER here OPTIONS (table_name 'remote');
SELECT counts(r) FROM haul.load('t', 'haul/many.csv', workers => 2, max_rejects => 1) r;
TABLE last_rejects;
SELECT (SELECT count(*) FROM t1), (SELECT count(*) FROM remote);

-- The server leaves a foreign partition's bound to the other side; a load does not.
SELECT counts(r) FROM haul.load('t2', put(E'1,out\n5500,in\n'), max_rejects => 1) r;
SELECT count(*) FROM remote;
DROP TABLE t, remote;
SET client_min_messages = warning;
DROP EXTENSION postgres_fdw CASCADE;

-- Where an extension may keep the rows elsewhere, only its INSERT knows where.
BEGIN;
CREATE TABLE t (id int, v text);
UPDATE pg_extension SET extname = 'citus' WHERE extname = 'amcheck';
SELECT counts(r) FROM haul.load('t', 'haul/many.csv') r;
ROLLBACK;
