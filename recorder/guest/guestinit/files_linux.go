package guestinit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
)

const (
	// hostFiles is the host's tree under the writable layer. newRoot is the same, with the guest's own /dev, /proc, /run and /sys.
	hostFiles = "/layers/merged"
	newRoot   = "/layers/root"
	// ownPrograms holds init under its own name.
	ownPrograms = "/run/stampede/bin"
	// systemPath has the tools that the PATH of an ordinary user leaves out.
	systemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		err := os.MkdirAll(m.target, 0o755)
		if err == nil {
			err = unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
		}
		if err != nil {
			return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
		}
	}
	return nil
}

func bind(source, target string) mount {
	return mount{source: source, target: target, flags: unix.MS_BIND}
}

// enterHostFiles makes the host's files the root, also for the kernel, which runs modprobe from there.
func enterHostFiles(c inside.Config) error {
	if err := mountLayers(); err != nil {
		return fmt.Errorf("%w: the kernel needs CONFIG_NET_9P_VIRTIO, CONFIG_9P_FS and CONFIG_OVERLAY_FS", err)
	}
	err := mountAll(
		bind(hostFiles, newRoot),
		mount{source: "devtmpfs", target: newRoot + "/dev", kind: "devtmpfs"},
		mount{source: "devpts", target: newRoot + "/dev/pts", kind: "devpts"},
		mount{source: "tmpfs", target: newRoot + "/dev/shm", kind: "tmpfs"},
		mount{source: "proc", target: newRoot + "/proc", kind: "proc"},
		mount{source: "sysfs", target: newRoot + "/sys", kind: "sysfs"},
		mount{source: "tmpfs", target: newRoot + "/run", kind: "tmpfs"},
		bind(hostFiles, newRoot+hostView),
	)
	if err == nil {
		err = copyTree("/init", filepath.Join(newRoot, ownPrograms, c.Init))
	}
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chdir(newRoot), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot(".")); err != nil {
		return fmt.Errorf("enter the host's files: %w", err)
	}
	return furnish(c)
}

// hostView shows the host's files also where the guest's own mounts cover them, as in /dev/shm.
const hostView = "/run/stampede/host"

func mountLayers() error {
	err := mountAll(
		mount{inside.MountTag, "/layers/host", "9p", unix.MS_RDONLY, "trans=virtio,version=9p2000.L,cache=loose,msize=524288"},
		mount{"tmpfs", "/layers/memory", "tmpfs", 0, "size=75%"},
	)
	if err != nil {
		return err
	}
	if err := errors.Join(os.Mkdir("/layers/memory/upper", 0o755), os.Mkdir("/layers/memory/work", 0o755)); err != nil {
		return err
	}
	// Without redirect_dir, a folder of the host's cannot be renamed.
	return mountAll(mount{"overlay", hostFiles, "overlay", 0, "lowerdir=/layers/host,upperdir=/layers/memory/upper,workdir=/layers/memory/work,redirect_dir=on"})
}

// furnish adds the current folder, the modules and the copies to the new root.
func furnish(c inside.Config) error {
	if strings.HasPrefix(c.WorkDir, "/dev/") || strings.HasPrefix(c.WorkDir, "/run/") {
		if err := mountAll(bind(hostView+c.WorkDir, c.WorkDir)); err != nil {
			return err
		}
	}
	if c.ModuleDir != "" {
		if err := offerModules(hostView + c.ModuleDir); err != nil {
			return err
		}
	}
	for name, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		if err := os.Symlink("/proc/self/fd"+target, "/dev/"+name); err != nil {
			return err
		}
	}
	for _, file := range c.Copies {
		if err := place(file); err != nil {
			return fmt.Errorf("--copy %s: %w", file.Source, err)
		}
	}
	return os.Chdir(c.WorkDir)
}

// offerModules puts the modules where modprobe looks, and makes the nodes whose opening loads one, such as /dev/mapper/control.
func offerModules(dir string) error {
	var system unix.Utsname
	if err := unix.Uname(&system); err != nil {
		return err
	}
	if err := mountAll(bind(dir, "/lib/modules/"+unix.ByteSliceToString(system.Release[:]))); err != nil {
		return err
	}
	nodes, err := os.ReadFile(dir + "/modules.devname")
	for line := range strings.Lines(string(nodes)) {
		var (
			module, name string
			major, minor uint32
		)
		if _, err := fmt.Sscanf(line, "%s %s c%d:%d", &module, &name, &major, &minor); err == nil {
			// The node is there already if its module is loaded.
			_ = os.MkdirAll(filepath.Dir("/dev/"+name), 0o755)
			_ = unix.Mknod("/dev/"+name, unix.S_IFCHR|0o666, int(unix.Mkdev(major, minor)))
		}
	}
	return err
}

// place makes a file executable, since an unzipped or Windows file has lost that bit.
func place(file inside.Copy) error {
	source, err := os.Stat(hostView + file.Source)
	if err != nil {
		return err
	}
	if there, err := os.Stat(file.Destination); err != nil || !os.SameFile(source, there) {
		return copyTree(hostView+file.Source, file.Destination)
	}
	if source.Mode()&0o100 != 0 {
		return nil
	}
	return os.Chmod(file.Destination, 0o755)
}

// copyTree follows symbolic links. The system's limit on their depth ends a cycle.
func copyTree(source, destination string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		children, err := os.ReadDir(source)
		for _, child := range children {
			if err := copyTree(filepath.Join(source, child.Name()), filepath.Join(destination, child.Name())); err != nil {
				return err
			}
		}
		return errors.Join(err, os.MkdirAll(destination, 0o755))
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is neither a file nor a folder", strings.TrimPrefix(source, hostView))
	}
	from, err := os.Open(source)
	if err != nil {
		return err
	}
	defer from.Close()
	if err := os.MkdirAll(filepath.Dir(destination), 0o755); err != nil {
		return err
	}
	to, err := os.OpenFile(destination, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Chmod(0o755), to.Close())
}
