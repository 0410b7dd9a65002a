#!/bin/sh
# The file of ext4.toml, xfs.toml and btrfs.toml.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

mnt=/run/mnt
file=$mnt/file

setup() {
	if first_boot; then "mkfs.$FS" -q $MKFS $STAMPEDE_DISKS; fi
	[ "$FS" != btrfs ] || { modprobe btrfs && btrfs device scan $STAMPEDE_DISKS; }
	mount --mkdir -t "$FS" -o "$MOUNT" "$disk1" $mnt
	if first_boot; then
		truncate -s 256M $file
		# A file without extents cannot be preallocated, and is filled instead.
		[ "$FILE" = sparse ] || fallocate --posix -l 256M $file
	fi
	ln -s $file /run/volume
}

freeze() {
	fsfreeze --freeze $mnt
	fsfreeze --unfreeze $mnt
	sleep 0.5
}

trim() {
	fstrim $mnt
	sleep 0.5
}

# Either tool may decline a file that is in use. If it goes ahead, it must lose nothing.
defragment() {
	case $FS in
	ext4) e4defrag $file || true ;;
	xfs) xfs_fsr $file || true ;;
	btrfs) btrfs filesystem defragment $file ;;
	esac
	sleep 0.5
}

# share has the file share all its extents for a while.
share() {
	cp --reflink=always $file $mnt/clone
	sleep 1
	rm $mnt/clone
}

balance() { btrfs balance start --full-balance $mnt; }

scrub() { btrfs scrub start -B $mnt; }

snapshot() {
	cp --reflink=always $file "$mnt/snap$STAMPEDE_SNAPSHOT"
	echo "$mnt/snap$STAMPEDE_SNAPSHOT"
}

"$@"
