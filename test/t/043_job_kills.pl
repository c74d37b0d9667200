#!/usr/bin/perl
#
# A resumable load and a trickle from a directory load each record once, whenever the
# server is killed.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_query fingerprint finish_statement wait_until
  create_job start_job stop_job);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

srand($ENV{PG_HAUL_SEED} // 1);

# So that commits are lost too.
my $node = start_node('main', "synchronous_commit = off\nwal_writer_delay = 20ms\npg_haul.chunk_size = 16kB");
my $top = PostgreSQL::Test::Utils::tempdir();

mkdir "$top/$_" or die "$_: $!" for qw(in done);
sql($node, 'CREATE TABLE t (n int, label text); CREATE INDEX ON t (n)');

# At some moment soon after the job has committed anything new.
sub kill_during
{
	my ($name, $meanwhile) = @_;
	my $rows = sql($node, 'SELECT count(*) FROM t');
	my $job = start_job($node, $name);

	$meanwhile->();
	wait_until($node, "count(*) > $rows FROM t");
	$meanwhile->();
	sleep rand 0.25;
	$node->stop('immediate');
	finish_statement($job);
	$node->start;
	return;
}

sub listing
{
	my ($directory) = @_;
	return scalar grep { !/^[.]/ } slurp_dir("$top/$directory");
}

my $rows = q{SELECT i, E'line\n"' || i FROM generate_series(%d, %d) i};
rename write_query($node, 'a.csv', sprintf $rows, 1, 30_000), "$top/in/a.csv" or die "rename: $!";
rename write_query($node, 'b.csv', sprintf $rows, 30_001, 60_000), "$top/in/b.csv" or die "rename: $!";
system_or_bail('gzip', "$top/in/b.csv");

# The trigger keeps the load from ending between two kills.
sql(
	$node, q{
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
	CREATE TRIGGER dawdle AFTER INSERT ON t EXECUTE FUNCTION dawdle()});
create_job($node, 'load',
	{ load => { target => 't', source => "$top/in/*", commit_every => 500, archive_dir => "$top/done" } });
kill_during('load', sub { }) for 1 .. 8;
sql($node, q{DROP TRIGGER dawdle ON t; CALL haul.run_job('load')});

is(fingerprint($node, 't'), fingerprint($node, sprintf "($rows)", 1, 60_000), 'a load has each record once');
is( sql(
		$node, q{SELECT count(*) FILTER (WHERE status = 'interrupted'), count(*) FILTER (WHERE note ~ 'went on') > 4
		         FROM haul.runs WHERE kind = 'load'}),
	'8|t',
	'having gone on after each kill');
is(listing('in') . ' ' . listing('done'), '0 2', 'and its files are archived');
sql($node, q{SELECT bt_index_check('t_n_idx', true); TRUNCATE t});

# A step that is done is not taken for done once a crash has emptied its table.
sql($node, 'CREATE UNLOGGED TABLE staged (n int); CREATE TABLE divisor AS SELECT 0 AS n');
create_job(
	$node, 'staged',
	{ load => { target => 'staged', program => 'seq 3' } },
	{ sql => 'INSERT INTO t SELECT n / (TABLE divisor) FROM staged' });
like(finish_statement(start_job($node, 'staged')), qr/division by zero/, "run $_ gets past the load") for 1, 2;
sql($node, 'SET synchronous_commit = on; UPDATE divisor SET n = 1');
$node->stop('immediate');
$node->start;
like(finish_statement(start_job($node, 'staged')), qr/loaded into public.staged are gone/, 'one after a crash does not');
is(sql($node, q{TRUNCATE staged; CALL haul.run_job('staged'); SELECT count(*) FROM t}), 0, 'until the table is given up');

# Some files come whole under a name that is used again, and one grows by odd pieces.
my ($records, $files, $unwritten) = (0, 0, '');

sub records
{
	my ($count) = @_;
	return join '', map { ++$records . qq{,"line\n""$records"\n} } 1 .. $count;
}

sub send_files
{
	for my $number (1 .. 20)
	{
		next if -e "$top/in/$number.csv" || -e "$top/in/$number.csv.ready";
		append_to_file("$top/in/$number.csv", records(1 + int rand 300));
		append_to_file("$top/in/$number.csv.ready", '');
		$files++;
	}
	$unwritten .= records(200);
	append_to_file("$top/in/growing.log", substr $unwritten, 0, rand length $unwritten, '');
	return;
}

my %trickle = (target => 't', commit_every => 250, commit_interval => '20ms');
my @steps = (
	{ %trickle, source => "$top/in/*.csv", ready_file => '.ready', archive_dir => "$top/done" },
	{ %trickle, source => "$top/in/*.log", settle_time => '1h' });
create_job($node, 'trickle', { parallel => [ map { { trickle => $_ } } @steps ] });
kill_during('trickle', \&send_files) for 1 .. 8;

my $job = start_job($node, 'trickle');
append_to_file("$top/in/growing.log", $unwritten);
wait_until($node, "count(*) >= $records FROM t");
wait_until($node, "count(*) = 1 FROM pg_ls_dir('$top/in')");
is(fingerprint($node, 't'), fingerprint($node, sprintf "($rows)", 1, $records), 'a trickle has each record once');
is(listing('done'), 2 + 2 * $files, 'and has archived each file with its marker');

# What autovacuum goes by.
my $inserted = q{n_tup_ins FROM pg_stat_user_tables WHERE relname = 't'};
my $before = sql($node, "SELECT $inserted");
append_to_file("$top/in/growing.log", records(1));
wait_until($node, "$before < $inserted");
is(sql($node, q{SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'pg_haul step' AND age(backend_xmin) > 5}),
	0, 'it reports its rows as it goes, and holds no old snapshot');

append_to_file("$top/in/growing.log", "x,y\n");
like(finish_statement($job), qr/invalid input syntax.*growing[.]log/s, 'one that fails ends the job');
is( sql($node, q{SELECT string_agg(status, ' ' ORDER BY step) FROM (SELECT * FROM haul.runs ORDER BY run_id DESC LIMIT 2) r}),
	'stopped failed', 'and so stops the other');

# With time to spare, it commits by size.
sql($node, 'TRUNCATE t');
create_job($node, 'sized',
	{ trickle => { target => 't', source => "$top/in/sized", commit_every => 10, commit_interval => '1h' } });
$job = start_job($node, 'sized');
append_to_file("$top/in/sized", "1,a\n" x 7);
wait_until($node, 'rows_read = 7 FROM haul.progress WHERE step IS NOT NULL');
is(sql($node, 'SELECT count(*) FROM t'), 0, 'a few records wait');
append_to_file("$top/in/sized", "2,b\n" x 7);
wait_until($node, 'rows_read = 14 FROM haul.progress WHERE step IS NOT NULL');
is(sql($node, 'SELECT count(*) FROM t'), 10, 'until there are enough');
stop_job($node, $job);

done_testing();
