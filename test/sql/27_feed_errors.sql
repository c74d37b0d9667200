-- What a feed does with a change that it cannot apply, and its functions with bad arguments.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA failing;
SET search_path = failing, public;
CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE, tel int[]);
SELECT haul.create_feed('q', queue => true), haul.map_table('q', 't', 't');

-- Its transaction is rolled back, those before are committed, and those after wait.
CALL send(ins('t', '{"id": 1, "v": "a"}'));
CALL send(ins('t', '{"id": 2, "v": "b"}'), ins('t', '{"id": 3, "v": "a"}'), del('t', '{"id": 404}'));
CALL send(ins('t', '{"id": 4, "v": "d"}'));
SELECT haul.start_feed('q');
SELECT applied('t');
SELECT state, last_sqlstate, transactions, queued, regexp_replace(last_error, 'change \d+', 'change N') FROM haul.feed_status;
SELECT status, detail, change FROM haul.unimported;
SELECT haul.skip_change('q');
SELECT applied('t');
SELECT haul.skip_change('q', change_id) FROM haul.unimported WHERE status = 'stopped';
SELECT applied('t');
SELECT * FROM left_out();
SELECT state, last_error, skipped, queued FROM haul.feed_status;

UPDATE t SET v = 'mended' WHERE id = 1;
SELECT applied, error FROM haul.retry_unimported('q');
SELECT applied('t');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q'), haul.discard_unimported('q');

-- The change that it has stopped at is tried again with its transaction.
CALL send(del('t', '{"id": 2}'), upd('t', '{"id": 5}', '{"v": "e"}'));
SELECT applied('t');
INSERT INTO t VALUES (5);
SELECT count(*) FROM haul.retry_unimported('q');
SELECT applied('t');
SELECT * FROM left_out();

-- A new column, and a new table.
CALL send(ins('t', '{"id": 6, "w": 5}'), ins('failing.later', '{"id": 1}'));
SELECT applied();
ALTER TABLE t ADD w int;
SELECT applied();
CREATE TABLE later (id int);
SELECT applied('t', 'later');
SELECT * FROM left_out();

-- Codes and classes to skip.
TRUNCATE t;
CREATE DOMAIN needed AS text NOT NULL;
CREATE TABLE strict (id int PRIMARY KEY, v needed, sum int);
CREATE TABLE twins (code int, v text);
INSERT INTO twins VALUES (1, 'a'), (1, 'b');
CREATE FUNCTION garble(c jsonb) RETURNS jsonb LANGUAGE sql RETURN c -> 'after' -> 'result';
SELECT haul.map_table('q', 'strict', 'strict', kind => 'merge', on_delete => 'clear_columns', map => '{"sum": "source.a / source.b"}'),
       haul.map_table('q', 'twins', 'twins', key => '{code}'), haul.map_table('q', 'garbled', 'twins', row_editor => 'garble'),
       haul.alter_feed('q', skip_sqlstates => '{23000,22000,21000,P0002,42804,42883}');
CALL send(ins('t', '{"id": 1, "tel": [[1], [2]]}'), ins('t', '{"id": 1}'), ins('t', '{"id": "one"}'), ins('t', '{"v": "no id"}'),
          ins('t', '{"id": 1.5}'), ins('t', '{"id": 2, "tel": {"a": 1}}'), upd('t', NULL, '{"v": "no key"}'), del('t', '{"id": 404}'),
          change('u', 't', '{"id": 1}', NULL, '[{"column": "tel", "op": "add", "value": 1}]'),
          change('u', 't', '{"id": 1}', NULL, '[{"column": "v", "op": "add", "value": 1}]'),
          ins('strict', '{"id": 1, "v": "a", "a": 4, "b": 2}'), del('strict', '{"id": 1}'), upd('strict', '{"id": 1}', '{"a": 6}'),
          upd('strict', '{"id": 1}', '{"a": 6, "b": 0}'), upd('strict', '{"id": 1}', '{"a": true, "b": null}'),
          upd('strict', '{"id": 1}', '{"a": null, "b": 1}') || '{"types": {"a": "internal"}}',
          del('twins', '{"code": 1}'), ins('garbled', '{"result": 1}'), ins('garbled', '{"result": {"op": "x"}}'),
          ins('t', '{"id": 2}'));
SELECT applied('t', 'strict', 'twins');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q');

