#!/usr/bin/perl
#
# Runs, rejects, load ids, jobs and feeds belong to a role, and not to its name.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('owners');
my $file = write_file('in.csv', "1\nx\n");

sub as
{
	my ($role, $statements, $database) = @_;
	my (undef, $out, $error) =
	  $node->psql($database // 'postgres', $statements, extra_params => [ '-U', $role ]);
	return $out . $error =~ s/^psql:\S+ //mgr;
}

# The owners that a role sees in each view that has that column.
my @views = split /\n/, sql($node, q{
	SELECT table_name FROM information_schema.columns JOIN information_schema.views USING (table_schema, table_name)
	WHERE table_schema = 'haul' AND column_name = 'owner' ORDER BY 1});
is("@views", 'feeds jobs load_ids rejects runs', 'the views with an owner');

sub seen_by
{
	my ($role, $database) = @_;
	return as($role, 'SELECT ' . join(', ', map { "(SELECT string_agg(DISTINCT owner, ' ') FROM haul.$_)" } @views),
		$database);
}

sub everywhere
{
	my ($owner) = @_;
	return join '|', ($owner) x @views;
}

sub restore
{
	my ($database, $between) = @_;
	my $dump = $node->basedir . "/$database.sql";
	system_or_bail('pg_dump', '-x', '-O', '-f', $dump, '-d', $node->connstr('postgres'));
	sql($node, "CREATE DATABASE $database; $between");
	return ($node->psql($database, "\\i $dump"))[2];
}

my $admin = sql($node, 'SELECT current_user');
sql($node, 'CREATE ROLE ann LOGIN IN ROLE pg_read_server_files; CREATE TABLE t (n int); GRANT INSERT ON t TO PUBLIC');
my $run = as('ann', "SELECT run_id FROM haul.load('t', '$file', max_rejects => 1, load_id => 'a')");
as('ann', q{
	SELECT haul.create_feed('f', queue => true),
	       haul.create_job('j', '{"steps": [{"sql": "INSERT INTO t VALUES (length(current_user))"}]}')});
like(as('ann', "SELECT haul.load('t', '$file')"), qr/invalid input syntax/, 'a failed run, whose record is in a file');
is(seen_by('ann'), everywhere('ann'), 'a role sees its own');

sql($node, 'ALTER ROLE ann RENAME TO "Ann B"; CREATE ROLE ann LOGIN');
is(seen_by('Ann B'), everywhere('Ann B'), 'they follow a renaming');
is(as('Ann B', 'SELECT status FROM haul.runs ORDER BY run_id'), "rejects\nfailed", 'the failed run too');
is(as('Ann B', "SELECT rows_read FROM haul.reload_rejects($run, dry_run => true); CALL haul.run_job('j')"),
	1, 'and can still be used');
is(seen_by('ann'), everywhere(''), 'a new role of the old name sees none');

my %uses = (
	"SELECT haul.stop($run)" => qr/must be owner of run/,
	"SELECT haul.reload_rejects($run)" => qr/only the role that ran it/,
	"CALL haul.run_job('j')" => qr/must be owner of job/,
	"SELECT haul.alter_job('j', 'ann')" => qr/must be owner of job/,
	"SELECT haul.drop_feed('f')" => qr/must be owner of feed/);
like(as('ann', $_), $uses{$_}, "nor can it $_") for sort keys %uses;
like(as('Ann B', "SELECT haul.alter_job('j', 'ann')"), qr/must have the privileges of role "ann"/,
	'a job cannot be put upon another role');

is(restore('renumbered', 'ALTER ROLE "Ann B" RENAME TO former; CREATE ROLE "Ann B" LOGIN'), '', 'a restore');
is(seen_by('Ann B', 'renumbered'), everywhere('Ann B'), 'goes by name');
is(seen_by('former', 'renumbered'), everywhere(''), 'and not by number');

like(restore('missing', 'DROP ROLE former'), qr/WARNING:  role "former" does not exist/, 'a missing role is pointed out');
sql($node, 'CREATE ROLE former LOGIN');
is(seen_by($admin, 'missing'), everywhere('pg_dropped:former'), 'and its rows are kept');
is(seen_by('former', 'missing') . seen_by('former'), everywhere('') x 2, 'a later role of its name gets nothing');

is(restore('dropped', ''), '', "a dropped role's rows are restored");
like(seen_by($admin, 'dropped'), qr/^(pg_dropped:[^|]+\|?){5}$/, 'for superusers');
is(seen_by($_, 'dropped'), everywhere(''), "and not for $_") for 'ann', 'Ann B', 'former';

like(as($admin, "CALL haul.run_job('j')"), qr/has been dropped\nHINT:.*alter_job/, 'its job does not run');
like(as($admin, "SELECT haul.start_feed('f')"), qr/has been dropped\nHINT:.*alter_feed/, 'nor its feed');
sql($node, "SELECT haul.alter_job('j', 'former'), haul.alter_feed('f', owner => 'former')");
is(as('former', "CALL haul.run_job('j'); SELECT haul.start_feed('f'); SELECT haul.wait_feed('f')") =~ s/\n//gr,
	'', 'until they have another owner');
is(sql($node, 'SELECT n FROM t ORDER BY n'), "1\n5\n6", 'each run of the job was as its owner');

# What 0.3.0 stored has names.
sql($node, 'CREATE DATABASE released');
is( as($admin, q{
	CREATE EXTENSION pg_haul VERSION '0.3.0';
	INSERT INTO haul.reject_log
	SELECT 1, n, name, 't', 'f', 1, NULL, NULL, '22P02', 'bad', NULL, 'x' FROM unnest('{ann,gone}'::name[]) WITH ORDINALITY t (name, n);
	INSERT INTO haul.feed_definition VALUES (1, 'f', 'ann', NULL, NULL, NULL, NULL, false, 1, 'origin', false, 'output');
	CREATE VIEW theirs AS SELECT owner FROM haul.rejects UNION ALL SELECT owner FROM haul.feeds;
	GRANT SELECT ON theirs TO PUBLIC;
	SET client_min_messages = error;
	ALTER EXTENSION pg_haul UPDATE;
	ALTER ROLE ann RENAME TO anna;
	CREATE ROLE gone LOGIN;
	TABLE theirs}, 'released') =~ s/WARNING.*//sr,
	"anna\npg_dropped:gone\nanna",
	"an update finds the roles, and keeps users' views");
is(as('anna', 'TABLE theirs', 'released') . as('gone', 'TABLE theirs', 'released'), "anna\nanna", 'each sees its own');

done_testing();
