#!/usr/bin/perl
#
# Transfers from another server.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql fingerprint start_statement finish_statement wait_until start_moving_amounts);
use PostgreSQL::Test::Utils;
use Test::More;

my $source = start_node('source', 'autovacuum = off');
my $target = start_node('target', 'pg_haul.chunk_size = 8kB');
my $folder = PostgreSQL::Test::Utils::tempdir();

sub add_server
{
	my ($name, $database, $user) = @_;
	sql($target, "CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw
	              OPTIONS (host '" . $source->host . "', port '" . $source->port . "', dbname '$database');
	              CREATE USER MAPPING FOR PUBLIC SERVER $name" . (defined $user ? " OPTIONS (user '$user')" : ''));
	return;
}

sub transfer
{
	my ($table, $query, $more) = @_;
	return "SELECT rows_loaded, note FROM haul.transfer('$table', \$q\$$query\$q\$, 'replace', min_rows => 0, "
	  . ($more // 'server => \'old\', workers => 3') . ')';
}

sub error_of
{
	my ($statement) = @_;
	return ($target->psql('postgres', $statement))[2];
}

my $definitions = q{
CREATE TYPE mood AS ENUM ('sad', 'so, "so"');
CREATE TYPE spot AS (x float8, label text);
CREATE TABLE t (id int PRIMARY KEY, balance numeric(9,2), memo text, day date, ratio float8, mood mood, tags text[]);
CREATE TABLE spots (id int, place spot, kind regclass, body bytea);
CREATE TABLE spread (LIKE t) PARTITION BY HASH (id);
CREATE TABLE spread_0 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE spread_1 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 1);
};
sql($target, "CREATE EXTENSION postgres_fdw; CREATE TYPE shifts_the_oids AS (); $definitions");
sql($source, 'DROP EXTENSION pg_haul;' . $definitions . q{
INSERT INTO t SELECT i, 100, CASE WHEN i % 7 > 0 THEN md5(i::text) || E'"é,\n' END,
                     CASE WHEN i % 999 > 0 THEN date '2027-01-04' + i % 500 ELSE 'infinity' END, 1 / 3::float8 * i,
                     (enum_range(NULL::mood))[i % 3], ARRAY[i::text, NULL]
              FROM generate_series(1, 30000) i;
INSERT INTO spread TABLE t;
INSERT INTO spots SELECT i, (i / 7::float8, 'a "b"')::spot, 'spread', int4send(i) FROM generate_series(1, 9000) i;
CREATE VIEW seen AS TABLE t;
ALTER DATABASE postgres SET DateStyle = 'German';
ALTER DATABASE postgres SET extra_float_digits = -4;
ANALYZE});
add_server('old', 'postgres');

sub fingerprint_there
{
	my ($query) = @_;
	local $ENV{PGOPTIONS} = '-c DateStyle=ISO -c extra_float_digits=3';
	return fingerprint($source, "($query)");
}

# Divided or not, the rows are those of the query.
for my $case (
	[ 't', 'TABLE t', '' ],
	[ 'spread', 'TABLE spread', '' ],
	[ 'TABLE ONLY public.t; -- all', 'TABLE t', '' ],
	[ 'SELECT * FROM t x WHERE (id % 9 = 1 OR x.ratio > 7000) AND day IS NOT NULL OR ratio < 77 -- some', undef, '' ],
	[ 'SELECT * FROM t WHERE length(memo) > 1 AND memo <> \'snow\'', undef, '' ],
	[ 'SELECT * FROM t WHERE id = 5', undef, 'plan for it is not a scan' ],
	[ 'SELECT * FROM t WHERE day > \'yesterday\'', undef, 'could tell the time' ],
	[ 'SELECT * FROM t WHERE random() < 2', undef, 'volatile' ],
	[ 'SELECT * FROM t ORDER BY id LIMIT 5000', undef, 'does more than' ],
	[ 'SELECT a.* FROM t a JOIN spread b USING (id)', undef, 'does more than' ],
	[ 'seen', 'TABLE t', 'not all in ordinary tables' ])
{
	my ($query, $same, $note) = @$case;

	like(sql($target, transfer('t', $query)), $note eq '' ? qr/^\d+\|$/ : qr/one connection, since .*$note/, $query);
	is(fingerprint($target, 't'), fingerprint_there(($same // $query) . "\n"), 'its rows');
}
like(sql($target, transfer('t', 'SELECT max(id) AS id FROM t WHERE memo > \'\'')), qr/^1\|.*not a scan/, 'an aggregate is not divided');

is(sql($target, transfer('t', "; SELECT max(id) AS id FROM t WHERE memo <> ';'; -- all\n;")) =~ s/\|.*//r, 1, 'semicolons may surround a query');
like(error_of(transfer('t', 'DELETE FROM t RETURNING id;')), qr/read-only transaction/, 'also one that is no SELECT, and so is refused');

my $order = q{SELECT md5(string_agg(id::text, ',' ORDER BY ctid)) FROM t};
for my $query ('t', 'spread')
{
	my @orders = map { sql($target, transfer('t', $query, "server => 'old', workers => $_") . ";$order") =~ s/.*\n//r } 1, 4;
	is($orders[0], $orders[1], "the order of $query does not depend on the workers");
}

sql($target, transfer('spots', 'spots'));
is(fingerprint($target, 'spots'), fingerprint_there('TABLE spots'), 'types that have no binary form in common');

# An output file
mkdir "$folder/lobs";
for my $table ('t', 'spots')
{
	sql($target, transfer($table, $table, "server => 'old', output_file => '$folder/$table.bin', keep_output => true")
		  . "; TRUNCATE $table; SELECT haul.load('$table', '$folder/$table.bin')");
	is(fingerprint($target, $table), fingerprint_there("TABLE $table"), "the kept file restores $table");
}
sql($target, transfer('spots', 'SELECT * FROM spots WHERE id < 4',
	"server => 'old', output_file => '$folder/few.bin', keep_output => true, options => '{\"lob_dir\": \"$folder/lobs\"}'"));
is(scalar(my @lobs = glob "$folder/lobs/*"), 3, 'with a file for each LOB');

# Character sets
sql($source, q{CREATE DATABASE euc ENCODING 'EUC_JP' TEMPLATE template0; CREATE DATABASE raw ENCODING 'SQL_ASCII' TEMPLATE template0});
$source->safe_psql('euc', q{CREATE TABLE w AS SELECT 1 AS id, convert_from('\xbbb3', 'EUC_JP') AS memo});
$source->safe_psql('raw', q{CREATE TABLE w AS VALUES (1, 'plain'), (2, convert_from('\x955c', 'SQL_ASCII'))});
add_server($_, $_) for 'euc', 'raw';
sql($target, 'CREATE TABLE w (id int, memo text)');
my $codes = q{; SELECT string_agg(to_hex(ascii(memo)), ' ') FROM w};
is(sql($target, transfer('w', 'w', q{server => 'euc'}) . $codes), "1|\n5c71", 'EUC-JP is converted');
is(sql($target, transfer('w', 'w', q{server => 'raw', max_rejects => 1}) . $codes), "1|\n70", 'bad bytes are a reject');
is(sql($target, transfer('w', 'w', q{server => 'raw', options => '{"encoding": "SJIS"}'}) . $codes), "2|\n70 8868",
	'an option says what SQL_ASCII holds');

# One snapshot for all connections, while the source changes
my $writer = start_moving_amounts($source, 30_000);
is(sql($target, transfer('t', 't') . '; SELECT sum(balance) FROM t'), "30000|\n3000000.00", "round $_ is consistent") for 1 .. 3;
$writer->kill_kill;

# A partition that is attached meanwhile is left out, and not read in part.
sql($source, qq{
CREATE TABLE growing (id int) PARTITION BY RANGE (id);
CREATE TABLE early PARTITION OF growing FOR VALUES FROM (1) TO (30001);
INSERT INTO growing SELECT generate_series(1, 30000);
CREATE TABLE late AS SELECT generate_series(30001, 60000) AS id;
CREATE FUNCTION gated(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS \$\$
BEGIN
    WHILE id = 1 AND pg_stat_file('$folder/attached', true) IS NULL LOOP PERFORM pg_sleep(0.01); END LOOP;
    RETURN id;
END \$\$});
my $gated = start_statement($target, transfer('w', 'SELECT gated(id) AS id FROM growing', q{server => 'old', workers => 1}));
wait_until($source, q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'});
sql($source, 'ALTER TABLE growing ATTACH PARTITION late FOR VALUES FROM (30001) TO (60001)');
append_to_file("$folder/attached", '');
finish_statement($gated);
is(sql($target, 'SELECT count(*), max(id) FROM w'), '30000|30000', 'a new partition is left out whole');

# Failures leave the target as it was, and no connection behind.
my $before = fingerprint($target, 't');
my $connections = q{FROM pg_stat_activity WHERE application_name = 'pg_haul transfer'};
like(error_of(transfer('t', 'SELECT id / (id - 25000) AS id FROM t')), qr/server "old" says: division by zero/, 'an error over there');
like(error_of(transfer('t', 'DELETE FROM t RETURNING *')), qr/read-only transaction/, 'the source is only read');
like(error_of(transfer('t', 'SELECT 1) TO STDOUT; COPY (SELECT 2')), qr/syntax error/, 'the query stays one query');

sql($source, q{CREATE FUNCTION held(id int) RETURNS int LANGUAGE plpgsql IMMUTABLE
               AS 'BEGIN IF id > 15000 THEN PERFORM pg_sleep(600); END IF; RETURN id; END'});
for my $case ([ $source, "pg_terminate_backend(min(pid)) $connections", qr/terminating connection|lost the connection/ ],
	[ $target, q{pg_cancel_backend(pid) FROM pg_stat_activity WHERE application_name = 'background'}, qr/canceling statement/ ])
{
	my ($node, $action, $message) = @$case;
	my $running = start_statement($target, transfer('t', 'SELECT held(id) AS id FROM t'));

	wait_until($source, "count(*) = 3 $connections AND wait_event = 'PgSleep'");
	sql($node, "SELECT $action");
	like(finish_statement($running), $message, $action);
	wait_until($source, "count(*) = 0 $connections");
}
is(fingerprint($target, 't'), $before, 'the target is as it was');

# Rights over there and here
sql($source, q{CREATE ROLE limited LOGIN CONNECTION LIMIT 2; GRANT SELECT ON t, spread TO limited;
               ALTER TABLE spread ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON spread USING (id <= 10)});
add_server('narrow', 'postgres', 'limited');
like(sql($target, transfer('t', 'spread', q{server => 'narrow', workers => 2})), qr/^10\|.*only some of the table/, 'row security holds');
wait_until($source, "count(*) = 0 $connections");
like(sql($target, transfer('t', 't', q{server => 'narrow', workers => 4})), qr/^30000\|there were only 2 of 4 connections/,
	'it makes do with fewer connections');
sql($target, 'CREATE ROLE plain; GRANT ALL ON t TO plain');
like(error_of('SET ROLE plain;' . transfer('t', 't')), qr/permission denied for foreign server old/, 'the server needs USAGE');
sql($target, 'GRANT USAGE ON FOREIGN SERVER old TO plain');
like(error_of('SET ROLE plain;' . transfer('t', 't')), qr/a password is required/, 'and a password');

# A source that has pg_haul extracts the rows itself.
sql($source, 'CREATE EXTENSION pg_haul; ALTER DATABASE postgres SET log_statement = \'all\'');
for my $table ('t', 'spots')
{
	like(sql($target, transfer($table, $table)), qr/^\d+\|(?!the query)/, "$table is extracted");
	is(fingerprint($target, $table), fingerprint_there("TABLE $table"), 'its rows');
}
like(slurp_file($source->logfile), qr/statement: SELECT FROM haul.extract/, 'by the source');
is(sql($target, transfer('t', 'SELECT * FROM spread WHERE false')), '0|', 'no rows');
is(sql($target, transfer('t', 'spread', q{server => 'narrow'})), '10|', 'row security holds there too');
like(error_of(transfer('t', 'SELECT id / (id - 25000) AS id FROM t')), qr/server "old" says: division by zero/, 'and errors arrive');

done_testing();
