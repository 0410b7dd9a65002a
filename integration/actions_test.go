//go:build integration

package integration

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const lifeSizeBytes = 64 << 20

// storageDaemonFlags serve a new raw image, and return the command for a job on it.
func storageDaemonFlags(t *testing.T, dir, job string) (flags []string, command string) {
	t.Helper()
	return nbdFlags(dir, "qemu-storage-daemon --blockdev raw,node-name=disk,discard=unmap,file.driver=file,file.filename="+sparseFile(t, dir, lifeSizeBytes)+
			" --nbd-server addr.type=unix,addr.path="+nbdSocket(dir)+" --export nbd,id=e,node-name=disk,name=,writable=on"+
			" --chardev socket,id=qmp,path=qmp.sock,server=on,wait=off --monitor chardev=qmp"),
		fmt.Sprintf("python3 '%s' qmp.sock %s", filepath.Join(repoDir, "plans/qemu/qemu-job.py"), job)
}

// randomImage makes a raw image of which no two blocks are alike.
func randomImage(t *testing.T, path string, sizeBytes int) {
	t.Helper()
	image := make([]byte, sizeBytes)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(image)
	writeFile(t, path, string(image))
}

func overlayFlags(t *testing.T, dir string) []string {
	t.Helper()
	randomImage(t, filepath.Join(dir, "base.img"), lifeSizeBytes)
	run(t, dir, "qemu-img", "create", "-q", "-f", "qcow2", "-F", "raw", "-b", "base.img", "overlay.qcow2").want(t, 0)
	return append(nbdFlags(dir, "qemu-nbd --persistent --shared 0 --socket "+nbdSocket(dir)+" overlay.qcow2"), "--skip", "zero,discard")
}

// -series.runs=40 gives each 20 runs.
func TestNoFalseAlarmInAVolumesLife(t *testing.T) {
	for name, prepare := range map[string]func(t *testing.T, dir string) []string{
		"mirror": func(t *testing.T, dir string) []string {
			flags, job := storageDaemonFlags(t, dir, "mirror")
			return append(flags, "--during", job)
		},
		"commit": func(t *testing.T, dir string) []string {
			flags, job := storageDaemonFlags(t, dir, "commit")
			return append(flags, "--during", job, "--skip", "zero,discard")
		},
		"backup": func(t *testing.T, dir string) []string {
			flags, job := storageDaemonFlags(t, dir, "backup")
			return append(flags, "--snapshot-cmd", job, "--snapshots", "2", "--snapshot-holds", "acknowledged")
		},
		"overlay": func(t *testing.T, dir string) []string { return append(overlayFlags(t, dir), "--base", "base.img") },
		"restarts": func(t *testing.T, dir string) []string {
			return append(nbdkitFlags(dir, "file "+sparseFile(t, dir, lifeSizeBytes)), "--restarts", "3", "--crashes", "1", "--base", "zeros")
		},
	} {
		for i := range max(*seriesRuns/2, 1) {
			t.Run(fmt.Sprint(name, "/", i), func(t *testing.T) {
				dir := socketDir(t)
				wantPassOrKeep(t, dir, prepare(t, dir))
			})
		}
	}
}

func wantRule(t *testing.T, r ran, anyOf ...string) {
	t.Helper()
	if rules := r.want(t, exitViolation).report(t).rules(); !slices.ContainsFunc(rules, func(rule string) bool { return slices.Contains(anyOf, rule) }) {
		t.Errorf("want one of %q, got %q", anyOf, rules)
	}
}

func TestACopyOfABusyImageIsNoSnapshot(t *testing.T) {
	dir := socketDir(t)
	randomImage(t, filepath.Join(dir, "disk"), lifeSizeBytes)
	// A run stops at its first violation, so only a miss takes this long.
	wantRule(t, runWith(t, dir, nbdkitFlags(dir, "file disk"), "--duration", "10s", "--snapshots", "20",
		"--snapshot-cmd", "cp --reflink=never disk copy$STAMPEDE_SNAPSHOT && echo copy$STAMPEDE_SNAPSHOT"), "snapshot-torn", "snapshot-lost")
}

func TestMemoryDoesNotSurviveARestart(t *testing.T) {
	dir := socketDir(t)
	wantRule(t, runWith(t, dir, nbdkitFlags(dir, "memory 64M"), "--ops", "2000", "--restarts", "1"), "lost", "stale")
}

func TestAnOverlayOnAnotherBaseIsCaught(t *testing.T) {
	dir := socketDir(t)
	flags := overlayFlags(t, dir)
	writeFile(t, filepath.Join(dir, "other.img"), readFile(t, filepath.Join(dir, "base.img"))[64<<10:])
	wantRule(t, runWith(t, dir, flags, "--ops", "2000", "--base", "other.img"), "wrong-base")
}

func TestCommandsTakeTurnsAndMayReplaceOrGrowTheTarget(t *testing.T) {
	dir := socketDir(t)
	sparseFile(t, dir, 8<<20)
	runWith(t, dir, nbdkitFlags(dir, "-P pid file disk"), "--ops", "1000", "--during", "echo grow $STAMPEDE_TURN >>steps; truncate -s +1M disk",
		"--during", "echo stop $STAMPEDE_TURN >>steps; pid=$(cat pid); kill -9 $pid; while kill -0 $pid 2>/dev/null; do sleep 0.01; done").want(t, exitPass)
	if steps := readFile(t, filepath.Join(dir, "steps")); !strings.HasPrefix(steps, "grow 1\nstop 1\n") {
		t.Error(steps)
	}
}

func TestActionsThatGoWrongAreNoPass(t *testing.T) {
	for name, c := range map[string]struct {
		args []string
		exit int
		text string
	}{
		"command fails":       {[]string{"--during", "echo no such pool; false"}, exitInconclusive, "no such pool"},
		"command hangs":       {[]string{"--during", "sleep 3600", "--start-timeout", "1s"}, exitInconclusive, "did not end within 1s"},
		"no address":          {[]string{"--snapshot-cmd", "true"}, exitInconclusive, "printed nothing"},
		"no snapshot":         {[]string{"--snapshot-cmd", "echo missing.img", "--snapshots", "1"}, exitInconclusive, "snapshot 1 cannot be read"},
		"short snapshot":      {[]string{"--snapshot-cmd", "truncate -s 1M short; echo short", "--snapshots", "1"}, exitInconclusive, "it has 1048576 bytes"},
		"the target itself":   {[]string{"--snapshot-cmd", "echo ./disk"}, exitInvalid, "the target itself"},
		"an earlier snapshot": {[]string{"--snapshot-cmd", "truncate -s 8M copy; echo copy", "--skip", "flush,fua", "--base", "zeros"}, exitInvalid, "which is snapshot 1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			runWith(t, dir, []string{"--target", sparseFile(t, dir, 8<<20), "--overwrite", "--ops", "600"}, c.args...).want(t, c.exit, c.text)
		})
	}
}

func TestAServerThatIgnoresSIGTERMIsNoPass(t *testing.T) {
	t.Parallel()
	dir := socketDir(t)
	sparseFile(t, dir, 8<<20)
	runWith(t, dir, nbdFlags(dir, "nbdkit -f -U "+nbdSocket(dir)+" file disk & trap '' TERM; exec sleep 3600"),
		"--ops", "600", "--restarts", "1", "--start-timeout", "2s").want(t, exitInconclusive, "had not exited 2s after SIGTERM")
}
