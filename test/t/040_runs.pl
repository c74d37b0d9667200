#!/usr/bin/perl
#
# What other sessions see of a run: its progress, and how it ended.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_query make_pipe open_pipe
  start_statement finish_statement wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', 'max_prepared_transactions = 2');
my $pipe = make_pipe('pipe');
my $file = write_query($node, 'rows.csv', 'SELECT generate_series(100001, 300000)');

sql($node, 'CREATE TABLE t (n int); CREATE ROLE other');

sub last_run
{
	my ($columns) = @_;
	return sql($node, "SELECT $columns FROM haul.runs ORDER BY run_id DESC LIMIT 1");
}

# The load goes on for as long as the handle is open.
sub start_endless_load
{
	my ($before) = @_;
	my $load = start_statement($node, ($before // '') . "SELECT haul.load('t', '$pipe', workers => 1)");
	my $handle = open_pipe($pipe);

	print {$handle} slurp_file($file);
	wait_until($node, 'rows_read > 0 FROM haul.progress');
	return ($load, $handle);
}

my ($load, $handle) = start_endless_load();
is(last_run('status, ended_at IS NULL, rows_read > 0'), 'running|t|t', 'a run shows at once');
is(sql($node, 'SELECT phase, per_cent IS NULL, rows_per_second > 0 FROM haul.progress'),
	'reading|t|t', 'a pipe has a rate but no end');
is(sql($node, 'SET ROLE other; SELECT count(*) FROM haul.progress'), 0, 'others do not see it');
is(sql($node, 'SELECT haul.stop(run_id) FROM haul.progress'), 't', 'it can be stopped');
like(finish_statement($load), qr/canceling statement/, 'its statement ends');
is(last_run('status, rows_loaded'), 'stopped|0', 'and it shows as stopped');
close $handle;

# This session commits once more as it exits, to drop the table.
($load, $handle) = start_endless_load('CREATE TEMP TABLE own (); COMMIT; ');
sql($node, 'SELECT pg_terminate_backend(pid, 60000) FROM haul.progress');
finish_statement($load);
is(last_run('status, rows_loaded'), 'interrupted|0', 'a terminated run');
close $handle;

($load, $handle) = start_endless_load();
my $crashed = last_run('run_id');
$node->stop('immediate');
finish_statement($load);
close $handle;
$node->start;
is(last_run('run_id, status, rows_loaded'), "$crashed|interrupted|0", 'a crashed run');

sql($node, "SELECT haul.load('t', '$file')") for 1 .. 3;
is( sql($node, "SELECT string_agg(status, ' ' ORDER BY run_id), count(DISTINCT run_id) FROM haul.runs"),
	'stopped interrupted interrupted ok ok ok|6',
	'each run keeps a number of its own');

# A row in the middle of the file waits for a lock.
sql(
	$node, q{
	CREATE TABLE gate ();
	CREATE FUNCTION hold() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN PERFORM FROM gate; RETURN true; END';
	CREATE TABLE held (n int CHECK (n <> 240000 OR hold()));
	BEGIN; LOCK gate; PREPARE TRANSACTION 'gate'});
$load = start_statement($node, "SET pg_haul.chunk_size = '8kB'; SELECT haul.load('held', '$file')");
wait_until($node, q{count(*) = 1 FROM pg_locks WHERE NOT granted});
is( sql(
		$node, q{SELECT per_cent BETWEEN 10 AND 90, time_left > '0',
		                length(bar) - length(replace(bar, '#', '')) = per_cent / 5 FROM haul.progress}),
	't|t|t',
	'a file has a share, a time left and a bar');
sql($node, q{COMMIT PREPARED 'gate'});
finish_statement($load);

for my $ending ([ COMMIT => 'ok|200000' ], [ ROLLBACK => 'failed|0' ])
{
	sql($node, "BEGIN; SELECT haul.load('t', '$file'); PREPARE TRANSACTION 'load'");
	is(sql($node, 'SELECT phase FROM haul.progress'), 'committing', 'a prepared run is not over');
	sql($node, "$ending->[0] PREPARED 'load'");
	is(last_run('status, rows_loaded'), $ending->[1], "until $ending->[0] PREPARED");
}

done_testing();
