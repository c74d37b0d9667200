# A load locks the parents that it finds through their index, as the server would.

setup
{
	CREATE TABLE parents (code varchar(9), id bigint, n int, PRIMARY KEY (code, id));
	INSERT INTO parents SELECT 'c' || i, i, 0 FROM generate_series(1, 100) i;
	CREATE TABLE children (id int, code text, FOREIGN KEY (id, code) REFERENCES parents (id, code));
	CREATE FUNCTION load_children(max_rejects int) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
		RETURN (haul.load('children', program => $p$seq 100 | sed 's/.*/&,c&/'$p$, max_rejects => max_rejects)).rows_loaded;
	EXCEPTION WHEN foreign_key_violation OR serialization_failure THEN
		RETURN SQLSTATE;
	END $$;
}

teardown
{
	DROP TABLE children, parents;
	DROP FUNCTION load_children;
}

session a
setup           { BEGIN; }
step a_delete   { DELETE FROM parents WHERE id = 50; }
step a_rekey    { UPDATE parents SET code = 'other' WHERE id = 50; }
step a_update   { UPDATE parents SET n = 1 WHERE id = 50; }
step a_commit   { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_begin      { BEGIN; }
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM children; }
step b_delete     { DELETE FROM parents WHERE id = 50; }
step b_load       { SELECT load_children(0); }
step b_screen     { SELECT load_children(1); }
step b_commit     { COMMIT; }

permutation b_begin b_load a_delete b_commit a_rollback
permutation a_delete b_load a_commit
permutation a_rekey b_load a_commit
permutation a_delete b_load a_rollback

# The lock holds for a version that is not committed yet.
permutation a_update b_begin b_load a_rekey b_commit a_rollback

permutation b_repeatable a_delete a_commit b_load b_commit
permutation b_begin b_delete b_load b_screen b_commit a_commit
