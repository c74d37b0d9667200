#!/usr/bin/perl
#
# A crash, a standby and point-in-time recovery get every committed row, and no other.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_query fingerprint start_statement
  finish_statement make_pipe open_pipe wait_until);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node(
	'primary', "autovacuum = off\nwal_keep_size = 1GB",
	allows_streaming => 1,
	has_archiving => 1,
	extra => ['--data-checksums']);
$primary->backup('base');

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sql($primary, q{
	CREATE TABLE t (id int PRIMARY KEY, v text, n serial) PARTITION BY HASH (id);
	CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	CREATE VIEW input AS
	SELECT i, CASE WHEN i = 49999 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 900) j)
	               WHEN i % 7 > 0 THEN repeat('v', i % 600) END
	FROM generate_series(1, 50000) i});
my $file = write_query($primary, 'rows.csv', 'TABLE input');
my $expected = fingerprint($primary, 'input');
my $rows = '(SELECT id, v FROM t)';
my $load = "SELECT haul.load('t', '$file', columns => '{id,v}', workers => 3, mode => 'replace')";
my $check_indexes = q{SELECT bt_index_check('t0_pkey', true), bt_index_check('t1_pkey', true)};

# Replay compares each page that it builds with the primary's own.
sql($primary, "SET wal_consistency_checking = 'heap2'; $load");
is(fingerprint($primary, $rows), $expected, 'a new session sees every row');
$primary->wait_for_catchup($standby);
is(fingerprint($standby, $rows), $expected, 'so does a standby');

my $long_values = q{(SELECT i, string_agg(md5(i || '.' || j), '' ORDER BY j)
                     FROM generate_series(1, 150) i, generate_series(1, 1000) j GROUP BY i)};
my $long_file = write_query($primary, 'long.csv', $long_values);
sql($primary, "CREATE TABLE long (id int, v text); SELECT haul.load('long', '$long_file')");
$primary->wait_for_catchup($standby);
is(fingerprint($standby, 'long'), fingerprint($primary, $long_values), 'long values included');

sub wal_bytes
{
	my ($statement) = @_;
	my $start = $primary->lsn('insert');
	sql($primary, "CREATE TABLE measured (id int, v text); $statement; DROP TABLE measured");
	return sql($primary, "SELECT pg_current_wal_insert_lsn() - '$start'");
}
cmp_ok(wal_bytes("SELECT haul.load('measured', '$file')"),
	'<', 1.02 * wal_bytes("COPY measured FROM '$file' (FORMAT csv)"), 'it logs no more than COPY');

# No page image helps this time.
sql($primary, "CHECKPOINT; $load");
$primary->stop('immediate');
$primary->start;
is(fingerprint($primary, $rows), $expected, 'a committed load survives a crash');
is(sql($primary, $check_indexes), '|', 'and so do its indexes');
is(sql($primary, q{SELECT nextval('t_n_seq') > max(n) FROM t}), 't',
	'and the sequence does not repeat a value');

for my $mode (qw(append replace))
{
	my $path = make_pipe($mode);
	my $running = start_statement($primary,
		"SELECT haul.load('t', '$path', '$mode', 2, columns => '{id,v}')");
	my $pipe = open_pipe($path);

	print {$pipe} map { "$_,more\n" } 100_001 .. 500_000;
	wait_until($primary, 'tuples_processed > 50000 FROM pg_stat_progress_copy');
	sql($primary, 'CHECKPOINT') if $mode eq 'append';
	$primary->stop('immediate');
	close $pipe or die "close: $!";
	finish_statement($running);
	$primary->start;

	is(fingerprint($primary, $rows), $expected, "a crash during $mode leaves the table as it was");
	is(sql($primary, "VACUUM t; $check_indexes"), '|', 'with its indexes');
}

$primary->wait_for_catchup($standby);
$standby->promote;
is(fingerprint($standby, $rows), $expected, 'the promoted standby agrees');
is(sql($standby, $check_indexes), '|', 'and has sound indexes');
$standby->stop;

sql($primary, q{SELECT pg_create_restore_point('loaded')});
sql($primary, 'DELETE FROM t WHERE id % 2 = 0; SELECT pg_switch_wal()');
my $restored = PostgreSQL::Test::Cluster->new('restored');
$restored->init_from_backup($primary, 'base', has_restoring => 1, standby => 0);
$restored->append_conf('postgresql.conf',
	"recovery_target_name = loaded\nrecovery_target_timeline = current\nrecovery_target_action = promote\narchive_mode = off");
wait_until($primary, q{count(*) = 0 FROM pg_ls_archive_statusdir() WHERE name LIKE '%.ready'});
$restored->start;
wait_until($restored, 'NOT pg_is_in_recovery()');
is(fingerprint($restored, $rows), $expected, 'point-in-time recovery gets the load');
$restored->stop;

# With minimal WAL, a replaced table is synced at commit instead of being logged.
$primary->append_conf('postgresql.conf', "wal_level = minimal\nmax_wal_senders = 0\narchive_mode = off");
$primary->restart;
sql($primary, $load);
$primary->stop('immediate');
$primary->start;
is(fingerprint($primary, $rows), $expected, 'a load survives a crash with wal_level = minimal');

# One row to a page makes a table cross its first gigabyte cheaply.
my $pages = sql($primary, q{SELECT setting FROM pg_settings WHERE name = 'segment_size'});
$primary->append_conf('postgresql.conf', 'shared_buffers = 128MB');
$primary->restart;
sql($primary, qq{
	CREATE TABLE big (id int, filler char(500) DEFAULT '') WITH (fillfactor = 10);
	SELECT haul.load('big', program => 'seq @{[ $pages - 10 ]}', columns => '{id}');
	SELECT haul.load('big', program => 'seq 1000', columns => '{id}')});
is(sql($primary, q{SELECT count(*), max((ctid::text::point)[0]) + 1 FROM big}),
	join('|', ($pages + 990) x 2), 'an append crosses into a second file');
$primary->stop;
command_ok([ 'pg_checksums', '--check', '-D', $primary->data_dir ], 'every checksum is right');

done_testing();
