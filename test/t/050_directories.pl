#!/usr/bin/perl
#
# Granted directories in workers and across a dump, and what users have to themselves.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql start_statement finish_statement open_pipe wait_until);
use POSIX qw(mkfifo);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $top = PostgreSQL::Test::Utils::tempdir();
my $refusal = qr/permission denied to (read|write) a file/;

# Returns what the statements print, errors included.
sub as_role
{
	my ($role, $statements) = @_;
	my (undef, $output, $errors) =
	  $node->psql('postgres', "SET SESSION AUTHORIZATION $role; $statements");
	return $output . $errors;
}

sub run_step
{
	my ($kind, $members) = @_;
	return as_role(
		'ann', qq{SELECT haul.create_job('j', '{"steps": [{"$kind": {"target": "t", $members}}]}', true);
		CALL haul.run_job('j')});
}

mkdir "$top/$_" or die "$_: $!" for qw(in done events secret);
append_to_file("$top/$_", "1\n") for qw(in/a.csv secret/s.csv);
append_to_file("$top/$_", qq{{"op": "c", "table": "fed", "after": {"id": 1}}\n})
  for qw(events/1 secret/event);
sql($node, <<"END");
CREATE ROLE ann LOGIN; CREATE ROLE ben LOGIN; GRANT CREATE ON SCHEMA public TO ann;
SELECT haul.grant_directory('$top/in', 'ann'), haul.grant_directory('$top/events', 'ann'),
       haul.grant_directory('$top/done', 'ann', 'write');
SET ROLE ann; CREATE TABLE t (id int); CREATE TABLE fed (id int PRIMARY KEY);
END

# Jobs
my $archiving = qq{"source": "$top/in/*.csv", "archive_dir": "$top/done"};
like(run_step('load', $archiving), $refusal, 'to move a file away is to write its directory');
sql($node, "SELECT haul.grant_directory('$top/in', 'ann', 'write')");
like(run_step('load', qq{"source": "$top/in/*.csv", $_}), $refusal, 'a job has no path outside')
  for qq{"archive_dir": "$top/secret"}, qq{"ready_file": "$top/secret/s.csv"},
  qq{"ready_file": "$top/secret/none"};
like(run_step('trickle', qq{"source": "$top/secret/*"}), $refusal, 'nor has a trickle');
run_step('load', $archiving);
ok(-f "$top/done/a.csv", 'a job archives within its grants');

sql($node,
	qq{SET ROLE ann; SELECT haul.create_job('drip', '{"steps": [{"trickle": {"target": "t", "settle_time": 100, $archiving}}]}')});
my $trickle = start_statement($node, q{CALL haul.run_job('drip')});
append_to_file("$top/in/b.csv", "2\n");
wait_until($node, "size > 0 FROM pg_stat_file('$top/done/b.csv', true)");
is(sql($node, 'SELECT sum(id) FROM t'), 3, 'and so does a trickle');
symlink "$top/secret/s.csv", "$top/in/c.csv" or die "symlink: $!";
like(finish_statement($trickle), $refusal, 'which stops at a link that leads out');

# Pipes
mkfifo("$top/$_/tap", oct 600) or die "mkfifo: $!" for qw(done secret);
symlink "$top/secret/tap", "$top/done/leak" or die "symlink: $!";
my $extract = start_statement($node, "SET ROLE ann; SELECT rows FROM haul.extract('t', '$top/done/tap')");
is(slurp_file("$top/done/tap") . finish_statement($extract), "1\n2\n2\n", 'an extract writes a granted pipe');
like(as_role('ann', "SELECT haul.extract('t', '$top/$_')"), $refusal, 'but none outside') for qw(secret/tap done/leak);

# Feeds
like(as_role('ann', "SELECT haul.create_feed('f', directory => '$top/secret')"),
	$refusal, 'a feed has no directory outside');
as_role('ann',
	"SELECT haul.create_feed('f', directory => '$top/events'); SELECT haul.start_feed('f'); SELECT haul.wait_feed('f')");
is(sql($node, 'TABLE fed'), 1, 'but reads a granted one');
symlink "$top/secret/event", "$top/events/2" or die "symlink: $!";
wait_until($node, q{last_sqlstate = '42501' FROM haul.feed_status});

# A source is checked again when a process comes to open it.
mkfifo("$top/in/pipe", oct 600) or die "mkfifo: $!";
append_to_file("$top/in/next", "3\n");
as_role('ann', "SELECT haul.load('fed', '$top/events/1', max_rejects => -1, options => '{\"format\": \"text\"}')");
my $load = start_statement($node,
	"SET ROLE ann; SELECT haul.load('t', ARRAY['$top/in/pipe', '$top/in/next'])");
my $pipe = open_pipe("$top/in/pipe");

# Meanwhile, another user can see and touch nothing of hers.
for my $view (qw(runs progress rejects jobs feeds feed_status granted_directories))
{
	is(as_role('ann', "SELECT count(*) > 0 FROM haul.$view") . as_role('ben', "SELECT count(*) FROM haul.$view"),
		't0', "only its owner sees a row of haul.$view");
}
my $running = sql($node, 'SELECT run_id FROM haul.progress');
my $rejected = sql($node, 'SELECT max(run_id) FROM haul.rejects');
like(as_role('ben', $_), qr/must be owner|only the role that ran it/, "another cannot $_")
  for "SELECT haul.stop($running)", "SELECT haul.reload_rejects($rejected)", q{CALL haul.run_job('j')},
  q{SELECT haul.create_job('j', '{"steps": [{"sql": "SELECT"}]}', true)}, q{SELECT haul.drop_job('j')},
  map { "SELECT haul.$_('f')" }
  qw(start_feed stop_feed wait_feed alter_feed drop_feed skip_change retry_unimported discard_unimported);
as_role('ben', 'DELETE FROM haul.rejects');
is(sql($node, 'SELECT count(*) FROM haul.rejects'), 1, 'or delete her rejects');
is( as_role(
		'ben', q{SELECT count(*) FROM pg_class WHERE relnamespace = 'haul'::regnamespace AND relkind = 'r'
		AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')}),
	0,
	'or use the tables behind the views');

symlink "$top/secret/s.csv", "$top/in/link" or die "symlink: $!";
rename "$top/in/link", "$top/in/next" or die "rename: $!";
close $pipe or die "close: $!";
like(finish_statement($load), $refusal, 'a source that has become a link since it was listed is refused');

# A dump names the role, which here has another OID by the time of the restore.
my $grants = 'SELECT * FROM haul.granted_directories ORDER BY path';
my $before = sql($node, $grants);
$node->command_ok([ 'pg_dump', '-f', "$top/dump", 'postgres' ], 'dump');
sql($node, 'ALTER ROLE ann RENAME TO former; CREATE ROLE ann; CREATE DATABASE restored');
$node->safe_psql('restored', slurp_file("$top/dump"));
is($node->safe_psql('restored', $grants), $before, 'grants are restored by name');
append_to_file("$top/in/last", "4\n");
is($node->safe_psql('restored', "SET ROLE ann; SELECT rows_loaded FROM haul.load('t', '$top/in/last')"),
	1, 'and work');
like(as_role('ann', "SELECT haul.describe('$top/in/last')"), $refusal, 'a name alone brings no grant');

done_testing();
