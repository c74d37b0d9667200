# What must hold for any table whose rows are on two other servers.
#
# Each thing is also done to an ordinary table of the same shape, which gives the answer.
package HaulShards;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use HaulPublisher qw(start_pair follow catch_up is_level error_of);
use HaulTest qw(start_node sql write_query write_file fingerprint);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(start_cluster link_shards count_statements check_loads check_keyed check_extracts
  check_feeds $COLUMNS);

our $COLUMNS = q{id int NOT NULL, tag text NOT NULL, amount numeric(12, 2) CHECK (amount >= 0),
	note text, seen timestamptz, parts int[], doc jsonb, raw bytea, ratio float8, code char(3)};

my ($source, $front, @shards);

# Returns a server to feed from, the one that has the table, and its two shards.
sub start_cluster
{
	my ($settings) = @_;
	my $common = "listen_addresses = '127.0.0.1'\n" . ($settings // '');

	@shards = map { start_node("shard$_", $common . "log_statement = all\n") } 0, 1;
	($source, $front) = start_pair('', $common);
	sql($_, "CREATE TABLE plain ($COLUMNS, PRIMARY KEY (id, tag))") for $source, $front;
	return ($source, $front, @shards);
}

# Makes them the servers s0 and s1 of postgres_fdw.
sub link_shards
{
	for my $i (0, 1)
	{
		sql(
			$front, "
			CREATE SERVER s$i FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '127.0.0.1', port '@{[ $shards[$i]->port ]}', dbname 'postgres', batch_size '1',
			         async_capable 'true');
			CREATE USER MAPPING FOR PUBLIC SERVER s$i OPTIONS (user '@{[ sql($front, 'SELECT user') ]}', password_required 'false')");
	}
	return;
}

sub rows_from
{
	my ($first, $count, $note) = @_;
	return qq{
		SELECT i AS id, 't' || i % 3 AS tag, (i * 1.25)::numeric(12, 2) AS amount,
		       (ARRAY[E'a\\tb\\nc\\r\\013', E'\\\\N', 'it''s é', '', NULL, E'\\\\.', '$note'])[i % 7 + 1] AS note,
		       timestamptz '2026-01-01 00:00+00' + i * interval '1.5 s' AS seen, ARRAY[i, NULL] AS parts,
		       jsonb_build_object('n', E'\\\\' || i) AS doc, int4send(i) AS raw, i / 7.0::float8 AS ratio,
		       'x'::char(3) AS code
		FROM generate_series($first, $first + $count - 1) i};
}

# How many statements that name a table "t..." the shards get while the work runs.
sub count_statements
{
	my ($work) = @_;
	my @offsets = map { -s $_->logfile } @shards;

	$work->();
	return scalar map {
		slurp_file($shards[$_]->logfile, $offsets[$_]) =~
		  /LOG:[ ]+(?:statement|execute)[^\n]*?(?:public[.]t|FETCH)/g
	} 0, 1;
}

sub is_same
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(fingerprint($front, 't'), fingerprint($front, 'plain'), $name);
}

sub load
{
	my ($table, $file, $arguments) = @_;
	return sql(
		$front, qq{
		CREATE TEMP TABLE r AS SELECT * FROM haul.load('$table', '$file', $arguments);
		SELECT rows_read, rows_loaded, rows_rejected, rows_inserted, rows_updated, rows_deleted,
		       (SELECT string_agg(line || ' ' || sqlstate, ',' ORDER BY line)
		        FROM haul.rejects WHERE run_id = r.run_id) FROM r});
}

# The counts, the rejects and the rows must agree.  With a limit, so many statements do.
sub load_both
{
	my ($file, $arguments, $name, $limit) = @_;
	my $result;
	my $count = count_statements(sub { $result = load('t', $file, $arguments) });

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($result, load('plain', $file, $arguments), "$name: counts");
	is_same("$name: rows");
	ok($count > 0 && $count <= $limit, "$name: in $count statements") if $limit;
	return;
}

sub check_loads
{
	my $first = write_query($front, 'first.csv', rows_from(1, 20_000, 'first'));
	my $more = write_query($front, 'more.csv', rows_from(20_001, 5000, 'more'));
	my $dirty = write_file('dirty.csv',
		join '', map { $_ % 900 == 0 ? "5,t2,1\n" : $_ % 700 == 0 ? "$_,t,-1\n" : $_ % 1100 == 0 ? "x,t,1\n" : "$_,t,1\n" }
		  30_001 .. 33_000);
	my $three = q{columns => '{id,tag,amount}'};

	load_both($first, 'workers => 2', 'append', 20);
	is( sql(
			$front, qq{BEGIN; INSERT INTO t (id, tag) VALUES (0, 'own');
			SELECT rows_loaded FROM haul.load('t', '$more'); SELECT count(*) FROM t; ROLLBACK}),
		"5000\n25001",
		'the transaction sees its own rows');
	is_same('and a rollback takes them away');
	is( sql(
			$front, qq{BEGIN; SAVEPOINT s; SELECT rows_loaded FROM haul.load('t', '$more');
			ROLLBACK TO s; SELECT count(*) FROM t; COMMIT}),
		"5000\n20000",
		'as does one to a savepoint');

	like(error_of($front, "SELECT haul.load('t', ARRAY['$more', '$first'])"),
		qr/duplicate key/, 'a shard can fail a load');
	like(error_of($front, "SELECT haul.load('t', ARRAY['$more', '$dirty'])"),
		qr/dirty[.]csv/, 'and so can the input');
	is(sql($front, "SELECT rows_loaded FROM haul.load('t', '$more', dry_run => true)"), 5000, 'a dry run counts');
	is_same('none of these leaves a row');

	load_both($dirty, "$three, max_rejects => -1", 'rejects', 600);
	load_both($more, "staging => true, order_by => 'amount desc', index_mode => 'update'", 'staging', 20);
	load_both($more, "mode => 'replace', staging => true", 'replace after staging', 40);
	load_both($first, "mode => 'replace'", 'replace', 40);

	sql($source, 'INSERT INTO plain ' . rows_from(40_001, 3000, 'moved'));
	sql($front, "SELECT haul.transfer('$_', 'SELECT * FROM plain', server => 'source')") for qw(t plain);
	is_same('transfer');
	return;
}

