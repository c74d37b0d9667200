#!/usr/bin/perl
#
# Real files, against COPY or their published answers.  Missing ones are skipped.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql fingerprint);
use Test::More;

my $node = start_node('main');

sub loads_like_copy
{
	my ($pattern, $columns, $copy_options, $arguments) = @_;
	my @files = glob $pattern;

  SKIP:
	{
		skip "$pattern is not installed", 2 if !grep { -r } @files;

		sql($node, qq{
			DROP TABLE IF EXISTS ours, theirs;
			CREATE TABLE ours ($columns);
			CREATE TABLE theirs (LIKE ours);
			SELECT haul.load('ours', '$pattern', workers => 3, $arguments);}
			  . join '', map { "COPY theirs FROM '$_' (FORMAT csv, $copy_options);" } @files);
		cmp_ok(sql($node, 'SELECT count(*) FROM ours'), '>', 10_000, "$pattern loads");
		is(fingerprint($node, 'ours'), fingerprint($node, 'theirs'), 'with the rows that COPY gives');
	}
	return;
}

loads_like_copy('/usr/share/ieee-data/*.csv',
	'registry char(4), assignment varchar(9), organization_name text, organization_address text',
	'HEADER', q{options => '{}'});
loads_like_copy('/usr/share/unicode/UnicodeData.txt',
	'code text, name text, category char(2), combining smallint, bidi text, decomposition text,
	 decimal_digit int, digit int, number text, mirrored boolean, old_name text, comment text,
	 upper text, lower text, title text',
	q{DELIMITER ';'}, q{options => '{"delimiter": ";"}'});
loads_like_copy('/usr/share/mecab/dic/ipadic/*.csv',
	'surface text, left_id int, right_id int, cost smallint, ' . join(', ', map { "f$_ text" } 1 .. 9),
	q{ENCODING 'EUC_JP'}, q{options => '{"encoding": "EUC_JP"}'});

my $samples = ($ENV{PG_HAUL_SAMPLES} // '') . '/csv';
SKIP:
{
	skip 'PG_HAUL_SAMPLES does not name the sample files', 2 if !-r "$samples/cofog-multiline.csv";

	sql($node, qq{
		CREATE TABLE cofog (code text PRIMARY KEY, description text, explanatory_note text, change_date date);
		SELECT haul.load('cofog', '$samples/cofog-multiline.csv', options => '{"force_null": ["change_date"]}')});
	is( sql($node, q{SELECT count(*), sum(length(explanatory_note)), count(*) FILTER (WHERE explanatory_note = ''),
		                    count(change_date) FROM cofog}),
		'188|81085|55|0', 'quoted CRLF in a file of LF lines');

	sql($node, qq{
		CREATE TABLE election (wahlart text, wahltag date, gebietsart text, gebietsnummer text,
			gebietsname text, ueggebietsart text, ueggebietsnummer text, gruppenart text, gruppenname text,
			gruppenreihenfolge int, stimme int, anzahl bigint, prozent text, vorpanzahl bigint,
			vorpprozent text, diffprozent text, diffprozentpkt text, bemerkung text);
		SET DateStyle = German;
		SELECT haul.load('election', '$samples/btw2021-results.csv', options => '{"skip": 9, "delimiter": ";"}')});
	is(sql($node, 'SELECT count(*), sum(anzahl), count(*) - count(anzahl), max(wahltag) FROM election'),
		'1000|589097264|176|2021-09-26', 'a byte order mark, a title and semicolons');
}

done_testing();
