#!/usr/bin/perl
#
# Every kind of table and change that a publication can have arrives as it was.
use strict;
use warnings FATAL => 'all';

use HaulPublisher
  qw(start_pair on_both follow catch_up is_level status_of open_session run_in close_session error_of);
use HaulTest qw(sql wait_until);
use Test::More;

my ($source, $target) = start_pair('logical_decoding_work_mem = 64kB');

# So that they are read as one backlog.
sub while_stopped
{
	my ($feed, $statements) = @_;
	catch_up($feed);
	sql($target, "SELECT haul.stop_feed('$feed')");
	sql($source, $statements);
	sql($target, "SELECT haul.start_feed('$feed')");
	return;
}

sub drop_feed
{
	my ($feed) = @_;
	return sql($target, "SELECT haul.drop_feed('$feed')");
}

on_both(q{
	CREATE TABLE toasted (id int PRIMARY KEY, n int, long text);
	CREATE TABLE long_key (id text PRIMARY KEY, n int);
	CREATE TABLE keyless (n int, doc json, note text);
	CREATE TABLE made (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, n int,
	                   twice int GENERATED ALWAYS AS (2 * n) STORED);
	ALTER TABLE toasted ALTER long SET STORAGE EXTERNAL;
	ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;
	ALTER TABLE keyless REPLICA IDENTITY FULL, ALTER note SET STORAGE EXTERNAL});
sql($source, q{
	INSERT INTO toasted VALUES (1, 0, repeat('a', 9000));
	INSERT INTO made (n) VALUES (1), (2)});
follow('rows', 'toasted, long_key, keyless, made');
while_stopped('rows', q{
	INSERT INTO toasted VALUES (2, 0, repeat('b', 9000)), (3, 0, repeat('c', 9000));
	UPDATE toasted SET n = n + 1;
	UPDATE toasted SET id = id + 10 WHERE id < 3;
	UPDATE toasted SET id = 1 WHERE id = 3;
	UPDATE toasted SET n = n + 1;
	INSERT INTO long_key VALUES (repeat('k', 2300), 0);
	UPDATE long_key SET n = 1;
	INSERT INTO keyless SELECT nullif(i % 3, 0), CASE WHEN i % 2 = 0 THEN '{"a":  1}'::json END,
	                           CASE WHEN i % 6 = 1 THEN repeat('d', 9000) END
	FROM generate_series(1, 24) i;
	DELETE FROM keyless WHERE ctid IN ('(0,3)', '(0,6)', '(0,7)');
	UPDATE keyless SET n = 9 WHERE ctid IN ('(0,1)', '(0,2)', '(0,9)');
	INSERT INTO made (n) VALUES (3);
	UPDATE made SET n = n + 5;
	UPDATE made SET id = DEFAULT WHERE id = 1});
is_level('rows', [qw(toasted long_key)], 'unchanged TOAST values, and key changes');
is_level('rows', ['keyless'], 'rows with no key: NULLs, json and duplicates');
is_level('rows', ['made'], 'identity and generated columns');
is(status_of('rows', 'rows_copied, transactions, inserts, updates, deletes'),
	'3|13|28|17|3', 'all are counted');

sql($source, 'ALTER TABLE made ADD extra text; INSERT INTO made (n, extra) VALUES (7, 7)');
like(catch_up('rows'), qr/has a column "extra" that table "made" lacks/, 'a new column is named');
sql($target, 'ALTER TABLE made ADD extra text');
wait_until($target, 'EXISTS (SELECT FROM made WHERE extra IS NOT NULL)');
is_level('rows', ['made'], 'and once it is added the feed goes on by itself');

on_both('CREATE TABLE late (id int PRIMARY KEY, n int); CREATE TABLE quiet (LIKE late)');
while_stopped('rows', q{
	INSERT INTO late SELECT i, 0 FROM generate_series(1, 100) i;
	ALTER PUBLICATION rows ADD TABLE late;
	UPDATE late SET id = -id WHERE id < 10;
	INSERT INTO late VALUES (101, 1)});
is_level('rows', ['late'], 'a table that is added later is copied, and gets no change twice');
sql($source, q{
	INSERT INTO quiet VALUES (1, 1); ALTER PUBLICATION rows ADD TABLE quiet;
	DELETE FROM late WHERE id > 90});
is_level('rows', [qw(late quiet)], 'so is one that has had no change since');
wait_until($source, 'count(*) = 1 FROM pg_replication_slots');
drop_feed('rows');

# Partitions

