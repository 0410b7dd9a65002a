#!/bin/sh
# The commands of the nbdkit plans. $PLUGIN serves the files, below the filters $OUTER and $INNER.
#
#   nbdkit.sh reset|serve
set -eu
PLUGIN=${PLUGIN:-file}

reset() {
	rm -rf stampede-scratch
	mkdir -p stampede-scratch/data
	cd stampede-scratch/data
	# A filter that fetches the wrong bytes would pass over zeros.
	seq 9999999 | head -c 16M >first.img
	case $PLUGIN in
	split) truncate -s 128M first.img && truncate -s $((128 * 1024 + TAIL_KIB))K second.img ;;
	*) truncate -s $((256 * 1024 + TAIL_KIB))K first.img ;;
	esac
}

filters='' parameters=''

# filter NAME [PARAMETER...] adds a filter, unless the stack has it already.
filter() {
	case "$filters " in *"=$1 "*) return ;; esac
	filters="$filters --filter=$1"
	shift
	parameters="$parameters $*"
}

serve() {
	# These two stand on a flush, which split does not offer.
	case $PLUGIN,$OUTER in split,fua | split,multi-conn) OUTER=none ;; esac
	for layer in "$OUTER" "$INNER"; do
		case $layer in
		none) ;;
		cow-4k) filter cow cow-block-size=4096 ;;
		cow-on-read) filter cow cow-on-read=true ;;
		cache-writethrough) filter cache cache=writethrough ;;
		cache-on-read) filter cache cache-on-read=true cache-min-block-size=4096 ;;
		cache-limited) filter cache cache-max-size=1M ;;
		blocksize) filter blocksize minblock=4096 ;;
		blocksize-64k) filter blocksize minblock=64K maxdata=64K maxlen=1M ;;
		nozero) filter nozero zeromode=emulate ;;
		fua) filter fua fuamode=emulate ;;
		multi-conn) filter multi-conn multi-conn-mode=emulate ;;
		offset) filter offset offset=1536 ;;
		truncate) filter truncate round-down=1M ;;
		*) filter "$layer" ;;
		esac
	done
	cd stampede-scratch
	case $PLUGIN in
	file) set -- file data/first.img ;;
	split) set -- split data/first.img data/second.img ;;
	esac
	# The overlay and the cache lie in TMPDIR, and so meet the storage's faults too.
	# shellcheck disable=SC2086 # Lists of words.
	TMPDIR=$PWD/data exec nbdkit --foreground --unix s $filters "$@" $parameters
}

"$1"
