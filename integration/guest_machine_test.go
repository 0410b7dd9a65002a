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

func TestGuestHasTheHostsFilesAndCannotChangeThem(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := filepath.Join(dir, "file")
	writeFile(t, file, "of the host")
	here, _ := filepath.EvalSymlinks(filepath.Join(repoDir, "integration"))
	guestRun(t.Context(), t, guest.Command{Args: []string{"sh", "-ec", `
		cat "$0"; echo changed >"$0"; cat "$0"; pwd -P
		echo networks: $(ls /sys/class/net).
		mkdir /run/raw; mount -t 9p -o trans=virtio,rw host /run/raw || true
		echo changed >"/run/raw/$0" || true
		modprobe brd rd_nr=2 rd_size=8192
		mdadm --create /dev/md/named --run --level=0 --raid-devices=2 /dev/ram0 /dev/ram1
		test -b /dev/md/named
		mdadm --stop /dev/md/named; rmmod brd`, file,
	}}).want(t, 0, "of the hostchanged\n"+here+"\n", "networks: lo.")
	if got := readFile(t, file); got != "of the host" {
		t.Errorf("the host's file holds %q", got)
	}
}

// guestStack makes a volume of two disks, and later finds it there. A snapshot is a copy of its first MiB, which is all that a run uses.
const guestStack = `set -- $STAMPEDE_DISKS
	[ $STAMPEDE_BOOT -gt 1 ] || echo installed | dd of=$1
	head -c 9 $1 | grep -q installed || exit 9
	printf '0 1024 linear %s 8\n1024 1024 linear %s 0\n' $1 $2 | dmsetup create t`

func guestStackRun(t *testing.T, dir string, more ...string) ran {
	t.Helper()
	return runWith(t, dir, []string{"--overwrite", "--disk", "8M", "--disk", "4M", "--setup", guestStack, "--target", "/dev/mapper/t"}, more...)
}

func TestGuestStackPassesAPowerCutAndACommand(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := guestStackRun(t, dir, "--ops", "2000", "--workers", "8", "--crashes", "1", "--during", "dmsetup suspend t && dmsetup resume t", "--keep", "kept").want(t, exitPass).report(t)
	if r.figure(t, "crashes") != 1 {
		t.Errorf("%+v", r.Evidence)
	}
	if kept, _ := filepath.Glob(filepath.Join(dir, "kept/*")); len(kept) > 0 {
		t.Errorf("a pass left %v", kept)
	}
}

// No kernel that apt offers has a bug that is sure to show, so the command prints one where the kernel would.
const guestWarning = `echo '<4>WARNING: CPU: 1 PID: 7 at drivers/md/dm.c:12 clone_endio+0x1a/0x2b [dm_mod]' >/dev/kmsg`

func TestGuestKernelBugIsAFindingAndItsDisksAreKept(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	r := guestStackRun(t, dir, "--duration", "4m", "--during", guestWarning, "--keep", "kept").want(t, exitViolation, `"title":"WARNING in clone_endio"`).report(t)
	if !slices.Equal(r.rules(), []string{"kernel-bug"}) {
		t.Errorf("got %v", r.rules())
	}
	disks, _ := filepath.Glob(filepath.Join(dir, "kept/disks-*/disk*.img"))
	if len(disks) != 2 || !strings.HasPrefix(readFile(t, disks[0]), "installed") {
		t.Errorf("kept %v", disks)
	}
	run(t, dir, "stampede", "check", "kept").want(t, exitViolation, "clone_endio")
}

func TestGuestSetUpThatFails(t *testing.T) {
	t.Parallel()
	fail := func(line string) ran {
		return stampede(t, "run", "--overwrite", "--target", "/dev/mapper/t", "--setup", line+"; exit 7")
	}
	fail("dmsetup create t --table '0 8 linear /dev/absent 0'").want(t, exitInvalid, "--setup", "exit status 7", "reload ioctl", "console ends with", "Device lookup failed")
	fail(guestWarning).want(t, exitViolation, "kernel-bug", "clone_endio")
}

func TestGuestFileThatNoDiskHoldsIsRefused(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sparseFile(t, dir, 1<<20)
	run(t, dir, "stampede", "run", "--overwrite", "--disk", "1M", "--target", "disk", "--crashes", "1").want(t, exitInvalid, "in the guest's memory")
}

func TestGuestRunThatWouldAlsoNeedTheHostIsRefused(t *testing.T) {
	dir := t.TempDir()
	content := strings.Repeat("precious", 1<<17)
	writeFile(t, filepath.Join(dir, "disk"), content)
	for _, flag := range []string{"--vm", "--accel=tcg", "--disk=1M", "--setup=true"} {
		run(t, dir, "stampede", "run", "--overwrite", "--target", "disk", "--also", "vhost-user:v.sock", flag).want(t, exitInvalid, "only the initiator")
	}
	if after, err := os.ReadFile(filepath.Join(dir, "disk")); err != nil || string(after) != content {
		t.Error("the host's file was written", err)
	}
}
