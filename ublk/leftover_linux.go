package ublk

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/ublk/internal/abi"
)

// The kernel keeps a killed server's device, with its number, until somebody
// deletes it. Ours carry this mark and their creator's process id, which the
// kernel's own field forgets.
const (
	ownerMark    = 0x53544d50 << 32
	ownerPIDMask = 1<<32 - 1
)

// releaseTimeout bounds the wait for the kernel to close a dead server's descriptors.
const releaseTimeout = 5 * time.Second

// removeOrphans deletes the devices that this package made in processes now
// gone. One that resists costs only its number, so failures are not reported.
func removeOrphans() {
	paths, _ := filepath.Glob(charPrefix + "*")
	for _, path := range paths {
		if device, ok := deviceNumber(path, charPrefix); ok {
			_, _ = deleteOnceReleased(device, time.Second, func(info abi.DeviceInfo) bool {
				return info.ServerData&^ownerPIDMask == ownerMark && !processExists(int(info.ServerData&ownerPIDMask))
			})
		}
	}
}

func removeDead(path string) (bool, error) {
	device, ok := deviceNumber(filepath.Clean(path), blockPrefix)
	if !ok {
		return false, nil
	}
	return deleteOnceReleased(device, controlTimeout, func(info abi.DeviceInfo) bool { return info.Features&abi.FeatureUserRecovery == 0 })
}

// deleteOnceReleased waits, because the kernel lets go of a device some time
// after its server has ended. The number may pass to another device meanwhile,
// so unwanted is asked before each attempt.
func deleteOnceReleased(device uint32, timeout time.Duration, unwanted func(abi.DeviceInfo) bool) (bool, error) {
	for deadline := time.Now().Add(releaseTimeout); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		var info abi.DeviceInfo
		switch err := exchange(abi.GetDeviceInfo, device, &info); {
		case errors.Is(err, unix.ENODEV), errors.Is(err, fs.ErrNotExist):
			return false, nil
		case err != nil:
			return false, fmt.Errorf("look up %s: %w", blockPath(device), err)
		case !unwanted(info):
			return false, nil
		}
		if removed, err := deleteIfUnserved(device, timeout); !errors.Is(err, unix.EBUSY) {
			return removed, err
		}
	}
	return false, nil
}

// deleteIfUnserved returns EBUSY while a server holds the character device,
// which only one process can open. Unlike a process id, that test holds across
// namespaces.
func deleteIfUnserved(device uint32, timeout time.Duration) (bool, error) {
	fd, err := openDevice(charPath(device))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	closeDescriptor(fd)
	if err := control(abi.DeleteDevice, abi.ControlCommand{Device: device}, timeout); err != nil {
		return false, fmt.Errorf("delete the dead %s (does a process still have it open?): %w", blockPath(device), err)
	}
	return true, nil
}

func deviceNumber(path, prefix string) (uint32, bool) {
	digits, ok := strings.CutPrefix(path, prefix)
	n, err := strconv.ParseUint(digits, 10, 31)
	return uint32(n), ok && err == nil
}

func processExists(pid int) bool {
	return pid > 0 && !errors.Is(unix.Kill(pid, 0), unix.ESRCH)
}
