-- How a feed applies changes, and where it sends them.
\pset format unaligned
\pset tuples_only on

-- These serve the following files too.  All is sent to the feed named "q".
CREATE FUNCTION change(op text, source text, key jsonb DEFAULT NULL, after jsonb DEFAULT NULL,
                       elements jsonb DEFAULT NULL) RETURNS jsonb LANGUAGE sql
RETURN jsonb_build_object('op', op, 'table', source, 'key', key, 'after', after, 'elements', elements);
CREATE FUNCTION ins(source text, after jsonb) RETURNS jsonb LANGUAGE sql
RETURN change('c', source, NULL, after);
CREATE FUNCTION upd(source text, key jsonb, after jsonb) RETURNS jsonb LANGUAGE sql
RETURN change('u', source, key, after);
CREATE FUNCTION del(source text, key jsonb) RETURNS jsonb LANGUAGE sql
RETURN change('d', source, key);

-- One transaction of the source.
CREATE PROCEDURE send(VARIADIC changes jsonb[]) LANGUAGE sql AS $$
    SELECT count(haul.enqueue('q', c)) FROM unnest(changes) c
$$;

CREATE FUNCTION sorted(t regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT string_agg(r::text, '' '' ORDER BY r::text COLLATE "C") FROM %s r', t) INTO result;
    RETURN t || ': ' || coalesce(result, 'empty');
END $$;

-- Once the feed has caught up or stopped: its error, and the tables' rows.
CREATE FUNCTION applied(VARIADIC tables regclass[] DEFAULT '{}') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    result text := failure($w$SELECT haul.wait_feed('q', '2 min')$w$);
BEGIN
    IF result <> 'no error' THEN
        RETURN NEXT result;
    END IF;
    RETURN QUERY SELECT sorted(t) FROM unnest(tables) t;
END $$;

CREATE FUNCTION left_out() RETURNS TABLE (status text, source_table text, sqlstate text, message text) LANGUAGE sql AS $$
    SELECT status, source_table, sqlstate, message FROM haul.unimported WHERE feed = 'q' ORDER BY change_id
$$;

CREATE SCHEMA applying;
SET search_path = applying, public;
SELECT haul.create_feed('q', queue => true), haul.start_feed('q');

-- Each operation; a change of key; an update that has only some columns.
CREATE TABLE t (id int PRIMARY KEY, v text, w text DEFAULT 'default');
CALL send(ins('applying.t', '{"id": 1, "v": "a"}'), ins('applying.t', '{"id": 2, "v": "b", "w": null}'),
          ins('applying.t', '{"id": 3}'), ins('APPLYING."t"', '{"ID": 4, "V": "capitals"}'));
SELECT applied('t');
CALL send(upd('applying.t', '{"id": 1}', '{"w": "only w"}'), upd('applying.t', '{"id": 2}', '{"id": 20}'),
          del('applying.t', '{"id": 3}'), upd('applying.t', NULL, '{"id": 4, "v": null}'),
          ins('applying.t', '{"id": 2, "v": "again"}'), change('r', 'applying.t', NULL, '{"id": 20, "w": "read"}'));
SELECT applied('t');
CALL send(ins('applying.t', '{"id": 3}'), change('t', 'applying.t'), ins('applying.t', '{"id": 1, "v": "new"}'));
SELECT applied('t');
SELECT state, transactions, inserts, updates, deletes, truncates, filtered, skipped, queued FROM haul.feed_status;

-- What is rolled back is not sent.
BEGIN;
CALL send(ins('applying.t', '{"id": 5}'));
SAVEPOINT s;
CALL send(ins('applying.t', '{"id": 6}'));
ROLLBACK TO s;
CALL send(ins('applying.t', '{"id": 7}'));
COMMIT;
SELECT applied('t');

-- A long value that an update leaves out stays, folded with its insert or not.
CALL send(ins('applying.t', jsonb_build_object('id', 8, 'v', repeat('long', 25000))),
          upd('applying.t', '{"id": 8}', '{"w": "x"}') || '{"unchanged": ["v"]}');
SELECT applied();
CALL send(upd('applying.t', '{"id": 8}', '{"id": 9}'));
SELECT applied();
SELECT id, v = repeat('long', 25000), w FROM t WHERE id > 7;

-- With no key: one of several equal rows; NULL finds NULL; 1.0 is not 1.00; json has no equality.
CREATE TABLE bag (a numeric, b text, j json);
INSERT INTO bag VALUES (1.0, NULL, '[1]'), (1.00, NULL, '[1]'), (2, 'x', NULL), (2, 'x', NULL), (2, 'x', NULL), (3, 'y', NULL);
CALL send(del('applying.bag', '{"a": 1.00, "b": null, "j": [1]}'), del('applying.bag', '{"a": 2, "b": "x", "j": null}'),
          upd('applying.bag', '{"a": 2, "b": "x", "j": null}', '{"b": null}'),
          upd('applying.bag', '{"a": 3.000, "b": "y", "j": null}', '{"j": {"k": 1}}'));
SELECT applied('bag');

-- Identity columns take the source's values, and generated ones do not.
CREATE TABLE made (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v text, n int GENERATED ALWAYS AS (length(v)) STORED);
CALL send(ins('applying.made', '{"id": 10, "v": "abc", "n": 99}'), ins('applying.made', '{"v": "own"}'));
SELECT applied('made');
CALL send(upd('applying.made', '{"id": 10}', '{"id": 11, "v": "abcde"}'));
SELECT applied('made');

-- One that takes no column is computed too, when a delete and an insert are folded.
CREATE TABLE stamped (id int PRIMARY KEY, site text GENERATED ALWAYS AS ('here') STORED);
INSERT INTO stamped VALUES (1);
CALL send(del('applying.stamped', '{"id": 1}'), ins('applying.stamped', '{"id": 1}'), ins('applying.stamped', '{"id": 2}'));
SELECT applied('stamped');

-- Partitions, one with its columns in another order.
CREATE TABLE parted (id int, region text, v text, PRIMARY KEY (id, region)) PARTITION BY LIST (region);
CREATE TABLE east PARTITION OF parted FOR VALUES IN ('e');
CREATE TABLE west (v text, gone int, region text NOT NULL, id int NOT NULL);
ALTER TABLE west DROP gone;
ALTER TABLE parted ATTACH PARTITION west FOR VALUES IN ('w');
CALL send(ins('applying.parted', '{"id": 1, "region": "e", "v": "moves"}'), ins('applying.parted', '{"id": 2, "region": "w", "v": "stays"}'),
          upd('applying.parted', '{"id": 1, "region": "e"}', '{"region": "w"}'), upd('applying.parted', '{"id": 2}', '{"v": "found by id"}'),
          ins('applying.east', '{"id": 3, "region": "e"}'), upd('applying.parted', '{"id": 3, "region": "e"}', '{"v": "both ways"}'));
SELECT applied('east', 'west');
CALL send(change('t', 'applying.parted'));
SELECT applied('parted');

-- Keys that are equal, but belong in different partitions.
CREATE TABLE scaled (n numeric) PARTITION BY LIST (scale(n));
CREATE TABLE whole PARTITION OF scaled (PRIMARY KEY (n)) FOR VALUES IN (0);
CREATE TABLE tenths PARTITION OF scaled (PRIMARY KEY (n)) FOR VALUES IN (1);
INSERT INTO scaled SELECT generate_series(1, 400);
SELECT count(haul.enqueue('q', c))
FROM generate_series(1, 400) i,
     unnest(ARRAY[del('applying.scaled', jsonb_build_object('n', i)),
                  ins('applying.scaled', jsonb_build_object('n', round(i, i % 2)))]) c;
SELECT applied();
SELECT tableoid::regclass, count(*), checked(tableoid) FROM scaled GROUP BY tableoid ORDER BY 1;

-- Renaming, constants, expressions and "ignore"; one source for three targets.
CREATE TABLE people (site text, no int, name text, total numeric, city text, PRIMARY KEY (site, no));
CREATE TABLE adults (id int PRIMARY KEY, age int);
CREATE TABLE story (change_kind text, id int, age int, source_time timestamptz, apply_time timestamptz, change_number bigint);
SELECT haul.map_table('q', 'crm.person', 'people', ignore => '{secret}',
                      map => $${"site": "'tokyo'", "no": "source.id", "name": "upper(source.name)",
                                "total": "source.a + source.b", "city": "source.doc ->> 'city'"}$$),
       haul.map_table('q', 'crm.person', 'adults', filter => 'source.age >= 18'),
       haul.map_table('q', 'crm.person', 'story', kind => 'history', key => '{id}'),
       haul.map_table('q', 'crm.unwanted', NULL);
CALL send(ins('crm.person', '{"id": 1, "name": "ann", "age": 30, "a": null, "b": null, "doc": null}'),
          ins('crm.person', '{"id": 2, "name": "bob", "age": 17, "a": 1, "b": 2.5, "doc": {"city": "Kobe"}, "secret": 1}'),
          ins('crm.person', '{"id": 3}'), ins('crm.unwanted', '{"id": 1}'));
SELECT applied('people', 'adults');
-- A row that comes to pass the filter is inserted, and one that never did is not missed.
CALL send(upd('crm.person', '{"id": 2}', '{"age": 18}'), upd('crm.person', '{"id": 1}', '{"id": 4, "name": "anne"}'),
          del('crm.person', '{"id": 3}'));
SELECT applied('people', 'adults');
CALL send(change('t', 'crm.person'));
SELECT applied('people', 'adults');
SELECT change_kind, id, age, source_time <= apply_time FROM story ORDER BY change_number;
SELECT filtered FROM haul.feed_status;

-- A row that comes to pass a filter is one more, though a table with no key has its like.
TRUNCATE bag;
SELECT haul.map_table('q', 'sifted', 'bag', filter => 'source.a > 0');
CALL send(ins('sifted', '{"a": 1}'), ins('sifted', '{"a": 0}'), upd('sifted', '{"a": 0}', '{"a": 1}'));
SELECT applied('bag');

-- A key other than the primary one.
CREATE TABLE coded (id serial PRIMARY KEY, code text, v int);
SELECT haul.map_table('q', 'codes', 'coded', key => '{code}');
CALL send(ins('codes', '{"code": "a", "v": 1}'), ins('codes', '{"code": "b", "v": 1}'), upd('codes', NULL, '{"code": "b", "v": 2}'));
SELECT applied('coded');

-- Merge tables.  The first delete comes before any change has shown its source's columns.
CREATE TABLE merged (id int PRIMARY KEY, name text, price int);
CREATE TABLE cleared (LIKE merged INCLUDING ALL);
INSERT INTO cleared VALUES (9, 'old', 9);
SELECT haul.map_table('q', 'names', 'merged', kind => 'merge'),
       haul.map_table('q', 'prices', 'merged', kind => 'merge', map => '{"price": "source.yen"}'),
       haul.map_table('q', 'names', 'cleared', kind => 'merge', on_delete => 'clear_columns'),
       haul.map_table('q', 'prices', 'cleared', kind => 'merge', on_delete => 'clear_columns',
                      on_truncate => 'clear_columns', map => '{"price": "source.yen"}');
CALL send(del('prices', '{"id": 9}'), ins('names', '{"id": 1, "name": "a"}'), ins('prices', '{"id": 1, "yen": 10}'),
          upd('prices', '{"id": 2}', '{"yen": 20}'), ins('names', '{"id": 2, "name": "b"}'));
SELECT applied('merged', 'cleared');
CALL send(del('names', '{"id": 1}'), upd('names', '{"id": 2}', '{"id": 3}'), upd('prices', '{"id": 2}', '{"id": 3, "yen": 30}'));
SELECT applied('merged', 'cleared');
CALL send(change('t', 'names'), change('t', 'prices'));
SELECT applied('merged', 'cleared');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q');
SELECT haul.map_table('q', 'names', 'merged', kind => 'merge', on_truncate => 'truncate'),
       haul.map_table('q', 'names', 'cleared', kind => 'merge', on_truncate => 'ignore');
CALL send(change('t', 'names'));
SELECT applied('merged', 'cleared');
SELECT * FROM left_out();

-- Triggers fire as for a subscriber, and see the changes before theirs.
CREATE TABLE watched (id int PRIMARY KEY);
CREATE TABLE seen (name text, op text, rows_of_t bigint);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
'BEGIN INSERT INTO applying.seen SELECT TG_NAME, TG_OP, count(*) FROM applying.t; RETURN NULL; END';
CREATE TRIGGER origin AFTER INSERT OR UPDATE OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER replica AFTER INSERT OR UPDATE OR DELETE ON watched FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE watched ENABLE REPLICA TRIGGER replica;
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES watched DEFERRABLE INITIALLY DEFERRED);
TRUNCATE t;
CALL send(ins('applying.watched', '{"id": 1}'), ins('applying.t', '{"id": 1}'), upd('applying.watched', '{"id": 1}', '{"id": 2}'),
          ins('applying.t', '{"id": 2}'), del('applying.watched', '{"id": 2}'), ins('applying.child', '{"id": 1, "parent": 404}'));
