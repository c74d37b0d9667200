# shellcheck shell=bash
# shellcheck disable=SC2154 # $file, $scale and the like are those of bench/run
#
# The workloads of bench/run for numbers and dates in other spellings than the server's.

declare -A spelling_options=(
	[masks]='{"date_format": "DD.MM.YYYY", "timestamp_format": "DD.MM.YYYY HH24:MI:SS"}'
	[american]='{"date_format": "MDY", "timestamp_format": "MM/DD/YYYY HH12:MI:SS AM"}'
	[marks]='{"decimal": ",", "thousands": "."}'
	[unstated]='{}'
)

# against_respelling TARGET SPELLING DATESTYLE [tr]
#
# COPY reads the dates itself, given the DateStyle.  With "tr", that program makes the
# numbers plain on their way in, which is quicker than converting them in SQL.
against_respelling() {
	local part source copies=()

	delimiter=';' write_rows "ledger_$2" "ledger_$2" 0 $((3000000 * scale / 100))
	for part in csv 1 2; do
		source="'$file.$part'"
		[[ -z ${4:-} ]] || source="PROGRAM 'tr -d . <$file.$part | tr , .'"
		copies+=("SET DateStyle = $3; COPY ledger FROM $source (FORMAT csv, DELIMITER ';')")
	done

	contend copy ledger "${copies[0]}"
	contend two ledger "${copies[@]:1}"
	contend haul ledger "SELECT haul.load('ledger', '$file.csv', options => '${spelling_options[$2]}')"
	sql "TRUNCATE ledger"
	rm "$file".*
	report_against_both "$1"
}
