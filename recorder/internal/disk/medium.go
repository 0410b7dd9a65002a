package disk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
)

// segmentBytes is the most that one lock covers, and so the most that is atomic.
const segmentBytes = 64 << 10

// medium is durable storage without an end, on which each aligned page is atomic.
type medium interface {
	do(request) error
	close() error
}

func openMedium(path string) (medium, error) {
	if path == "" {
		return &memory{}, nil
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the built-in disk's file: %w", err)
	}
	// A new file's name must last too.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = errors.Join(folder.Sync(), folder.Close()) // not every system can sync a folder
	}
	return &file{file: f}, nil
}

// stripes is prime, so that addresses a power of two apart get different locks.
const stripes = 61

type segment [segmentBytes / pageBytes]*[pageBytes]byte

// memory holds only the pages that have data.
type memory struct {
	stripes [stripes]struct {
		sync.Mutex
		segments map[int64]*segment
	}
}

func (m *memory) do(r request) error { return r.split(segmentBytes, m.doSegment) }

func (m *memory) doSegment(r request) error {
	index := r.offsetBytes / segmentBytes
	stripe := &m.stripes[index%stripes]
	stripe.Lock()
	defer stripe.Unlock()
	s := stripe.segments[index]
	if s == nil {
		if r.op != opWrite {
			clear(r.data)
			return nil
		}
		if stripe.segments == nil {
			stripe.segments = map[int64]*segment{}
		}
		s = new(segment)
		stripe.segments[index] = s
	}
	err := r.split(pageBytes, s.doPage)
	if r.data == nil && *s == (segment{}) {
		delete(stripe.segments, index)
	}
	return err
}

func (s *segment) doPage(r request) error {
	page := &s[r.offsetBytes%segmentBytes/pageBytes]
	switch {
	case r.data == nil && r.lengthBytes == pageBytes:
		*page = nil
	case *page == nil && r.op != opWrite:
		clear(r.data)
	default:
		if *page == nil {
			*page = new([pageBytes]byte)
		}
		r.applyTo((*page)[:], roundDown(r.offsetBytes, pageBytes))
	}
	return nil
}

func (m *memory) close() error {
	for i := range m.stripes {
		m.stripes[i].segments = nil
	}
	return nil
}

// file is a medium that outlives its process, and a power cut.
type file struct {
	file *os.File
	// A file system lets a read see half of a write.
	locks [stripes]sync.Mutex

	syncing sync.Mutex
	failure error
}

func (f *file) do(r request) error {
	if err := r.split(segmentBytes, f.doSegment); err != nil || r.op == opRead || r.unsynced {
		return err
	}
	return f.sync()
}

// sync fails for good once it has, since the kernel may have dropped the data, and reports that only once.
func (f *file) sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.failure == nil {
		f.failure = f.file.Sync()
	}
	return f.failure
}

func (f *file) doSegment(r request) error {
	lock := &f.locks[r.offsetBytes/segmentBytes%stripes]
	lock.Lock()
	defer lock.Unlock()
	switch r.op {
	case opRead:
		return f.read(r.data, r.offsetBytes)
	case opWrite:
		_, err := f.file.WriteAt(r.data, r.offsetBytes)
		return err
	}
	// Writing zeros only over data keeps the file sparse on every system.
	p := make([]byte, r.lengthBytes)
	if err := f.read(p, r.offsetBytes); err != nil || allZero(p) {
		return err
	}
	clear(p)
	_, err := f.file.WriteAt(p, r.offsetBytes)
	return err
}

func (f *file) read(p []byte, offsetBytes int64) error {
	n, err := f.file.ReadAt(p, offsetBytes)
	if errors.Is(err, io.EOF) {
		clear(p[n:])
		return nil
	}
	return err
}

func (f *file) close() error { return errors.Join(f.sync(), f.file.Close()) }
