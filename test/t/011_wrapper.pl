#!/usr/bin/perl
#
# Foreign tables across a dump and an update, and scans that are long, split or stopped.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query fingerprint
  start_statement finish_statement make_pipe open_pipe wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', 'client_min_messages = warning');
my $parallel = q{
	SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
	SET max_parallel_workers_per_gather = 3; SET parallel_leader_participation = off;};

sub define
{
	my ($name, $columns, $options) = @_;
	return sql($node, qq{
		DROP FOREIGN TABLE IF EXISTS $name;
		CREATE FOREIGN TABLE $name ($columns) SERVER haul_files OPTIONS ($options)});
}

sub error_of
{
	my ($statements) = @_;
	return ($node->psql('postgres', $statements))[2];
}

# The update from the first release brings the wrapper, and a dump keeps its tables.
{
	my $file = write_file('kept.csv', "1;-\n2;b\n");
	my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';

	sql($node, 'CREATE DATABASE before; CREATE DATABASE after; CREATE ROLE keeper IN ROLE pg_read_server_files');
	$node->safe_psql('before', qq{
		CREATE EXTENSION pg_haul VERSION '0.1.0';
		ALTER EXTENSION pg_haul UPDATE;
		CREATE TABLE parted (id int, v text, n bigint) PARTITION BY RANGE (id);
		CREATE FOREIGN TABLE kept (id int, v text OPTIONS (null '-'), n bigint OPTIONS (metadata 'record_number'))
		SERVER haul_files OPTIONS (filename '$file', delimiter ';');
		ALTER TABLE parted ATTACH PARTITION kept DEFAULT;
		ALTER FOREIGN TABLE kept OWNER TO keeper});

	unlink $file;
	$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'before' ], 'dump');
	$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'after', $dump ], 'restore without the file');
	write_file('kept.csv', "1;-\n2;b\n");
	is($node->safe_psql('after', 'SELECT parted FROM parted'), "(1,,1)\n(2,b,2)", 'the restored table');
}

