#!/bin/sh
# The stack of integrity.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

# table [OPTION...] has the kernel compute the tags of a new device in the background.
table() {
	[ "$TAGS" = interleaved ] || set -- "$@" "meta_device:$disk2"
	echo "0 $((128 * MiB)) integrity $disk1 0 - $MODE $(counted "internal_hash:$HASH" "block_size:$((BLOCK > sector ? BLOCK : sector))" recalculate $OPTIONS "$@")"
}

# With neither journal nor bitmap, a power cut may part data from its tags.
setup() {
	if [ "$MODE" = D ]; then create "$(table reset_recalculate)"; else create "$(table)"; fi
}

recalculate() {
	load layer "$(table reset_recalculate)"
	sleep 2
}

other_mode() {
	load layer "$(if [ "$MODE" = J ]; then MODE=B; else MODE=J; fi && table)"
	sleep 1
	reload
}

"$@"
