#!/bin/sh
# The stack of bcache.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

bcache=/sys/block/${disk1##*/}/bcache
cache_set=/sys/block/${disk2##*/}/bcache/set

setup() {
	modprobe bcache
	if first_boot; then
		make-bcache --bucket "$BUCKET" --block "$sector" --data-offset "$DATA_OFFSET" -B "$disk1" -C "$disk2"
	fi
	echo "$disk2" >/sys/fs/bcache/register
	echo "$disk1" >/sys/fs/bcache/register
	await test -e "$bcache/dev" -a -e "$bcache/cache"
	echo "$MODE" >"$bcache/cache_mode"
	echo "$CUTOFF" >"$bcache/sequential_cutoff"
	# Otherwise nothing is written back within a run, and an emulated cache counts as congested and is passed by.
	echo 1 >"$bcache/writeback_delay"
	echo 0 >"$bcache/writeback_percent"
	echo 0 >"$cache_set/congested_read_threshold_us"
	echo 0 >"$cache_set/congested_write_threshold_us"
	publish "/dev/$(basename "$(readlink "$bcache/dev")")"
}

collect() {
	echo 1 >"$cache_set/internal/trigger_gc"
	sleep 1
}

detach() {
	echo 1 >"$bcache/detach"
	await test ! -e "$bcache/cache"
	basename "$(readlink "$cache_set")" >"$bcache/attach"
	sleep 1
}

modes() {
	for mode in writeback writethrough writearound none "$MODE"; do
		echo "$mode" >"$bcache/cache_mode"
		sleep 0.5
	done
}

"$@"
