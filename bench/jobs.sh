# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # $best, $scratch and the like are those of bench/run
# shellcheck disable=SC2016 # ${partition} is for the job
#
# The workloads of bench/run for jobs, trickles and the records of runs.

# create_job STEP: the job "bench", with two steps at a time.
create_job() {
	sql "SELECT haul.create_job('bench', '{\"max_parallel\": 2, \"steps\": [$1]}', true)" >/dev/null
}

# Eight partitions with a file each.  The peers are two sessions that take four each, and
# either keep the indexes or create them afterwards.
partitions_side_by_side() {
	local measure=pg_indexes_size slack=5 orders=$((row_counts[lineitem] * scale / 3200))
	local n copy drops='' keeping=('' '') creating=('' '')

	sql "CREATE TABLE parted (LIKE lineitem) PARTITION BY RANGE (l_orderkey)"
	for n in {0..7}; do
		write_rows lineitem "parted.$n" $((4 * n * orders)) $((4 * orders))
		rm "$file".[12]
		sql "CREATE TABLE \"parted.$n\" (LIKE lineitem_keyed INCLUDING INDEXES)" \
			"ALTER TABLE parted ATTACH PARTITION \"parted.$n\"
			 FOR VALUES FROM ($((n * orders + 1))) TO ($(((n + 1) * orders + 1)))"
		copy="COPY \"parted.$n\" FROM '$file.csv' (FORMAT csv);"
		drops+="CALL drop_indexes('\"parted.$n\"', true);"
		keeping[n % 2]+=$copy
		creating[n % 2]+="$copy $(sql "SELECT index_definitions('\"parted.$n\"', true)");"
	done
	file=$scratch/files/parted

	contend two parted "${keeping[@]}"
	beforehand=$drops contend copy parted "${creating[@]}"
	create_job '{"load": {"target": "parted", "each_partition": true,
	                      "source": "'"$scratch"'/files/${partition}.csv"}}'
	contend haul parted "CALL haul.run_job('bench')"

	for n in {0..7}; do
		require_sound_indexes "\"parted.$n\""
	done
	sql "DROP TABLE parted"
	rm "$file".*
	report_against_both "$1"
}

# committing_as_it_goes TARGET ROWS
committing_as_it_goes() {
	need_file "$shape"
	contend_by_copy "$shape"
	create_job '{"load": {"target": "'"$shape"'", "source": "'"$file"'.csv", "commit_every": '"$2"'}}'
	contend haul "$shape" "CALL haul.run_job('bench')"
	sql "TRUNCATE $shape"
	report_against_both "$1"
}

# The longest time until a file's rows can be seen, of 100 that come at odd moments.
trickle_lag() {
	local inbox=$scratch/files/inbox lag

	as_server_user mkdir "$inbox" "$inbox/done"
	sql "CREATE TABLE arrivals (file int, n int)" "CREATE TABLE lags (lag interval)"
	create_job '{"trickle": {"target": "arrivals", "source": "'"$inbox"'/*.csv",
	                         "archive_dir": "'"$inbox"'/done", "settle_time": "5s", "stop_when_idle": "2s"}}'
	sql "CALL haul.run_job('bench')" &
	sql "SET statement_timeout = '5min'" "DO \$\$
	     DECLARE
	         sent timestamptz;
	     BEGIN
	         FOR i IN 1 .. 100 LOOP
	             PERFORM pg_sleep(pick(i, 0, 200) / 1000.0);
	             sent := clock_timestamp();
	             EXECUTE format('COPY (SELECT %s, generate_series(1, 1000)) TO %L (FORMAT csv)',
	                            i, '$inbox/' || i || '.csv');
	             WHILE (SELECT count(*) FROM arrivals) < 1000 * i LOOP
	                 PERFORM pg_sleep(0.001);
	             END LOOP;
	             INSERT INTO lags VALUES (clock_timestamp() - sent);
	         END LOOP;
	     END \$\$"
	wait $!

	contents[haul]=$(fingerprint arrivals)
	contents[sent]=$(fingerprint "(SELECT * FROM generate_series(1, 100) i, generate_series(1, 1000) n)")
	require_same_rows haul sent
	lag=$(sql "SELECT round(1000 * extract(epoch FROM max(lag))) FROM lags")
	report - - "$lag ms" "$lag ms" - "$1 ms at most" "$lag <= $1"
}

# Without its table, as before an update of the extension, no run is recorded.
cost_of_record() {
	local load recorded unrecorded

	need_file lineitem
	head -n 100 "$file.csv" >"$file.small"
	load="SELECT haul.load('lineitem', '$file.small')"

	sql "ALTER TABLE haul.run_log RENAME TO hidden"
	unrecorded=$(latency "$load")
	sql "ALTER TABLE haul.hidden RENAME TO run_log" "TRUNCATE haul.run_log"
	recorded=$(latency "$load")

	contents[runs]=$(sql "SELECT count(*) FROM haul.runs WHERE status = 'ok'") contents[loads]=1000
	require_same_rows runs loads
	report "$unrecorded ms" - "$recorded ms" "$(calculate '%+.2f ms' "$recorded - $unrecorded")" - \
		"+$1 ms" "$recorded - $unrecorded <= $1"
}
