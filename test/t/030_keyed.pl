#!/usr/bin/perl
#
# Keyed loads reach a subscriber and survive a crash, and their ids and rejects a dump.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query fingerprint);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	'main',
	"wal_consistency_checking = 'heap,heap2,btree'\nmaintenance_work_mem = 1MB",
	allows_streaming => 'logical');
my $subscriber = start_node('subscriber', 'wal_retrieve_retry_interval = 100ms');

sql($_, 'CREATE TABLE t (id int PRIMARY KEY, n int CHECK (n < 100), v text); CREATE INDEX ON t (n)')
  for $node, $subscriber;
sql($node, 'CREATE PUBLICATION everything FOR ALL TABLES');
sql($subscriber,
	"CREATE SUBSCRIPTION everything CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION everything");
$subscriber->wait_for_subscription_sync($node, 'everything');

# Some values are out of line, and no update touches them.
my $long = q{(SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, 200) j)};
sql($node, "INSERT INTO t SELECT i, 0, CASE WHEN i % 50 = 0 THEN $long END FROM generate_series(1, 2000) i");

# Each key comes twice, and the second time is too much for one of them.
my $additions = write_query($node, 'additions.csv',
	'SELECT i % 3000 + 1, CASE i WHEN 3006 THEN 99 ELSE 1 END FROM generate_series(0, 5999) i');
my $deletions = write_query($node, 'deletions.csv', 'SELECT generate_series(3, 3000, 3)');
my $add = qq{
	SELECT rows_loaded FROM haul.load('t', '$additions', 'upsert', columns => '{id,amount}', max_rejects => 1,
	                                  map => '{"n": "target.n + amount"}', load_id => 'night'};
my $wanted = fingerprint($node, qq{
	(SELECT i, CASE i WHEN 7 THEN 1 ELSE 2 END, CASE WHEN i % 50 = 0 AND i <= 2000 THEN $long END
	 FROM generate_series(1, 3000) i WHERE i % 3 <> 0)});

is(sql($node, "$add, dry_run => true)"), 5999, 'a dry run counts the records');
is(sql($node, "$add)"), 5999, 'and leaves its id for the load');
sql($node, "SELECT haul.load('t', '$deletions', 'delete')");
$node->wait_for_catchup('everything');
is(fingerprint($subscriber, 't'), $wanted, 'the subscriber has the changes, and none of the dry run');

$node->stop('immediate');
$node->start;
is(fingerprint($node, 't'), $wanted, 'recovery gives the same rows');
is(sql($node, q{SELECT count(bt_index_parent_check(indexrelid, true)) FROM pg_index WHERE indrelid = 't'::regclass}),
	2, 'and sound indexes');

my $dump = write_file('dump.sql', '');
command_ok([ 'pg_dump', '--no-publications', '-f', $dump, $node->connstr('postgres') ], 'the database is dumped');
sql($node, 'CREATE DATABASE restored');
command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, $node->connstr('restored') ], 'and restored');

like(($node->psql('restored', "$add)"))[2], qr/load_id "night" has already been loaded/, 'the id is still taken');
is( $node->safe_psql('restored', q{
		UPDATE haul.rejects SET record = '7,50';
		SELECT rows_updated FROM haul.reload_rejects((SELECT max(run_id) FROM haul.rejects));
		SELECT n FROM t WHERE id = 7}),
	"1\n51", 'and the reject can be reloaded');

done_testing();
