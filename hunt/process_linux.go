package hunt

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// attributes have a process stop properly when the hunt is killed, and keep Ctrl-C for the hunt.
func attributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}

// unmountBelow reports whether nothing is left mounted in dir.
func unmountBelow(dir string) bool {
	points, _ := mountsBelow(dir) // The second look reports it.
	for _, point := range slices.Backward(points) {
		const noFollow = 8
		if syscall.Unmount(point, syscall.MNT_DETACH|noFollow) != nil {
			_ = exec.Command("fusermount3", "-u", "-z", point).Run() // The second look shows whether it worked.
		}
	}
	points, err := mountsBelow(dir)
	return err == nil && len(points) == 0
}

func mountsBelow(dir string) (points []string, err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return nil, err
	}
	table, err := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		// The table writes a space as \040.
		point, _ := strconv.Unquote(`"` + strings.ReplaceAll(strings.Split(line, " ")[1], `"`, `\"`) + `"`)
		if strings.HasPrefix(point+"/", dir+"/") {
			points = append(points, point)
		}
	}
	return points, err
}
