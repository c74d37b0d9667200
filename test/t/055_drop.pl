#!/usr/bin/perl
#
# DROP EXTENSION and DROP DATABASE leave no worker, file or slot, and lose nothing if they fail.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(add_server error_of);
use HaulTest qw(start_node sql write_file wait_until create_job start_job finish_statement);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', "max_worker_processes = 12\n", allows_streaming => 'logical');
my $inbox = PostgreSQL::Test::Utils::tempdir();
my $file = write_file('in.csv', "1\n2\n");
my $workers = q{(SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'pg_haul%')};

# If it meets a worker's locks in the other order, the worker is the one to give way.
my $patience = q{SET deadlock_timeout = '30s'; SET client_min_messages = warning;};

sub files
{
	return join ' ', map { scalar(() = glob $node->data_dir . "/$_/*") } qw(pg_haul pg_haul_runs base/pgsql_tmp);
}

# An index information file, and the file of a failed run.
sub make_files
{
	my ($database) = @_;
	$node->psql($database, qq{
		CREATE EXTENSION IF NOT EXISTS pg_haul; DROP TABLE IF EXISTS indexed;
		CREATE TABLE indexed (n int); CREATE INDEX ON indexed (n);
		SELECT haul.load('indexed', '$file', index_mode => 'info-output');
		SELECT haul.load('indexed', '$file.none')});
	return;
}

sql($node, 'CREATE DATABASE neighbour');
make_files('neighbour');
is(files(), '1 1 0', "another database's files");

# Slots

sql($node, 'CREATE TABLE t (n int PRIMARY KEY); CREATE PUBLICATION p FOR TABLE t');
add_server($node, 'neighbour', $node);
$node->safe_psql('neighbour', q{SELECT haul.create_feed('far', 'p', 'source', copy_data => false)});
my $slot = sql($node, 'SELECT slot_name FROM pg_replication_slots');

for my $drop ('EXTENSION pg_haul', 'EXTENSION pg_haul, postgres_fdw CASCADE', 'SCHEMA haul CASCADE',
	'EXTENSION plpgsql CASCADE')
{
	like(
		($node->psql('neighbour', "DROP $drop"))[2],
		qr/feeds have replication slots\nDETAIL:  Feed "far" has slot "$slot" on server "source".\nHINT:.*drop_feed/,
		"DROP $drop does not leave a slot behind");
}
$node->safe_psql('neighbour', q{BEGIN; SELECT haul.drop_feed('far'); DROP EXTENSION pg_haul; ROLLBACK});
is(sql($node, 'SELECT slot_name FROM pg_replication_slots'), $slot, 'a rollback keeps the slot');
$node->safe_psql('neighbour', q{SELECT haul.drop_feed('far')});

# Workers and files

sql($node, q{CREATE TABLE dripped (n int); SELECT haul.create_feed('q', queue => true), haul.start_feed('q')});
sql($node, qq{SELECT haul.create_feed('d', directory => '@{[ PostgreSQL::Test::Utils::tempdir() ]}'), haul.start_feed('d')});
sql($node, q{SELECT haul.create_feed('lacking', queue => true), haul.start_feed('lacking'),
	haul.enqueue('lacking', '{"op": "c", "table": "none", "after": {"n": 1}}')});
wait_until($node, q{state = 'error' FROM haul.feed_status WHERE name = 'lacking'});

create_job($node, 'drip', { trickle => { target => 'dripped', source => "$inbox/*.csv" } });
my $job = start_job($node, 'drip');
wait_until($node, q{phase = 'waiting' FROM haul.progress WHERE kind = 'trickle'});
make_files('postgres');
is(files(), '2 4 0', 'files of two databases, a job and its step');
wait_until($node, "$workers = 4");

sql($node, "$patience BEGIN; DROP EXTENSION pg_haul; ROLLBACK");
sql($node, "$patience BEGIN; SAVEPOINT s; DROP EXTENSION pg_haul; ROLLBACK TO s; COMMIT");
is(files(), '2 4 0', 'a drop that is rolled back removes no file');

append_to_file("$inbox/a", "7\n");
rename "$inbox/a", "$inbox/a.csv" or die "rename: $!";
sql($node, q{SELECT haul.enqueue('q', '{"op": "c", "table": "t", "after": {"n": 8}}'); SELECT haul.wait_feed('q')});
wait_until($node, 'count(*) = 1 FROM dripped');
is(sql($node, 'TABLE dripped UNION ALL TABLE t'), "7\n8", 'and the trickle and the feed go on');

like(error_of($node, "$patience BEGIN; DROP EXTENSION pg_haul; PREPARE TRANSACTION 'p'"),
	qr/cannot PREPARE a transaction that drops/, 'it cannot be left to another session to commit');

sql($node, "$patience DROP EXTENSION pg_haul");
like(finish_statement($job), qr/ERROR/, 'a drop ends the job');
wait_until($node, "$workers = 0");
is(files(), '1 1 0', "and leaves only the other database's files");
is($node->safe_psql('neighbour', q{SELECT source FROM haul.build_indexes('indexed')}), 'file', 'which are whole');
is(sql($node, 'SELECT count(*) FROM pg_event_trigger'), 0, 'nor an event trigger');

# The server goes on starting nothing for them.
$node->append_conf('postgresql.conf', 'shared_preload_libraries = pg_haul');
my $log_size = -s $node->logfile;
$node->restart;

# Databases

make_files('neighbour');
like(files(), qr/^1 [1-9] 0$/, 'files again');
sql($node, 'DROP DATABASE neighbour');
is(files(), '0 0 0', 'with the library loaded, they go with their database');
wait_until($node, "$workers = 0");
unlike(slurp_file($node->logfile, $log_size), qr/pg_haul feed/, 'no feed has come back');

$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
sql($node, 'CREATE DATABASE neighbour');
make_files('neighbour');
sql($node, 'DROP DATABASE neighbour');
is(files(), '1 1 0', 'without it they stay');
sql($node, "CREATE EXTENSION pg_haul; SELECT haul.load('dripped', '$file')");
is(files(), '0 0 0', 'until the next load');

done_testing();