SELECT applied('seen', 'child');
TRUNCATE seen, child;
SELECT haul.alter_feed('q', triggers => 'origin');
CALL send(ins('applying.child', '{"id": 1, "parent": 5}'), ins('applying.watched', '{"id": 5}'));
SELECT applied('seen', 'child');
CALL send(change('t', 'applying.watched'), change('t', 'applying.child'));
SELECT applied('watched', 'child');

-- Arrays, whole and by element.  The first is 1 whatever its subscript.
CREATE TABLE cust (id int PRIMARY KEY CHECK (id > 0), tel text[] DEFAULT '{default}', n int[]);
INSERT INTO cust VALUES (1, '{a,b,c}', '[0:1]={1,2}'), (2, NULL, '{1}');
CALL send(change('u', 'applying.cust', '{"id": 1}', NULL,
                 '[{"column": "tel", "op": "set", "index": 2, "value": "B"}, {"column": "tel", "op": "delete", "index": 1},
                   {"column": "tel", "op": "add", "value": null}, {"column": "tel", "op": "add", "value": "d"},
                   {"column": "tel", "op": "delete", "index": 2}, {"column": "n", "op": "set", "index": 1, "value": 7}]'),
          change('u', 'applying.cust', '{"id": 2}', '{"n": [5, null]}',
                 '[{"column": "tel", "op": "add", "value": "x"}, {"column": "n", "op": "add", "value": 6}]'));