-- A key must be unique across partitions, and each version of a row meet its constraints.
CREATE TABLE parted (id int, part int) PARTITION BY LIST (part);
CREATE TABLE part_1 PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE part_2 PARTITION OF parted FOR VALUES IN (2);
INSERT INTO parted VALUES (1, 1), (1, 2), (2, 2);
SELECT haul.map_table('q', 'parted', 'parted', key => '{id}');
CALL send(del('parted', '{"id": 1}'), del('parted', '{"id": 2}'), ins('parted', '{"id": 3, "part": 3}'));
SELECT applied('parted');
CREATE TABLE short (id int PRIMARY KEY, tel int[] CHECK (cardinality(tel) < 2));
CALL send(ins('failing.short', '{"id": 1, "tel": [1]}'),
          change('u', 'failing.short', '{"id": 1}', NULL, '[{"column": "tel", "op": "add", "value": 2}]'),
          change('u', 'failing.short', '{"id": 1}', NULL, '[{"column": "tel", "op": "delete", "index": 1}]'));
SELECT applied('short');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q');

-- Truncates are run together, but the one at fault is blamed.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent DEFERRABLE INITIALLY DEFERRED);
INSERT INTO parent VALUES (1);
CALL send(change('t', 't'), change('t', 'failing.parent'), change('t', 'failing.later'));
SELECT applied('t');
SELECT haul.skip_change('q');
SELECT applied('t', 'parent', 'later');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q');
SELECT haul.alter_feed('q', skip_sqlstates => '{0A000,P0002}'), haul.map_table('q', 'twins', 'twins', on_truncate => 'error');
CALL send(change('t', 'failing.parent'), change('t', 'twins'), change('t', 'failing.later'), del('t', '{"id": 404}'), ins('t', '{"id": 1}'));
SELECT applied('t', 'parent', 'twins');
SELECT * FROM left_out();
SELECT haul.discard_unimported('q');

-- A deferred constraint is its whole transaction's fault, though the next would mend it.
SELECT haul.alter_feed('q', triggers => 'origin'), haul.stop_feed('q');
CALL send(ins('failing.child', '{"id": 1, "parent": 2}'), change('t', 'failing.later'), ins('t', '{"id": 2}'));
CALL send(ins('failing.parent', '{"id": 2}'));
SELECT haul.start_feed('q');
SELECT applied('parent', 'child', 't');
SELECT haul.skip_change('q');
SELECT applied('parent', 'child', 't');
SELECT * FROM left_out();
SELECT applied FROM haul.retry_unimported('q');
SELECT applied('child', 't');

-- The same with its code to skip, in a transaction that is longer than a group.
SELECT haul.alter_feed('q', skip_sqlstates => '{23503}'), haul.stop_feed('q');
SELECT count(haul.enqueue('q', CASE i WHEN 1 THEN ins('failing.child', '{"id": 2, "parent": 3}')
                                      ELSE ins('failing.later', jsonb_build_object('id', i)) END))
FROM generate_series(1, 20) i;
CALL send(ins('t', '{"id": 3}'));
CALL send(ins('failing.child', '{"id": 3, "parent": 3}'));
CALL send(ins('failing.child', '{"id": 4, "parent": 1}'));
SELECT haul.start_feed('q');
SELECT applied('child', 't', 'later');
SELECT sqlstate, count(*) FROM left_out() GROUP BY 1 ORDER BY 1;
SELECT haul.discard_unimported('q');

-- First one change is skipped, and then the transaction that it begins.
SELECT haul.alter_feed('q', skip_sqlstates => '{}');
CALL send(ins('t', '{"id": 3}'), ins('failing.child', '{"id": 5, "parent": 5}'));
SELECT applied();
SELECT haul.skip_change('q');
SELECT applied();
SELECT haul.skip_change('q');
SELECT applied('child');
SELECT status, source_table FROM left_out();
SELECT haul.discard_unimported('q');

-- Elements that do not exist are reported once for their change, and the rest is applied.
SELECT haul.alter_feed('q', skip_mvcelmwarn => true);
SELECT count(haul.enqueue('q', change('u', 't', '{"id": 1}', '{"v": "rest"}', items || '[{"column": "tel", "op": "add", "value": 1}]')))
FROM (SELECT jsonb_agg(jsonb_build_object('column', 'tel', 'op', 'delete', 'index', i) ORDER BY i) FROM generate_series(1, 1000) i) a(items);
SELECT applied('t');
SELECT * FROM left_out();

-- A target that has been dropped.
DROP TABLE twins;
CALL send(ins('twins', '{"code": 1}'));
SELECT applied();
SELECT haul.map_table('q', 'twins', NULL);
SELECT applied();

