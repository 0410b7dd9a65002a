package file

// Programs claim a disk in three ways, none of which sees the others: O_EXCL,
// flock and locks on byte ranges, which QEMU uses. The openers of one run know
// each other by a shared lock on one byte far past any data, whose offset
// comes from their key.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// udevPatience is how long udev may hold its flock on a block device that it probes.
const udevPatience = time.Second

const lockedReason = "it is busy: another program holds a lock on it"

// sharedByte is the offset that the openers with one key lock on one device.
func sharedByte(key, deviceNumber uint64) int64 { return int64(1<<62 | (key^deviceNumber)%(1<<61)) }

// rangeLocked reports whether another opener has locked any of a range. A length of 0 has no end.
func rangeLocked(fd int, startBytes, lengthBytes int64) bool {
	other := unix.Flock_t{Type: unix.F_WRLCK, Start: startBytes, Len: lengthBytes}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &other) == nil && other.Type != unix.F_UNLCK
}

// heldByOurRun also sees an opener in another container, whose node for the same device has locks of its own.
func heldByOurRun(key, deviceNumber uint64) bool {
	at := sharedByte(key, deviceNumber)
	return key != 0 && strings.Contains(attribute("/proc", "locks"), fmt.Sprintf(" %d %d", at, at))
}

// lock refuses a target on which another program holds a lock, and keeps out
// another run. A file system without locks is no reason to refuse.
func (d *direct) lock(path string, key, deviceNumber uint64) error {
	if key == 0 {
		if rangeLocked(d.fd, 0, 0) || !d.flock() {
			return refusal(path, lockedReason)
		}
		return nil
	}
	at := sharedByte(key, deviceNumber)
	if !rangeLocked(d.fd, at, 1) {
		if !d.flock() {
			return refusal(path, lockedReason)
		}
		// NFS turns it into a lock on every byte, which would keep out our other hosts.
		_ = unix.Flock(d.fd, unix.LOCK_UN)
	}
	// Of two runs that start at once, at least one sees the other, since each locks before it looks.
	_ = unix.FcntlFlock(uintptr(d.fd), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: at, Len: 1})
	if rangeLocked(d.fd, 0, at) || rangeLocked(d.fd, at+1, 0) {
		return refusal(path, lockedReason)
	}
	return nil
}

func (d *direct) flock() bool {
	for deadline := time.Now().Add(udevPatience); errors.Is(unix.Flock(d.fd, unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK); time.Sleep(udevPatience / 50) {
		if !d.isBlock || time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// lockedAlias names a locked path to the same bytes as a block device: its
// whole disk, one of its partitions, or the file behind a loop device.
func lockedAlias(deviceNumber uint64) string {
	dir, _ := filepath.EvalSymlinks(sysfsDir(deviceNumber))
	var aliases []string
	partitions, _ := filepath.Glob(dir + "/*/partition")
	for _, p := range partitions {
		aliases = append(aliases, "/dev/"+filepath.Base(filepath.Dir(p)))
	}
	if attribute(dir, "partition") != "" {
		dir = filepath.Dir(dir)
		aliases = append(aliases, "/dev/"+filepath.Base(dir))
	}
	for _, alias := range append(aliases, attribute(dir, "loop/backing_file")) {
		if f, err := os.OpenFile(alias, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			locked := rangeLocked(int(f.Fd()), 0, 0)
			if _ = f.Close(); locked {
				return alias
			}
		}
	}
	return ""
}
