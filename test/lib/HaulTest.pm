# What the TAP tests share.
package HaulTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IO::Handle;
use IPC::Run;
use JSON::PP;
use POSIX qw(mkfifo);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_node sql write_file write_query fingerprint
  start_statement finish_statement make_pipe open_pipe wait_until
  start_moving_amounts create_job start_job stop_job);

my $directory;

# Not sooner, since Utils chooses the parent folder at this stage.
INIT { $directory = PostgreSQL::Test::Utils::tempdir(); }

# Starts a server with the extension, on which even small loads have helpers.
sub start_node
{
	my ($name, $settings, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init(%init, extra => [ '-E', 'UTF8', '--no-locale', @{ $init{extra} // [] } ]);
	$node->append_conf('postgresql.conf',
		"pg_haul.min_parallel_input = 0\nlog_statement = none\n" . ($settings // ''));
	$node->start;
	sql($node, 'CREATE EXTENSION pg_haul; CREATE EXTENSION amcheck');
	return $node;
}

sub sql
{
	my ($node, $statements) = @_;
	return $node->safe_psql('postgres', $statements);
}

# These return the path of the file.
sub write_file
{
	my ($name, $content) = @_;
	unlink "$directory/$name";
	append_to_file("$directory/$name", $content);
	return "$directory/$name";
}

sub write_query
{
	my ($node, $name, $query) = @_;
	sql($node, "COPY ($query) TO '$directory/$name' (FORMAT csv)");
	return "$directory/$name";
}

sub make_pipe
{
	my ($name) = @_;
	mkfifo("$directory/$name", oct 600) or die "mkfifo: $!";
	return "$directory/$name";
}

# A load from a pipe runs for as long as the pipe is held open.
sub open_pipe
{
	my ($path) = @_;
	open my $handle, '>', $path or die "$path: $!";
	$handle->autoflush(1);
	return $handle;
}

# The same for any two tables, or queries in parentheses, with the same rows.
sub fingerprint
{
	my ($node, $rows) = @_;
	return sql($node,
		"SELECT count(*), sum(hashtextextended(r::text, 0)::numeric) FROM $rows r");
}

# Runs statements in a session named "background", without waiting for them.
sub start_statement
{
	my ($node, $statements) = @_;
	my $output = '';
	my $run = IPC::Run::start(
		[
			'psql', '-XAtq', '-v', 'ON_ERROR_STOP=1', '-c', $statements,
			'-d', $node->connstr('postgres') . ' application_name=background'
		],
		'<', \undef, '&>', \$output,
		IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	return { run => $run, output => \$output };
}

# Returns what they printed, errors included.
sub finish_statement
{
	my ($statement) = @_;
	$statement->{run}->finish;
	return ${ $statement->{output} };
}

# Keeps moving amounts between the rows of table t, until the result is killed.
sub start_moving_amounts
{
	my ($node, $rows) = @_;
	my $script = write_file('move.sql', <<"SQL");
\\set a random(1, $rows)
\\set b random(1, $rows)
BEGIN;
UPDATE t SET balance = balance - 7, memo = memo || 'x' WHERE id = :a;
UPDATE t SET balance = balance + 7, memo = memo || 'y' WHERE id = :b;
COMMIT;
SQL
	my $run = IPC::Run::start([ 'pgbench', '-n', '-T', '600', '-f', $script, $node->connstr('postgres') ],
		'&>', \my $output);

	wait_until($node, 'count(*) > 50 FROM t WHERE balance <> 100');
	return $run;
}

# Each step is a hash.  It replaces any job of that name.
sub create_job
{
	my ($node, $name, @steps) = @_;
	my $definition = JSON::PP->new->encode({ steps => \@steps, max_parallel => 4 });
	return sql($node, "SELECT haul.create_job('$name', \$job\$$definition\$job\$, replace => true)");
}

# These are for start_statement() and finish_statement().
sub start_job
{
	my ($node, $name) = @_;
	return start_statement($node, "CALL haul.run_job('$name')");
}

sub stop_job
{
	my ($node, $job) = @_;
	wait_until($node, q{haul.stop(run_id) FROM haul.progress WHERE kind = 'job'});
	return finish_statement($job);
}

sub wait_until
{
	my ($node, $condition) = @_;
	$node->poll_query_until('postgres', "SELECT $condition")
	  or die "timed out waiting until $condition";
	return;
}

1;
