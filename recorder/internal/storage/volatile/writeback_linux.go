package volatile

import "slices"

// span is a range of bytes that was changed since the last sync.
type span struct {
	from, to int64
	// cached says that it was written, and so waits in the page cache.
	cached bool
}

// FailWriteback does what Linux does when a sync fails: it takes a file's written pages
// for clean. They can still be read, but no sync covers one until it is changed again.
func (f *Folder) FailWriteback(inode Inode) {
	f.change(inode, func(file *File) {
		file.failed = f.options.Writeback && !file.log.empty()
		file.dirty = slices.DeleteFunc(file.dirty, func(s span) bool { return s.cached })
		file.unsyncedBytes.Store(0)
	})
}

// RetryWriteback has the next sync of each file cover what FailWriteback left out.
func (f *Folder) RetryWriteback() {
	for _, file := range f.useAll() {
		file.mu.Lock()
		file.failed = false
		file.mu.Unlock()
		f.Release(file)
	}
}

func (f *File) sync() {
	if !f.failed {
		f.forget()
		return
	}
	dirty := f.dirty
	f.dirty = nil
	f.unsyncedBytes.Store(0)
	f.syncSize()
	for _, s := range dirty {
		f.syncRange(s.from, s.to)
	}
}

// syncRange makes a range durable, and leaves the rest as it is. A page that failed is written whole.
func (f *File) syncRange(from, to int64) {
	if f.failed {
		from, to = from&^(pageBytes-1), (to+pageBytes-1)&^(pageBytes-1)
	}
	if !f.log.empty() && from < to {
		f.check(f.log.add(entry{Kind: madeDurable, Offset: from, Length: to - from}))
	}
}

// syncSize makes the present size durable. With it goes all before a truncation, whose data must not come back.
func (f *File) syncSize() {
	if f.shrunk {
		f.forget()
	} else if f.resized {
		f.resized = false
		f.check(f.log.add(entry{Kind: sizeDurable}))
	}
}
