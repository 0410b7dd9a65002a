//go:build integration

package integration

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// series repeats a run as often as -series.runs says.
func series(t *testing.T, one func(t *testing.T, dir string)) {
	t.Helper()
	for i := range *seriesRuns {
		t.Run(fmt.Sprint(i), func(t *testing.T) { one(t, socketDir(t)) })
	}
}

func TestTwoAgentsShareADiskOverSSH(t *testing.T) {
	ssh := fleetSSHD(t, t.TempDir())
	series(t, func(t *testing.T, dir string) {
		disk := sparseFile(t, dir, 256<<20)
		// Without root, the guest's tests cover loop devices.
		if control, err := os.Open("/dev/loop-control"); err == nil {
			defer control.Close()
			disk = loopDevice(t, control, disk)
		}
		runWith(t, dir, []string{"--target", disk, "--overwrite", "--via", ssh + " host1", "--via", ssh + " host2", "--ops", seriesOps}).
			want(t, exitPass, `"paths":["`+disk+` via ssh ...","`+disk+` via ssh ..."]`)
	})
}

// twoServers serves one file twice, and gives the flags that reach it through both.
func twoServers(t *testing.T, dir, filter string) []string {
	t.Helper()
	server := fmt.Sprintf("nbdkit -f -U $s %s file %s", filter, sparseFile(t, dir, 256<<20))
	return []string{
		"--target", "nbd+unix:///?socket=a", "--also", "nbd+unix:///?socket=b", "--overwrite", "--skip", "extents",
		"--server", "for s in a b; do " + server + " & done; wait",
	}
}

func TestPathsWithPrivateCachesAreCaught(t *testing.T) {
	series(t, func(t *testing.T, dir string) {
		flags := twoServers(t, dir, "--filter=cache")
		run(t, dir, "stampede", slices.Concat([]string{"run", "-o", "run.arrows.zst"}, flags)...).want(t, exitViolation, "path 1", "path 2")
	})
	dir := socketDir(t)
	flags := twoServers(t, dir, "--filter=cache")
	runWith(t, dir, flags, "-o", "run.arrows.zst").want(t, exitViolation)
	run(t, dir, "stampede", slices.Concat([]string{"reduce", "run.arrows.zst", "-o", "small.jsonl", "--program", "race.c", "--repeat", "2"}, flags)...).
		want(t, exitPass, "Wrote small.jsonl", "Wrote race.c")
	run(t, dir, "stampede", slices.Concat([]string{"replay", "small.jsonl"}, flags)...).want(t, exitViolation)
}

func TestPathsWithoutCachesPass(t *testing.T) {
	series(t, func(t *testing.T, dir string) {
		runWith(t, dir, twoServers(t, dir, ""), "--ops", seriesOps, "--crashes", "1").want(t, exitPass)
	})
}

func TestAPathToAnotherVolumeStaysUnwritten(t *testing.T) {
	dir := t.TempDir()
	other := sparseFile(t, t.TempDir(), 8<<20)
	runWith(t, dir, []string{"--target", sparseFile(t, dir, 8<<20), "--also", other, "--via", "env", "--overwrite"}).want(t, exitInvalid, "another volume")
	if content := readFile(t, other); strings.Trim(content, "\x00") != "" {
		t.Error("the other volume was written")
	}
}

func TestAMapThatHidesDataIsCaught(t *testing.T) {
	series(t, func(t *testing.T, dir string) {
		flags := nbdkitFlags(dir, "--filter=cache file "+sparseFile(t, dir, 256<<20))
		runWith(t, dir, flags, "--duration", "4s").want(t, exitViolation, "the allocation map told")
	})
}

func TestAgentsThatCannotStartAreExplained(t *testing.T) {
	dir := t.TempDir()
	disk := sparseFile(t, dir, 8<<20)
	for want, via := range map[string]string{
		"login script":             "echo Welcome;",
		"install stampede-record":  "env PATH=/nowhere",
		"install the same version": "echo stampede-agent 0 v0.0.1 linux; true",
		"No route to host":         "echo No route to host >&2; false",
	} {
		runWith(t, dir, []string{"--target", disk, "--overwrite", "--via", via}).want(t, exitInvalid, want)
	}
}

