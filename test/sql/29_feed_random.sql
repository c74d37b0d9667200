-- Seeded changes give the same tables as plain statements do, however a feed applies them.
\pset format unaligned
\pset tuples_only on
SET synchronous_commit = off;
CREATE SCHEMA plain;
CREATE SCHEMA fed;

CREATE TABLE plain.kinds (salt serial, name text, key text[], definition text);
INSERT INTO plain.kinds (name, key, definition) VALUES
    ('by_integer', '{a}', 'a int PRIMARY KEY, b int'),
    ('by_text', '{a}', 'a text PRIMARY KEY, b int CHECK (b + v < 12), g int GENERATED ALWAYS AS (b * v) STORED'),
    ('by_two', '{a,b}', 'a numeric, b int, PRIMARY KEY (b, a)'),
    ('two_unique', '{a}', 'a bigint PRIMARY KEY, b int, u int UNIQUE'),
    ('no_key', NULL, 'a int, b int'),
    ('parted', '{a}', 'a int PRIMARY KEY, b int'),
    ('numbered', '{a}', 'a int PRIMARY KEY, b int, n serial'),
    ('merged', '{a}', 'a int PRIMARY KEY, b int'),
    ('steady_unique', '{a}', 'a int PRIMARY KEY, b int, u int UNIQUE');

CREATE PROCEDURE plain.make_tables(schema text) LANGUAGE plpgsql AS $$
DECLARE
    kind record;
BEGIN
    PERFORM set_config('search_path', schema, true);
    FOR kind IN TABLE plain.kinds LOOP
        EXECUTE format('CREATE TABLE %I (v int DEFAULT 3, tel int[], %s) %s', kind.name, kind.definition,
                       CASE kind.name WHEN 'parted' THEN 'PARTITION BY RANGE (a)' END);
    END LOOP;
    CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (20);
    CREATE TABLE high PARTITION OF parted FOR VALUES FROM (20) TO (390);
    CREATE INDEX ON by_integer (v);
    CREATE INDEX ON by_text (g DESC, upper(a)) WHERE v > 3;
    CREATE INDEX ON parted (v);
    CREATE INDEX ON merged USING gin (tel);
    ALTER TABLE by_text SET (fillfactor = 30);
END $$;
CALL plain.make_tables('plain');

-- Phase 1 only inserts.  Phase 2 can be split by key; 3 changes keys too, and truncates.
-- Half of the keys come from a few, so that there are long runs to fold.
CREATE FUNCTION plain.invent(kind plain.kinds, phase int, i int) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    seed int := i * 100 + kind.salt;
    choice int := CASE phase WHEN 1 THEN 0 ELSE pick(seed, 1, 10) END;
    a int := CASE WHEN phase = 1 THEN i ELSE pick(seed, 2, CASE pick(seed, 3, 2) WHEN 0 THEN 25 ELSE 400 END) END;
    whole jsonb := jsonb_build_object('a', a, 'b', CASE WHEN kind.name = 'by_two' THEN a % 2 * pick(seed, 4, 2) ELSE nullif(pick(seed, 4, 6), 0) END);
    key jsonb := (SELECT jsonb_object_agg(c, whole -> c) FROM unnest(kind.key) c);
    rest jsonb := jsonb_build_object('v', nullif(pick(seed, 5, 9), 0))
                  || CASE pick(seed, 6, 3) WHEN 0 THEN '{}' ELSE jsonb_build_object('tel', ARRAY[i, a]) END
                  || CASE WHEN kind.name = 'two_unique' OR (kind.name = 'steady_unique' AND (choice < 3 OR pick(seed, 13, 8) = 0))
                          THEN jsonb_build_object('u', CASE phase WHEN 1 THEN i ELSE pick(seed, 7, 600) END) ELSE '{}' END;
    source text := 'fed.' || kind.name;
    place int := a;
