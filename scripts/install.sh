#!/bin/sh
# Copies bin/ and the shell completions under a prefix, or removes them again.
#
#   scripts/install.sh PREFIX [remove]
set -eu
prefix=${1:?usage: install.sh PREFIX [remove]}
action=${2:-install}
bin=$(dirname "$0")/../bin
# Some shells leave the tilde in `make install PREFIX=~/.local`.
case $prefix in \~/*) prefix=$HOME/${prefix#??} ;; esac
umask 022

# put MODE PATH COMMAND... installs the command's output.
put() {
	mode=$1 path=$prefix/$2
	shift 2
	rm -f "$path"
	if [ "$action" != remove ]; then
		mkdir -p "$(dirname "$path")"
		"$@" >"$path"
		chmod "$mode" "$path"
		echo "Installed $path"
	fi
}

# `stampede run --vm` finds the guest's init beside itself.
put 755 bin/stampede cat "$bin/stampede"
put 755 bin/stampede-record cat "$bin/stampede-record"
put 644 share/bash-completion/completions/stampede "$bin/stampede" completion bash
put 644 share/zsh/site-functions/_stampede "$bin/stampede" completion zsh
put 644 share/fish/vendor_completions.d/stampede.fish "$bin/stampede" completion fish
