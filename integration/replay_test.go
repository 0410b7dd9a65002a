//go:build integration

package integration

import (
	"path/filepath"
	"testing"
)

// replayUntilViolation tries a few times, since no interleaving can be forced.
func replayUntilViolation(t *testing.T, args ...string) {
	t.Helper()
	const tries = 5
	for range tries - 1 {
		if stampede(t, args...).Exit == exitViolation {
			return
		}
	}
	stampede(t, args...).want(t, exitViolation)
}

func TestReplayBringsFaultsBack(t *testing.T) {
	for fault, args := range map[string][]string{
		"lost-write": nil, "stale-read": nil, "torn-write": nil, "rmw-race": nil, "rmw-bypass": nil, "alloc-race": nil, "copy-on-read": nil,
		"dirty-alloc": nil, "offset-wrap": nil, "split-write": nil, "zero-spill": nil, "discard-spill": nil, "fill-race": nil,
		"flush-ignored": {"--crashes", "3"}, "fua-ignored": {"--crashes", "3"}, "idle-free:idle=200ms": {"--idle", "300ms"},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			log := filepath.Join(t.TempDir(), "failure.arrows.zst")
			stampede(t, append([]string{"run", "-o", log, "--keep-going", "--target", "mem", "--workload", "mixed", "--ops", "3000", "--seed", "1", "--fault", fault}, args...)...).
				want(t, exitViolation)
			replayUntilViolation(t, "replay", log, "--target", "mem", "--fault", fault)
			stampede(t, "replay", log, "--target", "mem").want(t, exitPass)
		})
	}
}

func TestReplayOnAServer(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "stampede-record", "-o", "old.arrows.zst", "--target", "mem", "--workload", "mixed", "--size", "8MiB", "--ops", "1000").want(t, 0)
	args := []string{"replay", "old.arrows.zst", "--target", crashTarget, "--server"}
	run(t, dir, "stampede", append(args, crashServer)...).want(t, exitInvalid, "add --overwrite")
	// This server takes 64 KiB at most, so long requests go in pieces.
	run(t, dir, "stampede", append(args, "nbdkit -f -U d.sock --filter=blocksize-policy memory 8M blocksize-maximum=64K blocksize-error-policy=error", "--overwrite")...).want(t, exitPass)
	run(t, dir, "stampede", append(args, crashServer+" --fault lost-write:rate=4", "--overwrite")...).want(t, exitViolation)
}
