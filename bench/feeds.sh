# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $scratch and the like are those of bench/run
#
# The workloads of bench/run for feeds.  The source is a second server, reached by TCP.
#
# Each contender has a database of its own, and a slot that holds the same backlog.  A
# run is timed from its start until the last row of that can be seen.

source_port=$((20000 + RANDOM % 10000))
declare -A start_with=(
	[haul]="SELECT haul.start_feed('bench')"
	[builtin]="ALTER SUBSCRIPTION bench ENABLE"
	[pglogical]="SELECT pglogical.alter_subscription_enable('bench', true)")
declare -A stop_with=(
	[haul]="SELECT haul.stop_feed('bench')"
	[builtin]="ALTER SUBSCRIPTION bench DISABLE"
	[pglogical]="SELECT pglogical.alter_subscription_disable('bench', true)")
declare -A drop_with=(
	[haul]="SELECT haul.drop_feed('bench')"
	[builtin]="DROP SUBSCRIPTION bench"
	[pglogical]="SELECT pglogical.drop_subscription('bench')")

# Each is used once, since DROP DATABASE waits for ever on pglogical's supervisor.
declare -A databases
database_count=0

on_source() {
	PGPORT=$source_port PGDATABASE=${databases[source]} "$@"
}

# in_target CONTENDER COMMAND...
in_target() {
	PGDATABASE=${databases[$1]} PGOPTIONS="-c client_min_messages=error" "${@:2}"
}

# Sets $peers.
need_source() {
	local major settings=()

	[[ ! -d $scratch/source ]] || return 0
	major=$("$PG_CONFIG" --version | sed 's/[^0-9]*\([0-9]*\).*/\1/')
	peers=(builtin)
	if [[ -e $("$PG_CONFIG" --pkglibdir)/pglogical.so ]]; then
		peers+=(pglogical)
		settings+=("shared_preload_libraries = pglogical")
	else
		say "pglogical is left out; Debian has it in postgresql-$major-pglogical"
	fi

	printf '%s\n' "${settings[@]}" "max_worker_processes = 16" >>"$scratch/data/postgresql.conf"
	as_server_user pg_ctl restart -s -w -D "$scratch/data" -l "$scratch/server.log"

	as_server_user initdb -D "$scratch/source" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
	cat "$scratch/data/postgresql.conf" - >"$scratch/source/postgresql.conf" <<-END
		listen_addresses = '127.0.0.1'
		port = $source_port
		wal_level = logical
	END
	as_server_user pg_ctl start -s -w -D "$scratch/source" -l "$scratch/source.log"
}

source_address() {
	echo "host=127.0.0.1 port=$source_port dbname=${databases[source]} user=postgres"
}

create_database() {
	databases[$1]=$1_$((++database_count))
	sql "CREATE DATABASE ${databases[$1]}"
	PGDATABASE=${databases[$1]} sql "${own_types:-}"
}

drop_tables() {
	sql "SET client_min_messages = error" "DROP EXTENSION IF EXISTS pglogical CASCADE" "DROP SCHEMA public CASCADE"
}

# create_source COMMAND...: the command makes the tables, which all get published.
create_source() {
	need_source
	PGPORT=$source_port create_database source
	on_source "$@" >/dev/null
	on_source sql "CREATE TABLE last_row (n int PRIMARY KEY)" "CREATE PUBLICATION bench FOR TABLES IN SCHEMA public"
}

# create_target CONTENDER [DUMP_OPTION]
create_target() {
	create_database "$1"
	on_source pg_dump --table 'public.*' "${@:2}" | in_target "$1" psql -X -q -v ON_ERROR_STOP=1 >/dev/null
	in_target "$1" sql "VACUUM ANALYZE"
}

drop_target() {
	in_target "$1" sql "${drop_with[$1]}" >/dev/null
	in_target "$1" drop_tables
}

# subscribe CONTENDER COPY_DATA: it is left stopped, and with a slot unless it is to copy.
subscribe() {
	case $1 in
	haul)
		in_target haul sql "CREATE EXTENSION pg_haul; CREATE EXTENSION postgres_fdw" \
			"CREATE SERVER source FOREIGN DATA WRAPPER postgres_fdw
			 OPTIONS (host '127.0.0.1', port '$source_port', dbname '${databases[source]}')" \
			"CREATE USER MAPPING FOR postgres SERVER source" \
			"SELECT haul.create_feed('bench', publication => 'bench', server => 'source', copy_data => $2)"
		;;
	builtin)
		in_target builtin sql "CREATE SUBSCRIPTION bench CONNECTION '$(source_address)' PUBLICATION bench
		                       WITH (enabled = false, copy_data = $2, streaming = on)"
		;;
	pglogical)
		on_source sql "CREATE EXTENSION pglogical" "SELECT pglogical.create_node('source', '$(source_address)')" \
			"SELECT pglogical.replication_set_add_table(
			     CASE WHEN relhasindex THEN 'default' ELSE 'default_insert_only' END::name, oid)
			 FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'"
		in_target pglogical sql "CREATE EXTENSION pglogical" \
			"SELECT pglogical.create_node('target', 'host=$PGHOST port=$PGPORT dbname=${databases[pglogical]}')" \
			"SELECT pglogical.create_subscription('bench', '$(source_address)', synchronize_data => false)" \
			"SELECT pglogical.wait_for_subscription_sync_complete('bench')" "${stop_with[pglogical]}"
		;;
	esac >/dev/null
}

