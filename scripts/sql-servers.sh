#!/bin/sh
# Runs `stampede sql` against a private server that is not plain PostgreSQL, for the table in docs/sql.md.
#
#   sql-servers.sh STAMPEDE h2|pglite|pgpool|pgpool-synchronous [FLAG...]
#
# h2 needs Debian's libh2-java and a Java runtime, pglite needs npm, and pgpool needs Debian's pgpool2.
set -eu
PATH=$PATH:/usr/sbin
postgres=$(dirname "$0")/postgres.sh
stampede=${1:?the top of this script says how to run it}
server=${2:?the top of this script says how to run it}
shift 2

dir=$(mktemp -d)
clusters=''
clean_up() {
	for cluster in $clusters; do "$postgres" remove "$cluster"; done
	rm -rf "$dir"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

dsn="host=$dir port=5432 user=postgres dbname=postgres"
case $server in
h2)
	dsn="host=127.0.0.1 port=25435 user=sa password=sa dbname=scratch sslmode=disable"
	serve="exec java -Dh2.bindAddress=127.0.0.1 -cp /usr/share/java/h2.jar org.h2.tools.Server -pg -pgPort 25435 -baseDir '$dir' -ifNotExists -properties null"
	;;
pglite)
	npm install --silent --prefix "$dir" @electric-sql/pglite @electric-sql/pglite-socket
	serve="exec '$dir/node_modules/.bin/pglite-server' --path '$dir/.s.PGSQL.5432' --max-connections 20"
	;;
pgpool | pgpool-synchronous)
	primary=$("$postgres" create)
	clusters=$primary
	standby=$("$postgres" standby "$primary")
	clusters="$standby $primary"
	[ "$server" = pgpool ] || "$postgres" tool psql -qX -o /dev/null "host=$primary port=5432 user=postgres dbname=postgres" \
		-c "ALTER SYSTEM SET synchronous_standby_names = '*'" -c 'ALTER SYSTEM SET synchronous_commit = remote_apply' -c 'SELECT pg_reload_conf()'
	: >"$dir/pcp.conf"
	cat >"$dir/pgpool.conf" <<-END
		backend_clustering_mode = 'streaming_replication'
		load_balance_mode = on
		backend_hostname0 = '$primary'
		backend_port0 = 5432
		backend_weight0 = 1
		backend_hostname1 = '$standby'
		backend_port1 = 5432
		backend_weight1 = 1
		sr_check_user = 'postgres'
		listen_addresses = ''
		port = 5432
		socket_dir = '$dir'
		pcp_listen_addresses = ''
		pcp_socket_dir = '$dir'
		pid_file_name = '$dir/pid'
		logdir = '$dir'
		pool_passwd = ''
	END
	serve="exec pgpool -n -f '$dir/pgpool.conf' -F '$dir/pcp.conf'"
	;;
*)
	echo "sql-servers.sh: the top of this script lists the servers" >&2
	exit 2
	;;
esac
"$stampede" sql --dsn "$dsn" --server "$serve" --start-timeout 2m "$@"
