-- The modes upsert, update, delete and changes.
CREATE SCHEMA keyed;
SET search_path = keyed, public;
\pset format unaligned
\pset tuples_only on

-- What a load of the text into t comes to, and t's rows afterwards.
CREATE FUNCTION run(content text, arguments text, t text DEFAULT 't') RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
    RETURN outcome(format(
               $q$SELECT format('%%s; +%%s ~%%s -%%s =%%s', counts(r), rows_inserted, rows_updated,
                                rows_deleted, rows_unchanged)
                  FROM haul.load(%L, %L, %s) r$q$, t, put(content), arguments))
           || E'\n' || coalesce(outcome(format('SELECT string_agg(t::text, '' '' ORDER BY t) FROM %s t', t)), 'no rows');
END $$;

CREATE TABLE t (id int PRIMARY KEY, name text NOT NULL DEFAULT 'new', balance numeric(6,2) CHECK (balance >= 0));
INSERT INTO t VALUES (1, 'a', 10), (2, 'b', 20);

-- Records count one by one, in order.
SELECT run(E'2,B,21\n3,c,30\n3,C,31\n1,a,10\n', $$mode => 'upsert'$$);
SELECT run(E'id,balance\n1,11\n4,40\n', $$mode => 'upsert'$$);
SELECT run(E'id,balance\n1,12\n9,90\n', $$mode => 'update'$$);
SELECT run(E'id,balance\n1,12\n9,90\n,1\n2,-1\n3,x\n', $$mode => 'update', max_rejects => 9$$);
SELECT line, kind, sqlstate, message, CASE sqlstate WHEN 'P0002' THEN detail END FROM haul.rejects
WHERE run_id = (SELECT max(run_id) FROM haul.rejects) ORDER BY reject_number;

-- A file to delete by has whole rows, whose other fields are not read, or only keys.
SELECT run(E'4,d,not a number\n', $$mode => 'delete'$$);
SELECT run(E'3\n3\n\n', $$mode => 'delete', max_rejects => 1$$);
SELECT run(E'name\nB\n', $$mode => 'delete'$$);
SELECT run(E'', $$mode => 'delete'$$);

SELECT run(E'op,id,name,balance\nI,5,e,50\nU,5,E,51\nD,1,,x\nI,1,again,1\ninsert,2,taken,2\nU,7,g,7\nX,8,h,8\nd,5,,\n',
           $$mode => 'changes', op => 'op', max_rejects => -1$$);
TABLE last_rejects;
SELECT run(E'op,id,name,balance\nI,2,taken,2\n', $$mode => 'changes', op => 'source.op'$$);

-- Reflexive updates.  A row that is new starts from nothing.
SELECT run(E'id,amount\n1,5\n2,-100\n1,0.5\n6,7\n6,1\n2,0\n1,9999\n',
           $$mode => 'upsert', map => '{"balance": "target.balance + source.amount"}', max_rejects => -1$$);
TABLE last_rejects;
SELECT run(E'id,balance\n1,1\n', $$mode => 'update', map => '{"balance": "balance + 1"}'$$);
SELECT run(E'id,balance\n1,1\n', $$mode => 'append', map => '{"balance": "target.balance"}'$$);

-- An update that changes nothing writes nothing.
CREATE TEMP TABLE before AS SELECT ctid AS place, xmin::text AS writer FROM t;
SELECT run(E'1,again,6.5\n6,new,8\n', $$mode => 'upsert'$$);
SELECT count(*) = (SELECT count(*) FROM t) FROM t JOIN before ON (t.ctid, t.xmin::text) = (place, writer);

-- Keys.
CREATE TABLE pairs (a text, b int, v int, UNIQUE (b, a));
SELECT run(E'x,1,1\n', $$mode => 'upsert'$$, 'pairs');
SELECT run(E'x,1,1\nx,2,2\nx,1,3\n,1,4\n,1,5\n', $$mode => 'upsert', key => '{a,b}'$$, 'pairs');
SELECT run(E'a,v\nx,9\n', $$mode => 'update', key => '{a}'$$, 'pairs');
SELECT run(E'2,x\n', $$mode => 'delete', key => '{b,a}'$$, 'pairs');
SELECT run(E'x,1\n', $$mode => 'update', key => '{a,b}', columns => '{a,b}'$$, 'pairs');
SELECT run(E'x,1,1\n', $$mode => 'upsert', key => '{c}'$$, 'pairs');
SELECT run(E'x,1,1\n', $$key => '{a}'$$, 'pairs');
SELECT run(E'x,1,1\n', $$mode => 'changes', key => '{a}'$$, 'pairs');

