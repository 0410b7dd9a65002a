package server

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// fuseMounts lists the mount points of FUSE file systems.
func fuseMounts() (points []string) {
	table, _ := os.ReadFile("/proc/self/mounts") // this program was started through /proc
	for line := range strings.Lines(string(table)) {
		if f := strings.Fields(line); len(f) > 2 && strings.HasPrefix(f[2], "fuse") {
			// The kernel writes spaces and backslashes in octal, as Go does.
			if point, err := strconv.Unquote(`"` + strings.ReplaceAll(f[1], `"`, `\"`) + `"`); err == nil {
				points = append(points, point)
			}
		}
	}
	return points
}

// removeDeadMounts takes away the FUSE mounts that a command has left without a process. The kernel does
// not say whose a mount was, so it must be new, and below the current folder or named by one of the words.
func removeDeadMounts(older, words []string) {
	here, _ := os.Getwd()
	here, _ = filepath.EvalSymlinks(here)
	for _, point := range fuseMounts() {
		named := func(word string) bool { return strings.Contains(word, point) }
		if slices.Contains(older, point) || !strings.HasPrefix(point, here+"/") && !slices.ContainsFunc(words, named) {
			continue
		}
		if err := unix.Statfs(point, new(unix.Statfs_t)); !errors.Is(err, unix.ENOTCONN) {
			continue
		}
		if err := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); errors.Is(err, unix.EPERM) {
			// Its complaint goes to the command's output, which the failure of the next start shows.
			unmount := exec.Command("fusermount3", "-u", "-z", "--", point)
			unmount.Stderr = os.Stderr
			_ = unmount.Run()
		}
	}
}
