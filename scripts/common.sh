# shellcheck shell=bash
#
# Shared by the scripts that build pg_haul and run it on a throwaway server.
#
# The extension is built in a scratch directory and installed into a private
# copy of the server's installation there.  So nothing outside that directory
# changes, except for Debian packages that were missing.

source_dir=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Alignment is not checked, since the server's own headers disregard it.
# shellcheck disable=SC2034 # It is for the scripts that source this.
sanitizer_flags="-g -O1 -fno-omit-frame-pointer -fsanitize=address,undefined \
	-fno-sanitize=alignment -include test/fuzz/red_zones.h"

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

# Makes the scratch directory, and puts the private installation there on the PATH.
make_scratch() {
	scratch=$(realpath "$(mktemp -d "${TMPDIR:-/tmp}/pg_haul.XXXXXX")")
	trap remove_scratch EXIT
	trap 'exit 130' INT TERM
	chmod 755 "$scratch"

	copy_installation
	PATH=$bindir:$PATH
	LD_LIBRARY_PATH=$("$PG_CONFIG" --libdir)${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
	export LD_LIBRARY_PATH
}

# The same, with pg_haul built in $scratch/build and installed.
build_in_scratch() {
	make_scratch

	say "Building for $("$PG_CONFIG" --version)"
	mkdir "$scratch/build" "$scratch/files"
	cp -R "$source_dir"/{Makefile,pg_haul.control,*.md,LICENSE,docs,expected,sql,src,test} \
		"$scratch/build"
	make -s -C "$scratch/build" PG_CONFIG="$PG_CONFIG" clean
	make -s -C "$scratch/build" -j "$(nproc)" PG_CONFIG="$PG_CONFIG" \
		DESTDIR="$destination" install
	((EUID != 0)) || chown -R nobody:nogroup "$scratch"
}

# preload_sanitizer COMPILER RUNTIME: sets $preload, which start_server heeds.
preload_sanitizer() {
	# The sanitizer must start before any library of the server's does.  Started from
	# within p11-kit's newlocale(), it leaves a lock of libc's broken, and the server hangs.
	echo 'void __asan_init(void);
	      __attribute__((constructor)) static void start(void) { __asan_init(); }' |
		"$1" -x c -shared -fPIC -Wl,-z,initfirst -o "$scratch/first.so" -

	# The programs that a server starts are not ours to check, and some do not survive it.
	"$1" -x c -D_GNU_SOURCE -shared -fPIC -o "$scratch/last.so" - <<-'EOF'
		#include <errno.h>
		#include <stdlib.h>
		#include <string.h>
		__attribute__((constructor)) static void keep_from_children(void)
		{
			if (strcmp(program_invocation_short_name, "postgres") == 0)
				unsetenv("LD_PRELOAD");
		}
	EOF
	preload="$2 $scratch/first.so $scratch/last.so"

	# The server leaks by design, and measures its stack by the addresses of variables.
	export ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1
	ASAN_OPTIONS+=:quarantine_size_mb=16:allocator_release_to_os_interval_ms=-1
	ASAN_OPTIONS+=:malloc_context_size=8
	export UBSAN_OPTIONS=print_stacktrace=1:abort_on_error=1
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
	as_server_user env ${preload:+"LD_PRELOAD=$preload"} \
		pg_ctl start -s -w -D "$scratch/data" -l "$scratch/server.log"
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
