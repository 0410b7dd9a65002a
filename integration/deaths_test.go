//go:build integration

package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// evalServer is nbdkit on a new file, with some of its methods replaced by shell code.
func evalServer(methods string) string {
	return `ulimit -c 0; truncate -s 1M img; exec nbdkit -f -U d.sock eval thread_model='echo parallel' get_size='echo 1M' ` +
		`pread='dd if=img skip=$4 count=$3 iflag=skip_bytes,count_bytes status=none' ` + methods
}

const evalWrite = `dd of=img seek=$4 oflag=seek_bytes conv=notrunc bs=1M status=none`

// titles returns that of the result, and those of its findings.
func (r ran) titles(t *testing.T) string {
	t.Helper()
	var result struct {
		Title    string
		Findings []struct{ Rule, Title string }
	}
	if err := json.Unmarshal([]byte(r.Stdout), &result); err != nil {
		t.Fatal(err, r)
	}
	for _, f := range result.Findings {
		result.Title += "[" + f.Rule + ": " + f.Title + "]"
	}
	return result.Title
}

func TestADeathUnderLoadIsAFindingInEveryReport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, "serve"), evalServer(`pwrite="echo '<b> login with $1' >/proc/\$PPID/fd/2; kill -SEGV \$PPID"`))
	target := []string{"--target", crashTarget, "--overwrite", "--server", "sh serve hunter2-pw"}
	r := runWith(t, dir, target, "--workload", "basic", "-o", "run.arrows.zst", "--keep", "kept", "--html", "pages", "--junit", "junit.xml").want(t, exitViolation)
	if got := r.titles(t); got != "[server-died: SIGSEGV]" {
		t.Error(got)
	}
	pages, _ := filepath.Glob(filepath.Join(dir, "pages", "*.html"))
	kept, _ := filepath.Glob(filepath.Join(dir, "kept", "server-died-*.arrows.zst"))
	if len(pages) == 0 || len(kept) != 1 {
		t.Fatal(pages, kept)
	}
	for form, text := range map[string]string{
		"JSON": r.Stdout, "page": readFile(t, pages[len(pages)-1]), "JUnit": readFile(t, filepath.Join(dir, "junit.xml")),
		"terminal": strings.ReplaceAll(stampede(t, "check", kept[0]).want(t, exitViolation).Stdout, "<b>", ""),
	} {
		if !strings.Contains(text, "login with ***") || strings.Contains(text, "hunter2") || strings.Contains(text, "<b> login") {
			t.Errorf("the %s lacks the masked output:\n%s", form, text)
		}
	}
	run(t, dir, "stampede", append([]string{"replay", kept[0]}, target...)...).want(t, exitViolation, "server-died")
}

