# Whom the index modes and staging keep waiting.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, n int DEFAULT 1) PARTITION BY RANGE (id);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (100000);
	CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (100000) TO (200000);
	CREATE INDEX ON t (n);
	CREATE INDEX ON t USING brin (id);
	CREATE TABLE parent AS SELECT 1 AS id;
	ALTER TABLE parent ADD PRIMARY KEY (id);
	CREATE TABLE child (id int REFERENCES parent);

	CREATE FUNCTION load(target regclass, first int, last int, index_mode text DEFAULT 'batch',
	                     max_rejects int DEFAULT 0, OUT loaded bigint, OUT note text)
	LANGUAGE sql SET client_min_messages = error AS $$
		SELECT rows_loaded, note FROM haul.load(target, program => format('seq %s %s', first, last),
		                                        columns => ARRAY['id'], index_mode => index_mode,
		                                        max_rejects => max_rejects)
	$$;

	-- A load into this waits, while it checks rows, for whoever holds the lock.
	CREATE TABLE gated (id int CHECK (pg_advisory_xact_lock_shared(1) IS NOT NULL));
	INSERT INTO gated VALUES (0);
}

teardown
{
	DROP TABLE t, parent, child, gated;
	DROP FUNCTION load;
}

session a
step a_begin        { BEGIN; }
step a_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM child; }
step a_seed         { INSERT INTO t VALUES (199999); }
step a_batch        { SELECT * FROM load('t', 1, 20000); }
step a_info_output  { SELECT * FROM load('t1', 1, 20000, 'info-output'); }
step a_children     { SELECT * FROM load('child', 1, 1); }
step a_staged       { SELECT rows_loaded FROM haul.load('gated', program => 'seq 5', mode => 'replace', staging => true); }
step a_commit       { COMMIT; }
step a_rollback     { ROLLBACK; }

session b
setup               { SET enable_seqscan = off; }
step b_begin        { BEGIN; }
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t1 WHERE id = 7; INSERT INTO child VALUES (NULL); }
step b_count        { SELECT count(*) FROM t WHERE n = 1; }
step b_insert       { INSERT INTO t VALUES (50000); }
step b_delete       { DELETE FROM parent; }
step b_info_output  { SELECT * FROM load('t2', 100000, 120000, 'info-output'); }
step b_same_keys    { SELECT * FROM load('t', 19991, 20010, max_rejects => 10); }
step b_build        { SELECT * FROM haul.build_indexes('t') ORDER BY 1, 2; }
step b_close_gate   { SELECT pg_advisory_lock(1); }
step b_read_gated   { SELECT count(*) FROM gated; }
step b_open_gate    { SELECT pg_advisory_unlock(1); }
step b_commit       { COMMIT; }

session c
step c_staged       { SELECT rows_loaded FROM haul.load('gated', program => 'seq 7', mode => 'replace', staging => true); }

# An append to a table that has rows blocks nobody, even where a partition is empty.
permutation a_seed a_begin a_batch b_count b_insert a_commit b_count

# One to an empty table takes it at the end, but only if it need not wait.
permutation a_begin a_batch b_count a_commit
permutation b_begin b_count a_batch b_commit b_count
permutation b_begin b_insert a_batch b_commit b_count

# A session for each partition, and then one build, which waits for them.
permutation a_begin a_info_output b_info_output b_build a_commit b_count

# A key that another load has just stored is a reject only if that commits.
permutation a_seed a_begin a_batch b_same_keys a_commit
permutation a_seed a_begin a_batch b_same_keys a_rollback

# A parent that a load has checked stays.
permutation a_begin a_children b_delete a_commit

# A serializable reader of the index is noticed.
permutation a_seed b_serializable a_serializable a_batch a_commit b_commit

# Readers go on while rows are staged, and two staged loads take turns.
permutation b_close_gate a_staged c_staged(a_staged) b_read_gated b_open_gate b_read_gated
