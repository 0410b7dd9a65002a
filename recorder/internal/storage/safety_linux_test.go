//go:build integration

package storage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/server"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func create(t *testing.T, path string, flags int) *os.File {
	t.Helper()
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|flags, 0o600)
	must(t, err)
	t.Cleanup(func() { _ = f.Close() }) // a cut makes it fail
	return f
}

func write(f *os.File, text string, offset int64) error {
	_, err := f.WriteAt([]byte(text), offset)
	return err
}

// loseAll cuts the power.
func loseAll(t *testing.T, s *Source) {
	t.Helper()
	must(t, s.Follow(faultlog.Script{}), s.Cut(fault.Fence), s.Cut(fault.Drop))
}

// wantFiles compares contents, without their zeros. A file that does not exist holds "none".
func wantFiles(t *testing.T, dir string, want map[string]string) {
	t.Helper()
	for name, text := range want {
		data, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, os.ErrNotExist) {
			data = []byte("none")
		}
		if got := string(bytes.ReplaceAll(data, []byte{0}, nil)); got != text {
			t.Errorf("%s holds %q, want %q (%v)", name, got, text, err)
		}
	}
}

// asStranger runs a line in an orphan, which is no longer a descendant of this process.
func asStranger(t *testing.T, dir, line string) {
	t.Helper()
	orphaned, release, err := os.Pipe()
	must(t, err)
	output, collect, err := os.Pipe()
	must(t, err)
	cmd := exec.Command("sh", "-c", `(read -r _ <&3; cd "$0" && `+line+` && echo done) &`, dir)
	cmd.ExtraFiles, cmd.Stdout, cmd.Stderr = []*os.File{orphaned}, collect, collect
	must(t, cmd.Run(), collect.Close(), release.Close(), orphaned.Close())
	var said bytes.Buffer
	if _, err = said.ReadFrom(output); said.String() != "done\n" {
		t.Fatalf("%s: %s (%v)", line, &said, err)
	}
	must(t, output.Close())
}

// failEvery has every write fail.
func failEvery(t *testing.T, s *Source) {
	t.Helper()
	every := faultlog.Call{Place: faultlog.Place{Op: faultlog.Write, AnyOffset: true}, Fault: faultlog.EIO}
	must(t, s.Follow(faultlog.Script{Faults: []faultlog.Call{every}}), s.Arm(false))
}

func TestACutTakesNothingFromAStranger(t *testing.T) {
	dir, s := mounted(t, Power, Names)
	for _, name := range []string{"notes", "moved", "removed", "emptied"} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte("old"), 0o600))
	}
	must(t, s.Sync(), os.Mkdir(dir+"/sub", 0o700), os.WriteFile(dir+"/ours", []byte("unsynced"), 0o600))
	failEvery(t, s)
	asStranger(t, dir, "printf new >notes && printf new >sub/new && mv moved here && rm removed && : >emptied")
	loseAll(t, s)
	wantFiles(t, dir, map[string]string{"notes": "new", "sub/new": "new", "moved": "none", "here": "old", "removed": "none", "emptied": "", "ours": ""})
}

func TestARunningCommandGetsNoErrors(t *testing.T) {
	dir, s := mounted(t, Power)
	failEvery(t, s)
	for env, fails := range map[string]bool{"STAMPEDE_TURN=1": false, "OTHER=1": true} {
		p, err := server.Start(server.Local{}, fmt.Sprintf("echo a | tee '%s/%s'", dir, env), env)
		must(t, err)
		if _, err = p.Wait(context.Background()); (err != nil) != fails {
			t.Errorf("with %s: %v", env, err)
		}
		p.Stop()
	}
	loseAll(t, s)
	wantFiles(t, dir, map[string]string{"STAMPEDE_TURN=1": ""})
}

