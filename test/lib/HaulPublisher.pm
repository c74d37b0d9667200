# What the tests of feeds from a publication share.
package HaulPublisher;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use HaulTest qw(start_node sql fingerprint);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_pair add_server on_both follow catch_up is_level status_of
  error_of open_session run_in close_session);

my ($source, $target);

# The target knows the source as server "source".
sub start_pair
{
	my ($source_settings, $target_settings) = @_;
	my $common = "shared_buffers = 32MB\nwal_writer_delay = 10ms\nmax_connections = 30\n";

	$source = start_node('source', $common . ($source_settings // ''),
		allows_streaming => 'logical');
	$target = start_node('target', $common . ($target_settings // ''));
	add_server($target, 'postgres', $source);
	return ($source, $target);
}

sub add_server
{
	my ($node, $database, $other) = @_;
	$node->safe_psql(
		$database, "CREATE EXTENSION postgres_fdw;
		CREATE SERVER source FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '@{[ $other->host ]}', port '@{[ $other->port ]}', dbname 'postgres');
		CREATE USER MAPPING FOR CURRENT_USER SERVER source");
	return;
}

sub on_both
{
	my ($statements) = @_;
	sql($_, $statements) for $source, $target;
	return;
}

# Starts a feed from a new publication of the same name.  "before" runs in between.
sub follow
{
	my ($name, $tables, %with) = @_;
	sql($source, "CREATE PUBLICATION $name FOR TABLE $tables");
	sql($target,
			"SELECT haul.create_feed('$name', '$name', 'source'"
		  . ($with{arguments} ? ", $with{arguments});" : ');')
		  . ($with{before} // '')
		  . ";SELECT haul.start_feed('$name')");
	return;
}

# Returns the errors, if any.
sub error_of
{
	my ($node, $statements) = @_;
	return ($node->psql('postgres', $statements))[2];
}

sub catch_up
{
	my ($feed) = @_;
	return error_of($target,
		"SELECT haul.wait_feed('$feed', '$PostgreSQL::Test::Utils::timeout_default s')");
}

# Each of the tables is a name, or a pair of what to read there and here.
sub is_level
{
	my ($feed, $tables, $name) = @_;
	my @pairs = map { ref $_ ? $_ : [ $_, $_ ] } @$tables;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is_deeply([ catch_up($feed), map { fingerprint($target, $_->[1]) } @pairs ],
		[ '', map { fingerprint($source, $_->[0]) } @pairs ], $name);
}

sub status_of
{
	my ($feed, $columns) = @_;
	return sql($target, "SELECT $columns FROM haul.feed_status WHERE name = '$feed'");
}

# A session that has run the statements, and stays open.
sub open_session
{
	my ($node, $statements) = @_;
	my $session = { input => '', output => '' };

	$session->{run} = IPC::Run::start(
		[ 'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-d', $node->connstr('postgres') ],
		'<', \$session->{input}, '&>', \$session->{output},
		IPC::Run::timeout(4 * $PostgreSQL::Test::Utils::timeout_default));
	run_in($session, $statements);
	return $session;
}

sub run_in
{
	my ($session, $statements) = @_;
	$session->{output} = '';
	$session->{input} .= "$statements;\n\\echo finished\n";
	$session->{run}->pump until $session->{output} =~ /^finished$/m;
	return;
}

sub close_session
{
	my ($session, $statements) = @_;
	run_in($session, $statements);
	$session->{run}->finish;
	return;
}

1;
