//go:build integration

package integration

import (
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
	for engine, disabled := range map[string]string{"io_uring": "0", "threads": "2"} {
		dir := t.TempDir()
		writeFile(t, setting, disabled)
		run(t, dir, "stampede-record", "-o", "log.arrows.zst", "--overwrite", "--target", loopDevice(t, control, sparseFile(t, dir, 16<<20)),
			"--workers", map[string]string{"io_uring": "1024", "threads": "32"}[engine], "--ops", "2000").want(t, 0)
		r := checker.Check(t.Context(), filepath.Join(dir, "log.arrows.zst"), checker.Options{})
		if settings := r.Header.Settings; r.Verdict != checker.Pass || settings.Facts["io_engine"] != engine {
			t.Errorf("%s: %s %q, with the settings %v", engine, r.Verdict, r.Reasons, settings)
		}
	}
}
