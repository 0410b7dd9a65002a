#!/bin/sh
# The commands of the postgres plan.
#
#   postgres.sh reset|serve
set -eu

# PostgreSQL refuses to be root, and another user may not pass through the
# folders above this one. So it reaches the cluster through an open descriptor.
cluster=/proc/self/fd/9

# become PROGRAM ARG... runs one of PostgreSQL's programs, with none of the user's PG* variables.
become() {
	program=$1
	shift
	set -- env -i -C / "$(pg_config --bindir)/$program" "$@"
	[ "$(id -u)" != 0 ] || set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
	exec "$@" 9<stampede-scratch
}

reset() {
	rm -rf stampede-scratch
	mkdir -m 700 stampede-scratch
	[ "$(id -u)" != 0 ] || chown nobody stampede-scratch
	become initdb --no-sync --no-locale --auth=trust --username=postgres --data-checksums --wal-segsize="$SEGMENT_MIB" "$cluster/data"
}

serve() {
	# To the next server, a killed one that nobody has reaped would seem to hold these.
	rm -f stampede-scratch/data/postmaster.pid stampede-scratch/.s.PGSQL.5432.lock
	# Segments in /dev/shm would outlive a killed cluster; mapped files go with its folder.
	set -- -c listen_addresses= -c port=5432 -c unix_socket_directories="$cluster" -c dynamic_shared_memory_type=mmap \
		-c log_min_error_statement=fatal -c max_connections=50 -c shared_buffers="$BUFFERS" -c wal_level="$WAL_LEVEL" -c max_wal_senders=0 \
		-c wal_sync_method="$WAL_SYNC" -c wal_compression="$WAL_COMPRESSION" -c commit_delay="$COMMIT_DELAY_US" -c commit_siblings=1
	# It exits on a failed sync, and is started again on storage that works.
	set -- "$@" -c restart_after_crash=off
	# The least that is allowed, so that checkpoints and vacuums run under the load.
	[ "$UPKEEP" = default ] || set -- "$@" -c max_wal_size=$((2 * SEGMENT_MIB))MB -c min_wal_size=$((2 * SEGMENT_MIB))MB -c autovacuum_naptime=1
	become postgres -D "$cluster/data" "$@"
}

"$1"
