-- Keyed loads through views, against the same loads by statements.
CREATE SCHEMA viewed;
SET search_path = viewed, public;
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_haul_clerk IN ROLE pg_read_server_files;
CREATE ROLE regress_haul_keeper;
GRANT USAGE ON SCHEMA viewed, haul TO regress_haul_clerk, regress_haul_keeper;

CREATE TABLE t (gone int, secret text DEFAULT 'hush', n int CHECK (n < 9000), team int DEFAULT 1,
                id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, doubled int GENERATED ALWAYS AS (2 * n) STORED);
ALTER TABLE t DROP gone;
CREATE INDEX ON t (n);
INSERT INTO t (n, team) SELECT i % 5, (i <> 2500)::int FROM generate_series(1, 3000) i;
GRANT ALL ON t TO regress_haul_keeper;

-- What the clerk's load of every other row, and some more, comes to.  It is rolled back.
CREATE FUNCTION attempt(mode text, more text, OUT writer text, OUT result text) LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result;
BEGIN
    SET LOCAL ROLE regress_haul_clerk;
    EXECUTE format('SELECT * FROM haul.load(''v'', ''haul/in.csv'', %L, key => ''{id}'', max_rejects => -1 %s)',
                   mode, more) INTO r;
    RESET ROLE;
    writer := r.writer;
    result := concat_ws(' ', r.rows_inserted, r.rows_updated, r.rows_unchanged, r.rows_deleted, r.rows_rejected,
                        (SELECT md5(string_agg(t::text, ' ' ORDER BY id)) FROM t),
                        (SELECT md5(string_agg(line || sqlstate || message || coalesce(detail, ''), ' ' ORDER BY line))
                         FROM haul.rejects WHERE run_id = r.run_id));
    PERFORM checked('t');
    RAISE SQLSTATE 'U0000';
EXCEPTION
    WHEN SQLSTATE 'U0000' THEN RETURN;
    WHEN OTHERS THEN result := SQLERRM;
END $$;

-- A rule that no statement of a load meets is enough to need statements.
CREATE FUNCTION compare(definition text, mode text DEFAULT 'upsert', more text DEFAULT '') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    fast record;
    slow record;
BEGIN
    EXECUTE definition;
    ALTER VIEW v OWNER TO regress_haul_keeper;
    GRANT ALL ON v TO regress_haul_clerk;
    fast := attempt(mode, more);
    EXECUTE format('CREATE RULE idle AS ON %s TO v DO ALSO NOTHING', CASE mode WHEN 'delete' THEN 'INSERT' ELSE 'DELETE' END);
    slow := attempt(mode, more);
    RAISE SQLSTATE 'U0000';
EXCEPTION WHEN SQLSTATE 'U0000' THEN
    RETURN concat_ws(': ', fast.writer || ' and ' || slow.writer, regexp_replace(fast.result, ' \w{32}', '', 'g'),
                     'but ' || nullif(slow.result, fast.result));
END $$;

SELECT put(E'id,n\n' || string_agg(format(E'%s,%s\n', i, i % 7), ''))
FROM generate_series(2, 3400, 2) i;

SELECT mode, compare(definition, mode), definition
FROM (VALUES ('CREATE VIEW v AS SELECT id, n FROM t ORDER BY -n'),
             ('CREATE VIEW v WITH (security_barrier) AS SELECT n, id FROM t WHERE team = 1')) d (definition),
     unnest('{upsert,update,delete}'::text[]) mode;

-- The second map breaks a constraint, whose message must not show the other columns.
SELECT compare('CREATE VIEW v AS SELECT n, id FROM t', more => format(', map => %L', json_build_object('n', expression)))
FROM unnest('{target.n * 10 + source.n, target.n + 9000 * (source.id = 100)::int}'::text[]) expression;

