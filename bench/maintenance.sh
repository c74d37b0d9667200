# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $file and the like are those of bench/run
#
# The workloads of bench/run for keyed modes and for shaping.

declare -A best contents row_counts

# Its temporary table and its join stay in memory.
peer_settings="SET temp_buffers = '1GB'; SET work_mem = '256MB';"

# peer_start COLUMNS: what any peer starts with.
peer_start() {
	echo "$peer_settings CREATE TEMP TABLE s AS SELECT $1 FROM $shape WITH NO DATA;
	      COPY s FROM '$file.csv' (FORMAT csv); ANALYZE s;"
}

# list_columns IN_KEY: those that are in the key, or the others.  It is the column
# $shared_key if that is set, and else the shape's primary key.
list_columns() {
	sql "SELECT string_agg(attname, ',' ORDER BY attnum) FROM pg_attribute JOIN pg_index ON indrelid = attrelid
	     WHERE attrelid = '${shape}_keyed'::regclass AND indisprimary AND attnum > 0
	       AND coalesce(attname = nullif('${shared_key:-}', ''), attnum = ANY (indkey)) = $1"
}

# peer_statement MODE PEER TABLE: "plain" or "merge", from the table s.
peer_statement() {
	local key names values same assign merge

	key=$(list_columns true) names=$(list_columns false)
	values=s.${names//,/,s.} same="(t.${key//,/,t.}) = (s.${key//,/,s.})"
	assign="SET ($names) = ($values)" merge="MERGE INTO $3 t USING s ON $same WHEN MATCHED THEN"
	case $1-$2${shared_key:+-shared} in
	upsert-plain-shared) echo "UPDATE $3 t $assign FROM s WHERE $same;
	                           INSERT INTO $3 SELECT * FROM s WHERE NOT EXISTS (SELECT FROM $3 t WHERE $same)" ;;
	upsert-plain) echo "INSERT INTO $3 TABLE s ON CONFLICT ($key)
	                    DO UPDATE SET ($names) = (excluded.${names//,/,excluded.})" ;;
	upsert-merge*) echo "$merge UPDATE $assign WHEN NOT MATCHED THEN INSERT ($key, $names)
	                    VALUES (s.${key//,/,s.}, $values)" ;;
	update-plain*) echo "UPDATE $3 t $assign FROM s WHERE $same" ;;
	update-merge*) echo "$merge UPDATE $assign" ;;
	delete-plain*) echo "DELETE FROM $3 t USING s WHERE $same" ;;
	delete-merge*) echo "$merge DELETE" ;;
	esac
}

# need_changes MODE COLUMNS: sets $file to a sixth as many records as the table has rows, in
# no order.  Those that the table has are spread over all of it.
need_changes() {
	local rows=$((row_counts[$shape] * scale / 100)) share=6 last

	last=$((rows - 1))
	[[ $1 != upsert ]] || share=12 last=$((rows + rows / 12 - 1))
	file=$scratch/files/$shape-$1${shared_key:-}
	[[ -e $file.csv ]] || sql "SET bench.first = 0" "SET bench.last = $last" \
		"COPY (SELECT $2 FROM (SELECT (changed).* FROM
		        (SELECT changed FROM ${shape}_changes WHERE i >= $rows OR pick(i, 50, $share) = 0
		         ORDER BY hashint8extended(i, 0) OFFSET 0) r) c)
		 TO '$file.csv' (FORMAT csv)"
}

# against_merge TARGET MODE: the second column is MERGE.  If they are set, each contender
# starts with $setting, and goes through $view.
against_merge() {
	local table=${shape}_keyed measure=pg_total_relation_size slack=5 columns='*' beforehand start

	need_file "$shape"
	beforehand="SELECT haul.load('$table', '$file.csv'); ANALYZE $table; SELECT count(ctid) FROM $table"
	[[ $2 != delete ]] || columns=$(list_columns true)
	need_changes "$2" "$columns"
	start="${setting:-} $(peer_start "$columns")"

	contend copy "$table" "$start $(peer_statement "$2" plain "${view:-$table}")"
	contend two "$table" "$start $(peer_statement "$2" merge "$table")"
	contend haul "$table" "${setting:-} SELECT haul.load('${view:-$table}', '$file.csv', mode => '$2',
	                                                     key => '{$(list_columns true)}')"
	require_same_rows haul two
	require_sound_indexes "$table"
	report_against_both "$1"
}

# in_one_batch TARGET MODE
in_one_batch() {
	setting="SET maintenance_work_mem = '512MB';" against_merge "$@"
}

# A constant, a computed column and a changed one, for five records in six.
against_insert_select() {
	local filter="l_shipdate >= '1993-02-22'" net="l_extendedprice * (1 - l_discount)"

	need_file lineitem
	sql "CREATE TABLE shaped (LIKE lineitem, net numeric(15,2), batch int)"
	contend copy shaped "$(peer_start '*') INSERT INTO shaped
		SELECT l_orderkey, l_partkey, l_suppkey + 100, l_linenumber, l_quantity, l_extendedprice,
		       l_discount, l_tax, l_returnflag, l_linestatus, l_shipdate, l_commitdate,
		       l_receiptdate, l_shipinstruct, l_shipmode, l_comment, $net, 7
		FROM s WHERE $filter"
	contend haul shaped "SELECT haul.load('shaped', '$file.csv', filter => \$\$$filter\$\$,
		map => '{\"net\": \"$net\", \"batch\": 7, \"l_suppkey\": \"l_suppkey + 100\"}')"
	sql "DROP TABLE shaped"
	report_ratio "$1" "${best[copy]}" -
}
