# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $workload is the caller's, and $sizes is for the workloads
#
# What bench/run and bench/survey share: the server, the inputs, timing and reporting.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../scripts/common.sh"
# shellcheck source=bench/loads.sh
source "$source_dir/bench/loads.sh"
# shellcheck source=bench/files.sh
source "$source_dir/bench/files.sh"
# shellcheck source=bench/spellings.sh
source "$source_dir/bench/spellings.sh"
# shellcheck source=bench/feeds.sh
source "$source_dir/bench/feeds.sh"
# shellcheck source=bench/maintenance.sh
source "$source_dir/bench/maintenance.sh"
# shellcheck source=bench/jobs.sh
source "$source_dir/bench/jobs.sh"
# shellcheck source=bench/extracts.sh
source "$source_dir/bench/extracts.sh"
# shellcheck source=bench/shards.sh
source "$source_dir/bench/shards.sh"

rounds=${ROUNDS:-4}
scale=${SCALE:-100}

# For workloads that can take any table: this one, ${shape}_keyed with indexes, and the
# views ${shape}_rows and ${shape}_changes.
shape=lineitem

declare -A row_counts=([lineitem]=6000000 [narrow]=20000000 [notes]=600000
	[readings]=5000000 [events]=2000000 [tickets]=8000000 [vectors]=1500000
	[documents]=100000 [shuffled]=6000000 [accounts]=4000000)

start_bench() {
	need_server
	need_packages gzip procps locales
	build_in_scratch

	export LOCPATH=$scratch/files
	localedef -i en_US -f UTF-8 "$LOCPATH/en_US.utf8"
	start_server "shared_buffers = 1GB" "max_wal_size = 8GB" "min_wal_size = 4GB" \
		"checkpoint_timeout = 1h" "autovacuum = off" "max_locks_per_transaction = 256"
	psql -X -q -v ON_ERROR_STOP=1 -c "CREATE EXTENSION pg_haul; CREATE EXTENSION amcheck" \
		-f "$source_dir/bench/tables.sql" -f "$source_dir/bench/files.sql" \
		-f "$source_dir/bench/spellings.sql"
}

# write_rows NAME STEM FIRST COUNT: makes STEM.csv and its halves STEM.1 and STEM.2.
write_rows() {
	local half

	file=$scratch/files/$2
	[[ ! -e $file.csv ]] || return 0
	for half in 1 2; do
		sql "SET bench.first = $(($3 + $4 * (half - 1) / 2))" \
			"SET bench.last = $(($3 + $4 * half / 2 - 1))" \
			"COPY (TABLE $1_rows) TO '$file.$half' (FORMAT csv, DELIMITER '${delimiter:-,}')" &
	done
	wait
	cat "$file.1" "$file.2" >"$file.csv"
}

# Makes a workload's input, and sets $file to its stem.
need_file() {
	write_rows "$1" "$1" 0 $((row_counts[$1] * scale / 100))
}

# Runs each argument as a statement in a session of its own, all at once, and then
# $afterwards.
side_by_side() {
	local statement pid pids=()

	for statement in "$@"; do
		sql "$statement" &
		pids+=($!)
	done
	for pid in "${pids[@]}"; do
		wait "$pid"
	done
	[[ -z ${afterwards:-} ]] || sql "$afterwards"
}

