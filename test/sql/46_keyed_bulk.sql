-- The ways in which many keyed changes find their rows, against the server's statements.
CREATE SCHEMA bulk;
SET search_path = bulk, public;
SET client_min_messages = warning;
\pset format unaligned

-- "stored" and "given" make the key of a number i, as the table and the file spell it.
-- 600 records name 400 keys, of which half are new.
CREATE FUNCTION compare(type text, stored text, given text, size int, OUT scans bigint, OUT wrong bigint)
LANGUAGE plpgsql AS $$
DECLARE
    records text := format('SELECT (%s)::%s AS k, n FROM (SELECT j %% 400, j FROM generate_series(0, 599) j) r (i, n)',
                           given, type);
BEGIN
    EXECUTE format('CREATE TABLE actual (n int, k %s PRIMARY KEY);
                    INSERT INTO actual SELECT -1, (%s)::%1$s FROM generate_series(0, 2 * %3$s - 1, 2) i;
                    CREATE TABLE expected (LIKE actual INCLUDING ALL);
                    INSERT INTO expected TABLE actual;
                    INSERT INTO expected (k, n) SELECT k, sum(n) FROM (%4$s) r GROUP BY k
                    ON CONFLICT (k) DO UPDATE SET n = expected.n + excluded.n;
                    ANALYZE actual', type, stored, size, records);
    scans := pg_stat_get_xact_numscans('actual'::regclass);
    PERFORM haul.load('actual', put_query(records), mode => 'upsert', columns => '{k,n}',
                      map => '{"n": "target.n + source.n"}');
    scans := pg_stat_get_xact_numscans('actual'::regclass) - scans;
    PERFORM checked('actual');
    wrong := rows_differing('actual', 'expected');
    DROP TABLE actual, expected;
END $$;

-- A small table is scanned and a large one is not.  Money has no hash, and those times share theirs by tens.
SELECT type, small.*, large.*
FROM (VALUES ('bigint', 'i::bigint << 32', NULL),
             ('text', $$'customer ' || i$$, NULL),
             ('text', $$repeat(i || ' ', CASE WHEN i < 400 THEN 900 ELSE 1 END)$$, NULL),
             ('uuid', 'md5(i::text)', NULL),
             ('bpchar', $$i || ' '$$, $$i || CASE i % 2 WHEN 0 THEN '' ELSE ' ' END$$),
             ('numeric', 'i * 1.0', 'CASE i % 2 WHEN 0 THEN i * 1.00 ELSE i END'),
             ('money', 'i::numeric', NULL),
             ('time', $$time '00:00' + ((i % 10::bigint << 32) + (i % 10 # i / 10)) * interval '1 us'$$, NULL))
         v (type, stored, given),
     compare(type, stored, coalesce(given, stored), 300) small,
     compare(type, stored, coalesce(given, stored), 12500) large;

-- Row security.  A condition with a subquery is left to statements, and those must give the same.
CREATE ROLE regress_haul_tenant IN ROLE pg_read_server_files;
GRANT USAGE ON SCHEMA bulk, haul TO regress_haul_tenant;

-- One row in "rarity" is hidden, one is read-only, and one record would make a row of each kind.
CREATE FUNCTION as_tenant(truth text, mode text, rarity int, OUT writer text, OUT result text)
LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result;
    path text := put_query(format(
        $q$SELECT substr('IUUD', 1 + pick(i, 1, 4), 1), pick(i, 2, 3000),
                  CASE pick(i, 3, %1$s) WHEN 0 THEN 'theirs' WHEN 1 THEN 'shared' ELSE 'ours' END,
                  CASE pick(i, 4, %1$s) WHEN 0 THEN -1 ELSE i END
           FROM generate_series(1, 1500) i$q$, rarity));
BEGIN
    EXECUTE format($q$
        CREATE TABLE t (id int PRIMARY KEY, team text, n int);
        INSERT INTO t SELECT i, CASE pick(i, 5, %2$s) WHEN 0 THEN 'theirs' WHEN 1 THEN 'shared' ELSE 'ours' END, 0
        FROM generate_series(1, 2900) i;
        GRANT ALL ON t TO regress_haul_tenant;
        ALTER TABLE t ENABLE ROW LEVEL SECURITY;
        CREATE POLICY reading ON t FOR SELECT USING (team <> 'theirs' AND %1$s);
        CREATE POLICY adding ON t FOR INSERT WITH CHECK (n >= 0);
        CREATE POLICY changing ON t FOR UPDATE USING (team <> 'shared') WITH CHECK (n >= 0);
        CREATE POLICY removing ON t FOR DELETE USING (team <> 'shared')$q$, truth, rarity);
    SET ROLE regress_haul_tenant;
    r := haul.load('t', path, mode => mode, max_rejects => -1,
                   columns => CASE mode WHEN 'changes' THEN '{op}'::text[] ELSE '{NULL}' END || '{id,team,n}',
                   op => CASE mode WHEN 'changes' THEN 'op' END);
    RESET ROLE;
    writer := r.writer;
    result := concat((r.rows_inserted, r.rows_updated, r.rows_unchanged, r.rows_deleted),
                     ARRAY(SELECT (line, sqlstate) FROM haul.rejects WHERE run_id = r.run_id ORDER BY line),
                     ARRAY(SELECT t::text FROM t ORDER BY id));
    DROP TABLE t;
END $$;

SELECT mode, rarity, a.writer, b.writer, a.result = b.result AS same
FROM (VALUES ('upsert', 40), ('update', 2000), ('delete', 40), ('changes', 2000), ('changes', 1000000000)) v (mode, rarity),
     as_tenant('true', mode, rarity) a, as_tenant('(SELECT true)', mode, rarity) b
ORDER BY 1, 2;

-- With no policy for a command, nothing is allowed.
CREATE TABLE t (id int PRIMARY KEY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED);
INSERT INTO t SELECT i, 0 FROM generate_series(1, 300) i;
GRANT ALL ON t TO regress_haul_tenant;
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY reading ON t FOR SELECT USING (true);
SELECT put_query('SELECT i, i FROM generate_series(1, 400) i') AS path \gset
SET ROLE regress_haul_tenant;
SELECT mode, counts(r) FROM unnest('{upsert,update,delete}'::text[]) mode,
                            haul.load('t', :'path', mode => mode, max_rejects => -1) r;
RESET ROLE;

-- A generated column has no value until its row is stored.
CREATE POLICY changing ON t FOR UPDATE USING (twice <= 20);
SET ROLE regress_haul_tenant;
SELECT counts(r) FROM haul.load('t', :'path', mode => 'update', max_rejects => -1) r;
RESET ROLE;

DELETE FROM haul.rejects WHERE target = 'bulk.t';
DROP SCHEMA bulk CASCADE;
DROP OWNED BY regress_haul_tenant;
DROP ROLE regress_haul_tenant;
