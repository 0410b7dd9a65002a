//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	crashTarget = "nbd+unix:///?socket=d.sock"
	// crashServer has a cache in memory over a file, so SIGKILL is a real loss.
	crashServer = "stampede-record --serve --target " + crashTarget + " --size 8MiB --write-cache --file d.img"
)

func crashRun(t *testing.T, dir string, args ...string) ran {
	t.Helper()
	return run(t, dir, "stampede", append([]string{"run", "-o", "run.arrows.zst", "--target", crashTarget, "--overwrite", "--ops", "1500"}, args...)...)
}

// crashWantGone waits for the end of every process whose id is a line of the file.
func crashWantGone(t *testing.T, path string, count int) {
	t.Helper()
	pids := strings.Fields(readFile(t, path))
	if len(pids) != count {
		t.Fatalf("%d processes were started, want %d", len(pids), count)
	}
	for _, pid := range pids {
		for deadline := time.Now().Add(10 * time.Second); ; time.Sleep(10 * time.Millisecond) {
			if stat, err := os.ReadFile("/proc/" + pid + "/stat"); err != nil || strings.Contains(string(stat), ") Z ") {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("a process was left behind: %s", stat)
			}
		}
	}
}

func TestCrashKillsAllThatTheServerStarted(t *testing.T) {
	dir := t.TempDir()
	r := crashRun(t, dir, "--json", "--crashes", "3", "--server", crashServer+" & echo $! >>pids; sleep 3600 & echo $! >>pids; wait").want(t, exitPass).report(t)
	if r.figure(t, "crashes") != 3 || r.figure(t, "durable_writes_verified") == 0 {
		t.Errorf("%+v", r.Evidence)
	}
	crashWantGone(t, filepath.Join(dir, "pids"), 8)
}

func TestCrashOfAServerThatIgnoresFlushes(t *testing.T) {
	crashRun(t, t.TempDir(), "--crashes", "3", "--server", crashServer+" --fault flush-ignored").want(t, exitViolation, "not-durable")
}

func TestCrashByTheUsersCommands(t *testing.T) {
	dir := t.TempDir()
	crashRun(t, dir, "--crashes", "2", "--server", "echo $$ >pid; echo start >>steps; exec "+crashServer,
		"--crash-cmd", "echo crash >>steps; kill -9 $(cat pid)", "--recover-cmd", "echo recover >>steps").want(t, exitPass)
	if got := strings.Join(strings.Fields(readFile(t, filepath.Join(dir, "steps"))), " "); got != "start crash recover start crash recover start" {
		t.Error(got)
	}
}

// The server is the test's here, as a storage array would be somebody else's.
func TestCrashWithoutAServerOfOurOwn(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	disk := filepath.Join(dir, "d.img")
	writeFile(t, disk, string(make([]byte, 4<<20)))
	args := []string{"run", "--target", disk, "--overwrite", "--ops", "1000", "--crashes", "2", "--crash-cmd", "true"}
	run(t, dir, "stampede", args...).want(t, exitInconclusive, "no crash was seen", "--during")
	run(t, dir, "stampede", append(args, "--recover-cmd", "truncate -s 0 d.img; truncate -s 4M d.img")...).want(t, exitViolation)
}

func TestCrashOfAServerThatDoesNotComeBack(t *testing.T) {
	t.Parallel()
	const firstStart = "if mkdir started 2>/dev/null; then exec " + crashServer + "; fi; echo the journal is corrupt >&2; "
	for second, want := range map[string]string{"exit 7": "exit status 7", "sleep 3600": "did not open within 3s"} {
		dir := t.TempDir()
		run(t, dir, "stampede-record", "-o", "run.arrows.zst", "--target", crashTarget, "--overwrite", "--ops", "500", "--crashes", "1",
			"--start-timeout", "3s", "--server", firstStart+second).want(t, recorderAborted, "did not come back", want, "the journal is corrupt")
		run(t, dir, "stampede", "check", "run.arrows.zst").want(t, exitInconclusive, "did not come back")
	}
}

func TestCrashSetUpErrors(t *testing.T) {
	crashRun(t, t.TempDir(), "--server", "echo no such pool; exit 1").want(t, exitInvalid, "never opened", "no such pool")
	crashRun(t, t.TempDir(), "--server", crashServer, "--crashes", "1", "--crash-cmd", "echo no switch; false").want(t, exitInconclusive, "the crash failed", "no switch")
}

func TestCrashOfAServerThatAPathDoesNotNeedIsNoPass(t *testing.T) {
	dir := t.TempDir()
	run(t, dir, "truncate", "-s", "8M", "disk.img").want(t, exitPass)
	args := []string{"run", "--target", "disk.img", "--overwrite", "--ops", "300", "--server"}
	run(t, dir, "stampede", append(args, "sleep 3600", "--crashes", "1")...).want(t, exitInconclusive, "still answers after SIGKILL")
	run(t, dir, "stampede", append(args, "exit 127")...).want(t, exitInvalid, "127")
}

// nbdkit waits for its clients after SIGTERM, and the command waits for nbdkit.
func TestCrashCommandThatStopsTheServerGracefully(t *testing.T) {
	dir := t.TempDir()
	sparseFile(t, dir, 8<<20)
	r := crashRun(t, dir, "--json", "--crashes", "2", "--start-timeout", "1m", "--server", "nbdkit -f -P pid -U d.sock file disk",
		"--crash-cmd", "pid=$(cat pid); kill $pid; while kill -0 $pid 2>/dev/null; do sleep 0.01; done").want(t, exitPass).report(t)
	if r.figure(t, "crashes") != 2 {
		t.Errorf("%+v", r.Evidence)
	}
}

// A target that stays switched off is the worst that a closed terminal could leave.
func TestHangUpDuringACrashStillRecovers(t *testing.T) {
	dir := t.TempDir()
	cmd := command(t, dir, "stampede", "run", "--target", sparseFile(t, dir, 8<<20), "--overwrite", "--duration", "1h", "--crashes", "100000",
		"--crash-cmd", "touch off; until test -e hung-up; do sleep 0.01; done", "--recover-cmd", "rm off")
	wait := start(t, cmd)
	awaitFile(t, filepath.Join(dir, "off"))
	if err := cmd.Process.Signal(syscall.SIGHUP); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(dir, "hung-up"), "")
	ended := wait()
	if _, err := os.Stat(filepath.Join(dir, "off")); err == nil || ended.Exit < 0 || strings.Contains(ended.Stdout, "run longer") {
		t.Errorf("the target is still off, or the advice is wrong:\n%s", ended)
	}
}

func TestCrashThatNobodyAskedFor(t *testing.T) {
	pidFile := filepath.Join(t.TempDir(), "pid")
	args := []string{"--target", crashTarget, "--overwrite", "--duration", "1h", "--server", "echo $$ >" + pidFile + "; exec " + crashServer}
	r := recorderStart(t, args...)
	pid, _ := strconv.Atoi(strings.TrimSpace(readFile(t, pidFile)))
	if server, err := os.FindProcess(pid); err != nil || pid <= 0 || server.Kill() != nil {
		t.Fatal("cannot kill the server", pid, err)
	}
	r.wait().want(t, recorderAborted, "the run ended early")
	stampede(t, "check", r.log).want(t, exitInconclusive)

	// Nor does a server outlive a recorder that is killed.
	recorderStart(t, args...).signal(t, os.Kill)
	crashWantGone(t, pidFile, 1)
}
