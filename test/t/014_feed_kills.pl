#!/usr/bin/perl
#
# Each change from a publication is applied once, whatever is killed and when.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(start_pair on_both follow catch_up is_level open_session close_session);
use HaulTest qw(sql write_file fingerprint start_statement finish_statement wait_until);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $seed = $ENV{PG_HAUL_SEED} // 1;
srand $seed;

my ($source, $target) =
  start_pair('', "shared_preload_libraries = pg_haul\nrestart_after_crash = on");
my @tables = map { "pgbench_$_" } qw(accounts branches tellers history);

for my $node ($source, $target)
{
	$node->run_log([ qw(pgbench -i -q -I), $node == $source ? 'dtGp' : 'dtp', 'postgres' ])
	  or die 'pgbench failed';
}

sub start_load
{
	return IPC::Run::start(
		[ qw(pgbench -n -c 2 -T 600 -R 1000), "--random-seed=$seed", $source->connstr('postgres') ],
		'<', \undef, '&>', \my $output);
}

sub signal_worker
{
	my ($signal) = @_;
	my $find = q{FROM pg_stat_activity JOIN haul.feed_state USING (pid) WHERE backend_type = 'pg_haul feed'};
	my $log_size = -s $target->logfile;

	wait_until($target, "count(*) = 1 $find");

	my $pid = sql($target, "SELECT pid $find");
	kill $signal, $pid;
	$target->wait_for_log(qr/ready to accept connections/, $log_size) if $signal eq 'KILL';
	wait_until($target, "NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = $pid)");
	return;
}

sub crash
{
	my ($node) = @_;
	$node->stop('immediate');
	$node->start;
	return;
}

my $load;
my %blows = (
	term => sub { signal_worker('TERM') },
	kill => sub { signal_worker('KILL') },
	target => sub { crash($target) },
	source => sub { crash($source); $load->kill_kill; $load = start_load() });

sub shuffled_blows
{
	my %place = map { $_ => rand } sort keys %blows;
	my @names = sort { $place{$a} <=> $place{$b} } keys %blows;
	return @blows{@names};
}

my $is_whole = q{
	SELECT count(DISTINCT coalesce(total, 0)) = 1
	FROM (SELECT sum(abalance) FROM pgbench_accounts UNION ALL SELECT sum(bbalance) FROM pgbench_branches
	      UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
	      UNION ALL SELECT sum(delta) FROM pgbench_history) sums (total)};

# The first copy is held up at its last table, with the others filled.
sql($target, q{
	CREATE TABLE gate AS SELECT false AS is_open;
	CREATE FUNCTION pass_gate() RETURNS trigger LANGUAGE plpgsql AS
	'BEGIN WHILE NOT (SELECT is_open FROM public.gate) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NEW; END'});
on_both('CREATE TABLE last (n int)');
sql($source, 'INSERT INTO last VALUES (1)');
sql($target, q{
	CREATE TRIGGER gate BEFORE INSERT ON last FOR EACH ROW EXECUTE FUNCTION pass_gate();
	ALTER TABLE last ENABLE ALWAYS TRIGGER gate});

$load = start_load();
follow('bench', join(', ', @tables, 'last'));
for my $blow (@blows{qw(term kill target source)})
{
	wait_until($target, "EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')");
	$blow->();
}
is(sql($target, 'SELECT count(*) FROM pgbench_accounts'), 0, 'a first copy that is cut short leaves nothing');
sql($target, 'UPDATE gate SET is_open = true');
sleep rand 0.3;
crash($target);
is(catch_up('bench'), '', 'and is made again');

