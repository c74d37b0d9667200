#!/usr/bin/perl
#
# Extracts to the client and to pipes, beside other sessions, and when things go wrong.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql fingerprint start_statement finish_statement
  make_pipe wait_until start_moving_amounts);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', "pg_haul.chunk_size = 16kB\nautovacuum = off", allows_streaming => 1);
my $folder = PostgreSQL::Test::Utils::tempdir();

sql($node, q{CREATE TABLE t AS SELECT i AS id, 100 AS balance, md5(i::text) AS memo
             FROM generate_series(1, 200000) i;
             CREATE INDEX ON t (id); CREATE TABLE back (LIKE t)});
my $rows = sql($node, 'COPY t TO stdout (FORMAT csv)');

sub listing
{
	opendir my $handle, $folder or die "$folder: $!";
	return join ' ', sort grep { !/^\.\.?$/ } readdir $handle;
}

# The client
is(sql($node, q{SELECT rows, workers FROM haul.extract('t', 'stdout', workers => 3)}),
	"$rows\n200000|3", 'stdout has the rows, and then the result');
sql($node, "SELECT FROM haul.extract('t', 'stdout', options => '{\"format\": \"binary\", \"compression\": \"gzip\"}') \\g $folder/sent");
sql($node, "SELECT haul.load('back', '$folder/sent', options => '{\"format\": \"binary\"}')");
is(fingerprint($node, 'back'), fingerprint($node, 't'), 'psql saves compressed binary');
unlink "$folder/sent";
sql($node, 'CREATE ROLE plain; GRANT SELECT ON t TO plain');
is(sql($node, q{SET ROLE plain; SELECT rows FROM haul.extract('SELECT 7 FROM t LIMIT 1', 'stdout')}),
	"7\n1", 'stdout needs no right to files');
my (undef, $output, $errors) = $node->psql('postgres',
	q{SELECT haul.extract('SELECT 1 / (id - 150000) FROM t', 'stdout') \g /dev/null
	  SELECT 'usable'}, on_error_stop => 0);
like("$errors $output", qr/division by zero.*usable/s, 'an error ends the data');

# Several pipes, each read by a load
my @pipes = map { make_pipe("pipe$_") } 1 .. 3;
sql($node, 'TRUNCATE back');
my @loads = map { start_statement($node, "SELECT rows_loaded FROM haul.load('back', '$_', workers => 1)") } @pipes;
my $counts = sql($node, "SELECT rows FROM haul.extract('t', ARRAY['" . join(q{','}, @pipes) . "'], workers => 2)");
is(join('', map { finish_statement($_) } @loads), "$counts\n", 'each pipe gets the rows that the result says');
is(fingerprint($node, 'back'), fingerprint($node, 't'), 'the pipes get each row once');

my $extract = start_statement($node, "SELECT haul.extract('t', '$pipes[0]', workers => 2)");
IPC::Run::run([ 'head', '-c', '10', $pipes[0] ], '>', \$output);
like(finish_statement($extract), qr/could not write to .*Broken pipe\nHINT: +Its reader stopped/, 'a closed pipe');
(undef, undef, $errors) = $node->psql('postgres', "SET statement_timeout = 200; SELECT haul.extract('t', '$pipes[0]')");
like($errors, qr/statement timeout/, 'the wait for a reader can be canceled');

