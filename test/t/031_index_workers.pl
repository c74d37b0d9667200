#!/usr/bin/perl
#
# B-trees that a parallel worker has filled are sound, whatever becomes of it or its load.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_query start_statement finish_statement wait_until);
use PostgreSQL::Test::Cluster;
use Test::More;

# Two comparisons wait for a lock: the caller's in its first tree, and a worker's in the last that is on offer.
my $SCHEMA = q{
	CREATE FUNCTION compare_in_turn(a int, b int) RETURNS int LANGUAGE sql PARALLEL SAFE
	AS 'SELECT pg_advisory_xact_lock_shared(1); SELECT btint4cmp(a, b)';
	CREATE OPERATOR CLASS waiting_ops FOR TYPE int USING btree
	AS OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare_in_turn;
	CREATE TABLE t (id int, few int, v text);
	CREATE UNIQUE INDEX ON t (id waiting_ops) WHERE id % 20000 < 2;
	CREATE INDEX ON t (id waiting_ops) WHERE id % 20000 < 2;
	CREATE INDEX ON t (few DESC, v);
	CREATE INDEX ON t (upper(v));
	CREATE INDEX ON t (v)};

# No checkpoint is to begin, since 18.6 can lose a prepared transaction if it crashes during one.
my $SETTINGS = "autovacuum = off\nmax_prepared_transactions = 1\nmaintenance_work_mem = 4MB\nmax_wal_size = 2GB";
my $WORKER = q{pg_stat_activity WHERE backend_type = 'parallel worker' AND wait_event = 'advisory'};

my $node = start_node('primary', $SETTINGS, allows_streaming => 'logical');
sql($node, "$SCHEMA; CREATE PUBLICATION everything FOR TABLE t");
sql($node, q{SELECT FROM pg_create_logical_replication_slot('changes', 'pgoutput')});
my @files = map {
	write_query($node, "$_.csv", "SELECT i, i % 7, md5(i::text) FROM generate_series($_, $_ + 39999) i")
} 0, 40_000;

# Runs "$meanwhile" once the worker has filled the large trees, and returns what the load printed.
sub load
{
	my ($server, $file, $meanwhile, $before) = @_;

	sql($server, q{BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'holder'});
	my $load = start_statement($server,
		($before // '') . "SELECT rows_loaded FROM haul.load('t', '$file', workers => 2)");
	wait_until($server, "EXISTS (SELECT FROM $WORKER)");
	$meanwhile->();
	sql($server, q{COMMIT PREPARED 'holder'});
	return finish_statement($load);
}

sub is_sound
{
	my ($server, $rows, $name) = @_;

	is( sql($server, q{
			VACUUM t; SELECT count(*) FROM t;
			SELECT count(bt_index_parent_check(indexrelid, true)) FROM pg_index WHERE indrelid = 't'::regclass}),
		"$rows\n5", $name);
	return;
}

sub crash
{
	my ($server) = @_;

	$server->stop('immediate');
	$server->start;
	return;
}

my $rows = 0;
for my $file (@files)
{
	my $way = $rows == 0 ? 'a build' : 'an append';

	like(load($node, $file, sub { sql($node, "SELECT pg_terminate_backend(pid, 180000) FROM $WORKER") }),
		qr/terminating/, "a worker's end fails $way");
	is_sound($node, $rows, 'and leaves the table as it was');
	load($node, $file, sub { sql($node, 'SELECT pg_switch_wal()'); crash($node) });
	is_sound($node, $rows, 'as does a crash');

	sql($node, 'TRUNCATE t') if $rows == 0;
	is(load($node, $file, sub { }), "40000\n", "$way goes on once the worker does");
	crash($node);
	is_sound($node, $rows += 40_000, 'and its trees are replayed');
}
is( sql($node, q{
		SELECT count(*) FROM pg_logical_slot_get_binary_changes('changes', NULL, NULL, 'proto_version', '1',
		                                                        'publication_names', 'everything')
		WHERE get_byte(data, 0) = ascii('I')}),
	$rows, 'logical decoding gets each row once');

# Here nothing of a new tree is logged, and the commit must write what the worker left in shared buffers.
my $minimal = start_node('minimal', "$SETTINGS\nwal_level = minimal\nmax_wal_senders = 0\nwal_skip_threshold = 0");
sql($minimal, $SCHEMA);
is(load($minimal, $files[0], sub { }, 'TRUNCATE t;'), "40000\n", 'a worker builds trees that skip the WAL');
crash($minimal);
is_sound($minimal, 40_000, 'and they survive a crash');

done_testing();
