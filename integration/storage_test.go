//go:build integration

package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	storageTarget    = "nbd+unix:///?socket=s"
	allStorageFaults = "power,names,delay,errors,full"
	nobody           = 65534
)

// storageDir holds the folder data, with an image in it.
func storageDir(t *testing.T) string {
	t.Helper()
	dir := socketDir(t)
	run(t, dir, "sh", "-c", "mkdir data && truncate -s 256M data/d.img && echo untouched >data/other").want(t, 0)
	return dir
}

func storageArgs(server string, more ...string) []string {
	return append([]string{"run", "--overwrite", "--target", storageTarget, "--server", server, "--storage", "data", "-o", "run.arrows.zst"}, more...)
}

func isMounted(t *testing.T, dir string) bool {
	t.Helper()
	return strings.Contains(readFile(t, "/proc/self/mounts"), dir+"/data ")
}

// buildTestServer returns its command, which lacks only the variant.
func buildTestServer(t *testing.T) string {
	t.Helper()
	program := filepath.Join(t.TempDir(), "testserver")
	run(t, repoDir, "go", "build", "-o", program, "./recorder/internal/storage/testserver").want(t, 0)
	return fmt.Sprintf("%s '%s' data ", program, storageTarget)
}

func TestEveryWayToSyncPasses(t *testing.T) {
	t.Parallel()
	testServer, ours := buildTestServer(t), fmt.Sprintf("stampede-record --serve --target '%s' --size 64MiB --file data/new.img", storageTarget)
	for server, faults := range map[string]string{
		testServer + "syncfs": "power,names", testServer + "o-sync": "power", testServer + "sticky-error": "writeback",
		ours: "power,names", ours + " --write-cache": "writeback,names",
	} {
		run(t, storageDir(t), "stampede", storageArgs(server, "--storage-faults", faults, "--crashes", "3", "--ops", "1000")...).want(t, exitPass)
	}
}

func TestAnImageThatAnotherServerHoldsIsLeftAlone(t *testing.T) {
	dir := storageDir(t)
	other := command(t, dir, "qemu-nbd", "-t", "-k", dir+"/other", "-f", "raw", "data/d.img")
	wait := start(t, other)
	run(t, dir, "sh", "-c", "until qemu-io -f raw -c 'write -P 7 0 1M' 'nbd+unix:///?socket=other'; do sleep 0.05; done").want(t, 0)
	run(t, dir, "stampede", storageArgs(`qemu-nbd -t -k "$PWD/s" -f raw data/d.img`, "--ops", "500")...).want(t, exitInvalid, `"d.img" is busy`)
	run(t, dir, "qemu-io", "-f", "raw", "-c", "read -P 7 0 1M", "nbd+unix:///?socket=other").want(t, 0)
	if err := other.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	wait()
}

func TestPowerCutsCatchServersThatDoNotSync(t *testing.T) {
	testServer := buildTestServer(t)
	faults := map[string]string{
		"nbdkit -f -U s --filter=fua file data/d.img fuamode=discard": "power,delay",
		`qemu-nbd -t -k "$PWD/s" -f raw --cache=unsafe data/d.img`:    "power,delay",
	}
	for _, variant := range []string{"sync-file-range", "map-first", "skip-sync", "commit-record"} {
		faults[testServer+variant] = "power,delay"
	}
	for _, variant := range []string{"swallow-write-eio", "short-write", "unsynced-rename"} {
		faults[testServer+variant] = allStorageFaults
	}
	faults[testServer+"retry-sync"] = "writeback"
	for server, faults := range faults {
		dir := storageDir(t)
		r := run(t, dir, "stampede", storageArgs(server, "--storage-faults", faults, "--crashes", "50", "--duration", "20s")...).want(t, exitViolation)
		if strings.HasPrefix(server, "nbdkit") {
			r.want(t, exitViolation, "d.img", "never synced")
		}
		if faults == "writeback" {
			r.want(t, exitViolation, "a sync had failed before the cut")
		}
		if isMounted(t, dir) || readFile(t, filepath.Join(dir, "data/other")) != "untouched\n" {
			t.Errorf("%s: the mount is left, or another file has changed", server)
		}
	}
}

