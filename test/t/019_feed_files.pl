#!/usr/bin/perl
#
# A feed from a directory: which files it reads and when, and that it applies each line
# once.  The tables have no key, so that nothing would hide a repeat.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql wait_until start_statement finish_statement);
use IO::Compress::Gzip qw(gzip);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time sleep);

srand 19;
my $node = start_node('main', "shared_preload_libraries = pg_haul\npg_haul.max_record_size = 16MB");
my $timeout = $PostgreSQL::Test::Utils::timeout_default;
my ($directory, $has_feed);

# Replaces the feed f and its table t.  It is not started.
sub new_feed
{
	my (@arguments) = @_;

	$directory = PostgreSQL::Test::Utils::tempdir();
	sql($node, q{SELECT haul.drop_feed('f'); DROP TABLE t}) if $has_feed++;
	sql($node, 'CREATE TABLE t (id int, v text, n serial); SELECT haul.create_feed('
		  . join(', ', q{'f'}, "directory => '$directory'", @arguments) . ')');
	return;
}

# The file appears whole, and too old to be still in the writing.
sub put
{
	my ($name, @parts) = @_;

	append_to_file("$directory/.new", join '', @parts);
	utime time - 60, time - 60, "$directory/.new";
	rename "$directory/.new", "$directory/$name" or die "rename: $!";
	return;
}

sub compressed
{
	my (@parts) = @_;
	gzip(\join('', @parts), \my $bytes);
	return $bytes;
}

sub rows
{
	my (@ids) = @_;
	return join '', map { qq({"op":"c","table":"t","after":{"id":$_}}\n) } @ids;
}