SELECT applied('cust');
SELECT haul.map_table('q', 'cust', 'cust', kind => 'merge');
CALL send(change('u', 'cust', '{"id": 3}', NULL, '[{"column": "tel", "op": "set", "index": 3, "value": "third"}]'),
          del('cust', '{"id": 1}'), del('cust', '{"id": 2}'));
SELECT applied('cust');

-- 100,000 items in one change, and as many changes.
SELECT count(haul.enqueue('q', change('u', 'cust', '{"id": 4}', NULL, items)))
FROM (SELECT jsonb_agg(jsonb_build_object('column', 'n', 'op', 'add', 'value', i) ORDER BY i) FROM generate_series(1, 100000) i) a(items);
SELECT applied();
SELECT n = array(SELECT generate_series(1, 100000)) FROM cust WHERE id = 4;
SELECT count(haul.enqueue('q', format('{"op": "u", "table": "cust", "key": {"id": 4}, "elements": [{"column": "n", "op": "%s", "index": %s, "value": %s}]}',
                                      CASE i % 2 WHEN 0 THEN 'set' ELSE 'delete' END, (i + 1) / 2, -i)::jsonb))
FROM generate_series(1, 100000) i;
SELECT applied();
SELECT n = array(SELECT generate_series(-2, -100000, -2)) FROM cust WHERE id = 4;

