#!/usr/bin/perl
#
# Input past each limit is refused by a server that has little memory to spare.  Most
# of it is far larger than that memory, so a refusal shows that it was not all read.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file);
use IO::Compress::Gzip qw(gzip);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $MB = 1024 * 1024;
my $TEN_GB = 10 * 1024 * $MB;

plan skip_all => 'needs prlimit' if !eval { IPC::Run::run([qw(prlimit --version)], '&>', \my $version) };

my $node = start_node('main', "shared_preload_libraries = pg_haul\npg_haul.max_record_size = 8MB");

# Each process that it starts from here on gets 400 MB more than it has itself.
my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;
my ($kilobytes) = slurp_file("/proc/$postmaster/status") =~ /^VmSize:\s*(\d+)/m;
system_or_bail('prlimit', "--pid=$postmaster", '--as=' . (1024 * $kilobytes + 400 * $MB));

sub error_of
{
	my ($statements) = @_;
	my (undef, undef, $errors) = $node->psql('postgres', "\\set VERBOSITY verbose\n$statements");
	return $errors;
}

sub load
{
	my ($table, $file, $options, @arguments) = @_;
	return "SELECT rows_loaded FROM haul.load("
	  . join(', ', "'$table'", "'$file'", "options => '{$options}'", @arguments) . ');';
}

# Zeros follow the content, and take no room on disk.
sub write_sparse
{
	my ($name, $content, $size) = @_;
	my $path = write_file($name, $content);
	truncate $path, $size or die "truncate: $!";
	return $path;
}

sub compressed
{
	my ($plain) = @_;
	gzip(\$plain, \my $bytes);
	return $bytes;
}

like(error_of(q{SELECT length(repeat('x', 500000000))}), qr/53200: out of memory/, 'the cap holds');

sql($node, q{
	CREATE TABLE t (id int, a text, b text);
	CREATE TABLE one (id int);
	CREATE TABLE nested (document jsonb, list int[]);
	CREATE TABLE lobs (id int, body bytea)});

# Records

