#!/bin/sh
# The commands of the s3backer plan. The store outlives every crash, as one in a cloud does.
#
#   s3backer.sh reset|serve|crash
set -eu

# The plan's link listens on the first, and leads to the second.
link=127.0.0.1:18982 store=127.0.0.1:18983
# This is the name and the key of the store's one user, and the key of the encryption.
key=stampede

reset() {
	# Nothing is removed through a mount that an earlier run has left.
	fusermount -quz stampede-scratch/mount || true
	rm -rf stampede-scratch
	mkdir -p stampede-scratch/store stampede-scratch/mount
}

put() {
	curl -sf -o /dev/null --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 --user $key:$key -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' -X PUT "$@"
}

stop_store() {
	kill -KILL "$store_pid"
	for part in master-grpc-28933 volume-grpc-28980 s3-grpc-28983 filer-grpc-28988; do rm -f /tmp/seaweedfs-$part.sock; done
}

start_store() {
	AWS_ACCESS_KEY_ID=$key AWS_SECRET_ACCESS_KEY=$key weed server -dir store -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.telemetry=false -master.peers none -master.port 18933 \
		-master.volumeSizeLimitMB 256 -volume.max 40 -volume.port 18980 -volume.preStopSeconds 0 -filer.port 18988 -filer.localSocket filer.sock \
		-s3 -s3.port "${store#*:}" -s3.port.iceberg 0 -s3.localSocket s3.sock >store.log 2>&1 &
	store_pid=$!
	trap stop_store EXIT
	# The first object makes the store's volumes, which takes longer than s3backer waits.
	until put "http://$store/bucket"; put -d x "http://$store/bucket/ready"; do
		kill -0 $store_pid || { tail store.log >&2 && exit 1; }
		sleep 0.2
	done
}

serve() {
	cd stampede-scratch
	start_store
	set -- -f --quiet --force --baseURL="http://$link/" --accessId=$key --accessKey=$key --size=64M --blockSize="$BLOCK" --timeout=1 --initialRetryPause=20
	case $CACHE in
	off) set -- "$@" --blockCacheSize=0 ;;
	synchronous) set -- "$@" --blockCacheSync --blockCacheWriteDelay=0 ;;
	small) set -- "$@" --blockCacheSize=32 --blockCacheThreads=4 ;;
	file) set -- "$@" --blockCacheFile="$PWD/cache" --blockCacheRecoverDirtyBlocks ;;
	esac
	case $ENCODING in
	compress) set -- "$@" --compress ;;
	encrypt) set -- "$@" --encrypt --password=$key ;;
	esac
	# The store is consistent, so nothing need wait for it to settle.
	set -- "$@" --minWriteDelay=0
	[ "$CHECKSUMS" = on ] || set -- "$@" --md5CacheSize=0 --md5CacheTime=0
	[ "$LIST_BLOCKS" = off ] || set -- "$@" --listBlocks

	# A signal is for s3backer, which still needs the store to write its cache out.
	trap 'kill $(cat pid)' TERM
	while :; do
		no_proxy='*' s3backer "$@" bucket mount &
		echo $! >pid
		status=0
		while kill -0 $! 2>/dev/null; do wait $! || status=$?; done
		fusermount -quz mount || true
		# Only the plan's own crash is followed by another start.
		rm crashed 2>/dev/null || exit $status
	done
}

crash() {
	cd stampede-scratch
	: >crashed
	kill -KILL "$(cat pid)"
	while [ -e crashed ]; do sleep 0.02; done
}

"$1"
