#!/bin/sh
# Looks for the qcow2 corruption of qemu-nbd 7.2 with an ordinary run of 30 s on
# a fresh image. Like stampede, it exits with 1 if it finds wrong data.
#
#   testdata/qcow2/reproduce.sh [FLAG...]     flags go to `stampede run`
set -eu
PATH=$(cd "$(dirname "$0")/../.." && pwd)/bin:$PATH
dir=$(mktemp -d)
trap 'rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM

qemu-nbd --version | head -n 1 >&2
qemu-img create -q -f qcow2 "$dir/disk.qcow2" 8M
stampede run --target "nbd+unix:///?socket=$dir/socket" --overwrite --duration 30s \
	--server "qemu-nbd --persistent --format qcow2 --socket '$dir/socket' '$dir/disk.qcow2'" "$@"
