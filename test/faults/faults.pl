#!/usr/bin/perl
# The cases of test/faults/run.  Five in a row have the same work, and a fault of each kind.
#
# After the fault, the rows must be those from before the work or from after it, as its
# outcome says.  Work that failed is done again, and must then leave the right rows.
# amcheck goes over the table and its indexes both times.
use strict;
use warnings FATAL => 'all';

use Digest::MD5 qw(md5);
use Fault qw(measure inject revive);
use HaulPublisher qw(add_server);
use HaulTest qw(start_node sql fingerprint wait_until);
use PostgreSQL::Test::Utils;
use Test::More;
use Work qw(make_inputs choose_work pick);

my ($disks, $seed, $first, $last) = @ARGV;
my @disks = map { "$disks/$_" } qw(data wal output);
my $output = $disks[2];
my @faults = qw(cancel terminate kill crash full);

# Few buffers and little WAL make for writes and checkpoints in the middle of the work.
my $source = start_node('source', "logical_decoding_work_mem = 64kB\n",
	allows_streaming => 'logical');
my $node = start_node(
	'target', q{
	shared_preload_libraries = pg_haul
	shared_buffers = 8MB
	min_wal_size = 2MB
	max_wal_size = 16MB
	wal_recycle = off
	checkpoint_warning = 0
	autovacuum = off
	jit = off
	track_commit_timestamp = on
	client_min_messages = error
	}, extra => [ '--data-checksums', '--wal-segsize=1', "--waldir=$disks/wal/pg_wal" ]);

$node->stop;
system_or_bail('mv', $node->data_dir, "$disks/data/pgdata");
symlink "$disks/data/pgdata", $node->data_dir or die "symlink: $!";
$node->start;
add_server($node, 'postgres', $source);
make_inputs($source, $node, $output);

# Seeds that are close together would give first numbers that are, too.
sub reseed
{
	my ($purpose) = @_;
	return srand unpack 'N', md5("$seed $purpose");
}

sub listing
{
	return join ' ', sort grep { !/^\.\.?$/ } slurp_dir($output);
}

# With "minimal", the server writes no WAL for what a transaction has itself created.
sub set_wal_level
{
	my ($level) = @_;
	return if sql($node, 'SHOW wal_level') eq $level;
	$node->append_conf('postgresql.conf', "wal_level = $level\nmax_wal_senders = 0\n");
	$node->restart;
	return;
}