# await CONTENDER CONDITION
await() {
	in_target "$1" sql "DO \$\$ BEGIN WHILE NOT ($2) LOOP COMMIT; PERFORM pg_sleep(0.01); END LOOP; END \$\$"
}

# The server's launcher starts a subscription's worker up to five seconds late, so each is
# timed from when its connection to the source began.
drain() {
	local took

	sql CHECKPOINT
	sync
	in_target "$1" sql "${start_with[$1]}" >/dev/null
	await "$1" "$2"
	took=$(on_source sql "SELECT (extract(epoch FROM '$(date -u '+%F %T.%6N+00')'::timestamptz - min(backend_start)) * 1e6)::bigint
	                      FROM pg_stat_activity WHERE backend_type = 'walsender'")
	in_target "$1" sql "${stop_with[$1]}" >/dev/null
	((${best[$1]:-took} < took)) || best[$1]=$took
}

# Prints a value that is the same for any two databases with the same rows.
all_rows() {
	local table

	for table in $(sql "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY 1"); do
		fingerprint "$table"
	done
}

require_copy() {
	contents[source]=$(on_source all_rows)
	contents[$1]=$(in_target "$1" all_rows)
	require_same_rows "$1" source
}

# report_feed TARGET
report_feed() {
	local peer=${best[builtin]} ratio

	((${best[pglogical]:-peer} >= peer)) || peer=${best[pglogical]}
	ratio="$peer / ${best[haul]}"
	report "$(seconds builtin)" "$([[ -v best[pglogical] ]] && seconds pglogical || echo -)" "$(seconds haul)" \
		"$(calculate '%.2fx' "$ratio")" - "$1x" "$ratio >= $1"
}

# against_subscribers TARGET NAME: NAME_tables makes the tables, and NAME_changes a backlog.
against_subscribers() {
	local contender round

	create_source "$2_tables"
	for contender in haul "${peers[@]}"; do
		create_target "$contender"
		subscribe "$contender" false
	done

	for ((round = 1; round <= (rounds + 1) / 2; round++)); do
		on_source "$2_changes" "$round" >/dev/null
		on_source sql "INSERT INTO last_row VALUES ($round)" CHECKPOINT
		for contender in haul "${peers[@]}"; do
			drain "$contender" "EXISTS (SELECT FROM last_row WHERE n = $round)"
		done
	done

	for contender in haul "${peers[@]}"; do
		require_copy "$contender"
		drop_target "$contender"
	done
	on_source drop_tables
	report_feed "$1"
}

small_tables() {
	pgbench -i -q -s $(((10 * scale + 99) / 100)) 2>/dev/null
}

small_changes() {
	PGOPTIONS="-c synchronous_commit=off" pgbench -n -M prepared -c 2 -t $((1000 * scale))
}

orders_tables() {
	sql "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, placed timestamptz,
	                          total numeric(12, 2), reference text)"
}

# add_orders FIRST COUNT
add_orders() {
	sql "INSERT INTO orders SELECT i, i % 1000, '2027-01-01'::timestamptz + i * interval '1 s', i / 100.0, md5(i::text)
	     FROM generate_series($1, $1 + $2 - 1) i"
}

inserts_tables() {
	orders_tables
}

inserts_changes() {
	add_orders $(($1 * 10000 * scale)) $((10000 * scale))
}

updates_tables() {
	orders_tables
	add_orders 1 $((10000 * scale))
}

updates_changes() {
	sql "UPDATE orders SET total = total + 1"
}

