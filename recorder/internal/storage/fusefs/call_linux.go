package fusefs

import (
	"errors"
	"fmt"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// call is a request that may change something, or get a fault.
type call struct {
	// Request has no Op if the call never gets a fault.
	inject.Request
	caller caller
	// node is the file that it is about, or nil if it is about names.
	node *node
	// passesFence lets it through for as long as the server is dying.
	passesFence bool
}

// call begins one on an open file or folder.
func (h *handle) call(op faultlog.Op, offset, length uint64) call {
	return call{Request: inject.Request{File: h.name(), Op: op, Offset: int64(offset), Bytes: int(length)}, caller: h.opener, node: h.node}
}

// run runs a call as its caller's role has it, with the faults that the injector decides on.
func (fs *FS) run(cancel <-chan struct{}, c call, effect func(inject.Decision) error) fuse.Status {
	var decision inject.Decision
	role := c.caller.role()
	if role == roleStranger {
		return fs.doUntil(powerOff, cancel, func() error {
			defer fs.keep(c)
			return effect(decision)
		})
	}
	if role == roleServer && c.Op != "" {
		decision = fs.injector.Decide(c.Request)
	}
	time.Sleep(decision.Before)
	if role == roleServer && (c.Op == faultlog.Sync || c.Durable) && decision.Errno == 0 && !fs.admitSync(c.node.inode, decision) {
		return fuse.EIO
	}
	limit := powerFenced
	if c.passesFence {
		limit = powerOff
	}
	defer time.Sleep(decision.After)
	if decision.Errno != 0 && (decision.Fault != faultlog.Writeback || c.Op != faultlog.Sync) {
		status := fs.doUntil(limit, cancel, func() error { return nil })
		if status.Ok() {
			return fuse.Status(decision.Errno)
		}
		return status
	}
	return fs.doUntil(limit, cancel, func() error { return effect(decision) })
}

// keep puts a stranger's change out of the reach of a cut, together with all that it may build on.
func (fs *FS) keep(c call) {
	if c.Op == faultlog.Read || c.Op == faultlog.Sync {
		return
	}
	fs.usage.StrangersChanges.Add(1)
	fs.folder.SyncNames()
	if c.node != nil {
		fs.folder.Keep(c.node.inode)
	}
}

// do runs a call that changes nothing which a cut could take, unless it is fenced.
func (fs *FS) do(cancel <-chan struct{}, effect func() error) fuse.Status {
	return fs.doUntil(powerFenced, cancel, effect)
}

// doUntil also notices where the host, and not the injector, is why a call failed.
func (fs *FS) doUntil(limit power, cancel <-chan struct{}, effect func() error) fuse.Status {
	err := fs.pass(limit, cancel, effect)
	if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
		fs.folder.Fail(err)
	} else if (errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)) && fs.folder.Remembers() {
		fs.folder.Fail(err)
	}
	return fuse.ToStatus(err)
}

// refuseLocked fails for a real file on which a program outside the mount has a lock that the opener could not see.
func (fs *FS) refuseLocked(fd int, writable bool) error {
	wanted, whole := unix.Flock_t{Type: unix.F_RDLCK}, unix.LOCK_SH
	if writable {
		wanted.Type, whole = unix.F_WRLCK, unix.LOCK_EX
	}
	// Asking about flock means taking it, which a second open must not mistake for another program's.
	fs.probing.Lock()
	defer fs.probing.Unlock()
	rangeErr := unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &wanted)
	wholeErr := unix.Flock(fd, whole|unix.LOCK_NB)
	_ = unix.Flock(fd, unix.LOCK_UN) // it fails only where there are no locks
	if (rangeErr != nil || wanted.Type == unix.F_UNLCK) && !errors.Is(wholeErr, unix.EWOULDBLOCK) {
		return nil
	}
	fs.folder.Fail(fmt.Errorf("%q is busy: another program holds a lock on it, so it was not opened; stop that program", fs.folder.PathOf(volatile.Name{Dir: fd})))
	return unix.EBUSY
}