sub prepare
{
	my ($work) = @_;

	unlink map { "$output/$_" } split ' ', listing();
	sql($node, 'SELECT haul.drop_feed(name) FROM haul.feeds; SELECT haul.drop_job(name) FROM haul.jobs;
		DROP SCHEMA IF EXISTS w CASCADE; CREATE SCHEMA w; TRUNCATE haul.reject_log');
	sql($source, $work->{source_before}) if $work->{source_before};
	sql($node, "BEGIN; $work->{prepare}; COMMIT; VACUUM haul.feed_queue; CHECKPOINT");
	sql($source, $work->{source_after}) if $work->{source_after};
	return;
}

sub expected
{
	my ($query) = @_;
	CORE::state %known;
	return $known{$query} //= fingerprint($node, "($query)");
}

# Files are read by COPY.
sub actual
{
	my ($work) = @_;
	return fingerprint($node, 'w.t') if !$work->{extract};
	sql($node, "CREATE TABLE IF NOT EXISTS w.copied (LIKE w.t); TRUNCATE w.copied;
		COPY w.copied FROM PROGRAM '$work->{extract}' (FORMAT csv)");
	return fingerprint($node, 'w.copied');
}

sub amcheck
{
	my $corruption = sql($node, q{
		SELECT v.* FROM pg_class c, verify_heapam(c.oid, check_toast => true) v
		WHERE relnamespace = 'w'::regnamespace AND relkind = 'r';
		SELECT FROM pg_index JOIN pg_class c ON c.oid = indexrelid, bt_index_parent_check(c.oid, true)
		WHERE relnamespace = 'w'::regnamespace AND relkind = 'i' AND indisvalid});
	die "amcheck: $corruption\n" if $corruption =~ /\S/;
	return;
}

sub check_done
{
	my ($work) = @_;

	sql($node, $work->{settle}) if $work->{settle};
	die "the rows are wrong once the work is done\n" if actual($work) ne expected($work->{after});
	amcheck();
	die "an index is left out of use\n" if sql($node, 'SELECT 1 FROM pg_index WHERE NOT indisvalid');
	if ($work->{feed})
	{
		my $counts = sql($node, 'SELECT inserts, updates, deletes FROM haul.feed_status');
		die "the feed counts $counts\n" if $counts ne $work->{feed};
	}
	elsif ($work->{extract})
	{
		my ($manifest) = glob "$output/*.haul-manifest";
		sql($node, "SELECT haul.load('w.copied', '$manifest', mode => 'replace')");
		die "the manifest leads to other rows\n" if fingerprint($node, 'w.copied') ne expected($work->{after});
	}
	return;
}

# Returns whether the work is still to be done.  A session that was lost may have committed.
sub check_interrupted
{
	my ($work, $is_lost) = @_;
	my $rows = actual($work);

	amcheck();
	if ($work->{partial})
	{
		die "the job has left part of a transaction\n" if $rows ne fingerprint($node, "($work->{partial})");
		return $rows ne expected($work->{after}) || sql($node, 'SELECT 1 FROM haul.job_positions');
	}
	return 1 if $rows eq expected($work->{before});

	# Nothing takes back the files of an extract that has ended.
	return 0 if ($is_lost || $work->{extract}) && $rows eq expected($work->{after});
	die "the work failed, but has changed the rows\n";
}

sub check_nothing_is_left
{
	wait_until($node, q{NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid <> pg_backend_pid()
		AND backend_type ~ 'client backend|parallel worker|pg_haul helper')});
	die "a run is still shown as running\n" if sql($node, q{SELECT 1 FROM haul.runs WHERE status = 'running'});
	die "temporary files are left\n" if sql($node, 'SELECT 1 FROM pg_ls_tmpdir()');
	return;
}

# A feed needs no help, unless the fault kept it from being started.
sub resume_feed
{
	sql($node, q{SELECT haul.start_feed(name) FROM haul.feed_status WHERE state = 'stopped';
		SELECT haul.wait_feed('f', '60 s')});
	return;
}

# Returns whether the fault came in the middle of the work.
sub run_case
{
	my ($work, $fault) = @_;

	prepare($work);
	my $started_at = sql($node, 'SELECT now()');
	my $files = listing();
	my $log_size = -s $node->logfile;
	my $outcome = inject($node, $work, $fault);
	my $has_crashed = ($outcome->{sent_at} && $fault->{kind} =~ /kill|crash/)
	  || slurp_file($node->logfile, $log_size) =~ /PANIC: .*No space left on device/;
	my $has_failed = $outcome->{output} =~ /\S/;
	my $has_landed = $outcome->{was_full};

	revive($node) if $has_crashed;
	die "the work failed by itself: $outcome->{output}\n"
	  if $has_failed && !$outcome->{sent_at} && !$outcome->{was_full};

	if ($work->{feed})
	{
		resume_feed();
		$has_landed ||= $outcome->{sent_at}
		  && sql($node, "SELECT 1 FROM w.t
			WHERE pg_xact_commit_timestamp(xmin) > to_timestamp($outcome->{sent_at}) LIMIT 1");
	}
	elsif ($has_failed)
	{
		check_nothing_is_left();
		$has_landed ||= sql($node, "SELECT 1 FROM haul.runs
			WHERE started_at > '$started_at' AND status IN ('failed', 'stopped', 'interrupted')");
		die "the directory has changed: @{[ listing() ]}\n" if !$has_crashed && listing() ne $files;
		sql($node, $work->{statements})
		  if check_interrupted($work, $has_crashed || $fault->{kind} eq 'terminate');
	}

	# What has committed must be in the WAL as well.
	revive($node) if $fault->{kind} eq 'crash';
	check_done($work);

	die "the server's log has: $1\n"
	  if slurp_file($node->logfile, $log_size) =~
	  /^(.*(?:TRAP:|leak|PANIC: (?!.*No space)|by signal (?!9:|6: Abort)).*)$/m;
	return $has_landed ? 1 : 0;
}

my (%landed, %tried, $work, $usual);

for my $number ($first .. $last)
{
	my $group = int($number / @faults);

	if (!$work || $number % @faults == 0)
	{
		reseed("work $group");
		$work = choose_work($group);
		set_wal_level(pick('minimal', 'replica'));
		prepare($work);
		$usual = measure($node, $work, @disks);
		die "$work->{name} fails with no fault: $usual->{output}" if $usual->{output} =~ /\S/;
	}

	reseed("fault $number");
	my $kind = $faults[ $number % @faults ];
	my $share = 0.1 + rand 0.85;
	my $disk = pick(grep { $usual->{room}{$_} > 100_000 } @disks) // $disks[0];
	my $name = sprintf '%d: %s, %s at %.0f%%', $number, $work->{name},
	  $kind eq 'full' ? 'full ' . ($disk =~ s{.*/}{}r) : $kind, 100 * $share;
	my %fault = (
		kind => $kind,
		victim => rand,
		cpu => $share * $usual->{cpu},
		disk => $disk,
		room => $share * $usual->{room}{$disk});

	my $has_landed = eval { run_case($work, \%fault) };
	ok(defined $has_landed, $name . ($has_landed // 1 ? '' : ' (missed)')) or do { diag $@; last };
	for my $heading ($kind, $work->{name} =~ /^(\w+)/, 'all')
	{
		$tried{$heading}++;
		$landed{$heading} += $has_landed;
	}
}

note sprintf '%-10s %4d of %4d faults came in the middle of the work', $_, $landed{$_}, $tried{$_}
  for sort keys %tried;
done_testing();
