#!/usr/bin/perl
#
# Indexes are sound on a promoted standby, after a rollback or a crash, and among writers.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query start_statement finish_statement wait_until);
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node(
	'primary', "autovacuum = off\nwal_keep_size = 1GB\nmaintenance_work_mem = 1MB\nclient_min_messages = error",
	allows_streaming => 1,
	extra => ['--data-checksums']);
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my @modes = qw(batch update info-output suppress);
sql($primary, q{
	CREATE TABLE model (id int PRIMARY KEY, few int, u uuid, v text, tags int[]);
	CREATE INDEX ON model (few DESC NULLS LAST);
	CREATE UNIQUE INDEX ON model (u, few) INCLUDE (v) NULLS NOT DISTINCT;
	CREATE INDEX ON model (upper(v)) WITH (fillfactor = 60) WHERE few > 3;
	CREATE INDEX ON model USING gin (tags);
	CREATE INDEX ON model USING hash (v);
	CREATE FUNCTION some_rows(first int, last int) RETURNS SETOF model LANGUAGE sql AS $$
		SELECT i * 7919::bigint % 1000003, nullif(hashint4(i) % 20, 0), md5(i::text)::uuid,
		       left(md5((i / 3)::text), i % 30), ARRAY[i % 10]
		FROM generate_series(first, last) i
	$$});
my $first = write_query($primary, 'first.csv', 'SELECT * FROM some_rows(1, 40000)');
my $more = write_query($primary, 'more.csv', 'SELECT * FROM some_rows(40001, 50000)');

sub load
{
	my ($table, $file, $mode) = @_;
	return qq{SELECT FROM haul.load('"$table"', '$file', index_mode => '$mode', workers => 2);};
}

sub build
{
	my ($table) = @_;
	return qq{SELECT FROM haul.build_indexes('"$table"');};
}

# amcheck passes the four B-trees, and the other two find what a scan does.
sub is_sound
{
	my ($node, $table, $rows, $name) = @_;
	my $counts = qq{SELECT (SELECT count(*) FROM "$table" WHERE tags @> '{3}'),
	                       (SELECT count(*) FROM "$table" WHERE v = '')};

	is( sql($node, qq{
			SELECT count(*) FROM "$table";
			SELECT count(bt_index_parent_check(indexrelid, true))
			FROM pg_index JOIN pg_class c ON c.oid = indexrelid JOIN pg_am a ON a.oid = relam
			WHERE indrelid = '"$table"'::regclass AND amname = 'btree';
			SET enable_seqscan = off; $counts}),
		"$rows\n4\n" . sql($node, "SET enable_bitmapscan = off; SET enable_indexscan = off; $counts"),
		"$table: $name");
	return;
}

for my $mode (@modes)
{
	sql($primary, qq{CREATE TABLE "$mode" (LIKE model INCLUDING ALL)});
	sql($primary, 'BEGIN;' . load($mode, $first, $mode) . build($mode) . 'ROLLBACK');
	sql($primary, qq{VACUUM "$mode"});
	is_sound($primary, $mode, 0, 'a rollback and VACUUM leave it empty');

	sql($primary, qq{TRUNCATE "$mode";} . load($mode, $first, $mode) . build($mode));
	sql($primary, 'BEGIN;' . load($mode, $more, $mode) . build($mode) . 'ROLLBACK');
	sql($primary, qq{VACUUM "$mode"});
	is_sound($primary, $mode, 40000, 'an append is rolled back');

	# Replay compares each page that it builds with the primary's own.
	sql($primary, "SET wal_consistency_checking = btree;" . load($mode, $more, $mode));
}

sql($primary, 'CREATE UNLOGGED TABLE unlogged (LIKE model INCLUDING ALL);' . load('unlogged', $first, 'batch'));
sql($primary, 'CREATE TABLE interrupted (LIKE model INCLUDING ALL)');
my $interrupted = start_statement($primary,
	load('interrupted', $first, 'info-output') . 'SELECT pg_sleep(600)');
wait_until($primary, q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')});
sql($primary, 'SELECT pg_switch_wal()');
$primary->stop('immediate');
finish_statement($interrupted);
$primary->start;

$primary->wait_for_catchup($standby);
$standby->promote;
is(sql($standby, q{SELECT count(*) FROM haul.pending_indexes}), 8, 'a standby knows what is pending');

for my $mode (@modes)
{
	sql($_, build($mode)) for $primary, $standby;
	is_sound($primary, $mode, 50000, 'it survives a crash');
	is_sound($standby, $mode, 50000, 'it reaches a standby');
}
sql($primary, 'VACUUM interrupted');
is_sound($primary, $_, 0, 'a crash leaves it empty') for qw(unlogged interrupted);
is(sql($primary, q{SELECT count(*) FROM pg_ls_dir('pg_haul')}), 0, 'no file is left');

# Loads add keys among those of inserts, while updates and VACUUM take others away.
sql($primary, q{
	CREATE TABLE busy (id bigserial PRIMARY KEY, few int, u uuid UNIQUE DEFAULT gen_random_uuid(), v text);
	CREATE INDEX ON busy (few);
	CREATE INDEX ON busy (v, few);
	INSERT INTO busy (few) SELECT i % 20 FROM generate_series(1, 1000) i});
my $few = write_query($primary, 'few.csv', 'SELECT few, v FROM some_rows(1, 3000)');
my $append = "SELECT FROM haul.load('busy', '$few', columns => '{few,v}'";
my %scripts = (
	'batch@3' => "$append)",
	'update@1' => "$append, index_mode => 'update', max_rejects => 1)",
	'undo@1' => "BEGIN;\n$append);\nROLLBACK;",
	'insert@40' => "INSERT INTO busy (few, v) SELECT i, md5(random()::text) FROM generate_series(1, 9) i",
	'change@20' => "UPDATE busy SET few = few + 1 WHERE id IN
	                (SELECT id FROM busy WHERE few = 3 LIMIT 50 FOR UPDATE SKIP LOCKED)",
	'vacuum@2' => 'VACUUM (SKIP_LOCKED, INDEX_CLEANUP on) busy');
$primary->command_ok(
	[
		'pgbench', '-n', '-c', 5, '-j', 2, '-t', 200, '--random-seed', 1,
		map { ('-f', write_file((split /@/)[0], $scripts{$_}) . '@' . (split /@/)[1]) } sort keys %scripts
	],
	'appends run among other writers');
is( sql($primary, q{SELECT count(bt_index_parent_check(indexrelid, true, true)) FROM pg_index
	                WHERE indrelid = 'busy'::regclass}),
	4, 'and the indexes are sound');

done_testing();
