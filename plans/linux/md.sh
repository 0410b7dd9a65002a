#!/bin/sh
# The arrays of the raid plans.
# shellcheck disable=SC2086,SC2153 # Lists are split on purpose, and capitals are the plan's variables.
. "$STAMPEDE_PLAN_DIR/lib.sh"

md=/sys/block/md0/md
# Not every plan has these.
: "${LAYOUT:=}" "${CHUNK:=}" "${THREADS:=0}"
# Only RAID 5 has a partial parity log.
[ "$POLICY" != ppl ] || LEVEL=5
# The members come first, then one spare, and a journal is on the last disk.
disks=$(echo $STAMPEDE_DISKS | cut -d ' ' -f -$((MEMBERS + 1)))
last_disk=${STAMPEDE_DISKS##* }

setup() {
	# That is the kernel's default, which the settings of some hosts change.
	modprobe md_mod start_ro=0
	echo 1000000 >/proc/sys/dev/raid/speed_limit_min
	if first_boot; then make_array; else assemble; fi
	case $POLICY in
	write-back) echo write-back >$md/journal_mode ;;
	serialize) echo 1 >$md/serialize_policy ;;
	esac
	case $LEVEL in 5 | 6) echo "$THREADS" >$md/group_thread_cnt ;; esac
	publish /dev/md0
}

make_array() {
	set -- $(echo $disks | cut -d ' ' -f -$MEMBERS)
	case $POLICY in
	resync | ppl) set -- --consistency-policy "$POLICY" "$@" ;;
	bitmap | serialize) set -- --bitmap internal --bitmap-chunk 512K "$@" ;;
	write-behind) set -- --bitmap internal --bitmap-chunk 512K --write-behind=64 "$1" --write-mostly $(shift && echo "$@") ;;
	write-through | write-back) set -- --write-journal "$last_disk" "$@" ;;
	esac
	# New disks hold zeros, whose parity is right. The room around the data is for a reshape. More data makes rebuilds slow.
	mdadm --create /dev/md0 --run --assume-clean --data-offset 8M --size 16M \
		--level "$LEVEL" --raid-devices "$MEMBERS" ${LAYOUT:+--layout "$LAYOUT"} ${CHUNK:+--chunk "$CHUNK"} "$@"
}

# Under LOSE_AT_CUT some members do not come back with the power. With parity, only a journal survives that.
assemble() {
	lost='' journal=''
	case $POLICY in write-through | write-back) journal=$last_disk ;; esac
	case $LOSE_AT_CUT,$LEVEL,$journal in yes,1,* | yes,10,* | yes,*,/*) lost=$(losses "$STAMPEDE_BOOT") ;; esac
	mdadm --assemble /dev/md0 --run $journal $(members $(((1 << MEMBERS) - 1)) | grep -vxF "$lost")
	[ -z "$lost" ] || add_new $lost
}

# members MASK prints the disks in those slots.
members() {
	mdadm --examine $disks 2>/dev/null | awk -v mask="$1" '
		/^\/dev.*:$/ { disk = substr($1, 1, length($1) - 1) }
		/Device Role : Active/ && int(mask / 2 ^ $NF) % 2 { print disk }'
}

# survives MASK says whether the array promises to outlive the loss of those slots.
survives() {
	rest=$(($1 & ($1 - 1)))
	case $LEVEL,$LAYOUT in
	5,*) return $((rest != 0)) ;;
	6,*) return $(((rest & (rest - 1)) != 0)) ;;
	1,*) copies=$MEMBERS step=$MEMBERS ;;
	10,n*) copies=${LAYOUT#?} step=$copies ;;
	10,*) copies=${LAYOUT#?} step=1 ;;
	esac
	# The copies of a chunk lie in neighbouring slots, which wrap around.
	slot=0
	while [ $((~($1 | $1 << MEMBERS) >> slot & ((1 << copies) - 1))) != 0 ]; do
		slot=$(((slot + step) % MEMBERS))
		[ $slot != 0 ] || return 0
	done
	return 1
}

# losses N prints the members of the Nth loss, out of all that the array survives.
losses() {
	nth=$(($1 + FIRST_LOSS)) mask=0
	set --
	while [ $((mask += 1)) -lt $((1 << MEMBERS)) ]; do
		if survives $mask; then set -- $mask "$@"; fi
	done
	shift $((nth % $#))
	members "$1"
}

in_sync() { holds $md/sync_action idle && holds $md/resync_start none; }

# add DISK... takes them in one after the other, and waits for each.
add() {
	for disk; do
		mdadm /dev/md0 --add "$disk"
		await grep -q in_sync "$md/dev-${disk##*/}/state"
		await in_sync
	done
}

add_new() {
	for disk; do blkdiscard --force "$disk" 2>/dev/null; done
	add "$@"
}

remove() { for disk; do await mdadm /dev/md0 --remove "$disk"; done; }

# lose N waits for the resync after a power cut, before which parity may be wrong.
lose() {
	await in_sync
	lost=$(losses "$1")
	mdadm /dev/md0 --fail $lost
	remove $lost
	sleep 1
}

rebuild() {
	lose $((2 * STAMPEDE_TURN - 1))
	add_new $lost
}

# With a bitmap, readd copies only what has changed.
readd() {
	lose $((2 * STAMPEDE_TURN - 2))
	add $lost
}

replace() {
	await in_sync
	old=$(members $((1 << STAMPEDE_TURN % MEMBERS)))
	for disk in $disks; do [ -e "$md/dev-${disk##*/}" ] || mdadm /dev/md0 --add-spare "$disk"; done
	mdadm /dev/md0 --replace "$old"
	await grep -q faulty "$md/dev-${old##*/}/state"
	remove "$old"
	blkdiscard --force "$old" 2>/dev/null
}

scrub() {
	await in_sync
	echo repair >$md/sync_action
	await in_sync
}

# reshape doubles the chunk, or halves it again. An array with a log or with far copies cannot, and is scrubbed.
reshape() {
	case $POLICY,$LAYOUT in ppl,* | write-*,* | *,f?) scrub && return ;; esac
	await in_sync
	mdadm --grow /dev/md0 --chunk $((CHUNK << STAMPEDE_TURN % 2))
	await holds $md/reshape_position none
	await in_sync
}

"$@"
