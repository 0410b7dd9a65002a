package fusefs

import (
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
)

// Fsync implements fuse.RawFileSystem.
func (fs *FS) Fsync(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	h := fs.handle(in.Fh)
	c := h.call(faultlog.Sync, 0, uint64(fs.folder.UnsyncedBytes(h.node.inode)))
	status := fuse.OK
	ran := fs.run(cancel, c, func(decision inject.Decision) error {
		status = fs.syncFile(h, decision.Fault == faultlog.Writeback)
		return nil
	})
	if !ran.Ok() {
		return ran
	}
	return status
}

// syncFile fails as Linux does: once for each descriptor that was open when writeback failed, and never again.
func (fs *FS) syncFile(h *handle, fails bool) fuse.Status {
	n := h.node
	n.syncing.Lock()
	defer n.syncing.Unlock()
	switch {
	case fails && n.direct.Load():
		// What passed the page cache cannot be lost in it.
		return fuse.EIO
	case fails:
		fs.folder.FailWriteback(n.inode)
		n.failures.Add(1)
	default:
		fs.folder.SyncFile(n.inode)
	}
	failures := n.failures.Load()
	if told := h.toldFailures.Swap(failures); told != failures && h.opener.role() == roleServer {
		return fuse.Status(unix.EIO)
	}
	fs.countSync(h)
	return fuse.OK
}

func (fs *FS) countSync(h *handle) {
	if !h.opener.stranger {
		fs.usage.Syncs.Add(1)
	}
}

// ForgetFailures lets the next sync of each file succeed, and cover what a failed writeback had left out.
func (fs *FS) ForgetFailures() {
	fs.folder.RetryWriteback()
	fs.mu.RLock()
	defer fs.mu.RUnlock()
	for _, h := range fs.handles {
		h.toldFailures.Store(h.node.failures.Load())
	}
}
