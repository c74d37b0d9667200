#!/usr/bin/perl
#
# A queue's changes are applied once, whatever senders, other sessions and crashes do.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql start_statement finish_statement wait_until);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node(
	'queue', q(
shared_preload_libraries = pg_haul
deadlock_timeout = 100ms
max_prepared_transactions = 2
));

sql($node, <<'SQL');
CREATE FUNCTION send(op text, source text, after jsonb, elements jsonb DEFAULT NULL) RETURNS bigint
LANGUAGE sql
RETURN haul.enqueue('q', jsonb_build_object('op', op, 'table', source, 'after', after,
                                            'elements', elements));
SQL

sub create_feed
{
	my ($settings) = @_;
	sql($node, "SELECT haul.create_feed('q', queue => true, $settings), haul.start_feed('q')");
	return;
}

# What a query gives once the feed has caught up.
sub applied
{
	my ($query) = @_;
	sql($node, "SELECT haul.wait_feed('q', '$PostgreSQL::Test::Utils::timeout_default s')");
	return sql($node, $query);
}

sub log_since
{
	my ($offset) = @_;
	return slurp_file($node->logfile, $offset);
}

# Elements that do not exist

sql($node, 'CREATE TABLE cust (id int PRIMARY KEY, name text, tel text[])');
my %reports = (output => [ 1, 1 ], msgoutput => [ 1, 0 ], sqloutput => [ 0, 1 ], nooutput => [ 0, 0 ]);

for my $skips (qw(true false))
{
	for my $info (sort keys %reports)
	{
		for my $op (qw(set delete))
		{
			my $offset = -s $node->logfile;
			my $case = "$op with $skips and $info";

			create_feed("skip_mvcelmwarn => $skips, sqlerr_skip_info => '$info'");
			sql($node, <<"SQL");
TRUNCATE cust;
INSERT INTO cust VALUES (1, 'old', '{a}');
SELECT send('c', 'cust', '{"id": 2, "name": "other"}'),
       send('u', 'cust', '{"id": 1, "name": "new"}', '[{"column": "tel", "op": "$op", "index": 2}]');
SQL
			$node->psql('postgres', q(SELECT haul.wait_feed('q')));
			my ($warnings, $rows) = $skips eq 'true' ? @{ $reports{$info} } : (0, 1);
			is( sql(
					$node, q(
					SELECT state, (SELECT string_agg(cust::text, ' ' ORDER BY id) FROM cust),
					       (SELECT count(*) FROM haul.unimported WHERE sqlstate = '2202E')
					FROM haul.feed_status)),
				($skips eq 'true' ? 'running|(1,new,{a}) (2,other,)' : 'error|(1,old,{a})') . "|$rows",
				"$case: the feed and the tables");
			sql($node, q(SELECT haul.drop_feed('q')));

			# A worker that stops says so after it has stored the error.
			$node->wait_for_log(qr/has stopped: cannot $op element 2/, $offset) if $skips eq 'false';
			is(scalar(() = log_since($offset) =~ /WARNING: .* ignored part .* cannot $op element 2/g),
				$warnings, "$case: warnings");
		}
	}
}

# Senders that commit out of order

sql($node, 'CREATE TABLE bag (n int)');
create_feed(q(skip_sqlstates => '{40000,40P01,55P03}'));
for my $n (1, 2)
{
	sql($node, qq(BEGIN; SELECT send('c', 'bag', '{"n": $n}'); PREPARE TRANSACTION 'sender $n'));
}
sql($node, q(SELECT send('c', 'bag', '{"n": 3}')));
is(applied('SELECT array_agg(n) FROM bag'), '{3}', 'open transactions hold up no other');
sql($node, q(COMMIT PREPARED 'sender 2'));
is(applied('SELECT array_agg(n) FROM bag'), '{3,2}', 'a late one is applied');
$node->restart;
sql($node, q(COMMIT PREPARED 'sender 1'));
is(applied('SELECT array_agg(n) FROM bag'), '{3,2,1}', 'and one that outlasts a restart');

# A deadlock, which the worker is the one to notice

