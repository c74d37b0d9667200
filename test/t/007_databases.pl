#!/usr/bin/perl
#
# Databases in other encodings, and a dump and restore.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');

my %cases = (
	LATIN1 => [ 'UTF8', "\xc3\xa9", 'e920' ],
	EUC_JP => [ 'SJIS', "\x95\x5c", 'c9bd20' ],
	SQL_ASCII => [ 'LATIN1', "\xe9", 'e920' ]);
for my $database (sort keys %cases)
{
	my ($encoding, $character, $stored) = @{ $cases{$database} };
	my $file = write_file('in.txt', "$character\t\"\\\\u0041\"\n" x 3);

	sql($node, qq{CREATE DATABASE "$database" ENCODING '$database' TEMPLATE template0});
	is( $node->safe_psql($database, qq{
			CREATE EXTENSION pg_haul;
			CREATE TABLE t (v char(2), j jsonb);
			SELECT rows_loaded FROM haul.load('t', '$file', workers => 2,
			                                  options => '{"format": "text", "encoding": "$encoding"}');
			SELECT DISTINCT encode(convert_to(format('%s', v), '$database'), 'hex'), j FROM t}),
		"3\n$stored|\"A\"", "$encoding loads into a database in $database");
}

my $file = write_file('in.csv', "\xe6\x9d\xb1,1\n\xc3\xa9,\"\"\"\\u6771\"\"\"\n\xc3\xa9,\"\"\"\\u00e9\"\"\"\n");
is( $node->safe_psql('LATIN1', qq{
		SELECT rows_loaded FROM haul.load('t', '$file', max_rejects => 2, options => '{"encoding": "UTF8"}');
		SELECT line, sqlstate FROM haul.rejects ORDER BY line}),
	"1\n1|22P05\n2|22P05", 'characters that the database cannot hold are rejects');

my $dump = write_file('dump.sql', '');
$node->command_ok([ 'pg_dump', '-f', $dump, 'LATIN1' ], 'pg_dump works');
sql($node, q{CREATE DATABASE restored ENCODING 'LATIN1' TEMPLATE template0});
$node->command_ok([ 'psql', '-X', '-v', 'ON_ERROR_STOP=1', '-f', $dump, 'restored' ], 'and so does its restore');
is($node->safe_psql('restored', 'TABLE haul.rejects'), $node->safe_psql('LATIN1', 'TABLE haul.rejects'),
	'rejects are restored');
is($node->safe_psql('restored', q{SELECT run_id FROM haul.load('t', program => 'true')}),
	3, 'and run IDs go on from where they were');

done_testing();
