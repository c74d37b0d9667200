#!/usr/bin/perl
#
# Messages that the tests' broker would not pass on as they were sent.
use strict;
use warnings FATAL => 'all';

use HaulServer qw(start_server python_has $PYTHON);
use HaulTest qw(start_node sql finish_statement create_job start_job);
use JSON::PP;
use PostgreSQL::Test::Cluster;
use Test::More;

plan skip_all => 'no Python binding of Qpid Proton is installed' if !python_has('proton');

my $node = start_node('main');
my $port = PostgreSQL::Test::Cluster::get_free_port();

start_server($port, $PYTHON, 'test/lib/serve_bytes.py', $port);
sql(
	$node, qq{
	CREATE TABLE t (n int);
	CREATE SERVER broker FOREIGN DATA WRAPPER haul_amqp OPTIONS (host '127.0.0.1', port '$port', virtual_host 'x');
	CREATE USER MAPPING FOR CURRENT_USER SERVER broker});

# Returns what the job printed, and then the rows.
sub receive
{
	my ($broker, $digits) = @_;
	my %step = (target => 't', broker => 'broker', queue => "x$digits", require_id => JSON::PP::false);

	sql($node, "TRUNCATE t; ALTER SERVER broker OPTIONS (SET virtual_host '$broker')");
	create_job($node, 'q', { trickle => { %step, commit_interval => '20ms', stop_when_idle => '300ms' } });
	return finish_statement(start_job($node, 'q')) . 'rows: ' . sql($node, 'SELECT sum(n) FROM t');
}

my ($one, $two) = map { "005375a0013$_" } 1, 2;
my $joined = receive('RabbitMQ/4.0.5', $one . $two);

plan skip_all => 'pg_haul is built without Qpid Proton' if $joined =~ /this build of pg_haul/;
like($joined, qr/rows: 12$/, 'bytes may come in several sections');
like(receive('RabbitMQ/3.10.8', $one . $two), qr/several data sections.*rows: $/s, 'unless the broker reverses them');
like(receive('Other/1', ''), qr/is malformed/, 'a message of no bytes');
like(receive('Other/1', $_), qr/is malformed/, "a message that ends early: $_") for qw(00 0053 005375b0ffffffff);
like(receive('Other/1', '005377(c00101)65000'), qr/holds neither text nor bytes/, 'lists within lists');
like(receive('Other/1', $one . '005374(c10101)65000'), qr/is malformed.*rows: $/s, 'also where nothing is wanted');
like(receive('Other/1', $one . '005379a00132'), qr/is malformed/, 'a section of no known kind');
like(receive('Other/1', '00a311' . unpack('H*', 'amqp:amqp-value:*') . 'b10000000137'),
	qr/rows: 7$/, 'a section may be marked by its name');

# Ids are stored, so their spelling must last.
my %spellings = (
	'44' => '#0',
	'5307' => '#7',
	'80ffffffffffffffff' => '#18446744073709551615',
	'7100000100' => '#256',
	'54ff' => 'with no id',
	'98' . 'ab' x 16 => '#uuid:' . 'ab' x 16,
	'a00141' => '#binary:41',
	'a10141' => 'A',
	'a1022337' => '#text:2337',
	'a100' => 'with no id');
for my $id (sort keys %spellings)
{
	like(
		receive('Other/1', sprintf '005373d0%08x00000001%s00537645', 4 + length($id) / 2, $id),
		qr/message \Q$spellings{$id}\E holds neither/, "the id $id");
}

done_testing();
