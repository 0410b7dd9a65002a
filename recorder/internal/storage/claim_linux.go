package storage

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/storage/fusefs"
)

// leaveTimeout is how long the file system of a run that has just been killed gets to go by itself.
const leaveTimeout = time.Second

// maxLinks is the kernel's own limit.
const maxLinks = 40

// claim returns the real path of a folder that may be covered, after clearing a dead run's mount from it.
func claim(folder string, outputs []string) (string, error) {
	path := resolve(folder)
	if err := clearMount(path); err != nil {
		return "", err
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, os.ErrNotExist):
		return "", errors.New("there is no such folder: make it, with the server's files in it")
	case err != nil:
		return "", err
	case !info.IsDir():
		return "", errors.New("it is not a folder: give the folder that holds the server's files")
	}
	for _, output := range outputs {
		if holds(path, resolve(output)) {
			return "", fmt.Errorf("the folder holds %s, which a fault could damage: put the log and the reports elsewhere", output)
		}
	}
	if holds(path, resolve(".")) {
		return "", errors.New("the folder holds the current one, from which a server would reach its files past the mount: run from outside it")
	}
	all, err := mounts()
	for _, m := range all {
		switch {
		case m.point == path && m.kind == fusefs.Type:
			return "", errors.New("the folder is in use by another run: wait for its end")
		case m.point == path:
			return "", fmt.Errorf("the folder is a mount point in use (%s): give a folder inside it", m.kind)
		case holds(path, m.point):
			return "", fmt.Errorf("the folder holds the mount point %s, which is in use (%s): give a folder on one file system", m.point, m.kind)
		}
	}
	return path, err
}

// resolve follows the symbolic links of a path, also where its end does not exist or is a dead mount.
func resolve(path string) string {
	if !filepath.IsAbs(path) {
		here, _ := unix.Getwd() // without one, a relative path names nothing
		path = here + "/" + path
	}
	resolved, rest := "/", strings.Split(path, "/")
	for links := 0; len(rest) > 0; {
		next := filepath.Join(resolved, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil || links == maxLinks {
			resolved = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved
}

func holds(folder, path string) bool {
	return strings.HasPrefix(path+"/", strings.TrimSuffix(folder, "/")+"/")
}

type mount struct{ point, kind string }

func mounts() (all []mount, err error) {
	table, err := os.ReadFile("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 2 {
			all = append(all, mount{unescape.Replace(fields[1]), fields[2]})
		}
	}
	return all, err
}

// clearMount takes away a mount of ours whose process has died.
func clearMount(path string) error {
	for deadline := time.Now().Add(leaveTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		all, err := mounts()
		if !slices.Contains(all, mount{path, fusefs.Type}) {
			return err
		}
		// Unlike stat, this is never answered from a cache.
		if err := unix.Statfs(path, new(unix.Statfs_t)); errors.Is(err, unix.ENOTCONN) {
			return fusefs.Unmount(path)
		}
	}
	return nil
}