# Text and composite keys, each beside a second index.  A backlog has $changes changes.
mixed_tables() {
	local size=$((${changes:-$((4200 * scale))} / 7))

	sql "CREATE TABLE customers (code text PRIMARY KEY, name text, region int, balance numeric(12, 2), seen timestamptz)" \
		"CREATE TABLE lines (invoice text, line int, item text, quantity int, PRIMARY KEY (invoice, line))" \
		"INSERT INTO customers SELECT left(md5(i::text), 16), 'Customer ' || i, i % 50, 0, '2027-01-01'
		 FROM generate_series(1, 3 * $size) i" \
		"INSERT INTO lines SELECT 'INV-' || i / 4, i % 4, 'item ' || i * 7 % 5000, 1
		 FROM generate_series(0, 2 * $size * (($rounds + 1) / 2) - 1) i" \
		"CREATE INDEX ON customers (region)" "CREATE INDEX ON lines (item)"
}

# Small transactions of two changes, then an update of each customer, and a delete.
mixed_changes() {
	local size=$((${changes:-$((4200 * scale))} / 7))

	sql "SET synchronous_commit = off" "DO \$\$ BEGIN FOR i IN 1..$size LOOP
		    INSERT INTO lines VALUES ('NEW-$1-' || i / 4, i % 4, 'item ' || i * 7 % 5000, 2);
		    UPDATE customers SET balance = balance + 1.25, seen = now()
		    WHERE code = left(md5((i::bigint * 7919 % (3 * $size) + 1)::text), 16);
		    COMMIT;
		END LOOP; END \$\$" "UPDATE customers SET region = region + 1" \
		"DELETE FROM lines WHERE ctid = ANY (ARRAY(SELECT ctid FROM lines LIMIT 2 * $size))"
}

keyed_table() {
	PGPORT=5432 PGDATABASE=postgres pg_dump --schema-only --table "${shape}_keyed" | psql -X -q -v ON_ERROR_STOP=1
	sql "CREATE EXTENSION pg_haul" "SELECT haul.load('${shape}_keyed', '$file.csv')" "DROP EXTENSION pg_haul" "VACUUM"
}

first_copy() {
	local contender round

	need_file "$shape"
	create_source keyed_table
	for ((round = 1; round <= (rounds + 1) / 2; round++)); do
		for contender in haul builtin; do
			create_target $contender --schema-only
			subscribe $contender true
			drain $contender "EXISTS (SELECT FROM ${shape}_keyed WHERE ctid = '(0,1)')"
			((round > 1)) || require_copy $contender
			drop_target $contender
		done
	done
	on_source drop_tables
	report_feed "$1"
}

# Makes $changes events for as many orders: three updates to each insert and delete.
need_events() {
	local count=${changes:-$((5000 * scale))}

	sql "SET client_min_messages = error" "DROP TABLE IF EXISTS orders, old_orders, events_sent, inbox"
	orders_tables
	add_orders 1 "$count"
	sql "CREATE UNLOGGED TABLE old_orders AS TABLE orders" \
		"CREATE TABLE inbox (n bigserial PRIMARY KEY, event jsonb)" \
		"CREATE UNLOGGED TABLE events_sent AS
		 SELECT n, op, CASE op WHEN 'd' THEN json_build_object('id', id) END AS before,
		        CASE WHEN op <> 'd' THEN (SELECT to_json(o) FROM (
		            SELECT id, n % 1000 AS customer, '2027-02-01'::timestamptz + n * interval '1 s' AS placed,
		                   round(n / 100.0, 2) AS total, md5(n::text) AS reference) o) END AS after
		 FROM generate_series(1, $count) n, substr('cduuu', n % 5 + 1, 1) op,
		      coalesce(CASE op WHEN 'c' THEN $count + n WHEN 'd' THEN n / 5 * 2 + 2 ELSE abs(hashint4(n) % $count) | 1 END) id" \
		"ALTER TABLE events_sent ADD queued jsonb" \
		"UPDATE events_sent SET queued = jsonb_build_object('op', op, 'table', 'orders', 'before', before, 'after', after)" \
		"VACUUM ANALYZE events_sent"

	mkdir -p "$scratch/files/events"
	file=$scratch/files/events/1
	sql "SELECT json_build_object('before', before, 'after', after, 'op', op, 'source',
	            json_build_object('schema', 'public', 'table', 'orders', 'txId', n / 10, 'ts_ms', 1801440000000 + n))
	     FROM events_sent ORDER BY n" >"$file.jsonl"
	chmod -R a+rX "${file%/*}"
}

