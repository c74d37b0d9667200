# The kinds of work that faults are aimed at, and the rows that each must leave.
#
# A piece of work is a hash:
#	name        for the report
#	prepare     SQL that makes the tables, after schema "w" has been made anew
#	statements  the work, which is run again if it fails
#	before      a query for the rows of w.t beforehand
#	after       the same for afterwards
#	partial     for what commits in parts: a query for what w.t may hold, given what it does
#	settle      SQL that completes pending indexes
#	extract     the command that prints the rows of its files
#	feed        the counts that its status must have
#
# The queries use nothing of pg_haul's.
package Work;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use HaulTest qw(sql write_file write_query);

our @EXPORT_OK = qw(make_inputs choose_work pick);

my $OLD = 'SELECT * FROM made(1, 10000, 0)';
my $NEW = 'SELECT * FROM made(10001, 40000, 0)';
my $BOTH = 'SELECT * FROM made(1, 40000, 0)';
my $NONE = "$OLD LIMIT 0";

# What a feed gets, in transactions of 250 changes: each old row is updated or deleted.
my $FED = 'SELECT * FROM made(1, 10000, 1) WHERE id % 5 > 0 UNION ALL SELECT * FROM made(10001, 15000, 1)';
my $FED_COUNTS = '5000|8000|2000';

my ($output, %file);

sub pick
{
	my @choices = @_;
	return $choices[ rand @choices ];
}

sub make_inputs
{
	my ($source, $target, $directory) = @_;

	# The rows come in no order, and a few are long enough for TOAST.
	sql($_, q{
		CREATE TYPE item AS (id int, part int, amount numeric, words text);
		CREATE FUNCTION made(first int, last int, version int) RETURNS SETOF item
		BEGIN ATOMIC
			SELECT i, i % 4, (i * 31 % 977 + version) * 0.25,
				CASE WHEN i % 2000 = 1
					THEN (SELECT string_agg(md5((i + n + version)::text), '') FROM generate_series(1, 300) n)
					ELSE 'word ' || (i::bigint * 7919 + version) % 100003 END
			FROM generate_series(first, last) i;
		END}) for $source, $target;
	sql($source, "CREATE TABLE fresh AS $NEW");
	sql($target, q{
		CREATE TABLE changes AS
		SELECT row_number() OVER (ORDER BY id * 7919 % 15013) / 250 AS transaction, m,
			CASE WHEN id > 10000 THEN 'I' WHEN id % 5 = 0 THEN 'D' ELSE 'U' END AS op
		FROM made(1, 15000, 1) m});

	my %queries = (
		new => $NEW,
		mixed => "$NEW ORDER BY id * 7919 % 40009",
		bad => "SELECT CASE WHEN id % 100 = 0 THEN 'x' ELSE id::text END, part, amount, words FROM ($NEW) n",
		keyed => 'SELECT * FROM made(1, 30000, 1) ORDER BY id * 7919 % 40009',
		changes => 'SELECT op, (m).* FROM changes',
		map { ("t_$_" => "$NEW WHERE part = $_") } 0 .. 3);
	$file{$_} = write_query($target, "$_.csv", $queries{$_}) for keys %queries;

	$file{events} = $file{new} =~ s/new\.csv$/events/r;
	mkdir $file{events} or die "$file{events}: $!";
	write_file("events/$_.jsonl", sql($target, qq{
		SELECT json_build_object(
			'op', translate(op, 'IUD', 'cud'), 'before', json_build_object('id', (m).id), 'after', m,
			'source', json_build_object('schema', 'w', 'table', 't', 'txId', transaction))
		FROM changes WHERE transaction / 25 = $_ ORDER BY transaction}) . "\n") for 0 .. 2;
	$output = $directory;
	return;
}

