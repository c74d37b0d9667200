#!/usr/bin/perl
#
# A trickle from a broker loads each message once, whichever of the two is killed.
use strict;
use warnings FATAL => 'all';

use HaulBroker;
use HaulServer qw(python_has $PYTHON);
use HaulTest qw(start_node sql fingerprint finish_statement wait_until create_job start_job stop_job);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $broker = HaulBroker->find;

plan skip_all => 'no broker or no Python binding of Qpid Proton is installed'
  if !$broker || !python_has('proton');
srand($ENV{PG_HAUL_SEED} // 1);

my $node = start_node('main', 'synchronous_commit = off');
my ($home, $port, $tls_port, $queue) = @{$broker}{qw(home port tls_port queue)};

sql(
	$node, qq{
	CREATE TABLE t (n int, label text);
	CREATE SERVER broker FOREIGN DATA WRAPPER haul_amqp OPTIONS (host '127.0.0.1', port '$port');
	CREATE USER MAPPING FOR CURRENT_USER SERVER broker OPTIONS (user 'tester', password 'secret')});

sub define
{
	my (%settings) = @_;
	return create_job($node, 'q',
		{ trickle => { target => 't', broker => 'broker', queue => $queue, commit_interval => '20ms', %settings } });
}

# Runs it until it is idle, and returns what that printed.
sub drain
{
	my (%settings) = @_;
	define(stop_when_idle => '300ms', %settings);
	return finish_statement(start_job($node, 'q'));
}

sub send_messages
{
	my (@messages) = @_;
	my $lines = join '', map { encode_json($_) . "\n" } @messages;
	IPC::Run::run([ $PYTHON, 'test/lib/send_messages.py', "amqp://tester:secret\@127.0.0.1:$port", $queue ],
		'<', \$lines)
	  or die 'could not send';
	return;
}

sub take_rows
{
	return sql($node, q{WITH r AS (DELETE FROM t RETURNING *) SELECT string_agg(n || label, ' ' ORDER BY n) FROM r});
}

my $refusal = drain();
plan skip_all => 'pg_haul is built without Qpid Proton' if $refusal =~ /this build of pg_haul/;
like($refusal, qr/could not receive from .* Connection refused/, 'a broker that is not there is an error');

for my $name (qw(broker other))
{
	system_or_bail(qw(openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost),
		'-keyout', "$home/$name.key", '-out', "$home/$name.crt");
}
$broker->start;

send_messages(
	{ id => 'ID:1', body => '1,a' },
	{ id => 'ID:1', body => '1,again' },
	{ id => 2, body => "2,b\n3,\x{e9}\n", as => 'bytes' },
	{ id => 2, body => "label,n\nd,4\n", as => 'uuid' },
	{ id => "\x{e9}", body => '' },
	{ id => 'long', body => '5,e' . "\n" x 1_000_000 });
like(drain(), qr/\A(?!.*ERROR)/s, 'a trickle runs');
is(take_rows(), "1a 2b 3\xc3\xa9 4d 5e", 'a message is a small file, and an id is loaded once');

send_messages({ id => 'good', body => '6,f' }, { id => 'bad', body => 'x,g' }, { id => 'ID:1', body => '1,a' });
like(drain(), qr/invalid input syntax.*"message bad", line 1/s, 'a bad record ends it');
drain(max_rejects => 1);
is(take_rows(), '6f', 'and what was not committed comes again');
is(sql($node, 'SELECT file, record FROM haul.rejects'), 'message bad|\x782c67', 'to be set aside');

send_messages({ body => '7,h' });
like(drain(), qr/has no message id/, 'a message needs an id');
drain(require_id => JSON::PP::false);
is(take_rows(), '7h', 'unless the job does without');

if ($broker->{is_activemq})
{
	$broker->send_jms(text => "10,\xc3\xa9");
	$broker->send_jms(bytes => "11,k\n12,l\n");
	$broker->send_jms(text => '');
	$broker->send_jms(text => 'x,m');
	drain();
	drain(max_rejects => 1);
	is(take_rows(), "10\xc3\xa9 11k 12l", 'JMS messages of text and of bytes');
	is(sql($node, q{SELECT count(*) FROM haul.rejects WHERE file LIKE 'message ID:%'}), 1, 'have the ids of the broker');
}
else
{
	like(drain(queue => '/amq/queue/absent'), qr/could not receive from.*absent/, 'a queue that is not there');
}
sql($node, q{ALTER USER MAPPING FOR CURRENT_USER SERVER broker OPTIONS (SET password 'wrong')});
like(drain(), qr/could not receive from/, 'a wrong password');
sql($node, q{ALTER USER MAPPING FOR CURRENT_USER SERVER broker OPTIONS (SET password 'secret')});
{
	sql($node, 'CREATE ROLE other LOGIN; GRANT INSERT ON t TO other; CREATE USER MAPPING FOR PUBLIC SERVER broker');
	sql($node, q{SELECT haul.drop_job('q')});
	local $ENV{PGUSER} = 'other';
	like(drain(), qr/permission denied for foreign server broker/, 'a broker needs USAGE');
	sql($node, q{SELECT haul.drop_job('q')});
}

send_messages({ id => 'tls', body => '8,i' });
for my $case ([ 'localhost', 'other', '' ], [ '127.0.0.1', 'broker', '' ], [ 'localhost', 'broker', '8i' ])
{
	my ($host, $authority, $expected) = @{$case};
	sql(
		$node, qq{
		DROP SERVER IF EXISTS secure CASCADE;
		CREATE SERVER secure FOREIGN DATA WRAPPER haul_amqp
		OPTIONS (host '$host', port '$tls_port', tls 'true', ca_file '$home/$authority.crt');
		CREATE USER MAPPING FOR CURRENT_USER SERVER secure OPTIONS (user 'tester', password 'secret')});
	drain(broker => 'secure');
	is(take_rows(), $expected, "TLS to $host, trusting $authority");
}

# The trigger keeps the queue from running dry between two kills.
my $count = 12_000;
send_messages(map { { id => "m$_", body => "$_,x" } } 1 .. $count);
sql(
	$node, q{
	CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END';
	CREATE TRIGGER dawdle AFTER INSERT ON t EXECUTE FUNCTION dawdle()});
define(commit_every => 50);

my $job = start_job($node, 'q');
for my $victim (qw(server server broker server server server server))
{
	wait_until($node, 'count(*) > ' . sql($node, 'SELECT count(*) FROM t') . ' FROM t');
	sleep rand 0.1;
	if ($victim eq 'broker')
	{
		$broker->start;
		next;
	}
	$node->stop('immediate');
	finish_statement($job);
	$node->start;
	$job = start_job($node, 'q');
}
sql($node, 'DROP TRIGGER dawdle ON t');
wait_until($node, "count(*) >= $count FROM t");
like(stop_job($node, $job), qr/canceling statement/, 'it can be stopped');
drain();
is(fingerprint($node, 't'), fingerprint($node, "(SELECT i, 'x' FROM generate_series(1, $count) i)"),
	'each message has been loaded once');
like(slurp_file($node->logfile), qr/will keep trying/, 'and one run has outlived the broker');

# With no ids to drop them by, any that were not acknowledged would be loaded now.
sql($node, 'TRUNCATE t, haul.job_message');
drain();
is(take_rows(), '', 'and acknowledged');

send_messages({ id => 'map', body => '9,j', as => 'map' });
like(drain(), qr/message map holds neither text nor bytes/, 'other kinds of message are refused');

done_testing();
