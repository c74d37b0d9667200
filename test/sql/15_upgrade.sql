-- An update from each earlier version keeps what that stored, and gives what a fresh
-- installation has.
\pset format unaligned
\pset tuples_only on
SELECT current_database() AS home \gset
CREATE DATABASE regression_haul_upgrade;
CREATE ROLE regress_haul_keeper;
\c regression_haul_upgrade

CREATE VIEW members AS
SELECT pg_describe_object(classid, objid, 0) AS member,
       ARRAY[(SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0)),
             (SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
             (SELECT concat(pg_get_viewdef(oid), reloptions, relacl, extcondition[array_position(extconfig, objid)],
                            array(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = objid ORDER BY 1),
                            array(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = objid ORDER BY 1),
                            objid = ANY (extconfig))
              FROM pg_class WHERE (tableoid, oid) = (classid, objid)),
             (SELECT array_agg((attname, format_type(atttypid, atttypmod), attnotnull, attacl) ORDER BY attnum)::text
              FROM pg_type t JOIN pg_attribute ON attrelid = typrelid
              WHERE objid IN (t.oid, typrelid) AND attnum > 0 AND NOT attisdropped)] AS definition
FROM pg_depend JOIN pg_extension e ON (e.tableoid, e.oid) = (refclassid, refobjid)
WHERE deptype = 'e' AND extname = 'pg_haul';

CREATE EXTENSION pg_haul;
SELECT extversion FROM pg_extension WHERE extname = 'pg_haul' \gset
CREATE TABLE fresh AS TABLE members;
SELECT count(*) > 50 FROM fresh;

-- This library's haul.load, by which an old catalog gets a pending index.
SELECT pg_get_function_arguments(oid) AS arguments FROM pg_proc WHERE prosrc = 'haul_load' \gset
CREATE TABLE result (LIKE haul.load_result);
CREATE FUNCTION load(:arguments) RETURNS SETOF result AS 'pg_haul', 'haul_load' LANGUAGE C;
DROP EXTENSION pg_haul;

-- Until the update, the library refuses the old functions.
CREATE EXTENSION pg_haul VERSION '0.1.0';
CREATE TABLE t (n int);
SELECT * FROM haul.load('t', program => 'seq 3');
DROP EXTENSION pg_haul;
CREATE EXTENSION pg_haul VERSION '0.5.0';
SELECT rows_loaded FROM haul.load('t', program => 'printf ''x\n3\n''', map => '{"n": "trim(x)::numeric"}');
DROP TABLE t;
DROP EXTENSION pg_haul;

-- The rows are as those versions wrote them.
CREATE PROCEDURE store(version int[]) LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE t (n int);
    CREATE INDEX ON t (n);
    CREATE TABLE stock (item text PRIMARY KEY, count int);

    INSERT INTO haul.reject_log
    VALUES (nextval('haul.run_id_seq'), 1, 'regress_haul_keeper', 'public.t', 'old.csv', 2, 'n', NULL,
            '22P02', 'bad', NULL, '\x780a');
    CREATE VIEW users_view AS SELECT run_id, owner, file, line, message FROM haul.rejects;
    GRANT SELECT ON users_view TO regress_haul_keeper;

    IF version >= '{0,2,0}' THEN
        PERFORM load('t', program => 'echo 4', index_mode => 'suppress');
        CREATE FOREIGN TABLE numbers (n int) SERVER haul_files OPTIONS (program 'seq 3');
    END IF;

    IF version >= '{0,3,0}' THEN
        EXECUTE format($q$INSERT INTO haul.feed_definition
                          VALUES (nextval('haul.feed_id_seq'), 'f', %L, NULL, NULL, NULL, NULL, false, 1,
                                  'replica', false, 'output', '{P0002}', NULL)$q$, current_user);
        INSERT INTO stock VALUES ('bolts', 2);
        INSERT INTO haul.feed_mapping
        VALUES (1, 'public', 'goods', 'stock', NULL, '{"count": "source.count * 2"}', NULL, 'mirror',
                'delete_row', 'default', NULL, NULL, NULL, 'public');
        INSERT INTO haul.feed_progress VALUES (1, NULL, 2, 2, 1, 1, 1, 0, 0, 0, 1, 0, now(), now(), false);
        INSERT INTO haul.unimported_log
        VALUES (1, 3, 'skipped', 2, NULL, 1, false, 'public.goods', now(), now(), 'P0002',
                'there is no row of "stock" to update', 'The key is (item)=(nails).', 'json',
                '{"op": "u", "table": "public.goods", "after": {"item": "nails", "count": 2}}');
        INSERT INTO haul.feed_queue
        VALUES (1, 4, 4, now(), '{"op": "c", "after": {"item": "nails", "count": 3}, "table": "goods"}');
        PERFORM setval('haul.change_id_seq', 4);
    END IF;
END $$;

CREATE TABLE findings (number serial, finding text);
CREATE PROCEDURE note(query text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO findings (finding) SELECT ''  '' || r::text FROM (%s) r', query);
END $$;

CREATE PROCEDURE update_from(version text) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO findings (finding) VALUES (version);
    EXECUTE format('CREATE EXTENSION pg_haul VERSION %L', version);
    CALL store(string_to_array(version, '.')::int[]);
    COMMIT;
    ALTER EXTENSION pg_haul UPDATE;
    COMMIT;

    CALL note($q$SELECT 'differs', member FROM members m FULL JOIN fresh f USING (member)
                 WHERE m.definition IS DISTINCT FROM f.definition$q$);
    SET ROLE regress_haul_keeper;
    ASSERT (SELECT count(*) FROM users_view) = 1, 'the reject is no longer its owner''s';
    RESET ROLE;
    CALL note($q$SELECT 'reject', * FROM users_view$q$);
    CALL note($q$SELECT 'built', index_name FROM haul.build_indexes('t')$q$);
    CALL note($q$SELECT 'loaded', rows_loaded, run_id > 1 FROM haul.load('t', program => 'seq 3')$q$);
    IF to_regclass('numbers') IS NOT NULL THEN
        CALL note($q$SELECT 'read', sum(n) FROM numbers$q$);
    END IF;

    IF EXISTS (SELECT FROM haul.feeds) THEN
        PERFORM haul.start_feed('f');
        COMMIT;
        PERFORM haul.wait_feed('f', '2 min');
        CALL note($q$SELECT 'fed', inserts, skipped FROM haul.feed_status$q$);
        CALL note($q$SELECT 'retried', * FROM haul.retry_unimported('f')$q$);
        CALL note($q$SELECT 'stock', * FROM stock ORDER BY item$q$);
        PERFORM haul.drop_feed('f');
        COMMIT;
    END IF;

    DROP TABLE t, stock;
    DROP EXTENSION pg_haul CASCADE;
END $$;

SET client_min_messages = error;
SELECT format('CALL update_from(%L)', source)
FROM pg_extension_update_paths('pg_haul')
WHERE target = :'extversion'
ORDER BY string_to_array(source, '.')::int[] \gexec
SELECT finding FROM findings ORDER BY number;

\c :home
DROP DATABASE regression_haul_upgrade;
DROP ROLE regress_haul_keeper;
