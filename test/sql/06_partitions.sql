\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;

CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (10);
CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20);
SELECT put(E'5,a\n15,b\n25,c\n');

-- By table
SELECT haul.load('t', 'haul/in.csv');
SELECT counts(r) FROM haul.load('t', 'haul/in.csv', max_rejects => 1) r;
TABLE last_rejects;
SELECT tableoid::regclass, * FROM t;

-- By partition: only rows within its bound, and only it is emptied.
SELECT put(E'6,d\n16,e\n26,f\n');
SELECT haul.load('t1', 'haul/in.csv');
SELECT counts(r) FROM haul.load('t1', 'haul/in.csv', 'replace', max_rejects => 2) r;
TABLE last_rejects;
SELECT tableoid::regclass, * FROM t;
SELECT counts(r) FROM haul.load('t', put(E'7,g\n'), 'replace') r;
SELECT tableoid::regclass, * FROM t;
DROP TABLE t;

-- Every kind of key, against the server's own routing of one row at a time
CALL use_helpers();
SELECT setseed(0.75);
CREATE TYPE size AS ENUM ('s', 'm', 'l');
CREATE TABLE input AS
SELECT i AS id, nullif(floor(random() * 60)::int - 30, 7) AS a, nullif(chr(97 + floor(random() * 6)::int), 'f') AS b,
       date '2026-01-01' + floor(random() * 90)::int AS d, (enum_range(NULL::size))[1 + i % 3] AS e
FROM generate_series(1, 3000) i;
SELECT put_query('TABLE input', options => 'FORMAT csv, HEADER');

CREATE FUNCTION routes_like_insert(definition text, target text DEFAULT 'p') RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    one input;
    result haul.load_result;
    report text;
BEGIN
    EXECUTE 'CREATE TABLE p (LIKE input) PARTITION BY ' || definition;
    FOR one IN TABLE input LOOP
        BEGIN
            EXECUTE format('INSERT INTO %s (id, a, b, d, e) SELECT ($1).*', target) USING one;
        EXCEPTION WHEN integrity_constraint_violation THEN
        END;
    END LOOP;
    CREATE TABLE expected AS SELECT tableoid AS leaf, * FROM p;

    result := haul.load(target::regclass, 'haul/in.csv', 'replace', 3, max_rejects => -1, batch_pages => 1);
    report := format('%s differ, %s partitions, rejects: %s', rows_differing('(SELECT tableoid, * FROM p)', 'expected'),
                     (SELECT count(DISTINCT tableoid) FROM p), result.rows_rejected > 0);
    ASSERT NOT EXISTS (SELECT FROM (SELECT id, lag(id) OVER (PARTITION BY tableoid ORDER BY ctid) FROM p) s
                       WHERE id < lag), 'rows are out of order';
    DROP TABLE p, expected;
    RETURN concat_ws(', ', report, result.note);
END $$;

SELECT routes_like_insert($$RANGE (a);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (MINVALUE) TO (-20);
    CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (-20) TO (0);
    CREATE TABLE p3 PARTITION OF p FOR VALUES FROM (5) TO (6);
    CREATE TABLE p4 PARTITION OF p FOR VALUES FROM (20) TO (MAXVALUE)$$);
SELECT routes_like_insert($$RANGE (d);
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('2026-01-10') TO ('2026-02-01');
    CREATE TABLE p2 PARTITION OF p DEFAULT$$);
SELECT routes_like_insert($$RANGE (b, (a * 2));
    CREATE TABLE p1 PARTITION OF p FOR VALUES FROM ('a', MINVALUE) TO ('b', 10);
    CREATE TABLE p2 PARTITION OF p FOR VALUES FROM ('b', 10) TO ('d', MAXVALUE)$$);
SELECT routes_like_insert($$LIST (a);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN (-29, 3, NULL);
    CREATE TABLE p2 PARTITION OF p FOR VALUES IN (0, 28)$$);
SELECT routes_like_insert($$LIST (upper(b));
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN ('A', 'C');
    CREATE TABLE p2 PARTITION OF p FOR VALUES IN ('D');
    CREATE TABLE p3 PARTITION OF p DEFAULT$$);
SELECT routes_like_insert($$LIST (e);
    CREATE TABLE p1 PARTITION OF p FOR VALUES IN ('s');
    CREATE TABLE p2 PARTITION OF p FOR VALUES IN ('l')$$);
SELECT routes_like_insert($$HASH (a, b);
    CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p2 PARTITION OF p FOR VALUES WITH (MODULUS 8, REMAINDER 1);
    CREATE TABLE p3 PARTITION OF p FOR VALUES WITH (MODULUS 4, REMAINDER 3)$$);