BEGIN
    IF kind.key IS NULL THEN
        whole := whole || jsonb_build_object('a', a % 20);
        rest := rest - 'tel';
        key := coalesce((SELECT to_jsonb(r) FROM plain.no_key r ORDER BY r OFFSET place LIMIT 1), whole || rest || '{"tel": null}');
    END IF;
    RETURN CASE WHEN phase = 3 AND kind.name <> 'merged' AND pick(seed, 8, 400) = 0 THEN change('t', source)
                WHEN choice < 3 THEN ins(source, whole || CASE pick(seed, 9, 4) WHEN 0 THEN rest - 'v' ELSE rest END)
                WHEN choice < 5 THEN del(source, key)
                WHEN choice < 7 AND kind.name <> 'merged' THEN
                    change('u', source, key, NULL, jsonb_build_array(jsonb_build_object(
                        'column', 'tel', 'op', (ARRAY['add', 'set', 'delete'])[pick(seed, 10, 3) + 1], 'value', i,
                        'index', CASE WHEN pick(seed, 10, 3) > 0 THEN pick(seed, 11, 3) + 1 END)))
                WHEN choice = 7 AND phase = 3 AND kind.name <> 'merged' THEN upd(source, key, jsonb_build_object('a', pick(seed, 12, 400)))
                ELSE upd(source, key, rest) END;
END $$;

