-- BEFORE ROW triggers that run no query keep the bulk writer, and give what COPY gives.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CALL use_helpers();

SELECT put_query($$SELECT i, CASE WHEN i % 7 > 0 THEN repeat('v' || i, CASE WHEN i % 500 = 0 THEN 2000 ELSE 1 END) END
                   FROM generate_series(1, 12000) i$$);

CREATE FUNCTION tidy() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Words in a comment or a string, such as SELECT, do not count.
    IF NEW.id % 10 = 1 THEN
        RETURN NULL;
    ELSIF (NEW.v IS NOT DISTINCT FROM 'refuse') THEN
        RAISE EXCEPTION 'delete row %', NEW.id USING ERRCODE = 'U0001';
    END IF;
    NEW.v := replace(upper(coalesce(NEW.v, 'none')), 'V', 'W');
    NEW.day := extract(day FROM date '2027-01-01' + NEW.n);
    RETURN NEW;
END $$;

CREATE PROCEDURE make(name text, is_partitioned boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, v text NOT NULL CHECK (v = upper(v)), n serial, day int,
                                     size int GENERATED ALWAYS AS (length(v)) STORED, words tsvector) %s',
                   name, CASE WHEN is_partitioned THEN 'PARTITION BY RANGE (id)' END);
    EXECUTE format('CREATE INDEX ON %I (day)', name);
    IF is_partitioned THEN
        EXECUTE format('CREATE TABLE %1$s1 PARTITION OF %1$s FOR VALUES FROM (0) TO (5000);
                        CREATE TABLE %1$s2 (gone int, LIKE %1$s INCLUDING ALL);
                        ALTER TABLE %1$s2 DROP gone;
                        ALTER TABLE %1$s ATTACH PARTITION %1$s2 FOR VALUES FROM (5000) TO (20000)', name);
    END IF;
    EXECUTE format($t$CREATE TRIGGER a BEFORE INSERT ON %1$I FOR EACH ROW EXECUTE FUNCTION tidy();
                      CREATE TRIGGER b BEFORE INSERT ON %1$I FOR EACH ROW WHEN (NEW.id %% 3 = 0 AND length(NEW.v) < 99)
                      EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', v)$t$, name);
END $$;

CREATE FUNCTION against_copy(is_partitioned boolean) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    CALL make('t', is_partitioned);
    CALL make('copied', is_partitioned);
    EXECUTE format('COPY copied (id, v) FROM %L (FORMAT csv)', full_path('in.csv'));
    RETURN QUERY SELECT counts(r) FROM haul.load('t', 'haul/in.csv', workers => 2, columns => '{id,v}') r;
    RETURN NEXT rows_differing('t', 'copied') || ' rows differ';
    RETURN NEXT checked(CASE WHEN is_partitioned THEN 't2' ELSE 't' END::regclass);
    DROP TABLE t, copied;
END $$;
SELECT against_copy(false);
SELECT against_copy(true);

-- A trigger's refusal is a reject, and keys are screened as the trigger leaves them.
CALL make('t', true);
CREATE UNIQUE INDEX ON t1 (v);
SELECT counts(r) FROM haul.load('t', put(E'id,v\n2,a\n3,refuse\n4,A\n11,a\n5,b\n'), max_rejects => 9) r;
TABLE last_rejects;
SELECT id, v FROM t ORDER BY id;

-- The bound of a partition holds for the row as the trigger leaves it.
DROP TRIGGER a ON t;
DROP TRIGGER b ON t;
CREATE FUNCTION shift() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.id := NEW.id - 4000; RETURN NEW; END';
CREATE TRIGGER c BEFORE INSERT ON t1 FOR EACH ROW EXECUTE FUNCTION shift();
SELECT counts(r) FROM haul.load('t1', put(E'id,v\n6000,IN\n12,OUT\n'), 'replace', max_rejects => 9) r;
TABLE last_rejects;
SELECT counts(r) FROM haul.load('t', put(E'id,v\n4002,ALSO IN\n12,OUT\n'), max_rejects => 9) r;
SELECT id, v FROM t ORDER BY id;

-- A stage would fire it twice.
SELECT writer, note FROM haul.load('t', put(E'id,v\n4003,C\n'), staging => true);
DROP TABLE t;

-- Whichever way a trigger gets to the table, it sees each earlier row.
CREATE TABLE t (id int, earlier bigint);
CREATE FUNCTION tally(int DEFAULT 0) RETURNS bigint LANGUAGE sql STABLE AS 'SELECT count(*) FROM t';
CREATE FUNCTION tally_of(t) RETURNS bigint LANGUAGE sql RETURN tally();
CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = tally);
CREATE AGGREGATE tally_over(int) (SFUNC = int4larger, STYPE = int, FINALFUNC = tally);
CREATE PROCEDURE get_tally(INOUT n bigint) LANGUAGE sql AS 'SELECT tally()';

CREATE FUNCTION try(body text, condition text DEFAULT 'true') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result haul.load_result;
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS %L;
                    CREATE OR REPLACE TRIGGER look BEFORE INSERT ON t FOR EACH ROW WHEN (%s) EXECUTE FUNCTION look()',
                   format('DECLARE n bigint; c refcursor; BEGIN %s; NEW.earlier := n; RETURN NEW; END', body), condition);
    result := haul.load('t', put(E'id\n1\n2\n3\n'), 'replace');
    RETURN format('%s %s', result.writer, (SELECT array_agg(earlier ORDER BY id) FROM t));