for my $size (-1, 0)
{
	my @seen;

	sql($target, qq{SELECT haul.alter_feed('bench', options => '{"catch_up_size": $size}')});
	for my $blow (shuffled_blows())
	{
		wait_until($target, "state = 'running' FROM haul.feed_status");
		push @seen, sql($target, $is_whole) for 1 .. 3;
		sleep rand 0.2;
		$blow->();
	}
	is_deeply(\@seen, [ ('t') x 12 ], "catch_up_size $size: readers see whole transactions");
}
$load->kill_kill;
wait_until($source, "count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
is_level('bench', [ @tables, 'last' ], 'both sides end equal');
is(sql($source, 'SELECT count(*) FROM pg_replication_slots'), 1, 'with one slot');

# The source is never told of a commit that a crash could undo.
$target->append_conf('postgresql.conf', "synchronous_commit = off\nwal_writer_delay = 10s");
$target->reload;
for my $n (2 .. 4)
{
	sql($source, "INSERT INTO last VALUES ($n)");
	wait_until($target, "count(*) = $n FROM last");
}
crash($target);
is_level('bench', ['last'], 'synchronous_commit = off loses nothing');
sql($target, q{SELECT haul.drop_feed('bench'); ALTER SYSTEM SET synchronous_commit = on;
	SELECT pg_reload_conf()});

# Lanes

on_both(q{
	CREATE TABLE spread (id int PRIMARY KEY, n int);
	CREATE TABLE ranked (id int PRIMARY KEY, rank int UNIQUE);
	CREATE TABLE log (n int)});
sql($source, q{
	INSERT INTO spread SELECT i, 0 FROM generate_series(1, 3000) i;
	INSERT INTO ranked SELECT i, i FROM generate_series(1, 300) i});
follow('lanes', 'spread, ranked, log', arguments => 'workers => 3');
catch_up('lanes');

my @laned = qw(spread ranked log);
my $round = q{
	BEGIN;
	UPDATE spread SET n = n + 1;
	DELETE FROM spread WHERE id IN (SELECT id FROM spread ORDER BY id LIMIT 100);
	INSERT INTO spread SELECT max(id) + generate_series(1, 100), 0 FROM spread;
	UPDATE ranked SET rank = -rank; UPDATE ranked SET rank = -rank % 300 + 1;
	INSERT INTO log SELECT generate_series(1, 500);
	COMMIT;};

sub send_backlog
{
	my ($statements) = @_;
	sql($target, q{SELECT haul.stop_feed('lanes')});
	sql($source, $statements);
	sql($target, q{SELECT haul.start_feed('lanes')});
	return;
}

send_backlog($round x 3);
is_level('lanes', \@laned, 'lanes apply a backlog, with a second unique index');
is(sql($target, 'SELECT count(DISTINCT xmin::text) >= 3 FROM spread'), 't', 'each in its own transaction');

send_backlog($round . 'UPDATE spread SET id = -id WHERE id % 3 = 0;' . $round);
is_level('lanes', \@laned, 'keys move from lane to lane');

# The helpers commit, and the worker is held up before it stores its position.
sub stall_commit
{
	catch_up('lanes');
	my $lock = open_session($target, 'BEGIN; SELECT FROM haul.feed_progress FOR UPDATE');
	sql($source, $round);
	wait_until($target, 'EXISTS (SELECT FROM haul.feed_share)');
	return $lock;
}

for my $name (qw(term kill target))
{
	sql($target, q{SELECT haul.alter_feed('lanes', workers => 3)});
	my $lock = stall_commit();
	$blows{$name}->();
	$lock->{run}->kill_kill;
	is_level('lanes', \@laned, "$name between the helpers' commits and the worker's");
}

sql($target, q{SELECT haul.alter_feed('lanes', workers => 3)});
my $lock = stall_commit();
my $stop = start_statement($target, q{SELECT haul.stop_feed('lanes')});
wait_until($target, "EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)
	OR EXISTS (SELECT FROM haul.feed_status WHERE state = 'stopped')");
close_session($lock, 'COMMIT');
finish_statement($stop);
is(fingerprint($target, 'spread'), fingerprint($source, 'spread'), 'a stop there lets the worker commit');
sql($target, q{SELECT haul.start_feed('lanes')});

my $script = write_file('round.sql', $round);
$load = IPC::Run::start([ qw(pgbench -n -T 600 -R 15 -f), $script, $source->connstr('postgres') ],
	'<', \undef, '&>', \my $output);
for my $blow (1 .. 6)
{
	sleep rand 0.4;
	# One that has just left would cause a warning.
	sql($target, q{
		SET log_min_messages = error;
		SELECT pg_terminate_backend(min(pid)) FROM pg_stat_activity
		WHERE backend_type = 'pg_haul feed helper'});
	crash($target) if $blow % 3 == 0;
}
$load->kill_kill;
wait_until($source, "count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
is_level('lanes', \@laned, 'helpers are killed at random');
is(sql($target, 'SELECT count(*) FROM haul.feed_share'), 0, 'and leave nothing behind');
is_deeply([ slurp_file($target->logfile) =~ /^.*(?:TRAP|PANIC|signal (?!9)|WARNING).*/mg ],
	[], 'nothing else went wrong');

done_testing();
