-- Keyed loads by a key that rows share, and with triggers that edit rows, against the same loads by statements.
CREATE SCHEMA shared;
SET search_path = shared, public;
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

CREATE TABLE owners (id int PRIMARY KEY);
INSERT INTO owners SELECT generate_series(0, 9);

-- What a load comes to.  It is rolled back.
CREATE FUNCTION attempt(mode text, more text, OUT writer text, OUT result text) LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result;
BEGIN
    PERFORM setval('t_number_seq', 100000);
    EXECUTE format('SELECT * FROM haul.load(''t'', ''haul/in.csv'', %L, key => ''{id}'', max_rejects => -1, op => %L,
                                            columns => %L %s)', mode, CASE mode WHEN 'changes' THEN 'op' END,
                   ARRAY[CASE mode WHEN 'changes' THEN 'op' END, 'id', 'owner', 'n'], more) INTO r;
    writer := concat_ws(', ', r.writer, r.note);
    result := concat_ws(' ', r.rows_inserted, r.rows_updated, r.rows_unchanged, r.rows_deleted, r.rows_rejected,
                        (SELECT md5(string_agg(t::text, ' ' ORDER BY t::text)) FROM t),
                        (SELECT md5(string_agg(line || sqlstate || message, ' ' ORDER BY line))
                         FROM haul.rejects WHERE run_id = r.run_id));
    PERFORM checked('t');
    RAISE SQLSTATE 'U0000';
EXCEPTION WHEN SQLSTATE 'U0000' THEN RETURN;
END $$;

