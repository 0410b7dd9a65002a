//go:build integration && linux

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// holdersOf lists the processes that have a device open.
func holdersOf(prefix string) (pids []string) {
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); strings.HasPrefix(target, prefix) {
			pids = append(pids, strings.Split(descriptor, "/")[2])
		}
	}
	return pids
}

// Since Linux 6.15 a device's requests fail only once its server is gone, so a server that waits for one never ends.
func TestUblkRecorderCanBeKilledUnderLoad(t *testing.T) {
	// Few workers each block a thread, and many share a ring.
	for _, workers := range []int{4, 32} {
		t.Run(fmt.Sprint(workers), func(t *testing.T) {
			// Linux 6.12 now and then never deletes the dead device, and then adds no other.
			useOwnGuest(t)
			if !ranInGuest(t) {
				killUnderLoad(t, workers)
			}
		})
	}
}

func killUnderLoad(t *testing.T, workers int) {
	t.Helper()
	log := filepath.Join(t.TempDir(), "killed.arrows.zst")
	cmd := command(t, "", "stampede-record", "-o", log, "--target", "ublk", "--workers", fmt.Sprint(workers), "--duration", "1h")
	wait := start(t, cmd)
	awaitLoad(t, log)
	if clients := holdersOf("/dev/ublkb"); len(clients) == 0 || slices.Contains(clients, fmt.Sprint(cmd.Process.Pid)) {
		t.Errorf("the server is process %d, and the requests come from %v", cmd.Process.Pid, clients)
	}
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	for deadline := time.Now().Add(time.Minute); len(holdersOf("/dev/ublk")) > 0 || threadsOf(cmd.Process.Pid) > 1; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("with %d workers, the killed recorder has %d threads left, and %v hold its device", workers, threadsOf(cmd.Process.Pid), holdersOf("/dev/ublk"))
		}
	}
	wait()
}

func threadsOf(pid int) int {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // one that has gone has none
	return len(threads)
}