func TestCorrectServersPassEveryStorageFault(t *testing.T) {
	const qemu = `qemu-nbd -t -e 8 -k "$PWD/s" -f raw --discard=unmap data/d.img `
	for _, server := range []string{"nbdkit -f -U s file data/d.img", qemu + "--cache=none --aio=native", qemu + "--cache=writeback"} {
		run(t, storageDir(t), "stampede", storageArgs(server, "--storage-faults", allStorageFaults, "--crashes", "4", "--ops", "3000")...).
			want(t, exitPass, "unsynced", "EIO")
	}
}

func TestFoldersThatCannotBeTestedAreNamed(t *testing.T) {
	const server = "nbdkit -f -U s file data/d.img"
	dir := storageDir(t)
	run(t, dir, "stampede", storageArgs(server, "-o", "data/run.arrows.zst")...).want(t, exitInvalid, "put the log and the reports elsewhere")
	run(t, dir, "stampede", storageArgs(server, "--storage-faults", "writeback")...).want(t, exitInvalid, "add --crashes")
	run(t, dir, "stampede", storageArgs(server, "--storage", "/dev/shm", "-o", "a.arrows.zst")...).want(t, exitInvalid, "mount point in use")
	run(t, dir, "stampede", storageArgs("nbdkit -f -U s memory 8M", "--ops", "500")...).want(t, exitInconclusive, "never wrote to a file in the folder")
	run(t, dir, "sh", "-c", "mv data/d.img . && ln -s ../d.img data").want(t, 0)
	run(t, dir, "stampede", storageArgs("nbdkit -f -U s --filter=log --filter=fua file data/d.img fuamode=discard logfile=data/log", "--crashes", "2", "--ops", "1000", "-o", "b.arrows.zst")...).
		want(t, exitInconclusive, "not the volume's data")
}

func TestNoMountAndNoServerOutlivesTheRecorder(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		dir := storageDir(t)
		// The server leaves its process group, as a daemon does.
		cmd := command(t, dir, "stampede", storageArgs("nbdkit -P pid -U s file data/d.img", "--duration", "1h")...)
		wait := start(t, cmd)
		awaitLoad(t, filepath.Join(dir, "run.arrows.zst"))
		server := "/proc/" + strings.TrimSpace(readFile(t, filepath.Join(dir, "pid"))) + "/exe"
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		wait()
		for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
			if _, err := os.Stat(server); err != nil && !isMounted(t, dir) {
				break
			} else if time.Now().After(deadline) {
				t.Fatalf("after %v, the server or the mount is left", signal)
			}
		}
	}
}

// The guest has a root for this test to step down from, and a /dev/fuse whose mode it may change.
func TestStorageInTheGuestForEveryUser(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	dir := "/storage"
	must := func(errs ...error) {
		t.Helper()
		for _, err := range errs {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	must(os.MkdirAll(dir+"/data", 0o755), os.Chown(dir, nobody, nobody), os.Chown(dir+"/data", nobody, nobody), os.Chmod("/dev/fuse", 0o600))
	record := func(user uint32, log string) ran {
		cmd := command(t, dir, "stampede-record", "-o", log, "--overwrite", "--target", storageTarget, "--storage", "data", "--crashes", "1", "--ops", "300",
			"--server", fmt.Sprintf("stampede-record --serve --target '%s' --size 8MiB --write-cache --file data/%s.img", storageTarget, log))
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		return start(t, cmd)()
	}
	record(0, "root").want(t, 0)
	record(nobody, "denied").want(t, exitInvalid, "chmod 666 /dev/fuse")
	must(os.Chmod("/dev/fuse", 0o666), os.Chmod("/usr/bin/fusermount3", 0o755|os.ModeSetuid), os.MkdirAll("/etc", 0o755))
	writeFile(t, "/etc/passwd", "root:x:0:0::/:\nnobody:x:65534:65534::/:\n")
	must(os.Chmod("/etc/passwd", 0o644), os.RemoveAll("/etc/mtab"), os.Symlink("/proc/self/mounts", "/etc/mtab"))
	record(nobody, "user").want(t, 0)
	if isMounted(t, dir) {
		t.Error("the mount is left")
	}
}
