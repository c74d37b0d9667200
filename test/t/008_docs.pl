#!/usr/bin/perl
#
# Runs the examples of the README and the manual, each page in a new database.
#
# A block marked "csv /data/NAME" is a file, one marked "sql" is run by psql, and
# one marked "output" is what the block before it must print.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use HaulTest qw(start_node sql);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', 'pg_haul.min_parallel_input = 4MB');

sub normalized
{
	my ($text) = @_;
	return $text =~ s/^psql:\S+ //gmr =~ s/[ ]+$//gmr =~ s/\s+\z//r;
}

for my $page ('README.md', glob 'docs/*.md')
{
	my $database = basename($page, '.md');
	my $data = PostgreSQL::Test::Utils::tempdir();
	my @blocks = slurp_file($page) =~ /^```(\S*)[ ]?(\S*)\n(.*?)^```$/gms;

	sql($node, qq{CREATE DATABASE "$database"});
	$node->safe_psql($database, 'CREATE EXTENSION pg_haul') if $page ne 'README.md';

	while (my ($kind, $path, $text) = splice @blocks, 0, 3)
	{
		append_to_file($path =~ s{^/data}{$data}r, $text) if $path;
		next if $kind ne 'sql';

		my ($output, $errors);
		my $failed = $node->psql(
			$database, $text =~ s{/data/}{$data/}gr,
			stdout => \$output,
			stderr => \$errors,
			extra_params => [ '-P', 'format=aligned', '-P', 'tuples_only=off', '-P', 'footer=off' ]);
		my $name = "$page: " . ($text =~ /(.*)/)[0];

		if (@blocks && $blocks[0] eq 'output')
		{
			my $printed = join "\n", grep { length } $errors, $output;
			is(normalized($printed) =~ s{\Q$data\E}{/data}gr, normalized($blocks[2]), $name);
		}
		else
		{
			ok(!$failed, $name) or diag $errors;
		}
	}
}

done_testing();
