#!/usr/bin/perl
#
# What a shard of postgres_fdw has committed, and this server has not, is not done again.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(error_of follow catch_up);
use HaulShards qw(start_cluster link_shards);
use HaulTest qw(sql write_file start_statement finish_statement wait_until create_job);
use PostgreSQL::Test::Utils;
use Test::More;

my ($source, $front, @shards) = start_cluster("wal_level = replica\nmax_wal_senders = 1\n");
my $file = write_file('in.csv', join '', map { "$_\n" } 1 .. 8);
my $run = q{CALL haul.run_job('j')};
my $is_waiting = q{FROM pg_stat_activity WHERE wait_event = 'SyncRep'};

link_shards();
sql($front, 'CREATE TABLE t (n int) PARTITION BY LIST ((n % 2)); CREATE ROLE other');
for my $i (0, 1)
{
	sql($shards[$i], "CREATE TABLE t$i (n int)");
	sql($front, "CREATE FOREIGN TABLE t$i PARTITION OF t FOR VALUES IN ($i) SERVER s$i");
}

sub rows
{
	return sql($front, q{SELECT string_agg(n::text, '' ORDER BY n) FROM t});
}

sub await_standby
{
	my ($name) = @_;
	sql($shards[0], "ALTER SYSTEM SET synchronous_standby_names = '$name'");
	return $shards[0]->restart;
}

# The first shard has stored its commit, and waits for a standby, when this server dies.
sub crash_during
{
	my ($statement) = @_;

	sql($front, 'TRUNCATE t');
	await_standby('absent');
	my $started = start_statement($front, $statement);
	wait_until($shards[0], "EXISTS (SELECT $is_waiting)");
	$front->stop('immediate');
	finish_statement($started);
	wait_until($shards[1], q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'postgres_fdw')});
	return $front->start;
}

sub stops
{
	my ($statement, $name) = @_;

	await_standby('');
	my $before = rows();
	my $error = error_of($front, $statement);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	like($error, qr/last commit of \Q$name\E has reached shards.*"s0" is committed/s, "$name stops");
	ok($before ne '' && rows() eq $before, 'and adds no row');
	return;
}

my $name = 'job "j", step "s"';
create_job($front, 'j', { name => 's', load => { target => 't', source => $file, commit_every => 4 } });
crash_during($run);
like(error_of($front, $run), qr/"s0" has not ended the last transaction/, 'a commit that is under way is waited for');
stops($run, $name);
stops($run, $name);
like(error_of($front, "SET ROLE other; SELECT haul.forget_commit('$name')"), qr/no unfinished commit/, 'for its owner');
sql($front, "TRUNCATE t; SELECT haul.forget_commit('$name')");
sql($front, $run);
is(rows(), '12345678', 'to put right');
is(sql($front, 'SELECT count(*) FROM haul.shard_commit'), 0, 'a commit leaves no note');

for my $step (
	{ trickle => { target => 't', source => $file, settle_time => 1, stop_when_idle => 1 } },
	{ sql => 'INSERT INTO t VALUES (1), (2)' },
	{ sql => "COPY t FROM '$file'" })
{
	create_job($front, 'j', { name => 's', %$step });
	crash_during($run);
	stops($run, $name);
	sql($front, "SELECT haul.forget_commit('$name')");
}

create_job($front, 'j', { name => 's', sql => 'TRUNCATE t' });
crash_during($run);
await_standby('');
like(error_of($front, $run), qr/has reached shards.*"s0" is committed/s, 'a step that only truncates stops too');
sql($front, "SELECT haul.forget_commit('$name')");

my $load = "SELECT haul.load('t', '$file', load_id => 'monday')";
crash_during($load);
stops($load, 'load_id "monday" of public.t');
like(error_of($front, "BEGIN; ALTER TABLE t RENAME TO u; SELECT haul.load('u', '$file', load_id => 'monday')"),
	qr/"monday" of public[.]t has reached shards/, 'also if the table is renamed');

sql($source, 'CREATE TABLE t (n int PRIMARY KEY)');
follow('f', 't');
catch_up('f');
sql($front, q{SELECT haul.stop_feed('f')});
sql($source, 'INSERT INTO t VALUES (1), (2)');
crash_during(q{SELECT haul.start_feed('f')});
stops(qq{SELECT haul.start_feed('f'); SELECT haul.wait_feed('f', '$PostgreSQL::Test::Utils::timeout_default s')}, 'feed "f"');

# The second trigger is put off anew by the first, and so fails the COMMIT itself.
sql($front, 'TRUNCATE t');
sql(
	$shards[0], q{
	CREATE TABLE late (n int UNIQUE DEFERRABLE);
	CREATE FUNCTION put_off() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN SET CONSTRAINTS ALL DEFERRED; INSERT INTO public.late VALUES (1), (1); RETURN NULL; END$$;
	CREATE CONSTRAINT TRIGGER put_off AFTER INSERT ON t0 INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION put_off()});
create_job($front, 'j', { sql => 'INSERT INTO t VALUES (2)' });
like(error_of($front, $run), qr/duplicate key.*COMMIT TRANSACTION/s, 'a commit that no shard has made');
sql($shards[0], 'DROP FUNCTION put_off CASCADE');
sql($front, $run);
is(rows(), '2', 'is simply made again');

for my $i (0, 1)
{
	sql($front, 'TRUNCATE t');
	sql($shards[$i], "ALTER TABLE t$i ADD CONSTRAINT once UNIQUE (n) INITIALLY DEFERRED");
	create_job($front, 'j', { sql => 'INSERT INTO t VALUES (1), (1), (2), (2)' });
	like(error_of($front, $run), qr/duplicate key/, "a deferred constraint of shard $i");
	is(rows(), '', 'fails before the other commits');
	sql($shards[$i], "ALTER TABLE t$i DROP CONSTRAINT once");
}

# The plan has the shards, but as it starts it leaves out those that it does not need.
sql(
	$front, q{
	CREATE TABLE mixed (n int) PARTITION BY LIST (n);
	CREATE TABLE near PARTITION OF mixed FOR VALUES IN (0);
	CREATE FOREIGN TABLE far PARTITION OF mixed FOR VALUES IN (2) SERVER s0 OPTIONS (table_name 't0');
	INSERT INTO mixed VALUES (0), (2);
	CREATE FUNCTION purge(which int) RETURNS void LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan
	AS 'BEGIN DELETE FROM mixed WHERE n = which; END'});
create_job($front, 'j', { sql => 'SELECT purge(0)' });
sql($front, $run);
is(sql($front, 'TABLE mixed'), 2, 'a step commits whose shards have all been pruned');

sql($shards[0], q{ALTER TABLE t0 ADD UNIQUE (n); CREATE TABLE child (n int REFERENCES t0 (n) INITIALLY DEFERRED); INSERT INTO child VALUES (2)});
create_job($front, 'j', { sql => 'SELECT purge(2)' });
like(error_of($front, $run), qr/"s0" says: .*foreign key/, 'and one that is left is asked before the commit');

done_testing();
