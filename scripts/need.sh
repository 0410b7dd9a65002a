#!/bin/sh
# Installs from Debian whichever of the named tools is missing, and says so.
# With nothing missing it needs no privilege.
#
#   scripts/need.sh qemu fio
set -eu
PATH=$PATH:/usr/sbin:/sbin

missing=''

# want PROGRAM PACKAGE...
want() {
	command -v "$1" >/dev/null || { shift && missing="$missing $*"; }
}

need() {
	for tool; do
		case $tool in
		tests) need qemu qemu-nbd qemu-storage-daemon python3 nbdkit procps chromium fleet zstd pgbouncer fuse nbd-server gcc musl git mdadm dmsetup e2fsprogs fabrics ;;
		make | fio | chromium | zstd | python3 | pgbouncer | nbd-server | mdadm | dmsetup) want "$tool" "$tool" ;;
		e2fsprogs) want mkfs.ext4 e2fsprogs ;;
		linux-plans)
			need qemu mdadm dmsetup e2fsprogs nbdkit
			want make-bcache bcache-tools
			want mkfs.xfs xfsprogs
			want mkfs.btrfs btrfs-progs
			want iscsiadm open-iscsi
			want ss iproute2
			want nbd-client nbd-client
			;;
		fabrics)
			want tgtd tgt
			want iscsiadm open-iscsi
			want ip iproute2
			;;
		vdo) want vdoformat vdo ;;
		gcc) want gcc gcc libc6-dev ;;
		musl) want musl-gcc musl-tools ;;
		git) want git git ;;
		fuse) want fusermount3 fuse3 ;;
		procps) want pgrep procps ;;
		qemu-nbd) want qemu-nbd qemu-utils ;;
		qemu-storage-daemon) want qemu-storage-daemon qemu-system-common ;;
		nbdkit)
			want nbdkit nbdkit
			want nbdinfo libnbd-bin
			;;
		nbdfuse)
			want nbdfuse libnbd-bin
			want fusermount3 fuse3
			;;
		postgresql)
			set -- /usr/lib/postgresql/*/bin/initdb
			[ -x "$1" ] || want initdb postgresql
			;;
		fleet)
			want parallel parallel
			want rsync rsync
			want ssh openssh-client
			want sshd openssh-server
			;;
		qemu)
			want depmod kmod
			case $(uname -m) in
			aarch64 | arm64) want qemu-system-aarch64 qemu-system-arm ;;
			*) want qemu-system-x86_64 qemu-system-x86 ;;
			esac
			;;
		*)
			echo "need.sh: no package is known for $tool" >&2
			exit 2
			;;
		esac
	done
}

as_root() {
	if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

need "$@"
if [ -z "$missing" ]; then
	exit 0
fi
if ! command -v apt-get >/dev/null; then
	echo "Install your system's equivalents of these Debian packages, and try again:$missing" >&2
	exit 2
fi
echo "Installing from Debian:$missing" >&2
if [ "$(id -u)" -ne 0 ] && ! { command -v sudo >/dev/null && sudo true; }; then
	echo "That needs root, and sudo does not give it. Run as root: apt-get update && apt-get install$missing" >&2
	exit 2
fi
as_root apt-get -qq update
case $missing in *openssh-server*)
	echo "The tests start a private sshd. The system's stays off until you remove /etc/ssh/sshd_not_to_be_run." >&2
	as_root mkdir -p /etc/ssh
	as_root touch /etc/ssh/sshd_not_to_be_run
	;;
esac
# shellcheck disable=SC2086 # A list of words.
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends $missing >/dev/null
