#!/bin/sh
# The stack of origin.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

size=$((128 * MiB))

table() { echo "0 $size snapshot-origin $disk1"; }

setup() { create "$(table)"; }

# Each snapshot has a store of its own, with room for every chunk, and a chunk size of its own.
snapshot() {
	n=$STAMPEDE_SNAPSHOT
	dmsetup create "store$n" --table "0 $((2 * size)) linear $disk2 $((2 * size * n))"
	dmsetup suspend layer
	dmsetup create "snap$n" --table "0 $size snapshot $disk1 /dev/mapper/store$n $STORE $((CHUNK * sector / 512 << n % 2))"
	dmsetup resume layer
	shifted "/dev/mapper/snap$n"
}

"$@"