-- Integers that lie close together, and too far apart to be sorted as one number.
CREATE TABLE wide (a bigint, b int, c bigint, n int, PRIMARY KEY (a, b, c));
SELECT run(format(E'a,b,c\n%1$s,-1,%2$s\n%2$s,1,%1$s\n%1$s,1,%2$s\n%1$s,-1,%1$s\n%2$s,1,%1$s\n', low, high),
           $$mode => 'upsert', map => '{"n": "target.n + 1"}'$$, 'wide')
FROM (VALUES (-2, 3), (0, 4611686018427387904), (-9223372036854775807, 9223372036854775807)) v (low, high)
ORDER BY high;

-- Another unique key, and foreign keys on both sides, see the records in order.
CREATE TABLE parent (id int PRIMARY KEY, code text UNIQUE);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);
SELECT run(E'2,b\n1,a\n2,c\n1,b\n3,c\n', $$mode => 'upsert', max_rejects => 1$$, 'parent');
SELECT run(E'1,1\n2,3\n1,4\n', $$mode => 'upsert', max_rejects => 2$$, 'child');
SELECT run(E'1\n2\n', $$mode => 'delete', max_rejects => 1$$, 'parent');

-- Triggers see each change, and the statement once.
CREATE TABLE watched (id int PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (2 * v) STORED);
CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% % % % %', TG_WHEN, TG_LEVEL, TG_OP, OLD, NEW;
    RETURN CASE WHEN TG_LEVEL = 'ROW' AND NEW.v <> 0 THEN NEW END;
END $$;
CREATE TRIGGER a BEFORE INSERT OR UPDATE ON watched FOR EACH ROW EXECUTE FUNCTION tell();
CREATE TRIGGER b AFTER INSERT OR UPDATE OR DELETE ON watched EXECUTE FUNCTION tell();
SELECT run(E'2,1\n1,1\n2,2\n2,2\n1,0\n', $$mode => 'upsert'$$, 'watched');

-- Partitions, a row that moves between them, and a view.
CREATE TABLE parts (id int, region text, v int, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE parts_n PARTITION OF parts FOR VALUES IN ('n');
CREATE TABLE parts_s (v int, region text NOT NULL, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_s FOR VALUES IN ('s');
SELECT run(E'1,n,1\n2,s,2\n1,n,3\n3,w,4\n', $$mode => 'upsert', max_rejects => 1$$, 'parts');
SELECT run(E'1,s,5\n', $$mode => 'update', key => '{id}'$$, 'parts');
SELECT run(E'1,s,6\n4,n,7\n', $$mode => 'upsert', max_rejects => 1$$, 'parts_n');
CREATE VIEW rich AS SELECT id, balance FROM t WHERE balance > 7 WITH CHECK OPTION;
SELECT run(E'2,22\n6,1\n7,70\n', $$mode => 'upsert', key => '{id}', max_rejects => 1$$, 'rich');

-- Staging, pending indexes, and COPY.
CREATE INDEX ON t (name);
SELECT run(E'8,h,1\n8,H,x\n8,H,2\n', $$mode => 'upsert', staging => true, max_rejects => 1, index_mode => 'suppress'$$);
SELECT count(*) FROM haul.build_indexes('t');
SELECT haul.enable_copy();
SET client_min_messages = warning;
COPY t FROM STDIN (haul, format csv, header, mode changes, op 'what', key (id), filter 'id > 1',
                   map '{"balance": "target.balance + amount"}', load_id 7);
what,id,amount
U,8,1
U,1,1
D,7,
\.
SELECT string_agg(t::text, ' ' ORDER BY id), checked('t') FROM t;

-- A load id is good once for each table, and only a load that commits uses it up.
SELECT run(E'8,h,1\n', $$mode => 'update', load_id => '7'$$);
SELECT run(E'3,c\n', $$load_id => 7$$, 'parent');
SELECT run(E'9,h,1\n', $$mode => 'update', load_id => date '2027-01-04'$$);
SELECT run(E'8,h,1\n', $$mode => 'update', load_id => date '2027-01-04'$$);
SET datestyle = German;
SELECT run(E'8,h,2\n', $$mode => 'replace', load_id => date '2027-01-04'$$);
RESET datestyle;
DELETE FROM haul.load_ids WHERE load_id = '2027-01-04' RETURNING target::text;
SELECT run(E'8,h,2\n', $$mode => 'replace', load_id => date '2027-01-04'$$);

DROP SCHEMA keyed CASCADE;
SELECT count(*) FROM haul.load_ids;
