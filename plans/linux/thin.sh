#!/bin/sh
# The stack of thin.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

pool() { echo "0 $((POOL * MiB)) thin-pool $disk2 $disk1 $CHUNK 0 $(counted error_if_no_space $FEATURES)"; }

# table [ID] is that of the volume, or of one of its snapshots.
table() { echo "0 $((256 * MiB)) thin /dev/mapper/pool ${1:-0} $([ "$ORIGIN" = none ] || echo "$disk3")"; }

setup() {
	dmsetup create pool --table "$(pool)"
	if first_boot; then
		dmsetup message pool 0 create_thin 0
		[ "$ORIGIN" = none ] || scribble "$disk3" 33
	fi
	create "$(table)"
}

reload_pool() {
	load pool "$(pool)"
	sleep 0.5
}

create_snap() {
	dmsetup suspend layer
	dmsetup message pool 0 create_snap "$1" 0
	dmsetup resume layer
}

# share has the volume share all its chunks for a while.
share() {
	create_snap 9999
	sleep 1
	dmsetup message pool 0 delete 9999
}

snapshot() {
	create_snap "$STAMPEDE_SNAPSHOT"
	dmsetup create "snap$STAMPEDE_SNAPSHOT" --table "$(table "$STAMPEDE_SNAPSHOT")"
	shifted "/dev/mapper/snap$STAMPEDE_SNAPSHOT"
}

"$@"
