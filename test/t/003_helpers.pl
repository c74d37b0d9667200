#!/usr/bin/perl
#
# Progress, cancels, and helpers that die or cannot start.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_query start_statement finish_statement
  make_pipe open_pipe wait_until);
use Test::More;
use Time::HiRes qw(sleep time);

my $node = start_node('main', "max_worker_processes = 3\nmax_logical_replication_workers = 0");
my $helpers = q{FROM pg_stat_activity WHERE backend_type = 'pg_haul helper'};
my $caller = q{FROM pg_stat_activity WHERE application_name = 'background'};

# A load stops at row 200,000 for as long as somebody holds this lock.
sql($node, q{
	CREATE FUNCTION gate(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE
	AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN id; END';
	CREATE TABLE t (id int CHECK (id <> 5), v text);
	CREATE INDEX ON t (gate(id)) WHERE id = 200000;
	INSERT INTO t VALUES (0, 'old')});
my $file = write_query($node, 'rows.csv', 'SELECT i, md5(i::text) FROM generate_series(1, 600000) i');
my $gatekeeper = $node->background_psql('postgres');

sub start_held_load
{
	$gatekeeper->query_safe('SELECT pg_advisory_lock(1)');
	my $load = start_statement($node,
		"SELECT rows_loaded FROM haul.load('t', '$file', 'replace', 3, max_rejects => 1)");
	wait_until($node, "wait_event = 'advisory' $caller");
	wait_until($node, "count(*) = 2 $helpers AND wait_event = 'Extension'");
	return $load;
}

sub finish_held_load
{
	my ($load) = @_;
	$gatekeeper->query_safe('SELECT pg_advisory_unlock(1)');
	return finish_statement($load);
}

sub is_cleaned_up
{
	my ($name) = @_;
	return is(sql($node, "SELECT *, (SELECT count(*) $helpers) FROM t"),
		'0|old|0', "$name leaves the table as it was, and no helper");
}

for my $victim (qw(min max))
{
	my $load = start_held_load();
	sql($node, "SELECT pg_terminate_backend($victim(pid), 60000) $helpers");
	like(finish_held_load($load), qr/helper process was terminated/, 'a killed helper fails the load');
	is_cleaned_up('that');
}

for my $signal (qw(cancel terminate))
{
	my $load = start_held_load();
	sql($node, "SELECT pg_${signal}_backend(pid) $caller");
	wait_until($node, "count(*) = 0 $caller");
	like(finish_held_load($load), qr/canceling statement|terminating connection/, "$signal works");
	is_cleaned_up($signal);
}

# Wherever a load is waiting or working, a cancel takes less than a second.
my $idle_pipe = make_pipe('idle');
my %endless = (
	'waiting for a writer' => "'$idle_pipe'",
	'waiting for a program' => q{program => 'exec sleep 60'},
	'loading' => q{program => 'yes 1,a'},
	'rejecting' => q{program => 'yes x,a', max_rejects => -1},
	'skipping' => q{program => 'yes', options => '{"skip": 2000000000}'});
for my $doing (sort keys %endless)
{
	my $load = start_statement($node, "SELECT haul.load('t', $endless{$doing}, workers => 2)");
	wait_until($node, 'count(*) = 1 FROM pg_stat_progress_copy');
	my $start = time;
	sql($node, "SELECT pg_cancel_backend(pid) $caller");
	like(finish_statement($load), qr/canceling statement/, "cancel works while $doing");
	cmp_ok(time - $start, '<', 1, 'within a second');
	is_cleaned_up('that');
}

# A session that ends straight after an error must not take its helpers' slots along.
my $bad = write_query($node, 'bad.csv', 'SELECT 6 - i / 20000, i FROM generate_series(1, 600000) i');
is( scalar(grep { /violates check constraint/ }
		  map { finish_statement(start_statement($node, "SELECT haul.load('t', '$bad', workers => 4)")) } 1 .. 20),
	20, 'many failed loads in a row all get their helpers');

# The server restarts after SIGKILL.
$node->append_conf('postgresql.conf', 'restart_after_crash = on');
$node->reload;
my $load = start_held_load();
kill 'KILL', sql($node, "SELECT min(pid) $helpers");
finish_statement($load);
$gatekeeper->{run}->kill_kill;
wait_until($node, 'true');
is_cleaned_up('a helper that crashes');

$gatekeeper = $node->background_psql('postgres');
$load = start_held_load();
is( sql($node, qq{
		SELECT relid::regclass, command, type, bytes_total = @{[ -s $file ]},
		       bytes_processed BETWEEN 1000000 AND bytes_total - 1000000,
		       tuples_processed BETWEEN 100000 AND 200000, tuples_excluded
		FROM pg_stat_progress_copy}),
	't|COPY FROM|FILE|t|t|t|1', 'progress shows in pg_stat_progress_copy, also after a reject');
is(sql($node, "SELECT count(*) $helpers AND leader_pid = (SELECT pid $caller)"),
	2, 'helpers show whom they work for');

# One slot is left now, and then none.
sql($node, 'CREATE TABLE u (id int, v text)');
my $path = make_pipe('second');
my $second = start_statement($node, "SELECT workers, note FROM haul.load('u', '$path', workers => 4)");
my $pipe = open_pipe($path);
is( sql($node, "SELECT workers, rows_loaded, note FROM haul.load('u', '$file', workers => 2)"),
	'1|600000|max_worker_processes left no slot for 1 of the helpers',
	'with no free slot, the caller works alone');
close $pipe or die "close: $!";
is(finish_statement($second), "2|max_worker_processes left no slot for 2 of the helpers\n",
	'with too few, it takes what there is');
is(finish_held_load($load), "599999\n", 'the first load ends unharmed');
is(sql($node, 'SELECT count(*) FROM pg_stat_progress_copy'), 0, 'and its progress is gone');

# A helper may hear of the end of the input only when the load is over.
$second = start_statement($node, qq{
	SET pg_haul.min_parallel_input = 0;
	SET pg_haul.chunk_size = '4kB';
	SELECT workers FROM haul.load('u', '$path', workers => 2)});
$pipe = open_pipe($path);
print {$pipe} "1,a\n" x 50_000;
wait_until($node, "count(*) = 1 $helpers AND wait_event = 'Extension'");
my $late = sql($node, "SELECT pid $helpers");
kill 'STOP', $late;
close $pipe or die "close: $!";
sleep 0.1;
kill 'CONT', $late;
is(finish_statement($second), "2\n", 'a load waits for a helper that is late');
ok(!$node->log_contains('still referenced'), 'which leaves no warning in the log');

$gatekeeper->quit;
done_testing();
