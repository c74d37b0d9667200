#!/usr/bin/perl
#
# Each link in the documents leads to a file and a heading, and the README lists every page.
use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use PostgreSQL::Test::Utils;
use Test::More;

sub prose_of
{
	my ($page) = @_;
	return slurp_file($page) =~ s/^```.*?^```$//gmsr;
}

# As GitHub makes them.
sub anchors_of
{
	my ($page) = @_;
	my %seen;

	return map { $seen{$_}++ ? "$_-" . ($seen{$_} - 1) : $_ }
	  map { lc =~ s/[^\w -]//gr =~ tr/ /-/r } prose_of($page) =~ /^[#]+[ ](.+)$/gm;
}

sub links_in
{
	my ($page) = @_;
	return grep { !/^https?:/ } prose_of($page) =~ /\]\(([^)\s]+)\)/g;
}

sub resolves
{
	my ($page, $link) = @_;
	my ($file, $anchor) = split /[#]/, $link;
	my $target = length $file ? dirname($page) . "/$file" : $page;

	return -e $target && (!defined $anchor || grep { $_ eq $anchor } anchors_of($target));
}

for my $page (glob '*.md docs/*.md')
{
	is(join(' ', grep { !resolves($page, $_) } links_in($page)), '', "$page has no broken link");
}

my %is_listed = map { $_ => 1 } links_in('README.md');

is(join(' ', grep { !$is_listed{$_} } glob 'docs/*.md'), '', 'the README lists every page');

done_testing();
