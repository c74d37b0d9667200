#!/usr/bin/perl
#
# The source "stdin", as a driver sees it on the wire, and as psql's \copy does.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file wait_until);
use IO::Socket::UNIX;
use JSON::PP;
use Test::More;

plan skip_all => 'needs Unix sockets' if !$PostgreSQL::Test::Utils::use_unix_sockets;

my $node = start_node('main');
sql($node, 'CREATE TABLE t (id int, v text)');

my $socket = IO::Socket::UNIX->new($node->host . '/.s.PGSQL.' . $node->port) or die "connect: $!";

sub put
{
	my ($type, $body) = @_;
	$body //= '';
	return print {$socket} $type . pack('N', 4 + length $body) . $body;
}

# The messages up to one of the given type: their types, with tags and values.
sub get_until
{
	my ($final) = @_;
	my @seen;

	while (read($socket, my $head, 5) == 5)
	{
		my ($type, $length) = unpack 'aN', $head;
		read $socket, my $body, $length - 4;
		my $detail =
			$type eq 'C' ? unpack('Z*', $body)
		  : $type eq 'D' ? join(',', unpack 'n/(N/a)', $body)
		  : $type eq 'd' ? $body
		  : $type eq 'E' ? ($body =~ /\0C(\w{5})\0/)[0]
		  : undef;
		push @seen, defined $detail ? "$type($detail)" : $type;
		last if $type eq $final;
	}
	return "@seen";
}

sub send_data
{
	my (@pieces) = @_;
	put('d', $_) for @pieces;
	return put('c');
}

sub query
{
	my ($text, @pieces) = @_;
	put('Q', "$text\0");
	my $before = get_until('G');
	send_data(@pieces);
	return "$before " . get_until('Z');
}

my $user = sql($node, 'SELECT current_user');
put('', pack('N', 3 << 16) . "user\0$user\0database\0postgres\0application_name\0wire\0\0");
get_until('Z');

my $select = q{SELECT rows_loaded, writer FROM haul.load('t', 'stdin', workers => 2)};
is( query($select, "v,i", "d\na,1\n\"b", '', "\n\",2"),
	'T G C(COPY 2) T D(2,bulk) C(SELECT 1) Z',
	'a SELECT gives the result of a copy, and then its own');
is(sql($node, 'SELECT json_agg(v ORDER BY id) FROM t'), '["a", "b\n"]', 'messages may end anywhere');

is(query("CREATE TABLE result AS $select", "3,c\n\\.\n"), 'G C(COPY 1) C(SELECT 1) Z',
	'a statement with no rows describes none, and a last line of \. is dropped');
is(query("INSERT INTO result $select RETURNING writer"), 'G C(COPY 0) T D(bulk) C(INSERT 0 1) Z',
	'RETURNING describes its rows once');
is( query("DO \$\$ DECLARE r record; BEGIN FOR r IN $select LOOP END LOOP; END \$\$", "4,d\n"),
	'G C(COPY 1) C(DO) Z', 'a query inside a block describes nothing to the client');

put('P', "\0$select\0\0\0");
put('B', "\0\0" . pack 'nnn', 0, 0, 0);
put('D', "P\0");
put('E', "\0" . pack 'N', 0);
put('S');
is(get_until('G'), '1 2 T G', 'the extended protocol asks for data');
send_data("5,e\n");
put('S');
is(get_until('Z'), 'T D(1,bulk) C(SELECT 1) Z', 'and gets one result, as libpq needs');

put('P', "\0INSERT INTO result $select RETURNING writer\0\0\0");
put('B', "\0\0" . pack 'nnn', 0, 0, 0);
put('D', "P\0");
put('E', "\0" . pack 'N', 0);
put('S');
get_until('G');
send_data();
put('S');
is(get_until('Z'), 'T D(bulk) C(INSERT 0 1) Z', 'there RETURNING has to describe its rows again');

put('P', "named\0SELECT writer FROM haul.load('t', 'stdin')\0\0\0");
put('B', "\0named\0" . pack 'nnnn', 0, 0, 1, 1);
put('E', "\0" . pack 'N', 0);
put('S');
get_until('G');
send_data();
put('S');
is(get_until('Z'), 'C(COPY 0) T D(bulk) C(SELECT 1) Z', 'a named statement with binary results gets both');

put('P', "\0SELECT rows FROM haul.extract('SELECT 7', 'stdout')\0\0\0");
put('B', "\0\0" . pack 'nnn', 0, 0, 0);
put('D', "P\0");
put('E', "\0" . pack 'N', 0);
put('S');
is(get_until('Z'), "1 2 T H d(7\n) c T D(1) C(SELECT 1) Z", 'an extract to stdout has one result there, as libpq needs');
put('Q', "SELECT rows FROM haul.extract('SELECT 7', 'stdout')\0");
is(get_until('Z'), "T H d(7\n) c C(COPY 1) T D(1) C(SELECT 1) Z", 'and two in a simple query');

is(query($select, "x,y\n" x 100_000, "6,f\n"), 'T G E(22P02) Z', 'the rest of bad data is passed over');

put('Q', "$select\0");
get_until('G');
put('d', "7,g\n");
put('f', "changed my mind\0");
is(get_until('Z'), 'E(57014) Z', 'the client can give up');

put('Q', "$select\0");
get_until('G');
put('d', "8,h\n");
sql($node, q{SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'wire'});
is(get_until('Z'), 'E(57014) Z', 'a cancel works while the client is silent');

put('Q', "$select\0");
get_until('G');
put('d', "9,i\n");
close $socket or die "close: $!";
wait_until($node, q{count(*) = 0 FROM pg_stat_activity WHERE application_name = 'wire'});
is(sql($node, 'SELECT array_agg(id ORDER BY id) FROM t'), '{1,2,3,4,5}',
	'a lost connection, like any failure, loads nothing');

my $file = write_file('rows.csv', "id,v\n" . join '', map { "$_,x\n" } 1 .. 200_000, 'bad');
my (undef, undef, $notice) = $node->psql('postgres', qq{
	SELECT haul.enable_copy();
	\\copy t FROM '$file' (haul, format csv, header, mode replace, max_rejects 1, workers 2)});
like($notice, qr/200001 read, 200000 loaded, 1 rejected/, 'psql sends a file with \copy');
is(sql($node, 'SELECT count(DISTINCT id) FROM t'), 200_000, 'whole');

# psql reads by lines unless it is told that the data is binary.
sql($node, 'CREATE TABLE small (n smallint); CREATE TABLE copied (LIKE small)');
sql($node, 'INSERT INTO small VALUES (257), (768), (10), (0), (1028)');
for my $options ({ format => 'binary' }, { format => 'hirdb' }, { format => 'csv', encoding => 'UTF-16LE' },
	{ format => 'csv', compression => 'gzip' })
{
	my $list = join ', ', map { "$_ '$options->{$_}'" } sort keys %$options;
	my $json = JSON::PP->new->encode($options);

	sql($node, "SELECT haul.extract('small', '$file', if_exists => 'overwrite', options => '$json')");
	is(sql($node, "SELECT FROM haul.enable_copy();\n\\copy copied FROM '$file' (haul, mode replace, $list)\nTABLE copied"),
		"257\n768\n10\n0\n1028", "\\copy sends every byte, with $list");
}

done_testing();