func TestGuardsHoldOnTheAgentsSide(t *testing.T) {
	dir := socketDir(t)
	disk := sparseFile(t, dir, 8<<20)
	viaAgent := []string{"--overwrite", "--via", "env"}
	runWith(t, dir, viaAgent, "--target", disk, "--base", disk).want(t, exitInvalid, "give --base a copy")
	runWith(t, dir, viaAgent, "--target", "log.arrows.zst", "-o", "log.arrows.zst").want(t, exitInvalid, "holds the log")
	start(t, command(t, dir, "qemu-nbd", "-t", "-f", "raw", "-k", nbdSocket(dir), disk))
	awaitFile(t, nbdSocket(dir))
	runWith(t, dir, viaAgent, "--target", disk).want(t, exitInvalid, "busy")
	runWith(t, dir, viaAgent, "--target", nbdURI(dir), "--server", "sleep 60").want(t, exitInvalid, "already served")
	if content := readFile(t, disk); strings.Trim(content, "\x00") != "" {
		t.Error("the disk was written")
	}
}

func TestALostLinkIsNeitherAnAlarmNorAPass(t *testing.T) {
	t.Parallel()
	// The link is a process of its own, in front of the agent.
	const via = `sh -c 'echo $$ >link; exec cat' | sh -c 'echo $$ >agent; exec "$@"' sh`
	for name, c := range map[string]struct {
		process string
		signal  syscall.Signal
	}{"cut": {"link", syscall.SIGKILL}, "stalled": {"link", syscall.SIGSTOP}, "agent killed": {"agent", syscall.SIGKILL}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			wait := start(t, command(t, dir, "stampede", "run", "--json", "--target", sparseFile(t, dir, 64<<20), "--overwrite",
				"--via", "env", "--via", via, "--duration", "1h", "--io-timeout", "5s", "-o", "run.arrows.zst"))
			awaitLoad(t, filepath.Join(dir, "run.arrows.zst"))
			pid := func(process string) int {
				n, err := strconv.Atoi(strings.TrimSpace(readFile(t, filepath.Join(dir, process))))
				if err != nil {
					t.Fatal(err)
				}
				return n
			}
			if err := syscall.Kill(pid(c.process), c.signal); err != nil {
				t.Fatal(err)
			}
			wait().want(t, exitInconclusive, "ended early")
			for _, process := range []string{"link", "agent"} {
				if syscall.Kill(pid(process), 0) == nil {
					t.Errorf("the %s is left", process)
				}
			}
		})
	}
}

// awaitLoad waits until a log holds much more than its header.
func awaitLoad(t *testing.T, log string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if content, _ := os.ReadFile(log); len(bytes.TrimSpace(content)) > 16<<10 {
			return
		}
	}
	t.Fatalf("%s did not grow", log)
}

func vhostUserFlags(format, queues string) []string {
	return []string{"--target", "vhost-user:v.sock", "--accel", "tcg", "--overwrite", "--server", "qemu-storage-daemon " +
		"--blockdev " + format + ",node-name=disk,discard=unmap,file.driver=file,file.filename=disk " +
		"--export vhost-user-blk,id=disk,node-name=disk,addr.type=unix,addr.path=v.sock,writable=on,num-queues=" + queues}
}

func TestVhostUserPassesAcrossAKillAndACommand(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	sparseFile(t, dir, 64<<20)
	r := runWith(t, dir, vhostUserFlags("raw", "1"), "--ops", "2000", "--crashes", "1", "--during", "test -S v.sock").want(t, exitPass).report(t)
	if r.figure(t, "crashes") != 1 {
		t.Errorf("%+v", r.Evidence)
	}
	run(t, dir, "stampede-record", "-o", "log.arrows.zst", "--target", "vhost-user:v.sock", "--overwrite").want(t, exitInvalid, "use `stampede run`")
}

func TestVhostUserFindsTheQcow2Bug(t *testing.T) {
	dir := socketDir(t)
	run(t, dir, "qemu-img", "create", "-f", "qcow2", "disk", "1G").want(t, 0)
	runWith(t, dir, vhostUserFlags("qcow2", "4"), "--ops", "100000").want(t, exitViolation)
}
