package file

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// readable reports whether the start of a target can be read, past the page cache.
func readable(path string) bool {
	f, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECT, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return false
	}
	_, err = f.Read(page)
	return errors.Join(err, unix.Munmap(page)) == nil
}

// needsServer reports whether path works only while a process serves it: a
// ublk, NBD or VDUSE device, a disk exported through FUSE, or a partition or loop device of one.
func needsServer(path string) bool {
	stat, err := os.Stat(path)
	if err != nil {
		return false
	}
	on, is := numbers(stat)
	if stat.Mode().Type() != fs.ModeDevice {
		m := mountOf(on)
		if !strings.HasPrefix(m.kind, "fuse") || m.root != "/" {
			return false
		}
		// An export is all that its mount holds. Any other file on FUSE simply exists.
		if names, _ := os.ReadDir(m.point); len(names) == 1 {
			m.point = filepath.Join(m.point, names[0].Name())
		}
		only, _ := os.Stat(m.point)
		return os.SameFile(only, stat)
	}
	dir, _ := filepath.EvalSymlinks(sysfsDir(is))
	if attribute(dir, "partition") != "" {
		dir = filepath.Dir(dir)
	}
	name := filepath.Base(dir)
	return strings.HasPrefix(name, "ublkb") || strings.HasPrefix(name, "nbd") || strings.Contains(dir, "/vduse/") ||
		needsServer(attribute(dir, "loop/backing_file"))
}
