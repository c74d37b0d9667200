#!/usr/bin/perl
#
# A table whose partitions are tables of postgres_fdw on two other servers.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(error_of open_session close_session);
use HaulShards qw(start_cluster link_shards count_statements check_loads check_keyed check_extracts
  check_feeds $COLUMNS);
use HaulTest qw(sql write_file write_query fingerprint start_statement finish_statement wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($source, $front, @shards) = start_cluster();

link_shards();

# Two partitions share a server, and one stays here.
sql($front, "CREATE TABLE t ($COLUMNS) PARTITION BY HASH (id);
	CREATE TABLE t3 PARTITION OF t (PRIMARY KEY (id, tag)) FOR VALUES WITH (MODULUS 4, REMAINDER 3)");
for my $i (0 .. 2)
{
	sql($shards[ $i % 2 ], "CREATE TABLE t$i ($COLUMNS, PRIMARY KEY (id, tag))");
	sql($front, "CREATE FOREIGN TABLE t$i PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER $i) SERVER s" . $i % 2);
}

check_loads();
check_keyed();
check_extracts();
cmp_ok(count_statements(sub { sql($front, "SELECT haul.extract('t', '" . write_file('all.csv', '') . "', if_exists => 'overwrite')") }),
	'==', 3, 'an extract has one statement for each shard');
check_feeds();

# A shard that is unlike its foreign table, and one that COPY cannot fill.
sql($shards[0], q{
	CREATE TYPE mood AS ENUM ('up', 'down'); CREATE SCHEMA "Far";
	CREATE TABLE "Far"."a b" (extra int DEFAULT 7, "M" mood, id bigint PRIMARY KEY, note text,
	                          twice int GENERATED ALWAYS AS (id * 2) STORED);
	CREATE TABLE names (id int, name text); INSERT INTO names VALUES (1, 'one')});
sql($shards[1], q{
	CREATE TABLE under (id int PRIMARY KEY, mood text, note text, twice int GENERATED ALWAYS AS (id * 2) STORED);
	CREATE VIEW tv AS TABLE under});
sql($front, q{
	CREATE TABLE odd (gone int, id serial, mood text DEFAULT 'up', note text,
	                  twice int GENERATED ALWAYS AS (id * 2) STORED) PARTITION BY RANGE (id);
	ALTER TABLE odd DROP gone;
	CREATE FOREIGN TABLE odd0 PARTITION OF odd FOR VALUES FROM (1) TO (100001) SERVER s0
	OPTIONS (schema_name 'Far', table_name 'a b');
	ALTER FOREIGN TABLE odd0 ALTER mood OPTIONS (column_name 'M');
	CREATE FOREIGN TABLE odd1 PARTITION OF odd FOR VALUES FROM (100001) TO (200000) SERVER s1 OPTIONS (table_name 'tv');
	CREATE FOREIGN TABLE names (id int, name text) SERVER s0;
	CREATE FUNCTION name_of(int) RETURNS text STABLE LANGUAGE sql RETURN (SELECT name FROM names WHERE id = $1)});

my $notes = q{SELECT i, (ARRAY[E'a\t\n\013\\\\', E'\\\\N', 'it''s', '', NULL])[i % 5 + 1] FROM generate_series(1, 102000) i};
my $many = write_query($front, 'many.csv', $notes);
my $load = "SELECT rows_loaded FROM haul.load('odd', '$many', columns => '{id,note}'";

cmp_ok(count_statements(sub { sql($front, "SELECT haul.load('odd', '$many', columns => '{NULL,note}')") }),
	'<=', 10, 'a view on a shard gets batches');
is( fingerprint($front, '(SELECT id, note, mood, twice FROM odd)'),
	fingerprint($front, "(SELECT *, text 'up', 2 * i FROM ($notes) n)"),
	'each side has its own names, types, defaults and generated columns');
is(sql($front, "SELECT rows_updated FROM haul.load('odd', '" . write_file('moods.csv', "1,down\n100001,down\n")
	  . "', mode => 'update', key => '{id}', columns => '{id,mood}'); SELECT mood FROM odd WHERE id IN (1, 100001)"),
	"2\ndown\ndown", 'and so they are in an update');
sql($front, 'TRUNCATE odd0');
sql($shards[1], 'TRUNCATE under');
sql($front, q{ALTER FOREIGN TABLE odd1 OPTIONS (SET table_name 'under')});

like(error_of($front, "SELECT haul.load('odd', '" . write_file('mood.csv', "1,up\n100001,up\n2,sideways\n") . "', columns => '{id,mood}')"),
	qr/server "s0" says: invalid input value for enum.*mood[.]csv", line 3/s, 'an error on a shard names the line');
like(error_of($front, "SELECT haul.load('odd', '" . write_file('far.csv', "1\n300000\n") . "', columns => '{id}')"),
	qr/no partition.*far[.]csv", line 2/s, 'as does a row that has no shard');
like(error_of($front, "SELECT haul.load('odd0', '$many', columns => '{id,note}')"),
	qr/outside the bound.*"100001,/s, 'or that is not for the partition');

# Each of these fails while a COPY is open.
is( sql(
		$front, qq{
		BEGIN; INSERT INTO odd (id) VALUES (150000);
		DO \$\$BEGIN PERFORM haul.load('odd', '$many', columns => '{id,note}', filter => '1 / (source.id - 90000) < 9');
		EXCEPTION WHEN division_by_zero THEN END\$\$;
		COMMIT; SELECT id FROM odd; DELETE FROM odd}),
	150000, 'a transaction goes on after a failed load');

my $blocker = open_session($shards[0], q{BEGIN; INSERT INTO "Far"."a b" (id) VALUES (5)});
is( sql(
		$front, qq{SET statement_timeout = '1s';
		DO \$\$BEGIN PERFORM haul.load('odd', array_fill('$many'::text, '{20}'), columns => '{id,note}', filter => 'source.id < 100000');
		EXCEPTION WHEN query_canceled THEN END\$\$;
		RESET statement_timeout; SELECT count(*) FROM odd}),
	0, 'a load that waits for a shard can be cancelled');

my $waiting = start_statement($front, "$load)");
wait_until($shards[0], q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid')});
sql($shards[0], q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'transactionid'});
like(finish_statement($waiting), qr/ERROR:.*server "s0"/, 'a lost shard fails the load');
close_session($blocker, 'ROLLBACK');
is(sql($front, 'SELECT count(*) FROM odd'), 0, 'which leaves no row on the other');

is( sql(
		$front, qq{$load, map => '{"note": "CASE WHEN source.id % 9000 = 1 THEN name_of(1) END"}');
		SELECT count(*) FROM odd WHERE note = 'one'}),
	"102000\n12", 'a map may read from a shard');

is( sql(
		$front, qq{BEGIN; DELETE FROM odd WHERE id > 100000;
		DO \$\$BEGIN PERFORM haul.extract('SELECT 1 / (id - 50) + length(note) FROM odd', '$many.out');
		EXCEPTION WHEN division_by_zero THEN END\$\$;
		SELECT rows FROM haul.extract('odd', '$many.out'); ROLLBACK}),
	100000, 'an extract may fail too, and sees the transaction\'s changes');

sql($shards[1], q{INSERT INTO under (id, note) SELECT i, repeat('x', i % 90) FROM generate_series(160001, 180000) i});
sql($front, "SET enable_async_append = off; COPY (SELECT id, mood, note FROM odd) TO '$many.copy'");
$blocker = open_session($shards[0], q{BEGIN; LOCK "Far"."a b"});
$waiting = start_statement($front, qq{SELECT haul.extract('odd', '$many.ahead', options => '{"format": "text"}')});
wait_until($shards[1], q{EXISTS (SELECT FROM pg_stat_activity WHERE query LIKE 'COPY (SELECT%under%')});
close_session($blocker, 'ROLLBACK');
finish_statement($waiting);
ok(slurp_file("$many.ahead") eq slurp_file("$many.copy"), 'a later shard is read ahead, and its rows keep their place');
sql($shards[1], 'DELETE FROM under WHERE id > 160000');

# Rights and triggers
my $few = write_file('few.csv', "190001\n190002\n");
sql($front, q{
	CREATE ROLE clerk IN ROLE pg_read_server_files; GRANT SELECT ON odd TO clerk;
	CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN RAISE WARNING '% % sees %', TG_WHEN, TG_LEVEL, (SELECT count(*) FROM odd WHERE id > 190000); RETURN NEW; END$$});
like(error_of($front, "SET ROLE clerk; SELECT haul.load('odd', '$few', columns => '{id}')"),
	qr/permission denied for table odd/, 'the table\'s privileges hold');

for my $case ([ 'AFTER', 'STATEMENT', 2 ], [ 'BEFORE', 'STATEMENT', 0 ], [ 'AFTER', 'ROW', 2 ])
{
	my ($when, $level, $seen) = @$case;

	like(
		error_of(
			$front, "BEGIN; CREATE TRIGGER tell $when INSERT ON odd FOR EACH $level EXECUTE FUNCTION tell();
			SELECT haul.load('odd', '$few', columns => '{id}'); ROLLBACK"),
		qr/$when $level sees $seen/, "a trigger $when each $level fires in its turn");
}

done_testing();