# Wherever a file is split, workers find the same rows and blame the same line.
{
	my $rows = q{(SELECT i, CASE WHEN i % 2 = 0 THEN 'plain' ELSE E'a\n2,b\n' END FROM generate_series(1, 3000) i)};
	my $expected = fingerprint($node, $rows);

	for my $end ("\n", "\r\n", "\r")
	{
		my $text = "\xef\xbb\xbftitle$end${end}id,v$end" . join $end,
		  map { $_ % 2 ? qq{$_,"a\n2,b\n"} : "$_,plain" } 1 .. 3000;
		my $name = unpack 'H*', $end;
		my $query = 'SELECT count(*), sum(hashtextextended(r::text, 0)::numeric) FROM t r;';
		my @sizes = (1, 7, 16 .. 27, 500);

		define('t', 'id int, v text', sprintf q{filename '%s', skip '1'}, write_file('split.csv', $text));
		is(sql($node, $parallel . join '', map { "SET pg_haul.chunk_size = $_; $query" } @sizes),
			join("\n", ($expected) x @sizes), "lines that end in $name");

		write_file('split.csv', $text =~ s/2500,plain/bad,plain/r);
		my $serial = (error_of($query) =~ /(pg_haul scan .*)/)[0];
		like($serial, qr/line \d+, column id: "bad"/, 'one process finds the bad value');
		like(error_of("$parallel SET pg_haul.chunk_size = 64; $query"),
			qr/\Q$serial\E.*parallel worker/s, 'a worker finds it in the same place');
	}

	my $file = write_file('split.bin', '');
	sql($node, "COPY $rows TO '$file' (FORMAT binary)");
	define('t', 'id int, v text', "filename '$file', format 'binary'");
	is(sql($node, "$parallel SET pg_haul.chunk_size = 50;
		SELECT count(*), sum(hashtextextended(r::text, 0)::numeric) FROM t r"), $expected, 'format binary');
}

# Workers do not read a file that has taken the place of the one that the scan began with.
{
	my $file = write_query($node, 'moving.csv', 'SELECT generate_series(1, 10000)');
	my $other = write_query($node, 'other.csv', 'SELECT generate_series(1, 20000)');

	define('t', 'n int', "filename '$file'");
	sql($node, qq{
		CREATE FOREIGN TABLE mover (n int) SERVER haul_files OPTIONS (program 'mv $other $file && echo 0')});
	like(error_of("$parallel SET pg_haul.chunk_size = 64; SELECT count(*) FROM t WHERE n > (TABLE mover)"),
		qr/was replaced while it was being read/, 'a file that is replaced');
}

# A scan that waits for its input can be cancelled.
{
	my $pipe = make_pipe('rows.pipe');

	for my $source ("filename '$pipe'", q{program 'sleep 600'})
	{
		define('t', 'n int', $source);
		my $scan = start_statement($node, 'TABLE t');
		wait_until($node, q{count(*) = 1 FROM pg_stat_activity
			WHERE application_name = 'background' AND wait_event = 'CopyFileRead'});
		sql($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'background'});
		like(finish_statement($scan), qr/canceling statement due to user request/, 'cancel of a ' . ($source =~ s/ .*//r));
	}

	define('t', 'n int', "filename '$pipe'");
	my $scan = start_statement($node, 'SELECT sum(n) FROM t');
	my $writer = open_pipe($pipe);
	print {$writer} "1\n2\n";
	close $writer;
	is(finish_statement($scan), "3\n", 'planning takes nothing from a named pipe');

	define('t', 'n int', q{program 'yes x', on_error 'ignore'});
	for my $test ('n = 1', 'true')
	{
		like(error_of("SET statement_timeout = 100; SELECT sum(n) FROM t WHERE $test"),
			qr/statement timeout/, "a timeout is not skipped as a bad value ($test)");
	}
}

# Memory does not grow with rows, files or rescans, and failed scans leave nothing open.
SKIP:
{
	skip 'no /proc', 9 if !-e '/proc/self/status';

	my $peak = q{SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)');};
	my $growth = sub {
		my ($statements) = @_;
		my @lines = split /\n/, sql($node, "SET jit = off; SELECT count(*) FROM small; $peak $statements; $peak");
		return $lines[-1] - $lines[1];
	};
	my $columns = 'id int, n numeric, a int[], d word, bad int';
	my $file = write_query($node, 'long.csv',
		q{SELECT i, i / 7.0, ARRAY[i, i], repeat('word ', 20), 'x' FROM generate_series(1, 150000) i});
	my $small = write_file('small.csv', "1,1,{1},a,1\n");

	sql($node, q{CREATE DOMAIN word AS text CHECK (VALUE <> '')});
	define('small', $columns, "filename '$small'");
	define('t', $columns, "filename '$file', on_error 'ignore'");
	write_file("empty-$_.csv", "id,n,a,d,bad\n") for 1 .. 1000;
	define('empties', $columns, sprintf q{filename '%s'}, $small =~ s/small/empty-*/r);

	my $lob = write_file('body.txt', "\xe8\xa1\xa8" x 100_000);
	define('bodies', q{body text OPTIONS (lob_mode 'file')},
		sprintf q{filename '%s', lob_dir '%s'}, write_file('bodies.csv', "body.txt\n" x 200), $lob =~ s{/body.txt}{}r);

	my %cases = (
		'ANALYZE of LOB files' => 'ANALYZE bodies',
		'rows' => 'SELECT max(n), max(a), max(d) FROM t',
		'rows that are filtered' => q{SELECT count(*) FROM t WHERE n > 0 AND upper(d) = ''},
		'rows that are skipped' => 'SELECT max(bad) FROM t',
		'files' => 'SELECT count(*) FROM empties',
		'rescans' => 'SELECT max((SELECT d FROM small WHERE id < i)) FROM generate_series(1, 10000) i',
		'ANALYZE' => 'SET default_statistics_target = 1; ANALYZE t (id)');
	cmp_ok($growth->($cases{$_}), '<', 10_000, "memory for $_") for sort keys %cases;

	for my $source ("filename '$file'", "program 'cat $file'")
	{
		my $open = q{SELECT count(*) FROM pg_ls_dir('/proc/self/fd');};
		my $fail = q{DO $$ BEGIN PERFORM max(bad) FROM t; EXCEPTION WHEN data_exception THEN END $$;};

		define('t', $columns, $source);
		my @counts = split /\n/, sql($node, "BEGIN; $fail $open $open" . $fail x 20 . $open);
		is($counts[2], $counts[1], 'descriptors after errors in a ' . ($source =~ s/ .*//r));
	}
}

done_testing();