-- Mappings that are refused, first those with arrays.
CREATE TABLE made (a int, b int GENERATED ALWAYS AS (a) STORED);
CREATE TEMP TABLE passing (a int);
SELECT failure(format('SELECT haul.map_table(%s)', '''q'', ''s'', ' || arguments)) FROM unnest(ARRAY[
    $$'t', key => '{tel}'$$, $$'t', map => '{"tel": "ARRAY[1]"}'$$, $$'t', kind => 'history'$$,
    $$'t', map => '{"tel": null}'$$, $$'t', map => '{"tel": "NULL::int[]"}'$$,
    $$'haul.feeds'$$, $$'t_pkey'$$, $$'pg_class'$$, $$'haul.feed_queue'$$, $$'passing'$$,
    $$'t', key => '{nope}'$$, $$'t', key => '{ctid}'$$, $$'t', key => '{NULL}'$$, $$'t', ignore => '{NULL}'$$,
    $$'t', kind => 'marge'$$, $$'later', kind => 'merge'$$, $$'t', on_delete => 'clear_columns'$$, $$'t', on_truncate => 'x'$$,
    $$'later', kind => 'history', on_truncate => 'ignore'$$, $$'made', map => '{"b": 1}'$$,
    $$'t', map => '[]'$$, $$'t', map => '{"nope": 1}'$$, $$'t', map => '{"v": {}}'$$, $$'t', map => '{"v": ""}'$$,
    $$'t', map => '{"v": "1; SELECT 2"}'$$, $$'t', map => '{"v": "1 FROM t"}'$$, $$'t', map => '{"v": "(SELECT 1)"}'$$,
    $$'t', map => '{"v": "source.*"}'$$, $$'t', map => '{"v": "target.v"}'$$, $$'t', map => '{"v": "change.knd"}'$$,
    $$'t', map => '{"v": "count(*)"}'$$, $$'t', map => '{"v": "generate_series(1, 2)"}'$$, $$'t', map => '{"v": "$1"}'$$,
    $$'t', map => '{"v": "DEFAULT"}'$$, $$'t', map => '{"id": true}'$$, $$'t', filter => '1'$$, $$'t', filter => 'a, b'$$,
    $$'t', row_editor => ''$$, $$'t', row_editor => 'nope'$$, $$'t', row_editor => 'jsonb_array_length'$$,
    $$'t', column_editors => '{"v": 1}'$$, $$'t', column_editors => '{"nope": "upper"}'$$, $$'t', column_editors => '{"tel": "upper"}'$$]) arguments;

-- Changes that the sender is told of.
SELECT failure(format('SELECT haul.enqueue(''q'', %L)', c)) FROM unnest(ARRAY[
    NULL, 'null', '[]', '{}', '{"op": "x", "table": "t"}', '{"op": 1}', '{"op": "t"}', '{"op": "t", "table": "a.b.c"}',
    '{"op": "c", "table": "t"}', '{"op": "d", "table": "t"}', '{"op": "c", "table": "t", "after": []}',
    '{"op": "c", "table": "t", "aftr": {}}']) c;
SELECT failure(format('SELECT haul.enqueue(''q'', %L)', change('u', 't', '{"id": 1}', NULL, e))) FROM unnest(ARRAY[
    '{}', '[1]', '[{"column": "tel", "op": "put"}]', '[{"column": "tel", "op": "set"}]', '[{"column": "tel", "op": "add", "index": 1}]',
    '[{"column": "tel", "op": "set", "index": 0}]', '[{"column": "tel", "op": "set", "index": 1.5}]',
    '[{"column": "tel", "op": "set", "index": 4294967297}]']::jsonb[]) e;

SELECT failure('SELECT haul.' || call) FROM unnest(ARRAY[
    $$enqueue(NULL, '{}')$$, $$enqueue('nope', '{}')$$, $$map_table(NULL, 's', 't')$$, $$map_table('q', NULL, 't')$$,
    $$map_table('q', '', 't')$$, $$unmap_table('q', 'nope')$$, $$unmap_table('q', 't', 'later')$$, $$unmap_table('q', NULL)$$,
    $$skip_change('q')$$, $$skip_change('q', 0)$$, $$skip_change(NULL)$$, $$retry_unimported('q', 0)$$, $$retry_unimported(NULL)$$,
    $$discard_unimported('q', 0)$$, $$discard_unimported(NULL)$$,
    $$enqueue('q', change('t', 't')), haul.wait_feed('q')$$]) call;
BEGIN READ ONLY;
SELECT failure($$CALL send(change('t', 't'))$$), failure($$SELECT haul.retry_unimported('q')$$);
COMMIT;

SELECT haul.drop_feed('q');
SET client_min_messages = warning;
DROP SCHEMA failing CASCADE;
