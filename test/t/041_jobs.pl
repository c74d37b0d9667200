#!/usr/bin/perl
#
# A job's workers: side by side, stopped, terminated, or not to be had.  And its dump.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file make_pipe open_pipe finish_statement wait_until
  create_job start_job stop_job);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', "max_worker_processes = 12\nmax_logical_replication_workers = 0");
my @pipes = map { make_pipe("t$_") } 0 .. 5;
my $pattern = $pipes[0] =~ s/t0\z/\${partition}/r;
my $in_workers = q{FROM pg_stat_activity WHERE backend_type = 'pg_haul step'};

sql($node, 'CREATE TABLE t (n int) PARTITION BY LIST (n)');
sql($node, "CREATE TABLE t$_ PARTITION OF t FOR VALUES IN ($_)") for 0 .. 5;
create_job($node, 'j', { load => { target => 't', each_partition => JSON::PP::true, source => $pattern } });

sub feed_pipe
{
	my ($number) = @_;
	my $handle = open_pipe($pipes[$number]);
	print {$handle} "$number\n";
	close $handle;
	return;
}

sub await_reading
{
	my ($targets) = @_;
	wait_until($node,
		"string_agg(right(target, 1), '' ORDER BY target) = '$targets' FROM haul.progress WHERE phase = 'reading'");
	return;
}

# Of the last run that was not skipped, and its steps.
sub statuses
{
	return sql(
		$node, q{
		SELECT string_agg(status, ' ' ORDER BY target NULLS FIRST) FROM haul.runs
		WHERE (SELECT max(run_id) FROM haul.runs WHERE kind = 'job' AND status <> 'skipped')
		      IN (run_id, parent_id)});
}

my $job = start_job($node, 'j');
await_reading('0123');
is(sql($node, "SELECT count(*) $in_workers"), 4, 'as many run at once as the job allows');
feed_pipe(2);
await_reading('0134');
is(sql($node, 'TABLE t'), 2, 'each commits by itself');
is(sql($node, q{SELECT per_cent FROM haul.progress WHERE kind = 'job'}), 16, 'the job counts its steps');

is(sql($node, q{CALL haul.run_job('j'); SELECT status, note FROM haul.runs ORDER BY run_id DESC LIMIT 1}),
	'skipped|the previous run has not ended', 'a run that overlaps is skipped');
like(($node->psql('postgres', q{SELECT haul.drop_job('j')}))[2], qr/is running/, 'it cannot be dropped');

sql($node, q{SELECT haul.stop(run_id) FROM haul.progress WHERE target = 'public.t0'});
await_reading('1345');
sql($node, q{SELECT pg_terminate_backend(pid) FROM haul.progress WHERE target = 'public.t1'});
feed_pipe($_) for 3 .. 5;
like(finish_statement($job), qr/2 steps failed, one with: terminating/, 'the job fails once the rest is done');
is(statuses(), 'failed stopped interrupted ok ok ok ok', 'a step can be stopped or terminated alone');

$job = start_job($node, 'j');
await_reading('01');
wait_until($node, "count(*) = 2 $in_workers");
like(stop_job($node, $job), qr/canceling statement/, 'a job can be stopped');
is(statuses(), 'stopped stopped stopped skipped skipped skipped skipped', 'and its steps with it');

$job = start_job($node, 'j');
await_reading('01');
sql($node, q{SELECT pg_terminate_backend(pid, 60000) FROM haul.progress WHERE kind = 'job'});
finish_statement($job);
wait_until($node, "count(*) = 0 $in_workers");
like(statuses(), qr/^interrupted interrupted interrupted/, 'workers go with a job that is terminated');

# Its progress is dumped with it, and with a resumable load's.
my $file = write_file('half.csv', "1\n2\n3\nx\n");
sql($node, 'CREATE TABLE half (n int)');
create_job($node, 'half', { load => { target => 'half', source => $file, commit_every => 2 } });
$node->psql('postgres', q{CALL haul.run_job('half')});
sql(
	$node, q{
	CREATE SERVER broker FOREIGN DATA WRAPPER haul_amqp OPTIONS (host '127.0.0.1');
	CREATE DATABASE restored});

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ], 'restore');
for my $query ('TABLE haul.jobs', 'TABLE haul.job_positions', 'SELECT srvname, srvoptions FROM pg_foreign_server',
	q{SELECT * FROM haul.runs WHERE status = 'ok'})
{
	is($node->safe_psql('restored', "$query ORDER BY 1, 2"), sql($node, "$query ORDER BY 1, 2"), $query);
}
write_file('half.csv', "1\n2\n3\n4\n");
is($node->safe_psql('restored', q{CALL haul.run_job('half'); SELECT array_agg(n ORDER BY n) FROM half}),
	'{1,2,3,4}', 'a restored job goes on from where it was');
$node->safe_psql('restored', q{SELECT haul.create_job('new', '{"steps": [{"sql": ""}]}')});
is($node->safe_psql('restored', 'SELECT count(DISTINCT job_id) FROM haul.jobs'), 3, 'and new ones get new numbers');

$node->append_conf('postgresql.conf', 'max_worker_processes = 0');
$node->restart;
$job = start_job($node, 'j');
feed_pipe($_) for 0 .. 1;
is(finish_statement($job), '', 'with no slot, the session does the steps');
is(sql($node, 'SELECT array_agg(n ORDER BY n) FROM t'), '{0,1,2,3,4,5}', 'each partition has been loaded once');

done_testing();
