#!/bin/sh
# Replays the reduced run of a bug in docs/bugs.md against this machine's server.
# Like stampede, it exits with 1 if the server returns wrong data.
#
#   scripts/bug.sh NAME [FLAG...]     flags go to `stampede replay`
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
PATH=$root/bin:$PATH
wanted=${1:-}
while IFS='	' read -r name export reset server flags; do
	[ "$name" = "$wanted" ] || continue
	shift
	dir=$(mktemp -d)
	trap 'rm -rf "$dir"' EXIT
	trap 'exit 130' INT TERM
	cd "$dir"
	# shellcheck disable=SC2086 # A list of words.
	TMPDIR=$dir stampede replay "$root/testdata/bugs/$name.arrows.zst" --target "nbd+unix:///${export#-}?socket=s" --overwrite \
		--reset-cmd "$reset" --server "$server" --repeat 3 $flags "$@" </dev/null
	exit
done <"$root/testdata/bugs/servers.tsv"
echo "Name one of these bugs: $(grep -v '^#' "$root/testdata/bugs/servers.tsv" | cut -f 1 | xargs)" >&2
exit 2
