# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $scratch and the like are those of bench/run
#
# The workloads of bench/run for tables whose partitions are on two other servers, which
# postgres_fdw reaches by TCP.

shard_port=$((30000 + RANDOM % 2000))

on_shards() {
	PGPORT=$shard_port PGHOST=127.0.0.1 sql "$@"
	PGPORT=$((shard_port + 1)) PGHOST=127.0.0.1 sql "$@"
}

need_shards() {
	local i

	[[ ! -d $scratch/shard0 ]] || return 0
	sql "SET client_min_messages = error" "CREATE EXTENSION IF NOT EXISTS postgres_fdw"
	for i in 0 1; do
		as_server_user initdb -D "$scratch/shard$i" -U postgres -A trust -E UTF8 --no-locale --no-sync >/dev/null
		cat "$scratch/data/postgresql.conf" - >"$scratch/shard$i/postgresql.conf" <<-END
			listen_addresses = '127.0.0.1'
			port = $((shard_port + i))
		END
		as_server_user pg_ctl start -s -w -D "$scratch/shard$i" -l "$scratch/shard$i.log"
		sql "CREATE SERVER shard$i FOREIGN DATA WRAPPER postgres_fdw
		     OPTIONS (host '127.0.0.1', port '$((shard_port + i))', dbname 'postgres',
		              batch_size '1', fetch_size '100', async_capable 'true')" \
			"CREATE USER MAPPING FOR CURRENT_USER SERVER shard$i"
	done
}

# need_sharded TABLE: makes TABLE_sharded, by a hash of the first column, and its input.
need_sharded() {
	local i columns

	need_shards
	write_rows "$1" "$1_sharded" 0 $((row_counts[$1] * scale / 1000))
	[[ -z $(sql "SELECT to_regclass('$1_sharded')") ]] || return 0

	columns=$(sql "SELECT string_agg(format('%I %s', attname, format_type(atttypid, atttypmod)), ',' ORDER BY attnum)
	               FROM pg_attribute WHERE attrelid = '$1'::regclass AND attnum > 0")
	on_shards "CREATE TABLE $1 ($columns)"
	sql "CREATE TABLE $1_sharded ($columns) PARTITION BY HASH (${columns%% *})"
	for i in 0 1; do
		sql "CREATE FOREIGN TABLE $1_shard$i PARTITION OF $1_sharded
		     FOR VALUES WITH (MODULUS 2, REMAINDER $i) SERVER shard$i OPTIONS (table_name '$1')"
	done
}

set_for_shards() {
	sql "ALTER SERVER shard0 OPTIONS (SET $1 '$2')" "ALTER SERVER shard1 OPTIONS (SET $1 '$2')"
}

# sharded_load TARGET TABLE: COPY has its best batch_size, which it heeds from 16 on.
sharded_load() {
	local table=$2_sharded size sizes_tried=(1000) ratio

	need_sharded "$2"
	(($(sql "SHOW server_version_num") < 160000)) || sizes_tried=(100 300 1000)
	for size in "${sizes_tried[@]}"; do
		set_for_shards batch_size "$size"
		on_shards CHECKPOINT
		rounds=$(((rounds + 1) / 2)) contend_by_copy "$table"
	done
	set_for_shards batch_size 1
	on_shards CHECKPOINT
	contend haul "$table" "SELECT haul.load('$table', '$file.csv')"

	require_same_rows haul copy
	ratio="$((best[copy] < best[two] ? best[copy] : best[two])) / ${best[haul]}"
	report "$(seconds copy)" "$(seconds two)" "$(seconds haul)" "$(calculate '%.2fx' "$ratio")" - \
		"$1x" "$ratio >= $1"
}

# sharded_extract TARGET TABLE: COPY has its best fetch_size.  Two read a shard each.
sharded_extract() {
	local table=$2_sharded size out=$scratch/files/out unpack=sort ratio

	need_sharded "$2"
	sql "SELECT haul.load('$table', '$file.csv', mode => 'replace')" >/dev/null
	on_shards "VACUUM ANALYZE $2" CHECKPOINT
	for size in 300 1000 10000; do
		set_for_shards fetch_size "$size"
		contend_writing copy "COPY (TABLE $table) TO '$out/rows' (FORMAT csv)"
		contend_writing two "COPY (TABLE $2_shard0) TO '$out/1' (FORMAT csv)" \
			"COPY (TABLE $2_shard1) TO '$out/2' (FORMAT csv)"
	done
	set_for_shards fetch_size 100
	contend_writing haul "SELECT haul.extract('$table', '$out/rows')"

	require_same_rows haul copy
	ratio="${best[copy]} / ${best[haul]}"
	report "$(seconds copy)" "$(seconds two)" "$(seconds haul)" "$(calculate '%.2fx' "$ratio")" - \
		"$1x of one" "$ratio >= $1"
}
