#!/bin/sh
# Records and checks a correct device and then a faulty one: on this host's
# ublk if it can, else on a guest's, else in memory.
set -eu
cd "$(dirname "$0")/.."

# run leaves stampede's exit code in $code, and reports whether it got as far as a verdict on the device.
run() {
	printf '\n$ bin/stampede run%s\n' "${*:+ $*}"
	code=0
	bin/stampede run "$@" || code=$?
	[ "$code" -ne 2 ]
}

expect() {
	[ "$code" -eq "$1" ] || { echo "The demo expected exit code $1, and got $code." >&2 && exit 1; }
}

echo "First a correct disk, behind a real ublk device."
if ! run; then
	printf '\nThis host cannot serve ublk, so a throwaway QEMU guest will.\n'
	set -- --vm
	if ! { scripts/need.sh qemu && run "$@"; }; then
		printf '\nNo guest can be had either, so the disk runs in memory, with no kernel in between.\n'
		set -- --target mem
		run "$@" || true
	fi
fi
expect 0

printf '\nNow the same disk, with a fault that loses some writes.\n'
run "$@" --fault lost-write --ops 4000 || true
expect 1
printf '\nStampede passed the correct disk and caught the faulty one. To test your own, see docs/devices.md.\n'
