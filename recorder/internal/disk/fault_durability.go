package disk

// Faults that only a crash reveals.

import (
	"cmp"
	"encoding/binary"
	"slices"
	"sync"
	"time"
)

func flushIgnored(in *injector, below layer) layer {
	return func(r request) error {
		if r.op == opFlush && in.due() {
			in.fire()
			return nil
		}
		return below(r)
	}
}

// flushEarly answers a flush once it has scheduled the writeback.
func flushEarly(in *injector, below layer) layer {
	var mu sync.Mutex
	var scheduled time.Time
	in.onRecover = func() error {
		scheduled = time.Time{}
		return nil
	}
	return func(r request) error {
		if r.op != opFlush || !in.due() {
			return below(r)
		}
		in.fire()
		mu.Lock()
		defer mu.Unlock()
		if now := time.Now(); !now.Before(scheduled) {
			scheduled = now.Add(in.window)
			in.disk.after(in.window, below, r)
		}
		return nil
	}
}

func fuaIgnored(in *injector, below layer) layer {
	return func(r request) error {
		if r.fua && in.due() {
			in.fire()
			r.fua = false
		}
		return below(r)
	}
}

// dirtyRace marks a page clean after writing it back, though it has changed
// meanwhile. Reads find the change in the cache, and no flush ever saves it.
func dirtyRace(in *injector, below layer) layer {
	in.disk.cache.duringWriteback = in.pause
	in.disk.cache.dropsDirtyMark = in.strikes
	return below
}

// mapBeforeData gives a new chunk used space, and makes that durable at once.
// The zeros and the data that should cover what the space held wait in the cache.
func mapBeforeData(in *injector, below layer) layer {
	a := newAllocation()
	used := usedSpace{data: make([]byte, in.chunkBytes)}
	current := make([]byte, in.chunkBytes)
	c := in.disk.cache
	allocate := func(startBytes int64) error {
		// A chunk that holds data was allocated before this process started.
		if err := below(reading(current, startBytes)); err != nil || !allZero(current) || allZero(used.data) || !in.due() {
			return err
		}
		in.fire()
		c.writeback.Lock()
		defer c.writeback.Unlock()
		if err := c.store(zeroing(startBytes, in.chunkBytes)); err != nil {
			return err
		}
		return c.below(writing(used.data, startBytes))
	}
	return in.byChunk(below, func(r request) error {
		if !r.modifies() {
			return below(r)
		}
		a.Lock()
		defer a.Unlock()
		if start := in.chunkStart(r); r.op == opWrite && !a.warm[start] {
			a.warm[start] = true
			if err := allocate(start); err != nil {
				return err
			}
		}
		used.remember(r.data)
		return below(r)
	})
}

// The journal is a ring on the medium, past the end of the disk. A record is a
// page of data, then a page that starts with its number, offset and length.
const (
	journalRecords     = 64
	journalRecordBytes = 2 * pageBytes
)

// staleReplay journals the first page of each FUA write, and does not revoke
// the record when another command changes the same sectors.
func staleReplay(in *injector, below layer) layer {
	journalBytes := roundUp(in.disk.sizeBytes, segmentBytes)
	in.onRecover = func() error { return replayJournal(in, journalBytes) }
	var mu sync.Mutex
	var number uint64
	record := make([]byte, journalRecordBytes)
	return func(r request) error {
		if err := below(r); err != nil || !r.fua || !in.due() {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		number++
		length := copy(record[:pageBytes], r.data)
		binary.LittleEndian.PutUint64(record[pageBytes:], number)
		binary.LittleEndian.PutUint64(record[pageBytes+8:], uint64(r.offsetBytes))
		binary.LittleEndian.PutUint64(record[pageBytes+16:], uint64(length))
		return in.disk.powered(writing(record, journalBytes+int64(number%journalRecords)*journalRecordBytes))
	}
}

func replayJournal(in *injector, journalBytes int64) error {
	medium := in.disk.medium
	journal := make([]byte, journalRecords*journalRecordBytes)
	if err := medium.do(reading(journal, journalBytes)); err != nil {
		return err
	}
	field := func(record []byte, i int) uint64 { return binary.LittleEndian.Uint64(record[pageBytes+8*i:]) }
	records := slices.SortedFunc(slices.Chunk(journal, journalRecordBytes), func(a, b []byte) int {
		return cmp.Compare(field(a, 0), field(b, 0))
	})
	current := make([]byte, pageBytes)
	for _, record := range records {
		offset, length := field(record, 1), field(record, 2)
		if length > pageBytes || offset >= uint64(in.disk.sizeBytes) {
			continue // the file held something else here
		}
		if err := medium.do(reading(current[:length], int64(offset))); err != nil {
			return err
		}
		if !slices.Equal(current[:length], record[:length]) {
			in.fire()
		}
		if err := medium.do(writing(record[:length], int64(offset))); err != nil {
			return err
		}
	}
	return medium.do(zeroing(journalBytes, int64(len(journal))))
}
