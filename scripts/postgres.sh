#!/bin/sh
# Runs private PostgreSQL clusters for the tests, the demo and the benchmark.
# A cluster lives in one folder and listens only on a socket inside it, so its
# DSN is "host=DIR user=postgres dbname=postgres".
#
#   postgres.sh install             get Debian's PostgreSQL, unless there is one
#   postgres.sh create              start a cluster in a new temporary folder, and print the folder
#   postgres.sh kill DIR            SIGKILL every process of the cluster
#   postgres.sh start DIR           start it again
#   postgres.sh remove DIR          stop it and delete its folder
#   postgres.sh tool NAME ARG...    run one of PostgreSQL's programs, such as pgbench
set -eu

unpacked=${XDG_CACHE_HOME:-${HOME:-}/.cache}/stampede/postgresql

fail() {
	echo "postgres.sh: $*" >&2
	exit 2
}

# Sets bin to the folder of PostgreSQL's programs.
find_programs() {
	for initdb in "$(command -v initdb)" /usr/lib/postgresql/*/bin/initdb "$unpacked"/usr/lib/postgresql/*/bin/initdb; do
		[ -x "$initdb" ] || continue
		bin=$(dirname "$(realpath "$initdb")")
		case $initdb in "$unpacked"/*)
			LD_LIBRARY_PATH=$(printf '%s:' "$unpacked"/usr/lib/*-linux-* "$unpacked"/lib/*-linux-* | sed 's/:$//')
			export LD_LIBRARY_PATH
			;;
		esac
		return 0
	done
	return 1
}

# Without root, the packages that apt would install are unpacked into the user's cache instead.
unpack() {
	echo "Unpacking Debian's PostgreSQL into $unpacked." >&2
	mkdir -p "$(dirname "$unpacked")"
	work=$(mktemp -d "$unpacked-XXXXXX")
	trap 'rm -rf "$work"' EXIT
	mkdir -p "$work/lists/partial" "$work/archives/partial"
	set -- -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o Debug::NoLocking=1
	apt-get "$@" update >&2
	apt-get "$@" install --yes --download-only --no-install-recommends postgresql >&2
	for package in "$work"/archives/*.deb; do
		dpkg-deb --extract "$package" "$work/root"
	done
	mv -T "$work/root" "$unpacked"
}

install() {
	find_programs && return
	command -v apt-get >/dev/null || fail "install PostgreSQL, and put the folder of its initdb in PATH"
	if [ "$(id -u)" = 0 ]; then
		"$(dirname "$0")/need.sh" postgresql
	else
		(unpack)
	fi
	find_programs || fail "apt-get gave no initdb: install PostgreSQL, and put the folder of its initdb in PATH"
}

# Runs a server program in the cluster's folder, with none of the user's PG*
# variables. PostgreSQL refuses to be root.
server() {
	set -- env -i -C "$dir" PATH="$PATH" LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" "$@"
	if [ "$(id -u)" = 0 ]; then
		set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
	fi
	"$@" </dev/null >>"$dir/log" 2>&1
}

start() {
	server "$bin/pg_ctl" start --wait --pgdata=data || fail "the server did not start: $(tail -n 20 "$dir/log")"
}

create() {
	dir=$(mktemp -d "${TMPDIR:-/tmp}/stampede-pg-XXXXXX")
	trap remove EXIT
	: >"$dir/log"
	if [ "$(id -u)" = 0 ]; then
		chown -R nobody "$dir"
	fi
	server "$bin/initdb" --no-sync --no-locale --encoding=UTF8 --auth=trust --username=postgres data ||
		fail "initdb failed: $(tail -n 20 "$dir/log")"
	# Segments in /dev/shm would outlive a killed cluster; mapped files go with its folder.
	cat >>"$dir/data/postgresql.conf" <<-END
		listen_addresses = ''
		port = 5432
		unix_socket_directories = '$dir'
		shared_buffers = 32MB
		dynamic_shared_memory_type = mmap
		log_min_error_statement = fatal
	END
	start
	trap - EXIT
	echo "$dir"
}

kill_all() {
	postmaster=$(head -n 1 "$dir/data/postmaster.pid")
	# Stopped, it can neither fork another child nor tidy up after one.
	kill -STOP "$postmaster"
	processes="$(pgrep -P "$postmaster") $postmaster"
	# shellcheck disable=SC2086 # One word for each process.
	kill -KILL $processes
	for process in $processes; do
		while ps -o state= -p "$process" | grep -qv Z; do sleep 0.02; done
	done
	# To the next server, a zombie that nobody has reaped would seem to hold these.
	rm -f "$dir/data/postmaster.pid" "$dir"/.s.PGSQL.*.lock
}

remove() {
	if [ -e "$dir/data/postmaster.pid" ]; then
		server "$bin/pg_ctl" stop --wait --mode=immediate --pgdata=data || echo "postgres.sh: $(tail -n 1 "$dir/log")" >&2
	fi
	rm -rf "$dir"
}

verb=${1:-}
case $verb in
install) install ;;
create)
	install
	create
	;;
tool)
	install
	name=${2:?usage: postgres.sh tool NAME ARG...}
	shift 2
	exec "$bin/$name" "$@"
	;;
kill | start | remove)
	dir=$(realpath "${2:?usage: postgres.sh $verb DIR}")
	case ${dir##*/} in
	stampede-pg-*) ;;
	*) fail "$dir was not made by postgres.sh create" ;;
	esac
	install
	case $verb in
	kill) kill_all ;;
	*) "$verb" ;;
	esac
	;;
*) fail "usage: postgres.sh install | create | kill DIR | start DIR | remove DIR | tool NAME ARG..." ;;
esac
