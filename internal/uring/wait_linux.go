package uring

import (
	"syscall"
	_ "unsafe" // for go:linkname

	"golang.org/x/sys/unix"
)

// Wait sends what is queued and waits for a completion. It may return without one.
func (r *Ring) Wait() error {
	return enterError(enterAndSleep(uintptr(r.fd), r.queued()))
}

// enterAndSleep tells Go's scheduler that the call will block. After an
// ordinary system call begins, its thread keeps its place among the GOMAXPROCS
// until the runtime's monitor notices. With a queue for each processor, the
// goroutines that a queue has just woken would wait for that every time.
//
//go:nosplit
//go:norace
func enterAndSleep(fd, queued uintptr) unix.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall6(unix.SYS_IO_URING_ENTER, fd, queued, 1, enterGetEvents, 0, 0)
	exitsyscall()
	return errno
}

// The runtime keeps these two open to other packages: see go.dev/issue/67401.

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
