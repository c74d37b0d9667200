#!/usr/bin/perl
#
# Jobs under pg_cron, as its client and as its background worker.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql write_file make_pipe open_pipe wait_until create_job);
use JSON::PP;
use Test::More;

my $node = start_node('main', 'max_worker_processes = 24');

plan skip_all => 'pg_cron is not installed'
  if !sql($node, q{SELECT count(*) FROM pg_available_extensions WHERE name = 'pg_cron'});

$node->append_conf('postgresql.conf', "shared_preload_libraries = pg_cron\ncron.host = '" . $node->host . q{'});
$node->restart;

my $pipe = make_pipe('pipe');
my $pattern = write_file('t1-7.csv', "1\n") =~ s/t1-7/\${partition}-\${day}/r;
write_file('t2-7.csv', "2\n");
sql(
	$node, q{
	CREATE EXTENSION pg_cron;
	CREATE ROLE operator LOGIN IN ROLE pg_read_server_files;
	GRANT USAGE ON SCHEMA cron TO operator;
	GRANT CREATE ON SCHEMA public TO operator;
	ALTER ROLE operator SET pg_haul.min_parallel_input = '1GB'});

{
	local $ENV{PGUSER} = 'operator';

	sql(
		$node, q{
		CREATE TABLE t (n int) PARTITION BY LIST (n);
		CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
		CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
		CREATE TABLE other (n int)});

	# Its notices are more than the queue of pg_cron's worker holds.
	create_job(
		$node, 'good',
		{ load => { target => 't', each_partition => JSON::PP::true, source => $pattern, mode => 'replace' } },
		{ sql => q{DO $$ BEGIN FOR i IN 1 .. 200 LOOP RAISE NOTICE '%', repeat('x', 1000); END LOOP; END $$} });
	create_job($node, 'bad', { load => { target => 'other', source => write_file('bad.csv', "1\nx\n") } });
	create_job($node, 'slow', { load => { target => 'other', source => $pipe } });
	create_job($node, 'unrun', { sql => 'INSERT INTO other VALUES (0)' });

	# Other schedules have to wait for the minute.
	my %schedules = (
		good => q{CALL haul.run_job('good', jsonb_build_object('day', 3 + 4))},
		bad => q{CALL haul.run_job('bad')},
		slow => q{CALL haul.run_job('slow')},
		slow_too => q{CALL haul.run_job('slow')},
		unrun => q{CALL haul.run_job('unrun'); SELECT 1});
	sql($node, "SELECT cron.schedule('$_', '\@reboot', \$\$$schedules{$_}\$\$)") for keys %schedules;
}

for my $mode (qw(off on))
{
	my $ended = q{FROM cron.job_run_details WHERE status IN ('succeeded', 'failed')};

	sql($node, 'TRUNCATE t, other, cron.job_run_details, haul.run_log');
	my $before = sql($node, q{SELECT nextval('haul.run_id_seq')});
	$node->append_conf('postgresql.conf', "cron.use_background_workers = $mode");
	$node->restart;

	wait_until($node, "count(*) = 1 FROM haul.runs WHERE status = 'skipped' AND run_id > $before");
	my $handle = open_pipe($pipe);
	print {$handle} "5\n";
	close $handle;
	wait_until($node, "count(*) = 5 $ended");

	my $outcomes = sql($node,
		"SELECT jobname, status, return_message FROM cron.job JOIN (SELECT * $ended) d USING (jobid) ORDER BY 1");
	like($outcomes, qr/^good\|succeeded.*^slow\|succeeded.*^slow_too\|succeeded/ms, "workers $mode: jobs run");
	like($outcomes, qr/^bad\|failed\|ERROR: +invalid input syntax/m, 'pg_cron shows a failure');
	like($outcomes, qr/^unrun\|failed\|ERROR: .* cannot run inside a transaction block/m,
		'and refuses two statements');
	is( sql(
			$node, "SELECT string_agg(job || ' ' || status, ', ' ORDER BY job, status)
			        FROM haul.runs WHERE kind = 'job' AND owner = 'operator' AND run_id > $before"),
		'bad failed, good ok, slow ok, slow skipped',
		'so does haul.runs, and the overlap');
	is(sql($node, 'SELECT array_agg(n ORDER BY n) FROM (TABLE t UNION ALL TABLE other) r'),
		'{1,2,5}', 'nothing is half loaded');
}

done_testing();
