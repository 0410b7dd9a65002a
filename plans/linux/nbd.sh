#!/bin/sh
# Both ends of nbd.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

setup() {
	modprobe nbd
	nbdkit --ipaddr 127.0.0.1 file "$disk1"
	nbd-client 127.0.0.1 /dev/nbd0 -name volume -connections "$CONNECTIONS" -block-size "$BLOCK"
	set_in /sys/block/nbd0/queue "max_sectors_kb=$MAX_KIB"
	publish /dev/nbd0
}

# scheduler drains the queue, and has requests merged or not.
scheduler() {
	for name in none mq-deadline; do
		set_in /sys/block/nbd0/queue "scheduler=$name"
		sleep 0.5
	done
}

"$@"
