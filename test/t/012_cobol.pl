#!/usr/bin/perl
#
# Files that GnuCOBOL programs write, against the values that they were given.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file fingerprint);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'GnuCOBOL is not installed' if !grep { -x "$_/cobc" } split /:/, $ENV{PATH};

my $RECORDS = 2000;
my $node = start_node('main', 'pg_haul.chunk_size = 4kB');

# Compiles and runs a program that writes a record for each I, with V as in the view
# "given".  Then compares a scan and a load of the file with a query of that view.
sub reads_back
{
	my ($name, %case) = @_;
	my $copybook = write_file("$name.cpy", "01 R.\n$case{items}\n");
	my $data = write_file("$name.dat", '');
	my $organization = $case{organization} // 'SEQUENTIAL';
	my $source = write_file("$name.cob", <<~"PROGRAM");
		IDENTIFICATION DIVISION. PROGRAM-ID. WRITER.
		ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION. FILE-CONTROL.
		SELECT OUT ASSIGN "$data" ORGANIZATION $organization.
		DATA DIVISION. FILE SECTION. FD OUT.
		COPY "$copybook".
		WORKING-STORAGE SECTION.
		01 I PIC S9(9). 01 J PIC 9. 01 K PIC 9. 01 V PIC S9(5)V99.
		PROCEDURE DIVISION.
		OPEN OUTPUT OUT
		PERFORM VARYING I FROM 1 BY 1 UNTIL I > $RECORDS
		COMPUTE V = (I - 1000) * 12.37
		$case{statements}
		WRITE R
		END-PERFORM
		CLOSE OUT
		STOP RUN.
		PROGRAM

	system_or_bail('cobc', '-x', '-free', @{ $case{flags} // [] }, '-o', "$data.exe", $source);
	system_or_bail("$data.exe");

	my $columns = $case{columns}
	  // sql($node, "SELECT haul.describe('$copybook', '{\"encoding\": \"LATIN1\"}')") =~ s/\A[^(]*\(|\)\z//gr;
	my $options = join ', ', "encoding 'LATIN1'", $case{options} // ();
	sql($node, qq{
		CREATE FOREIGN TABLE ${name}_file ($columns) SERVER haul_files
			OPTIONS (filename '$data', copybook '$copybook', $options);
		CREATE TABLE $name (LIKE ${name}_file);
		CREATE TABLE ${name}_wanted (LIKE $name);
		INSERT INTO ${name}_wanted $case{wanted};
		SELECT haul.load('$name', '$data', layout => '${name}_file', workers => 2)});

	my $wanted = fingerprint($node, "${name}_wanted");
	is(fingerprint($node, "${name}_file"), $wanted, "$name: scanned")
	  or diag sql($node, "TABLE ${name}_file EXCEPT TABLE ${name}_wanted LIMIT 5");
	is(fingerprint($node, $name), $wanted, "$name: loaded");
	return;
}

# One item for each of these clauses, all set to V.
sub same_value
{
	my (@clauses) = @_;
	return (
		items => join("\n", map { "05 N$_ PIC $clauses[$_]." } keys @clauses),
		statements => join("\n", map { "MOVE V TO N$_" } keys @clauses),
		wanted => 'SELECT ' . join(', ', ('v') x @clauses) . ' FROM given');
}

sql($node, "CREATE VIEW given AS SELECT i, (i - 1000) * 12.37 AS v FROM generate_series(1, $RECORDS) i");

my @zoned = map { "S9(5)V99 $_" } '', 'LEADING', 'LEADING SEPARATE', 'TRAILING SEPARATE', 'DISPLAY';
reads_back('zoned', same_value(@zoned));
reads_back('overpunched', same_value(@zoned), flags => ['-fsign=EBCDIC']);
reads_back('packed', same_value(map { "$_ COMP-3" } qw(S9(5)V99 S9(6)V99 S9(16)V99 S9(21)V9(10))));
reads_back('binaries', same_value(map { ("S9(5)V99 $_", "S9(12)V9(6) $_") } qw(COMP COMP-4 COMP-5 BINARY)));
reads_back('native', same_value('S9(5)V99 COMP', 'S9(9)V99 COMP-5'),
	flags => ['-fbinary-byteorder=native'],
	options => "byte_order '" . (pack('S', 1) eq "\1\0" ? 'little' : 'big') . "'");

my @edited = ('-9(5).99', '+Z(4)9.99', '---,--9.99', '+(6).++', '$$$,$$9.99CR', '**,***.**DB',
	'-9(5).99 BLANK WHEN ZERO', 'ZZ,ZZZ.ZZ-');
reads_back('edited', same_value(@edited));
reads_back('edited_lines', same_value(@edited),
	organization => 'LINE SEQUENTIAL', options => "record_format 'lines'");

my %sizes = (
	items => '05 A PIC 99 COMP. 05 B PIC S9(4) COMP. 05 C PIC 9(18) COMP. 05 D PIC 9(3)PP.
		05 E PIC VPP9(4). 05 F COMP-1. 05 G COMP-2.',
	statements => 'COMPUTE A = I / 25 COMPUTE B = 0 - I COMPUTE C = I * 400000000000001 COMPUTE D = I * 10
		COMPUTE E = I / 1000000 COMPUTE F = I / 8 COMPUTE G = I / -64',
	wanted => 'SELECT i / 25, -i, i * 400000000000001, i / 10 * 100, i / 1e6, i / 8.0, i / -64.0 FROM given');
reads_back('sizes', %sizes, options => "binary_size '1-2-4-8'");
reads_back('ibm_sizes', %sizes, flags => ['-fbinary-size=2-4-8']);

reads_back(
	'aligned',
	items => '05 A PIC X. 05 B PIC S9(4) COMP SYNC. 05 C PIC X. 05 D PIC S9(9) COMP SYNC. 05 E PIC X.',
	statements => 'MOVE "a" TO A C E MOVE I TO B D',
	wanted => q{SELECT 'a', i, 'a', i, 'a' FROM given});

reads_back(
	'tables',
	items => '05 G OCCURS 2. 10 A PIC X(3). 10 B PIC S9(5) COMP-3 OCCURS 2. 05 Z PIC 9(4).',
	statements => 'MOVE "x" TO A(1) MOVE "y,z" TO A(2) MOVE I TO Z
		PERFORM VARYING J FROM 1 BY 1 UNTIL J > 2 AFTER K FROM 1 BY 1 UNTIL K > 2
		COMPUTE B(J, K) = I * J - K END-PERFORM',
	wanted => q{SELECT ARRAY['x', 'y,z'], ARRAY[[i - 1, i - 2], [2 * i - 1, 2 * i - 2]], i FROM given});

# GnuCOBOL's record descriptor leaves itself out of the length.
my %varying = (
	items => '05 N PIC 9. 05 G OCCURS 0 TO 5 DEPENDING ON N. 10 A PIC 9(5). 10 B PIC X(4).',
	statements => 'COMPUTE N = FUNCTION MOD(I, 6)
		PERFORM VARYING J FROM 1 BY 1 UNTIL J > N COMPUTE A(J) = I + J MOVE "ab" TO B(J) END-PERFORM',
	wanted => q{SELECT i % 6, array(SELECT generate_series(i + 1, i + i % 6)), array_fill(text 'ab', ARRAY[i % 6])
		FROM given});
reads_back('varying_rdw', %varying, options => "record_format 'rdw', length_includes_itself 'false'");
reads_back('varying_lines', %varying, organization => 'LINE SEQUENTIAL', options => "record_format 'lines'");

reads_back(
	'kinds',
	items => '05 KIND PIC 9 COMP-3. 05 PAID. 10 AMOUNT PIC S9(5)V99 COMP-3. 10 FILLER PIC X(4).
		05 MEMO REDEFINES PAID PIC X(8).',
	statements => 'COMPUTE KIND = FUNCTION MOD(I, 3) MOVE "a note" TO MEMO IF KIND = 1 MOVE V TO AMOUNT END-IF',
	columns => q{amount numeric OPTIONS (condition 'kind = 1'), memo text OPTIONS (condition 'kind = 2')},
	options => q{record_condition 'kind <> 0'},
	wanted => q{SELECT CASE i % 3 WHEN 1 THEN v END, CASE i % 3 WHEN 2 THEN 'a note' END FROM given WHERE i % 3 > 0});

done_testing();
