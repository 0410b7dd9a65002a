package ublk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/uring"
	"github.com/stampede/stampede/ublk/internal/abi"
)

const (
	controlPath = "/dev/ublk-control"
	blockPrefix = "/dev/ublkb"
	charPrefix  = "/dev/ublkc"

	// controlTimeout bounds the commands that wait for requests or descriptors.
	controlTimeout = 20 * time.Second
	// noTimeout is for commands that write to our memory, and so cannot be left running.
	noTimeout = 100 * 365 * 24 * time.Hour
)

func available() error {
	var features uint64
	err := exchange(abi.GetFeatures, abi.AnyDevice, &features)
	switch root := os.Geteuid() == 0; {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w (there is no %s; if this kernel has the module, load it with \"modprobe ublk_drv\")", ErrNoDriver, controlPath)
		if !root {
			err = fmt.Errorf("%w, and %w", err, ErrNoPermission)
		}
		return err
	case !root:
		return fmt.Errorf("%w, and this is user %d", ErrNoPermission, os.Geteuid())
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w with access to io_uring and %s, which a container or kernel.io_uring_disabled can take away: %w", ErrNoPermission, controlPath, err)
	case err != nil:
		return fmt.Errorf("%w or older than Linux 6.5: %w", ErrNoDriver, err)
	}
	return nil
}

// exchange runs a control command that reads or fills a C struct.
func exchange[T any](op, device uint32, buffer *T) error {
	var pin runtime.Pinner
	defer pin.Unpin()
	pin.Pin(buffer)
	return control(op, abi.ControlCommand{
		Device:      device,
		Buffer:      uint64(uintptr(unsafe.Pointer(buffer))),
		BufferBytes: uint16(unsafe.Sizeof(*buffer)),
	}, noTimeout)
}

// control runs one command on a ring of its own. Commands are rare, and closing
// the ring interrupts one that has timed out.
func control(op uint32, command abi.ControlCommand, timeout time.Duration) error {
	fd, err := openDevice(controlPath)
	if err != nil {
		return err
	}
	defer closeDescriptor(fd)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, err := uring.New(1)
	if err != nil {
		return err
	}
	defer r.Close()
	command.Queue = abi.NoQueue
	uring.Command(r, fd, op, command, 0)
	c, err := r.Await(timeout)
	if err == nil && c.Result < 0 {
		return unix.Errno(-c.Result)
	}
	return err
}

// openDevice keeps the descriptor away from the runtime's poller.
func openDevice(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return fd, nil
}

// closeDescriptor is for descriptors that buffer nothing, so closing cannot fail.
func closeDescriptor(fd int) { _ = unix.Close(fd) }

func blockPath(device uint32) string { return fmt.Sprint(blockPrefix, device) }
func charPath(device uint32) string  { return fmt.Sprint(charPrefix, device) }
