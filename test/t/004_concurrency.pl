#!/usr/bin/perl
#
# Loads, inserts and VACUUM all want the same new pages and the same sequence.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file write_query);
use Test::More;

my $node = start_node('main', "shared_buffers = 16MB\nmax_connections = 20");

# Each transaction also notes in "tally" what it has added.
sql($node, q{
	CREATE TABLE t (id bigserial PRIMARY KEY, n int, v text);
	CREATE TABLE bare (LIKE t INCLUDING DEFAULTS);
	CREATE TABLE tally (target regclass, rows bigint, total bigint)});
my $file = write_query($node, 'rows.csv', q{SELECT i, repeat('v', 150) FROM generate_series(1, 4000) i});
my $total = 4000 * 4001 / 2;

for my $table (qw(t bare))
{
	my $load = "haul.load('$table', '$file', columns => '{n,v}', workers => 2)";
	my %scripts = (
		'load@2' => "INSERT INTO tally SELECT '$table', rows_loaded, $total FROM $load",
		'undo@1' => "BEGIN;\nSELECT $load;\nROLLBACK;",
		'insert@60' => "WITH added AS (INSERT INTO $table (n, v) VALUES (1, repeat('w', 1500)))
		                INSERT INTO tally VALUES ('$table', 1, 1)",
		'vacuum@1' => "VACUUM (SKIP_LOCKED, TRUNCATE false) $table");

	$node->command_ok(
		[
			'pgbench', '-n', '-c', 6, '-j', 2, '-t', 500, '--random-seed', 1,
			map { ('-f', write_file((split /@/)[0], $scripts{$_}) . '@' . (split /@/)[1]) }
			  sort keys %scripts
		],
		"loads, rollbacks, inserts and VACUUM run together on $table");

	my $expected = sql($node,
		"SELECT sum(rows), sum(rows), sum(total) FROM tally WHERE target = '$table'::regclass");
	is(sql($node, "SELECT count(*), count(DISTINCT id), sum(n) FROM $table"),
		$expected, 'no row is lost, and no serial value is given twice');
	is(sql($node, "VACUUM $table; SELECT count(*) FROM verify_heapam('$table')"), 0, 'the heap is sound');
}
is(sql($node, q{SELECT bt_index_parent_check('t_pkey', true)}), '', 'the index is sound');

done_testing();
