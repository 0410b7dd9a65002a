package guestinit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/guest/internal/wire"
)

const portTimeout = 20 * time.Second

func runAsInit() {
	err := prepare()
	if err == nil {
		err = serveHost()
	}
	if err != nil {
		// Standard error is the console, which the host shows.
		fmt.Fprintln(os.Stderr, "guest init:", err)
		_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1) // tcdrain
	}
	// QEMU runs with -no-reboot, so a restart ends it, even on a kernel without ACPI.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	os.Exit(1)
}

func prepare() error {
	for _, m := range []struct{ kind, path string }{{"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}, {"tmpfs", "/dev/shm"}} {
		if err := errors.Join(os.MkdirAll(m.path, 0o755), unix.Mount(m.kind, m.path, m.kind, 0, "")); err != nil {
			return fmt.Errorf("mount %s: %w", m.path, err)
		}
	}
	modules, err := os.ReadDir(wire.ModuleDir)
	if err != nil {
		return err
	}
	for _, m := range modules {
		if err := loadModule(filepath.Join(wire.ModuleDir, m.Name())); err != nil {
			return fmt.Errorf("load the kernel module %s (if the kernel cannot decompress modules, unpack it on the host): %w", m.Name(), err)
		}
	}
	if err := raiseLoopback(); err != nil {
		// Only servers that listen on localhost miss it.
		fmt.Fprintln(os.Stderr, "guest init: bring up the loopback interface:", err)
	}
	return errors.Join(os.Chdir(wire.WorkDir), os.Setenv("PATH", wire.Path), os.Setenv("HOME", wire.WorkDir), os.Setenv("STAMPEDE_GUEST", "true"))
}

func loadModule(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	flags := 0
	if filepath.Ext(path) != ".ko" {
		flags = unix.MODULE_INIT_COMPRESSED_FILE
	}
	return unix.FinitModule(int(f.Fd()), "", flags)
}

func raiseLoopback() error {
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request), unix.Close(fd))
}

// openPort waits for the port, which the host announces a little after the driver starts.
func openPort(wanted string) (*os.File, error) {
	for deadline := time.Now().Add(portTimeout); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		names, _ := filepath.Glob("/sys/class/virtio-ports/*/name")
		for _, path := range names {
			if name, _ := os.ReadFile(path); strings.TrimSpace(string(name)) == wanted {
				return os.OpenFile("/dev/"+filepath.Base(filepath.Dir(path)), os.O_RDWR, 0)
			}
		}
	}
	return nil, errors.New("no virtio-serial port appeared: the kernel needs CONFIG_VIRTIO_PCI and CONFIG_VIRTIO_CONSOLE")
}
