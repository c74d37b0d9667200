# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $file and the like are those of harness.sh
#
# The workloads for plain loads and for indexes.

declare -A best contents row_counts

# against_copy TARGET TABLE FILE [COLUMNS]
against_copy() {
	local table=$2 copy="COPY $2 ${4:+($4)} FROM" columns=NULL

	[[ -z ${4:-} ]] || columns="'{$4}'"
	need_file "$3"
	contend copy "$table" "$copy '$file.csv' (FORMAT csv)"
	contend two "$table" "$copy '$file.1' (FORMAT csv)" "$copy '$file.2' (FORMAT csv)"
	contend haul "$table" "SELECT haul.load('$table', '$file.csv', columns => $columns)"
	sql "TRUNCATE $table"
	report_against_both "$1"
}

# against_create_index TARGET TABLE FILE
against_create_index() {
	local measure=pg_indexes_size slack=5

	need_file "$3"
	beforehand="CALL drop_indexes('$2', true)" afterwards=$(sql "SELECT index_definitions('$2', true)") \
		contend_by_copy "$2"
	contend haul "$2" "SELECT haul.load('$2', '$file.csv')"
	require_sound_indexes "$2"
	report_against_both "$1"
}

# appending TARGET THOUSANDTHS: more rows for a table that is full and indexed.
appending() {
	local measure=pg_indexes_size slack=5 rows=$((row_counts[$shape] * scale / 100)) beforehand

	need_file "$shape"
	beforehand="SELECT haul.load('${shape}_keyed', '$file.csv')"
	write_rows "$shape" "$shape-more$2" "$rows" $((rows * $2 / 1000))
	contend_by_copy "${shape}_keyed"
	contend haul "${shape}_keyed" "SELECT haul.load('${shape}_keyed', '$file.csv')"
	require_sound_indexes "${shape}_keyed"
	report_ratio "$1" "${best[copy]}" "$(seconds two)"
}

# building TARGET INDEX_MODE: the indexes that can wait, against CREATE INDEX.
building() {
	local measure=pg_indexes_size slack=5 table=${shape}_keyed load

	need_file "$shape"
	load="SET client_min_messages = error; SELECT haul.load('$table', '$file.csv', index_mode => '$2')"
	beforehand="CALL drop_indexes('$table', false); $load" \
		contend copy "$table" "$(sql "SELECT index_definitions('$table', false)")"
	beforehand=$load contend haul "$table" "SELECT haul.build_indexes('$table')"
	require_sound_indexes "$table"
	report_ratio "$1" "${best[copy]}" -
}

# One row in 1000 comes twice.  The peers go through an unlogged table.
with_duplicates() {
	local measure=pg_indexes_size slack=5 table=${shape}_keyed part

	need_file "$shape"
	for part in csv 1 2; do
		awk '{ print } NR % 1000 == 0 { print }' "$file.$part" >"$file-twice.$part"
	done
	file+=-twice

	into=${shape}_landing beforehand="TRUNCATE ${shape}_landing; CALL drop_indexes('$table', false)" \
		afterwards="INSERT INTO $table TABLE ${shape}_landing ON CONFLICT DO NOTHING;
		            $(sql "SELECT index_definitions('$table', false)")" contend_by_copy "$table"
	contend haul "$table" "SELECT haul.load('$table', '$file.csv', max_rejects => -1)"
	require_sound_indexes "$table"
	rm "$file".*
	report_against_both "$1"
}

# in_order TARGET COLUMN
in_order() {
	need_file "$shape"
	into=${shape}_landing beforehand="TRUNCATE ${shape}_landing" \
		afterwards="INSERT INTO $shape TABLE ${shape}_landing ORDER BY $2" contend_by_copy "$shape"
	contend haul "$shape" "SELECT haul.load('$shape', '$file.csv', order_by => '$2')"
	sql "TRUNCATE $shape, ${shape}_landing"
	report_against_both "$1"
}

against_gzip() {
	need_file "$shape"
	gzip -kf "$file.csv"
	contend copy "$shape" "COPY $shape FROM PROGRAM 'gzip -dc $file.csv.gz' (FORMAT csv)"
	contend haul "$shape" "SELECT haul.load('$shape', '$file.csv.gz')"
	report_ratio "$1" "${best[copy]}" -
}

small_file() {
	local copy haul

	need_file lineitem
	head -n 100 "$file.csv" >"$file.small"
	copy=$(latency "COPY lineitem FROM '$file.small' (FORMAT csv)")
	contents[copy]=$(fingerprint lineitem)
	haul=$(latency "SELECT haul.load('lineitem', '$file.small')")
	contents[haul]=$(fingerprint lineitem)

	require_same_rows haul copy
	report "$copy ms" - "$haul ms" "$(calculate '%+.2f ms' "$haul - $copy")" - "+$1 ms" \
		"$haul - $copy <= $1"
}

# After every 1000 rows comes a bad one, with each of three faults in turn.
with_rejects() {
	local cost rounds=$((2 * rounds))

	need_file lineitem
	awk -F, -v OFS=, '{ print } NR % 1000 == 0 {
		if (NR % 3 == 0) $11 = "1995-02-30"; else if (NR % 3 == 1) $2 = ""; else $1 = "1,2"
		print }' "$file.csv" >"$file.dirty"
	contend clean lineitem "SELECT haul.load('lineitem', '$file.csv')"
	contend haul lineitem "SELECT haul.load('lineitem', '$file.dirty', max_rejects => -1,
	                                        reject_file => '$scratch/files/rejects')"
	rm "$file.dirty"

	require_same_rows haul clean
	cost="100 * (${best[haul]} / ${best[clean]} - 1)"
	report - - "$(seconds haul)" "$(calculate '%+.1f%%' "$cost")" - "+$1% of clean" "$cost <= $1"
}

memory_use() {
	local table

	need_file lineitem
	for table in lineitem lineitem_500; do
		workload=memory${table#lineitem} report_flat_memory "$1" "TRUNCATE $table;
			SELECT haul.load('$table', array_fill('$file.1'::text, ARRAY[\$times]))"
		sql "TRUNCATE $table"
	done
}
