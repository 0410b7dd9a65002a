package file

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/stampede/stampede/recorder/internal/device"
)

func refusal(path, reason string) error {
	return fmt.Errorf("refusing to write to %s: %s", path, reason)
}

// refuseInUse makes the checks that opening the target would not make, or not explain.
func refuseInUse(path string, target fs.FileInfo, spared []device.Spared) error {
	for _, file := range spared {
		if file.ID.Local() && holds(target, file.ID) {
			return device.Unusable(refusal(path, file.Reason))
		}
	}
	if _, number := numbers(target); number != 0 {
		// This only serves a better message: O_EXCL also sees partitions and other namespaces.
		if point := mountOf(number).point; point != "" {
			return refusal(path, "it is mounted on "+point)
		} else if alias := lockedAlias(number); alias != "" {
			return refusal(path, "it is busy: another program holds a lock on "+alias+", which has the same data")
		}
	}
	loops, _ := filepath.Glob("/sys/block/loop*")
	for _, dir := range loops {
		if isBackingFile(dir, device.Identify(target)) {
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

// holds reports whether writing to target would change a file of this host.
func holds(target fs.FileInfo, file device.FileID) bool {
	_, targetIs := numbers(target)
	return isFile(target, file) || targetIs != 0 && (targetIs == file.On || isBackingFile(sysfsDir(targetIs), file))
}

func isFile(info fs.FileInfo, file device.FileID) bool {
	id := device.Identify(info)
	return id.On == file.On && id.Inode == file.Inode
}

func isBackingFile(deviceDir string, file device.FileID) bool {
	backing, err := os.Stat(attribute(deviceDir, "loop/backing_file"))
	return err == nil && isFile(backing, file)
}

// mount is a line of /proc/self/mountinfo.
type mount struct{ root, point, kind string }

var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// mountOf finds the first mount of a device, and is the zero mount if it has none.
func mountOf(deviceNumber uint64) mount {
	for line := range strings.Lines(attribute("/proc/self", "mountinfo")) {
		before, after, _ := strings.Cut(line, " - ")
		if f, g := strings.Fields(before), strings.Fields(after); len(f) > 4 && len(g) > 0 && f[2] == filepath.Base(sysfsDir(deviceNumber)) {
			return mount{root: f[3], point: unescapeMount.Replace(f[4]), kind: g[0]}
		}
	}
	return mount{}
}

func sameDevice(a, b fs.FileInfo) bool {
	_, isA := numbers(a)
	_, isB := numbers(b)
	return a.Mode().Type() == fs.ModeDevice && b.Mode().Type() == fs.ModeDevice && isA == isB
}
