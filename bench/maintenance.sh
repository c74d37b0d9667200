# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $file and the like are those of bench/run
#
# The workloads of bench/run for keyed modes and for shaping.

declare -A best contents

# What any peer starts with.  Its temporary table and its join stay in memory.
peer_start() {
	echo "SET temp_buffers = '1GB'; SET work_mem = '256MB';
	      CREATE TEMP TABLE s AS SELECT $1 FROM lineitem WITH NO DATA;
	      COPY s FROM '$file.csv' (FORMAT csv); ANALYZE s;"
}

# peer_statement MODE PEER: "plain" or "merge", from the table s.
peer_statement() {
	local table=lineitem_keyed fields=(l_partkey l_suppkey l_quantity l_extendedprice l_discount l_tax
		l_returnflag l_linestatus l_shipdate l_commitdate l_receiptdate l_shipinstruct l_shipmode l_comment)
	local same="t.l_orderkey = s.l_orderkey AND t.l_linenumber = s.l_linenumber"
	local names values assign merge="MERGE INTO $table t USING s ON $same WHEN MATCHED THEN"

	names=$(IFS=,; echo "${fields[*]}")
	values=s.${names//,/,s.}
	assign="SET ($names) = ($values)"
	case $1-$2 in
	upsert-plain) echo "INSERT INTO $table TABLE s ON CONFLICT (l_orderkey, l_linenumber)
	                    DO UPDATE SET ($names) = (excluded.${names//,/,excluded.})" ;;
	upsert-merge) echo "$merge UPDATE $assign WHEN NOT MATCHED THEN INSERT (l_orderkey, l_linenumber, $names)
	                    VALUES (s.l_orderkey, s.l_linenumber, $values)" ;;
	update-plain) echo "UPDATE $table t $assign FROM s WHERE $same" ;;
	update-merge) echo "$merge UPDATE $assign" ;;
	delete-plain) echo "DELETE FROM $table t USING s WHERE $same" ;;
	delete-merge) echo "$merge DELETE" ;;
	esac
}

# need_changes MODE ORDER: sets $file to a sixth as many records as lineitem has rows.
# Those that the table has are spread over all of it, with a new quantity and status.
need_changes() {
	local rows=$((row_counts[lineitem] * scale / 100)) share=6 last columns='*' order=1,4

	need_file lineitem
	last=$((rows - 1))
	[[ $1 != upsert ]] || share=12 last=$((rows + rows / 12 - 1))
	[[ $1 != delete ]] || columns=a,d
	[[ $2 == sorted ]] || order="hashint8extended(a * 4::bigint + d, 0)"
	file+=-$1-$2
	sql "SET bench.first = 0" "SET bench.last = $last" \
		"COPY (SELECT $columns FROM
		        (SELECT a, b, c, d, e + 1, f, g, h, i, 'X', k, l, m, n, o, p FROM lineitem_rows
		         WHERE (a - 1) * 4 + d > $rows OR pick(a * 4 + d, 50, $share) = 0 ORDER BY $order) r)
		 TO '$file.csv' (FORMAT csv)"
}

# against_merge TARGET MODE ORDER MEMORY.  The second column is MERGE.
against_merge() {
	local table=lineitem_keyed measure=pg_total_relation_size slack=5 columns='*' beforehand

	need_file lineitem
	beforehand="SELECT haul.load('$table', '$file.csv'); ANALYZE $table; SELECT count(*) FROM $table WHERE l_tax < 0"
	need_changes "$2" "$3"
	[[ $2 != delete ]] || columns=l_orderkey,l_linenumber

	contend copy $table "$(peer_start "$columns") $(peer_statement "$2" plain)"
	contend two $table "$(peer_start "$columns") $(peer_statement "$2" merge)"
	contend haul $table "SET maintenance_work_mem = '$4'; SELECT haul.load('$table', '$file.csv', mode => '$2')"
	require_same_rows haul two
	require_sound_indexes $table
	rm "$file.csv"
	report_against_both "$1"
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