-- One that does not exist must not make each of the others rewrite the array.
SELECT haul.alter_feed('q', skip_mvcelmwarn => true);
SELECT count(haul.enqueue('q', format('{"op": "u", "table": "cust", "key": {"id": 4}, "elements": [{"column": "n", "op": "delete", "index": %s}]}',
                                      CASE i WHEN 100 THEN 50000 ELSE 1 END)::jsonb))
FROM generate_series(1, 50000) i;
SELECT applied('cust');
SELECT status, message, change -> 'elements' FROM haul.unimported;

-- Editors.  A column's is called once for each element, and may make a string fit.
CREATE TABLE edited (id int PRIMARY KEY, code varchar(3), name varchar(3), tel text[]);
CREATE SEQUENCE calls;
CREATE FUNCTION shorten(v text) RETURNS text LANGUAGE sql RETURN left(v, 3);
CREATE FUNCTION numbered(v text) RETURNS text LANGUAGE sql RETURN coalesce(v, 'none') || nextval('calls');
CREATE FUNCTION spare(c jsonb) RETURNS jsonb LANGUAGE sql
RETURN CASE WHEN c ->> 'op' = 'd' THEN c || '{"op": "u", "after": {"code": "gone"}}'
            WHEN c ->> 'op' <> 't' AND c #>> '{after,code}' IS DISTINCT FROM 'drop' THEN c #- '{after,extra}' END;
