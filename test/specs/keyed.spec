# Keyed loads beside other writers, and two loads with one id.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, n int);
	INSERT INTO t SELECT i, 0 FROM generate_series(1, 1000) i;
	CREATE TABLE pairs WITH (fillfactor = 90) AS SELECT id, 0 AS n FROM t, generate_series(1, 2);
	CREATE VIEW through_sql AS SELECT * FROM t WHERE (SELECT true);
	CREATE VIEW odd AS SELECT * FROM t WHERE id % 2 = 1;
	CREATE VIEW even AS SELECT * FROM t WHERE id % 2 = 0;
	CREATE FUNCTION add_one(target regclass, last int, mode text, id text DEFAULT NULL,
	                        OUT inserted bigint, OUT updated bigint, OUT rejected bigint)
	LANGUAGE sql AS $$
		SELECT rows_inserted, rows_updated, rows_rejected
		FROM haul.load(target, program => 'seq ' || last, mode => mode, key => ARRAY['id'], load_id => id,
		               map => jsonb_build_object('n', 'target.n + 1'), max_rejects => 1)
	$$;
	CREATE FUNCTION try_once() RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		RETURN (add_one('t', 1000, 'update', 'night')).updated;
	EXCEPTION WHEN duplicate_object THEN
		RETURN SQLERRM;
	END $$;
}

teardown
{
	DELETE FROM haul.load_ids;
	DROP TABLE t, pairs CASCADE;
	DROP FUNCTION add_one, try_once;
}

session a
setup           { BEGIN; }
step a_update   { UPDATE t SET n = n + 100 WHERE id = 500; }
step a_insert   { INSERT INTO t VALUES (1200, 100); }
step a_delete   { DELETE FROM t WHERE id = 500; }
step a_pair     { UPDATE pairs SET n = n + 100 WHERE ctid = (SELECT max(ctid) FROM pairs WHERE id = 500); }
step a_rekey    { UPDATE pairs SET id = 0 WHERE ctid = (SELECT max(ctid) FROM pairs WHERE id = 500); }
step a_index    { CREATE INDEX ON pairs (id); }
step a_once     { SELECT try_once(); }
step a_serializable { SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT n FROM t WHERE id = 7; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_update     { SELECT * FROM add_one('t', 1000, 'update'); }
step b_upsert     { SELECT * FROM add_one('t', 1500, 'upsert'); }
step b_upsert_sql { SELECT * FROM add_one('through_sql', 1500, 'upsert'); }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step b_few        { SELECT rows_updated, writer FROM haul.load('t', program => 'echo 500,7', mode => 'update'); }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE t SET n = 1 WHERE id = 7; }
step b_same       { SELECT rows_unchanged, writer FROM haul.load('t', program => 'echo 500,0', mode => 'update'); }
step b_same_all   { SELECT rows_unchanged, writer FROM haul.load('t', program => 'seq -f %g,0 8 1000', mode => 'update'); }
step b_missing    { SELECT rows_rejected, writer FROM haul.load('t', program => 'echo 1200', mode => 'delete', max_rejects => 1); }
step b_odd        { SELECT rows_rejected, writer FROM haul.load('odd', program => 'echo 500,7', mode => 'update', key => ARRAY['id'], max_rejects => 1); }
step b_even       { SELECT rows_rejected, writer FROM haul.load('even', program => 'echo 500,7', mode => 'update', key => ARRAY['id'], max_rejects => 1); }
step b_commit     { COMMIT; }
step b_pairs      { SELECT * FROM add_one('pairs', 1000, 'update'); SELECT n, count(*) FROM pairs GROUP BY n ORDER BY n; }
step b_one_pair   { SELECT rows_updated FROM haul.load('pairs', program => 'echo 500,7', mode => 'update', key => ARRAY['id']); }
step b_once       { SELECT try_once(); }
step b_values     { SELECT n, count(*) FROM t GROUP BY n ORDER BY n; }

# No increment is lost, by either writer.
permutation a_update b_update a_commit b_values
permutation a_update b_upsert_sql a_commit b_values

# A key that appears is updated, and a row that goes is missing or inserted.
permutation a_insert b_upsert a_commit b_values
permutation a_insert b_upsert_sql a_commit b_values
permutation a_delete b_update a_commit b_values
permutation a_delete b_upsert_sql a_commit b_values

# Of rows that share a key, one may change, or leave the others.
permutation a_pair b_pairs a_commit
permutation a_pair b_pairs a_rollback
permutation a_rekey b_pairs a_commit

# With one snapshot, a row that has changed since is a conflict, whether the load waits for it or not.
permutation b_repeatable a_update a_commit b_update b_commit b_values
permutation b_repeatable a_update b_upsert a_commit b_commit b_values
permutation b_repeatable a_delete a_commit b_upsert b_commit b_values
permutation b_repeatable a_update a_commit b_few b_commit
permutation b_repeatable a_delete b_few a_commit b_commit
permutation b_repeatable a_update b_update a_rollback b_few b_commit b_values

# But not if a view hides it.
permutation b_repeatable a_update a_commit b_odd b_even b_commit

# The new index has only the later key of that row.
permutation b_repeatable a_rekey a_commit a_index b_one_pair b_commit

# A serializable load has read the rows that it leaves alone, and that others are missing.
permutation a_serializable b_serializable b_same a_update a_commit b_commit
permutation a_serializable b_serializable b_same_all a_update a_commit b_commit
permutation a_serializable b_serializable b_missing a_insert a_commit b_commit
permutation a_serializable b_serializable b_missing a_update a_commit b_commit

# The second load waits to see whether the first commits.
permutation a_once b_once a_commit b_values
permutation a_once b_once a_rollback b_values
