#!/bin/sh
# Packs static programs, the licences and the manual for each platform.
#
#   GOLDFLAGS=-s scripts/dist.sh dist linux/amd64 windows/amd64
set -eu
out=${1:?usage: dist.sh FOLDER OS/ARCH...}
shift
mkdir -p "$out"
out=$(cd "$out" && pwd)
cd "$(dirname "$0")/.."
stamped=true
version=$(git describe --tags --always --dirty 2>/dev/null) || version=devel stamped=false
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
rm -f "$out"/stampede_*.tar.gz
umask 022
export CGO_ENABLED=0

for platform; do
	export GOOS="${platform%/*}" GOARCH="${platform#*/}"
	name=stampede_${version}_${GOOS}_$GOARCH
	programs=./cmd/stampede
	[ "$GOOS" != linux ] || programs=./cmd/...
	go build -trimpath -buildvcs="$stamped" -ldflags="${GOLDFLAGS:-}" -o "$stage/$name/" "$programs"
	cp -R LICENSE README.md docs "$stage/$name"
	# The licences of the linked modules must travel with the programs.
	go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' "$programs" | sort -u |
		while read -r module dir; do
			printf '==== %s\n\n' "$module"
			find "$dir" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) -exec cat {} +
		done >"$stage/$name/THIRD-PARTY-LICENSES"
	tar -C "$stage" --owner=0 --group=0 -czf "$out/$name.tar.gz" "$name"
	echo "Packed $out/$name.tar.gz"
done
cd "$out"
sha256sum stampede_*.tar.gz >SHA256SUMS
