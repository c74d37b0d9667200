-- Seeded random files in each keyed mode, against a loop that takes a record at a time.
CREATE SCHEMA keyed;
SET search_path = keyed, public;
SET client_min_messages = warning;
CALL use_helpers();

-- So that the larger files come in several batches.
SET maintenance_work_mem = '1MB';

CREATE TABLE owners (id int PRIMARY KEY);
INSERT INTO owners SELECT generate_series(0, 97);
CREATE TABLE records (line int, op text, id int, code text, owner text, amount int);

CREATE PROCEDURE make_table(name text, shape text, keys int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'CREATE TABLE %I (id int %s, code text, owner int, changes int DEFAULT 0,
                          balance int NOT NULL DEFAULT 0 CHECK (balance >= -60),
                          doubled int GENERATED ALWAYS AS (2 * balance) STORED) %s',
        name, CASE WHEN shape <> 'no key' THEN 'PRIMARY KEY' END,
        CASE shape WHEN 'partitioned' THEN 'PARTITION BY HASH (id)' END);
    EXECUTE format(CASE shape
        WHEN 'partitioned' THEN
            'CREATE TABLE %1$s_0 PARTITION OF %1$s FOR VALUES WITH (MODULUS 2, REMAINDER 0);
             CREATE TABLE %1$s_1 PARTITION OF %1$s FOR VALUES WITH (MODULUS 2, REMAINDER 1)'
        WHEN 'indexed' THEN 'CREATE INDEX ON %1$s (code); CREATE INDEX ON %1$s (owner, balance)'
        WHEN 'unique' THEN 'CREATE UNIQUE INDEX ON %s (code)'
        WHEN 'foreign key' THEN 'ALTER TABLE %s ADD FOREIGN KEY (owner) REFERENCES owners'
        WHEN 'trigger' THEN 'CREATE TRIGGER keep BEFORE INSERT OR UPDATE ON %s
                             FOR EACH ROW EXECUTE FUNCTION keep_row()'
        WHEN 'view' THEN 'CREATE VIEW %1$s_view AS SELECT balance, changes, code, id, owner FROM %1$s WHERE id < 9999'
        WHEN 'no key' THEN 'CREATE INDEX ON %s (id)' END, name);
    EXECUTE format('INSERT INTO %I (id, code, owner, balance)
                    SELECT i, ''c'' || i, i %% 90, 10 FROM generate_series(0, $1, 2) i', name) USING keys;
END $$;

-- Returns the counts and the lines that were rejected.
CREATE FUNCTION one_by_one(mode text, adds bool) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    r records;
    done text;
    counted jsonb := '{"I": 0, "U": 0, "D": 0}';
    rejected int[] := '{}';
BEGIN
    FOR r IN SELECT * FROM records WHERE amount <> 13 ORDER BY line LOOP
        BEGIN
            done := CASE mode WHEN 'changes' THEN r.op WHEN 'delete' THEN 'D' ELSE 'U' END;
            IF done = 'D' THEN
                DELETE FROM expected WHERE id = r.id;
            ELSIF done = 'U' THEN
                PERFORM r.owner::int;
                UPDATE expected SET code = r.code, owner = r.owner::int,
                                    balance = r.amount + CASE WHEN adds THEN balance ELSE 0 END,
                                    changes = CASE WHEN adds THEN changes + 1 ELSE changes END
                WHERE id = r.id;
            END IF;
            IF done = 'I' OR (mode = 'upsert' AND NOT FOUND) THEN
                done := 'I';
                INSERT INTO expected (id, code, owner, balance, changes)
                VALUES (r.id, r.code, r.owner::int, r.amount, adds::int);
            END IF;
            IF NOT FOUND THEN
                RAISE no_data_found;
            END IF;
            counted := counted || jsonb_build_object(done, (counted -> done)::int + 1);
        EXCEPTION WHEN no_data_found OR data_exception OR integrity_constraint_violation THEN
            rejected := rejected || r.line;
        END;
    END LOOP;
    RETURN concat_ws(' ', counted -> 'I', counted -> 'U', counted -> 'D', rejected);
END $$;

CREATE FUNCTION by_load(mode text, adds bool, workers int, max_rejects int) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    r haul.load_result := haul.load(
        coalesce(to_regclass('actual_view'), 'actual'), 'haul/in.csv', mode => mode, key => '{id}', workers => workers,
        columns => CASE mode WHEN 'changes' THEN '{op}'::text[] ELSE '{NULL}' END || '{id,code,owner,amount}',
        op => CASE mode WHEN 'changes' THEN 'op' END, filter => 'amount <> 13', max_rejects => max_rejects,
        map => CASE WHEN adds THEN '{"balance": "target.balance + amount", "changes": "target.changes + 1"}'
                    ELSE '{"balance": "amount"}' END::jsonb);
BEGIN
    ASSERT r.rows_read = r.rows_loaded + r.rows_rejected + r.rows_filtered;
    RETURN concat_ws(' ', r.rows_inserted, r.rows_updated, r.rows_deleted,
                     ARRAY(SELECT line FROM haul.rejects WHERE run_id = r.run_id ORDER BY reject_number));
END $$;

-- One record in "rarity" has each kind of fault.  Where there are few keys, each comes often.
CREATE FUNCTION compare(seed int, shape text, mode text, count int, keys int, rarity int,
                        OUT rejects int, OUT differences text)
LANGUAGE plpgsql AS $$
DECLARE
    adds bool := seed % 2 = 0;
    wanted text;
BEGIN
    TRUNCATE records;
    INSERT INTO records
    SELECT i, substr('IUUD', 1 + pick(i, seed, 4), 1), pick(i, seed + 100, keys),
           'c' || pick(i, seed + CASE pick(i, seed + 200, rarity) WHEN 0 THEN 300 ELSE 100 END, keys),
           CASE pick(i, seed + 400, rarity) WHEN 0 THEN 'x' WHEN 1 THEN '99' ELSE pick(i, seed + 500, 3)::text END,
           CASE pick(i, seed + 600, rarity) WHEN 0 THEN -70 ELSE pick(i, seed + 700, 20) - 3 END
    FROM generate_series(1, count) i;
    CALL make_table('expected', shape, keys);
    wanted := one_by_one(mode, adds);
    rejects := cardinality(substring(wanted FROM '{.*')::int[]);
    PERFORM put_query('SELECT op, id, code, owner, amount FROM keyed.records ORDER BY line');

    FOR workers IN 1 .. 3 BY 2 LOOP
        CALL make_table('actual', shape, keys);
        IF by_load(mode, adds, workers, -1) <> wanted THEN
            differences := concat(differences, 'counts or rejects with ', workers, '; ');
        END IF;
        IF rows_differing('actual', 'expected') > 0 THEN
            differences := concat(differences, 'rows with ', workers, '; ');
        END IF;
        PERFORM checked('actual');
        DROP TABLE actual CASCADE;
    END LOOP;

    -- With no rejects allowed, the first is the error.  Without those records all goes in.
    CALL make_table('actual', shape, keys);
    IF substring(failure(format('SELECT by_load(%L, %L, 2, 0)', mode, adds)) FROM 'line (\d+)')
       IS DISTINCT FROM substring(wanted FROM '{(\d+)') THEN
        differences := concat(differences, 'the first error; ');
    END IF;
    PERFORM put_query(format('SELECT op, id, code, owner, amount FROM keyed.records
                              WHERE line NOT IN (SELECT unnest(%L::int[])) ORDER BY line', substring(wanted FROM '{.*')));
    IF by_load(mode, adds, 2, 0) <> regexp_replace(wanted, '{.*', '{}') THEN
        differences := concat(differences, 'counts without rejects; ');
    END IF;
    IF rows_differing('actual', 'expected') > 0 THEN
        differences := concat(differences, 'rows without rejects; ');
    END IF;
    DROP TABLE actual, expected CASCADE;
END $$;

SELECT shape, mode, c.*
FROM unnest('{indexed,partitioned,unique,foreign key,trigger,no key,view}'::text[]) WITH ORDINALITY s (shape, i),
     unnest('{upsert,update,delete,changes}'::text[]) WITH ORDINALITY m (mode, j),
     compare((5 * i + j)::int, shape, mode, 700, 300, 30) c
ORDER BY i, j;

SELECT shape, mode, c.*
FROM (VALUES (40, 'indexed', 'upsert', 9000), (41, 'indexed', 'changes', 3000), (42, 'partitioned', 'upsert', 40),
             (43, 'unique', 'upsert', 9000), (44, 'foreign key', 'update', 3000), (45, 'indexed', 'delete', 9000))
         v (seed, shape, mode, keys),
     compare(seed, shape, mode, 8000, keys, 2000) c
ORDER BY seed;

DELETE FROM haul.rejects WHERE target LIKE 'keyed.actual%';
DROP SCHEMA keyed CASCADE;
