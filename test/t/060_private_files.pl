#!/usr/bin/perl
# Files in the data directory that are damaged, though their checksums fit.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $input = write_file('rows.csv', "1\n2\n3\n");

# Before its last step, which inverts it.
sub crc32c
{
	my ($bytes) = @_;
	my $crc = 0xffffffff;
	for my $byte (unpack 'C*', $bytes)
	{
		$crc ^= $byte;
		$crc = $crc >> 1 ^ ($crc & 1) * 0x82f63b78 for 1 .. 8;
	}
	return $crc;
}

sub replace_file
{
	my ($path, $bytes) = @_;
	unlink $path;
	append_to_file($path, $bytes);
	return;
}

sql($node, "CREATE TABLE t (id int); CREATE INDEX ON t (id);
	SELECT haul.load('t', '$input', index_mode => 'info-output')");

my ($information) = glob $node->data_dir . '/pg_haul/*';
my $body = substr slurp_file($information), 0, -4;

# The file ends with a key of 16 bytes, whose header is an address and then flags and a size.
sub build_with_header
{
	my @header = @_;
	my $changed = $body;

	substr $changed, -16, 8, pack 'S4', @header;
	replace_file($information, $changed . pack 'L', crc32c($changed) ^ 0xffffffff);
	return join '', ($node->psql('postgres', "BEGIN; SELECT source FROM haul.build_indexes('t')"))[ 1, 2 ];
}

is(build_with_header(0, 0, 3, 16), 'file', 'the key as it was');
like(build_with_header(0, 0, 3, 0), qr/holds a malformed key/, 'a key of no size');
like(build_with_header(0, 16, 0x2000 | 999, 0x2000 | 16), qr/holds a malformed key/,
	'more addresses than the key has room for');
is(build_with_header(0xfff0, 0, 3, 16), 'file', 'a block beyond the table is passed over');

sql($node, "SELECT haul.build_indexes('t'); DROP TABLE t; CREATE TABLE t (id text); CREATE INDEX ON t (id);
	SELECT haul.load('t', '$input', index_mode => 'info-output')");
($information) = glob $node->data_dir . '/pg_haul/*';
$body = substr slurp_file($information), 0, -4;

is(build_with_header(0, 0, 3, 0x4000 | 16), 'file', 'a string as it was');
substr $body, -8, 1, "\x7f";
like(build_with_header(0, 0, 3, 0x4000 | 16), qr/holds a malformed key/, 'a string that is longer than its key');

sql($node, "BEGIN; SELECT haul.load('t', '$input'); ROLLBACK");

my $run = sql($node, 'SELECT max(run_id) FROM haul.runs');
my ($record) = glob $node->data_dir . "/pg_haul_runs/*_$run";
my $size = unpack 'L', slurp_file($record);
my ($numbers, $strings) = unpack "x8 a$size x8 a*", slurp_file($record);

sub count_with_parts
{
	my @parts = @_;
	replace_file($record, join '', map { pack('L2', length, crc32c($_)) . $_ } @parts);
	return sql($node, "SELECT count(*) FROM haul.runs WHERE run_id = $run");
}

is(count_with_parts($numbers, $strings), 1, 'the run as it was');
is(count_with_parts($numbers, "\x7f" x 16), 0, 'strings with no end');
is(count_with_parts(substr($numbers, 0, 4) . "\x7f" x ($size - 4), $strings), 0, 'a status that is none');

done_testing();