func TestAFileThatIsLockedOutsideIsNotOpened(t *testing.T) {
	for name, lock := range map[string]func(fd uintptr) error{
		"a byte, as QEMU does": func(fd uintptr) error {
			return unix.FcntlFlock(fd, unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: 100, Len: 1})
		},
		"flock": func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_SH) },
	} {
		dir := t.TempDir()
		held := create(t, dir+"/image", 0)
		s := NewSource(Options{Folder: dir, Faults: Faults{Delay}})
		must(t, write(held, "theirs", 0), lock(held.Fd()), s.Open())
		written, truncated := os.WriteFile(dir+"/image", []byte("ours"), 0o600), os.Truncate(dir+"/image", 0)
		wantFiles(t, dir, map[string]string{"image": "theirs"})
		if err := s.Close(); written == nil || truncated == nil || !strings.Contains(fmt.Sprint(err), `"image" is busy`) {
			t.Errorf("%s: the write gave %v, the truncation %v, and the run %v", name, written, truncated, err)
		}
	}
}

func TestSyncAndSyncfsMakeAllDurable(t *testing.T) {
	dir, s := mounted(t, Power, Names)
	for round := range 12 {
		name := fmt.Sprint(round)
		f, mapped := create(t, dir+"/"+name, 0), create(t, dir+"/mapped", 0)
		must(t, mapped.Truncate(1))
		// Each sync but the first may come before the one before it has been noticed.
		for i := range 1 + round {
			must(t, write(f, "x", int64(i)))
			if round == 0 {
				unix.Sync()
			} else {
				must(t, unix.Syncfs(int(f.Fd())))
			}
		}
		if round%2 == 1 {
			must(t, mapAndWrite(int(mapped.Fd()), 0, 'a'+byte(round)), unix.Syncfs(int(f.Fd())))
		}
		loseAll(t, s)
		wantFiles(t, dir, map[string]string{name: strings.Repeat("x", 1+round)})
		if round%2 == 1 {
			wantFiles(t, dir, map[string]string{"mapped": string(rune('a' + round))})
		}
	}
	must(t, os.WriteFile(dir+"/unsynced", []byte("x"), 0o600))
	loseAll(t, s)
	wantFiles(t, dir, map[string]string{"unsynced": "none"})
}

func TestSynchronousCallsCoverTheirOwnRange(t *testing.T) {
	dir, s := mounted(t, Power)
	punched, appended := create(t, dir+"/punched", unix.O_SYNC), create(t, dir+"/appended", 0)
	must(t, write(punched, "a", 0), write(punched, "b", 4096), unix.Fallocate(int(punched.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 4096))
	must(t, write(appended, "data", 0))
	_, err := unix.Pwritev2(int(appended.Fd()), [][]byte{[]byte("commit")}, 4096, unix.RWF_DSYNC)
	must(t, err)
	loseAll(t, s)
	wantFiles(t, dir, map[string]string{"punched": "b", "appended": "commit"})
}

func TestAFailedWritebackIsToldOnceToEachDescriptor(t *testing.T) {
	dir, s := mounted(t, Power, Writeback)
	first, second := create(t, dir+"/a", 0), create(t, dir+"/a", 0)
	failure := faultlog.Call{Place: faultlog.Place{File: "a", Op: faultlog.Sync, Nth: 1}, Fault: faultlog.Writeback}
	must(t, s.Follow(faultlog.Script{Faults: []faultlog.Call{failure}}), s.Arm(false), write(first, "lost", 0))
	if a, b := first.Sync(), second.Sync(); !errors.Is(a, unix.EIO) || !errors.Is(b, unix.EIO) {
		t.Errorf("the syncs gave %v and %v", a, b)
	}
	must(t, write(first, "kept", 4096), first.Sync(), second.Sync(), create(t, dir+"/a", 0).Sync())
	wantFiles(t, dir, map[string]string{"a": "lostkept"})
	loseAll(t, s)
	wantFiles(t, dir, map[string]string{"a": "kept"})
	report, err := s.Report()
	if err != nil || len(report.Calls) != 1 || report.Calls[0].Place != failure.Place || fmt.Sprint(report.Cuts[0].Dropped) != `[4096 bytes at 0 of "a"]` {
		t.Errorf("reported %+v, %v", report, err)
	}
}

// acl lets the owner and one user do all, in the form of Linux's extended attribute.
func acl(user uint32) []byte {
	const version, owner, namedUser, group, mask, others = 2, 1, 2, 4, 16, 32
	value := binary.LittleEndian.AppendUint32(nil, version)
	for _, entry := range [][2]uint16{{owner, 7}, {namedUser, 7}, {group, 0}, {mask, 7}, {others, 0}} {
		value = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(value, entry[0]), entry[1])
		value = binary.LittleEndian.AppendUint32(value, user)
	}
	return value
}

