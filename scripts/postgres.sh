#!/bin/sh
# Runs private PostgreSQL clusters for the tests, the demo and the benchmark.
# A cluster lives in one folder and listens only on a socket inside it, so its
# DSN is "host=DIR user=postgres dbname=postgres".
#
#   postgres.sh install             get Debian's PostgreSQL, unless there is one
#   postgres.sh create              start a cluster in a new temporary folder, and print the folder
#   postgres.sh init                the same, but do not start it
#   postgres.sh standby DIR         start a standby of the cluster in a new folder, and print that
#   postgres.sh serve DIR [ARG...]  run the cluster in the foreground, as --server needs it
#   postgres.sh pool DIR MODE PORT  run PgBouncer before it, in the foreground, on a socket in DIR
#   postgres.sh kill DIR            SIGKILL every process of the cluster
#   postgres.sh start|stop|promote DIR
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

# Becomes a server program in the cluster's folder, with none of the user's PG*
# variables. PostgreSQL refuses to be root.
become() {
	set -- env -i -C "$dir" PATH="$PATH:/usr/sbin" LD_LIBRARY_PATH="${LD_LIBRARY_PATH:-}" "$@"
	if [ "$(id -u)" = 0 ]; then
		set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
	fi
	exec "$@" </dev/null
}

server() {
	(become "$@") >>"$dir/log" 2>&1
}

# control VERB [ARG...]
control() {
	server "$bin/pg_ctl" "$@" --wait --pgdata=data || fail "the server did not $1: $(tail -n 20 "$dir/log")"
}

make_folder() {
	dir=$(mktemp -d "${TMPDIR:-/tmp}/stampede-pg-XXXXXX")
	trap remove EXIT
	: >"$dir/log"
	if [ "$(id -u)" = 0 ]; then
		chown -R nobody "$dir"
	fi
}

keep_folder() {
	trap - EXIT
	echo "$dir"
}

init() {
	make_folder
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
}

standby() {
	primary=$dir
	make_folder
	server "$bin/pg_basebackup" --host="$primary" --username=postgres --pgdata=data --write-recovery-conf --checkpoint=fast --no-sync ||
		fail "pg_basebackup failed: $(tail -n 20 "$dir/log")"
	echo "unix_socket_directories = '$dir'" >>"$dir/data/postgresql.conf"
	control start
	keep_folder
}

# pool MODE PORT
pool() {
	cat >"$dir/pool-$2.ini" <<-END
		[databases]
		* = host=$dir port=5432 user=postgres
		[pgbouncer]
		unix_socket_dir = $dir
		listen_port = $2
		auth_type = any
		pool_mode = $1
		default_pool_size = 4
		server_login_retry = 1
	END
	chmod a+r "$dir/pool-$2.ini"
	become pgbouncer "pool-$2.ini"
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
create | init)
	install
	init
	[ "$verb" = init ] || control start
	keep_folder
	;;
tool)
	install
	name=${2:?usage: postgres.sh tool NAME ARG...}
	shift 2
	exec "$bin/$name" "$@"
	;;
standby | serve | pool | kill | start | stop | promote | remove)
	dir=$(realpath "${2:?usage: postgres.sh $verb DIR}")
	case ${dir##*/} in
	stampede-pg-*) ;;
	*) fail "$dir was not made by postgres.sh create" ;;
	esac
	install
	shift 2
	case $verb in
	serve) become "$bin/postgres" -D data "$@" ;;
	pool) pool "${1:?usage: postgres.sh pool DIR MODE PORT}" "${2:?usage: postgres.sh pool DIR MODE PORT}" ;;
	kill) kill_all ;;
	start | stop | promote) control "$verb" ;;
	*) "$verb" ;;
	esac
	;;
*) fail "the top of this script lists what it can do" ;;
esac