-- Runs a change as a statement, and returns whether it could be applied.
CREATE FUNCTION plain.run(kind plain.kinds, c jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    t text := 'plain.' || kind.name;
    after jsonb := CASE WHEN kind.name = 'merged' AND c ->> 'op' = 'u' THEN (c -> 'key') || (c -> 'after') ELSE nullif(c -> 'after', 'null') END;
    columns text := (SELECT string_agg(k, ', ') FROM jsonb_object_keys(after) k);
    new_values text := format('SELECT %s FROM jsonb_populate_record(NULL::%s, $2)', columns, t);
    condition text := CASE WHEN kind.key IS NULL THEN 'ctid = (SELECT ctid FROM plain.no_key r WHERE to_jsonb(r) = $1 LIMIT 1)'
                           ELSE format('(%s) = (SELECT %1$s FROM jsonb_populate_record(NULL::%s, $1))', array_to_string(kind.key, ', '), t) END;
    e jsonb := c #> '{elements,0}';
    last_number bigint := (SELECT last_value FROM plain.numbered_n_seq);
    done int;
BEGIN
    EXECUTE CASE WHEN c ->> 'op' = 't' THEN 'TRUNCATE ' || t
                 WHEN c ->> 'op' = 'd' THEN format('DELETE FROM %s WHERE %s', t, condition)
                 WHEN kind.name = 'merged' THEN format('INSERT INTO %s (%s) %s ON CONFLICT (a) DO UPDATE SET (%2$s) = (%3$s)', t, columns, new_values)
                 WHEN c ->> 'op' = 'c' THEN format('INSERT INTO %s (%s) %s', t, columns, new_values)
                 WHEN e IS NULL THEN format('UPDATE %s SET (%s) = (%s) WHERE %s', t, columns, new_values, condition)
                 ELSE format('UPDATE %s SET %s WHERE %s AND ($3 IS NULL OR $3 <= cardinality(tel))', t,
                             CASE e ->> 'op' WHEN 'add' THEN 'tel = tel || $4' WHEN 'set' THEN 'tel[$3] = $4'
                                             ELSE 'tel = tel[:$3 - 1] || tel[$3 + 1:]' END, condition) END
    USING c -> 'key', after, (e ->> 'index')::int, (e ->> 'value')::int;
    GET DIAGNOSTICS done = ROW_COUNT;
    RETURN done = 1 OR c ->> 'op' = 't' OR kind.name = 'merged';
EXCEPTION WHEN integrity_constraint_violation THEN
    PERFORM setval('plain.numbered_n_seq', last_number);
    RETURN false;
END $$;

CREATE TABLE plain.stream (n serial, phase int, name text, change jsonb, is_good boolean);
CREATE TABLE plain.outcome (phase int, name text, rows text);
DO $$
DECLARE
    kind plain.kinds;
    c jsonb;
    ends int[] := '{0, 250, 950, 1450}';
BEGIN
    FOR phase IN 1..3 LOOP
        FOR i IN ends[phase] + 1..ends[phase + 1] LOOP
            FOR kind IN SELECT * FROM plain.kinds ORDER BY salt LOOP
                c := plain.invent(kind, phase, i);
                INSERT INTO plain.stream VALUES (DEFAULT, phase, kind.name, c, plain.run(kind, c));
            END LOOP;
            COMMIT;
        END LOOP;
        INSERT INTO plain.outcome SELECT phase, name, split_part(sorted('plain.' || name), ': ', 2) FROM plain.kinds;
    END LOOP;
END $$;
SELECT phase, string_agg(format('%s %s/%s', op, good, total), ', ' ORDER BY op)
FROM (SELECT phase, change ->> 'op', count(*) FILTER (WHERE is_good), count(*) FROM plain.stream GROUP BY 1, 2) s(phase, op, good, total)
GROUP BY 1 ORDER BY 1;

-- Each phase waits in the queue until it is whole.  The table with a sequence is left out
-- where errors would use up its numbers, or several workers take them in another order.
CREATE PROCEDURE plain.feed(options jsonb DEFAULT NULL, workers int DEFAULT 1, with_errors boolean DEFAULT false) LANGUAGE plpgsql AS $$
DECLARE
    sent record;
    wrong text;
    is_unordered boolean := with_errors OR workers > 1;
BEGIN
    SET LOCAL client_min_messages = warning;
    DROP SCHEMA fed CASCADE;
    CREATE SCHEMA fed;
    CALL plain.make_tables('fed');
    COMMIT;
    PERFORM haul.create_feed('q', queue => true, options => options, workers => workers, sqlerr_skip_info => 'sqloutput',
                             skip_sqlstates => CASE WHEN with_errors THEN '{23000,P0002,2202E}'::text[] END),
            haul.map_table('q', 'fed.merged', 'fed.merged', kind => 'merge');
    FOR p IN 1..3 LOOP
        FOR sent IN SELECT * FROM plain.stream WHERE phase = p AND (is_good OR with_errors)
                                                 AND NOT (name = 'numbered' AND is_unordered) ORDER BY n LOOP
            PERFORM haul.enqueue('q', sent.change);
            IF pick(sent.n, 0, 30) = 0 THEN
                COMMIT;
            END IF;
        END LOOP;
        PERFORM haul.start_feed('q');
        COMMIT;
        PERFORM haul.wait_feed('q', '2 min'), haul.stop_feed('q');
        COMMIT;
        SELECT string_agg(name, ', ') INTO wrong FROM plain.outcome
        WHERE phase = p AND NOT (name = 'numbered' AND is_unordered) AND rows <> split_part(sorted('fed.' || name), ': ', 2);
        RAISE NOTICE 'phase %: % differ', p, coalesce(wrong, 'none');
        IF p = 1 AND NOT with_errors THEN
            RAISE NOTICE 'inserted by % processes', (SELECT count(DISTINCT xmin::text) FROM fed.by_integer);
        END IF;
    END LOOP;
    RAISE NOTICE '% skipped', (SELECT count(*) FROM haul.unimported);
    PERFORM haul.drop_feed('q');
END $$;

CALL plain.feed();
SELECT DISTINCT checked('fed.' || name) FROM plain.kinds ORDER BY 1;
CALL plain.feed('{"batch": false}');
CALL plain.feed(workers => 2);
SELECT DISTINCT checked('fed.' || name) FROM plain.kinds ORDER BY 1;
CALL plain.feed(with_errors => true);
SELECT count(*) FROM plain.stream WHERE NOT is_good AND name <> 'numbered';

SET client_min_messages = warning;
DROP SCHEMA plain, fed CASCADE;
DROP ROUTINE applied, sorted, left_out, send, ins, upd, del, change;
