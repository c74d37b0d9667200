#!/usr/bin/perl
#
# A session that loads again and again keeps no memory, descriptor or shared segment.
# PG_HAUL_LEAK_ROUNDS sets how often each statement is repeated.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file);
use IO::Compress::Gzip qw(gzip);
use Test::More;

plan skip_all => 'needs /proc' if !-r '/proc/self/maps';

my $rounds = $ENV{PG_HAUL_LEAK_ROUNDS} // 50;

# What autovacuum invalidates would come and go in the session's caches.
my $node = start_node('main', "autovacuum = off\npg_haul.min_parallel_input = 4MB\nlog_min_messages = fatal");

my $rows = "1,a\n2,b\n3,c\n";
gzip(\$rows, \my $compressed);
my ($folder) = write_file('good.csv', $rows) =~ m{(.*)/};
write_file('bad.csv', "1,a\nx,b\n3,c\n");
write_file('good.gz', $compressed);
write_file('cut.gz', substr $compressed, 0, -4);
write_file('wide.csv', pack 'v*', 0xFEFF, unpack 'C*', $rows);
write_file('book.cpy', '01 R. 05 ID PIC 9 COMP-3. 05 V PIC X.');
write_file('book.dat', "\x1c\x81\x2c\x82");
write_file('lobs.csv', "1,good.csv\n2,absent\n");

sql($node, qq{
	CREATE TABLE t (id int, v text);
	CREATE TABLE keyed (id int PRIMARY KEY, v text);
	CREATE TABLE lobs (id int, body bytea);
	CREATE TABLE parted (id int, v text) PARTITION BY HASH (id);
	CREATE TABLE part0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE part1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE INDEX ON parted (v);
	CREATE VIEW seen AS TABLE t;
	CREATE VIEW checked AS TABLE t WITH CHECK OPTION;
	CREATE TABLE source AS VALUES (1, 'a'), (2, 'é');
	SELECT haul.extract('source', '$folder/kept.csv.gz', parts => 2);
	CREATE FOREIGN TABLE kept (id int, v text) SERVER haul_files OPTIONS (filename '$folder/kept.*.csv.gz');
	CREATE FOREIGN TABLE bad (id int, v text) SERVER haul_files OPTIONS (filename '$folder/bad.csv')});

sql($node, q{
	CREATE VIEW held AS
	SELECT (SELECT sum(used_bytes) FROM pg_backend_memory_contexts) AS context_bytes,
	       (SELECT count(*) FROM pg_backend_memory_contexts) AS contexts,
	       substring(pg_read_file('/proc/self/status') FROM 'RssAnon:\s*(\d+)')::bigint * 1024 AS resident_bytes,
	       (SELECT count(*) FROM pg_ls_dir('/proc/self/fd')) AS descriptors,
	       regexp_count(pg_read_file('/proc/self/maps'), '/PostgreSQL\.') AS segments});

# It is an error if there are none.
my $with_helpers = 'SET LOCAL pg_haul.min_parallel_input = 0; SELECT 1 / (workers - 1) FROM';
my $extract = "haul.extract('source', if_exists => 'overwrite', destination =>";

