//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/recorder/guest"
)

func TestGuestRunPasses(t *testing.T) {
	// Only its place beside stampede leads to the recorder, and that through a link.
	link := filepath.Join(t.TempDir(), "stampede")
	if err := os.Symlink(filepath.Join(binDir, "stampede"), link); err != nil {
		t.Fatal(err)
	}
	cmd := command(t, t.TempDir(), link, "run", "--vm", "--json")
	cmd.Env = append(os.Environ(), "PATH="+strings.TrimPrefix(os.Getenv("PATH"), binDir+":"), "UBLK_LINZ_OPS=300")
	if r := start(t, cmd)().want(t, exitPass, `"target":"ublk"`).report(t); r.Ops != 300+64 {
		t.Errorf("got %d operations, want those of UBLK_LINZ_OPS and a last read of each block", r.Ops)
	}
}

func TestGuestRunFindsALostWrite(t *testing.T) {
	r := stampede(t, "run", "--vm", "--fault", "lost-write", "--ops", "4000", "--json").want(t, exitViolation).report(t)
	if !slices.Contains(r.rules(), "lost") && !slices.Contains(r.rules(), "stale") {
		t.Errorf("got %v, want a write that was not read back", r.rules())
	}
}

func TestGuestRunTestsACopiedServer(t *testing.T) {
	r := stampede(t, "run", "--vm", "--copy", filepath.Join(binDir, "stampede-record")+":my-server", "--target", "/dev/ublkb0", "--overwrite",
		"--server", "./my-server --serve --target ublk --fault zero-spill", "--ops", "50000", "--json")
	if got := r.want(t, exitViolation).report(t).Contract; got != "relaxed" {
		t.Errorf("a user's server was held to the %s contract", got)
	}
}

func TestGuestOutlivesACommandThatCannotStart(t *testing.T) {
	guestRun(t.Context(), t, guest.Command{Args: []string{"./absent"}}).want(t, exitInvalid, "./absent", "no such file")
	guestRun(t.Context(), t, guest.Command{Args: []string{"stampede-record", "--help"}}).want(t, 0, "--target")
}
