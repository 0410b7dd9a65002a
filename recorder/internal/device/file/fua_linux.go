package file

// A synchronous write with RWF_DSYNC reaches a block device as a FUA write and
// then a flush, which hides a device that ignores FUA. Only asynchronous I/O
// sends the FUA write alone.

import (
	"errors"
	"fmt"
	"structs"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

const commandPwritev = 8 // IOCB_CMD_PWRITEV

// iocb is struct iocb of linux/aio_abi.h, on a little-endian machine.
type iocb struct {
	_            structs.HostLayout
	data         uint64
	key, rwFlags uint32
	command      uint16
	priority     int16
	fd           uint32
	buffer       uint64
	count        uint64
	offsetBytes  int64
	_            [16]byte
}

// ioEvent is struct io_event.
type ioEvent struct {
	_      structs.HostLayout
	_      [16]byte
	result int64
	_      int64
}

// aioContext carries one write at a time.
type aioContext struct {
	id      uintptr
	request *iocb
	vectors [maxSegments]unix.Iovec
	event   ioEvent
}

// Destroying a context takes tens of milliseconds, so they are kept until the process ends.
var idleContexts struct {
	sync.Mutex
	list []*aioContext
}

func takeContext() (*aioContext, error) {
	idleContexts.Lock()
	defer idleContexts.Unlock()
	if last := len(idleContexts.list) - 1; last >= 0 {
		c := idleContexts.list[last]
		idleContexts.list = idleContexts.list[:last]
		return c, nil
	}
	c := &aioContext{request: new(iocb)}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, 1, uintptr(unsafe.Pointer(&c.id)), 0); errno != 0 {
		return nil, fmt.Errorf("io_setup: %w", errno)
	}
	return c, nil
}

func (c *aioContext) release() {
	clear(c.vectors[:])
	idleContexts.Lock()
	defer idleContexts.Unlock()
	idleContexts.list = append(idleContexts.list, c)
}

// writeFUA writes the pieces, and waits for them.
func writeFUA(fd int, pieces [][]byte, offsetBytes int64) (int, error) {
	c, err := takeContext()
	if err != nil {
		return 0, err
	}
	for i, piece := range pieces {
		c.vectors[i].Base = &piece[0]
		c.vectors[i].SetLen(len(piece))
	}
	*c.request = iocb{
		command: commandPwritev, rwFlags: unix.RWF_DSYNC, fd: uint32(fd),
		buffer: uint64(uintptr(unsafe.Pointer(&c.vectors))), count: uint64(len(pieces)), offsetBytes: offsetBytes,
	}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, c.id, 1, uintptr(unsafe.Pointer(&c.request))); errno != 0 {
		c.release()
		return 0, errno
	}
	for {
		n, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, c.id, 1, 1, uintptr(unsafe.Pointer(&c.event)), 0, 0)
		if n == 1 {
			break
		} else if errno != 0 && !errors.Is(errno, unix.EINTR) {
			return 0, fmt.Errorf("io_getevents: %w", errno)
		}
	}
	defer c.release()
	if c.event.result < 0 {
		return 0, unix.Errno(-c.event.result)
	}
	return int(c.event.result), nil
}
