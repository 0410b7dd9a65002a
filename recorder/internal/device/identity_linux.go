package device

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

var boot = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, FileID.Local errs on the safe side
	return strings.TrimSpace(string(id))
})

// Identify takes the result of a Stat, which may be nil.
func Identify(info fs.FileInfo) FileID {
	if info != nil {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok {
			return FileID{boot(), stat.Dev, stat.Ino}
		}
	}
	return FileID{}
}

// SizeBytes is the size of a file or a block device. It opens neither, since a device may hang on that.
func SizeBytes(info fs.FileInfo) int64 {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || info.Mode().Type() != fs.ModeDevice {
		return info.Size()
	}
	text, _ := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/size", unix.Major(stat.Rdev), unix.Minor(stat.Rdev)))
	sectors, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64) // a device that is gone has no size
	return sectors * 512
}

// Local reports whether the file may be one of this kernel's.
func (id FileID) Local() bool {
	return id != FileID{} && (id.Boot == boot() || id.Boot == "" || boot() == "")
}