# These two are wal2json's.
sub bound
{
	my ($action, $xid) = @_;
	return qq({"action":"$action") . (defined $xid ? qq(,"xid":$xid) : '') . "}\n";
}

sub inserts
{
	my (@ids) = @_;
	return join '', map { qq({"action":"I","table":"t","columns":[{"name":"id","value":$_}]}\n) } @ids;
}

sub ids { return sql($node, q{SELECT string_agg(id::text, ' ' ORDER BY n) FROM t}); }
sub status { return sql($node, "SELECT $_[0] FROM haul.feed_status"); }

# Calls the function on the feed, and waits.  Returns the ids, and then any error.
sub after
{
	my ($function) = @_;
	my ($failed, $output, $errors) = $node->psql('postgres',
		($function ? "SELECT haul.$function('f');" : '') . "SELECT haul.wait_feed('f', '$timeout s')");
	return ids() if !$failed;
	return ids() . ' / ' . (status(q{last_sqlstate || ' ' || last_error}) || $errors);
}

sub restarted
{
	sql($node, q{SELECT haul.stop_feed('f')});
	return after('start_feed');
}

# Which files, in what order

new_feed();
put('b.json', rows(3));
put('A.JSONL.GZ', compressed(rows(1)), compressed(rows(2)));
put('c', compressed(rows(4)));
put($_, rows(0)) for qw(.hidden _SUCCESS d.tmp d.PART d.partial d.filepart d~);
mkdir "$directory/e";
is(after('start_feed'), '1 2 3 4', 'files go by name, plain or not, and unfinished ones are left');
rename "$directory/d.tmp", "$directory/d";
is(after(), '1 2 3 4 0', 'one that is renamed is taken');
is(status('position'), 'd:1', 'the position is a file and a line');

put('bb', rows(5));
like(after(), qr{^1 2 3 4 0 / 55000 file "bb" has arrived after "d"}, 'a late file stops the feed');
like(after('start_feed'), qr{/ 55000 file "bb"}, 'also after a new start');
rename "$directory/bb", "$directory/dd";
is(after('start_feed'), '1 2 3 4 0 5', 'under a later name it is applied');

new_feed();
put("part-$_", rows($_)) for 9, 10, 100;
like(after('start_feed'), qr{^ / 55000 .* by name, but after it by number}, 'unpadded numbers are refused');
sql($node, q{SELECT haul.alter_feed('f', options => '{"order": "number"}')});
is(after('start_feed'), '9 10 100', 'unless they give the order');

# Archiving

new_feed();
put($_, rows($_)) for 1, 2;
after('start_feed');
for my $name (1, 2)
{
	put("$name.gz", compressed(rows($name)));
	is(after(), '1 2', "file $name is not applied again as it is compressed");
	unlink "$directory/$name";
}
put('3', rows(3));
put('3.gz', substr compressed(rows(3)), 0, 20);
is(restarted(), '1 2 3', 'nor twice if it is first seen then');

put('4', qq({"ts_ms":1}\n));
put('5', '');
after();
unlink glob "$directory/*";
is(restarted(), '1 2 3', 'all can be removed once applied, those with no change too');
put('6', rows(6, 7));
is(after(), '1 2 3 6 7', 'and the feed goes on');
is(sql($node, q{SELECT count(*) FROM haul.feed_file WHERE name < '5'}), 0, 'their names are forgotten');

put('6', rows(8));
like(after(), qr{^1 2 3 6 7 / 22P04 file "6" has fewer lines}, 'a name that is used again is noticed');

# gunzip has written half of the first file.  Its time is kept new, as if it were still at it.
new_feed();
put('1.gz', compressed(rows(1, 2)));
put('2', rows(3));
append_to_file("$directory/1", rows(1));
utime time + 4, time + 4, "$directory/1";
sql($node, q{SELECT haul.start_feed('f')});
for (my $deadline = time + $timeout; ids() eq '' && time < $deadline;)
{
	utime time + 4, time + 4, "$directory/1";
}
append_to_file("$directory/1", rows(2));
unlink "$directory/1.gz";
is(after(), '1 2 3', 'a file is not left behind while it is being expanded');

new_feed();
put('1', rows(1), "oops\n");
put('2', rows(2));
after('start_feed');
unlink "$directory/2";
like(after('skip_change'), qr{^1 / 58P01 file "2" was removed}, 'a file that is removed too soon is missed');

# Line ends, and a file that grows

new_feed();
put('1', "\xef\xbb\xbf", rows(1, 2) =~ s/\n/\r\n/gr, "\n \t\r\n", rows(3) =~ s/\n//r);
put('2', rows(4) =~ s/\n//r);
is(after('start_feed'), '1 2 3 4', 'a BOM, CRLF, blank lines and no last line end');

# The feed's patience is five seconds, which a slow machine may take up.
my $half = 20;
my $patient_until = int(time) + 4;
append_to_file("$directory/2", "\n" . rows(5) . substr rows(6), 0, $half);
wait_until($node, 'count(*) = 5 FROM t');
ok(status('state') eq 'running' || time > $patient_until, 'half a line is waited for');
append_to_file("$directory/2", substr(rows(6), $half) . ' ');
utime time - 60, time - 60, "$directory/2";
is(time > $patient_until ? restarted() : after(), '1 2 3 4 5 6', 'and applied when it is whole');
append_to_file("$directory/2", rows(7));
is(restarted(), '1 2 3 4 5 6 7', 'a file is resumed at its line');
put('2', rows(4 .. 8) =~ s/:/ : /gr);
is(after(), '1 2 3 4 5 6 7 8', 'also when it is replaced by a longer one');
append_to_file("$directory/2", substr rows(9), 0, $half);
put('3', rows(10));
like(after(), qr{ 8 / 22P02 .*file "2", line 6}s, 'half a line is an error once a later file exists');

# Bad lines

my @bad = (
	[ '{"op":"c","table":"t",', '22P02 invalid JSON' ],
	[ rows(0) =~ s/\n//r x 2, '22P02 invalid JSON' ],
	[ '{"id":1}', '22P04 the line is no change event' ],
	[ '{"change":[]}', '22P04 .*format-version=2' ],
	[ '{"op":"x","table":"t"}', '22023 "op" must be' ],
	[ rows('"one"'), '22P02 invalid input syntax for type integer' ],
	[ rows(qq("\xff")), '22021 invalid byte sequence' ],
	[ rows(qq("\0")), '22021 invalid byte sequence' ],
	[ rows('"\u0000"'), '22P05 ' ],
	[ '[' x 1_000_000, '54001 stack depth' ],
	[ rows('"' . 'x' x 40_000_000 . '"'), '54000 the line is longer' ]);

new_feed();
put('1', rows(0), map { $bad[ $_ - 1 ][0] =~ s/\n?\z/\n/r . rows($_) } 1 .. @bad);
for my $i (0 .. $#bad)
{
	my ($ids, $line) = (join(' ', 0 .. $i), 2 * $i + 2);
	like(after($i ? 'skip_change' : 'start_feed'), qr{^$ids / $bad[$i][1].*file "1", line $line\b}s,
		"line $line: $bad[$i][1]");
}
is(after('skip_change'), join(' ', 0 .. @bad), 'skipping them loses no other line');
is(sql($node, q{SELECT count(*) FROM haul.unimported WHERE status = 'skipped'}), @bad, 'each is on record');

new_feed();
put('1.gz', compressed(rows(1), "oops\n", rows(3)));
after('start_feed');
is(sql($node, 'SELECT position, change FROM haul.unimported'), '1.gz:2|"oops"', 'a bad line is kept');
unlink "$directory/1.gz";
put('1', rows(1, 2, 3), qq({"op":"c","table":"t","after":{"id":4,"v":"@{[ 'x' x 5_000_000 ]}"}}\n));
is(after('start_feed'), '1 2 3 4', 'it can be mended in the expanded file');
is(sql($node, 'SELECT max(length(v)) FROM t'), 5_000_000, 'a long line is whole');

new_feed(q{skip_sqlstates => '{22000}'});
put('1', rows(1), "oops\n");
my $whole = compressed(rows(2 .. 5000));
for my $cut (1, 9, length($whole) >> 1, length($whole) - 1)
{
	put('2.gz', substr $whole, 0, -$cut);
	put('3', rows(5001));
	like(after('start_feed'), qr{^1 .*/ 22P04 could not decompress "[^"]*2.gz"},
		"a gzip file that lacks $cut bytes is never skipped");
}
put('2.gz', $whole);
ok(after('start_feed') eq join(' ', 1 .. 5001), 'the whole file takes its place');

# Transactions

new_feed();
put('1', bound('B', 1), inserts(1, 2));
is(after('start_feed'), '', 'a transaction waits for its commit');
$node->stop('immediate');
$node->start;

# The commit waits for this lock, with the rows in place.
sql($node, q{
	CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql
		AS 'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';
	CREATE CONSTRAINT TRIGGER hold AFTER INSERT ON t INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION public.hold();
	ALTER TABLE t ENABLE ALWAYS TRIGGER hold});
my $holder = start_statement($node, "SELECT pg_advisory_lock(1), pg_sleep($timeout)");
wait_until($node, q{count(*) = 1 FROM pg_locks WHERE locktype = 'advisory' AND classid = 0 AND objid = 1});
put('2', inserts(3), bound('C', 1));
wait_until($node, q{count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'advisory'});
is(ids(), '', 'none of it is seen before the commit');
$node->stop('immediate');
finish_statement($holder);
$node->start;
is(after(), '1 2 3', 'a transaction over two files, killed just before its commit');
$node->stop('immediate');
$node->start;
is(after(), '1 2 3', 'and just after');

for my $xid (7, undef)
{
	new_feed();
	put('1', bound('B', $xid), inserts(1), bound('B', $xid), inserts(1, 2), bound('C', $xid));
	is(after('start_feed'), '1 2', 'a transaction that starts over is applied once');
	put('2', bound('B', $xid), inserts(3), "{\"action\":\n", bound('B', $xid && 8), inserts(4), bound('C'));
	like(after(), qr{^1 2 / 22P02 .*line 3}s, 'one whose commit is damaged is not dropped');
}

new_feed();
put('1', bound('B', 1), inserts(1), bound('B', 2), inserts(2), bound('C', 2));
like(after('start_feed'), qr{^ / 22P04 transaction 2 begins, but .*line 3}s, 'nor one whose commit is missing');
is(after('skip_change'), '1 2', 'which can be overruled');
put('2', bound('B', 3), inserts(3), "oops\n");
like(after(), qr{^1 2 / 22P02 }, 'a bad line does not wait for a commit');

# Kills

for my $workers (1, 2)
{
	my $sent = 0;

	new_feed("workers => $workers");
	sql($node, q{
		ALTER TABLE t DROP n;
		CREATE TABLE IF NOT EXISTS u (LIKE t);
		TRUNCATE u;
		SELECT haul.map_table('f', 't', 't'), haul.map_table('f', 'u', 'u'), haul.start_feed('f')});
	for my $round (1 .. 8)
	{
		my $text = '';

		for (1 .. 200)
		{
			my $changes = inserts(map { ++$sent } 0 .. rand 40);
			$text .= bound('B', $sent) . $changes . $changes =~ s/"t"/"u"/gr . bound('C', $sent);
		}
		my $cut = 1 + index $text, "\n", rand length $text;
		put("$round-a", substr $text, 0, $cut);
		put("$round-b.gz", compressed(substr $text, $cut));

		sleep rand 0.08;
		if ($round % 3 == 0)
		{
			$node->stop('immediate');
			$node->start;
		}
		else
		{
			sql($node, q{
				SELECT pg_terminate_backend(pid) FROM pg_stat_activity
				WHERE backend_type LIKE 'pg_haul feed%' ORDER BY pid DESC LIMIT 1});
		}
		wait_until($node, q{state = 'running' FROM haul.feed_status});
	}
	sql($node, "SELECT haul.wait_feed('f', '$timeout s')");
	is(sql($node, "SELECT count(*), count(DISTINCT id), max(id) FROM $_"),
		"$sent|$sent|$sent", "each row of $_ once, with $workers workers that are killed")
	  for qw(t u);
}

# Many files, and none

new_feed();
append_to_file(sprintf('%s/%05d', $directory, $_), rows($_)) for 1 .. 8000;
ok(after('start_feed') eq join(' ', 1 .. 8000), '8000 files');

SKIP:
{
	my $path = '/proc/' . status('pid') . '/stat';
	skip 'the system does not show processor time', 1 if !-r $path;

	my $ticks = sub { my @fields = split ' ', slurp_file($path) =~ s/.*\)//sr; $fields[11] + $fields[12] };
	utime time - 60, time - 60, $directory;
	after();
	my $before = $ticks->();
	sleep 1.2;
	cmp_ok($ticks->() - $before, '<', 5, 'an idle feed sleeps');
}

# Rights

new_feed();
sql($node, 'CREATE ROLE loader LOGIN; ALTER TABLE t OWNER TO loader');
my $create = "SET ROLE loader; SELECT haul.create_feed('g', directory => '$directory')";
like(($node->psql('postgres', $create))[2], qr/permission denied|pg_read_server_files/, 'a directory needs the role');
sql($node, q{GRANT pg_read_server_files TO loader; SELECT haul.alter_feed('f', owner => 'loader')});
put('1', rows(1));
is(after('start_feed'), '1', 'which is enough');

put('2', rows(2, 3));
after();
sql($node, q{SELECT haul.stop_feed('f')});
append_to_file("$directory/2", rows(4));
chmod 0, "$directory/2";
put('3', rows(5));
like(after('start_feed'), qr{^1 2 3 / 42501 could not open}, 'a file that cannot be opened is not passed over');
chmod oct 600, "$directory/2";
is(after('start_feed'), '1 2 3 4 5', 'and is resumed when it can be');

sql($node, 'REVOKE pg_read_server_files FROM loader');
put('4', rows(6));
like(after(), qr{^1 2 3 4 5 / 42501 }, 'a running feed stops when the role is revoked');

done_testing();