# contend NAME TABLE STATEMENT...: timed runs, each into the emptied table.
# $beforehand is not timed.  $measure gives the size to compare.
declare -A best contents sizes
contend() {
	local name=$1 table=$2 measure=${measure:-pg_table_size} round took

	for ((round = 0; round < rounds; round++)); do
		cat "$file".* >/dev/null
		sql "TRUNCATE $table RESTART IDENTITY" "${beforehand:-}" CHECKPOINT >/dev/null
		sync
		took=$(microseconds side_by_side "${@:3}")
		((${best[$name]:-took} < took)) || best[$name]=$took
	done

	contents[$name]=$(fingerprint "$table")
	sizes[$name]=$(sql "SELECT coalesce(sum($measure(relid)), $measure('$table'))
	                    FROM pg_partition_tree('$table')")
}

require_same_rows() {
	if [[ ${contents[$1]} != "${contents[$2]}" ]]; then
		say "$workload: $1 gave ${contents[$1]}, but $2 gave ${contents[$2]}"
		exit 1
	fi
}

calculate() {
	awk "BEGIN { printf \"$1\", ($2) }"
}

seconds() {
	calculate "%.$((${best[$1]} < 500000 ? 3 : 2))f s" "${best[$1]} / 1e6"
}

# report COPY TWO_COPYS PG_HAUL RESULT SIZE TARGET CONDITION
report() {
	local verdict=met

	[[ $(calculate '%d' "$7") == 1 ]] || verdict=MISSED
	row "$workload" "${@:1:6}" "$verdict"
}

row() {
	printf '| %-15s | %8s | %8s | %8s | %9s | %6s | %-16s | %-6s |\n' "$@"
}

# report_ratio TARGET PEER_MICROSECONDS TWO_COPYS
report_ratio() {
	local ratio="$2 / ${best[haul]}" growth="100 * (${sizes[haul]} / ${sizes[copy]} - 1)"

	require_same_rows haul copy
	report "$(seconds copy)" "$3" "$(seconds haul)" "$(calculate '%.2fx' "$ratio")" \
		"$(calculate '%+.1f%%' "$growth")" "$1x, size +${slack:-2}%" \
		"$ratio >= $1 && $growth <= ${slack:-2}"
}

report_against_both() {
	report_ratio "$1" $((best[copy] < best[two] ? best[copy] : best[two])) "$(seconds two)"
}

# contend_by_copy TABLE: one COPY of $file, and two of its halves.
contend_by_copy() {
	local copy="COPY ${into:-$1} FROM"

	contend copy "$1" "$copy '$file.csv' (FORMAT csv)"
	contend two "$1" "$copy '$file.1' (FORMAT csv)" "$copy '$file.2' (FORMAT csv)"
}

require_sound_indexes() {
	sql "SELECT bt_index_parent_check(indexrelid, true) FROM pg_index
	     WHERE indrelid = '$1'::regclass" "TRUNCATE $1" >/dev/null
}

# Prints the mean milliseconds of 1000 committed runs of a statement.
latency() {
	sql "TRUNCATE lineitem"
	pgbench -n -t 1000 -f - <<<"$1" | sed -n 's/^latency average = \([0-9.]*\) ms$/\1/p'
}

# Prints the kilobytes that a session and its helpers hold outside shared buffers.
memory_now() {
	local pid files=("/proc/$1/smaps")

	for pid in $(pgrep -f "(pg_haul helper|parallel worker) for PID $1"); do
		files+=("/proc/$pid/smaps")
	done
	cat "${files[@]}" 2>/dev/null | awk '/^[0-9a-f]+-/ { dynamic = /PostgreSQL\./ }
		/^Anonymous:/ || (dynamic && /^Pss:/) { total += $2 } END { print total + 0 }'
}

# Prints the peak megabytes of a statement.
peak_memory_of() {
	local peak=0 now pid=

	PGAPPNAME=measured sql "$1" >/dev/null &
	while kill -0 $! 2>/dev/null; do
		[[ -n $pid ]] || pid=$(sql "SELECT pid FROM pg_stat_activity
		                            WHERE application_name = 'measured' AND leader_pid IS NULL")
		now=$(memory_now "${pid:-none}" || true)
		((now < peak)) || peak=$now
	done
	wait $!
	echo $((peak / 1024))
}

# report_flat_memory TARGET STATEMENT: with $times in it for 1, and then for 10.
report_flat_memory() {
	local once tenfold

	once=$(peak_memory_of "${2//\$times/1}")
	tenfold=$(peak_memory_of "${2//\$times/10}")
	report - - "$once MB" "$tenfold MB" - "$1 MB at 10x" "$tenfold < $1 && $tenfold <= $once * 1.1 + 8"
}
