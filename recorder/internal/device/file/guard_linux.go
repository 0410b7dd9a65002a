package file

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

func refusal(path, reason string) error {
	return fmt.Errorf("refusing to write to %s: %s", path, reason)
}

// refuseInUse makes the checks that opening the target would not make, or not explain.
func refuseInUse(path string, target, log fs.FileInfo) error {
	isBlock := target.Mode().Type() == fs.ModeDevice
	switch {
	case !isBlock && !target.Mode().IsRegular():
		return refusal(path, "it is neither a block device nor a regular file")
	case log != nil && holds(target, log):
		return refusal(path, "it holds the log; write the log elsewhere")
	}
	if point := mountPoint(target); point != "" {
		return refusal(path, "it is mounted on "+point)
	}
	loops, _ := filepath.Glob("/sys/block/loop*")
	for _, dir := range loops {
		if isBackingFile(dir, target) {
			return refusal(path, "it is busy as the backing file of /dev/"+filepath.Base(dir))
		}
	}
	return nil
}

// numbers returns the device that a file is on, and the device that it is, if any.
func numbers(info fs.FileInfo) (on, is uint64) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Dev, stat.Rdev
	}
	return 0, 0
}

// holds reports whether writing to target would change the log.
func holds(target, log fs.FileInfo) bool {
	logOn, _ := numbers(log)
	_, targetIs := numbers(target)
	return os.SameFile(target, log) || targetIs != 0 && (targetIs == logOn || isBackingFile(sysfsDir(targetIs), log))
}

func isBackingFile(deviceDir string, file fs.FileInfo) bool {
	backing, err := os.Stat(attribute(deviceDir, "loop/backing_file"))
	return err == nil && os.SameFile(backing, file)
}

// mountPoint only serves a better message: O_EXCL also sees partitions and other namespaces.
func mountPoint(target fs.FileInfo) string {
	_, number := numbers(target)
	for line := range strings.Lines(attribute("/proc/self", "mountinfo")) {
		if f := strings.Fields(line); len(f) > 4 && f[2] == filepath.Base(sysfsDir(number)) {
			return f[4]
		}
	}
	return ""
}

// lock keeps out another run, and refuses a file on which a program such as
// QEMU holds a lock of either kind. A file system without locks is no reason to refuse.
func lock(path string, fd int) error {
	other := unix.Flock_t{Type: unix.F_WRLCK}
	if unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &other) == nil && other.Type != unix.F_UNLCK ||
		errors.Is(unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return refusal(path, "it is busy: another program holds a lock on it")
	}
	return nil
}

func sameDevice(a, b fs.FileInfo) bool {
	_, isA := numbers(a)
	_, isB := numbers(b)
	return a.Mode().Type() == fs.ModeDevice && b.Mode().Type() == fs.ModeDevice && isA == isB
}

// needsServer reports whether path is, or is a part of, a kind of device that works only while a process serves it.
func needsServer(path string) bool {
	stat, err := os.Stat(path)
	if err != nil || stat.Mode().Type() != fs.ModeDevice {
		return false
	}
	_, number := numbers(stat)
	dir, _ := filepath.EvalSymlinks(sysfsDir(number))
	name := filepath.Base(dir)
	return strings.HasPrefix(name, "ublkb") || strings.HasPrefix(name, "nbd") || strings.Contains(dir, "/vduse/")
}
