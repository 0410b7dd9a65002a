package fusefs

// The kernel tells FUSE nothing of sync and syncfs, but both write back every
// dirty page. So a SyncWatcher keeps one page of a hidden file dirty, and a write
// of that page makes the whole folder durable. So does the kernel's own writeback
// of it, which would have taken the server's data to a real disk too.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/child"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
)

const (
	watcherName = "stampede-sync-watcher"
	markerName  = ".stampede-sync"
	markerID    = fuse.FUSE_ROOT_ID + 1
	// pagingAfterSync is how long the other pages of a sync may take to arrive, since it does not wait for them.
	pagingAfterSync = time.Second
)

func init() { child.Main(watcherName, keepDirty) }

// SyncWatcher is the process that maps the page. One that mapped a page of its own
// file system could not be killed, since its end would wait for its own reply.
type SyncWatcher struct{ *child.Process }

// StartSyncWatcher starts one, which serves one mount after another.
func StartSyncWatcher() (*SyncWatcher, error) {
	p, err := child.Start(watcherName, nil, nil, os.Stderr)
	if err != nil {
		return nil, err
	}
	return &SyncWatcher{p}, nil
}

// dirty returns when no write of the page is under way, and it is dirty. A path moves it to a new mount first.
func (w *SyncWatcher) dirty(path string) error {
	var failure string
	err := w.Call([]byte(path), &failure)
	if err == nil && failure != "" {
		err = errors.New(failure)
	}
	if err != nil {
		return fmt.Errorf("watch for sync and syncfs: %w", err)
	}
	return nil
}

func keepDirty(link *child.Link) {
	var page []byte
	for {
		var path []byte
		err := link.Receive(&path)
		if err != nil {
			return
		}
		if len(path) > 0 {
			_ = unix.Munmap(page) // there is none at first
			page, err = mapPage(string(path))
		}
		if err == nil {
			// Unlike a store, a system call gets an error and no signal if the file system has gone.
			_, err = unix.Getrandom(page, 0)
		}
		failure := ""
		if err != nil {
			failure = err.Error()
		}
		_ = link.Send(failure) // the file system's end shows on the receiving side
	}
}

func mapPage(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer closeFD(fd)
	return unix.Mmap(fd, 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

// marker is the hidden file, which has one byte.
type marker struct {
	watcher *SyncWatcher
	// written says that a sync has come, which the folder has yet to follow.
	written     atomic.Bool
	writtenAtNs atomic.Int64

	following sync.Mutex
	stopped   bool
}

// watchSyncs needs the mount to be served.
func (fs *FS) watchSyncs(path string) error {
	fd, err := unix.MemfdCreate(markerName, unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	fs.addMarker(fd)
	if err := errors.Join(unix.Ftruncate(fd, 1), unix.Fchmod(fd, 0o600)); err != nil {
		return err
	}
	return fs.marker.watcher.dirty(filepath.Join(path, markerName))
}

func (fs *FS) lookupMarker(out *fuse.EntryOut) error {
	var st syscall.Stat_t
	err := syscall.Fstat(fs.node(markerID).fd, &st)
	out.NodeId = markerID
	out.FromStat(&st)
	return err
}

// markerWritten must return before the page can be made dirty again.
func (fs *FS) markerWritten() {
	fs.marker.writtenAtNs.Store(time.Now().UnixNano())
	fs.marker.written.Store(true)
	go fs.followSync(noWait)
}

// justSynced reports whether a page that the kernel writes back now may be part of a sync.
func (m *marker) justSynced() bool {
	return time.Since(time.Unix(0, m.writtenAtNs.Load())) < pagingAfterSync
}

// syncWait says whether to wait for a sync that is on its way.
type syncWait uint8

const (
	noWait syncWait = iota
	wait
	waitAndStop
)

// followSync makes the folder durable if a sync has come.
func (fs *FS) followSync(how syncWait) {
	m := &fs.marker
	m.following.Lock()
	defer m.following.Unlock()
	if m.stopped || m.watcher == nil {
		return
	}
	if m.stopped = how == waitAndStop; how != noWait {
		fs.folder.Fail(m.watcher.dirty(""))
	}
	if !m.written.Swap(false) {
		return
	}
	// A sync that finds the page clean goes unseen, so the page comes first.
	fs.folder.Fail(m.watcher.dirty(""))
	fs.folder.Sync()
	fs.usage.Syncs.Add(1)
	fs.injector.Decide(inject.Request{File: ".", Op: faultlog.Sync, MustSucceed: true})
}

// Sync makes the folder durable. It first waits for a sync that is on its way, which would otherwise cover later writes.
func (fs *FS) Sync() {
	fs.followSync(wait)
	fs.folder.Sync()
}

// Stop returns when nothing will reach the files through this mount any more.
func (fs *FS) Stop() {
	fs.followSync(waitAndStop)
	fs.set(powerOff)
}
