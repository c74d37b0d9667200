#!/usr/bin/perl
#
# A feed's worker comes and goes when it should, and is in nobody's way.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(start_pair add_server on_both follow catch_up is_level status_of error_of
  open_session close_session);
use HaulTest qw(sql write_file wait_until);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time sleep);

my ($source, $target) = start_pair("autovacuum = off\nwal_sender_timeout = 0",
	"shared_preload_libraries = pg_haul\nautovacuum = off\nwal_level = logical\nmax_wal_senders = 4");

my $workers = "(SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'pg_haul feed%')";
my $slots = 'SELECT count(*) FROM pg_replication_slots';
my $next_xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';

# For what a slow machine can put off, and only a fault can prevent.
sub in_the_end
{
	my ($check) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		return 1 if $check->();
		sleep 0.05;
	}
	return 0;
}

on_both('CREATE TABLE t (id int PRIMARY KEY, v text); CREATE TABLE u (LIKE t INCLUDING ALL)');
sql($source, q{
	CREATE TABLE lacking (id int, v text);
	INSERT INTO t VALUES (1); INSERT INTO u VALUES (1); INSERT INTO lacking VALUES (1)});
sql($target, 'CREATE TABLE lacking (id int)');
follow('one', 't');
follow('two', 'u, lacking');
is_level('one', ['t'], 'a feed runs');
like(catch_up('two'), qr/column "v" that table "lacking" lacks/, 'beside one that cannot copy');
is(sql($source, $slots), 1, 'which has made no slot');

sub stays_quiet
{
	my $before = join ' ', map { sql($_, $next_xid) } $source, $target;

	sleep 2.2;
	return $before eq join ' ', map { sql($_, $next_xid) } $source, $target;
}

ok(in_the_end(\&stays_quiet), 'neither commits while it waits');
ok( $target->poll_query_until('postgres',
		q{SELECT state, lag, pid IS NOT NULL, position::pg_lsn > '0/0' FROM haul.feed_status WHERE name = 'one'},
		'running|00:00:00|t|t'),
	'the status of an idle feed');

# The copy waits for its first table, while the source tries to rewrite the second.
sql($target, q{
	CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN PERFORM pg_advisory_xact_lock(1), pg_sleep((NEW.id % 100 = 0)::int); RETURN NEW; END';
	CREATE TRIGGER hold BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION hold();
	ALTER TABLE u ENABLE ALWAYS TRIGGER hold});
my $session = open_session($target, 'SELECT pg_advisory_lock(1); ALTER TABLE lacking ADD v text');
wait_until($target, 'EXISTS (SELECT FROM pg_locks WHERE objsubid = 1 AND NOT granted)');
is(status_of('two', 'state'), 'copying', 'the copy starts once the column is there');
error_of($source, 'SET lock_timeout = 50; ALTER TABLE lacking ALTER id TYPE bigint');
close_session($session, 'SELECT');
is_level('two', [qw(u lacking)], 'and misses no table that is being rewritten');

# The sequence counts tries.  The trigger's pauses give libpq time to notice the loss.
sql($target, q{CREATE SEQUENCE tries; ALTER TABLE u ADD try int DEFAULT nextval('tries')});
$session = open_session($target, q{SELECT pg_advisory_lock(1), setval('tries', 1, false)});
sql($source, 'INSERT INTO u SELECT generate_series(101, 399)');
wait_until($target, "lag > '1 s' FROM haul.feed_status WHERE name = 'two'");
pass('a worker that is held up has a lag');
sql($source, q{SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_replication WHERE application_name ~ 'two'});
close_session($session, 'SELECT');
is(catch_up('two') . sql($target, 'SELECT last_value FROM tries; ALTER TABLE u DROP try'),
	299, 'and keeps its work if the source gives it up meanwhile');

# Errors

sql($target, 'DELETE FROM u WHERE id = 1');
sql($source, q{UPDATE u SET v = 'x' WHERE id = 1; INSERT INTO t VALUES (2)});
like(catch_up('two'), qr/feed "two" has stopped: there is no row/, 'wait_feed raises the error');
is_level('one', ['t'], 'which stops that feed alone');
is(status_of('two', 'state, pid, last_sqlstate, retained_wal > 0'), 'error||P0002|t', 'as its status shows');
sql($target, q{INSERT INTO u VALUES (1); SELECT haul.start_feed('two')});
is_level('two', ['u'], 'it goes on when the cause is mended');
is(status_of('two', 'state, last_error, (SELECT count(*) FROM haul.unimported)'),
	'running||0', 'and the error is forgotten');

sql($target, q{
	BEGIN; SELECT haul.drop_feed('two'); ROLLBACK;
	BEGIN; SAVEPOINT s; SELECT haul.drop_feed('two'); ROLLBACK TO s; COMMIT});
sql($source, 'INSERT INTO u VALUES (2)');
is_level('two', ['u'], 'a drop that is rolled back leaves the slot');
sql($target, q{BEGIN; SAVEPOINT s; SELECT haul.drop_feed('two'); RELEASE s; SAVEPOINT t; ROLLBACK TO t; COMMIT});
is(sql($source, $slots), 1, 'one that commits drops it');
wait_until($target, "$workers = 1");

