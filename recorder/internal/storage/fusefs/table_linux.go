package fusefs

import (
	"sync"
	"sync/atomic"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// node is an inode that the kernel knows. Its O_PATH descriptor follows it
// through renames, and no symbolic link can lead a call out of the folder.
type node struct {
	fd      int
	inode   volatile.Inode
	lookups uint64
	// paged says that the kernel has read some of it into the page cache.
	paged atomic.Bool
	// direct says that it has been written with O_DIRECT.
	direct atomic.Bool
	// failures counts the failed writebacks. syncing puts each before or after any other sync.
	failures atomic.Int64
	syncing  sync.Mutex
}

// handle is an open file or folder. Its file is nil unless it may be written.
type handle struct {
	fd   int
	node *node
	file *volatile.File
	// name is the path that it had at its first call, for the places of faults.
	name   func() string
	opener caller
	// synchronous says that it was opened with O_SYNC or O_DSYNC.
	synchronous bool
	// toldFailures is how many of its node's failures it has reported, or came too late for.
	toldFailures atomic.Int64

	mu sync.Mutex
	// readEnds has, by thread, the end of its last read if that was long.
	readEnds map[uint32]uint64
}

// table holds what the kernel refers to by number.
type table struct {
	mu      sync.RWMutex
	last    uint64
	nodes   map[uint64]*node
	ids     map[volatile.Inode]uint64
	handles map[uint64]*handle
}

func newTable(root *node) table {
	return table{
		last: markerID, nodes: map[uint64]*node{fuse.FUSE_ROOT_ID: root},
		ids: map[volatile.Inode]uint64{}, handles: map[uint64]*handle{},
	}
}

func (t *table) node(id uint64) *node {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.nodes[id]
}

func (t *table) handle(id uint64) *handle {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.handles[id]
}

func (t *table) name(parent uint64, base string) volatile.Name {
	return volatile.Name{Dir: t.node(parent).fd, Base: base}
}

func (t *table) path(id uint64) string { return volatile.Path(t.node(id).fd) }

// addNode takes over fd, and counts one lookup.
func (t *table) addNode(fd int, inode volatile.Inode) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	id, known := t.ids[inode]
	if known {
		closeFD(fd)
	} else {
		t.last++
		id = t.last
		t.ids[inode], t.nodes[id] = id, &node{fd: fd, inode: inode}
	}
	t.nodes[id].lookups++
	return id
}

// addMarker takes over fd.
func (t *table) addMarker(fd int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.nodes[markerID] = &node{fd: fd}
}

func (t *table) forget(id, lookups uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n := t.nodes[id]
	if n == nil || id <= markerID {
		return
	}
	if n.lookups -= lookups; n.lookups == 0 {
		closeFD(n.fd)
		delete(t.nodes, id)
		delete(t.ids, n.inode)
	}
}

func (t *table) addHandle(h *handle) uint64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.last++
	t.handles[t.last] = h
	return t.last
}

func (t *table) release(id uint64, folder *volatile.Folder) {
	t.mu.Lock()
	h := t.handles[id]
	delete(t.handles, id)
	t.mu.Unlock()
	h.close(folder)
}

func (h *handle) close(folder *volatile.Folder) {
	if closeFD(h.fd); h.file != nil {
		folder.Release(h.file)
	}
}

// closeAll is for the end of a mount, when the kernel releases and forgets nothing any more.
func (t *table) closeAll(folder *volatile.Folder) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, h := range t.handles {
		h.close(folder)
	}
	for id, n := range t.nodes {
		if id != fuse.FUSE_ROOT_ID {
			closeFD(n.fd)
		}
	}
}

func closeFD(fd int) {
	_ = unix.Close(fd) // every write has reported its own error
}
