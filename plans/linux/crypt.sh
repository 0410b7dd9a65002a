#!/bin/sh
# The stack of crypt.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

key=000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f

# The unit of encryption is the disk's sector, since a power cut may tear a larger one into noise.
table() { echo "0 $((256 * MiB)) crypt $CIPHER $key 0 $disk1 $OFFSET $(counted "sector_size:$sector" allow_discards $OPTIONS)"; }

setup() { create "$(table)"; }

wipe_key() {
	dmsetup suspend layer
	dmsetup message layer 0 key wipe
	dmsetup message layer 0 key set $key
	dmsetup resume layer
	sleep 0.5
}

"$@"
