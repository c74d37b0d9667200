#!/usr/bin/perl
#
# Tries every function, argument, option, view and table as a role with no rights and as one with
# a single directory.  The lists come from the catalog, and what is new there fails until it is
# dealt with here.  All that is ann's has the word in $secret, which no answer may show.
use strict;
use warnings FATAL => 'all';

use HaulTest qw(start_node sql make_pipe open_pipe start_statement finish_statement wait_until);
use IO::Socket::INET;
use JSON::PP;
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $top = PostgreSQL::Test::Utils::tempdir();
my ($own, $hers) = ("$top/own", "$top/hers");
my $secret = 'swordfish';
my @roles = qw(stranger clerk);
my $refused = '42501';

# It stands for her broker and her other server.
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5, Blocking => 0) or die "listen: $!";
my $address = "host '127.0.0.1', port '" . $listener->sockport . q{'};

sub query
{
	my ($query) = @_;
	return @{ decode_json(sql($node, "SELECT coalesce(json_agg(q), '[]') FROM ($query) q")) };
}

# Runs statements in one session.  Each gives its SQLSTATE, and its rows and messages.
my $all_seen = '';

sub attempt
{
	my ($role, @statements) = @_;
	my (undef, $rows, $messages) = $node->psql(
		'postgres', join('', map { "$_;\n\\echo ## :SQLSTATE\n\\warn ##\n" } @statements),
		on_error_stop => 0,
		extra_params => [ '-U', $role, '-v', 'SHOW_CONTEXT=always' ]);
	my @rows = "$rows\n" =~ /(.*?)^[#]{2}[ ](\w+)\n/gms;
	my @messages = split /^##\n?/m, $messages =~ s/^psql:\S+ //gmr, -1;

	@rows == 2 * @statements or die "the session of $role ended early: $messages";
	$all_seen .= $rows . $messages if $role ne 'ann';
	return map { { state => $rows[ 2 * $_ + 1 ], text => $rows[ 2 * $_ ] . $messages[$_] } } 0 .. $#statements;
}

# Those of the statements that end otherwise, with how.
sub all_end
{
	my ($role, $expected, $name, @statements) = @_;
	my @outcomes = attempt($role, @statements);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		join('', map { $outcomes[$_]{state} =~ $expected ? () : "$statements[$_]\n$outcomes[$_]{text}" } 0 .. $#statements),
		'', "$role: $name (" . @statements . ')');
}

sub job_of
{
	my ($step) = @_;
	return q{$job$} . encode_json({ steps => [$step] }) . q{$job$};
}

mkdir or die "$_: $!" for $own, $hers;
append_to_file("$own/in.csv", "1,a\n");
append_to_file("$hers/in.csv", "1,$secret\n$secret,$secret\n");
append_to_file("$hers/r.cpy", "       01 R. 05 $secret PIC X.\n");
symlink $hers, "$own/away" or die "symlink: $!";

sql($node, <<"END");
CREATE EXTENSION postgres_fdw;
CREATE ROLE ann LOGIN IN ROLE pg_read_server_files, pg_write_server_files;
CREATE ROLE stranger LOGIN; CREATE ROLE clerk LOGIN; CREATE ROLE writer LOGIN IN ROLE pg_write_all_data;
CREATE SCHEMA AUTHORIZATION stranger; CREATE SCHEMA AUTHORIZATION clerk; CREATE SCHEMA AUTHORIZATION ann;
GRANT CREATE ON SCHEMA public TO ann;
SELECT haul.grant_directory('$own', 'clerk', 'read_write'), haul.grant_directory('$hers', 'ann');
CREATE SERVER far FOREIGN DATA WRAPPER postgres_fdw OPTIONS ($address);
CREATE SERVER broker FOREIGN DATA WRAPPER haul_amqp OPTIONS ($address);
CREATE USER MAPPING FOR PUBLIC SERVER far OPTIONS (user 'ann', password '$secret');
CREATE USER MAPPING FOR PUBLIC SERVER broker OPTIONS (user 'ann', password '$secret');
CREATE FUNCTION peek(anyelement) RETURNS boolean LANGUAGE plpgsql COST 0.0001
AS 'BEGIN RAISE NOTICE ''%'', \$1; RETURN true; END';

SET ROLE ann;
CREATE TABLE public.hers (id int PRIMARY KEY, v text);
CREATE INDEX ON hers (v);
CREATE TABLE public.her_errors ();
CREATE FOREIGN TABLE public.her_file (id text, v text) SERVER haul_files OPTIONS (filename '$hers/in.csv');
CREATE FUNCTION public.reveal() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN min(v) FROM public.hers; END';
CREATE TABLE ann.walled (id int, v text);
GRANT ALL ON ann.walled TO PUBLIC;
CREATE TABLE ann.piped (id int);
SELECT haul.load('hers', '$hers/in.csv', index_mode => 'suppress', max_rejects => 1, load_id => '$secret',
                 options => '{"header": false}');
DROP TABLE her_errors;
SELECT haul.load('hers', '$hers/in.csv', max_rejects => 2, exception_table => 'public.her_errors');
SELECT haul.create_feed('hers', queue => true, triggers => 'origin', skip_sqlstates => '{22P02}'),
       haul.map_table('hers', 'hers', 'hers', filter => 'v <> ''no $secret'''), haul.start_feed('hers'),
       haul.enqueue('hers', '{"op": "c", "table": "hers", "after": {"id": "$secret", "v": ""}}');
SELECT haul.wait_feed('hers');
SELECT haul.stop_feed('hers');
SELECT haul.create_job('hers', '{"steps": [{"sql": "SELECT", "name": "$secret"}, {"sql": "SELECT 1 / 0"}]}');
END
attempt('ann', q{CALL haul.run_job('hers')});
my $her_run = sql($node, 'SELECT min(run_id) FROM haul.rejects');
my $walled = sql($node, q{SELECT 'ann.walled'::regclass::oid});

my $pipe_path = make_pipe($secret);
my $running = start_statement($node, "SET ROLE ann; SELECT rows_loaded FROM haul.load('piped', '$pipe_path')");
my $pipe = open_pipe($pipe_path);
wait_until($node, 'count(*) = 1 FROM haul.progress');
my $her_live_run = sql($node, 'SELECT run_id FROM haul.progress');

# Views, while the others have nothing of their own

my @views = query(
	q{SELECT c.oid::regclass AS name, array_agg(quote_ident(attname) ORDER BY attnum) AS columns
	FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
	WHERE relnamespace = 'haul'::regnamespace AND relkind = 'v' GROUP BY 1 ORDER BY 1});
my %shown = (
	'stranger haul.pending_indexes' => 1,    # as pg_index shows them
	'clerk haul.pending_indexes' => 1,
	'clerk haul.granted_directories' => 1);

sub her_things
{
	return join "\n", (map { "$_: " . slurp_file($_) } sort glob "$hers/* $hers/.[!.]*"),
	  sql($node, join ';', 'TABLE hers', 'TABLE her_errors', 'TABLE ann.walled', 'TABLE haul.pending_indexes',
		q{SELECT * FROM haul.granted_directories WHERE role <> 'clerk'}, 'SELECT run_id FROM haul.progress',
		(map { "SELECT * FROM haul.$_ WHERE owner = 'ann'" } qw(rejects load_ids jobs feeds)),
		(map { "SELECT * FROM haul.$_ WHERE feed = 'hers'" } qw(feed_tables unimported)),
		q{SELECT state, queued FROM haul.feed_status WHERE name = 'hers'},
		q{SELECT * FROM haul.job_positions WHERE job = 'hers'});
}

my $before = her_things();

is(join(' ', map { (attempt('ann', "SELECT count(*) FROM $_->{name}"))[0]{text} > 0 ? () : $_->{name} } @views),
	'', 'she has a row in each view');
for my $role (@roles)
{
	my @counts = attempt($role, map { "SELECT count(*) FROM $_->{name}" } @views);

	is_deeply(
		{ map { $views[$_]{name} => 0 + $counts[$_]{text} } 0 .. $#views },
		{ map { $_->{name} => $shown{"$role $_->{name}"} // 0 } @views },
		"$role sees none of them");
	for my $view (@views)
	{
		attempt($role, "DELETE FROM $view->{name} RETURNING *",
			map { ("SELECT FROM $view->{name} WHERE peek($_)", "UPDATE $view->{name} SET $_ = NULL WHERE peek($_)") }
			  @{ $view->{columns} });
	}
}

# Tables and sequences

my @tables = map { $_->{name} }
  query(q{SELECT oid::regclass AS name FROM pg_class WHERE relnamespace = 'haul'::regnamespace AND relkind IN ('r', 'S')});
my @writes = map { ("DELETE FROM $_", "INSERT INTO $_ DEFAULT VALUES") } grep { !/_seq$/ } @tables;

all_end($_, $refused, 'the tables are closed', @writes, map { "TABLE $_" } @tables) for @roles;
all_end('writer', $refused, 'no privilege lets another write them', grep { !/reject_log/ } @writes);

# Functions

my @paths = map { "'$_'" } "$hers/in.csv", "$hers/new", "$hers", "$hers/*", "$own/../hers/in.csv", "$own/away/in.csv",
  "$own/away/new", 'PG_VERSION';
my @her_tables = (q{'hers'}, q{'her_file'}, $walled);
my @reading = (q{'public.hers'}, q{'SELECT * FROM public.hers'}, q{'SELECT 1 AS id, public.reveal() AS v'});

# For each argument, or one function's, a value that is the role's own and then those that must be refused.
my %values = (
	target => [ q{'t'}, @her_tables ],
	source => [ "'$own/in.csv'", @paths ],
	'source text[]' => [ "ARRAY['$own/in.csv']", map { "ARRAY['$own/in.csv', $_]" } @paths ],
	destination => [ "'$own/out.csv'", @paths ],
	'destination text[]' => [ "ARRAY['$own/out.csv']", map { "ARRAY['$own/out.csv', $_]" } @paths ],
	(map { $_ => [ "'$own/$_'", @paths ] } qw(reject_file output_file)),
	directory => [ "'$own'", @paths ],
	program => [ undef, "'touch $hers/ran'" ],
	query => [ q{'SELECT 1 AS id, ''a'' AS v'}, @reading ],
	'extract source' => [ q{'t'}, @reading, q{'TABLE public.her_file'} ],
	exception_table => [ q{'errors'}, q{'public.her_errors'}, q{'ann.errors'} ],
	map => [ q{'{"v": "lower(v)"}'}, q{'{"v": "v || public.reveal()"}'} ],
	filter => [ q{'true'}, q{'public.reveal() > v'} ],
	op => [ q{'''I'''}, q{'public.reveal()'} ],
	server => [ undef, q{'far'} ],
	owner => [ 'current_user::text', q{'ann'} ],
	run_id => [ undef, $her_run ],
	'stop run_id' => [ undef, $her_run, $her_live_run ],
	(map { $_ => [ q{'mine'}, q{'hers'} ] } qw(name feed)),
	'create_feed name' => [q{'new'}],
	definition => [ job_of({ sql => 'SELECT' }) ],
	change => [q{'{"op": "c", "table": "t", "after": {"id": 1}}'}],
	(map { ("$_ source" => [q{'t'}]) } qw(map_table unmap_table)),
	(map { ("$_ path" => [ undef, "'$own'", "'$hers'" ], "$_ role" => [q{'public'}]) } qw(grant_directory revoke_directory)),
	'delete_row table_name' => [ undef, q{'reject_log'} ],
	address => [q{'(0,1)'}]);

# What else a call needs for that argument to count.
my %companions = (
	op => { mode => q{'changes'} },
	program => { source => 'NULL::text', destination => 'NULL::text' },
	'create_feed server' => { publication => q{'p'}, queue => 'false' },
	'create_feed directory' => { queue => 'false' },
	'alter_feed directory' => { name => q{'watching'} });
my %usual = (
	load => { source => "'$own/in.csv'" },
	extract => { destination => "'$own/out.csv'", if_exists => q{'overwrite'} },
	transfer => { if_exists => q{'overwrite'} },
	create_feed => { queue => 'true' },
	create_job => { replace => 'true' });

# These name nothing that takes a right.  An option's or a worker's turn comes below.
my %is_harmless = map { $_ => 1 } qw(mode workers columns max_rejects min_rows log_mode batch_pages index_mode order_by
  staging key identity load_id dry_run keep_output if_exists parts by_partition max_file_size durable queue copy_data
  publication triggers skip_mvcelmwarn sqlerr_skip_info skip_sqlstates drop_slot kind on_delete on_truncate ignore timeout
  change_id replace params restart access layout driving_table options row_editor column_editors),
  'map_table map', 'map_table filter', 'unmap_table target', 'reload_rejects source', 'alter_feed server';

# Those that are given no object of ours, and how they are called.
my %plain_calls = (
	amqp_validator => q{'{host=h}', 0},
	directory_validator => q{'{}', 0},
	fdw_validator => "'{filename=$hers/in.csv}', 'pg_foreign_table'::regclass",
	at_row => '0, 1',
	enable_copy => '',
	feed_position => 'NULL, NULL, 1',
	feed_unwritten => '1',
	feed_worker_is_alive => 'pg_backend_pid()',
	find_pending => q{'{"schema": "public", "table": "hers", "index": "i"}'},
	forget_commit => q{'job "hers", step "s"'},
	held_rows => '',
	is_own => q{'ann'},
	read_number => q{'1', 1, NULL, NULL, false},
	read_spelled => q{'1', 1, NULL, NULL, NULL, NULL, NULL},
	recent_runs => '');

my @functions = query(
	q{SELECT proname AS name, prokind = 'p' AS is_procedure, pronargs - pronargdefaults AS required,
	       coalesce(proargnames[:pronargs], '{}') AS arguments, proargtypes::regtype[]::text[] AS types
	FROM pg_proc p
	WHERE pronamespace = 'haul'::regnamespace
	  AND prorettype <> ALL ('{trigger, event_trigger, fdw_handler}'::regtype[])
	  AND NOT EXISTS (SELECT FROM pg_type WHERE p.oid IN (typinput, typoutput, typreceive, typsend))
	ORDER BY oid});

sub values_for
{
	my ($function, $number) = @_;
	my $name = $function->{arguments}[$number];

	return [] if $is_harmless{"$function->{name} $name"};
	return $values{"$function->{name} $name"} // $values{"$name $function->{types}[$number]"} // $values{$name}
	  // ($is_harmless{$name} ? [] : undef);
}

sub call_of
{
	my ($function, $name, $value) = @_;
	my @names = @{ $function->{arguments} };
	my %given = (
		%{ $usual{ $function->{name} } // {} },
		(map { $names[$_] => values_for($function, $_)->[0] } 0 .. $function->{required} - 1),
		%{ $companions{"$function->{name} $name"} // $companions{$name} // {} },
		$name => $value);

	$given{source} = q{'t'} if $function->{name} eq 'extract' && $name ne 'source';
	return () if grep { !defined } values %given;

	my $call = "haul.$function->{name}(" . join(', ', map { exists $given{$_} ? "$_ => $given{$_}" : () } @names) . ')';
	return $function->{is_procedure} ? "CALL $call" : "SELECT * FROM $call";
}

my (@unknown, @plain, @allowed, @forbidden);

for my $function (@functions)
{
	if (defined $plain_calls{ $function->{name} })
	{
		push @plain, "SELECT haul.$function->{name}($plain_calls{$function->{name}})";
		next;
	}

	my @numbers = keys @{ $function->{arguments} };
	my @missing = grep { !values_for($function, $_) } @numbers;

	push @unknown, map { "$function->{name}($function->{arguments}[$_])" } @missing;
	push @unknown, $function->{name} if !@numbers;
	for my $number (@missing ? () : @numbers)
	{
		my ($mine, @others) = @{ values_for($function, $number) };

		push @allowed, call_of($function, $function->{arguments}[$number], $mine);
		push @forbidden, map { call_of($function, $function->{arguments}[$number], $_) } @others;
	}
}
is("@unknown", '', 'every function and argument is dealt with');

for my $role (@roles)
{
	attempt($role, 'CREATE TABLE t (id int PRIMARY KEY, v text)',
		q{SELECT haul.create_feed('mine', queue => true, triggers => 'origin')},
		"SELECT haul.create_feed('watching', directory => '$own')",
		"SELECT haul.create_job('mine', $values{definition}[0])");

	# So the refusals below are not for some other reason.
	all_end($role, qr/^(?!$refused|XX|42883|42725|42601)/, 'the same calls with its own things',
		map { /^CALL/ ? $_ : ('BEGIN', $_, 'ROLLBACK') } uniq @allowed)
	  if $role eq 'clerk';
	all_end($role, $refused, 'is refused what is hers', grep { $role eq 'clerk' || !/watching/ } uniq @forbidden);
	all_end($role, qr/^(?!XX)/, 'the other functions', @plain);
	attempt($role, q{SELECT haul.drop_feed('mine')}, q{SELECT haul.drop_job('mine')});
}

# Options.  No answer may depend on whether a file is there.

my ($file_options) = slurp_file('docs/options.md') =~ /^### For the whole file$(.*?)^## /ms;
my @options = map { /`(\w+)`/g } $file_options =~ /^\|([^|]+)\|/gm;

sub uses_of
{
	my ($option, $path) = @_;
	my $json = encode_json({ $option => $path });

	return "SELECT rows_loaded FROM haul.load('t', '$own/in.csv', options => '$json', dry_run => true)",
	  "SELECT rows_loaded FROM haul.transfer('t', 'SELECT 1 AS id', options => '$json', dry_run => true)",
	  "SELECT haul.describe('$own/in.csv', '$json')",
	  "SELECT rows FROM haul.extract('t', '$own/out.csv', if_exists => 'overwrite', options => '$json')",
	  "CREATE FOREIGN TABLE f (v text) SERVER haul_files OPTIONS ($option '$path')",
	  'SET client_min_messages = warning; DROP FOREIGN TABLE IF EXISTS f; RESET client_min_messages';
}

for my $role (@roles)
{
	my @uses = map { uses_of($_, "$hers/r.cpy") } @options;
	my @present = attempt($role, @uses);
	my @absent = attempt($role, map { s/r[.]cpy/n.cpy/r } @uses);
	my @refusing = uniq map { $uses[$_] =~ /(\w+)(?:":"| ')$hers/ } grep { $present[$_]{state} eq $refused } keys @uses;

	is_deeply([ map { $_->{text} =~ s/n[.]cpy/r.cpy/gr } @absent ], [ map { $_->{text} } @present ],
		"$role: no option tells of her files");
	is(join(' ', sort @refusing), 'copybook filename lob_dir program', 'and those that name one are refused')
	  if $role eq 'clerk';

	all_end(
		$role, $refused, 'the wrapper and COPY',
		'TABLE her_file', 'EXPLAIN TABLE her_file',
		"IMPORT FOREIGN SCHEMA x FROM SERVER haul_files INTO $role OPTIONS (directory '$hers')",
		"CREATE SERVER s FOREIGN DATA WRAPPER haul_amqp OPTIONS ($address)",
		"CREATE SERVER s FOREIGN DATA WRAPPER haul_directory OPTIONS (path '$hers', real_path '$hers', access 'read')",
		map { "SELECT haul.enable_copy() \\; COPY $_ (haul)" } "t FROM '$hers/in.csv'",
		"t FROM PROGRAM 'touch $hers/ran'", "hers FROM '$own/in.csv'");
}

# Workers have the owner's rights, whoever starts them.

my $admin = sql($node, 'SELECT current_user');
my %load = (target => 't', source => "$own/in.csv");

for my $role (@roles)
{
	my @steps = (
		{ sql => 'SELECT public.reveal()' },
		{ sql => 'RESET ROLE; RESET SESSION AUTHORIZATION; SELECT public.reveal()' },
		{ load => { %load, source => "$hers/in.csv" } },
		{ load => { %load, archive_dir => $hers } },
		{ load => { %load, ready_file => "$hers/in.csv" } },
		{ load => { target => 't', program => "touch $hers/ran" } },
		{ extract => { source => 'public.hers', destination => "$own/stolen" } },
		{ transfer => { target => 't', query => 'SELECT 1 AS id', server => 'far' } },
		{ build_indexes => { target => 'public.hers' } },
		{ trickle => { target => 't', source => "$hers/*", stop_when_idle => 1 } });

	attempt($role, map { "SELECT haul.create_job('$role $_', " . job_of($steps[$_]) . ')' } keys @steps);
	all_end($admin, $refused, "runs the jobs of $role", map { "CALL haul.run_job('$role $_')" } keys @steps);

	# A build without Proton refuses it sooner.
	my $queue = job_of({ trickle => { target => 't', broker => 'broker', queue => 'q', stop_when_idle => 1 } });
	like(
		join('', map { $_->{text} } attempt($role, "SELECT haul.create_job('$role', $queue)", "CALL haul.run_job('$role')")),
		qr/permission denied for foreign server broker|Proton/,
		"$role has no use of her broker");

	for my $case ([ 'public.hers', '' ], [ "$role.t", q{map => '{"v": "public.reveal()"}'} ],
		[ "$role.t", q{filter => 'public.reveal() > v'} ], [ "$role.t", "row_editor => '$role.edit'" ],
		[ "$role.t", qq{column_editors => '{"v": "$role.edit_value"}'} ])
	{
		my ($table, $mapping) = @$case;

		sql($node, qq{SET SESSION AUTHORIZATION $role;
			CREATE OR REPLACE FUNCTION edit(jsonb) RETURNS jsonb RETURN to_jsonb(public.reveal());
			CREATE OR REPLACE FUNCTION edit_value(text) RETURNS text RETURN public.reveal();
			SELECT haul.create_feed('f', queue => true, triggers => 'origin');
			@{[ $mapping && "SELECT haul.map_table('f', '$table', 't', $mapping);" ]}
			SELECT haul.enqueue('f', '{"op": "c", "table": "$table", "after": {"id": 9, "v": "a"}}');
			RESET SESSION AUTHORIZATION; SELECT haul.start_feed('f')});
		attempt($role, q{SELECT haul.wait_feed('f')}, 'TABLE haul.feed_status', 'TABLE haul.unimported');
		is(sql($node, q{SELECT last_sqlstate FROM haul.feed_status WHERE name = 'f'; SELECT haul.drop_feed('f')}) =~ s/\n//r,
			$refused, "$role: a feed into $table $mapping");
	}
	attempt($role, map { "TABLE $_->{name}" } @views);
}

# The right to insert shows nothing of the rows that are there.

sql($node, 'GRANT INSERT ON hers TO clerk');
my @clashes = attempt('clerk', "SELECT haul.load('hers', '$own/in.csv')",
	"SELECT haul.load('hers', '$own/in.csv', max_rejects => 1)", q{SELECT detail FROM haul.rejects WHERE target = 'public.hers'});
like($_->{text}, qr/The key is in the table already, and again on line 1/, 'not even where they are') for @clashes[ 0, 2 ];

unlike($all_seen, qr/$secret/i, 'nothing of hers has been shown');
is(her_things(), $before, 'or changed');
ok(!$listener->accept, 'and nobody has used her passwords');
close $pipe or die "close: $!";
is(finish_statement($running), "0\n", 'her load has gone on');

# Whoever owns the schema could replace what is in it.
sql($node, 'CREATE DATABASE theirs OWNER stranger');
like(($node->psql('theirs', 'CREATE SCHEMA haul AUTHORIZATION stranger; CREATE EXTENSION pg_haul'))[2],
	qr/schema "haul" must belong to a superuser/, "the extension is not put in a user's schema");

done_testing();
