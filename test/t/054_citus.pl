#!/usr/bin/perl
#
# Tables of Citus, with two workers.  It is skipped where Citus is not installed.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(error_of open_session close_session);
use HaulShards qw(start_cluster check_loads check_keyed check_extracts check_feeds $COLUMNS);
use HaulTest qw(sql write_file fingerprint start_statement finish_statement wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($shared) = run_command([ 'pg_config', '--sharedir' ]);
plan skip_all => 'Citus is not installed' unless -e "$shared/extension/citus.control";

my ($source, $front, @workers) = start_cluster(<<'END');
shared_preload_libraries = citus
citus.enable_statistics_collection = off
citus.local_hostname = '127.0.0.1'
citus.node_conninfo = 'sslmode=prefer'
citus.shard_count = 4
max_connections = 60
max_prepared_transactions = 60
END

sql($_, 'CREATE EXTENSION citus') for $front, @workers;
sql($front, "SELECT citus_set_coordinator_host('127.0.0.1', @{[ $front->port ]})");
sql($front, "SELECT citus_add_node('127.0.0.1', @{[ $_->port ]})") for @workers;
sql($front, "CREATE TABLE t ($COLUMNS, PRIMARY KEY (id, tag)); SELECT create_distributed_table('t', 'id')");

check_loads();
check_keyed();
check_extracts();

sql($front, "CREATE SERVER own FOREIGN DATA WRAPPER postgres_fdw
	OPTIONS (host '127.0.0.1', port '@{[ $front->port ]}', dbname 'postgres');
	CREATE USER MAPPING FOR CURRENT_USER SERVER own; CREATE TABLE back (LIKE plain)");
is(sql($front, q{SELECT writer FROM haul.transfer('back', 'SELECT * FROM t', server => 'own', workers => 2)}),
	'bulk', 'a table that is not distributed has the bulk writer');
is(fingerprint($front, 'back'), fingerprint($front, 'plain'), 'a transfer reads a distributed table whole');

check_feeds();

my $rows = write_file('rows.csv', "1,a\n2,b\n");
like(error_of($front, "SELECT haul.load('t', '$rows', columns => '{id,tag}', index_mode => '$_')"),
	qr/cannot leave the indexes of "t" pending/, "index_mode $_ is refused")
  for qw(suppress info-output);

sql($front, q{
	CREATE TABLE kinds (id int PRIMARY KEY, name text); SELECT create_reference_table('kinds');
	CREATE TABLE days (id bigserial, day int, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
	CREATE TABLE day1 PARTITION OF days FOR VALUES IN (1); CREATE TABLE day2 PARTITION OF days FOR VALUES IN (2);
	SELECT create_distributed_table('days', 'id')});
is( sql(
		$front, "SELECT rows_loaded FROM haul.load('kinds', '$rows');
		SELECT rows_loaded FROM haul.load('kinds', '@{[ write_file('new.csv', qq{2,c\n3,d\n}) ]}', mode => 'upsert');
		SELECT result FROM run_command_on_placements('kinds', 'SELECT string_agg(name, '''' ORDER BY id) FROM %s')"),
	"2\n2\nacd\nacd\nacd", 'each copy of a reference table gets the rows');
is( sql(
		$front, "SELECT rows_loaded FROM haul.load('days', '$rows', columns => '{day,NULL}');
		SELECT rows_loaded FROM haul.load('day1', '$rows', columns => '{day,NULL}', max_rejects => 1);
		SELECT count(DISTINCT id) FROM days"),
	"2\n1\n3", 'a partitioned table, and one of its partitions');
is( sql(
		$front, "SET session_replication_role = replica;
		SELECT rows_loaded FROM haul.load('days', '$rows', columns => '{day,NULL}', mode => 'replace');
		SELECT count(*) FROM days"),
	"2\n2", 'a replace empties the shards where triggers are off');
is( sql(
		$front, "SELECT rows_loaded FROM haul.load('kinds', '$rows', mode => 'replace', log_mode => 'none');
		SELECT DISTINCT result FROM run_command_on_placements('kinds',
		    'SELECT relpersistence FROM pg_class WHERE oid = ''%s''::regclass')"),
	"2\nu", 'log_mode reaches the shards');
is(sql($front, q{SELECT sum(pg_relation_size(name)) FROM unnest('{t,kinds,day1,day2}'::regclass[]) name}),
	0, 'no row has gone to a shell');

# The other session's update is committed after the load has read the row.
my $other = open_session($front, 'BEGIN; UPDATE t SET amount = 100 WHERE id = 9');
my $load = start_statement($front,
		"SELECT haul.load('t', '@{[ write_file('nine.csv', qq{9,t0\n}) ]}', mode => 'update', columns => '{id,tag}', "
	  . q{map => '{"amount": "target.amount + 1"}')});
wait_until($front, q{EXISTS (SELECT FROM citus_lock_waits)});
close_session($other, 'COMMIT');
like(finish_statement($load), qr/could not be updated as it was read/, 'a load does not undo a concurrent update');

like(error_of($front, 'SELECT * FROM haul.held_rows() AS (n int)'), qr/only for a load/, 'no other query gets rows');

done_testing();
