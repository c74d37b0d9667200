#!/usr/bin/perl
#
# Remote files, through curl and an FTP server.
use strict;
use warnings FATAL => 'all';

use HaulServer qw(start_server python_has $PYTHON);
use HaulTest qw(start_node sql fingerprint create_job);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'pyftpdlib is not installed' if !python_has('pyftpdlib');

my $node = start_node('main');
my $served = PostgreSQL::Test::Utils::tempdir();
my $netrc = PostgreSQL::Test::Utils::tempdir() . '/netrc';
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $curl = "curl --silent --show-error --noproxy 127.0.0.1 --netrc-file $netrc";
my $url = "ftp://127.0.0.1:$port";

append_to_file($netrc, "machine 127.0.0.1 login tester password secret\n");
start_server($port, $PYTHON, qw(-m pyftpdlib --interface 127.0.0.1 --write --username tester --password secret),
	'--port', $port, '--directory', $served);
sql(
	$node, qq{
	CREATE TABLE original AS SELECT i AS n, md5(i::text) AS label FROM generate_series(1, 50000) i;
	CREATE TABLE t (LIKE original);
	COPY original TO PROGRAM 'gzip > $served/orders-7.csv.gz' (FORMAT csv, HEADER)});
my $expected = fingerprint($node, 'original');

sql($node, "SELECT haul.load('t', program => '$curl $url/orders-7.csv.gz')");
is(fingerprint($node, 't'), $expected, 'a compressed file is loaded');

like(($node->psql('postgres', "SELECT haul.load('t', program => '$curl $url/absent.csv', mode => 'replace', min_rows => 0)"))[2],
	qr/program .* failed/, 'one that is not there fails the load');
is(fingerprint($node, 't'), $expected, 'which changes nothing');

# The first run meets the constraint, and the second passes over what that has committed.
sql($node, 'TRUNCATE t; ALTER TABLE t ADD CONSTRAINT halfway CHECK (n <> 25001)');
create_job(
	$node, 'ftp',
	{ load => { target => 't', program => "$curl $url/orders-\${day}.csv.gz", commit_every => 10_000 } },
	{ extract => { source => 't', program => "$curl --upload-file - $url/back-\${day}.csv" } });
$node->psql('postgres', q{CALL haul.run_job('ftp', '{"day": 7}')});
is(sql($node, 'SELECT count(*) FROM t'), 20_000, 'a job commits as it goes');
sql($node, q{ALTER TABLE t DROP CONSTRAINT halfway; CALL haul.run_job('ftp', '{"day": 7}')});
is(fingerprint($node, 't'), $expected, 'and goes on');

sql($node, "SELECT haul.load('t', '$served/back-7.csv', mode => 'replace')");
is(fingerprint($node, 't'), $expected, 'an extract is uploaded');

done_testing();
