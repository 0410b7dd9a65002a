#!/bin/sh
# The stack of writecache.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

table() { echo "0 $((256 * MiB)) writecache s $disk1 $disk2 $((BLOCK > sector ? BLOCK : sector)) $(counted $OPTIONS)"; }

setup() { create "$(table)"; }

flush() {
	dmsetup message layer 0 flush
	sleep 0.5
}

# detach goes on without the cache, and then with an empty one.
detach() {
	dmsetup message layer 0 flush_on_suspend
	dmsetup load layer --table "0 $((256 * MiB)) linear $disk1 0"
	dmsetup suspend layer
	[ "$(status layer 1)" = 0 ]
	dmsetup resume layer
	wipe "$disk2"
	reload
}

"$@"