func TestAccessControlListsApply(t *testing.T) {
	const guest = 12345
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755),
		unix.Setxattr(dir, "system.posix_acl_access", acl(guest), 0), unix.Setxattr(dir, "system.posix_acl_default", acl(guest), 0))
	s := NewSource(Options{Folder: dir, Faults: Faults{Delay}})
	defer func() { must(t, s.Close()) }()
	must(t, s.Open(), exec.Command("sh", "-c", `umask 077; : >"$0/image"`, dir).Run())
	for user, allowed := range map[uint32]bool{guest: true, guest + 1: false} {
		cmd := exec.Command("sh", "-c", `echo x >"$0/image"`, dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		if output, err := cmd.CombinedOutput(); (err == nil) != allowed {
			t.Errorf("user %d: %v %s", user, err, output)
		}
	}
	must(t, unix.Removexattr(dir, "system.posix_acl_default"), exec.Command("sh", "-c", `umask 077; : >"$0/private"`, dir).Run())
	if info, err := os.Stat(dir + "/private"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the umask did not apply: %v, %v", info, err)
	}
}

func TestTheHostsLimitsAreNamed(t *testing.T) {
	fill := func(dir string, data []byte) {
		for i, err := 0, error(nil); err == nil && i < 1000; i++ {
			err = os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), data, 0o600)
		}
	}
	want := func(dir, cause string, limit func(daemon int), data []byte) {
		s := NewSource(Options{Folder: dir, Faults: Faults{Power}})
		must(t, s.Open())
		limit(s.daemon.Pid())
		fill(dir, data)
		_, reported := s.Report()
		if closed := s.Close(); !strings.Contains(fmt.Sprint(reported), cause) || !strings.Contains(fmt.Sprint(closed), cause) {
			t.Errorf("want %q, got %v and %v", cause, reported, closed)
		}
	}
	want(t.TempDir(), "ulimit -Hn", func(daemon int) {
		must(t, unix.Prlimit(daemon, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 64, Max: 64}, nil))
	}, nil)

	small := t.TempDir()
	must(t, unix.Mount("tmpfs", small, "tmpfs", 0, "size=1m"))
	defer func() { must(t, unix.Unmount(small, unix.MNT_DETACH)) }()
	must(t, os.Mkdir(small+"/data", 0o700))
	want(small+"/data", "the real disk is full", func(int) {}, make([]byte, 256<<10))
}

func TestNothingHangsIfTheFileSystemIsKilled(t *testing.T) {
	dir := t.TempDir()
	s := NewSource(Options{Folder: dir, Faults: Faults{Power}})
	must(t, s.Open())
	children, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", s.daemon.Pid()))
	var watcher string
	for _, list := range children {
		pids, _ := os.ReadFile(list) // a thread may have ended
		watcher += strings.TrimSpace(string(pids))
	}
	if must(t, err, unix.Kill(s.daemon.Pid(), unix.SIGKILL)); s.Close() == nil || watcher == "" {
		t.Fatalf("the end went unreported, or there was no watcher: %q", watcher)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat("/proc/" + watcher + "/exe"); err != nil {
			break
		} else if time.Now().After(deadline) {
			t.Fatal("the process that watches for syncs is left")
		}
	}
}

func TestARunWithErrorsMustHaveMetOne(t *testing.T) {
	dir, s := mounted(t, Errors)
	f := create(t, dir+"/a", 0)
	// No error comes just after a start.
	must(t, s.Arm(true))
	for failed := false; !failed; {
		failed = write(f, "x", 0) != nil
		_, err := s.Report()
		if unused := s.Unused(); err != nil || (unused == nil) != failed {
			t.Fatalf("a write failed: %v, and the run's lack is %v (%v)", failed, unused, err)
		}
	}
}