my $unclosed = write_sparse('unclosed.csv', qq{1,x,y\n2,"two\nlines",y\n3,"two\nlines","never closed\n4,x,y\n}, $TEN_GB);
my $at_quote = qr/54000: the record is longer.*opens field 3 on this line.*unclosed.csv", line 5\b/s;
sql($node, "CREATE FOREIGN TABLE f (id int, a text, b text) SERVER haul_files OPTIONS (filename '$unclosed')");

like(error_of(q{SET pg_haul.max_record_size = '256MB';} . load('t', $unclosed, '', 'workers => 1')),
	$at_quote, 'at the usual limit, an unclosed quote in 10 GB is blamed on its line');
like(error_of(load('t', $unclosed, '', 'workers => 3', 'max_rejects => -1')), $at_quote, 'with helpers');
like(error_of('SET max_parallel_workers_per_gather = 0; SELECT count(*) FROM f'), $at_quote, 'in a query');
like(error_of('SET parallel_leader_participation = off; SELECT count(*) FROM f'),
	qr/$at_quote.*parallel worker/s, 'in a parallel query');
like(error_of("SELECT haul.describe('$unclosed')"), $at_quote, 'by describe');
like(error_of(load('t', write_file('short.csv', qq{1,x,y\n3,"two\nlines","never closed\n4,x,y\n}), '')),
	qr/field 3 is never closed.*opens 1 line below.*short.csv", line 2\b/s, 'and in a short file');

like(error_of(q{SELECT haul.load('t', program => 'yes | tr -d "\n"')}), qr/54000: the record is longer.*line ends/s,
	'a line with no end');
my $zeros = write_sparse('zeros', '', $TEN_GB);
like(error_of(load('one', $zeros, '"fields": "4"')), qr/54000: the record is longer/, 'in format fixed');
like(error_of(load('one', $zeros, '"fields": "4", "record_length": 2000000000')),
	qr/54000: the record is longer/, 'a stated length');
like(error_of(load('one', write_sparse('copy.bin', "PGCOPY\n\377\r\n" . pack('xNNnN', 0, 0, 1, 2**31 - 1), $TEN_GB),
			'"format": "binary"')),
	qr/22P04: field 1 has an impossible length/, 'a length in format binary');
like(error_of(load('one', write_sparse('hirdb.bin', pack('V', 2**31 - 1), $TEN_GB), '"format": "hirdb"')),
	qr/22P04: the record has an impossible length/, 'and in format hirdb');

# gzip

like(error_of(load('t', write_file('bomb.gz', compressed('x' x $MB) x ($TEN_GB / $MB)), '')),
	qr/54000: the record is longer/, 'gzip that would become a record of 10 GB');
is(sql($node, load('one', write_file('padded.gz', compressed('7' . ' ' x $MB . "\n") x 20), '"fields": "4"')),
	20, 'gzip that expands a thousandfold is loaded');

# Fields

my $widest = write_file('widest.csv', '7' . ',x' x 1663 . "\n");
my $listed = q{columns => ARRAY['id'] || array_fill(NULL::text, ARRAY[%d])};
is(sql($node, load('one', $widest, '', sprintf $listed, 1663)), 1, 'a record can have 1664 fields');
like(error_of(load('one', $widest, '', sprintf $listed, 1664)), qr/54011: a record cannot have more than 1664/,
	'and no more');

my $wide = write_file('wide.csv', 'x,' x (2 * $MB) . "x\n");
like(error_of(load('t', $wide, '"header": true')), qr/54011: a header cannot have more than 1664/, 'nor a header');
like(error_of(load('t', $wide, '')), qr/22P04: the record has 2097153 fields/, 'extra fields are only counted');
like(error_of("SELECT haul.describe('$wide')"), qr/54011: a table cannot have more than 1600/, 'describe');

# Nesting

my $deep = '[' x 1000 . ']' x 1000;
my $too_deep = '[' x $MB . ']' x $MB;
my $dimensions = '"' . '{' x 6 . 7 . '}' x 6 . '"';
is(sql($node, load('nested', write_file('deep.csv', "$deep,$dimensions\n"), '')), 1,
	'JSON can be 1000 deep, and an array 6');
like(error_of(load('nested', write_file('deep.csv', "$too_deep,\n"), '')), qr/54001: stack depth/, 'deeper JSON');
like(error_of(load('nested', write_file('deep.csv', ',' . '{' x $MB . '}' x $MB . "\n"), '')),
	qr/54000: number of array dimensions|54001: stack depth/, 'a deeper array');

like(error_of(qq{SELECT haul.create_job('j', '{"steps": $too_deep}')}), qr/54001: stack depth/, 'a deep job');
like(error_of(q{SELECT haul.create_job('j', '{"steps": [{"parallel": [{"parallel": [{"sql": "SELECT"}]}]}]}')}),
	qr/22023: .*"parallel"/, 'steps side by side do not nest');

my $changes = PostgreSQL::Test::Utils::tempdir();
append_to_file("$changes/1", qq({"op": "c", "table": "nested", "after": {"document": $_}}\n)) for $deep, $too_deep;
like(error_of(qq{
	SELECT haul.create_feed('feed', directory => '$changes');
	SELECT haul.start_feed('feed');
	SELECT haul.wait_feed('feed', '$PostgreSQL::Test::Utils::timeout_default s')}),
	qr/stack depth/, 'a deep change stops its feed');
is(sql($node, 'SELECT count(*) FROM nested'), 2, 'after the one that is 1000 deep');

my $described = write_file('described.csv', "1\n");
write_file('described.csv.haul-manifest', $too_deep);
like(error_of(load('one', $described, '')), qr/54001: stack depth/, 'a deep manifest');
write_sparse('described.csv.haul-manifest', '', $TEN_GB);
like(error_of(load('one', $described, '')), qr/54000: manifest .* is longer than 65536 kB/, 'a long manifest');

# Copybooks

sub describe { return "SELECT haul.describe('" . write_file('book.cpy', "01 R.\n$_[0]") . "')"; }

# Each returns a copybook with so many of something.
my @copybooks = (
	[ 'items', 10_000, sub { "05 FILLER PIC X.\n" x ($_[0] - 2) . '05 A PIC X.' } ],
	[ 'levels of OCCURS', 6, sub { join('', map { ($_ + 1) . " G OCCURS 2.\n" } 1 .. $_[0]) . '49 A PIC X.' } ],
	[ 'DEPENDING ON', 64, sub { "05 N PIC 9.\n" . "05 FILLER PIC X OCCURS 2 DEPENDING ON N.\n" x $_[0] } ],
	[ 'bytes in a name', 256, sub { "05\n" . 'A' x $_[0] . ' PIC X.' } ],
	[ 'bytes in a record', 8 * $MB, sub { "05 A PIC X OCCURS $_[0]." } ]);
for my $case (@copybooks)
{
	my ($what, $limit, $make) = @$case;
	like(sql($node, describe($make->($limit))), qr/CREATE TABLE/, "a copybook can have $limit $what");
	like(error_of(describe($make->($limit + 1))), qr/(54000|42622): /, 'and no more');
}
like(error_of(describe("05 N PIC 9.\n05 A PIC X OCCURS 2 DEPENDING ON N\n" . "OF R\n" x 500_000 . '.')),
	qr/54000: an item cannot be within more than 48 groups/, 'a name that is qualified again and again');
like(error_of("SELECT haul.describe('" . write_sparse('book.cpy', '', $TEN_GB) . "')"),
	qr/54000: copybook .* is longer than 4096 kB/, 'a long copybook');
like(error_of(load('one', $zeros, '"fields": "4", "record_condition": "' . 'a.' x 100_000 . 'a = 1"')),
	qr/42703: the file has no column/, 'a long name in a condition');

# LOB files

my ($folder) = write_sparse('largest', '', 8 * $MB) =~ m{(.*)/};
is(sql($node, load('lobs', write_file('lobs.csv', "1,largest\n"), qq{"lob_dir": "$folder"})), 1,
	'a LOB can be as long as a record');
like(error_of(load('lobs', write_file('lobs.csv', "1,zeros\n"), qq{"lob_dir": "$folder"})),
	qr/22000: LOB file .* is longer than 8192 kB/, 'and no longer');

unlike(slurp_file($node->logfile), qr/terminated by signal/, 'no process has crashed');

done_testing();
