package guestinit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/target"
)

// deviceTimeout is how long an emulated kernel on a busy host may take to find a device.
const deviceTimeout = 40 * time.Second

func runAsInit() {
	if err := serveHost(); err != nil {
		// Standard error is the console, which the host shows.
		fmt.Fprintln(os.Stderr, "guest init:", err)
		_ = unix.IoctlSetInt(unix.Stderr, unix.TCSBRK, 1) // tcdrain
	}
	// QEMU runs with -no-reboot, so a restart ends it, even on a kernel without ACPI.
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	os.Exit(1)
}

// serveHost is the agent until the host goes away.
func serveHost() error {
	port, err := boot()
	if err != nil {
		return err
	}
	if _, err := port.WriteString("?"); err != nil {
		return err
	}
	var c inside.Config
	if err := json.NewDecoder(port).Decode(&c); err != nil {
		return err
	}
	if err := prepare(c); err != nil {
		return err
	}
	procedures := agent.Handlers{}
	handlePrograms(procedures)
	here := host.Local{}
	agent.HandleJobs(procedures, here)
	agent.HandleFolder(procedures, here.Mount)
	target.HandleFabric(procedures, new(initiator).attach)
	target.HandleDisks(procedures, syncDisks, isInMemory)
	return agent.Serve(context.Background(), port, port, target.HandleBuiltIn(procedures, here), procedures)
}

func isInMemory(path string) bool {
	var system unix.Statfs_t
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && unix.Statfs(path, &system) == nil && (system.Type == unix.OVERLAYFS_SUPER_MAGIC || system.Type == unix.TMPFS_MAGIC)
}

// syncDisks writes back the file systems, and then what was written to each block device through its page cache.
func syncDisks() error {
	unix.Sync()
	for name := range strings.FieldsSeq(os.Getenv("STAMPEDE_DISKS")) {
		disk, err := os.Open(name)
		if err != nil {
			return err
		}
		if err := errors.Join(disk.Sync(), disk.Close()); err != nil {
			return err
		}
	}
	return nil
}

// boot does what is the same in every guest, and opens the port.
func boot() (*os.File, error) {
	modules, err := os.ReadFile(inside.ModuleList)
	if err != nil {
		return nil, err
	}
	err = errors.Join(
		mountAll(mount{source: "devtmpfs", target: "/dev", kind: "devtmpfs"}, mount{source: "sysfs", target: "/sys", kind: "sysfs"}),
		loadModules("", strings.Fields(string(modules))), startProcessors())
	if err != nil {
		return nil, err
	}
	name, err := awaitDevice("/sys/class/virtio-ports/*", func(dir string) bool { return attribute(dir+"/name") == inside.PortName })
	if err != nil {
		return nil, fmt.Errorf("%w: the kernel needs CONFIG_VIRTIO_PCI and CONFIG_VIRTIO_CONSOLE", err)
	}
	// Outside Go's poller, a request costs an emulated guest fewer system calls and wake-ups.
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_CLOEXEC, 0)
	return os.NewFile(uintptr(fd), name), err
}

func prepare(c inside.Config) error {
	if err := errors.Join(unix.Settimeofday(new(unix.NsecToTimeval(c.Now.UnixNano()))), reseed(c.Seed)); err != nil {
		return err
	}
	if err := enterHostFiles(c); err != nil {
		return err
	}
	if err := loadModules(hostView, c.Modules); err != nil {
		return err
	}
	if err := raiseInterface("lo", 127, 0, 0, 1); err != nil {
		// Only servers that listen on localhost miss it.
		fmt.Fprintln(os.Stderr, "guest init: bring up the loopback interface:", err)
	}
	if c.Network {
		if err := raiseInterface("eth0", 10, 0, 2, 15); err != nil {
			return fmt.Errorf("bring up the network, for which the kernel needs CONFIG_VIRTIO_NET: %w", err)
		}
	}
	return setEnvironment(c)
}

// startProcessors brings up all but the first, which booted alone.
func startProcessors() error {
	switches, _ := filepath.Glob("/sys/devices/system/cpu/cpu*/online")
	for _, path := range switches {
		if err := os.WriteFile(path, []byte("1"), 0); err != nil {
			return fmt.Errorf("start a processor: %w", err)
		}
	}
	return nil
}

func setEnvironment(c inside.Config) (err error) {
	disks := make([]string, len(c.Disks))
	for i, pattern := range c.Disks {
		if disks[i], err = awaitDevice(pattern, func(string) bool { return true }); err != nil {
			return fmt.Errorf("disk %d: %w: the kernel needs its driver", i+1, err)
		}
	}
	os.Clearenv()
	// There is no udev, and told so, the tools make their nodes in /dev/mapper and /dev/md before they return.
	for _, pair := range append(c.Env, "DM_DISABLE_UDEV=1", "MDADM_NO_UDEV=1", "STAMPEDE_DISKS="+strings.Join(disks, " ")) {
		if name, value, _ := strings.Cut(pair, "="); name != "" {
			err = errors.Join(err, os.Setenv(name, value))
		}
	}
	return errors.Join(err, os.Setenv("PATH", ownPrograms+":"+os.Getenv("PATH")+":"+systemPath))
}

func reseed(seed string) error {
	f, err := os.OpenFile("/dev/urandom", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(seed)
	_ = unix.IoctlSetInt(int(f.Fd()), unix.RNDRESEEDCRNG, 0) // It fails before the first seeding, which will take this in.
	return errors.Join(err, f.Close())
}

func loadModules(root string, files []string) error {
	for _, file := range files {
		if err := loadModule(root + file); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("load the kernel module %s (if the kernel cannot decompress modules, unpack it on the host): %w", filepath.Base(file), err)
		}
	}
	return nil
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

func raiseInterface(name string, address ...byte) error {
	request, err := unix.NewIfreq(name)
	if err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = errors.Join(request.SetInet4Addr(address), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request))
	request.SetUint16(unix.IFF_UP)
	return errors.Join(err, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request), unix.Close(fd))
}

// awaitDevice waits until a wanted folder of sysfs matches the pattern, and returns the node of that name.
func awaitDevice(pattern string, wanted func(dir string) bool) (string, error) {
	for deadline := time.Now().Add(deviceTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		dirs, _ := filepath.Glob(pattern)
		for _, dir := range dirs {
			node := "/dev/" + filepath.Base(dir)
			if _, err := os.Stat(node); err == nil && wanted(dir) {
				return node, nil
			}
		}
	}
	return "", fmt.Errorf("no device appeared at %s", pattern)
}
