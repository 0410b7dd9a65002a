//go:build integration

package integration

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/stampede/stampede/recorder/guest"
)

// ublkRecord records in the shared guest, and checks the log on the host.
func ublkRecord(t *testing.T, args ...string) ran {
	t.Helper()
	var log bytes.Buffer
	guestRun(t.Context(), t, ublkRecorder(&log, args...)).want(t, 0)
	return ublkCheck(t, &log)
}

func ublkRecorder(log io.Writer, args ...string) guest.Command {
	return guest.Command{Args: append([]string{"stampede-record", "-o", "-"}, args...), Stdout: log}
}

func ublkCheck(t *testing.T, log *bytes.Buffer) ran {
	t.Helper()
	path := filepath.Join(t.TempDir(), "ublk.arrows.zst")
	writeFile(t, path, log.String())
	return stampede(t, "check", "--json", path)
}

// ublkWantCleanGuest fails if the shared guest has a ublk device.
func ublkWantCleanGuest(t *testing.T) {
	t.Helper()
	guestRunTest(t, "TestUblkNoDeviceIsLeft")
}

func TestUblkLinearizability(t *testing.T) {
	ops, workers := cmp.Or(os.Getenv("UBLK_LINZ_OPS"), "200"), cmp.Or(os.Getenv("UBLK_LINZ_WORKERS"), "4")
	r := ublkRecord(t, "--ops", ops, "--workers", workers).want(t, exitPass, `"target":"ublk"`).report(t)
	const finalReads = 64
	if got := strconv.FormatUint(r.Ops-finalReads, 10); got != ops || r.Contract != "linearizable" {
		t.Errorf("%s operations were checked as %s, want %s as linearizable", got, r.Contract, ops)
	}
	t.Logf("%d operations of %s workers on real ublk are linearizable, says %s", r.Ops, workers, r.Engine)
}

func TestUblkPlainFaults(t *testing.T) {
	for fault, rule := range map[string]string{"stale-read": "stale", "torn-write": "torn", "write-error": ""} {
		t.Run(fault, func(t *testing.T) {
			checked := ublkRecord(t, "--fault", fault, "--ops", "2000", "--seed", "1")
			if rule == "" {
				checked.want(t, exitPass)
			} else if rules := checked.want(t, exitViolation).report(t).rules(); !slices.Contains(rules, rule) {
				t.Errorf("got %v, want %s", rules, rule)
			}
		})
	}
}

// The kernel splits, merges and reorders what mixed sends. None of that is a fault.
func TestUblkMixedRaisesNoFalseAlarm(t *testing.T) {
	for name, args := range map[string][]string{
		"write-through": {"--workload", "mixed", "--duration", "2s"},
		"4 KiB sectors": {"--workload", "mixed", "--duration", "2s", "--sector", "4096", "--write-cache"},
		"crashes":       {"--crashes", "5", "--duration", "3s"},
	} {
		t.Run(name, func(t *testing.T) { ublkRecord(t, args...).want(t, exitPass) })
	}
}

func TestUblkDurabilityFaults(t *testing.T) {
	for _, fault := range []string{"flush-ignored", "flush-early", "fua-ignored", "dirty-race", "map-before-data", "stale-replay"} {
		t.Run(fault, func(t *testing.T) {
			ublkRecord(t, "--fault", fault, "--crashes", "10", "--duration", "3s").want(t, exitViolation)
		})
	}
}

func TestUblkServerIsKilled(t *testing.T) {
	r := ublkRecord(t, "--target", "/dev/ublkb0", "--overwrite", "--crashes", "3", "--duration", "3s",
		"--server", "stampede-record --serve --target ublk --write-cache --size 64MiB --file /tmp/killed.img")
	r.want(t, exitPass)
	ublkWantCleanGuest(t)
}

// interruptAfter calls interrupt once it has been given enough.
type interruptAfter struct {
	bytes.Buffer
	enoughBytes int
	interrupt   func()
}

func (w *interruptAfter) Write(p []byte) (int, error) {
	if w.Len() >= w.enoughBytes {
		w.interrupt()
	}
	return w.Buffer.Write(p)
}

func TestUblkCtrlCLeavesALogAndNoDevice(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	log := interruptAfter{enoughBytes: 8 << 10, interrupt: interrupt}
	guestRun(ctx, t, ublkRecorder(&log, "--duration", "1h")).want(t, 0)
	ublkCheck(t, &log.Buffer).want(t, exitPass)
	ublkWantCleanGuest(t)
}
