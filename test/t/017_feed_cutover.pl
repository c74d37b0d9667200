#!/usr/bin/perl
#
# Defining and altering a feed, the rights that it takes, and cutting over.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(start_pair on_both follow catch_up is_level status_of error_of);
use HaulTest qw(sql wait_until);
use PostgreSQL::Test::Utils;
use Test::More;

my ($source, $target) = start_pair();

sub is_refused
{
	my ($statements, $reason, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like(error_of($target, $statements), $reason, $name);
}

on_both(q{
	CREATE TABLE orders (id serial PRIMARY KEY, note text);
	CREATE TABLE lines (id int GENERATED ALWAYS AS IDENTITY (INCREMENT -1), part text,
	                    PRIMARY KEY (id, part));
	CREATE TABLE notes (note text);
	CREATE SEQUENCE tickets; CREATE SEQUENCE ahead; CREATE SEQUENCE unused});
sql($source, q{
	CREATE TABLE left_out (n int);
	INSERT INTO orders (note) SELECT repeat(i::text, i) FROM generate_series(1, 1000) i;
	INSERT INTO orders VALUES (2000, 'past its sequence');
	INSERT INTO lines (part) VALUES ('a'), ('b'), ('c'); DELETE FROM lines WHERE part = 'c';
	INSERT INTO notes VALUES ('twice'), ('twice'), (NULL);
	SELECT setval('tickets', 77), setval('ahead', 5)});
sql($target, q{SELECT setval('ahead', 50)});

is_refused(q{SELECT haul.create_feed('f', 'none', 'source')}, qr/has no publication "none"/,
	'a publication must exist');
is_refused(q{SELECT haul.create_feed('f', 'none')}, qr/exactly one source/, 'and have a server');
follow('shop', 'orders, lines, notes, left_out',
	before => q{SELECT haul.map_table('shop', 'left_out', NULL)});
is_refused(q{SELECT haul.create_feed('shop', queue => true)}, qr/already exists/, 'names are unique');

sql($source, q{SET synchronous_commit = off; INSERT INTO notes VALUES ('late')});
is_level('shop', [qw(orders lines notes)], 'wait_feed covers all that has committed');

my $verify = q{
	SELECT source, matches, source_rows, target_rows, source_hash = target_hash, differing_keys, note
	FROM haul.verify_feed('shop') ORDER BY 1};
is(sql($target, $verify), <<~'END' =~ s/\n\z//r, 'verify_feed finds equal tables equal');
	public.left_out||||||it has no target
	public.lines|t|2|2|t|{}|
	public.notes|t|4|4|t|{}|
	public.orders|t|1001|1001|t|{}|
	END
is(sql($target, "BEGIN; DELETE FROM orders WHERE id = 7; UPDATE orders SET note = note || '.' WHERE id = 999;
	INSERT INTO orders VALUES (3000); UPDATE lines SET part = 'z' WHERE part = 'a';
	DELETE FROM notes WHERE note = 'twice'; $verify; ROLLBACK"),
	<<~'END' =~ s/\n\z//r, 'and names the keys that differ');
	public.left_out||||||it has no target
	public.lines|f|2|2|f|{"(-1, a)","(-1, z)"}|
	public.notes|f|4|2|f|{twice}|
	public.orders|f|1001|1001|f|{7,999,3000}|
	END
is( sql($target, q{
		BEGIN; DELETE FROM orders;
		SELECT cardinality(differing_keys), note FROM haul.verify_feed('shop') WHERE NOT matches; ROLLBACK}),
	'100|more keys differ than are listed', 'up to a limit');

is( sql($target, q{
		SELECT string_agg(sequence || '=' || last_value, ' ' ORDER BY sequence::text)
		FROM haul.sync_sequences('shop')}),
	'ahead=50 lines_id_seq=-3 orders_id_seq=2000 tickets=77', 'sync_sequences');
is( sql($target, q{
		SELECT nextval(s) FROM unnest('{ahead,lines_id_seq,orders_id_seq,tickets,unused}'::regclass[]) s}),
	"51\n-4\n2001\n78\n1", 'leaves each sequence past both sides');

# alter_feed

sql($target, "
	CREATE SERVER moved FOREIGN DATA WRAPPER postgres_fdw
	OPTIONS (host '@{[ $source->host ]}', port '@{[ $source->port ]}', dbname 'template1');
	CREATE USER MAPPING FOR CURRENT_USER SERVER moved");
is_refused(q{SELECT haul.alter_feed('shop', server => 'moved')}, qr/has no publication/,
	'another server is checked');
is_refused(q{SELECT haul.alter_feed('shop', directory => '/')}, qr/no "directory" to change/,
	'the kind of source stays');
sql($target, q{
	ALTER SERVER moved OPTIONS (SET dbname 'postgres', ADD application_name 'moved');
	SELECT haul.alter_feed('shop', server => 'moved', skip_sqlstates => '{P0002}');
	DELETE FROM orders WHERE id = 1});
sql($source, 'DELETE FROM orders WHERE id < 3');
is_level('shop', ['orders'], 'a running feed takes up new settings');
is(status_of('shop', 'skipped'), 1, 'by which it skips');
ok($source->poll_query_until('postgres', 'SELECT application_name FROM pg_stat_replication', 'moved'),
	'and the new server');

# An owner who is no superuser

sql($source, q{
	CREATE ROLE reader LOGIN REPLICATION PASSWORD 'secret'; CREATE ROLE trusted LOGIN REPLICATION;
	CREATE TABLE mine (id int PRIMARY KEY, hidden text); INSERT INTO mine VALUES (1, 'x');
	CREATE PUBLICATION mine FOR TABLE mine (id); GRANT SELECT (id) ON mine TO reader});
my $hba = $source->data_dir . '/pg_hba.conf';
my $rules = slurp_file($hba);
unlink $hba;
append_to_file($hba, "local all reader scram-sha-256\n$rules");
$source->reload;

sql($target, q{
	CREATE ROLE ann; CREATE ROLE bob LOGIN; CREATE TABLE mine (id int PRIMARY KEY, who name DEFAULT current_user);
	CREATE USER MAPPING FOR ann SERVER source OPTIONS (user 'trusted')});
my $create = q{SET ROLE ann; SELECT haul.create_feed('mine', 'mine', 'source')};
my $start = q{SET ROLE ann; SELECT haul.start_feed('mine'); SELECT haul.wait_feed('mine')};

is_refused($create, qr/permission denied for foreign server/, 'needs USAGE on the server');
sql($target, 'GRANT USAGE ON FOREIGN SERVER source TO ann');
is_refused($create, qr/password is required.*must have one/s, 'and a password');
sql($target, q{ALTER USER MAPPING FOR ann SERVER source OPTIONS (ADD password 'secret')});
is_refused($create, qr/password is required.*must ask for one/s, 'that the source asks for');
is( error_of($target,
		"BEGIN; ALTER USER MAPPING FOR ann SERVER source OPTIONS (ADD password_required 'false');
		 $create; ROLLBACK"), '', 'unless a superuser waives that');
sql($target, "ALTER USER MAPPING FOR ann SERVER source OPTIONS (SET user 'reader'); $create");

is_refused($start, qr/not permitted to log in/, 'and LOGIN');
sql($target, 'ALTER ROLE ann LOGIN');
is_refused($start, qr/must be owner of table mine/, 'and to own the targets');
sql($target, q{
	CREATE ROLE keeper; GRANT keeper TO ann; ALTER TABLE mine OWNER TO keeper;
	ALTER TABLE mine ADD parent int REFERENCES mine});
is_refused($start, qr/permission denied to pass over the triggers/, 'and a grant to pass over foreign keys');
sql($target, "GRANT SET ON PARAMETER session_replication_role TO ann; $start");
sql($source, 'INSERT INTO mine VALUES (2)');
is_level('mine', [ [ "(SELECT id, 'keeper' FROM mine)", '(SELECT id, who FROM mine)' ] ],
	"rows are written as the table's owner");

is( sql($target, q{
		SET ROLE ann; SELECT name, retained_wal >= 0 FROM haul.feed_status;
		SELECT matches FROM haul.verify_feed('mine');
		SET ROLE bob; SELECT name FROM haul.feed_status UNION SELECT feed FROM haul.feed_tables}),
	"mine|t\nt", 'roles see only their own feeds');
is_refused("SET ROLE bob; SELECT haul.$_('mine')", qr/must be owner of feed/, "$_ is for the owner")
  for qw(start_feed stop_feed wait_feed alter_feed drop_feed verify_feed sync_sequences feed_retained_wal);
is_refused(q{SET ROLE ann; SELECT haul.alter_feed('mine', owner => 'bob')},
	qr/must have the privileges of role "bob"/, 'who cannot give it away');

sql($target, q{SELECT haul.alter_feed('mine', owner => current_user::text)});
sql($source, 'INSERT INTO mine VALUES (3)');
is_level('mine', [ [ ('(SELECT id FROM mine)') x 2 ] ], 'a superuser can');
ok($target->poll_query_until('postgres', q{SELECT count(*) FROM pg_stat_activity WHERE usename = 'ann'}, '0'),
	'and the old worker leaves');

sql($target, 'SELECT haul.drop_feed(name) FROM haul.feeds');
is(sql($source, 'SELECT count(*) FROM pg_replication_slots'), 0, 'dropping the feeds leaves no slot');
wait_until($target, "count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'pg_haul feed'");

done_testing();