# An old snapshot keeps each position that has been stored.
$session = open_session($target, 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT');
sql($target, 'SELECT pg_stat_reset()');
for (1 .. 30)
{
	sql($source, 'UPDATE t SET v = v');
	catch_up('one');
}
my $index = "FROM pg_stat_all_indexes WHERE indexrelname = 'feed_progress_index'";
wait_until($target, "idx_scan >= 30 $index");
cmp_ok(sql($target, "SELECT idx_tup_read / idx_scan $index"), '<', 10, 'but they are not read');
close_session($session, 'COMMIT');

# Restarts.  With no wal_sender_timeout, the source would wait for ever for a reply.

sql($source, 'CREATE TABLE unpublished AS SELECT 1');
my $log_size = -s $target->logfile;
my $stopped = time;
$source->stop;
$target->wait_for_log(qr/(?:will try again.*?){5}/s, $log_size);
cmp_ok(time - $stopped, '>', 0.1 + 0.2 + 0.4 + 0.7, 'the pauses between tries grow');
is(status_of('one', 'state, left(last_sqlstate, 2), retained_wal'),
	'retrying|08|', 'the status while the source is down');
like(error_of($target, q{SELECT haul.wait_feed('one', '0.1 s')}),
	qr/has not caught up in time.*could not connect/s, 'wait_feed times out, and says why');
like(error_of($target, q{SELECT haul.drop_feed('one')}), qr/drop_slot => false/, 'drop_feed fails');

$target->restart;
$source->start;
sql($source, 'INSERT INTO t VALUES (3)');
is_level('one', ['t'], 'the feed is back after both have restarted');

sql($target, q{SELECT haul.stop_feed('one')});
$target->restart;
like(catch_up('one'), qr/feed "one" is stopped/, 'one that was stopped stays so');
sql($target, q{
	BEGIN; SELECT haul.start_feed('one'); ROLLBACK;
	SELECT haul.start_feed('one'); SELECT haul.stop_feed('one'); SELECT haul.start_feed('one')});
is(catch_up('one'), '', 'it can be started and stopped in quick succession');
wait_until($target, "$workers = 1");
like(error_of($target, q{BEGIN; SELECT haul.alter_feed('one', workers => 2); SELECT haul.wait_feed('one')}),
	qr/in a transaction that has changed it/, 'a session does not wait for itself');

# Dumps

my $dump = write_file('dump.sql', '');
sql($target, q{SELECT haul.map_table('one', 't', 't', filter => 'id > 0')});
catch_up('one');
$target->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dump');
my $since = sql($source, 'INSERT INTO t VALUES (4) RETURNING pg_current_wal_insert_lsn()');
wait_until($source, "confirmed_flush_lsn > '$since' FROM pg_replication_slots");
sql($target, q{SELECT haul.stop_feed('one'); CREATE DATABASE restored});
$target->safe_psql('restored', slurp_file($dump));
is( $target->safe_psql('restored',
		'SELECT state, target, filter FROM haul.feed_status JOIN haul.feed_tables ON feed = name'),
	'stopped|t|id > 0', 'a restored feed is stopped, and has its mappings');
like(($target->psql('restored', q{SELECT haul.start_feed('one'); SELECT haul.wait_feed('one')}))[2],
	qr/is further on than the feed/, 'and does not go on from a later position than its own');

$target->safe_psql('restored', q{SELECT haul.drop_feed('one', drop_slot => false)});
sql($target, q{SELECT haul.start_feed('one')});
is_level('one', ['t'], 'the original keeps its slot');
sql($target, q{SELECT haul.stop_feed('one')});
wait_until($source, 'NOT active FROM pg_replication_slots');
sql($source, 'SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots');
sql($target, q{SELECT haul.start_feed('one')});
like(catch_up('one'), qr/is gone/, 'a slot that is gone is not made anew');
sql($target, q{SELECT haul.drop_feed('one')});

# The source in the same cluster, with a publication that has pg_haul's own tables

sql($target, 'CREATE DATABASE neighbour');
$target->safe_psql('neighbour', 'CREATE EXTENSION pg_haul; CREATE TABLE t (id int PRIMARY KEY, v text)');
add_server($target, 'neighbour', $target);
sql($target, 'DROP TABLE u, lacking; CREATE PUBLICATION everything FOR ALL TABLES');

sub start_neighbour
{
	my ($name) = @_;
	return $target->safe_psql('neighbour', "
		TRUNCATE t; SELECT haul.create_feed('$name', 'everything', 'source', workers => 2);
		SELECT haul.start_feed('$name'); SELECT haul.wait_feed('$name', '1 min')");
}

start_neighbour('near');
sql($target, 'INSERT INTO t SELECT generate_series(5, 5000)');
is($target->safe_psql('neighbour', q{SELECT haul.wait_feed('near', '1 min'); SELECT count(*) FROM t}),
	"\n5000", 'a feed within one cluster');
$target->restart;
wait_until($target, "$workers = 1");

$target->safe_psql('neighbour', q{SELECT haul.drop_feed('near')});
wait_until($target, "$workers = 0");

start_neighbour('again');
sql($target, 'INSERT INTO t SELECT generate_series(5001, 9000)');
wait_until($target, "$workers = 2");
ok(in_the_end(sub { error_of($target, 'DROP DATABASE neighbour') eq '' }),
	'a worker and its helper make way for DROP DATABASE');
$target->wait_for_log(qr/FATAL:  database \S+ does not exist/);
$log_size = -s $target->logfile;
sleep 1.5;
unlike(slurp_file($target->logfile, $log_size), qr/FATAL/, 'and stay away');

done_testing();
