#!/bin/sh
# The stack of loop.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

setup() {
	backing=$disk1
	if [ "$BACKING" != disk ]; then
		if first_boot; then "mkfs.$BACKING" -q "$disk1"; fi
		mount --mkdir -t "$BACKING" "$disk1" /run/mnt
		backing=/run/mnt/file
		if first_boot; then truncate -s 257M $backing; fi
	fi
	modprobe loop
	losetup --offset "$OFFSET" --sizelimit 256M --sector-size "$BLOCK" --direct-io="$DIRECT" /dev/loop0 $backing
	publish /dev/loop0
}

toggle() {
	for direct in on off "$DIRECT"; do
		losetup --direct-io="$direct" /dev/loop0
		sleep 0.5
	done
}

drop_caches() {
	echo 3 >/proc/sys/vm/drop_caches
	sleep 0.5
}

"$@"
