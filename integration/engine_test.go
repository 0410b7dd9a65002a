//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stampede/stampede/checker"
)

// The guest is where io_uring can be forbidden without harm to anyone.
func TestThreadsStandInWhereIOUringIsForbidden(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	const setting = "/proc/sys/kernel/io_uring_disabled"
	t.Cleanup(func() { writeFile(t, setting, "0") })
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		t.Fatal(err)
	}
	defer control.Close()
	// basic has an event loop of its own.
	for _, c := range []struct{ engine, disabled, workload, workers string }{
		{"io_uring", "0", "mixed", "1024"}, {"io_uring", "0", "basic", "64"}, {"threads", "2", "mixed", "32"},
	} {
		dir := t.TempDir()
		writeFile(t, setting, c.disabled)
		run(t, dir, "stampede-record", "-o", "log.arrows.zst", "--overwrite", "--target", loopDevice(t, control, sparseFile(t, dir, 16<<20)),
			"--workers", c.workers, "--workload", c.workload, "--ops", "2000").want(t, 0)
		r := checker.Check(t.Context(), filepath.Join(dir, "log.arrows.zst"), checker.Options{})
		if settings := r.Header.Settings; r.Verdict != checker.Pass || settings.Facts["io_engine"] != c.engine {
			t.Errorf("%v: %s %q, with the settings %v", c, r.Verdict, r.Reasons, settings)
		}
	}
}

func TestAFaultShowsThroughAnAgentsEventLoop(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	dir := t.TempDir()
	server := command(t, dir, "stampede-record", "--serve", "--target", "ublk", "--size", "1MiB", "--fault", "lost-write")
	announced, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	wait := start(t, server)
	defer func() {
		_ = server.Process.Signal(os.Interrupt)
		wait()
	}()
	var path string
	if _, err := fmt.Fscanln(announced, &path); err != nil {
		t.Fatal(err)
	}
	args := []string{"--target", path, "--via", "env", "--overwrite", "--workload", "basic", "--workers", "16"}
	runWith(t, dir, args, "--ops", "2000").want(t, exitViolation, `"io_engine":"io_uring"`)
}
