#!/usr/bin/perl
#
# The mainframe, fixed-width and CSV samples against their published answers, both
# through a foreign table and loaded.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql fingerprint);
use Test::More;

my $samples = $ENV{PG_HAUL_SAMPLES} // '';
plan skip_all => 'PG_HAUL_SAMPLES does not name the sample files'
  if !-r "$samples/mainframe/numeric-types.dat";

my $node = start_node('main', 'pg_haul.chunk_size = 4kB');

# Makes the foreign table NAME_file, and the table NAME by loading the same file.
sub read_both_ways
{
	my ($name, $file, $columns, $options) = @_;

	sql($node, qq{
		CREATE FOREIGN TABLE ${name}_file ($columns) SERVER haul_files
			OPTIONS (filename '$samples/$file', $options);
		CREATE TABLE $name (LIKE ${name}_file);
		SELECT haul.load('$name', '$samples/$file', layout => '${name}_file', workers => 2)});
	is(fingerprint($node, $name), fingerprint($node, "${name}_file"), "$name: a load and a scan agree");
	return;
}

sub described_columns
{
	my ($file, $options) = @_;
	return sql($node, "SELECT haul.describe('$samples/$file', '$options')") =~ s/\A[^(]*\(|\)\z//gr;
}

sub read_mainframe
{
	my ($name, $sample, $columns, $options) = @_;

	read_both_ways($name, "mainframe/$sample.dat", $columns,
		"copybook '$samples/mainframe/$sample.cpy', $options");
	sql($node, qq{
		CREATE TABLE ${name}_expected (n int GENERATED ALWAYS AS IDENTITY, j jsonb);
		COPY ${name}_expected (j) FROM '$samples/mainframe/$sample.expected.jsonl'
			(FORMAT csv, DELIMITER E'\\x01', QUOTE E'\\x02')});
	return;
}

read_mainframe('numbers', 'numeric-types',
	described_columns('mainframe/numeric-types.cpy', '{"float_format": "ieee"}'), q{float_format 'ieee'});
is( sql($node, q{
		SELECT count(*), string_agg(DISTINCT key, ' ') FILTER (WHERE NOT coalesce(
			CASE key WHEN 'FLOAT_01' THEN value::real = float_01
			         WHEN 'DOUBLE_01' THEN value::float8 = double_01
			         ELSE value = ours -> lower(key) END, false))
		FROM (SELECT id, float_01, double_01, to_jsonb(t) AS ours FROM numbers t OFFSET 0) t
		JOIN numbers_expected ON n = id, jsonb_each(j)}),
	'19500|', 'all 195 fields of 100 records');

# The last column is a packed number's bytes, which are no text.
read_mainframe('accounts', 'occurs-depending',
	described_columns('mainframe/occurs-depending.cpy', '{}') =~ s/(_str|_x) text/$1 bytea/gr,
	q{record_format 'fixed'});
is( sql($node, q{
		SELECT count(*), sum(cardinality(account_number))
		FROM accounts a JOIN accounts_expected ON n = id
		WHERE j->'ID' = to_jsonb(id)
		  AND j#>>'{COMPANY,SHORT_NAME}' = short_name
		  AND j#>'{COMPANY,COMPANY_ID_NUM}' = to_jsonb(company_id_num)
		  AND encode(company_id_str, 'hex') = lpad(company_id_num::text, 5, '0') || 'f'
		  AND j#>>'{METADATA,CLIENTID}' = clientid
		  AND j#>>'{METADATA,REGISTRATION_NUM}' = registration_num
		  AND j#>'{METADATA,NUMBER_OF_ACCTS}' = to_jsonb(number_of_accts)
		  AND jsonb_path_query_array(j, 'strict $.**.ACCOUNT_NUMBER') = to_jsonb(account_number)
		  AND jsonb_path_query_array(j, 'strict $.**.ACCOUNT_TYPE_N') = to_jsonb(account_type_n)
		  AND cardinality(account_type_x) = number_of_accts}),
	'10|17', 'OCCURS DEPENDING ON, with blanks in the slots that are not in use');

my $company = q{segment_id = ''C''};
my $contact = q{segment_id = ''P''};
read_mainframe(
	'segments', 'rdw-segments', qq{
		segment_id text, company_id text,
		company_name text OPTIONS (condition '$company'),
		address text OPTIONS (condition '$company'),
		taxpayer_type text OPTIONS (condition '$company'),
		taxpayer_str text OPTIONS (condition '$company AND taxpayer_type = ''A'''),
		taxpayer_num bigint OPTIONS (condition '$company AND taxpayer_type = ''N'''),
		phone_number text OPTIONS (condition '$contact'),
		contact_person text OPTIONS (condition '$contact')},
	q{record_format 'rdw', length_includes_itself 'false'});
is( sql($node, q{
		SELECT count(company_name), count(taxpayer_str), count(taxpayer_num), count(phone_number),
		       count(DISTINCT company_id), sum(taxpayer_num) FROM segments}),
	'316|150|166|684|316|8936196129', 'two kinds of record');

sql($node, q{ALTER FOREIGN TABLE segments_file ADD n bigint OPTIONS (metadata 'record_number')});
is( sql($node, q{
		SELECT count(*), count(*) FILTER (WHERE value #>> '{}' = j #>> path)
		FROM segments_file s JOIN segments_expected USING (n), jsonb_each(jsonb_strip_nulls(to_jsonb(s) - 'n')),
		     string_to_array(upper(CASE WHEN key LIKE '%_id' THEN ''
		                                WHEN key LIKE 'taxpayer%' THEN 'static_details.taxpayer.'
		                                WHEN segment_id = 'C' THEN 'static_details.'
		                                ELSE 'contacts.' END || key), '.') path}),
	sql($node, q{
		SELECT count, count
		FROM (SELECT sum(CASE j->>'SEGMENT_ID' WHEN 'C' THEN 6 ELSE 4 END) FROM segments_expected) e (count)}),
	'every field of the records whose answers are published');

is( sql($node, qq{
		CREATE TABLE contacts (company_id bigint, contact_person text);
		SELECT rows_loaded FROM haul.load('contacts', '$samples/mainframe/rdw-segments.dat', options =>
			'{"copybook": "$samples/mainframe/rdw-segments.cpy", "record_format": "rdw",
			  "length_includes_itself": false, "record_condition": "$contact"}')}),
	'684', 'one kind of record');

read_both_ways(
	'earth', 'fixed-width/finals2000A-tail.txt',
	'year int, month int, day int, mjd numeric, flag text, x numeric, ut1 numeric, lod numeric, b_x numeric',
	q{fields '2, 2, 2, 8-15, 17-17, 19-27, 59-68, 80-86, 135-144'});
is( sql($node, q{
		SELECT count(*), min(make_date(2000 + year, month, day)), sum(mjd), count(*) FILTER (WHERE flag = 'I'),
		       count(flag), count(ut1), sum(ut1), sum(x), count(lod), count(b_x)
		FROM earth WHERE make_date(2000 + year, month, day) = date '1858-11-17' + mjd::int}),
	'2000|2022-04-20|121377000.00|1577|1950|1950|-7.8446363|286.758119|1576|1534', 'fixed-width text');

my $columns = described_columns('csv/cofog-multiline.csv', '{}');
is($columns =~ s/\s+/ /gr, ' code text, description text, explanatorynote text, change_date text ',
	'codes such as 01 are described as text');
read_both_ways('cofog', 'csv/cofog-multiline.csv', $columns, q{format 'csv'});
is( sql($node, q{SELECT count(DISTINCT code), sum(length(explanatorynote)), max(length(explanatorynote)) FROM cofog}),
	'188|81085|1825', 'fields of several lines');

read_both_ways(
	'election', 'csv/btw2021-results.csv',
	described_columns('csv/btw2021-results.csv', '{}'), q{format 'csv'});
is( sql($node, q{
		SELECT count(*), sum(anzahl), count(*) - count(anzahl), sum(prozent),
		       pg_typeof(min(wahltag)), pg_typeof(min(gebietsnummer)) FROM election}),
	'1000|589097264|176|8085.309190|date|text', 'a title, semicolons and decimal commas');

is( sql($node, qq{
		TRUNCATE election, cofog;
		SELECT rows_loaded FROM haul.load('election', '$samples/csv/btw2021-results.csv');
		SELECT rows_loaded FROM haul.load('cofog', '$samples/csv/cofog-multiline.csv');
		SELECT sum(anzahl), sum(prozent), count(*) - count(prozent), max(wahltag) FROM election;
		SELECT sum(length(explanatorynote)), count(*) FILTER (WHERE explanatorynote = '') FROM cofog}),
	"1000\n188\n589097264|8085.309190|193|2021-09-26\n81085|55", 'both load with no options');

done_testing();
