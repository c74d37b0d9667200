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

done_testing();