SELECT failure($$CREATE TABLE p (a int) PARTITION BY LIST (a); SELECT haul.load('p', program => 'echo 1')$$);

-- Several levels, with columns in other orders and rules of a partition's own
SELECT routes_like_insert($$LIST (b);
    CREATE TABLE p1 (e size, gone int, d date, b text, a int, id int) PARTITION BY HASH (id);
    ALTER TABLE p1 DROP gone;
    ALTER TABLE p ATTACH PARTITION p1 FOR VALUES IN ('a', 'b');
    CREATE TABLE p11 PARTITION OF p1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE p12 PARTITION OF p1 FOR VALUES WITH (MODULUS 2, REMAINDER 1) PARTITION BY RANGE (a);
    CREATE TABLE p121 PARTITION OF p12 FOR VALUES FROM (0) TO (20);
    CREATE TABLE p122 PARTITION OF p12 DEFAULT;
    CREATE TABLE p2 PARTITION OF p (CHECK (a > 0)) FOR VALUES IN ('c');
    CREATE TABLE p3 PARTITION OF p (a NOT NULL) DEFAULT$$, target)
FROM unnest('{p,p1,p11,p12,p122,p3}'::text[]) target;

-- Partitions made before and after columns were dropped get the tuples that COPY gives.
CREATE TABLE p (x int, id int, a int, b text, c int, d int, e int, y text, f text,
                n int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY LIST ((id % 3));
CREATE TABLE p0 PARTITION OF p FOR VALUES IN (0);
ALTER TABLE p DROP x;
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
ALTER TABLE p DROP y;
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
SELECT put_query($$SELECT i, nullif(i % 5, 0), repeat('b', i % 30), 1, 2, nullif(i % 7, 0),
                          CASE WHEN i > 2900 THEN repeat('f', 2500) ELSE '' END
                   FROM generate_series(1, 3000) i$$);
CREATE VIEW stored AS
SELECT relid, length, flags, columns, nulls, data FROM pg_partition_tree('p'), tuples_of(relid) WHERE isleaf;
COPY p FROM 'haul/in.csv' (FORMAT csv);
CREATE TABLE expected AS TABLE stored;
SELECT counts(r) FROM haul.load('p', 'haul/in.csv', 'replace', 2) r;
SELECT count(*), rows_differing('stored', 'expected') FROM stored;
DROP TABLE p, expected CASCADE;

-- A sequence can be the key.
CREATE TABLE p (id serial, v int) PARTITION BY HASH (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE p2 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT counts(r) FROM haul.load('p', program => 'seq 5000', columns => '{v}', workers => 2) r;
SELECT count(*) FROM p WHERE id = v
   AND satisfies_hash_partition('p'::regclass, 2, (tableoid = 'p2'::regclass)::int, id);
DROP TABLE p;

-- A partition's own storage settings win over its parent's.
CREATE TABLE p (id int, v text) PARTITION BY LIST (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2);
ALTER TABLE p2 ALTER v SET STORAGE EXTERNAL;
SELECT counts(r) FROM haul.load('p', put_query($$SELECT 1 + i % 2, repeat('x', 5000) FROM generate_series(1, 6) i$$)) r;
SELECT DISTINCT id, length(v), pg_column_compression(v) IS NOT NULL FROM p ORDER BY id;
DROP TABLE p;

-- Many partitions take no more room than with COPY, and their indexes are right.
CREATE TABLE p (id int PRIMARY KEY, v text) PARTITION BY HASH (id);
SELECT format('CREATE TABLE p%s PARTITION OF p FOR VALUES WITH (MODULUS 60, REMAINDER %1$s)', i) AS statement
INTO statements FROM generate_series(0, 59) i;
DO $$ BEGIN EXECUTE (SELECT string_agg(statement, ';') FROM statements); END $$;
SELECT put_query('SELECT i, md5(i::text) FROM generate_series(1, 60000) i');
COPY p FROM 'haul/in.csv' (FORMAT csv);
CREATE TABLE expected AS SELECT tableoid AS leaf, ctid AS place, * FROM p;
SELECT counts(r) FROM haul.load('p', 'haul/in.csv', 'replace', 2, batch_pages => 2) r;
SELECT rows_differing('(SELECT tableoid, ctid, * FROM p)', 'expected');
SELECT count(bt_index_parent_check(relid, true)) FROM pg_partition_tree('p_pkey') WHERE isleaf;

DROP TABLE p, expected, input, statements;
DROP TYPE size;