func TestEveryEndOfAServerIsAccountedFor(t *testing.T) {
	const dies = `sh -c 'ulimit -c 0; kill -SEGV $$'`
	wrapped := func(onTerm string) string {
		return `trap "kill \$pid; wait; ` + strings.ReplaceAll(onTerm, "$", `\$`) + `" TERM; ` + crashServer + ` & pid=$!; wait`
	}
	for name, c := range map[string]struct {
		args   []string
		exit   int
		titles string
		text   string
	}{
		"asked for": {[]string{"--server", "exec " + crashServer, "--crashes", "2", "--restarts", "1"}, exitPass, "",
			"the server ended 2 times in a crash (signal: killed) and 2 times on SIGTERM (exit status 0)"},
		"at a restart": {[]string{"--server", wrapped("exec " + dies), "--restarts", "2"}, exitViolation, "[server-died: SIGSEGV]", ""},
		"at the end":   {[]string{"--server", wrapped("exec " + dies)}, exitViolation, "[server-died: SIGSEGV]", ""},
		"of a helper":  {[]string{"--server", dies + "; exec " + crashServer}, exitViolation, "[server-died: SIGSEGV]", "Segmentation fault"},
		"by the crash command": {[]string{"--server", "ulimit -c 0; echo $$ >pid; exec " + crashServer, "--crashes", "1", "--crash-cmd", "kill -ABRT $(cat pid)"},
			exitPass, "", "once in a crash"},
		"by an exit": {[]string{"--server", "uname; echo $$ >pid; trap 'kill -9 $!; exit 7' USR1; " + crashServer + " & wait", "--during", "kill -USR1 $(cat pid)"},
			exitInconclusive, "the server ended with exit status 7", `"output":["Linux"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			r := crashRun(t, dir, append(c.args, "--json", "--keep", "kept")...).want(t, c.exit, c.text)
			if kept, _ := filepath.Glob(filepath.Join(dir, "kept", "*.zst")); r.titles(t) != c.titles || (len(kept) == 0) != (c.exit == exitPass) {
				t.Errorf("want the titles %q; kept %q:\n%s", c.titles, kept, r)
			}
		})
	}
}

func TestARequestThatOthersOvertakeIsLost(t *testing.T) {
	t.Parallel()
	// The server is killed at the end, since it would wait for the request.
	server := `trap 'kill -9 0' TERM; (` + evalServer(`pwrite='mkdir lost 2>/dev/null && exec sleep 3600; `+evalWrite+`'`) + `) & wait`
	r := crashRun(t, t.TempDir(), "--json", "--workload", "basic", "--workers", "2", "--io-timeout", "2s", "--server", server).want(t, exitViolation)
	if got := r.titles(t); got != "[request-lost: a write was never answered]" {
		t.Error(got)
	}
}

// qemu-nbd hangs up on a client whose read has failed.
func TestAServerThatDropsItsClientsOnAnErrorHasNotCrashed(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	server := "mkdir -p data; truncate -s 8M data/d; exec qemu-nbd -t -e 0 -f raw -k " + nbdSocket(dir) + " data/d"
	if err := os.Mkdir(filepath.Join(dir, "data"), 0o700); err != nil {
		t.Fatal(err)
	}
	r := runWith(t, dir, nbdFlags(dir, server), "--storage", "data", "--storage-faults", "errors", "--ops", "3000").want(t, exitPass)
	if r.report(t).figure(t, "reopens") == 0 || strings.Contains(r.Stdout, `"name":"crashes"`) {
		t.Error(r)
	}
}

func TestWhatACommandLeavesIsEndedOrNamed(t *testing.T) {
	t.Parallel()
	const leaves = "test -e pid || { sleep 778 & echo $! >pid; }"
	dir := t.TempDir()
	crashRun(t, dir, "--server", crashServer, "--during", leaves).want(t, exitPass)
	crashWantGone(t, filepath.Join(dir, "pid"), 1)

	dir = t.TempDir()
	r := run(t, dir, "stampede", "run", "--target", sparseFile(t, dir, 8<<20), "--overwrite", "--ops", "1500", "--during", leaves)
	pid := strings.TrimSpace(readFile(t, filepath.Join(dir, "pid")))
	run(t, dir, "sh", "-c", "kill "+pid).want(t, 0)
	r.want(t, exitPass, "left these processes running", "("+pid+")")
}

func TestAServersDeadMountIsTakenAway(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sparseFile(t, dir, 8<<20)
	writeFile(t, filepath.Join(dir, "export"), "")
	t.Cleanup(func() { _ = syscall.Unmount(filepath.Join(dir, "export"), syscall.MNT_DETACH) })
	// The export is not the target, so only its server minds that it is dead.
	crashRun(t, dir, "--crashes", "2", "--server", "qemu-storage-daemon --daemonize --blockdev file,node-name=d,filename=disk "+
		"--export fuse,id=e,node-name=d,mountpoint=export,allow-other=off && exec "+crashServer).want(t, exitPass)
	if mounts := readFile(t, "/proc/self/mounts"); strings.Contains(mounts, dir) {
		t.Error(mounts)
	}
}

// The kernel lets a process that waits for a FUSE server's reply die only once that has come.
func TestAKilledRecorderThatItsServerHoldsUpTakesItAlong(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	writeFile(t, filepath.Join(dir, "export"), "")
	t.Cleanup(func() { _ = syscall.Unmount(filepath.Join(dir, "export"), syscall.MNT_DETACH) })
	const server = `nbdkit -U s --filter=log --filter=delay memory 64M wdelay=3600 logscript='[ "$act" != Write ] || touch '$PWD/writing &&
		exec qemu-storage-daemon --blockdev nbd,node-name=d,server.type=unix,server.path=s --export fuse,id=e,node-name=d,mountpoint=export,allow-other=off,writable=on`
	cmd := command(t, dir, "stampede-record", "-o", "log.arrows.zst", "--overwrite", "--target", "disk", "--server",
		"(until [ -s export ]; do sleep 0.05; done; ln -s export disk) & "+server)
	wait := start(t, cmd)
	awaitFile(t, filepath.Join(dir, "writing"))
	if err := cmd.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	if r := wait(); r.Exit != -1 {
		t.Error(r)
	}
}

func TestASlowAgentDoesNotHideAnOlderServer(t *testing.T) {
	t.Parallel()
	disk, _ := safetyDisk(t, 1<<20)
	before, dir := readFile(t, disk), standingServer(t, disk).Dir
	writeFile(t, filepath.Join(dir, "slow"), `"$@" | python3 -c '
import os, time
while data := os.read(0, 1 << 20):
    time.sleep(1.2)
    os.write(1, data)'`)
	run(t, dir, "stampede", "run", "--target", crashTarget, "--overwrite", "--ops", "5", "--via", "sh slow", "--server", "sleep 3600").want(t, exitInvalid, "already served")
	if readFile(t, disk) != before {
		t.Error("the older server's disk was written")
	}
}

// PostgreSQL outlives the backend, and recovers by itself.
func TestTheDeathOfASQLBackendIsAFinding(t *testing.T) {
	t.Parallel()
	c := makeSQLCluster(t, "init")
	r := c.run(t, "--json", "--duration", "1m", "--server", "ulimit -c 0; "+c.line("serve"),
		"--during", "kill -SEGV $("+c.psql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")+"); sleep 1")
	if got := r.want(t, exitViolation, "terminated by signal 11").titles(t); got != "[server-died: SIGSEGV]" {
		t.Error(got)
	}
}
