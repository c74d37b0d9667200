# Runs statements, and brings a fault about while they are at work.
#
# A fault's moment is a share of the CPU time that the work took when nothing went wrong,
# so it does not move when the machine is busy.  A full disk leaves that share of the room.
package Fault;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use HaulTest qw(start_statement finish_statement);
use List::Util qw(max sum0);
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep time);

our @EXPORT_OK = qw(measure inject revive);

my %signals = (cancel => 'INT', terminate => 'TERM', kill => 'KILL');

# Empty if the process has gone.
sub proc_file
{
	my ($path) = @_;
	open my $file, '<', "/proc/$path" or return '';
	my $line = <$file>;
	close $file;
	return $line // '';
}

sub postmaster
{
	my ($node) = @_;
	return (slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/)[0];
}

sub children
{
	my ($pid) = @_;
	return split ' ', proc_file("$pid/task/$pid/children");
}

# A feed is the work of its own processes, and not of the session that waits for it.
sub workers
{
	my ($postmaster, $work) = @_;
	my $title = $work->{feed} ? qr/pg_haul (?!launcher|starter)/
	  : qr/\[local\]|parallel worker|pg_haul (?!launcher)/;
	return grep { proc_file("$_/cmdline") =~ /^postgres: .*$title/ } children($postmaster);
}

# Returns the nanoseconds that they have all had so far.
sub note_cpu
{
	my ($cpu, @pids) = @_;
	for my $pid (@pids)
	{
		$cpu->{$pid} = $1 if proc_file("$pid/schedstat") =~ /^(\d+)/;
	}
	return sum0 values %$cpu;
}

sub is_running
{
	my ($statement) = @_;
	sleep 0.002;
	$statement->{run}->pump_nb if $statement->{run}->pumpable;
	return $statement->{run}->pumpable;
}

sub free_bytes
{
	my @disks = @_;
	my ($output) = run_command([ 'stat', '-f', '-c', '%a %S', @disks ]);
	return map { /(\d+) (\d+)/ && $1 * $2 } split /\n/, $output;
}

# Returns what the work printed, its CPU time, and the most room that it took on each disk.
sub measure
{
	my ($node, $work, @disks) = @_;
	my $postmaster = postmaster($node);
	my @before = free_bytes(@disks);
	my $statement = start_statement($node, $work->{statements});
	my (%cpu, %room);

	for (my $runs = 1; $runs;)
	{
		$runs = is_running($statement);
		note_cpu(\%cpu, workers($postmaster, $work));

		my @now = free_bytes(@disks);
		$room{ $disks[$_] } = max($room{ $disks[$_] } // 0, $before[$_] - $now[$_]) for keys @disks;
	}
	return { output => finish_statement($statement), cpu => note_cpu(\%cpu), room => \%room };
}

sub fill_disk
{
	my ($node, $work, $fault) = @_;
	my $ballast = "$fault->{disk}/ballast";
	my $log_size = -s $node->logfile;
	my $was_full = sub { slurp_file($node->logfile, $log_size) =~ /No space left on device|Check free disk space/ };
	my ($free) = free_bytes($fault->{disk});

	run_command([ 'fallocate', '-l', max(1, $free - int $fault->{room}), $ballast ]);
	my $statement = start_statement($node, $work->{statements});

	# A feed tries again until there is room.
	while (is_running($statement))
	{
		unlink $ballast if $work->{feed} && $was_full->();
	}
	unlink $ballast;
	return { output => finish_statement($statement), was_full => scalar $was_full->() };
}

# Nothing gets to write another byte, or to notice that another process has died.
sub crash
{
	my ($node, $postmaster) = @_;
	kill 'STOP', $postmaster;

	my @pids = children($postmaster);
	kill 'STOP', @pids;
	kill 'KILL', @pids;
	$node->kill9;
	sleep 0.01 while kill 0, $postmaster, @pids;
	return 1;
}

sub send_signal
{
	my ($node, $work, $fault) = @_;
	my $postmaster = postmaster($node);
	my $statement = start_statement($node, $work->{statements});
	my (%cpu, $sent_at);

	while (is_running($statement))
	{
		next if $sent_at;
		my @pids = workers($postmaster, $work);
		next if note_cpu(\%cpu, @pids) < $fault->{cpu} || !@pids;

		my $now = time;
		$sent_at = $now
		  if $fault->{kind} eq 'crash' ? crash($node, $postmaster)
		  : kill $signals{ $fault->{kind} }, $pids[ $fault->{victim} * @pids ];
	}
	return { output => finish_statement($statement), sent_at => $sent_at };
}

sub inject
{
	my ($node, $work, $fault) = @_;
	return $fault->{kind} eq 'full' ? fill_disk($node, $work, $fault) : send_signal($node, $work, $fault);
}

# Has the server recover from its WAL, whether it is gone, running, or recovering already.
sub revive
{
	my ($node) = @_;

	$node->stop('immediate', fail_ok => 1);
	$node->start;
	return;
}

1;
