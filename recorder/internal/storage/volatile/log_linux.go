package volatile

import (
	"encoding/binary"
	"iter"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	// A log goes to disk when it holds fileBufferBytes, or when all of them hold folderBufferBytes.
	fileBufferBytes   = 4 << 20
	folderBufferBytes = 64 << 20
	// Past maxLogBytes a file counts as written back, as it would be by any kernel.
	maxLogBytes = 8 << 30
)

type entryKind uint64

const (
	// wasData follows the Length bytes that Offset held.
	wasData entryKind = iota
	wasHole
	// hadSize has the size in Offset.
	hadSize
	// madeDurable says that no earlier entry applies to the range.
	madeDurable
	// sizeDurable says that no earlier hadSize applies.
	sizeDurable
)

// entry is a part of what one change replaced.
type entry struct {
	Kind           entryKind
	Change         uint64
	Offset, Length int64
	// ChangedBytes is how much of the range the change was aimed at, and WholeBytes the size of all of it.
	ChangedBytes, WholeBytes int64
}

const entryBytes = 6 * 8

// undoLog holds one file's entries, each after its data, so that it can be read
// from the end. The older part is in a file without a name.
type undoLog struct {
	folder       *Folder
	buffer       []byte
	spill        *os.File
	spilledBytes int64
}

func (l *undoLog) sizeBytes() int64 { return l.spilledBytes + int64(len(l.buffer)) }

func (l *undoLog) empty() bool { return l.sizeBytes() == 0 }

// room returns the place for the data of the next entry.
func (l *undoLog) room(n int) []byte {
	l.setBuffer(slices.Grow(l.buffer, n+entryBytes))
	return l.buffer[len(l.buffer):][:n]
}

func (l *undoLog) setBuffer(b []byte) {
	if grown := cap(b) - cap(l.buffer); grown != 0 {
		l.folder.bufferedBytes.Add(int64(grown))
	}
	l.buffer = b
}

func (l *undoLog) add(e entry) error {
	b := l.buffer
	if e.Kind == wasData {
		b = b[:len(b)+int(e.Length)]
	}
	for _, field := range [...]uint64{uint64(e.Kind), e.Change, uint64(e.Offset), uint64(e.Length), uint64(e.ChangedBytes), uint64(e.WholeBytes)} {
		b = binary.NativeEndian.AppendUint64(b, field)
	}
	if l.setBuffer(b); len(b) < fileBufferBytes && !l.shortOfMemory() {
		return nil
	}
	return l.flush()
}

func (l *undoLog) shortOfMemory() bool { return l.folder.bufferedBytes.Load() > folderBufferBytes }

func (l *undoLog) flush() error {
	if l.spill == nil {
		// The folder's own disk has room for its data, while /tmp may be memory.
		fd, err := unix.Openat(l.folder.Root(), ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		if err != nil {
			fd, err = unix.Open(os.TempDir(), unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
		}
		if err != nil {
			return os.NewSyscallError("make a temporary file", err)
		}
		l.spill = os.NewFile(uintptr(fd), "a temporary file")
	}
	n, err := l.spill.Write(l.buffer)
	l.spilledBytes += int64(n)
	l.clearBuffer()
	return err
}

func (l *undoLog) clearBuffer() {
	if l.buffer = l.buffer[:0]; l.shortOfMemory() {
		l.setBuffer(nil)
	}
}

func (l *undoLog) reset() {
	if l.spill != nil {
		go l.spill.Close() //nolint:errcheck // Its content is not wanted, and freeing a large file is slow.
	}
	l.spill, l.spilledBytes = nil, 0
	l.clearBuffer()
}

// read calls use with the entries and their data, from the newest to the oldest.
func (l *undoLog) read(use func(iter.Seq2[entry, []byte]) error) error {
	var spilled []byte
	if l.spilledBytes > 0 {
		var err error
		if spilled, err = unix.Mmap(int(l.spill.Fd()), 0, int(l.spilledBytes), unix.PROT_READ, unix.MAP_SHARED); err != nil {
			return err
		}
		defer unix.Munmap(spilled) //nolint:errcheck // It fails only for a range that is not mapped.
	}
	return use(func(yield func(entry, []byte) bool) {
		for _, rest := range [][]byte{l.buffer, spilled} {
			for len(rest) > 0 {
				fields := rest[len(rest)-entryBytes:]
				field := func(i int) uint64 { return binary.NativeEndian.Uint64(fields[8*i:]) }
				e := entry{entryKind(field(0)), field(1), int64(field(2)), int64(field(3)), int64(field(4)), int64(field(5))}
				var data []byte
				if rest = rest[:len(rest)-entryBytes]; e.Kind == wasData {
					rest, data = rest[:len(rest)-int(e.Length)], rest[len(rest)-int(e.Length):]
				}
				if !yield(e, data) {
					return
				}
			}
		}
	})
}
