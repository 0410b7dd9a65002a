#!/bin/sh
# Prints the system's fio and, after a colon, conda-forge's if that is newer.
# It asks for that one only where micromamba is installed, and keeps it in the user's cache.
set -eu

system=$(command -v fio)
dir=${XDG_CACHE_HOME:-$HOME/.cache}/stampede/tools/fio
if command -v micromamba >/dev/null; then
	micromamba create --quiet --yes --prefix "$dir" --channel conda-forge --override-channels fio >&2
fi
if [ -x "$dir/bin/fio" ] && ! printf '%s\n' "$("$dir/bin/fio" --version)" "$(fio --version)" | sort --version-sort --check=quiet; then
	echo "$system:$dir/bin/fio"
else
	echo "$system"
fi
