package device

import (
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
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

// Local reports whether the file may be one of this kernel's.
func (id FileID) Local() bool {
	return id != FileID{} && (id.Boot == boot() || id.Boot == "" || boot() == "")
}