# One snapshot, while another session moves amounts and rows about
my $writer = start_moving_amounts($node, 200_000);
for my $round (1 .. 3)
{
	sql($node, "SELECT haul.extract('t', '$folder/t.csv', workers => 3, if_exists => 'overwrite');
	            SELECT haul.load('back', '$folder/t.csv', 'replace')");
	is(sql($node, 'SELECT count(*), count(DISTINCT id), sum(balance) FROM back'),
		'200000|200000|20000000', "round $round is consistent");
}
is( sql($node, "BEGIN ISOLATION LEVEL REPEATABLE READ;
                SELECT FROM haul.extract('t', '$folder/t.csv', workers => 3, if_exists => 'overwrite');
                COPY t TO '$folder/copy.csv' (FORMAT csv);
                SELECT pg_read_file('$folder/t.csv') = pg_read_file('$folder/copy.csv')"),
	't', 'it is what COPY writes under the same snapshot');
$writer->kill_kill;
unlink "$folder/copy.csv";

# A table that is replaced while the extract waits for it
my $holder = start_statement($node, "SELECT haul.load('back', '$pipes[1]', 'replace')");
wait_until($node, q{count(*) = 1 FROM pg_locks WHERE relation = 'back'::regclass AND mode = 'AccessExclusiveLock'});
$extract = start_statement($node, q{SELECT rows FROM haul.extract('back', program => 'cat > /dev/null')});
wait_until($node, 'count(*) = 1 FROM pg_locks WHERE NOT granted');
append_to_file($pipes[1], "1,2,a\n");
finish_statement($holder);
is(finish_statement($extract), "1\n", 'it has the new rows');

# However it fails, the old file stays and no other is left.
my $old = slurp_file("$folder/t.csv");
sql($node, q{CREATE FUNCTION held(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
             AS 'BEGIN IF id > 100000 THEN PERFORM pg_sleep(600); END IF; RETURN id; END'});
for my $case (
	[ 'cancel', 'client backend', qr/canceling statement/ ],
	[ 'terminate', 'client backend', qr/terminating connection/ ],
	[ 'terminate', 'parallel worker', qr/terminating (connection|background worker)/ ])
{
	my ($action, $process, $message) = @$case;

	$extract = start_statement($node,
		"SELECT haul.extract('SELECT held(id) FROM t', '$folder/t.csv', workers => 2, parts => 2, if_exists => 'overwrite')");
	wait_until($node, q{count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
	is(sql($node, 'SELECT command, tuples_processed > 0 FROM pg_stat_progress_copy'), 'COPY TO|t', 'it shows its progress');
	sql($node, "SELECT pg_${action}_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND backend_type = '$process'");
	like(finish_statement($extract), $message, "$action the $process");
	wait_until($node, q{count(*) = 0 FROM pg_stat_activity WHERE application_name = 'background'});
	is(listing(), 't.csv t.csv.haul-manifest', 'nothing is left');
}

(undef, undef, $errors) = $node->psql('postgres', q{SELECT haul.extract('t', '/dev/full', workers => 2)});
like($errors, qr/No space left on device\nHINT: +Check free disk space/, 'a full device');

# A limit on the size of files stands in for a full disk.
my $session = start_statement($node,
	"COPY (SELECT) TO PROGRAM 'prlimit --pid \$PPID --fsize=1000000; cat > /dev/null';
	 SELECT haul.extract('t', '$folder/t.csv', workers => 1, if_exists => 'rename_old')");
like(finish_statement($session), qr/could not write to "\Q$folder\E\/t.csv": File too large/, 'a file that cannot grow');
is(listing(), 't.csv t.csv.haul-manifest', 'nothing is left');
ok(slurp_file("$folder/t.csv") eq $old, 'the old file is as it was');

# A manifest is in UTF-8, which a name in SQL_ASCII need not be.
sql($node, q{CREATE DATABASE raw ENCODING 'SQL_ASCII' TEMPLATE template0});
(undef, undef, $errors) = $node->psql('raw', "CREATE EXTENSION pg_haul;
	SELECT haul.extract(E'SELECT 1 / i AS \"\\351\" FROM generate_series(0, 1) i', '$folder/raw.csv')");
like($errors, qr/a manifest cannot hold a name/, 'it is refused before any row is read');

# A standby
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is(sql($standby, "SELECT run_id, rows, workers FROM haul.extract('t', '$folder/standby.csv', workers => 2)"),
	'|200000|2', 'a standby extracts in parallel');

done_testing();
