# shellcheck shell=bash
#
# Shared by scripts/demo, scripts/test and bench/run.
#
# The extension is built in a scratch directory and installed into a private
# copy of the server's installation there.  So nothing outside that directory
# changes, except for Debian packages that were missing.

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

say() {
	printf '%s\n' "$*" >&2
}

is_installed() {
	dpkg-query -W -f '${Status}' "$1" 2>/dev/null | grep -q 'ok installed'
}

apt_get() {
	local as_root=(env DEBIAN_FRONTEND=noninteractive)

	((EUID == 0)) || as_root=(sudo "${as_root[@]}")
	"${as_root[@]}" apt-get -qq "$@" >/dev/null
}

# apt would otherwise upgrade a server along with its headers, and so restart its
# clusters.
install_packages() {
	say "Installing $*"
	apt_get install -y --no-install-recommends \
		-o APT::Get::Upgrade-By-Source-Package=false "$@"
}

# Installs those of the named Debian packages that are missing.
need_packages() {
	local package missing=()

	for package in "$@"; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]} > 0)) || return 0

	apt_get update
	install_packages "${missing[@]}"
}

# Those of the server's own minor release, if they can still be had.
need_headers() {
	local headers=postgresql-server-dev-$1 version

	! is_installed "$headers" || return 0
	apt_get update

	version=$(dpkg-query -W -f '${Version}' "postgresql-$1")
	if apt-cache show "$headers=$version" 2>/dev/null | grep '^Package:' >/dev/null; then
		headers+="=$version"
	fi
	install_packages "$headers"
}

# Sets PG_CONFIG, if the user has not, to the newest Debian server.
need_server() {
	local major

	need_packages gcc libc6-dev make zlib1g-dev libdeflate-dev libicu-dev
	[[ -z ${PG_CONFIG:-} ]] || return 0

	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need_packages postgresql
	major=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | cut -d/ -f5 | sort -n | tail -n 1)
	need_headers "$major"
	PG_CONFIG=/usr/lib/postgresql/$major/bin/pg_config
}

# Runs a command in the scratch directory, as a user that a server will run as.
as_server_user() {
	local become=()

	((EUID != 0)) || become=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
	(cd "$scratch" && HOME=$scratch "${become[@]}" "$@")
}

remove_scratch() {
	local pid_file

	while IFS= read -r pid_file; do
		as_server_user pg_ctl stop -s -m immediate -D "${pid_file%/*}" 2>/dev/null || true
	done < <(find "$scratch" -name postmaster.pid)
	rm -rf "$scratch"
}

# A server finds its libraries and extensions relative to its own program.
copy_installation() {
	local kind directory program

	for kind in sharedir pkglibdir; do
		directory=$("$PG_CONFIG" "--$kind")
		mkdir -p "$scratch/install$directory"
		cp -Rs "$directory/." "$scratch/install$directory"
		find "$scratch/install$directory" -name 'pg_haul*' -prune -exec rm -r {} +
	done

	directory=$("$PG_CONFIG" --bindir)
	bindir=$scratch/install$directory
	mkdir -p "$bindir"
	for program in "$directory"/{postgres,initdb,pg_config,pg_ctl}; do
		cp "$program" "$bindir"
	done
	cp -Rsn "$directory/." "$bindir"

	# Some builds, such as conda's, have their paths fixed.
	destination=$scratch/install
	if [[ $("$bindir/pg_config" --sharedir) != "$scratch"/* ]]; then
		say "This server cannot be moved, so pg_haul is installed into it"
		destination=
		bindir=$directory
	fi
}

# Leaves the build in $scratch/build, and the private installation on the PATH.
build_in_scratch() {
	scratch=$(realpath "$(mktemp -d "${TMPDIR:-/tmp}/pg_haul.XXXXXX")")
	trap remove_scratch EXIT
	trap 'exit 130' INT TERM
	chmod 755 "$scratch"

	copy_installation
	PATH=$bindir:$PATH
	LD_LIBRARY_PATH=$("$PG_CONFIG" --libdir)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	export LD_LIBRARY_PATH

	say "Building for $("$PG_CONFIG" --version)"
	mkdir "$scratch/build" "$scratch/files"
	cp -R "$source_dir"/{Makefile,pg_haul.control,*.md,LICENSE,docs,expected,sql,src,test} \
		"$scratch/build"
	make -s -C "$scratch/build" PG_CONFIG="$PG_CONFIG" clean
	make -s -C "$scratch/build" -j "$(nproc)" PG_CONFIG="$PG_CONFIG" \
		DESTDIR="$destination" install
	((EUID != 0)) || chown -R nobody:nogroup "$scratch"
}

# Starts a server that listens only on a socket in the scratch directory, and
# points psql at it.  Each argument is a line for postgresql.conf.
start_server() {
	unset PGDATA PGHOSTADDR PGOPTIONS PGSERVICE
	export PGHOST=$scratch PGPORT=5432 PGUSER=postgres PGDATABASE=postgres

	as_server_user initdb -D "$scratch/data" -U postgres -A trust -E UTF8 --no-locale \
		--no-sync >/dev/null
	printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$scratch'" "$@" \
		>>"$scratch/data/postgresql.conf"
	as_server_user pg_ctl start -s -w -D "$scratch/data" -l "$scratch/server.log"
}

# Runs each argument as a statement, and prints the results bare.
sql() {
	local statement arguments=()

	for statement in "$@"; do
		arguments+=(-c "$statement")
	done
	psql -X -q -A -t -v ON_ERROR_STOP=1 "${arguments[@]}"
}

# Runs a command, and prints how many microseconds it took.
microseconds() {
	local start=${EPOCHREALTIME/[.,]/}

	"$@" >/dev/null || return
	echo $((${EPOCHREALTIME/[.,]/} - start))
}

# Prints a value that is the same for any two tables with the same rows.
fingerprint() {
	sql "SELECT count(*) || ' rows, hash ' || sum(hashtextextended(t::text, 0)::numeric)
	     FROM $1 t"
}
