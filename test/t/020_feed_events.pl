#!/usr/bin/perl
#
# What Debezium's and wal2json's events mean.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql fingerprint);
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', "wal_level = logical\ntimezone = 'Asia/Tokyo'");
my $timeout = $PostgreSQL::Test::Utils::timeout_default;
my $json = JSON::PP->new->canonical->allow_nonref;
my ($directory, $files);

# Replaces the feed f, after running the statements.  It is not started.
sub new_feed
{
	my ($statements, $options) = @_;

	$directory = PostgreSQL::Test::Utils::tempdir();
	sql($node, qq{
		SELECT haul.drop_feed(name) FROM haul.feeds;
		SET client_min_messages = warning;
		DROP TABLE IF EXISTS t;
		$statements;
		SELECT haul.create_feed('f', directory => '$directory', options => '{@{[ $options // '' ]}}')});
	return;
}

# Adds a file of these lines and has it applied.  Returns the error, or nothing.
sub apply
{
	my (@lines) = @_;

	append_to_file("$directory/.new", join "\n", @lines);
	rename "$directory/.new", sprintf('%s/%04d', $directory, ++$files) or die "rename: $!";
	return ($node->psql('postgres', qq{
		SELECT haul.stop_feed('f'); SELECT haul.start_feed('f'); SELECT haul.wait_feed('f', '$timeout s')}))[2];
}

sub table { return sql($node, q{SELECT string_agg(t::text, ' ' ORDER BY t::text) FROM t}); }

# The rows are JSON text.  Any fields make a schema.
sub event
{
	my ($op, $before, $after, @fields) = @_;
	my $payload = qq({"before":$before,"after":$after,"op":"$op",)
	  . '"source":{"schema":"public","table":"t","txId":5,"lsn":100,"ts_ms":1600000000000}}';
	my @parts = map { { field => $_, type => 'struct', fields => \@fields } } qw(before after);

	return $payload if !@fields;
	return '{"schema":' . $json->encode({ type => 'struct', fields => \@parts }) . qq(,"payload":$payload});
}

# The samples