-- Each even key has from one to three rows.  Any rule is enough to need statements.
CREATE FUNCTION compare(definition text, mode text, more text DEFAULT '', keys int DEFAULT 300, partitions text DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    fast record;
    slow record;
BEGIN
    CREATE SEQUENCE t_number_seq;
    EXECUTE concat('CREATE TABLE t (number bigint, id numeric, owner int, n int, story text)', ' PARTITION BY HASH (' || partitions || ')');
    IF partitions IS NOT NULL THEN
        CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    END IF;
    INSERT INTO t SELECT row_number() OVER (), round(nullif(i, 4), j), i % 10, j % 2
                  FROM generate_series(0, keys, 2) i, generate_series(0, i % 3) j;
    EXECUTE definition;
    fast := attempt(mode, more);
    CREATE RULE idle AS ON DELETE TO t DO ALSO NOTHING;
    slow := attempt(mode, more);
    ASSERT slow.writer LIKE 'sql%';
    RAISE SQLSTATE 'U0000';
EXCEPTION WHEN SQLSTATE 'U0000' THEN
    RETURN concat_ws(': ', fast.writer, regexp_replace(fast.result, ' \w{32}', '', 'g'), 'but ' || nullif(slow.result, fast.result));
END $$;

-- Keys repeat, some are NULL, and one record in 20 gives its rows another owner.
SELECT put_query($$SELECT substr('IUUD', 1 + pick(i, 1, 4), 1), nullif(k, 4), (k + (pick(i, 3, 20) = 0)::int) % 10, pick(i, 4, 2)
                   FROM generate_series(1, 500) i, pick(i, 2, 300) k ORDER BY i$$);

\set serial 'ALTER TABLE t ADD PRIMARY KEY (number), ALTER number SET DEFAULT nextval(''t_number_seq'')'
SELECT name, mode, compare(definition, mode, keys => keys, partitions => partitions)
FROM (VALUES ('no index', '', 300, NULL),
             ('indexes', 'CREATE INDEX ON t (n); CREATE INDEX ON t (id)', 300, NULL),
             ('few records', 'CREATE INDEX ON t (id); CREATE INDEX ON t (n); ANALYZE t;' || :'serial', 12000, NULL),
             ('a sequence', :'serial', 300, NULL),
             ('a foreign key', 'ALTER TABLE t ADD FOREIGN KEY (owner) REFERENCES owners', 300, NULL),
             ('partitions by key', '', 300, 'id'),
             ('other partitions', 'CREATE INDEX ON t (id)', 300, 'number')) s (name, definition, keys, partitions),
     unnest('{upsert,update,delete,changes}'::text[]) mode;

SELECT compare(definition, 'upsert', $$, map => '{"n": "target.n + source.n"}'$$)
FROM (VALUES (''), (:'serial'), ('CREATE UNIQUE INDEX ON t (number, n)')) d (definition);

-- These go to statements: a row that moves, one that is refused, and a key that another index finds.
SELECT compare('', 'update', partitions => 'owner');
SELECT compare('ALTER TABLE t ADD CHECK (number % 50 > 0 OR n = 0) NOT VALID', 'update');
SELECT compare('CREATE INDEX ON t USING hash (id); ANALYZE t', 'delete', keys => 12000);

-- An index that tells 1.0 from 1.00 would miss rows.
CREATE FUNCTION compare_digits(a numeric, b numeric) RETURNS int IMMUTABLE RETURN bttextcmp(a::text COLLATE "C", b::text);
CREATE FUNCTION same_digits(a numeric, b numeric) RETURNS bool IMMUTABLE RETURN a::text = b::text;
CREATE OPERATOR === (LEFTARG = numeric, RIGHTARG = numeric, FUNCTION = same_digits);
CREATE OPERATOR CLASS digits_ops FOR TYPE numeric USING btree AS OPERATOR 3 ===, FUNCTION 1 compare_digits;
CREATE TABLE spelled AS SELECT round(i / 2, i % 2) AS id FROM generate_series(0, 999) i;
CREATE INDEX ON spelled (id digits_ops);
SELECT rows_deleted FROM haul.load('spelled', put('7', 'seven.csv'), 'delete', key => '{id}');
SELECT count(*) FROM spelled;

CREATE FUNCTION edit(body text, events text DEFAULT 'INSERT OR UPDATE', condition text DEFAULT 'true') RETURNS text
RETURN format($$CREATE FUNCTION edit_row() RETURNS trigger LANGUAGE plpgsql AS $b$BEGIN %s; RETURN NEW; END$b$;
                CREATE TRIGGER e BEFORE %s ON t FOR EACH ROW WHEN (%s) EXECUTE FUNCTION edit_row();$$, body, events, condition);
\set unique 'DELETE FROM t WHERE scale(id) > 0; CREATE UNIQUE INDEX ON t (id); CREATE INDEX ON t (n);'
\set tell 'NEW.story := concat(OLD.story, TG_OP, OLD.n, NEW.n)'

SELECT name, mode, compare(shape || trigger, mode)
FROM (VALUES ('', 'shared'), (:'unique', 'unique'),
             (:'unique' || 'ALTER TABLE t ADD FOREIGN KEY (owner) REFERENCES owners;', 'foreign key')) s (shape, name),
     (VALUES (edit(:'tell')), (edit('IF NEW.n = 1 AND NEW.id % 3 = 0 THEN RETURN NULL; END IF;' || :'tell'))) t (trigger),
     unnest('{upsert,changes}'::text[]) mode;

SELECT compare(:'unique' || trigger, 'upsert') FROM (VALUES
    (edit(:'tell', 'UPDATE OF n', 'OLD.n < NEW.n')),
    (edit(:'tell', 'UPDATE OF story')),
    ('UPDATE t SET story = ''''; ALTER TABLE t ALTER story SET NOT NULL;' || edit(:'tell')),
    ('ALTER TABLE t ALTER story SET STORAGE EXTERNAL; UPDATE t SET story = repeat(''long'', 900);' || edit('NEW.number := length(OLD.story)')),
    -- The rest need their records in order.
    (edit('IF NEW.id = 50 THEN RAISE check_violation; END IF')),
    (edit('NEW.id := NEW.id + 1000 * NEW.n')),
    ('CREATE UNIQUE INDEX ON t (number);' || edit('NEW.number := -NEW.owner - 10 * NEW.n')),
    (edit('NEW.number := nextval(''t_number_seq'')')),
    (edit('NEW.number := (OLD.ctid IS NOT NULL AND OLD.ctid < ''(99999,0)'')::int')),
    ('ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * n) STORED;' || edit('NEW.number := OLD.twice'))) t (trigger);

-- Messages come in the order of the input, and once.
CREATE TABLE t (id int PRIMARY KEY, n int);
INSERT INTO t VALUES (1, 0), (2, 0);
SELECT edit('RAISE WARNING ''% %'', NEW.id, NEW.n') \gexec
SELECT rows_updated FROM haul.load('t', put(E'2,1\n1,1\n2,2\n'), 'update');

DROP SCHEMA shared CASCADE;
