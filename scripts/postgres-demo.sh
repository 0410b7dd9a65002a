#!/bin/sh
# Shows a pass and a lost update on a private PostgreSQL cluster.
#
#   scripts/postgres-demo.sh bin/stampede
set -eu

stampede=$(realpath "${1:?usage: postgres-demo.sh STAMPEDE}")
postgres=$(dirname "$(realpath "$0")")/postgres.sh

echo "Starting a private PostgreSQL cluster."
cluster=$("$postgres" create)
trap '"$postgres" remove "$cluster"' EXIT
trap 'exit 130' HUP INT TERM
cd "$cluster"

# show EXIT FLAG... runs stampede sql, and requires that exit code.
show() {
	want=$1 got=0
	shift
	echo "\$ stampede sql $*"
	env -i TMPDIR="$cluster" PGHOST="$cluster" PGUSER=postgres "$stampede" sql "$@" || got=$?
	if [ "$got" != "$want" ]; then
		echo "postgres-demo.sh: the exit code is $got, not $want" >&2
		exit 1
	fi
}

printf '\n1. At serializable, PostgreSQL keeps every increment that it commits.\n\n'
show 0 --ops 2000

printf '\n2. At read committed, two transactions may read the same value and both commit.\n\n'
show 1 --ops 2000 --action select-update --isolation read-committed