SKIP:
{
	my $samples = ($ENV{PG_HAUL_SAMPLES} // '') . '/debezium';
	skip 'PG_HAUL_SAMPLES does not name the sample files', 1 if !-d $samples;

	for my $sample (qw(schema-exclude schema-include replica-identity))
	{
		new_feed(q{
			CREATE SCHEMA IF NOT EXISTS inventory;
			DROP TABLE IF EXISTS inventory.products;
			CREATE TABLE inventory.products (id int PRIMARY KEY, name text NOT NULL, description text, weight float8)});
		my $error = apply(slurp_file("$samples/postgres-$sample.jsonl"));

		if ($sample eq 'replica-identity')
		{
			like($error, qr/does not say which row.*line 16/s, "$sample: the delete names no row");
			is(sql($node, 'SELECT count(*), sum(weight) FILTER (WHERE id = 111) FROM inventory.products'),
				'11|5.17', "$sample: the events before it");
			next;
		}
		is( $error . sql($node, q{
				SELECT count(*), min(id), max(id), round(sum(weight)::numeric, 3) FROM inventory.products;
				SELECT description FROM inventory.products WHERE id IN (106, 110) ORDER BY id;
				SELECT weight FROM inventory.products WHERE id IN (107, 110) ORDER BY id}),
			"10|101|110|42.565\n18oz carpenter hammer\nnew water resistent white wind breaker\n5.1\n0.5",
			$sample);
	}
}

# Debezium's values

sub named
{
	my ($type, $name, %parameters) = @_;
	$name = $name =~ /^[A-Z]/ ? "org.apache.kafka.connect.data.$name" : "io.debezium.$name";
	return { type => $type, name => $name, parameters => \%parameters };
}

# Each is a column's type, a value in an event, what it means, and its schema.
sub check_values
{
	my ($name, $options, @cases) = @_;
	my @numbers = 0 .. $#cases;

	new_feed('CREATE TABLE t (' . join(', ', map { "c$_ $cases[$_][0]" } @numbers) . ')', $options);

	# The second finds its schema ready.
	my $event = event('c', 'null', '{' . join(',', map { qq("c$_":$cases[$_][1]) } @numbers) . '}',
		map { +{ %{ $cases[$_][3] }, field => "c$_" } } grep { $cases[$_][3] } @numbers);
	is(apply($event, $event), '', $name);
	is( sql($node, 'SELECT DISTINCT ' . join(', ', map { "c$_\::text" } @numbers) . ' FROM t'),
		sql($node, 'SELECT ' . join(', ', map { "'$_->[2]'::$_->[0]::text" } @cases)),
		"$name: the values");
	return;
}

my $moment = '2018-06-20 15:13:16.945';
my @plain = (
	[ 'date', 17702, '2018-06-20', named('int32', 'time.Date') ],
	[ 'date', -1, '1969-12-31', named('int32', 'Date') ],
	[ 'date', -2147472692, 'infinity', named('int32', 'time.Date') ],
	[ 'date', -2147472691, '-infinity', named('int32', 'time.Date') ],
	[ 'date[]', '[0,null]', '{1970-01-01,NULL}', { type => 'array', items => named('int32', 'time.Date') } ],
	[ 'timestamp', '9223372036825200000', 'infinity', named('int64', 'time.MicroTimestamp') ],
	[ 'timestamp', '-9223372036832400000', '-infinity', named('int64', 'time.MicroTimestamp') ],
	[ 'timestamptz', '"2018-06-20T15:13:16.945Z"', "$moment+00", named('string', 'time.ZonedTimestamp') ],
	[ 'timetz', '"13:51:30Z"', '13:51:30+00', named('string', 'time.ZonedTime') ],
	[ 'interval', 90000000001, '25:00:00.000001', named('int64', 'time.MicroDuration') ],
	[ 'interval', '"P1Y2M3DT4H5M6.78S"', '14 mons 3 days 4:05:06.78', named('string', 'time.Interval') ],
	[ 'numeric', '{"scale":3,"value":"/y4="}', '-0.210', named('struct', 'data.VariableScaleDecimal') ],
	[ 'numeric', '"12.50"', '12.50', { type => 'string' } ],
	[ 'numeric', '"NAN"', 'NaN', { type => 'string' } ],
	[ 'float8', '"-Infinity"', '-Infinity', { type => 'double' } ],
	[ 'int8', '9223372036854775807', '9223372036854775807', { type => 'int64' } ],
	[ 'bool', 'true', 't', { type => 'boolean' } ],
	[ 'bytea', '"AFz/"', '\x005cff', { type => 'bytes' } ],
	[ 'bit(10)', '"BQI="', '1000000101', named('bytes', 'data.Bits', length => '10') ],
	[ 'jsonb', '"{\"a\": [1]}"', '{"a": [1]}', named('string', 'data.Json') ],
	[ 'point', '{"x":1.5,"y":-2,"wkb":"","srid":null}', '(1.5,-2)', named('struct', 'data.geometry.Point') ],
	[ 'text[]', '["a\"b","NULL",null]', '{"a\"b","NULL",NULL}', { type => 'array', items => { type => 'string' } } ],
	[ 'text', '"\u00e9\ud83d\ude00"', "\xc3\xa9\xf0\x9f\x98\x80", { type => 'string' } ]);
my @adaptive = (
	[ 'time(3)', 54796945, '15:13:16.945', named('int32', 'time.Time') ],
	[ 'time', 86400000000, '24:00', named('int64', 'time.MicroTime') ],
	[ 'timestamp(3)', 1529507596945, $moment, named('int64', 'time.Timestamp') ],
	[ 'timestamp(3)', '9223372036825200', 'infinity', named('int64', 'time.Timestamp') ],
	[ 'timestamp(3)', '-9223372036832400', '-infinity', named('int64', 'time.Timestamp') ],
	[ 'timestamp', 1529507596945104, "${moment}104", named('int64', 'time.MicroTimestamp') ],
	[ 'timestamp', -1, '1969-12-31 23:59:59.999999', named('int64', 'time.MicroTimestamp') ]);
my @milliseconds = (
	[ 'time', 1, '00:00:00.001', named('int32', 'Time') ],
	[ 'timestamptz', 1529507596945, "$moment+00", named('int64', 'Timestamp') ]);
my @nanoseconds = (
	[ 'timestamp', '9223372036854775807', 'infinity', named('int64', 'time.NanoTimestamp') ],
	[ 'timestamp', '-9223372036854775808', '-infinity', named('int64', 'time.NanoTimestamp') ],
	[ 'time', 1500, '00:00:00.000002', named('int64', 'time.NanoTime') ],
	[ 'timestamp', '1529507596945104400', "${moment}104", named('int64', 'time.NanoTimestamp') ]);
my @bytes = (
	[ 'numeric(9,2)', '"BOI="', '12.50', named('bytes', 'Decimal', scale => '2') ],
	[ 'numeric(9,2)', '"1234"', '-26588.24', named('bytes', 'Decimal', scale => '2') ],
	[ 'numeric(30,0)', '"AQAAAAAAAAAA"', '18446744073709551616', named('bytes', 'Decimal', scale => '0') ]);

sub bare
{
	my (@cases) = @_;
	return map { [ @{$_}[ 0 .. 2 ] ] } @cases;
}

check_values('with a schema', '', @plain, @adaptive, @milliseconds, @nanoseconds, @bytes,
	[ 'interval', 2000000000, '2 s', named('int64', 'time.NanoDuration') ]);
check_values('with none', '', bare(@plain), [ 'bit(1)', 'true', '1' ], [ 'numeric(3,1)', 1.25, '1.3' ]);
check_values('adaptive', '"time_unit": "adaptive"', bare(@adaptive));
check_values('milliseconds', '"time_unit": "milliseconds"', bare(@milliseconds));
check_values('microseconds', '"time_unit": "microseconds"', [ 'timestamp(3)', 1529507596945000, $moment ]);
check_values('nanoseconds', '"time_unit": "nanoseconds"', bare(@nanoseconds));
check_values('decimals as bytes', '"decimals": "bytes"', bare(@bytes));
check_values('decimals as text', '"decimals": "text"', [ 'numeric(9,2)', '"1234"', '1234' ]);

for my $case (
	[ 'timestamp', 1529507596945, '', 'what unit.*"time_unit"' ],
	[ 'numeric(9,2)', '"BOI="', '', 'text or base 64.*"decimals"' ],
	[ 'numeric(9,2)', '"1234"', '', 'text or base 64' ],
	[ 'numeric', '"BOI="', '"decimals": "bytes"', 'what scale' ],
	[ 'varbit', '"BQ=="', '', 'how many bits' ],
	[ 'bit(2)', '"BQ=="', '', 'more than 2 bits' ],
	[ 'timestamp', '9223372036854775807', '"time_unit": "milliseconds"', 'out of range' ])
{
	my ($type, $value, $options, $error) = @$case;

	new_feed("CREATE TABLE t (v $type)", $options);
	like(apply(event('c', 'null', qq({"v":$value}))), qr/$error/s, "$value is not guessed at for $type");
}

# Dates as people write them, in any of the forms

for my $case (
	[ 'date', '"03/04/2026"', '2026-04-03' ],
	[ 'timestamp', '"03/04/2026 05:06"', '2026-04-03 05:06' ],
	[ 'date[]', '["03/04/2026"]', '{2026-04-03}' ],
	[ 'daterange', '"[03/04/2026,)"', '[2026-04-03,)' ],
	[ 'stay', '{"day":"03/04/2026"}', '(2026-04-03)' ])
{
	my ($type, $value, $meant) = @$case;

	new_feed("DROP TYPE IF EXISTS stay; CREATE TYPE stay AS (day date); CREATE TABLE t (v $type)");
	like(
		apply(
			qq({"op":"c","table":"t","after":{"v":$value}}),
			qq({"action":"I","table":"t","columns":[{"name":"v","value":$value}]}),
			event('c', 'null', qq({"v":$value}))),
		qr/is ambiguous without the option "date_format".*line 1\b/s, "$value is not guessed at for $type");
	sql($node, q{SELECT haul.alter_feed('f', options => '{"date_format": "DMY"}')});
	is(apply() . sql($node, "SELECT count(*) FROM t WHERE v = '$meant'::$type"), 3, 'but an option settles it');
}
check_values('dates that can mean one thing', '',
	[ 'date', '"13/04/2026"', '2026-04-13' ], [ 'date', '"12345-01-02"', '12345-01-02' ],
	[ 'timestamptz', '"0044-03-15 01:02:03+09:18:59 BC"', '0044-03-15 01:02:03+09:18:59 BC' ],
	[ 'timestamptz', '"Fri Apr 03 10:00:00 2026 UTC"', '2026-04-03 10:00+00' ]);
check_values('a mask', '"date_format": "DD.MM.YY", "timestamp_format": "datestyle"',
	[ 'date', '"03.04.26"', '2026-04-03' ], [ 'date', 17702, '2018-06-20' ],
	[ 'timestamp', '"03/04/2026"', '2026-03-04' ]);

# Values that the source did not log

my $unavailable = '__debezium_unavailable_value';
my $encoded = 'X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==';
my @toasted = (
	[ 'jsonb', '"[1]"', qq("$unavailable"), named('string', 'data.Json') ],
	[ 'text', '"' . 'x' x 100_000 . '"', qq("$unavailable"), { type => 'string' } ],
	[ 'bytea', '"AA=="', qq("$encoded"), { type => 'bytes' } ],
	[ 'text[]', '["a"]', qq(["$unavailable"]), { type => 'array', items => { type => 'string' } } ],
	[ 'int[]', '[1]', $json->encode([ unpack 'C*', $unavailable ]), { type => 'array', items => { type => 'int32' } } ],
	[ 'uuid[]', '[]', '["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]', { type => 'array', items => { type => 'string' } } ]);

for my $has_schema (0, 1)
{
	my @numbers = 0 .. $#toasted;
	my @fields = $has_schema ? map { +{ %{ $toasted[$_][3] }, field => "c$_" } } @numbers : ();
	my $change = sub {
		my ($op, $id, $n) = @_;
		my $values = join ',', map { qq("c$_":$toasted[$_][ $op eq 'c' ? 1 : 2 ]) } @numbers;
		return event($op, 'null', qq({"id":$id,"n":$n,$values}), @fields);
	};

	new_feed('CREATE TABLE t (id int PRIMARY KEY, n int, ' . join(', ', map { "c$_ $toasted[$_][0]" } @numbers) . ')');
	is( apply($change->('c', 1, 0), $change->('c', 2, 0), $change->('c', 3, 0), $change->('u', 2, 1))
		  . apply($change->('u', 3, 2))
		  . sql($node, q{SELECT sum(n), count(DISTINCT to_jsonb(t) - 'id' - 'n'), min(length(c1)) FROM t}),
		'3|1|100000', 'placeholders leave values as they are, in the batch of the insert or later');
}

new_feed(q{CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a'), (2, 'b')},
	'"unavailable_value": "?"');
apply(event('u', 'null', '{"id":1,"v":"?"}'), event('u', 'null', qq({"id":2,"v":"$unavailable"})));
is(table(), "(1,a) (2,$unavailable)", 'another placeholder');
like(apply(event('c', 'null', '{"id":3,"v":"?"}')), qr/lacks a value that column "v" needs/, 'an insert cannot have one');

# Debezium's other events

new_feed(q{CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'a')});
is(apply(event('d', '{"id":1,"v":""}', 'null')) . table(), '', 'a key change, with a stop after its delete');
is(apply('null', '{"schema":null,"payload":null}') . table(), '', 'after its tombstone');
is(apply(event('c', 'null', '{"id":2,"v":"a"}')) . apply() . table(), '(2,a)', 'and after its insert');

is(apply(event('r', 'null', '{"id":2,"v":"b"}')) . table(), '(2,b)', 'a snapshot replaces a row');
is( apply('{"ts_ms":1}', '{"source":{},"ddl":"DROP TABLE t"}', '{"op":"m","source":{},"message":{}}') . table(),
	'(2,b)', 'heartbeats, changes of schema and messages do nothing');
is( apply(event('c', 'null', '{"id":3}'), event('t', 'null', 'null'), event('c', 'null', '{"id":2}')) . table(),
	'(2,)', 'a truncate between inserts');
is( apply('{"status":"BEGIN","id":"5:90","event_count":null}', event('c', 'null', '{"id":4}')) . table(),
	'(2,)', 'a transaction with a BEGIN waits');
is(apply('{"status":"END","id":"5:110","event_count":1}') . table(), '(2,) (4,)', 'for its END');
is(sql($node, 'SELECT extract(epoch FROM source_time)::int FROM haul.feed_status'), 1600000000, 'and has its time');
like(apply(map { event('c', 'null', qq({"id":$_})) } 5, 4) . table(),
	qr/duplicate key.*\(2,\) \(4,\)\z/s, 'events with one txId fail together');

# wal2json itself

SKIP:
{
	skip 'wal2json is not installed', 1 if $node->psql('postgres', q{LOAD 'wal2json'});

	# Minor releases since August 2026 decode only with the plugins that this lists.
	sql($node, q{ALTER DATABASE postgres SET output_plugin_libraries = wal2json})
	  if sql($node, q{SELECT current_setting('output_plugin_libraries', true)});
	sql($node, q{SELECT pg_create_logical_replication_slot('s', 'wal2json')});

	my $tables = q{
		CREATE TABLE typed (
			id int PRIMARY KEY, b bool, i int8, f float8, fl real, n numeric, m money, t text, c char(4),
			y bytea, ys bytea[], yd public.blob, d date, ts timestamp, tz timestamptz, tt timetz, iv interval,
			u uuid, j json, jb jsonb, a int[], ta text[], bits varbit, ip inet, p point, rg int4range,
			e public.mood, pair public.pair, "Odd ""name" text);
		CREATE TABLE toasted (id int PRIMARY KEY, n int, v text);
		ALTER TABLE toasted ALTER v SET STORAGE EXTERNAL;
		CREATE TABLE keyless (LIKE toasted INCLUDING STORAGE, j json, y bytea);
		ALTER TABLE keyless REPLICA IDENTITY FULL;
		CREATE TABLE emptied (id int PRIMARY KEY)};
	my @tables = qw(typed toasted keyless emptied);

	sql($node, q{
		CREATE DOMAIN blob AS bytea;
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		CREATE TYPE pair AS (a int, b text);
		CREATE SCHEMA source;
		SET search_path = source;} . $tables . q{;
		INSERT INTO typed VALUES (
			1, true, -9223372036854775808, 1.7976931348623157e308, '-0', 1.500, 12.34, E'"\\\\\n\t\x01\u00e9', 'a',
			'\x005c78ff', ARRAY['\x5c'::bytea, NULL], '\x01', '0044-03-15 BC', 'infinity', '2020-01-02 03:04:05.678+09',
			'01:02+03', '1 mon -2 days 3 s', md5('')::uuid, '{"a":  1, "a": 2}', '"s"', '[2:3]={1,NULL}',
			'{{"a,b",""},{NULL,"NULL"}}', '0101', '::1/64', '(1,2)', '[1,5)', 'glad', '(1,"x y")', 'null');
		INSERT INTO typed (id, y, t, jb) VALUES (2, '', '', 'null'), (3, NULL, NULL, NULL);
		SELECT setseed(0.2);
		INSERT INTO typed (id, f, n, y) SELECT i, random(), random()::numeric ^ 9, sha256(int4send(i))
			FROM generate_series(10, 200) i;
		UPDATE typed SET id = -id, b = false WHERE id % 3 = 1;
		DELETE FROM typed WHERE id % 7 = 0;
		SELECT pg_logical_emit_message(true, 'a', 'b'), pg_logical_emit_message(false, 'a', 'b');

		INSERT INTO toasted SELECT i, 0, repeat(md5(i::text), 500) FROM generate_series(1, 3) i;
		UPDATE toasted SET n = 1;
		UPDATE toasted SET id = 4 WHERE id = 1;

		INSERT INTO keyless SELECT 1, NULL, repeat('x', 9000), '{}', '\xff' FROM generate_series(1, 4);
		UPDATE keyless SET n = 1 WHERE ctid = (SELECT min(ctid) FROM keyless);
		DELETE FROM keyless WHERE ctid = (SELECT min(ctid) FROM keyless);

		INSERT INTO emptied VALUES (1), (2);
		BEGIN; INSERT INTO emptied VALUES (3); TRUNCATE emptied; INSERT INTO emptied VALUES (1); COMMIT});

	for my $included ('', 'transaction types', 'xids timestamp', 'transaction xids timestamp types type-oids lsn pk')
	{
		my %options = ((map { $_ => 0 } qw(transaction types)), map { $_ => 1 } split ' ', $included);
		my $options = join '', map { ", 'include-$_', '$options{$_}'" } sort keys %options;

		new_feed("DROP SCHEMA IF EXISTS target CASCADE; CREATE SCHEMA target; SET search_path = target; $tables");
		sql($node, join '', map { "SELECT haul.map_table('f', 'source.$_', 'target.$_');" } @tables);
		is( apply(sql($node, qq{
				SELECT data FROM pg_logical_slot_peek_changes(
					's', NULL, NULL, 'format-version', '2', 'add-tables', 'source.*' $options)})),
			'', "wal2json, including \"$included\"");
		is(fingerprint($node, "(TABLE target.$_)"), fingerprint($node, "(TABLE source.$_)"), "table $_") for @tables;
	}
}

done_testing();
