# Who waits for a load, and whom a load waits for.

setup
{
	CREATE TABLE t (id int PRIMARY KEY, n serial) PARTITION BY RANGE (id);
	CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (10001);
	CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10001) TO (20001);
	CREATE TABLE rest PARTITION OF t DEFAULT;
	CREATE TABLE t3 (LIKE t);
	INSERT INTO t VALUES (9999), (19999);
	CREATE FUNCTION load(target regclass, first int, last int, mode text DEFAULT 'append')
	RETURNS bigint LANGUAGE sql AS $$
		SELECT rows_loaded FROM haul.load(target, program => format('seq %s %s', first, last),
		                                  mode => mode, columns => ARRAY['id'])
	$$;
}

teardown
{
	DROP TABLE t, t3;
	DROP FUNCTION load;
}

session a
step a_begin        { BEGIN; }
step a_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t2; }
step a_append       { SELECT load('t', 1, 2000); }
step a_append_leaf  { SELECT load('t1', 1, 2000); }
step a_replace_leaf { SELECT load('t1', 1, 2000, 'replace'); }
step a_commit       { COMMIT; }
step a_rollback     { ROLLBACK; }

session b
step b_serializable { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t1; }
step b_append_leaf  { SELECT load('t2', 10001, 13000); }
step b_replace_leaf { SELECT load('t2', 10001, 13000, 'replace'); }
step b_same_keys    { SELECT load('t1', 2000, 3000); }
step b_insert       { INSERT INTO t VALUES (5000); }
step b_count        { SELECT count(*), count(DISTINCT n) AS serials FROM t; }
step b_attach       { ALTER TABLE t ATTACH PARTITION t3 FOR VALUES FROM (20001) TO (30001); }
step b_commit       { COMMIT; }

# Loads into different leaves never wait for each other.
permutation a_begin a_replace_leaf b_replace_leaf a_commit b_count
permutation a_begin a_replace_leaf b_append_leaf a_rollback b_count

# An append blocks neither readers nor writers, nor other users of its sequence.
permutation a_begin a_append b_count b_insert b_append_leaf a_commit b_count

# A replace blocks readers until it ends.
permutation a_begin a_replace_leaf b_count a_commit

# A key that another load has just stored is a duplicate only if that commits.
permutation a_begin a_append b_same_keys a_commit
permutation a_begin a_append b_same_keys a_rollback

# No partition can take rows away from the default one under a running load.
permutation a_begin a_append b_attach a_commit

# Serializable transactions that each load what the other has read cannot both commit.
permutation a_serializable b_serializable a_append_leaf b_append_leaf a_commit b_commit
