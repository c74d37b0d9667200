# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $contents, $file and the like are those of bench/run
#
# The workloads of bench/run for the wrapper, the binary formats and LOB files.

declare -A best contents

# Sets $encoded to lineitem's rows in a format, with halves beside it as for CSV.
need_encoded() {
	local half statement

	# A fixed-width field cannot keep trailing blanks.
	local trim="UPDATE lineitem SET l_comment = rtrim(l_comment) WHERE l_comment LIKE '% '"

	need_file lineitem
	encoded=$file-$1
	[[ ! -e $encoded.all ]] || return 0
	for half in 1 2; do
		case $1 in
		binary) statement="COPY lineitem TO '$encoded.$half' (FORMAT binary)" ;;
		fixed) statement="COPY (TABLE lineitem_fixed) TO '$encoded.$half'" ;;
		hirdb) statement="COPY (TABLE lineitem_hirdb)
		                  TO PROGRAM 'basenc -d --base16 >$encoded.$half'" ;;
		esac
		sql "TRUNCATE lineitem" "SELECT haul.load('lineitem', '$file.$half')" "$trim" \
			"$statement" >/dev/null
	done

	if [[ $1 == binary ]]; then
		sql "SELECT haul.load('lineitem', '$file.1')" "$trim" \
			"COPY lineitem TO '$encoded.all' (FORMAT binary)" >/dev/null
	else
		cat "$encoded".[12] >"$encoded.all"
		rm "$encoded".[12]
	fi
}

# against_binary_copy TARGET FORMAT [OPTIONS]
against_binary_copy() {
	local copy="COPY lineitem FROM"

	need_encoded binary
	file=$encoded
	contend copy lineitem "$copy '$file.all' (FORMAT binary)"
	contend two lineitem "$copy '$file.1' (FORMAT binary)" "$copy '$file.2' (FORMAT binary)"

	need_encoded "$2"
	file=$encoded
	contend haul lineitem "SELECT haul.load('lineitem', '$file.all',
	                                        options => '{\"format\": \"$2\" ${3:+,$3}}')"
	sql "TRUNCATE lineitem"
	report_ratio "$1" "${best[copy]}" "$(seconds two)"
}

against_read_binary_file() {
	local count=$((10000 * scale / 100)) insert lobs=$scratch/files/lobs

	file=$scratch/files/pictures
	as_server_user mkdir -p "$lobs"
	sql "CALL write_pictures('$lobs', $count)" \
		"COPY (SELECT i, i || '.jpg' FROM generate_series(1, $count) i) TO '$file.csv' (FORMAT csv)"

	insert="INSERT INTO pictures SELECT i, pg_read_binary_file('$lobs/' || i || '.jpg')
	        FROM generate_series"
	contend copy pictures "$insert(1, $count) i"
	contend two pictures "$insert(1, $count, 2) i" "$insert(2, $count, 2) i"
	contend haul pictures "SELECT haul.load('pictures', '$file.csv',
	                                        options => '{\"lob_dir\": \"$lobs\"}')"
	sql "TRUNCATE pictures"
	rm -r "$lobs"
	report_ratio "$1" "${best[copy]}" "$(seconds two)"
}

# answer NAME COMMAND...: timed runs of a query, whose output is kept.
answer() {
	local name=$1 round took

	cat "$file.csv" >/dev/null
	for ((round = 0; round < rounds; round++)); do
		took=$(microseconds "${@:2}")
		((${best[$name]:-took} < took)) || best[$name]=$took
	done
	contents[$name]=$("${@:2}")
}

# Makes ${shape}_file and ${shape}_haul, each over $file.csv.
need_foreign_tables() {
	need_file "$shape"
	sql "CALL define_foreign_tables('$shape', '$file.csv')"
}

# report_query PEER TARGET
report_query() {
	local ratio="${best[$1]} / ${best[haul]}"

	require_same_rows haul "$1"
	report "$(seconds "$1")" - "$(seconds haul)" "$(calculate '%.2fx' "$ratio")" - \
		"$2x $1" "$ratio >= $2"
}

# against_file_fdw TARGET QUERY: the query reads the shape's table.
against_file_fdw() {
	need_foreign_tables
	answer file_fdw sql "${queries[$2]/$shape/${shape}_file}"
	answer haul sql "${queries[$2]/$shape/${shape}_haul}"
	report_query file_fdw "$1"
}

against_duckdb() {
	local source

	if ! command -v duckdb >/dev/null; then
		say "$workload is left out, as duckdb is not on the PATH"
		return
	fi
	need_foreign_tables
	source="read_csv('$file.csv', header = false, auto_detect = false, columns = {$(sql \
		"SELECT string_agg(format('%L: %L', attname, format_type(atttypid, atttypmod)), ',' ORDER BY attnum)
		 FROM pg_attribute WHERE attrelid = '$shape'::regclass AND attnum > 0")}, delim = ',', quote = '\"')"
	answer duckdb duckdb -noheader -list -c "${queries[$2]/$shape/$source}"
	answer haul sql "${queries[$2]/$shape/${shape}_haul}"
	report_query duckdb "$1"
}

# Prints the peak megabytes of one process that reads every column of $file.$1.  Only
# the larger scan would load the JIT compiler.
peak_of_scan() {
	sql "CALL define_foreign_tables('$shape', '$file.$1')" "SET max_parallel_workers_per_gather = 0" \
		"SET jit = off" \
		"${queries[all]/lineitem/lineitem_haul}" \
		"SELECT substring(pg_read_file('/proc/self/status') FROM 'VmHWM:\s*(\d+)')::int / 1024" |
		tail -n 1
}

scan_memory_use() {
	local small whole

	need_file lineitem
	head -n $((row_counts[lineitem] * scale / 1000)) "$file.csv" >"$file.tenth"
	small=$(peak_of_scan tenth)
	whole=$(peak_of_scan csv)
	rm "$file.tenth"
	report - - "$small MB" "$whole MB" - "flat at 10x" "$whole <= $small * 1.1 + 2"
}

declare -A queries=(
	[q6]="SELECT sum(l_extendedprice * l_discount) FROM lineitem
	      WHERE l_shipdate >= '1994-01-01' AND l_shipdate < '1995-01-01'
	        AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"
	[all]="SELECT max(l_orderkey), max(l_partkey), max(l_suppkey), max(l_linenumber),
	              count(l_quantity), count(l_extendedprice), count(l_discount), count(l_tax),
	              count(l_returnflag), count(l_linestatus), max(l_shipdate), max(l_commitdate),
	              max(l_receiptdate), count(l_shipinstruct), count(l_shipmode),
	              sum(octet_length(l_comment))
	       FROM lineitem"
)