sub table_of
{
	my ($rows, %with) = @_;
	my $is_partitioned = $with{partitioned} // pick(0, 0, 1);
	my $key = $with{key} // ($is_partitioned ? 'id, part' : 'id');

	return 'CREATE TABLE w.t (id int, part int, amount numeric, words text)'
	  . ($is_partitioned
		? ' PARTITION BY LIST (part);' . join '',
		  map { "CREATE TABLE w.t_$_ PARTITION OF w.t FOR VALUES IN ($_);" } 0 .. 3
		: ';')
	  . "INSERT INTO w.t $rows; CREATE INDEX ON w.t (words) WHERE length(words) < 99;"
	  . 'CREATE INDEX ON w.t (amount);'
	  . ($key ? "ALTER TABLE w.t ADD PRIMARY KEY ($key);" : '');
}

sub load
{
	my ($name, $file, $before, $after, $arguments) = @_;
	my $workers = pick(1, 2, 3);

	return {
		name => $name,
		prepare => table_of($before),
		statements => 'SET maintenance_work_mem = ' . pick("'1MB'", "'64MB'")
		  . "; SELECT FROM haul.load('w.t', '$file{$file}', workers => $workers, $arguments)",
		before => $before,
		after => $after,
		settle => "SELECT haul.build_indexes('w.t')"
	};
}

sub append
{
	my ($mode) = @_;
	my ($before, $after) = @{ pick([ $NONE, $NEW ], [ $OLD, $BOTH ]) };
	return load("load $mode", 'mixed', $before, $after,
		"index_mode => '$mode', staging => " . pick('false', 'false', 'true'));
}

sub build
{
	my ($mode) = @_;
	return {
		name => "build after $mode",
		prepare => table_of($OLD) . "SELECT haul.load('w.t', '$file{mixed}', index_mode => '$mode')",
		statements => 'SET maintenance_work_mem = ' . pick("'1MB'", "'64MB'")
		  . "; SELECT FROM haul.build_indexes('w.t')",
		before => $BOTH,
		after => $BOTH
	};
}

# It replaces an older extract.  Here "before" and "after" are the rows of the files.
sub extract
{
	my ($suffix, $arguments) = @_;
	my $path = "$output/t.$suffix";

	return {
		name => "extract $suffix",
		prepare => "CREATE TABLE w.t AS $BOTH; SELECT haul.extract('$OLD', '$path', $arguments)",
		statements => "SELECT FROM haul.extract('w.t', '$path', if_exists => 'overwrite', $arguments,"
		  . ' workers => ' . pick(1, 2, 3) . ')',
		before => $OLD,
		after => $BOTH,
		extract => "gzip -dcf $output/t.*$suffix"
	};
}

# With no unique index, a record that is loaded twice stays to be seen.
sub job
{
	my ($name, $step, $partial) = @_;
	return {
		name => "job $name",
		prepare => table_of($NONE, partitioned => 1, key => '')
		  . qq{SELECT haul.create_job('j', '{"max_parallel": 2, "steps": [{"load": {"target": "w.t", $step}}]}')},
		statements => "CALL haul.run_job('j')",
		before => $NONE,
		partial => $partial,
		after => $NEW
	};
}