sql($node, q(TRUNCATE cust; INSERT INTO cust VALUES (1, 'old'), (2, 'old'), (3, 'old')));
sql($node, q(BEGIN; UPDATE cust SET tel = '{gate}' WHERE id = 2; PREPARE TRANSACTION 'gate'));
my $local = start_statement($node, <<'SQL');
SET deadlock_timeout = '1h';
UPDATE cust SET tel = '{local}' WHERE id = 3;
DO $$ BEGIN
    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND NOT granted) LOOP
        PERFORM pg_sleep(0.01);
    END LOOP;
END $$;
UPDATE cust SET tel = '{local}' WHERE id = 1;
SQL
wait_until($node, q(count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'));
sql($node, q(SELECT send('u', 'cust', jsonb_build_object('id', i, 'name', 'fed')) FROM generate_series(1, 3) i));
wait_until($node, q(count(*) = 2 FROM pg_locks WHERE NOT granted));
sql($node, q(COMMIT PREPARED 'gate'));
unlike(finish_statement($local), qr/ERROR/, 'the local session gets through');
is( applied(q(SELECT string_agg(cust::text, ' ' ORDER BY id) FROM cust)),
	'(1,fed,{local}) (2,fed,{gate}) (3,fed,{local})',
	'and so does the feed');
wait_until($node, q(deadlocks > 0 FROM pg_stat_database WHERE datname = current_database()));
is(sql($node, 'SELECT skipped, (SELECT count(*) FROM haul.unimported) FROM haul.feed_status'),
	'0|0', 'a deadlock is not skipped, though its code is listed');

# A row that is updated here while the worker looks for it.  Comparing the row before it
# holds the worker up, and only an operator can tell that (2,1) is the row's (2,0).

sql($node, <<'SQL');
CREATE FUNCTION same_x(a point, b point) RETURNS boolean LANGUAGE sql
RETURN (SELECT a[0] = b[0] FROM pg_advisory_xact_lock_shared(1));
CREATE OPERATOR === (LEFTARG = point, RIGHTARG = point, FUNCTION = same_x);
CREATE OPERATOR CLASS by_x DEFAULT FOR TYPE point USING hash AS OPERATOR 1 ===;
CREATE TABLE spots (n int, place point, local int);
CREATE INDEX ON spots (n);
CREATE INDEX ON spots (local);
INSERT INTO spots VALUES (1, '(1,0)'), (1, '(2,0)');
SELECT haul.map_table('q', 'spots', 'spots', kind => 'merge', key => '{n,place}');
SQL
sql($node, q(BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate'));
sql($node, q{SELECT haul.enqueue('q', '{"op": "d", "table": "spots", "key": {"n": 1, "place": "(2,1)"}}')});
wait_until($node, q(count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted));
sql($node, 'UPDATE spots SET local = 1 WHERE place[0] = 2');
sql($node, q(COMMIT PREPARED 'gate'));
is(applied('SELECT place FROM spots'), '(1,0)', 'a row is found though it moves meanwhile');
sql($node, q(SELECT haul.drop_feed('q')));

# A helper commits its share, and the worker cannot store the feed's progress.

sql($node, 'CREATE TABLE keyed (n bigint PRIMARY KEY)');
create_feed('workers => 2');
applied('SELECT');
sql($node, q(BEGIN; SELECT FROM haul.feed_progress FOR UPDATE; PREPARE TRANSACTION 'gate'));
sql($node, q(SELECT send('c', 'keyed', jsonb_build_object('n', n)) FROM generate_series(1, 2000) n));
wait_until($node, q(count(*) > 0 FROM keyed));
sql($node, 'SELECT pg_terminate_backend(pid, 180000) FROM haul.feed_status');
sql($node, q(COMMIT PREPARED 'gate'));
is(applied('SELECT count(*), (SELECT inserts FROM haul.feed_status) FROM keyed'),
	'2000|2000', 'changes are counted though their helper commits alone');
sql($node, q(SELECT haul.drop_feed('q')));

# The same, with numbers that leap and go back: the first sender has the last change too.
# Another commits only afterwards, with numbers among those that the helper has applied.

sql($node, 'TRUNCATE keyed');
sql($node, q(SELECT haul.create_feed('q', queue => true, workers => 2)));
my $rows = q(SELECT count(send('c', 'keyed', jsonb_build_object('n', n))) FROM generate_series);
sql($node, q(BEGIN; SELECT pg_advisory_xact_lock(1); PREPARE TRANSACTION 'gate'));
my $first = start_statement($node,
	"BEGIN; $rows(1, 500) n; SELECT pg_advisory_xact_lock(1); $rows(501, 1000) n; COMMIT");
wait_until($node, q(count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted));
sql($node, "$rows(1001, 1500) n");
sql($node, "BEGIN; $rows(1501, 1600) n; PREPARE TRANSACTION 'late'");
sql($node, "$rows(1601, 2000) n; SELECT setval('haul.change_id_seq', 10000000000)");
sql($node, q(COMMIT PREPARED 'gate'));
finish_statement($first);

sql($node, q(BEGIN; SELECT FROM haul.feed_progress FOR UPDATE; PREPARE TRANSACTION 'gate'));
sql($node, q(SELECT haul.start_feed('q')));
wait_until($node, q(count(*) > 0 FROM keyed));
$node->stop;
$node->start;
sql($node, q(COMMIT PREPARED 'late'));
sql($node, q(COMMIT PREPARED 'gate'));
is( applied('SELECT count(*), (SELECT (inserts, queued) FROM haul.feed_status), (SELECT count(*) FROM haul.feed_share) FROM keyed'),
	'2000|(2000,0)|0', 'each is applied once, whatever their numbers');

# A transaction can send changes and then drop the extension.

sql($node, q(SELECT haul.stop_feed('q')));
sql($node, <<'SQL');
BEGIN;
SELECT send('c', 'keyed', '{"n": 0}');
CREATE TEMP TABLE source AS SELECT pg_get_functiondef('send'::regproc) AS definition;
DROP EXTENSION pg_haul CASCADE;
CREATE EXTENSION pg_haul;
SELECT definition FROM source \gexec
SELECT haul.create_feed('q', queue => true), haul.start_feed('q'), send('c', 'keyed', '{"n": -1}');
COMMIT;
SQL
is(applied('SELECT array_agg(n) FROM keyed WHERE n < 1'), '{-1}', 'what was sent goes with the extension');
sql($node, q(SELECT haul.drop_feed('q')));

# Kills.  Senders note what they send, in transactions of one row or of many.

srand 1;

sql($node, <<'SQL');
CREATE TABLE sent (n bigserial);
CREATE PROCEDURE keep_sending() LANGUAGE plpgsql AS $$
DECLARE
    after jsonb;
BEGIN
    LOOP
        FOR i IN 1..CASE WHEN random() < 0.1 THEN 600 ELSE 1 END LOOP
            INSERT INTO sent DEFAULT VALUES RETURNING to_jsonb(sent) INTO after;
            PERFORM send('c', 'bag', after), send('c', 'keyed', after);
        END LOOP;
        COMMIT;
        PERFORM pg_sleep(0.002);
    END LOOP;
END $$;
SQL

my $differences = q(
	SELECT count(*) FROM (SELECT FROM (TABLE sent UNION ALL TABLE bag UNION ALL TABLE keyed) rows
	                      GROUP BY n HAVING count(*) <> 3) wrong);

for my $workers (1, 2)
{
	sql($node, 'TRUNCATE bag, keyed, sent');
	create_feed("workers => $workers");

	for my $victim (qw(worker server worker server))
	{
		my @senders = map { start_statement($node, 'CALL keep_sending()') } 1 .. 2;
		my $before = sql($node, 'SELECT inserts FROM haul.feed_status');

		wait_until($node, "inserts > $before AND pid IS NOT NULL FROM haul.feed_status");
		sleep rand 0.2;
		if ($victim eq 'worker')
		{
			sql($node, 'SELECT pg_terminate_backend(pid) FROM haul.feed_status');
			sql($node,
				q(SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'background'));
		}
		else
		{
			$node->stop('immediate');
			$node->start;
		}
		finish_statement($_) for @senders;
	}

	is(applied($differences), 0, "with $workers workers, each row is there once");
	is( sql($node, 'SELECT queued, inserts - 2 * (SELECT count(*) FROM sent) FROM haul.feed_status'),
		'0|0', 'and is counted once');
	sql($node, q(SELECT haul.drop_feed('q')));
}

done_testing();
