# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $scratch and the like are those of bench/run
#
# The workloads of bench/run for extracts and transfers.

out=

# fill TABLE FILE
fill() {
	need_file "$2"
	sql "TRUNCATE $1" "SELECT haul.load('$1', '$file.csv')" "VACUUM ANALYZE $1" CHECKPOINT >/dev/null
	out=$scratch/files/out
}

# contend_writing NAME STATEMENT...: timed runs, each into an emptied folder.
# $unpack prints the files' rows.
contend_writing() {
	local round took

	for ((round = 0; round < rounds; round++)); do
		rm -rf "$out"
		as_server_user mkdir "$out"
		sync
		took=$(microseconds side_by_side "${@:2}")
		((${best[$1]:-took} < took)) || best[$1]=$took
	done

	rm -f "$out"/*.haul-manifest
	contents[$1]=$(${unpack:-cat} "$out"/* | cksum)
	sizes[$1]=$(cat "$out"/* | wc -c)
	rm -rf "$out"
}

# half_of TABLE 1|2: a condition for that half of its blocks.
half_of() {
	local middle

	middle=$(sql "SELECT max(pg_relation_size(oid)) / 16384 FROM pg_class
	              WHERE oid = '$1'::regclass OR oid IN (SELECT relid FROM pg_partition_tree('$1'))")
	if (($2 == 1)); then echo "ctid < '($middle,0)'"; else echo "ctid >= '($middle,0)'"; fi
}

# against_copy_to TARGET_FOR_ONE TARGET_FOR_TWO TABLE FILE [FORMAT]
against_copy_to() {
	local table=$3 format=${5:-csv} whole=$3 one two

	fill "$table" "$4"
	[[ $(sql "SELECT relkind FROM pg_class WHERE oid = '$table'::regclass") == r ]] || whole="(TABLE $table)"
	contend_writing copy "COPY $whole TO '$out/rows' (FORMAT $format)"
	contend_writing two "COPY (SELECT * FROM $table WHERE $(half_of "$table" 1)) TO '$out/1' (FORMAT $format)" \
		"COPY (SELECT * FROM $table WHERE $(half_of "$table" 2)) TO '$out/2' (FORMAT $format)"
	contend_writing haul "SELECT haul.extract('$table', '$out/rows', options => '{\"format\": \"$format\"}')"
	sql "TRUNCATE $table"

	require_same_rows haul copy
	one="${best[copy]} / ${best[haul]}" two="${best[two]} / ${best[haul]}"
	report "$(seconds copy)" "$(seconds two)" "$(seconds haul)" "$(calculate '%.2fx' "$two")" - \
		"$2x; $1x of one" "$one >= $1 && $two >= $2"
}

# against_copy_of_query TARGET VIEW: the order of rows may differ.
against_copy_of_query() {
	local unpack=sort

	fill lineitem lineitem
	contend_writing copy "COPY (TABLE $2) TO '$out/rows' (FORMAT csv)"
	contend_writing haul "SELECT haul.extract('$2', '$out/rows')"
	sql "TRUNCATE lineitem"
	report_ratio "$1" "${best[copy]}" -
}

against_gzip_program() {
	local unpack="gzip -dc" rounds=$(((rounds + 1) / 2)) slack=5

	fill "$shape" "$shape"
	contend_writing copy "COPY $shape TO PROGRAM 'gzip -6 > $out/rows.gz' (FORMAT csv)"
	contend_writing haul "SELECT haul.extract('$shape', '$out/rows.gz', options => '{\"compression_level\": 6}')"
	sql "TRUNCATE $shape"
	report_ratio "$1" "${best[copy]}" -
}

# Prints how many milliseconds a statement takes, as the mean of many in one session.
mean_time() {
	sql "DO \$\$ DECLARE start timestamptz := clock_timestamp(); BEGIN
	     FOR i IN 1..500 LOOP $1; END LOOP;
	     PERFORM set_config('bench.mean', (extract(epoch FROM clock_timestamp() - start) * 2)::text, false); END \$\$" \
		"SHOW bench.mean"
}

small_extract() {
	local copy haul

	out=$scratch/files/out
	sql "SET bench.first = 0" "SET bench.last = 99" "TRUNCATE lineitem" "INSERT INTO lineitem TABLE lineitem_rows"
	as_server_user mkdir "$out"
	copy=$(mean_time "EXECUTE format('COPY lineitem TO ''$out/copy%s'' (FORMAT csv)', i)")
	haul=$(mean_time "PERFORM haul.extract('lineitem', '$out/haul' || i)")
	cmp "$out/copy1" "$out/haul1"
	rm -r "$out"
	sql "TRUNCATE lineitem"
	report "$(calculate '%.3f ms' "$copy")" - "$(calculate '%.3f ms' "$haul")" \
		"$(calculate '%+.2f ms' "$haul - $copy")" - "+$1 ms" "$haul - $copy <= $1"
}

extract_memory() {
	fill lineitem lineitem
	# The larger query would load the server's JIT compiler.
	report_flat_memory "$1" "SET jit = off; SELECT haul.extract('SELECT * FROM lineitem, generate_series(1, 5 * \$times)', '/dev/null')"
	sql "TRUNCATE lineitem"
}

# Gives the source a table of the shape's rows, and us a server for it.
serve_table() {
	need_file "$shape"
	need_source
	create_source keyed_table
	on_source sql ANALYZE CHECKPOINT
	sql "CREATE EXTENSION postgres_fdw" \
		"CREATE SERVER source FOREIGN DATA WRAPPER postgres_fdw
		 OPTIONS (host '127.0.0.1', port '$source_port', dbname '${databases[source]}', fetch_size '10000')" \
		"CREATE USER MAPPING FOR postgres SERVER source" "CREATE SCHEMA source" \
		"IMPORT FOREIGN SCHEMA public FROM SERVER source INTO source"
}

stop_serving() {
	sql "SET client_min_messages = warning" "DROP EXTENSION postgres_fdw CASCADE" "DROP SCHEMA source" "TRUNCATE ${shape}_keyed"
	on_source drop_tables
}

# against_dump_and_fdw TARGET [both]: with that, the source has pg_haul too.
# The peers make the indexes afterwards, as pg_dump does.
against_dump_and_fdw() {
	local measure=pg_indexes_size slack=5 table=${shape}_keyed rounds=$(((rounds + 1) / 2)) indexes

	serve_table
	[[ -z ${2:-} ]] || on_source sql "CREATE EXTENSION pg_haul"
	indexes=$(sql "SELECT index_definitions('$table', true)")
	beforehand="CALL drop_indexes('$table', true)" afterwards=$indexes \
		contend copy "$table" "\\! pg_dump --data-only --table $table '$(source_address)' | psql -Xq -o /dev/null"
	beforehand="CALL drop_indexes('$table', true)" afterwards=$indexes \
		contend two "$table" "INSERT INTO $table TABLE source.$table"
	contend haul "$table" "SELECT haul.transfer('$table', '$table', server => 'source')"
	require_same_rows haul two
	require_sound_indexes "$table"
	stop_serving
	report_against_both "$1"
}

against_local_insert() {
	local measure=pg_indexes_size slack=5 table=${shape}_keyed

	fill "$shape" "$shape"
	beforehand="CALL drop_indexes('$table', true)" afterwards=$(sql "SELECT index_definitions('$table', true)") \
		contend copy "$table" "INSERT INTO $table TABLE $shape"
	contend haul "$table" "SELECT haul.transfer('$table', '$shape')"
	require_sound_indexes "$table"
	sql "TRUNCATE $shape"
	report_ratio "$1" "${best[copy]}" -
}

transfer_memory() {
	serve_table
	report_flat_memory "$1" "TRUNCATE narrow; SELECT haul.transfer('narrow', server => 'source', query =>
		'SELECT l_partkey, generate_series(1, \$times) FROM lineitem_keyed')"
	sql "TRUNCATE narrow"
	stop_serving
}