# A name, a statement, and the error that it must end in, if any.
my @cases = (
	[ 'a load', "SELECT haul.load('t', '$folder/good.csv')" ],
	[ 'a failed load', "SELECT haul.load('t', '$folder/bad.csv')", 'invalid input syntax' ],
	[ 'rejects', "SELECT haul.load('t', '$folder/bad.csv', max_rejects => 1, reject_file => '$folder/rejected')" ],
	[ 'gzip', "SELECT haul.load('t', '$folder/good.gz')" ],
	[ 'damaged gzip', "SELECT haul.load('t', '$folder/cut.gz')", 'could not decompress' ],
	[ 'iconv', qq{SELECT haul.load('t', '$folder/wide.csv', options => '{"encoding": "UTF-16"}')} ],
	[ 'a copybook', qq{SELECT haul.load('t', '$folder/book.dat', options => '{"copybook": "$folder/book.cpy"}')} ],
	[ 'LOB files', qq{SELECT haul.load('lobs', '$folder/lobs.csv', options => '{"lob_dir": "$folder"}')},
		'could not open LOB file' ],
	[ 'a program', "SELECT haul.load('t', program => 'echo 1,a')" ],
	[ 'partitions', "SELECT haul.load('parted', '$folder/good.csv', order_by => 'v', filter => 'id::int > 1')" ],
	[ 'a view', "SELECT haul.load('seen', '$folder/good.csv')" ],
	[ 'a statement', "SELECT haul.load('checked', '$folder/good.csv')" ],
	[ 'replace', "SELECT haul.load('keyed', '$folder/good.csv', 'replace')" ],
	[ 'a duplicate key', "SELECT haul.load('keyed', '$folder/good.csv')", 'duplicate key' ],
	[ 'upsert', "SELECT haul.load('keyed', '$folder/good.csv', 'upsert')" ],
	[ 'update', qq{SELECT haul.load('keyed', '$folder/good.csv', 'update', map => '{"v": "upper(source.v)"}')} ],
	[ 'delete', "SELECT haul.load('keyed', '$folder/good.csv', 'delete', max_rejects => -1)" ],
	[ 'a load with helpers', "$with_helpers haul.load('t', '$folder/good.csv', workers => 2)" ],
	[ 'a failure with helpers', "$with_helpers haul.load('t', '$folder/bad.csv', workers => 2)", 'invalid input syntax' ],
	[ 'an extract', qq{SELECT $extract '$folder/out.gz', options => '{"encoding": "IBM037"}')} ],
	[ 'a failed extract', qq{SELECT $extract '$folder/out.gz', options => '{"encoding": "SJIS"}')}, 'no equivalent' ],
	[ 'an extract with helpers', "$with_helpers $extract '$folder/out.gz', workers => 2)" ],
	[ 'a transfer', "SELECT haul.transfer('t', 'TABLE source')" ],
	[ 'a scan', 'SELECT * FROM kept LIMIT 1' ],
	[ 'a failed scan', 'SELECT * FROM bad', 'invalid input syntax' ],
	[ 'describe', "SELECT haul.describe('$folder/good.csv')" ]);

# The first stretch fills the caches.  A leak shows in both of the others.
my $script = "SET client_min_messages = error;\n\\o /dev/null\n";
for my $case (@cases)
{
	my $statement = "$case->[1];\n" =~ s/; /\\; /r;
	$script .= $statement x $_ . "TABLE held \\gset\n\\echo :context_bytes :contexts :resident_bytes :descriptors :segments\n"
	  for 10, $rounds / 2, $rounds / 2;
	$script .= "\\warn ---\n";
}

my (undef, $output, $errors) = $node->psql('postgres', $script, on_error_stop => 0);
my @samples = map { [split] } split /\n/, $output;
my @errors = split /^---$/m, $errors;

# In each round.  malloc() takes memory from the system in steps.
my @measures = (
	[ 'bytes in memory contexts', 8 ],
	[ 'memory contexts', 0.5 ],
	[ 'resident bytes', 2 * 1024 * 1024 / $rounds ],
	[ 'descriptors', 0.5 ],
	[ 'shared segments', 0.5 ]);

for my $case (@cases)
{
	my ($name, undef, $error) = @$case;
	my ($first, $middle, $end) = splice @samples, 0, 3;
	my @failures = (shift(@errors) // '') =~ /ERROR: +(.*)/g;
	my @faults = grep { !defined $error || !/$error/ } @failures;

	push @faults, 'it did not always fail' if defined $error && @failures != 10 + $rounds;
	for my $i (0 .. $#measures)
	{
		my @growth = map { $_ / ($rounds / 2) } $middle->[$i] - $first->[$i], $end->[$i] - $middle->[$i];
		push @faults, "$measures[$i][0] grow by @growth each time" if !grep { $_ < $measures[$i][1] } @growth;
	}
	note "$name: @$first, then @$end";
	is($faults[0], undef, "$name keeps nothing");
}

done_testing();
