//go:build integration

package integration

import (
	"bytes"
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/examples/backend"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// recorderAborted is the exit code of a run that ended early.
const recorderAborted = 3

// recorderRunning is a recorder that has logged some hundreds of operations.
type recorderRunning struct {
	log  string
	cmd  *exec.Cmd
	wait func() ran
}

func recorderStart(t *testing.T, args ...string) recorderRunning {
	t.Helper()
	dir := t.TempDir()
	r := recorderRunning{log: filepath.Join(dir, "run.arrows.zst")}
	r.cmd = command(t, dir, "stampede-record", append([]string{"-o", r.log}, args...)...)
	r.wait = start(t, r.cmd)
	for deadline := time.Now().Add(time.Minute); !recorderHasRead(r.log); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("nothing was logged:\n%s", r.signal(t, os.Kill))
		}
	}
	return r
}

func recorderHasRead(path string) bool {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return false
	}
	defer log.Close()
	for {
		events, err := log.Next()
		if err != nil || slices.ContainsFunc(events, func(e formats.Event) bool {
			return len(e.Seen) > 0 && e.Seen[0].Content == formats.Stamped && e.Seen[0].Value > 200
		}) {
			return err == nil
		}
	}
}

func (r recorderRunning) signal(t *testing.T, s os.Signal) ran {
	t.Helper()
	if err := r.cmd.Process.Signal(s); err != nil {
		t.Error(err)
	}
	return r.wait()
}

func TestRecorderIsStaticAndExplainsItself(t *testing.T) {
	program, err := elf.Open(filepath.Join(binDir, "stampede-record"))
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	if program.Section(".interp") != nil {
		t.Error("it needs a dynamic linker")
	}
	dir := t.TempDir()
	run(t, dir, "stampede-record", "--version").want(t, 0, "stampede-record ", "log format 2")
	run(t, dir, "stampede-record", "--help").want(t, 0, "Examples:", "--overwrite")
	run(t, dir, "stampede-record").want(t, exitInvalid, "name the log with -o")
	run(t, dir, "stampede-record", "--fault", "list").want(t, 0, "lost-write")
}

func TestRecorderNeverOverwritesALog(t *testing.T) {
	dir := t.TempDir()
	log := filepath.Join(dir, "run.arrows.zst")
	cmd := command(t, dir, "stampede-record", "-o", log, "--target", "mem")
	cmd.Env = append(os.Environ(), "UBLK_LINZ_OPS=1000", "UBLK_LINZ_WORKERS=3")
	if r := start(t, cmd)().want(t, 0); r.Stdout+r.Stderr != "" {
		t.Errorf("it is not quiet without a terminal:\n%s", r)
	}
	run(t, dir, "stampede-record", "-o", log, "--target", "mem").want(t, exitInvalid, "never overwritten")
	stampede(t, "check", "--json", log).want(t, exitPass, `"ops":1064`, `"workers":3`)
}

func TestRecorderAfterASignal(t *testing.T) {
	for s, verdict := range map[syscall.Signal]int{syscall.SIGINT: exitPass, syscall.SIGTERM: exitInconclusive, syscall.SIGKILL: exitInconclusive} {
		r := recorderStart(t, "--target", "mem", "--duration", "1h")
		if ended := r.signal(t, s); s != syscall.SIGKILL {
			ended.want(t, 0)
		}
		stampede(t, "check", r.log).want(t, verdict)
	}
	r := recorderStart(t, "--target", "mem", "--duration", "1h", "--fault", "lost-write:rate=2")
	r.signal(t, syscall.SIGKILL)
	stampede(t, "check", r.log).want(t, exitViolation)
}

func TestRecorderWritesToAPipe(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "sh", "-c", "stampede-record -o - --target mem --ops 4000 | stampede check -").want(t, exitPass)
	run(t, dir, "sh", "-c", "stampede-record -o - --target mem --ops 4000 --fault lost-write | stampede check -").want(t, exitViolation)
	run(t, dir, "sh", "-c", "stampede-record -o - --target mem --duration 1h | head -c 10000 >cut.arrows.zst").want(t, 0, "cannot write the log")
}

func TestRecorderNamesAHungRequest(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	run(t, dir, "stampede-record", "-o", "hung.arrows.zst", "--target", crashTarget, "--overwrite", "--workload", "basic", "--io-timeout", "300ms",
		"--server", "nbdkit -f -U d.sock --filter=delay memory 1M delay-write=3600").
		want(t, recorderAborted, "write of 4096 bytes at offset", "got no answer in 300ms")
	run(t, dir, "stampede", "check", "hung.arrows.zst").want(t, exitInconclusive, "got no answer")
}

func TestStoppingARunWhoseTargetHangsIsNoPass(t *testing.T) {
	t.Parallel()
	hung := filepath.Join(t.TempDir(), "hung")
	r := recorderRunning{log: hung + ".arrows.zst"}
	r.cmd = command(t, t.TempDir(), "stampede-record", "-o", r.log, "--target", crashTarget, "--overwrite", "--workload", "basic", "--duration", "1h",
		"--io-timeout", "1h", "--server", evalServer("pwrite='touch "+hung+"; exec sleep 3600'"))
	r.wait = start(t, r.cmd)
	awaitFile(t, hung)
	r.signal(t, syscall.SIGTERM).want(t, recorderAborted, "unanswered")
	stampede(t, "check", r.log).want(t, exitInconclusive, "unanswered")
}

func TestRecorderSaysHowATargetChangedInACrash(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "stampede", "run", "--target", sparseFile(t, dir, 4<<20), "--overwrite", "--ops", "300", "--crashes", "1",
		"--crash-cmd", "true", "--recover-cmd", "truncate -s 8M disk").want(t, exitInconclusive, "its size changed from 4194304 to 8388608 bytes")
}

func TestRecorderPutsABackendBehindUblk(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	const sizeBytes = 4 << 20
	var log bytes.Buffer
	if err := recorder.Record(t.Context(), &log, recorder.Options{Target: "ublk", Backend: backend.NewRAM(sizeBytes), SizeBytes: sizeBytes, Ops: 500}); err != nil {
		t.Fatal(err)
	}
	if r := checker.CheckStream(t.Context(), "ram", &log, checker.Options{}); r.Verdict != checker.Pass || r.Header.Settings.MaxZeroBytes == 0 {
		t.Errorf("%+v", r)
	}
	ublkWantNoDevice(t)
}

func TestRecorderWithoutRootNamesTheGuest(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	cmd := command(t, "/", "stampede-record", "-o", "-")
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if r := start(t, cmd)().want(t, exitInvalid, "needs root", "--vm"); strings.Contains(r.Stderr, "driver is missing") {
		t.Errorf("the driver is there:\n%s", r)
	}
}