SELECT compare(definition), definition FROM (VALUES
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE n < 6'),
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE n < 6 WITH CHECK OPTION'),
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE current_user = ''regress_haul_clerk'' AND id < 3000'),
    ('CREATE VIEW w AS SELECT team AS a, id AS b, n AS c FROM t WHERE id <> 8; GRANT ALL ON w TO regress_haul_keeper;
      CREATE VIEW v (n, id) AS SELECT c, b FROM w WHERE a = 1'),
    ('CREATE VIEW v WITH (security_invoker) AS SELECT id, n FROM t; GRANT ALL ON t TO regress_haul_clerk'),
    -- The rest need statements.
    ('CREATE VIEW v WITH (security_invoker) AS SELECT id, n FROM t'),
    ('CREATE VIEW v AS SELECT id, n FROM t; REVOKE UPDATE ON t FROM regress_haul_keeper'),
    ('CREATE VIEW w AS SELECT id, n FROM t; CREATE VIEW v AS TABLE w'),
    ('CREATE VIEW v AS SELECT id, n FROM t; ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (team = 1)'),
    ('CREATE VIEW v AS SELECT id, n, team FROM t; ALTER VIEW v ALTER team SET DEFAULT 7'),
    ('CREATE VIEW v AS SELECT id, doubled AS n FROM t'),
    ('CREATE VIEW v AS SELECT id, n + 0 AS n FROM t'),
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE doubled < 12'),
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE t IS NOT NULL'),
    ('CREATE VIEW v AS SELECT id, n FROM t WHERE team = (SELECT 1)'),
    ('CREATE VIEW v AS SELECT DISTINCT id, n FROM t'),
    ('CREATE VIEW v AS SELECT id, n FROM t; CREATE OR REPLACE VIEW v AS TABLE v')) d (definition);

-- The conditions are for the row that a trigger leaves, also where every record must keep its order.
CREATE FUNCTION edit_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.team := (NEW.id NOT IN (10, 3010))::int; RETURN NEW; END';
SELECT compare('ALTER TABLE t DROP doubled; CREATE VIEW v AS SELECT id, n FROM t WHERE team = 1 OR id = 2500 WITH CHECK OPTION;
                CREATE TRIGGER e BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION edit_row();' || more)
FROM (VALUES (''), ('ALTER TABLE t ADD boss int REFERENCES t')) m (more);

-- An increment starts from the default that an INSERT would take.
CREATE TABLE sums (id int PRIMARY KEY, a int DEFAULT 100, b int DEFAULT 200);
CREATE VIEW inner_sums AS SELECT b, a, id FROM sums;
CREATE VIEW outer_sums AS SELECT id, a, b FROM inner_sums;
ALTER VIEW inner_sums ALTER b SET DEFAULT 300;
SELECT rows_inserted FROM haul.load('outer_sums', put(E'id,n\n1,5\n'), 'upsert', key => '{id}',
                                    map => '{"a": "target.a + n::int", "b": "target.b + n::int"}');
TABLE sums;

-- A map cannot alter the table under the view, nor get round a check option by a trigger that it creates.
CREATE FUNCTION run(statement text) RETURNS int LANGUAGE plpgsql AS 'BEGIN EXECUTE statement; RETURN 1; END';
CREATE FUNCTION zero_a() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.a := (SELECT 0); RETURN NEW; END';
CREATE VIEW checked_sums AS SELECT id, b FROM sums WHERE a > 0 WITH CHECK OPTION;
SELECT failure(format($$SELECT haul.load('checked_sums', %L, 'upsert', key => '{id}', map => %L)$$,
                      put(E'id\n1\n'), json_build_object('b', format('run(%L)', statement))))
FROM unnest(ARRAY['ALTER TABLE sums ADD c text',
                  'CREATE TRIGGER z BEFORE UPDATE ON sums FOR EACH ROW EXECUTE FUNCTION zero_a()']) statement;

DROP SCHEMA viewed CASCADE;
DROP OWNED BY regress_haul_clerk, regress_haul_keeper;
DROP ROLE regress_haul_clerk, regress_haul_keeper;
