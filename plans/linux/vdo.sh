#!/bin/sh
# The stack of vdo.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

# table [OPTION...]
table() { echo "0 $((256 * MiB)) vdo V4 $disk1 $((4096 * MiB / 8)) $MIN_IO 32768 $ERA $THREADS maxDiscard $MAX_DISCARD ${*:-compression on}"; }

setup() {
	if first_boot; then vdoformat --logical-size 256M --slab-bits 15 "$disk1"; fi
	create "$(table)"
	await index_is_online
}

index_is_online() { [ "$(status layer 4)" = online ]; }

toggle() {
	load layer "$(table compression off deduplication off)"
	sleep 1
	reload
}

"$@"
