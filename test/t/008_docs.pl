#!/usr/bin/perl
#
# Runs the examples of the README and the manual, each page in a new database.
#
# A block marked "csv /data/NAME" is a file, one marked "sql" is run by psql, one
# marked "sh" by the shell, and one marked "output" is what the block before it must
# print.  "sql as ROLE" logs in as that role, and "sql on old" goes to the database
# "shop" of a second server, which the examples know as old.example.com.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use HaulTest qw(start_node sql);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', 'pg_haul.min_parallel_input = 4MB');
my $old = start_node('old', '', allows_streaming => 'logical');

sql($old, 'CREATE DATABASE shop');

sub normalized
{
	my ($text) = @_;
	return $text =~ s/^psql:\S+ //gmr =~ s/[ ]+$//gmr =~ s/\s+\z//r;
}

# Returns whether it succeeded, and what it printed.
sub run_block
{
	my ($kind, $where, $text, $database) = @_;
	my $server = $where eq 'on old' ? $old : $node;
	my @psql = (qw(psql -Xq -v ON_ERROR_STOP=1 -P footer=off -f -), $where =~ /^as (\w+)$/ ? ('-U', $1) : ());
	my ($output, $errors);

	local $ENV{PGHOST} = $server->host;
	local $ENV{PGPORT} = $server->port;
	local $ENV{PGDATABASE} = $server == $old ? 'shop' : $database;

	$text =~ s/\b5432\b/$old->port/ge;
	$text =~ s/\bold\.example\.com\b/$old->host/ge;
	my $succeeded = IPC::Run::run(
		$kind eq 'sql' ? \@psql : [qw(bash -e -o pipefail)],
		\$text, \$output, \$errors,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return ($succeeded, join "\n", grep { length } $errors =~ s/\n\z//r, $output);
}

for my $page ('README.md', glob 'docs/*.md')
{
	my $database = basename($page, '.md');
	my $data = PostgreSQL::Test::Utils::tempdir();
	my @blocks = slurp_file($page) =~ /^```(\S*)[ ]?([^\n]*)\n(.*?)^```$/gms;

	next if !@blocks;
	sql($node, qq{CREATE DATABASE "$database"});
	$node->safe_psql($database, 'CREATE EXTENSION pg_haul') if $page ne 'README.md';

	while (my ($kind, $where, $text) = splice @blocks, 0, 3)
	{
		append_to_file($where =~ s{^/data}{$data}r, $text) if $where =~ m{^/data/};
		next if $kind ne 'sql' && $kind ne 'sh';

		my ($succeeded, $printed) = run_block($kind, $where, $text =~ s{/data/}{$data/}gr, $database);
		my $name = "$page: " . ($text =~ /(.*)/)[0];

		if (@blocks && $blocks[0] eq 'output')
		{
			is(normalized($printed) =~ s{\Q$data\E}{/data}gr, normalized($blocks[2]), $name);
		}
		else
		{
			ok($succeeded, $name) or diag $printed;
		}
	}
}

done_testing();