my $parted = q{
	CREATE TABLE NAME (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
	CREATE TABLE NAME_low PARTITION OF NAME FOR VALUES FROM (0) TO (50);
	CREATE TABLE NAME_high (v text, id int NOT NULL);
	ALTER TABLE NAME ATTACH PARTITION NAME_high DEFAULT;};
on_both($parted =~ s/NAME/leaves/gr);
sql($source, ($parted =~ s/NAME/root/gr) . ($parted =~ s/NAME/joined/gr));
sql($target, q{
	CREATE TABLE joined (id int PRIMARY KEY, v text);
	CREATE TABLE root (id int PRIMARY KEY, v text) PARTITION BY HASH (id);
	CREATE TABLE root_0 PARTITION OF root FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE root_1 PARTITION OF root FOR VALUES WITH (MODULUS 2, REMAINDER 1)});
sql($source, "INSERT INTO $_ SELECT i, i FROM generate_series(1, 99) i") for qw(leaves root joined);
follow('root', 'root WITH (publish_via_partition_root)');
follow('leaves', 'leaves, joined', before => q{
	SELECT haul.map_table('leaves', s, 'joined') FROM unnest('{joined_low,joined_high}'::text[]) s});
catch_up($_) for qw(root leaves);
sql($source, "
	UPDATE $_ SET id = id + 101 WHERE id % 7 = 0; UPDATE $_ SET v = 'new' WHERE id % 5 = 0;
	DELETE FROM $_ WHERE id % 11 = 0; INSERT INTO $_ VALUES (0, 'first')") for qw(leaves root joined);
is_level('root', ['root'], 'through the root, into other partitions');
is_level('leaves', [qw(leaves joined)], 'by partition, into namesakes or into one table');
is( sql($target, q{SELECT count(*) FILTER (WHERE matches), count(*) FILTER (WHERE NOT matches)
	               FROM haul.verify_feed('leaves') WHERE target <> 'joined'::regclass OR NOT matches}),
	'2|0', 'a target with several sources is not said to differ');
sql($source, 'TRUNCATE root, leaves_low; INSERT INTO root VALUES (1)');
is_level($_, [$_], "truncating partitions of $_") for qw(root leaves);
drop_feed($_) for qw(root leaves);

# Filters of the publication, and mappings

sql($source, q{
	CREATE TABLE wide (id int PRIMARY KEY, v text, secret text);
	CREATE TABLE items (id int PRIMARY KEY, price int);
	ALTER TABLE items REPLICA IDENTITY FULL;
	INSERT INTO wide SELECT i, i, 'x' FROM generate_series(1, 20) i;
	INSERT INTO items SELECT i, i FROM generate_series(1, 20) i});
sql($target, q{
	CREATE TABLE wide (v text, own int DEFAULT 5, id bigint PRIMARY KEY);
	CREATE TABLE dear (id int PRIMARY KEY, cents int);
	CREATE TABLE merged (id int PRIMARY KEY, price int, other text);
	CREATE TABLE history (id int, price int, change_kind text);
	INSERT INTO merged VALUES (1, NULL, 'kept')});
follow('mapped', 'wide (id, v) WHERE (id > 10), items', before => q{
	SELECT haul.map_table('mapped', 'items', 'dear', map => '{"cents": "price * 100"}', filter => 'id > 10');
	SELECT haul.map_table('mapped', 'items', 'merged', kind => 'merge');
	SELECT haul.map_table('mapped', 'items', 'history', kind => 'history')});
my @mapped = (
	[ '(SELECT v, 5, id FROM wide WHERE id > 10)', 'wide' ],
	[ '(SELECT id, price * 100 FROM items WHERE id > 10)', 'dear' ],
	[ "(SELECT *, CASE id WHEN 1 THEN 'kept' END FROM items)", 'merged' ]);
is_level('mapped', [ @mapped, [ 'items', '(SELECT id, price FROM history)' ] ],
	'the first copy goes through row filters, column lists and mappings');
sql($source, q{
	UPDATE wide SET id = 30 WHERE id = 1; UPDATE wide SET id = 1 WHERE id = 15;
	UPDATE wide SET v = 'new', secret = 'y'; UPDATE items SET price = 21 - price WHERE id % 2 = 0});
is_level('mapped', \@mapped, 'and so do rows that move in and out');
drop_feed('mapped');

# Foreign keys and triggers.  The child comes first, as it would in a restored database.

on_both(q{
	CREATE TABLE child (id serial PRIMARY KEY, parent int);
	CREATE TABLE parent (id int PRIMARY KEY);
	ALTER TABLE child ADD FOREIGN KEY (parent) REFERENCES parent});
sql($source, 'INSERT INTO parent VALUES (1); INSERT INTO child (parent) VALUES (1)');
sql($target, q{
	CREATE TABLE fired (name text);
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql
	AS 'BEGIN INSERT INTO public.fired VALUES (TG_NAME); RETURN NULL; END';
	CREATE TRIGGER origin AFTER INSERT ON parent FOR EACH ROW EXECUTE FUNCTION note();
	CREATE TRIGGER replica AFTER INSERT ON parent FOR EACH ROW EXECUTE FUNCTION note();
	ALTER TABLE parent ENABLE REPLICA TRIGGER replica});
for my $triggers (qw(replica origin))
{
	sql($target, 'TRUNCATE parent, child, fired');
	follow($triggers, 'child, parent', arguments => "triggers => '$triggers'");
	is_level($triggers, [qw(parent child)], "$triggers: tables with foreign keys are copied");
	while_stopped($triggers, q{
		BEGIN;
		INSERT INTO parent VALUES (2); INSERT INTO child (parent) VALUES (2);
		TRUNCATE parent RESTART IDENTITY CASCADE;
		INSERT INTO parent VALUES (1); INSERT INTO child (parent) VALUES (1);
		COMMIT});
	is_level($triggers, [qw(parent child)], "$triggers: and truncated between inserts");
	is(sql($target, 'SELECT name, count(*) FROM fired GROUP BY name'),
		"$triggers|3", "$triggers: only those triggers fire");
	drop_feed($triggers);
}

# Transactions that are sent before they commit

for my $size (-1, 0)
{
	my $fill = sub { "INSERT INTO large SELECT i, '$_[0]' FROM generate_series($_[0]000, $_[0]999) i;" };

	on_both('DROP TABLE IF EXISTS large; CREATE TABLE large (id int PRIMARY KEY, v text)');
	sql($target, 'ALTER TABLE large ADD added int');
	follow('large', 'large', arguments => qq{options => '{"catch_up_size": $size}'});
	catch_up('large');

	my $open = open_session($source, 'BEGIN;' . $fill->(1));
	while_stopped('large', "
		BEGIN; @{[ $fill->(2) ]} ROLLBACK;
		BEGIN; @{[ $fill->(3) ]}
		SAVEPOINT a; @{[ $fill->(4) ]} ROLLBACK TO a; @{[ $fill->(5) ]} RELEASE a;
		SAVEPOINT b; SAVEPOINT c; @{[ $fill->(6) ]} RELEASE c; @{[ $fill->(7) ]}
		ROLLBACK TO b; @{[ $fill->(8) ]} COMMIT");
	is_level('large', [ [ 'large', '(SELECT id, v FROM large)' ] ],
		"catch_up_size $size: nothing that is open or rolled back is applied");

	# The source skips what it knows to be rolled back, so these must be sent first.
	run_in($open,
		"SAVEPOINT a; SAVEPOINT b; @{[ $fill->(9) ]} RELEASE b; @{[ $fill->(10) ]}
		 SAVEPOINT c; ALTER TABLE large ADD never int; @{[ $fill->(11) ]}");

	# A newer source gets only as far as the DDL, and then waits for its lock.
	for (1 .. $PostgreSQL::Test::Utils::timeout_default)
	{
		last if !error_of($target, q{SELECT haul.wait_feed('large', '1 s')});
		last if sql($source, q{SELECT count(*) FROM pg_locks WHERE relation = 'large'::regclass AND NOT granted});
	}
	close_session($open,
		"ROLLBACK TO a; @{[ $fill->(12) ]} ALTER TABLE large ADD added int;
		 UPDATE large SET added = id WHERE id % 2 = 0; COMMIT; INSERT INTO large VALUES (0, 0, 0)");
	is_level('large', ['large'], "catch_up_size $size: savepoints and DDL in what has been sent");

	# A new start makes the source spill these.  It then sends them, but not their rollback.
	$open = open_session($source,
		"BEGIN; @{[ $fill->(13) ]} SAVEPOINT a; @{[ map { $fill->($_) } 14 .. 19 ]}");
	while_stopped('large', 'DELETE FROM large WHERE id = 0');
	catch_up('large');
	sql($target, q{SELECT haul.stop_feed('large')});
	close_session($open,
		"INSERT INTO large VALUES (1); ROLLBACK TO a; @{[ $fill->(20) ]}
		 SAVEPOINT b; @{[ $fill->(21) ]} COMMIT");
	sql($target, q{SELECT haul.start_feed('large')});
	is_level('large', ['large'], "catch_up_size $size: a rollback that the source does not mention");
	drop_feed('large');
	sql($source, 'DROP PUBLICATION large');
}

# One that fills a backlog by itself, between two others.  Its last change fails.
on_both('CREATE TABLE huge (id int PRIMARY KEY, v text)');
follow('huge', 'huge');
catch_up('huge');
sql($target, 'INSERT INTO huge VALUES (400)');
while_stopped('huge', q{
	INSERT INTO huge VALUES (0);
	INSERT INTO huge SELECT i, repeat('x', 90000) FROM generate_series(1, 400) i;
	UPDATE huge SET v = 'after' WHERE id < 2});
like(catch_up('huge'), qr/duplicate key/, 'a transaction of more than a backlog can fail');
is( sql($target, q{
		SELECT l.number, l.place > p.place, l.source_time >= p.source_time, p.inserts
		FROM haul.unimported_log l JOIN haul.feed_progress p USING (feed_id)}),
	'401|t|t|1', 'at a change that has its number, place and time');
sql($target, q{SELECT haul.skip_change('huge')});
is_level('huge', [ [ ('(SELECT * FROM huge WHERE id < 400)') x 2 ] ], 'which alone is skipped');
drop_feed('huge');

# Values, whatever the settings of either side.  An enum makes the copy go as text.

on_both(q{
	CREATE TYPE mood AS ENUM ('sad', 'glad');
	CREATE TYPE pair AS (a int, b text);
	CREATE TABLE as_binary (t text, id serial PRIMARY KEY, b bool, s int2, l int8, f float4,
		d float8, n numeric, c char(3), y bytea, day date, ts timestamp(2), tz timestamptz,
		span interval, u uuid, j json, jb jsonb, ip inet, bits varbit, p point, r int4range,
		a text[], v tsvector, m money);
	CREATE TABLE as_text (LIKE as_binary INCLUDING ALL, e mood, pr pair, rel regclass);
	CREATE TABLE "bögen" ("größe" text)});
my $values = q{
	INSERT INTO as_binary VALUES (U&'\FEFF' || 'first', DEFAULT, true, -1, 1e18, 0.1, 1 / 3::float8,
		'1.500', 'a', '\x005c0a', '2001-02-03', '0044-03-15 BC', '2020-01-01 00:00+09',
		'-1 day -2 hours', md5('')::uuid, '{"a":  1}', '[1.0, null]', '::1/64', '101', '(0.1,2)',
		'[1,5)', '[0:2]={NULL,"NULL",é}', 'a:1 b', 12.34);
	INSERT INTO as_binary (t, f, d, n, day)
	VALUES (E'\\\\.', 'NaN', '-0', 'NaN', 'infinity'), (E'a\tb\r\n\\\\N', NULL, NULL, NULL, NULL),
	       ('', '-Infinity', 1e-310, 1e-30, NULL), (NULL, NULL, NULL, NULL, NULL);
	INSERT INTO as_text SELECT *, 'glad', (1, 'x,"y')::pair, 'as_binary' FROM as_binary
	ON CONFLICT DO NOTHING;
	INSERT INTO "bögen" VALUES ('süß')};
sql($source, $values);
sql($source, q{
	CREATE ROLE odd SUPERUSER LOGIN; ALTER ROLE odd SET datestyle = 'SQL, DMY';
	ALTER ROLE odd SET intervalstyle = sql_standard; ALTER ROLE odd SET extra_float_digits = -3;
	CREATE PUBLICATION types FOR TABLE as_binary, as_text, "bögen"});
sql($target, q{
	CREATE ROLE odd SUPERUSER LOGIN; ALTER ROLE odd SET array_nulls = off;
	ALTER ROLE odd SET client_encoding = LATIN1; ALTER ROLE odd SET intervalstyle = sql_standard;
	CREATE USER MAPPING FOR odd SERVER source OPTIONS (user 'odd');
	SET ROLE odd;
	SELECT haul.create_feed('types', 'types', 'source'); SELECT haul.start_feed('types')});
is_level('types', [$_], "values are copied: $_") for qw(as_binary as_text "bögen");
sql($source, $values);
is_level('types', [qw(as_binary as_text "bögen")], 'and streamed');
is(sql($target, q{SELECT count(*) FROM haul.verify_feed('types') WHERE matches}), 3, 'and verified');
drop_feed('types');

on_both('CREATE TABLE uncopied (id int PRIMARY KEY)');
sql($source, 'INSERT INTO uncopied VALUES (1); CREATE PUBLICATION uncopied FOR TABLE uncopied');
my $create = q{haul.create_feed('uncopied', 'uncopied', 'source', copy_data => false)};
$target->psql('postgres', "DO \$\$ BEGIN PERFORM $create; RAISE division_by_zero; END \$\$");
is(sql($source, 'SELECT count(*) FROM pg_replication_slots WHERE NOT temporary'),
	0, 'a feed that is rolled back leaves no slot');

my $creator = open_session($target, "BEGIN; SELECT $create");
sql($source, 'INSERT INTO uncopied VALUES (2)');
close_session($creator, q{SELECT haul.start_feed('uncopied'); COMMIT});
is_level('uncopied', [ [ '(SELECT 2)', 'uncopied' ] ],
	'with no copy, a feed has the changes since it was created');
drop_feed('uncopied');

on_both('CREATE TABLE lapsed (id int PRIMARY KEY); CREATE TABLE steady (id int PRIMARY KEY)');
sql($source, 'INSERT INTO lapsed VALUES (1), (2); INSERT INTO steady VALUES (0)');
follow('lapses', 'lapsed, steady');
for my $way (
	[ 'published', $source, 'ALTER PUBLICATION lapses DROP TABLE lapsed', 'ALTER PUBLICATION lapses ADD TABLE lapsed' ],
	[ 'mapped', $target, q{SELECT haul.map_table('lapses', 'lapsed', NULL)}, q{SELECT haul.unmap_table('lapses', 'lapsed')} ])
{
	my ($name, $node, $leave, $return) = @$way;

	catch_up('lapses');
	sql($node, $leave);
	sql($source, 'UPDATE lapsed SET id = id + 10');
	catch_up('lapses');
	sql($node, $return);
	like(catch_up('lapses'), qr/"lapsed" has missed changes/, "a table that was not $name for a while stops the feed");
	sql($target, q{DELETE FROM lapsed; SELECT haul.start_feed('lapses')});
	is_level('lapses', ['lapsed'], 'and is copied again once it is empty');
}

while_stopped('lapses', q{
	INSERT INTO steady VALUES (1);
	DROP TABLE steady;
	CREATE TABLE steady (id int PRIMARY KEY);
	INSERT INTO steady VALUES (2);
	ALTER PUBLICATION lapses ADD TABLE steady});
like(catch_up('lapses'), qr/"steady" has missed changes/, 'so does one that is dropped and created again');
sql($target, q{DELETE FROM steady; SELECT haul.start_feed('lapses')});
is_level('lapses', ['steady'], 'whose copy gets none of the changes to the old one');

on_both('CREATE TABLE brief (id int PRIMARY KEY)');
while_stopped('lapses', q{
	ALTER PUBLICATION lapses ADD TABLE brief;
	INSERT INTO brief VALUES (1);
	ALTER PUBLICATION lapses DROP TABLE brief});
wait_until($target, 'count(*) = 1 FROM brief');
sql($source, 'INSERT INTO brief VALUES (2); ALTER PUBLICATION lapses ADD TABLE brief');
like(catch_up('lapses'), qr/"brief" has missed changes/, 'or one that left before it was ever copied');
drop_feed('lapses');

sql($target, 'CREATE TABLE shared (id int PRIMARY KEY)');
follow('sharing', 'lapsed, steady',
	before => q{SELECT haul.map_table('sharing', s, 'shared') FROM unnest('{lapsed,steady}'::text[]) s});
for my $action (qw(DROP ADD))
{
	catch_up('sharing');
	sql($source, "ALTER PUBLICATION sharing $action TABLE lapsed");
}
like(catch_up('sharing'), qr/"shared" has missed changes/, 'and one of several sources of a target');
sql($source, 'INSERT INTO steady VALUES (101)');
sql($target, q{TRUNCATE shared; SELECT haul.start_feed('sharing')});
is_level('sharing', [ [ '(TABLE lapsed UNION ALL TABLE steady)', 'shared' ] ], 'all of which are then copied again');

on_both('CREATE TABLE pooled (id int PRIMARY KEY)');
sql($source, 'CREATE TABLE pooling (LIKE pooled); INSERT INTO pooled VALUES (1); INSERT INTO pooling VALUES (2)');
follow('pools', 'pooled, pooling', before => q{SELECT haul.map_table('pools', 'pooling', 'pooled')});
catch_up('pools');
sql($source, 'TRUNCATE pooling');
is(catch_up('pools') . sql($target, 'SELECT sum(id) FROM pooled'),
	3, 'a truncate spares the rows of a source that has no mapping');

done_testing();
