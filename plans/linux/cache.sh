#!/bin/sh
# The stack of cache.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

# table [MODE POLICY]
table() {
	echo "0 $((256 * MiB)) cache $disk3 $disk2 $disk1 $BLOCK $(counted "${1:-$MODE}" $FEATURES) ${2:-smq} 2 migration_threshold 65536"
}

setup() { create "$(table)"; }

is_clean() { [ "$(status layer 11)" = 0 ]; }

write_back_all() {
	load layer "$(table writethrough cleaner)"
	await is_clean
}

clean() {
	write_back_all
	reload
}

# Only a clean cache may pass through, and a power cut leaves all of it dirty. So this is an action, and no MODE.
passthrough() {
	# The kernel remembers a power cut through every reload, until it has let go of the metadata.
	first_boot || detach
	write_back_all
	# Older kernels look at the dirty bits on disk, which a suspend writes.
	dmsetup suspend layer
	load layer "$(table passthrough)"
	sleep 2
	reload
}

# detach goes on without the cache, and then with an empty one.
detach() {
	write_back_all
	load layer "0 $((256 * MiB)) linear $disk1 0"
	wipe "$disk3"
	reload
}

"$@"