END $$;

SELECT try(body), body FROM (VALUES
    ('n := NEW.id - 1'),
    ('n := CASE WHEN now() IS DISTINCT FROM NULL THEN NEW.id - 1 END'),
    ('SELECT count(*) INTO n FROM t'),
    ('n := count(*) FROM t'),
    ('n := cardinality(ARRAY(SELECT id FROM t))'),
    ('n := CASE WHEN EXISTS (TABLE t) THEN NEW.id - 1 ELSE 0 END'),
    ('PERFORM FROM t; GET DIAGNOSTICS n = ROW_COUNT'),
    ('UPDATE t SET id = id; GET DIAGNOSTICS n = ROW_COUNT'),
    ('EXECUTE ''SELECT count(*) FROM t'' INTO n'),
    ('OPEN c FOR EXECUTE ''SELECT count(*) FROM t''; FETCH c INTO n; CLOSE c'),
    ('CALL get_tally(n)'),
    ('n := tally()'),
    ('n := public."tally"()'),
    ('n := U&"t\0061lly"()'),
    ('n := (NEW).tally_of'),
    ('n := count(*) AS distinct FROM t'),
    ('n := tally_over(1)'),
    ('n := ### 1')) bodies (body);
SELECT try('n := 2', 'tally_of(NEW) = 2');

-- So it does through what it need not name.
CREATE CAST (t AS bigint) WITH FUNCTION tally_of;
SELECT try('n := NEW::bigint');
DROP CAST (t AS bigint);
CREATE FUNCTION tally_is(t, int) RETURNS bool LANGUAGE sql RETURN tally() = $2;
CREATE OPERATOR ~~ (LEFTARG = t, RIGHTARG = int, FUNCTION = tally_is);
SELECT try('n := CASE WHEN NEW LIKE NEW.id - 1 THEN NEW.id - 1 END');
DROP OPERATOR ~~ (t, int);
CREATE OPERATOR <> (LEFTARG = t, RIGHTARG = int, FUNCTION = tally_is);
SELECT try('n := CASE WHEN NEW != NEW.id - 1 THEN NEW.id - 1 END');

-- As for INSERT, a trigger that an expression creates does not fire for the rest of the load.
CREATE TABLE late (id int);
CREATE FUNCTION add_trigger(id int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN CREATE OR REPLACE TRIGGER k BEFORE INSERT ON late FOR EACH ROW EXECUTE FUNCTION keep_row(); RETURN id; END $$;
SELECT counts(haul.load('late', put(E'id\n1\n2\n'), map => '{"id": "add_trigger(source.id)"}'));
DROP TABLE late;
DROP FUNCTION add_trigger;

DROP FUNCTION tally_of, tally_is CASCADE;
DROP TABLE t;
DROP FUNCTION tidy, against_copy, shift, tally, try, look CASCADE;
DROP PROCEDURE make, get_tally;
