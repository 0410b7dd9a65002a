# shellcheck shell=sh disable=SC2034,SC2086 # The scripts use these variables, and lists are split on purpose.
#
# What the scripts of the Linux plans share. Each of those ends by calling the
# function that its argument names: boot, or an action. A layer's own device is
# called "layer", and the run's target is /run/volume. Sizes in tables are in
# sectors of 512 bytes.
set -eu

# Outside the guest this stops the script before it touches anything.
read -r disk1 disk2 disk3 _ <<END
${STAMPEDE_DISKS:?these scripts run only in the guest of a plan}
END
read -r sector <"/sys/block/${disk1##*/}/queue/logical_block_size"
MiB=2048

# Under emulation the load would otherwise leave an action little of the processor.
renice -n -20 $$ >/dev/null

# The kernel gives its reason for a refusal only in its log.
trap '[ $? = 0 ] || dmesg | tail -n 5 >&2' EXIT

first_boot() { [ "$STAMPEDE_BOOT" = 1 ]; }

# boot also installs the script as "act", by which name a plan calls its actions.
boot() {
	mkdir -p /run/stampede/bin
	ln -sf "$0" /run/stampede/bin/act
	setup
}

# await COMMAND... waits until the command succeeds. The run's --start-timeout bounds that.
await() { until "$@"; do sleep 0.2; done; }

# holds FILE TEXT tests the first line of a file.
holds() { read -r line <"$1" && [ "$line" = "$2" ]; }

# counted WORD... prints the words after their number, as a table takes its options.
counted() { echo $# "$@"; }

# status DEVICE N prints the Nth field of a target's status.
status() { dmsetup status --noflush "$1" | cut -d ' ' -f $(($2 + 3)); }

# load DEVICE TABLE swaps a table under load.
load() {
	dmsetup load "$1" --table "$2"
	dmsetup resume "$1"
}

# flush_disks is for a change of table, after which no flush might reach a disk that the old one wrote to.
flush_disks() { sync $STAMPEDE_DISKS; }

# wipe DISK has a target take the disk for a new one.
wipe() { dd if=/dev/zero of="$1" bs=4k count=1 oflag=direct conv=fsync status=none; }

# scribble DEVICE MIB [SKIP_MIB] writes data that is not zeros, so that a missing copy shows.
scribble() { dd if=/dev/urandom of="$1" bs=1M count="$2" seek="${3:-0}" iflag=fullblock oflag=direct status=none; }

# shifted DEVICE prints a device that starts $SHIFT logical blocks into it, as a misaligned partition would.
shifted() {
	[ "$SHIFT" != 0 ] || { echo "$1" && return; }
	start=$((SHIFT * $(blockdev --getss "$1") / 512))
	dmsetup create "shifted-${1##*/}" --table "0 $(($(blockdev --getsz "$1") - start)) linear $1 $start"
	echo "/dev/mapper/shifted-${1##*/}"
}

# publish DEVICE makes it the run's target.
publish() {
	volume=$(shifted "$1")
	ln -s "$volume" /run/volume
}

# create TABLE makes the layer, and publishes it.
create() {
	dmsetup create layer --table "$1"
	publish /dev/mapper/layer
}

# reload is an action of every script that has a function "table".
reload() {
	load layer "$(table)"
	sleep 0.5
}

# set_in FOLDER NAME=VALUE... writes attributes of sysfs or configfs, in order.
set_in() {
	folder=$1
	shift
	for pair; do printf %s "${pair#*=}" >"$folder/${pair%%=*}"; done
}

mount_configfs() { mountpoint -q /sys/kernel/config || mount -t configfs configfs /sys/kernel/config; }
