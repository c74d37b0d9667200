# Other servers that tests start, on the loopback interface.
package HaulServer;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IO::Socket::INET;
use IPC::Run;
use POSIX ();
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(start_server kill_server python_has $PYTHON);

# Debian's modules are for this one.
our $PYTHON = '/usr/bin/python3';

my %running;

sub python_has
{
	my ($module) = @_;
	return -x $PYTHON && IPC::Run::run([ $PYTHON, '-c', "import $module" ], '&>', \my $output);
}

# Returns once it listens on the port.  Its output goes to the test's log.
sub start_server
{
	my ($port, @command) = @_;

	# The children of one that was killed can go on listening for a moment.
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		last if !IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $port);
		sleep 0.1;
	}

	my $pid = fork // die "fork: $!";

	if ($pid == 0)
	{
		setpgrp;
		open STDIN, '<', '/dev/null' or die "/dev/null: $!";
		exec @command or POSIX::_exit(1);
	}
	$running{$pid} = 1;

	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return $pid if IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $port);
		last if waitpid($pid, POSIX::WNOHANG) != 0;
		sleep 0.1;
	}
	die "$command[0] has not started";
}

sub kill_server
{
	my ($pid) = @_;
	kill 'KILL', -$pid;
	waitpid $pid, 0;
	delete $running{$pid};
	return;
}

END
{
	local $? = $?;
	kill_server($_) for keys %running;
}

1;