# merge_events TABLE: prints the statement that applies the last event for each key.
merge_events() {
	echo "MERGE INTO orders USING (
	          SELECT DISTINCT ON (key) (coalesce(event #>> '{after,id}', event #>> '{before,id}'))::bigint AS key,
	                 event ->> 'op' AS op, event -> 'after' AS after
	          FROM $1 ORDER BY key, n DESC) e ON id = key
	      WHEN MATCHED AND op = 'd' THEN DELETE
	      WHEN MATCHED THEN UPDATE SET customer = (after ->> 'customer')::int, placed = (after ->> 'placed')::timestamptz,
	                                   total = (after ->> 'total')::numeric, reference = after ->> 'reference'
	      WHEN NOT MATCHED AND op <> 'd' THEN
	          INSERT VALUES (key, (after ->> 'customer')::int, (after ->> 'placed')::timestamptz,
	                         (after ->> 'total')::numeric, after ->> 'reference')"
}

restore_orders="SELECT haul.drop_feed(name) FROM haul.feeds; TRUNCATE inbox; INSERT INTO orders TABLE old_orders; ANALYZE orders"
room_to_merge="SET temp_buffers = '1GB'; SET work_mem = '256MB'"
run_feed="BEGIN; SELECT haul.start_feed('bench'); COMMIT; SELECT haul.wait_feed('bench')"

report_against_sql() {
	local ratio="${best[copy]} / ${best[haul]}"

	require_same_rows haul copy
	sql "SELECT haul.drop_feed('bench')" >/dev/null
	report "$(seconds copy)" - "$(seconds haul)" "$(calculate '%.2fx' "$ratio")" - "$1x" "$ratio >= $1"
}

# A file of Debezium's events, against a COPY of its lines and one MERGE.
from_directory() {
	need_events
	beforehand=$restore_orders contend copy orders "$room_to_merge;
		CREATE TEMP TABLE arrived (n serial, event jsonb);
		COPY arrived (event) FROM '$file.jsonl' (FORMAT csv, QUOTE E'\\x01', DELIMITER E'\\x02'); $(merge_events arrived)"
	beforehand="$restore_orders; SELECT haul.create_feed('bench', directory => '${file%/*}')" \
		contend haul orders "$run_feed"
	report_against_sql "$1"
}

# from_queue TARGET [sending]: against a table of events, one MERGE and a DELETE.
from_queue() {
	local insert="INSERT INTO inbox (event) SELECT queued FROM events_sent; ANALYZE inbox (n);"
	local enqueue="SELECT count(haul.enqueue('bench', queued)) FROM events_sent;" untimed=yes

	[[ -z ${2:-} ]] || untimed=
	need_events
	beforehand="$restore_orders; ${untimed:+$insert}" \
		contend copy orders "${2:+BEGIN; $insert COMMIT;} $room_to_merge; $(merge_events inbox); DELETE FROM inbox"
	beforehand="$restore_orders; TRUNCATE haul.feed_queue; SELECT haul.create_feed('bench', queue => true); ${untimed:+$enqueue}" \
		contend haul orders "${2:+$enqueue} $run_feed"
	report_against_sql "$1"
}

# Twenty transactions a second.  The two servers have one clock.
light_load() {
	local lag

	create_source sql "CREATE TABLE pings (sent timestamptz)"
	create_target haul
	subscribe haul false
	in_target haul sql "${start_with[haul]}" "SELECT haul.wait_feed('bench')" >/dev/null

	on_source pgbench -n -R 20 -t 200 -f - <<<"INSERT INTO pings VALUES (clock_timestamp())" >/dev/null &
	lag=$(in_target haul sql "CREATE TEMP TABLE lags (sent timestamptz PRIMARY KEY, lag interval)" \
		"DO \$\$ BEGIN WHILE (SELECT count(*) FROM lags) < 200 LOOP
		     INSERT INTO lags SELECT sent, clock_timestamp() - sent FROM pings ON CONFLICT DO NOTHING;
		     COMMIT; PERFORM pg_sleep(0.001);
		 END LOOP; END \$\$" "SELECT round(extract(epoch FROM max(lag)) * 1000, 1) FROM lags")
	wait
	drop_target haul
	on_source drop_tables
	report - - "$lag ms" "$lag ms" - "$1 ms at most" "$lag < $1"
}

long_transaction() {
	local peak=0 now pid

	create_source orders_tables
	create_target haul
	subscribe haul false
	on_source add_orders 1 $((100000 * scale))

	in_target haul sql "${start_with[haul]}" >/dev/null
	await haul "(SELECT pid IS NOT NULL FROM haul.feed_status)"
	pid=$(in_target haul sql "SELECT pid FROM haul.feed_status")
	in_target haul sql "SELECT haul.wait_feed('bench')" >/dev/null &
	while kill -0 $! 2>/dev/null; do
		now=$(memory_now "$pid" || true)
		((now < peak)) || peak=$now
	done
	wait $!

	require_copy haul
	drop_target haul
	on_source drop_tables
	report - - "$((peak / 1024)) MB" "$((peak / 1024)) MB" - "$1 MB" "$peak / 1024 < $1"
}
