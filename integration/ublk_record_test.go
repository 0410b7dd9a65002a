//go:build integration

package integration

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/examples/backend"
	"github.com/stampede/stampede/recorder"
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

// ublkHunt is ublkRecord for a run that is long enough to be sure of its fault,
// and ends as soon as that shows.
func ublkHunt(t *testing.T, args ...string) ran {
	t.Helper()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var (
		log     bytes.Buffer
		checked sync.WaitGroup
	)
	r, w := io.Pipe()
	defer checked.Wait()
	defer w.Close()
	checked.Go(func() {
		checker.CheckStream(t.Context(), "guest", r, checker.Options{OnViolation: stop})
		_, _ = io.Copy(io.Discard, r)
	})
	guestRun(ctx, t, ublkRecorder(io.MultiWriter(&log, w), args...)).want(t, 0)
	return ublkCheck(t, &log)
}

func TestUblkFaultsAreCaught(t *testing.T) {
	for _, fault := range []string{"stale-read", "torn-write"} {
		t.Run(fault, func(t *testing.T) { ublkHunt(t, "--fault", fault, "--ops", "20000").want(t, exitViolation) })
	}
	for _, fault := range []string{"flush-ignored", "flush-early", "fua-ignored", "dirty-race", "map-before-data", "stale-replay"} {
		t.Run(fault, func(t *testing.T) {
			r := ublkHunt(t, "--fault", fault, "--crashes", "200", "--ops", "20000").want(t, exitViolation).report(t)
			t.Logf("%v after %d operations and %d crashes", r.rules(), r.Ops, r.figure(t, "crashes"))
		})
	}
}

// The kernel splits, merges and reorders what it is given. None of that is a fault.
func TestUblkRaisesNoFalseAlarm(t *testing.T) {
	for args, exercised := range map[string][]string{
		"--fault write-error --ops 1000":            {"unknown_writes"},
		"--workload mixed --ops 1500":               {"zeroes", "discards"},
		"--workload mixed --ops 1000 --sector 4096": {"zeroes"},
		"--crashes 5 --ops 1500":                    {"flushes", "fua_writes", "durable_writes_verified"},
	} {
		t.Run(args, func(t *testing.T) {
			r := ublkRecord(t, append(strings.Fields(args), "--seed", "1")...).want(t, exitPass).report(t)
			for _, name := range exercised {
				if r.figure(t, name) == 0 {
					t.Errorf("the run had no %s", name)
				}
			}
		})
	}
}

func TestUblkServerIsKilled(t *testing.T) {
	const server = "stampede-record --serve --target ublk --write-cache --size 64MiB --file /tmp/killed.img"
	args := []string{"--target", "/dev/ublkb0", "--overwrite", "--server"}
	r := ublkRecord(t, append(args, server, "--crashes", "3", "--ops", "800")...).want(t, exitPass).report(t)
	if crashes := r.figure(t, "crashes"); crashes != 3 {
		t.Errorf("the server was killed %d times, want 3", crashes)
	}
	ublkHunt(t, append(args, server+" --fault flush-ignored", "--crashes", "50", "--ops", "10000")...).want(t, exitViolation, `"rule":"not-durable"`)
	ublkWantCleanGuest(t)
}

func TestUblkGoBackendExample(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	const sizeBytes = 16 << 20
	var log bytes.Buffer
	ram := backend.NewRAM(sizeBytes)
	if err := recorder.Record(t.Context(), &log, recorder.Options{Backend: ram, SizeBytes: sizeBytes, Target: "ublk", Ops: 500}); err != nil {
		t.Fatal(err)
	}
	// Of the two ways to reach a backend, only ublk's has a limit of its own on write-zeroes.
	r := checker.CheckStream(t.Context(), "ram", &log, checker.Options{})
	if r.Verdict != checker.Pass || r.Header.Settings.MaxZeroBytes != 1<<30 {
		t.Errorf("want a pass through ublk, got %+v", r)
	}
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
