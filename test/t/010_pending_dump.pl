#!/usr/bin/perl
#
# A pending index survives a dump and restore, though pg_dump leaves it out.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query start_statement finish_statement wait_until);
use Test::More;

my $node = start_node('main', 'client_min_messages = error');
my $file = write_query($node, 'rows.csv', q{SELECT i, 'v' || i % 50, date '2027-01-01' + i % 40 FROM generate_series(1, 3000) i});

sql($node, qq{
	CREATE ROLE keeper;
	CREATE SCHEMA "odd name" AUTHORIZATION keeper;
	SET search_path = "odd name";
	SET DateStyle = 'SQL, DMY';
	CREATE FUNCTION shout(text) RETURNS text LANGUAGE sql IMMUTABLE RETURN upper(\$1);
	CREATE TABLE plain (id int PRIMARY KEY, v text, day date);
	ALTER TABLE plain OWNER TO keeper;
	CREATE INDEX fancy ON plain (shout(v) DESC) WITH (fillfactor = 50) WHERE day > '2027-02-01';
	ALTER INDEX fancy ALTER 1 SET STATISTICS 7;
	COMMENT ON INDEX fancy IS 'it''s \\ fancy';
	CREATE INDEX clustered ON plain (day);
	ALTER TABLE plain CLUSTER ON clustered;
	CREATE INDEX dropped ON plain (v);
	CREATE INDEX rebuilt ON plain USING hash (v);
	CREATE TABLE parted (LIKE plain) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (1000);
	CREATE TABLE high PARTITION OF parted DEFAULT PARTITION BY HASH (id);
	CREATE TABLE high_all PARTITION OF high FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	CREATE INDEX ON parted (v);
	CREATE TABLE gone (LIKE plain INCLUDING ALL);

	SELECT FROM unnest('{plain,parted,gone}'::regclass[]) t, haul.load(t, '$file', index_mode => 'info-output');
	DROP INDEX dropped;
	DROP TABLE gone;
	REINDEX INDEX rebuilt;
	ALTER TABLE plain RENAME TO renamed;
	ALTER TABLE renamed RENAME v TO value;
	ALTER INDEX fancy RENAME TO "Fancy"});

sub copy_database
{
	my ($from, $to) = @_;
	my $dump = write_file('dump', '');

	$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, $from ], "$from is dumped");
	sql($node, "CREATE DATABASE $to");
	$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', $to, $dump ], 'and restored');
	return;
}

copy_database('postgres', 'restored');
$node->safe_psql($_, 'ALTER TABLE "odd name".low RENAME TO lower') for qw(postgres restored);
copy_database('restored', 'twice');
sql($node, 'CREATE DATABASE cloned TEMPLATE postgres');

my $pending = 'SELECT table_name::text, index_name FROM haul.pending_indexes ORDER BY 1, 2';
is( sql($node, $pending),
	join("\n", map { qq{"odd name".$_} }
		  qw(high_all|high_all_v_idx lower|low_v_idx renamed|Fancy renamed|clustered)),
	'only what is still pending is listed');
is($node->safe_psql($_, $pending), sql($node, $pending), "the same in $_") for qw(restored twice cloned);

my $build = q{SELECT DISTINCT source, note FROM unnest('{"\"odd name\".renamed","\"odd name\".parted"}'::regclass[]) t,
              haul.build_indexes(t)};
is($node->safe_psql('cloned', $build), 'scan|an information file is missing', 'a clone has no files');
is(sql($node, $build), 'file|', 'and has left the original its own');
is($node->safe_psql($_, $build), 'scan|created anew after a restore', "$_ builds its indexes")
  for qw(restored twice);

my $indexes = q{
	SELECT pg_get_indexdef(indexrelid), indisvalid, indisclustered, relowner::regrole,
	       obj_description(indexrelid), pg_partition_root(indexrelid),
	       (SELECT max(attstattarget) FROM pg_attribute WHERE attrelid = indexrelid),
	       CASE WHEN relkind = 'i' AND relname <> 'rebuilt' THEN bt_index_parent_check(indexrelid, true) END
	FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relnamespace = '"odd name"'::regnamespace ORDER BY 1};
is($node->safe_psql($_, "$indexes; $pending"), sql($node, $indexes), "$_ ends up with the same")
  for qw(restored twice cloned);

# A temporary table is no part of a dump.
my $session = start_statement($node, qq{
	CREATE TEMP TABLE own (id int, v text, day date);
	CREATE INDEX ON own (v);
	SELECT FROM haul.load('own', '$file', index_mode => 'suppress');
	COMMIT;
	LOCK own;
	SELECT pg_sleep(600)});
wait_until($node, q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
my $description = sql($node, q{SET lock_timeout = '5s'; SELECT reference FROM haul.index_log});
like($description, qr/"own_v_idx"/, 'a dump does not wait for a temporary table');
sql($node, q{SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
finish_statement($session);

is( sql($node, qq{
	CREATE TEMP TABLE own (v text);
	SELECT haul.find_pending(regexp_replace('$description', 'pg_temp_\\d+',
	                                        pg_my_temp_schema()::regnamespace::text)::haul.index_reference)}),
	'', 'and a later table of its name does not get its index');

done_testing();
