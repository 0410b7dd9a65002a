#!/bin/sh
# Runs a pinned development tool, first putting it into the user's cache if
# neither the cache nor PATH has that version. It needs only Go, and saves
# minutes of compiling where micromamba is installed.
#
#   scripts/tool.sh golangci-lint run
set -eu

name=${1:?usage: tool.sh golangci-lint|actionlint [ARGUMENT...]}
shift
case $name in
golangci-lint) package=github.com/golangci/golangci-lint/v2/cmd/golangci-lint version=2.12.2 ;;
actionlint) package=github.com/rhysd/actionlint/cmd/actionlint version=1.7.12 ;;
*)
	echo "tool.sh: no version of $name is pinned" >&2
	exit 2
	;;
esac

if command -v "$name" >/dev/null && "$name" --version 2>&1 | head -n 1 | tr ' ' '\n' | grep -qxF -e "$version" -e "v$version"; then
	exec "$name" "$@"
fi

# A linter cannot read code for a newer Go than it was built with.
dir=${XDG_CACHE_HOME:-$HOME/.cache}/stampede/tools/$name-$version-$(go env GOVERSION)
if [ ! -x "$dir/$name" ] && command -v micromamba >/dev/null &&
	micromamba create --quiet --yes --prefix "$dir/conda" --override-channels --channel conda-forge "$name==$version" >&2 &&
	"$dir/conda/bin/$name" --version | grep -qF "built with $(go env GOVERSION | cut -d . -f 1,2)."; then
	ln -sf "conda/bin/$name" "$dir/$name"
fi
if [ ! -x "$dir/$name" ]; then
	echo "Building $name $version into $dir. This happens once, and can take a few minutes." >&2
	GOTOOLCHAIN=$(go env GOVERSION | cut -d ' ' -f 1) GOBIN=$dir CGO_ENABLED=0 GOOS='' GOARCH='' go install "$package@v$version"
fi
exec "$dir/$name" "$@"
