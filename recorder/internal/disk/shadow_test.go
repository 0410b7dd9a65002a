package disk

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"maps"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stampede/stampede/ublk"
)

// garbled is the value of a sector that holds no single write.
const garbled = ^uint64(0)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func filled(value uint64, lengthBytes int64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, value), int(lengthBytes/8))
}

// shadow drives a disk one request at a time, and notes each read that a
// correct disk could not have given.
type shadow struct {
	t    *testing.T
	disk *Disk
	last uint64
	// now is what a sector may read as, and kept what it may after a crash. Absent means zeros.
	now, kept map[int64][]uint64
	wrong     []string
}

func newShadow(t *testing.T, c Config) *shadow {
	d, err := New(c)
	must(t, err)
	s := &shadow{t: t, disk: d, now: map[int64][]uint64{}, kept: map[int64][]uint64{}}
	for at := int64(0); at < c.BaseBytes; at += minSectorBytes {
		s.changed(at, minSectorBytes, baseValue(at), true)
	}
	return s
}

func baseValue(offsetBytes int64) uint64 { return 1<<40 + uint64(offsetBytes) }

// withBase gives the disk a base in which each sector is different.
func (c Config) withBase(sizeBytes int64) Config {
	var data []byte
	for at := int64(0); at < sizeBytes; at += minSectorBytes {
		data = append(data, filled(baseValue(at), minSectorBytes)...)
	}
	c.Base, c.BaseBytes = bytes.NewReader(data), sizeBytes
	return c
}

func (s *shadow) migrate() { must(s.t, s.disk.Migrate()) }

// migrateAround runs inner early in a migration. It needs synctest's clock.
func (s *shadow) migrateAround(inner func()) {
	done := s.startMigration()
	inner()
	must(s.t, <-done)
}

func (s *shadow) startMigration() <-chan error {
	done := make(chan error, 1)
	go func() { done <- s.disk.Migrate() }()
	synctest.Wait()
	return done
}

// snapshot takes one, and returns a function that compares a part of it with the disk as it was before.
func (s *shadow) snapshot() func(offsetBytes, lengthBytes int64) {
	then := maps.Clone(s.now)
	taken, err := s.disk.Snapshot()
	must(s.t, err)
	return func(offsetBytes, lengthBytes int64) {
		s.compare(taken, offsetBytes, lengthBytes, then, func() map[int64][]uint64 { return then })
	}
}

func orZeros(values []uint64) []uint64 {
	if values == nil {
		return []uint64{0}
	}
	return slices.Clip(values)
}

func (s *shadow) changed(offsetBytes, lengthBytes int64, value uint64, durable bool) {
	for at := offsetBytes; at < offsetBytes+lengthBytes; at += minSectorBytes {
		s.now[at], s.kept[at] = []uint64{value}, append(orZeros(s.kept[at]), value)
		if durable || s.disk.cache == nil {
			s.kept[at] = s.now[at]
		}
	}
}

func (s *shadow) store(write func([]byte, int64) (int, error), offsetBytes, lengthBytes int64, durable bool) {
	s.last++
	value := s.last
	_, err := write(filled(value, lengthBytes), offsetBytes)
	must(s.t, err)
	s.changed(offsetBytes, lengthBytes, value, durable)
}

func (s *shadow) write(offsetBytes, lengthBytes int64) {
	s.store(s.disk.Backend().WriteAt, offsetBytes, lengthBytes, false)
}

func (s *shadow) writeFUA(offsetBytes, lengthBytes int64) {
	write := s.disk.Backend().WriteAt
	if cached, ok := s.disk.Backend().(ublk.FUAWriter); ok {
		write = cached.WriteAtFUA
	}
	s.store(write, offsetBytes, lengthBytes, true)
}

func (s *shadow) zero(offsetBytes, lengthBytes int64) {
	must(s.t, s.disk.Backend().(ublk.Zeroer).WriteZeroes(offsetBytes, lengthBytes, true))
	s.changed(offsetBytes, lengthBytes, 0, false)
}

func (s *shadow) discard(offsetBytes, lengthBytes int64) {
	must(s.t, s.disk.Backend().(ublk.Discarder).Discard(offsetBytes, lengthBytes))
	s.changed(offsetBytes, lengthBytes, 0, false)
}

func (s *shadow) flush() {
	covered := maps.Clone(s.now)
	if cached, ok := s.disk.Backend().(ublk.Flusher); ok {
		must(s.t, cached.Flush())
	}
	for at, values := range covered {
		s.kept[at] = slices.Compact(slices.Sorted(slices.Values(slices.Concat(values, s.now[at]))))
	}
}

func (s *shadow) crash() {
	must(s.t, s.disk.Crash())
	must(s.t, s.disk.Recover())
	s.now = maps.Clone(s.kept)
}

// forget keeps the shadow small, by dropping what lies where no read will go.
func (s *shadow) forget(fromBytes int64) {
	beyond := func(at int64, _ []uint64) bool { return at >= fromBytes }
	maps.DeleteFunc(s.now, beyond)
	maps.DeleteFunc(s.kept, beyond)
}

// read returns each sector's value.
func (s *shadow) read(offsetBytes, lengthBytes int64) []uint64 {
	return s.compare(s.disk.Backend(), offsetBytes, lengthBytes, maps.Clone(s.now), func() map[int64][]uint64 { return s.now })
}

func (s *shadow) compare(r io.ReaderAt, offsetBytes, lengthBytes int64, before map[int64][]uint64, after func() map[int64][]uint64) (values []uint64) {
	p := filled(garbled, lengthBytes)
	if _, err := r.ReadAt(p, offsetBytes); err != nil {
		s.wrong = append(s.wrong, err.Error())
		return nil
	}
	for sector := range slices.Chunk(p, minSectorBytes) {
		value := binary.LittleEndian.Uint64(sector)
		if !bytes.Equal(sector, filled(value, minSectorBytes)) {
			value = garbled
		}
		allowed := slices.Concat(orZeros(before[offsetBytes]), orZeros(after()[offsetBytes]))
		if !slices.Contains(allowed, value) {
			s.wrong = append(s.wrong, fmt.Sprintf("offset %d holds %d, not one of %v", offsetBytes, value, allowed))
		}
		values, offsetBytes = append(values, value), offsetBytes+minSectorBytes
	}
	return values
}

// race runs inner inside the window that outer opens, or after outer if it opens none.
func (s *shadow) race(outer, inner func()) {
	pending := true
	s.disk.injector.meanwhile = func() {
		if pending {
			pending = false
			inner()
		}
	}
	outer()
	s.disk.injector.meanwhile()
}
