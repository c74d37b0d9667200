#!/usr/bin/perl
#
# Triggers, policies and rights to columns hold on shards as on an ordinary table, and
# their rows still travel in batches.
use strict;
use warnings FATAL => 'all';

use HaulPublisher qw(error_of follow catch_up is_level);
use HaulShards qw(start_cluster link_shards count_statements);
use HaulTest qw(sql write_file);
use PostgreSQL::Test::Utils;
use Test::More;

srand($ENV{PG_HAUL_SEED} // 1);

my ($source, $front, @shards) = start_cluster();
my $columns = 'id int NOT NULL, tag text, amount int, note text';

link_shards();
sql($front, "CREATE TABLE t ($columns) PARTITION BY RANGE (id);
	CREATE TABLE u ($columns, PRIMARY KEY (id));
	CREATE TABLE audit (n serial, what text); CREATE TABLE tags AS SELECT 'a' AS tag;
	CREATE ROLE clerk IN ROLE pg_read_server_files; GRANT ALL ON audit, audit_n_seq, tags TO clerk");
for my $i (0, 1)
{
	sql($shards[$i], "CREATE TABLE t$i ($columns, PRIMARY KEY (id))");
	sql($front, "CREATE FOREIGN TABLE t$i (note text, tag text, amount int, id int NOT NULL) SERVER s$i;
		ALTER TABLE t ATTACH PARTITION t$i FOR VALUES FROM (@{[ 300 * $i ]}) TO (@{[ 300 * $i + 300 ]})");
}

sub file_of
{
	my ($line, @ids) = @_;
	return write_file('in.csv', join '', map { ($line =~ s/#/$_/gr) . "\n" } @ids);
}

# The same load into both tables, in a transaction that is rolled back.  "@" is the table.
sub agree
{
	my ($name, $limit, $setup, $file, $arguments) = @_;
	my %result;
	my $count = count_statements(
		sub {
			for my $table (qw(t u))
			{
				my $target = $setup =~ /VIEW v/ ? 'v' : $table;

				$result{$table} = sql(
					$front, qq{
					BEGIN; ALTER SEQUENCE audit_n_seq RESTART; $setup;
					CREATE TEMP TABLE r AS SELECT * FROM haul.load('$target', '$file', $arguments);
					SELECT rows_loaded, rows_filtered, rows_inserted, rows_updated, rows_unchanged, rows_deleted,
					       (SELECT string_agg(line || ' ' || sqlstate, ',' ORDER BY line)
					        FROM haul.rejects WHERE run_id = r.run_id) FROM r;
					RESET ROLE;
					SELECT count(*), md5(string_agg(x::text, '' ORDER BY id)) FROM @ x;
					SELECT count(*), md5(string_agg(what, '' ORDER BY n)) FROM audit; ROLLBACK} =~ s/@/$table/gr);
			}
		});

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	is($result{t}, $result{u}, $name);
	cmp_ok($count, '<=', $limit, "$name: in batches") if $limit;
	return;
}

sub trigger
{
	my ($when, $body) = @_;
	my $name = lc $when =~ s/\W/_/gr;

	return "CREATE FUNCTION $name() RETURNS trigger LANGUAGE plpgsql AS \$\$BEGIN $body; RETURN coalesce(NEW, OLD); END\$\$;
		CREATE TRIGGER $name $when ON @ FOR EACH ROW EXECUTE FUNCTION $name();";
}

my $audit = q{INSERT INTO audit (what) VALUES (concat(TG_WHEN, TG_OP, OLD.id, OLD.note, NEW.id, NEW.note))};
my $edit = "IF coalesce(NEW.id, OLD.id) % 10 = 0 THEN RETURN NULL; END IF; $audit; "
  . q{IF TG_OP <> 'DELETE' THEN NEW.note := NEW.note || NEW.id; END IF};
my $count_rows = 'NEW.amount := count(*) FROM @';
my $clerk = 'GRANT ALL ON @ TO clerk; SET ROLE clerk';
my $secure = 'ALTER TABLE @ ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON @';
my $tolerant = 'max_rejects => -1';
my $file = file_of('#,a,#,new', 1 .. 599);

agree('row triggers', 15, trigger('BEFORE INSERT', $edit) . trigger('AFTER INSERT', $audit), $file, 'workers => 1');
agree('a trigger that reads the table now and then', 60,
	trigger('BEFORE INSERT', "IF NEW.id % 100 = 0 THEN $count_rows; END IF"), $file, 'workers => 1');
agree('and one that undoes what it has done meanwhile', 0,
	trigger('BEFORE INSERT', "IF NEW.id % 100 = 0 THEN BEGIN $count_rows; RAISE 'undo'; EXCEPTION WHEN OTHERS THEN END; END IF"),
	$file, 'workers => 1');
agree('rights to some columns', 15, 'GRANT INSERT (id, tag) ON @ TO clerk; SET ROLE clerk', $file,
	q{columns => '{id,tag,NULL,NULL}'});
agree('a policy', 40, "$secure WITH CHECK (id <> 400 AND tag IN (TABLE tags)); $clerk", $file, $tolerant);
agree('a view with a check', 50, 'CREATE VIEW v AS SELECT * FROM @ WHERE id <> 400 WITH CHECK OPTION', $file, $tolerant);
agree('a rule', 15, 'CREATE RULE r AS ON INSERT TO @ DO ALSO INSERT INTO audit (what) VALUES (NEW.id)', $file, 'workers => 1');

# An AFTER trigger is to see what the shard has stored.
sql($shards[0], (trigger('BEFORE INSERT', q{NEW.note := 'far'}) =~ s/@/t0/r));
is( sql($front, 'BEGIN;' . (trigger('AFTER INSERT', $audit) =~ s/@/t/r) . qq{
		SELECT note LIKE '%one at a time%' FROM haul.load('t', '$file');
		SELECT count(*) FROM audit WHERE what LIKE '%far'; ROLLBACK}),
	"t\n299", 'so a shard that alters rows gets them singly');
sql($shards[0], 'DROP FUNCTION before_insert CASCADE');

# Keyed modes
sql($front, "INSERT INTO $_ SELECT i, 'a', i, 'old' FROM generate_series(1, 599, 2) i") for qw(t u);
my $upsert = qq{mode => 'upsert', key => '{id}', $tolerant};
my $changes = qq{mode => 'changes', key => '{id}', columns => '{op,id,tag,amount,note}', op => 'source.op', $tolerant};
my $all = 'INSERT OR UPDATE OR DELETE';
my $mixed = write_file('mixed.csv',
	join '', map { ($_ % 4 == 1 ? "U,$_,a,$_,old\nU,$_,a,0,new\n" : $_ % 2 ? "D,$_,,,\n" : "I,$_,a,1,new\nD,$_,,,\n") } 1 .. 599);

agree('keyed, with row triggers', 20, trigger("BEFORE $all", $edit) . trigger("AFTER $all", $audit), $mixed, $changes);
agree('keyed, with a policy', 20, "$secure USING (tag IN (TABLE tags)); $clerk", $mixed, $changes);
agree('keyed, with rights to some columns', 20,
	'GRANT SELECT (id), INSERT (id, note), UPDATE (note) ON @ TO clerk; SET ROLE clerk',
	file_of('#,old', 1 .. 599), "$upsert, columns => '{id,note}'");

$file = file_of('#,a,#,new', 290 .. 310);
agree('a trigger that reads earlier changes', 0, trigger('BEFORE INSERT OR UPDATE', $count_rows), $file, $upsert);
agree('a row that a policy hides', 0, "$secure USING (amount <> 301 OR note = 'new'); $clerk", $file, $upsert);
agree('rows that a policy refuses', 0, "$secure USING (true) WITH CHECK (id % 5 > 0); $clerk", $file, $upsert);
agree('a policy for updates alone', 0,
	"$secure FOR SELECT USING (true); CREATE POLICY q ON @ FOR UPDATE USING (id < 300); $clerk", $file, $upsert);
for my $rights ('SELECT (id), INSERT, UPDATE (tag)', 'SELECT (tag), INSERT, UPDATE', 'SELECT, INSERT (id), UPDATE')
{
	like(error_of($front, "BEGIN; GRANT $rights ON t TO clerk; SET ROLE clerk; SELECT haul.load('t', '$file', $upsert)"),
		qr/permission denied for table t\b/, "$rights will not do");
}
like(
	error_of($front, qq{BEGIN; GRANT SELECT (id), INSERT, UPDATE ON t TO clerk; SET ROLE clerk;
		SELECT haul.load('t', '$file', $upsert, columns => '{id,tag,amount,NULL}', map => '{"note": "target.tag"}')}),
	qr/permission denied for table t\b/, 'nor may a map read other columns');

sql($front, "CREATE TABLE t2 PARTITION OF t (PRIMARY KEY (id)) DEFAULT");
agree('a partition here, with no rights of its own', 20, $clerk, file_of('#,a,#,new', 1 .. 900), $upsert);

is( sql($front, 'BEGIN;' . (trigger('BEFORE INSERT', $audit) =~ s/@/t0/r) . qq{
		ALTER TABLE tags ADD UNIQUE (tag); ALTER TABLE t2 ADD FOREIGN KEY (tag) REFERENCES tags (tag);
		SELECT rows_inserted, rows_rejected
		FROM haul.load('t', '@{[ write_file('in.csv', "2,a,1,new\n700,a,1,new\n701,b,1,new\n") ]}', $upsert);
		SELECT count(*) FROM audit; ROLLBACK}),
	"2|1\n1", 'and with a foreign key, beside a shard that has a trigger');

# Changes of key in a feed
sql($source, "CREATE TABLE t ($columns, PRIMARY KEY (id)); INSERT INTO t SELECT i, 'a', i FROM generate_series(0, 899, 2) i");
sql($front, 'TRUNCATE t');
follow('f', 't');
catch_up('f');
for my $identity (qw(DEFAULT FULL))
{
	sql($source, "ALTER TABLE t REPLICA IDENTITY $identity; UPDATE t SET note = 'x'");
	catch_up('f');
	cmp_ok(count_statements(sub { sql($source, 'UPDATE t SET id = (id + 101) % 900'); catch_up('f') }),
		'<=', 20, "changes of key go in batches with identity $identity");
	is_level('f', ['t'], 'and move their rows');
}

# Among few keys, so that most are taken again at once.
sql($source, 'ALTER TABLE t REPLICA IDENTITY DEFAULT; DELETE FROM t');
my @keys = (296 .. 303, 598 .. 601);
my $script = join '', map {
	my ($from, $to) = map { $keys[ rand @keys ] } 1, 2;

	(   "INSERT INTO t VALUES ($to, 'a', $_, 'x') ON CONFLICT DO NOTHING;",
		"DELETE FROM t WHERE id = $from;",
		"UPDATE t SET amount = $_ WHERE id = $from;",
		("UPDATE t SET id = $to WHERE id = $from AND NOT EXISTS (SELECT FROM t WHERE id = $to);") x 4)[ rand 7 ];
} 1 .. 1500;
catch_up('f');
my $offset = -s $shards[0]->logfile;
sql($source, "BEGIN; $script COMMIT");
is_level('f', ['t'], 'random changes of key');
unlike(slurp_file($shards[0]->logfile, $offset), qr/ERROR|ABORT TRANSACTION/, 'at the first try');

done_testing();