sub check_keyed
{
	my $overlap = write_query($front, 'overlap.csv',
		rows_from(17_001, 6000, 'new') . ' UNION ALL ' . rows_from(19_900, 200, 'newer'));
	my $keys = write_query($front, 'keys.csv', q{SELECT i, 't' || i % 3, 2 FROM generate_series(22000, 23010) i});
	my $changes = write_query(
		$front, 'changes.csv', q{
		SELECT (ARRAY['I', 'U', 'D'])[abs(hashint4(i)) % 3 + 1], k, 't' || k % 3, i
		FROM generate_series(1, 3000) i, abs(hashint4(-i) % 800) k});
	my $three = q{columns => '{id,tag,amount}', key => '{id,tag}', max_rejects => -1};

	load_both($overlap, q{mode => 'upsert', key => '{id,tag}'}, 'upsert', 40);
	load_both($keys, qq{mode => 'update', $three, map => '{"amount": "target.amount + source.amount"}'}, 'update', 20);
	load_both($keys, q{mode => 'delete', columns => '{id,NULL,NULL}', key => '{id}', max_rejects => -1}, 'delete', 20);
	load_both(
		$changes,
		q{mode => 'changes', columns => '{op,id,tag,amount}', op => 'source.op', key => '{id,tag}', max_rejects => -1},
		'changes', 30);
	load_both(write_file('bad.csv', "1000,t1,5\n1001,t2,-5\n1001,t2,6\n1002,,7\n1003,t1,8\n"),
		"mode => 'upsert', $three", 'refused changes');

	sql($front, "BEGIN; SELECT haul.load('t', '$keys', mode => 'upsert', $three); ROLLBACK");
	is_same('a rollback undoes a keyed load');
	like(
		error_of($front, "SELECT haul.load('t', '" . write_file('tag.csv', "t1\n") . "', mode => 'delete', columns => '{tag}', key => '{tag}')"),
		qr/more than one row of "t" has the key \(tag\)=\(t1\)/, 'a key must be unique');
	return;
}

sub sorted_extract
{
	my ($query) = @_;
	my $path = write_file('out.txt', '');

	sql($front, "SELECT haul.extract(\$\$$query\$\$, '$path', workers => 2, if_exists => 'overwrite', options => '{\"format\": \"text\"}')");
	return join '', sort split /^/, slurp_file($path);
}

sub check_extracts
{
	for my $query ('@', 'SELECT doc, id + 1 FROM @ WHERE amount > 900', 'SELECT tag, sum(amount) FROM @ GROUP BY 1',
		'SELECT a.id, b.note FROM @ a JOIN @ b USING (id)')
	{
		my $expected = sorted_extract($query =~ s/@/plain/gr);

		ok(length $expected && sorted_extract($query =~ s/@/t/gr) eq $expected, "extract of $query");
	}
	return;
}

sub check_feeds
{
	my $pair = [ [ 'plain', 't' ] ];
	my $count;

	sql($front, 'TRUNCATE t');
	$count = count_statements(
		sub {
			follow('f', 'plain', before => q{SELECT haul.map_table('f', 'plain', 't')});
			catch_up('f');
		});
	is_level('f', $pair, 'a first copy');
	cmp_ok($count, '<=', 20, 'in few statements');

	$count = count_statements(
		sub {
			sql($source, 'BEGIN; INSERT INTO plain ' . rows_from(1, 4000, 'fed') . q{;
				UPDATE plain SET amount = amount + 1, note = note || '!' WHERE id % 2 = 0;
				DELETE FROM plain WHERE id % 5 = 0;
				INSERT INTO plain (id, tag) VALUES (5, 't2'), (40005, 't0'); COMMIT});
			catch_up('f');
		});
	is_level('f', $pair, 'changes');
	ok($count > 0 && $count <= 60, "in $count statements");

	sql($source, q{
		UPDATE plain SET note = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i) WHERE id = 1;
		UPDATE plain SET id = id + 100000 WHERE id < 20; UPDATE plain SET tag = 'other' WHERE id = 21});
	is_level('f', $pair, 'changes of key, which may move a row');

	my $verify = q{SELECT matches, differing_keys FROM haul.verify_feed('f')};
	is(sql($front, $verify), 't|{}', 'verify_feed reads the shards');
	sql($front, 'UPDATE t SET amount = 0 WHERE id = 22');
	like(sql($front, $verify), qr/^f[|].*\b22\b/, 'and finds a difference');

	sql($source, 'TRUNCATE plain; INSERT INTO plain ' . rows_from(7, 10, 'last'));
	is_level('f', $pair, 'a truncate');

	sql($front, 'DELETE FROM t WHERE id = 8');
	sql($source, 'UPDATE plain SET amount = 1');
	like(catch_up('f'), qr/no row of "t" to update/, 'a missing row stops the feed');
	is(sql($front, 'SELECT count(*) FROM t WHERE amount = 1'), 0, 'with none of its transaction applied');
	sql($front, q{SELECT haul.drop_feed('f')});
	return;
}

1;
