//go:build integration

package integration

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/checker"
)

var seriesRuns = flag.Int("series.runs", 2, "how many runs each correct target gets")

// Runs end by count, not by time, so that they prove as much on a busy machine.
const seriesOps = "5000"

// Sparse targets reach past 4 GiB, as a user's would.
const seriesSizeBytes = 5 << 30

// sparseFile makes a file that holds no data.
func sparseFile(t *testing.T, dir string, sizeBytes int64) string {
	t.Helper()
	path := filepath.Join(dir, "disk")
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(path, sizeBytes); err != nil {
		t.Fatal(err)
	}
	return path
}

// wantNoAlarm records and checks a series of runs. Each even run gets a new
// target, and each odd one inherits that target with the stamps left on it.
func wantNoAlarm(t *testing.T, prepare func(t *testing.T, dir string) (flags []string)) {
	t.Helper()
	for first := 0; first < *seriesRuns; first += 2 {
		t.Run(fmt.Sprint(first), func(t *testing.T) {
			dir := socketDir(t)
			flags := prepare(t, dir)
			for range min(2, *seriesRuns-first) {
				wantPassOrKeep(t, dir, flags)
			}
		})
	}
}

// wantPassOrKeep records and checks one run with a new seed, and keeps the log of a false alarm.
func wantPassOrKeep(t *testing.T, dir string, flags []string) {
	t.Helper()
	seed := fmt.Sprint(1 + rand.Uint32N(1<<30))
	log := filepath.Join(dir, seed+".arrows.zst")
	args := append([]string{"-o", log, "--workload", "mixed", "--ops", seriesOps, "--seed", seed}, flags...)
	recorded := run(t, dir, "stampede-record", args...).want(t, exitPass)
	if result := checker.Check(t.Context(), log, checker.Options{}); result.Verdict != checker.Pass {
		kept := filepath.Join(os.TempDir(), "stampede-false-alarm-"+filepath.Base(log))
		t.Errorf("%s: %q\n%s\nthe log is kept as %s (error: %v)", result.Verdict, result.Reasons, recorded, kept, os.Rename(log, kept))
		for _, finding := range result.Findings {
			t.Error(finding.Summary)
		}
	}
}

func TestNoFalseAlarm(t *testing.T) {
	nbdkitFile := func(t *testing.T, dir string) []string {
		return nbdkitFlags(dir, "file "+sparseFile(t, dir, seriesSizeBytes))
	}
	for name, prepare := range map[string]func(t *testing.T, dir string) []string{
		"nbdkit-file": nbdkitFile,
		"nbdkit-memory": func(_ *testing.T, dir string) []string {
			return nbdkitFlags(dir, fmt.Sprint("memory ", seriesSizeBytes))
		},
		"qemu-nbd-raw": func(t *testing.T, dir string) []string {
			return nbdFlags(dir, fmt.Sprintf("qemu-nbd --persistent --shared 0 --discard unmap --format raw --socket %s %s",
				nbdSocket(dir), sparseFile(t, dir, seriesSizeBytes)))
		},
		"plain-file": func(t *testing.T, dir string) []string {
			return []string{"--target", sparseFile(t, dir, seriesSizeBytes), "--overwrite"}
		},
		"buffered-file": func(t *testing.T, dir string) []string {
			return []string{"--target", sparseFile(t, dir, seriesSizeBytes), "--overwrite", "--io", "buffered"}
		},
		"full-pool": func(*testing.T, string) []string {
			return []string{"--target", "mem", "--fault", "full-reuse:rate=0,pool=16MiB", "--size", "64MiB"}
		},
		"growing": func(*testing.T, string) []string {
			return []string{"--target", "mem", "--fault", "grow-wrap:rate=0", "--size", "64MiB", "--migrate", "--snapshots", "2"}
		},
		"write-errors": func(*testing.T, string) []string {
			return []string{"--target", "mem", "--fault", "write-error"}
		},
		"write-back-crashed": func(*testing.T, string) []string {
			return []string{"--target", "mem", "--write-cache", "--crashes", "10"}
		},
		"write-back-killed": func(_ *testing.T, dir string) []string {
			return append(builtInServerFlags(dir, "--write-cache --file medium"), "--crashes", "10")
		},
		"nbdkit-file-killed": func(t *testing.T, dir string) []string {
			return append(nbdkitFile(t, dir), "--crashes", "10")
		},
	} {
		t.Run(name, func(t *testing.T) { wantNoAlarm(t, prepare) })
	}
}

func TestNoFalseAlarmOnALoopDevice(t *testing.T) {
	control, err := os.Open("/dev/loop-control")
	if err != nil && ranInGuest(t) {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	defer control.Close()
	wantNoAlarm(t, func(t *testing.T, dir string) []string {
		// In the guest the file takes up memory.
		return []string{"--target", loopDevice(t, control, sparseFile(t, dir, 256<<20)), "--overwrite"}
	})
}

// loopDevice attaches path to a free loop device until the test ends.
func loopDevice(t *testing.T, control *os.File, path string) string {
	t.Helper()
	backing, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer backing.Close()
	number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		t.Fatal(err)
	}
	loop, err := os.OpenFile(fmt.Sprint("/dev/loop", number), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = loop.Close() })
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(int(loop.Fd()), &config); err != nil {
		t.Fatalf("attaching %s: %v", loop.Name(), err)
	}
	return loop.Name()
}
