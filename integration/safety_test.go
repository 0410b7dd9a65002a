//go:build integration

package integration

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// safetyDisk makes a file that is full of one letter.
func safetyDisk(t *testing.T, sizeBytes int) (path, content string) {
	t.Helper()
	path, content = filepath.Join(t.TempDir(), "disk.img"), strings.Repeat("x", sizeBytes)
	writeFile(t, path, content)
	return path, content
}

// safetyWantRefusal runs the recorder on a target that it must refuse, leaving no log.
func safetyWantRefusal(t *testing.T, logDir, target, reason string, args ...string) {
	t.Helper()
	log := filepath.Join(logDir, "refused.arrows.zst")
	run(t, logDir, "stampede-record", append([]string{"-o", log, "--ops", "100", "--target", target}, args...)...).want(t, exitInvalid, reason)
	if _, err := os.Stat(log); err == nil {
		t.Errorf("a refusal left %s behind", log)
	}
}

func TestSafetyRefusesAFile(t *testing.T) {
	disk, content := safetyDisk(t, 1<<20)
	dir := filepath.Dir(disk)
	safetyWantRefusal(t, dir, disk, "add --overwrite")
	safetyWantRefusal(t, dir, dir, "neither a block device nor a regular file", "--overwrite")
	safetyWantRefusal(t, dir, "missing.img", "no such file", "--overwrite")
	safetyWantRefusal(t, dir, "refused.arrows.zst", "it holds the log", "--overwrite")
	safetyWantRefusal(t, dir, disk, "leaves no room", "--overwrite", "--offset", "1MiB")
	safetyWantRefusal(t, dir, disk, "more than 0 bytes", "--overwrite", "--offset", "4KiB", "--length", "0")
	safetyWantRefusal(t, dir, disk, "give --base a copy", "--overwrite", "--base", "disk.img")

	held, err := os.OpenFile(disk, os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()
	redirected := command(t, dir, "stampede-record", "-o", "-", "--target", disk, "--overwrite")
	redirected.Stdout = held
	start(t, redirected)().want(t, exitInvalid, "it holds the log")

	// QEMU locks single bytes of its images in this way.
	if err := unix.FcntlFlock(held.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1}); err != nil {
		t.Fatal(err)
	}
	safetyWantRefusal(t, dir, disk, "holds a lock", "--overwrite")
	if readFile(t, disk) != content {
		t.Error("the file was written")
	}
}

// standingServer has nbdkit serve a file at crashTarget until the test ends.
func standingServer(t *testing.T, disk string) *exec.Cmd {
	t.Helper()
	server := command(t, filepath.Dir(disk), "nbdkit", "-f", "-P", "standing.pid", "-U", "d.sock", "file", disk)
	wait := start(t, server)
	t.Cleanup(func() { wait() })
	awaitFile(t, filepath.Join(server.Dir, "standing.pid"))
	return server
}

func TestSafetyRefusesAnOlderServer(t *testing.T) {
	disk, content := safetyDisk(t, 1<<20)
	dir := standingServer(t, disk).Dir
	safetyWantRefusal(t, dir, crashTarget, "--allow-served", "--overwrite", "--server", "touch started; nbdkit -f -U d.sock memory 1M")
	if _, err := os.Stat(filepath.Join(dir, "started")); err == nil || readFile(t, disk) != content {
		t.Error("the server was started, or the older one's disk was written")
	}
	crashRun(t, dir, "--allow-served", "--server", "sleep 3600").want(t, exitPass)
}

func TestSafetyKeepsASecondRunOut(t *testing.T) {
	disk, _ := safetyDisk(t, 1<<20)
	first := recorderStart(t, "--target", disk, "--overwrite", "--duration", "1h", "--workers", "1")
	safetyWantRefusal(t, t.TempDir(), disk, "it is busy", "--overwrite")
	first.signal(t, os.Interrupt).want(t, 0)
}

func TestSafetyStaysInsideOffsetAndLength(t *testing.T) {
	const offset, length = 1<<20 + 4096, 2<<20 + 8192
	disk, content := safetyDisk(t, 4<<20)
	// The second run finds the stamps of the first, and has the same seed.
	for range 2 {
		stampede(t, "run", "--target", disk, "--overwrite", "--offset", "1028KiB", "--length", "2056KiB", "--ops", "2000", "--seed", "1").want(t, exitPass)
	}
	after := readFile(t, disk)
	if len(after) != len(content) || after[:offset] != content[:offset] || after[offset+length:] != content[offset+length:] {
		t.Error("the file changed outside the range")
	}
	if after[offset:offset+length] == content[offset:offset+length] {
		t.Error("the range was not written")
	}
}

// safetyEmptyExt2 is 128 KiB from mke2fs, compressed, since the guest has no tools.
const safetyEmptyExt2 = "H4sIAAAAAAACA+3Zu0rDUAAG4DSpiq2XWi+42V0ovoLgG/gKolDFDio4OHR2EHwDN8GnEDdR8DVcxMU9njZV0upoveX7yl96ICnNoX84h0QRUFS1kE7IeEgr" +
	"ZCyklD+gkaXWH97eNXejKE03n0u947Jx5u28am4QD3/fDzo5rl7ePGzUT+93rpYuzs+6v2tq4Lq+ViO8SgX5H02q0p+UhJT7vW+F99iUQGGk6Up+2EmB4pgw" +
	"BVBUUW7/+5YirX+e1rMN0MfrTwb2QqPa3zaGxkWbfwDg+1131z9rn61/4mg5d1wlyp7rdJ+XTIfMhMxG2XOhuZB6yHzIQsii9Q/Arxf37umluPn+OY6bzexe" +
	"/5hU4r32weHqdvtof8tcwX9THer/S5L1HyiIsikA/Qf0H9B/QP8B/Qf0H9B/QP8B/Qf0HwAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA" +
	"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAGB0XgFMvtPBAAACAA=="

func TestSafetyRefusesABlockDevice(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	packed, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(safetyEmptyExt2)))
	must(err)
	image, err := io.ReadAll(packed)
	must(err)
	dir, mounted := t.TempDir(), t.TempDir()
	backing := filepath.Join(dir, "ext2.img")
	writeFile(t, backing, string(image))
	control, err := os.Open("/dev/loop-control")
	must(err)
	defer control.Close()
	device := loopDevice(t, control, backing)

	safetyWantRefusal(t, dir, backing, "backing file of "+device, "--overwrite")
	claim, err := os.OpenFile(device, os.O_RDONLY|os.O_EXCL, 0)
	must(err)
	safetyWantRefusal(t, dir, device, "it is busy", "--overwrite")
	must(claim.Close())
	if !bytes.Equal([]byte(readFile(t, backing)), image) {
		t.Error("the device was written")
	}

	must(unix.Mount(device, mounted, "ext4", 0, ""))
	safetyWantRefusal(t, dir, device, "it is mounted on "+mounted, "--overwrite")
	safetyWantRefusal(t, mounted, device, "it holds the log", "--overwrite")
	// That file system is also a real disk to fill.
	run(t, mounted, "stampede-record", "-o", "full.arrows.zst", "--target", "mem", "--duration", "1h").
		want(t, recorderAborted, "no space left on device", "can still be checked")
	must(unix.Unmount(mounted, 0))
	run(t, dir, "stampede-record", "-o", "allowed.arrows.zst", "--target", device, "--overwrite", "--ops", "50").want(t, 0)
}