SELECT haul.map_table('q', 'e', 'edited', row_editor => 'spare', map => '{"code": "upper(source.code)"}',
                      column_editors => '{"code": "shorten", "name": "shorten", "tel": "numbered"}');
CALL send(ins('e', '{"id": 1, "code": "abcdef", "name": "ghijkl", "tel": ["a", null, "c"], "extra": 1}'), ins('e', '{"id": 2, "code": "drop"}'),
          ins('e', '{"id": 3, "tel": []}'), ins('e', '{"id": 4, "tel": null}'), del('e', '{"id": 3}'), change('t', 'e'),
          change('u', 'e', '{"id": 1}', NULL, '[{"column": "tel", "op": "add", "value": "d"}, {"column": "tel", "op": "delete", "index": 1}]'));
SELECT applied('edited');
SELECT haul.map_table('q', 'blank', 'made', row_editor => 'spare');
CALL send(ins('blank', '{}'));
SELECT applied('made');

-- What to_jsonb() writes comes back as it was.
CREATE TYPE mood AS ENUM ('ok', 'so "so"');
CREATE DOMAIN pair AS int[] CHECK (cardinality(VALUE) = 2);
CREATE DOMAIN document AS jsonb;
CREATE TYPE part AS (n int, s text, tags text[], j jsonb);
CREATE TABLE typed (id int PRIMARY KEY, a int2, b int8, c numeric, d float4, e float8, f bool, g char(3), h text, i bytea,
                    j date, k time, l timetz, m timestamp, n timestamptz, o interval, p uuid, q inet, r varbit, s money,
                    tt jsonb, u json, v point, w int4range, x tsvector, y mood, z part,
                    aa text[], ab numeric[], ac part[], ad jsonb[], ae box[], af pair, ag pair[], ah document[], ai bytea[]);
CREATE TABLE typed_source (LIKE typed);
INSERT INTO typed_source VALUES
    (1, -32768, 9223372036854775807, 1.500, 1.1754944e-38, 1.7976931348623157e308, true, 'a', E'"é\\\n\t', '\x00ff',
     '0044-03-15 BC', '24:00', '01:02:03+09', '2024-02-29 01:02:03.456789', '2024-02-29 01:02:03+09', '-1 year 2 days 00:00:00.5',
     'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '::1/64', '0101', 12.34, '{"a": [1, null]}', '[1, "x"]', '(1,2)', '[1,5)', 'a:1 b',
     'so "so"', (1, 'a,"b" \', '{"{",NULL,""}', '"s"'), '{{a,NULL},{"NULL","\\"}}', '{NaN,1.0}',
     ARRAY[(NULL, '', '{}', '[1]')::part, NULL], ARRAY['[1, 2]'::jsonb, '"s"', '3'], '{(1,1),(0,0);(2,2),(1,1)}', '{1,2}',
     '{"{1,2}","{3,4}"}', '{"[1, 2]","{}"}', ARRAY['\x5c'::bytea]);
INSERT INTO typed_source (id, c, d, e, f, h, i, j, n, tt, u, w, z, aa) VALUES
    (2, 'NaN', '-Infinity', 5e-324, false, '', '', 'infinity', '-infinity', '"a string"', '"{"', 'empty', (NULL, NULL, NULL, NULL), '{}'),
    (3, 1e-30, 'NaN', 0.1, NULL, 'null', NULL, NULL, NULL, 'true', '1.50', NULL, NULL, NULL);
SELECT count(haul.enqueue('q', ins('applying.typed', to_jsonb(source)))) FROM typed_source source;
SELECT applied();
SELECT rows_differing('typed', 'typed_source');

SELECT haul.drop_feed('q');
SET client_min_messages = warning;
DROP SCHEMA applying CASCADE;
