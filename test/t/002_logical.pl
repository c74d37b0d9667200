#!/usr/bin/perl
#
# A subscriber gets every loaded row, and no rejected one.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query fingerprint);
use PostgreSQL::Test::Cluster;
use Test::More;

my $publisher =
  start_node('publisher', 'logical_decoding_work_mem = 64kB', allows_streaming => 'logical');
my $subscriber = start_node('subscriber', 'wal_retrieve_retry_interval = 100ms');

my @tables = qw(plain edited parted);
my $schema = q{
	CREATE TABLE plain (id int PRIMARY KEY CHECK (id % 100 <> 0), v text);
	CREATE TABLE edited (LIKE plain INCLUDING ALL);
	CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (5000);
	CREATE TABLE high PARTITION OF parted DEFAULT};
sql($_, $schema) for $publisher, $subscriber;

sql($publisher, q{
	CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT NEW); END';
	CREATE TRIGGER keep BEFORE INSERT ON edited FOR EACH ROW EXECUTE FUNCTION keep();
	CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)});
sql($subscriber,
	"CREATE SUBSCRIPTION everything CONNECTION '@{[ $publisher->connstr ]} dbname=postgres'
	 PUBLICATION everything WITH (streaming)");
$subscriber->wait_for_subscription_sync($publisher, 'everything');

# Large values come late, so that both ways of storing rows are used.
my $file = write_query($publisher, 'rows.csv', q{
	SELECT i, CASE WHEN i > 9000 AND i % 37 = 0
	               THEN (SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, 300) j)
	               WHEN i % 11 > 0 THEN repeat('v', i % 400) END
	FROM generate_series(1, 10000) i});

sub load
{
	my ($table, $source, $mode) = @_;
	return "SELECT rows_loaded FROM haul.load('$table', '$source', '$mode', 3, max_rejects => -1);";
}

sub subscriber_has
{
	my ($counts, $name) = @_;

	$publisher->wait_for_catchup('everything');
	my @published = map { fingerprint($publisher, $_) } @tables;
	is_deeply([ map { fingerprint($subscriber, $_) } @tables ], \@published, $name);
	is_deeply([ map { (split /\|/)[0] } @published ], $counts, 'with the expected counts');
	return;
}

sql($publisher, join '', map { load($_, $file, 'append') } @tables);
subscriber_has([ 9900, 9900, 9900 ], 'appended rows arrive, TOAST values included');
is(sql($subscriber, 'SELECT count(*) FROM haul.rejects'), 0, 'rejects stay where they were');

# Either of these would stop the subscriber, even if it were deleted at once.
sql($publisher, 'CREATE INDEX ON plain (length(v))');
my $again = write_file('again.csv', "1,again\n10001,new\n10001,again\n");
sql($publisher, join '', map { load($_, $again, 'append') } @tables);
sql($publisher,
	"SELECT haul.load('plain', '$again', max_rejects => 3, index_mode => 'suppress');
	 SELECT haul.load('plain', program => 'echo 10002,', index_mode => 'info-output');
	 SELECT haul.build_indexes('plain')");
subscriber_has([ 9902, 9901, 9901 ], 'no duplicate arrives, whatever the index mode');

my $few = write_file('few.csv', "1,a\n100,bad\n2,b\n6001,c\n");
sql($publisher,
		'BEGIN;' . load('plain', $few, 'replace') . 'SAVEPOINT s;'
	  . load('plain', $file, 'replace') . load('edited', $few, 'replace')
	  . 'ROLLBACK TO s;' . load('parted', $few, 'replace') . 'COMMIT');
subscriber_has([ 3, 9901, 3 ], 'so does a replace, and nothing that was rolled back');

sql($publisher, load('high', $file, 'replace'));
sql($publisher, load('low', write_file('one.csv', "7,z\n"), 'replace'));
subscriber_has([ 3, 9901, 4951 ], 'replacing one partition works through the root');

# Enough of them for several pages of short rows that point to them.
my $long = write_query($publisher, 'long.csv', q{
	SELECT i, string_agg(md5(i || '.' || j), '')
	FROM generate_series(1, 400) i, generate_series(1, 600) j GROUP BY i});
sql($publisher, "SELECT haul.load('plain', '$long', 'replace', max_rejects => -1, batch_pages => 600)");
subscriber_has([ 396, 9901, 4951 ], 'and so do many long values');

sql($publisher, q{ALTER PUBLICATION everything SET (publish = 'insert, truncate')});
my (undef, undef, $error) = $publisher->psql('postgres', load('low', $few, 'replace'));
like($error, qr/without its subscribers keeping the old rows/,
	'and is refused where deletes are not sent');

done_testing();
