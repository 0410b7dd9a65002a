#!/bin/bash
# Records and checks across hosts with GNU parallel. Run it again to resume.
#
#   fleet.sh record HOSTS DIR RUNS [stampede-record's flags]   seeds 1 to RUNS, into DIR/logs
#   fleet.sh check  HOSTS DIR SHARDS [merge's flags]           one verdict for DIR/logs
#
# HOSTS is a file with one ssh login a line. Each host needs perl, rsync and
# Stampede on its PATH. A failed job is tried on up to TRIES hosts.
set -euo pipefail
if [[ $# -lt 4 || ! $1 =~ ^(record|check)$ || ! $4 =~ ^[1-9][0-9]*$ ]]; then
	sed -n '2,8s/^# \?//p' "$0" >&2
	exit 2
fi
stage=$1 hosts=$(realpath -e "$2") dir=$3 count=$4
shift 4
mkdir -p "$dir/logs"

# One job a host at a time: two recorders on one device would accuse it of each other's writes.
on_hosts() {
	parallel --sshloginfile "$hosts" --jobs 1 --retries "${TRIES:-3}" --resume-failed "$@"
}

record() {
	# A job records a batch of seeds and sends the logs back as one archive.
	# Exit code 3 is a run that ended early, whose log still wants checking.
	local job flags=''
	[[ $# -eq 0 ]] || flags=$(parallel --shellquote ::: "$@" | tr '\n' ' ')
	# shellcheck disable=SC2016 # The host expands these.
	job='logs=$(mktemp -d) && trap "rm -r $logs" EXIT && for seed in $(seq {1} {2}); do
		stampede-record -o "$logs/seed-$seed.arrows.zst" --seed "$seed" '$flags' >&2 || [ $? -eq 3 ] || exit 1
	done && tar -C "$logs" -cf - .'
	cd "$dir"
	local failed=0 batch=${BATCH:-25}
	for ((first = 1; first <= count; first += batch)); do
		echo "$first $((first + batch - 1 < count ? first + batch - 1 : count))"
	done | on_hosts --colsep ' ' --joblog record.joblog --results 'batches/{1}.tar' "$job" >/dev/null || failed=$?
	find batches -name '*.tar' -size +0 -exec tar -C logs --no-same-owner --no-overwrite-dir -xf {} \;
	if [[ $failed -ne 0 ]]; then
		echo "Some batches failed: see $dir/record.joblog and $dir/batches/*.err, and run this again." >&2
		exit 2
	fi
}

check() {
	# The results belong to one list of logs: with more logs, checking starts afresh.
	local split remote
	split=$(cd "$dir" && find logs -type f -printf '%p %s %T@\n' | sort | sha256sum | cut -c 1-12)-$count
	remote=.cache/stampede/fleet-$split
	(
		cd "$dir"
		# Exit codes 1 and 3 are verdicts, not reasons to try again. Whatever else goes wrong, merge names.
		seq "$count" | on_hosts --workdir "$remote" --basefile logs --joblog "check-$split.joblog" --results "shards-$split/{}.out" \
			"stampede check logs --shard {}/$count --json || case \$? in 1 | 3) ;; *) exit 1 ;; esac" >/dev/null || exit
		parallel --sshloginfile "$hosts" --nonall rm -rf "$remote" || echo "A copy of the logs is left in ~/$remote on some hosts." >&2
	) || echo "Some shards failed: see $dir/check-$split.joblog, and run this again." >&2
	stampede merge "$dir/shards-$split"/*.out "$@"
}

"$stage" "$@"
