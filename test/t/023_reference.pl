#!/usr/bin/perl
#
# Compares the reference with the catalog, and the list of options with the tables
# in the source, so that neither lacks anything or has anything that is gone.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql);
use JSON::PP;
use List::Util qw(pairmap uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', "shared_preload_libraries = pg_haul\n");

sub query
{
	my ($query) = @_;
	return @{ decode_json(sql($node, "SELECT coalesce(json_agg(q), '[]') FROM ($query) q")) };
}

# A page's text under each heading, up to the next.
sub sections_of
{
	my ($page) = @_;
	return slurp_file($page) =~ /^[#]+[ ]([^\n]+)\n(.*?)(?=^[#]|\z)/gms;
}

# The rows of the table with that first heading, as lists of cells by each name in the first.
sub table_in
{
	my ($text, $heading) = @_;
	my ($table) = $text =~ /^\| $heading \|.*\n.*\n((?:\|.*\n)+)/m;
	my %rows;

	for my $row (split /\n/, $table // '')
	{
		my ($names, @cells) = map { s/^\s+|\s+$//gr } $row =~ /\|([^|]*)(?=\|)/g;
		$rows{$_} = \@cells for $names =~ /`([^`]+)`/g;
	}
	return \%rows;
}

sub same_names
{
	my ($documented, $real, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join(' ', sort @$documented), join(' ', sort @$real), $name);
}

my %reference = sections_of('docs/reference.md');

is_deeply(
	[
		query(
			q{SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
			WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_haul') AND deptype = 'e'
			  AND (pg_identify_object(classid, objid, 0)).type
			      IN ('function', 'procedure', 'view', 'foreign-data wrapper')
			  AND obj_description(objid, classid::regclass::name) IS NULL})
	],
	[],
	'every function, view and wrapper has a comment');

# Functions

# Where there are two of a name, they differ only in the type of one argument.
my @functions = query(
	q{WITH public AS (
		SELECT *, oid AS id FROM pg_proc
		WHERE pronamespace = 'haul'::regnamespace AND obj_description(oid, 'pg_proc') NOT LIKE 'internal:%')
	SELECT DISTINCT ON (proname) proname AS name, prokind = 'p' AS is_procedure,
	       CASE WHEN proretset THEN 'rows' ELSE nullif(prorettype::regtype::text, 'void') END AS returns,
	       ARRAY(SELECT json_build_object(
	                        'name', min(o.proargnames[n]),
	                        'type', string_agg(DISTINCT format_type(o.proargtypes[n - 1], NULL), ' or '),
	                        'default', min(pg_get_function_arg_default(o.id, n)))
	             FROM public o, generate_series(1, o.pronargs) n
	             WHERE o.proname = p.proname GROUP BY n ORDER BY n) AS arguments,
	       coalesce(proargnames[pronargs + 1:], '{}') || ARRAY(
	           SELECT attname::text FROM pg_attribute JOIN pg_type t ON typrelid = attrelid
	           WHERE t.oid = prorettype AND NOT attisdropped) AS columns
	FROM public p});

sub signature_of
{
	my ($function) = @_;
	my @arguments =
	  map { "$_->{name} $_->{type}" . (defined $_->{default} ? " = $_->{default}" =~ s/::.*//r : '') }
	  @{ $function->{arguments} };

	return ($function->{is_procedure} ? 'CALL ' : '')
	  . "haul.$function->{name}("
	  . join(', ', @arguments) . ')'
	  . ($function->{returns} ? " returns $function->{returns}" : '');
}

# The section that one refers to with these words, if any.
sub borrowed
{
	my ($text, $words) = @_;
	return $text =~ /\Q$words\E \[`([\w.]+)`\]/ ? $reference{$1} : '';
}

for my $function (@functions)
{
	my $name = "haul.$function->{name}";
	my ($signature, $text) = ($reference{$name} // '') =~ /\A\n((?:[ ]{4}[^\n]*\n)+)(.*)/s or next;
	my %is_argument = map { $_->{name} => 1 } @{ $function->{arguments} };
	my $other = table_in(borrowed($text, 'other arguments are those of'), 'Argument');
	my $own = table_in($text, 'Argument');

	is(join(' ', split ' ', $signature), signature_of($function), "$name: the signature");

	# With only a few arguments, a sentence can take the place of a table.
	same_names(
		[ uniq keys %$own, grep { $other->{$_} || (!%$own && $text =~ /`$_`/) } keys %is_argument ],
		[ keys %is_argument ],
		"$name: the arguments");
	same_names([ keys %{ table_in(borrowed($text, 'result is that of') || $text, 'Column') } ],
		$function->{columns}, "$name: the result");
}

# Views and settings

my @views = query(
	q{SELECT relname AS name, array_agg(attname) AS columns
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace = 'haul'::regnamespace AND relkind = 'v'
	  AND obj_description(c.oid, 'pg_class') NOT LIKE 'internal:%' GROUP BY 1});

same_names([ keys %{ table_in($reference{"haul.$_->{name}"} // '', 'Column') } ],
	$_->{columns}, "haul.$_->{name}: the columns")
  for @views;

same_names(
	[ grep { /^haul[.]/ && $reference{$_} =~ /\A\n[ ]{4}/ } keys %reference ],
	[ map { "haul.$_->{name}" } @functions ],
	'each function has a section');
same_names(
	[ grep { /^haul[.]/ && $reference{$_} !~ /\A\n[ ]{4}/ } keys %reference ],
	[ map { "haul.$_->{name}" } @views ],
	'and each view');
same_names(
	[ $reference{Reference} =~ /\[`(\w+)`\]/g ],
	[ map { $_->{name} } @functions, @views ],
	'and the index has them all');

is_deeply(
	{ pairmap { $a => $b->[0] } %{ table_in($reference{Settings}, 'Setting') } },
	{
		map { $_->{name} => "`$_->{value}`" } query(
			q{SELECT name, set_config(name, boot_val, true) AS value
			FROM pg_settings WHERE name LIKE 'pg\_haul.%'})
	},
	'the settings, with their defaults');

# Options

my %options = sections_of('docs/options.md');

# What stands between the braces of that array, in whichever file of the folder.
sub array_in
{
	my ($folder, $array) = @_;
	my ($items) = map { slurp_file($_) =~ /\b$array\[\] =\s*[{](.*?)[}];/s } glob "src/$folder/*.c";
	return $items // die "src/$folder has no array $array";
}

sub strings_in
{
	my ($folder, @arrays) = @_;
	return map { array_in($folder, $_) =~ /"([^"]+)"/g } @arrays;
}

my %formats_of = (
	ANY => 'all',
	SPELLED => 'all',
	DELIMITED => 'csv, text',
	map { $_ => lc } qw(CSV BINARY FIXED HIRDB));

# The other formats accept these, but only to leave them off.
my %narrower = (
	header => 'csv, text, fixed',
	empty_rows => 'csv, text, fixed',
	force_null => 'csv',
	force_not_null => 'csv');

my (%documented, %real);

for my $scope ('For the whole file', 'For the file or one column', 'For one column')
{
	my $rows = table_in($options{$scope}, 'Option');

	for my $name (keys %$rows)
	{
		my ($formats, $only, $meaning) = @{ $rows->{$name} };
		my ($choices) = $meaning =~ /: (`.*)/;
		push @{ $documented{$name} }, $scope, $formats, $only, ($choices // '') =~ /`([^`]+)`/g;
	}
}

for my $entry (array_in('common', 'option_table') =~ /[{]([^{}]+)[}]/g)
{
	my ($name, undef, $uses, $rest) = split /,\s*/, $entry =~ s/HAUL_COLUMN_OPTIONS/"column_options"/r, 4;

	$name =~ tr/"//d;
	$rest //= '';
	$real{$name} = [
		$uses =~ /COLUMN_ONLY/ ? 'For one column' :
		$rest =~ /FIELD[(]values/ ? 'For the file or one column' : 'For the whole file',
		$narrower{$name} // join(', ', map { $formats_of{$_} // () } $uses =~ /\w+/g),
		$uses =~ /WRAPPER_ONLY/ ? 'wrapper' :
		$uses =~ /WRITING_ONLY/ ? 'write' :
		$uses =~ /READING_ONLY|SPELLED/ ? 'read' : '',
		$name eq 'format' ? strings_in('common', 'haul_format_names') : $rest =~ /"([^"]+)"/g
	];
}

same_names([ keys %documented ], [ keys %real ], 'the options for files');
is_deeply(\%documented, \%real, 'with their scopes, formats, uses and choices');

for my $list (
	[ 'Feeds', 'Option', strings_in('feed', 'option_names') ],
	[ 'The definition', 'Member', strings_in('job', 'definition_members') ],
	[ 'A step', 'Member', 'parallel', strings_in('job', 'step_members') ],
	[ "Beside a step's arguments", 'Setting', strings_in('job', 'settings') ],
	[ 'Brokers', 'Option', strings_in('job', 'server_options', 'mapping_options') ])
{
	my ($section, $heading, @names) = @$list;
	same_names([ keys %{ table_in($options{$section}, $heading) } ], \@names, "options: $section");
}

done_testing();