sub feed
{
	my ($name, $arguments, %with) = @_;
	return {
		name => "feed $name",
		prepare => table_of($with{before} // $OLD, partitioned => 0)
		  . "COMMIT; SELECT haul.create_feed('f', $arguments, workers => @{[ pick(1, 2) ]});"
		  . ($with{prepare} // ''),
		statements => "BEGIN; SELECT haul.start_feed('f'); COMMIT; SELECT FROM haul.wait_feed('f')",
		after => $with{after} // $FED,
		feed => $with{counts} // $FED_COUNTS,
		map { ($_ => $with{$_}) } qw(source_before source_after)
	};
}

sub publish
{
	my ($rows) = @_;
	return "DROP PUBLICATION IF EXISTS p; DROP SCHEMA IF EXISTS w CASCADE; CREATE SCHEMA w;
		CREATE TABLE w.t AS $rows; ALTER TABLE w.t ADD PRIMARY KEY (id); CREATE PUBLICATION p FOR TABLE w.t";
}

my @kinds = (
	sub { append('batch') },
	sub { extract('csv', 'durable => true') },
	sub {
		job('resumable', qq{"source": "$file{new}", "commit_every": 2500},
			"$NEW WHERE id <= (SELECT max(id) FROM w.t)");
	},
	sub { feed('files', "directory => '$file{events}'") },
	sub { build('info-output') },
	sub { append('update') },
	sub { load('load replace', 'mixed', $OLD, $NEW, "mode => 'replace'" . pick('', ", order_by => 'id'")) },
	sub { load('load upsert', 'keyed', $OLD, 'SELECT * FROM made(1, 30000, 1)', "mode => 'upsert'") },
	sub {
		feed('first copy', "'p', 'source'", before => $NONE, after => $NEW, counts => '0|0|0',
			source_before => publish($NEW));
	},
	sub {
		job('by partition',
			qq{"each_partition": true, "source": "@{[ $file{t_0} =~ s/t_0\.csv$//r ]}\${partition}.csv"},
			"$NEW WHERE part IN (SELECT part FROM w.t)");
	},
	sub { append('info-output') },
	sub { extract('csv.gz', 'parts => 3') },
	sub {
		load('load changes', 'changes', $OLD, $FED,
			"mode => 'changes', columns => '{op, id, part, amount, words}', op => 'op'");
	},
	sub {
		feed('stream', "'p', 'source', copy_data => false, options => '{\"catch_up_size\": @{[ pick(-1, 0) ]}}'",
			source_before => publish($OLD),
			source_after => q{
				DO $$ BEGIN FOR n IN 0 .. 49 LOOP
					UPDATE w.t SET (amount, words) = (m.amount, m.words)
					FROM made(200 * n + 1, 200 * n + 200, 1) m WHERE t.id = m.id AND m.id % 5 > 0
						AND t.id BETWEEN 200 * n + 1 AND 200 * n + 200;
					DELETE FROM w.t WHERE id BETWEEN 200 * n + 1 AND 200 * n + 200 AND id % 5 = 0;
					INSERT INTO w.t SELECT * FROM made(10001 + 100 * n, 10100 + 100 * n, 1);
					BEGIN
						INSERT INTO w.t SELECT * FROM made(20001, CASE n WHEN 25 THEN 26000 ELSE 20010 END, 1);
						RAISE 'back to the savepoint';
					EXCEPTION WHEN raise_exception THEN
					END;
					COMMIT;
				END LOOP; END $$});
	},
	sub { build('suppress') },
	sub { append('suppress') },
	sub {
		my ($mode, $after) = @{ pick([ update => 'SELECT * FROM made(1, 30000, 1) UNION ALL ' ], [ delete => '' ]) };
		load('load update or delete', 'keyed', $BOTH, $after . 'SELECT * FROM made(30001, 40000, 0)',
			"mode => '$mode'");
	},
	sub {
		feed('queue', 'queue => true', prepare => q{
			SELECT count(haul.enqueue('f', jsonb_build_object('op', translate(op, 'IUD', 'cud'), 'table', 'w.t')
				|| CASE op WHEN 'D' THEN jsonb_build_object('key', jsonb_build_object('id', (m).id))
					ELSE jsonb_build_object('after', m) END))
			FROM changes});
	},
	sub { load('load with rejects', 'bad', $OLD, "$BOTH WHERE id <= 10000 OR id % 100 > 0", 'max_rejects => -1') },
	sub {
		return {
			name => 'transfer',
			prepare => table_of($OLD),
			statements => "SELECT FROM haul.transfer('w.t', 'fresh', server => 'source', workers => @{[ pick(1, 2) ]})",
			before => $OLD,
			after => $BOTH
		};
	});

# The kinds take turns, and rand() picks the rest.
sub choose_work
{
	my ($number) = @_;
	return $kinds[ $number % @kinds ]->();
}

1;
