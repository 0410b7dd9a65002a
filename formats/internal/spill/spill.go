// Package spill sorts any number of records in a fixed amount of memory. What
// does not fit goes to a temporary file in sorted runs, which a Cursor merges.
package spill

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unsafe"
)

const (
	defaultRunBytes = 8 << 20
	// readBytes is what a Cursor buffers of each run.
	readBytes = 16 << 10
)

// Key orders records by Time, and then by Rank. No two may have the same.
type Key struct{ Time, Rank int64 }

func (k Key) compare(other Key) int {
	if k.Time != other.Time {
		return cmp.Compare(k.Time, other.Time)
	}
	return cmp.Compare(k.Rank, other.Rank)
}

type entry struct {
	key      Key
	from, to int32
}

// Sorter takes records until Finish, and then hands out Cursors. The zero Sorter is ready for use.
type Sorter struct {
	// RunBytes is how much is sorted in memory, by default 8 MiB.
	RunBytes int

	entries []entry
	records []byte
	encoded []byte
	file    *os.File
	// named says that the file could not be removed while it is open.
	named bool
	// ends has the offset in file of the end of each run.
	ends []int64
}

// Add copies a record.
func (s *Sorter) Add(key Key, record []byte) error {
	s.entries = append(s.entries, entry{key, int32(len(s.records)), int32(len(s.records) + len(record))})
	s.records = append(s.records, record...)
	if len(s.records)+len(s.entries)*int(unsafe.Sizeof(entry{})) < cmp.Or(s.RunBytes, defaultRunBytes) {
		return nil
	}
	s.encodeRun()
	return s.writeRun()
}

// Finish ends the adding. Records that all fit in one run never touch a file.
func (s *Sorter) Finish() (err error) {
	if s.encodeRun(); s.file != nil {
		err = s.writeRun()
		s.encoded = nil
	}
	s.entries, s.records = nil, nil
	return err
}

func (s *Sorter) encodeRun() {
	slices.SortFunc(s.entries, func(a, b entry) int { return a.key.compare(b.key) })
	b, time := s.encoded[:0], int64(0)
	for _, e := range s.entries {
		b = binary.AppendVarint(binary.AppendVarint(b, e.key.Time-time), e.key.Rank)
		b = append(binary.AppendVarint(b, int64(e.to-e.from)), s.records[e.from:e.to]...)
		time = e.key.Time
	}
	s.encoded, s.entries, s.records = b, s.entries[:0], s.records[:0]
}

func (s *Sorter) writeRun() (err error) {
	end := int64(len(s.encoded))
	if s.file != nil {
		end += s.ends[len(s.ends)-1]
	} else if s.file, err = os.CreateTemp("", "stampede-history-"); err != nil {
		return fileError(err)
	} else {
		// Removed at once, it cannot outlive a process that is killed.
		s.named = os.Remove(s.file.Name()) != nil
	}
	s.ends = append(s.ends, end)
	if _, err := s.file.Write(s.encoded); err != nil {
		return fileError(err)
	}
	return nil
}

func fileError(err error) error {
	return fmt.Errorf("a long history is sorted in a temporary file, so set TMPDIR to a folder with room: %s", err.Error())
}

// Close releases the records.
func (s *Sorter) Close() (err error) {
	if s.file != nil {
		if err = s.file.Close(); s.named {
			err = errors.Join(err, os.Remove(s.file.Name()))
		}
	}
	*s = Sorter{RunBytes: s.RunBytes}
	return err
}

// Cursor reads a finished Sorter from the start. Several may be in use at once.
type Cursor struct {
	runs   runs
	record []byte
	err    error
}

// run stands before the record of its key, which is read only when its turn comes.
type run struct {
	in   *bufio.Reader
	key  Key
	size int64
}

// Cursor starts a reading.
func (s *Sorter) Cursor() *Cursor {
	c := &Cursor{}
	var stored io.ReaderAt = s.file
	ends, from := s.ends, int64(0)
	if s.file == nil {
		stored, ends = bytes.NewReader(s.encoded), []int64{int64(len(s.encoded))}
	}
	for _, end := range ends {
		if r := (&run{in: bufio.NewReaderSize(io.NewSectionReader(stored, from, end-from), int(min(end-from, readBytes)))}); c.advance(r) {
			c.runs = append(c.runs, r)
		}
		from = end
	}
	heap.Init(&c.runs)
	return c
}

// Next returns the next record, which is valid until the following call, or io.EOF.
func (c *Cursor) Next() (Key, []byte, error) {
	if c.err != nil {
		return Key{}, nil, fileError(c.err)
	} else if len(c.runs) == 0 {
		return Key{}, nil, io.EOF
	}
	r := c.runs[0]
	key := r.key
	c.record = slices.Grow(c.record[:0], int(r.size))[:r.size]
	if _, err := io.ReadFull(r.in, c.record); err != nil {
		return Key{}, nil, fileError(err)
	}
	if c.advance(r) {
		heap.Fix(&c.runs, 0)
	} else {
		heap.Pop(&c.runs)
	}
	return key, c.record, nil
}

func (c *Cursor) advance(r *run) (more bool) {
	var numbers [3]int64
	for i := range numbers {
		var err error
		if numbers[i], err = binary.ReadVarint(r.in); err != nil {
			if i > 0 || !errors.Is(err, io.EOF) {
				c.err = err
			}
			return false
		}
	}
	r.key, r.size = Key{r.key.Time + numbers[0], numbers[1]}, numbers[2]
	return true
}

type runs []*run

func (h *runs) Len() int           { return len(*h) }
func (h *runs) Less(i, j int) bool { return (*h)[i].key.compare((*h)[j].key) < 0 }
func (h *runs) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *runs) Push(r any)         { *h = append(*h, r.(*run)) }

func (h *runs) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
