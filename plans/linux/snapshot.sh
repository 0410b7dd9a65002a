#!/bin/sh
# The stack of snapshot.toml. The layer leads to the snapshot, and during a merge to the origin.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

size=$((128 * MiB))
store="$disk1 $disk2 P $((CHUNK * sector / 512)) $(counted $FEATURES)"

table() { echo "0 $size linear /dev/mapper/${1:-snap} 0"; }

make_snapshot() { dmsetup create snap --table "0 $size snapshot $store"; }

setup() {
	make_snapshot
	dmsetup create origin --table "0 $size snapshot-origin $disk1"
	create "$(table)"
}

# overwrite changes the origin, which the snapshot must not show.
overwrite() { scribble /dev/mapper/origin 8 $((STAMPEDE_TURN * 40 % 128)); }

merged() {
	used=$(status origin 1)
	[ "${used%/*}" = "$(status origin 2)" ]
}

# merge moves the snapshot's chunks into the origin, and begins a new snapshot.
merge() {
	dmsetup suspend layer
	dmsetup suspend snap
	load origin "0 $size snapshot-merge $store"
	load layer "$(table origin)"
	dmsetup remove snap
	await merged

	dmsetup suspend layer
	load origin "0 $size snapshot-origin $disk1"
	flush_disks
	wipe "$disk2"
	dmsetup suspend origin
	make_snapshot
	dmsetup resume origin
	load layer "$(table)"
}

"$@"
