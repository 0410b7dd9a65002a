package main

// Backends that the built-in disk does not model, taken through the whole pipeline.

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/ublk"
)

const storeBytes = 4 << 20

// store is a correct disk. The backends below add to it, with its lock held.
type store struct {
	mu   sync.Mutex
	data [storeBytes]byte
}

func (s *store) ReadAt(p []byte, offsetBytes int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(p, s.data[offsetBytes:]), nil
}

func (s *store) WriteAt(p []byte, offsetBytes int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return copy(s.data[offsetBytes:], p), nil
}

func judged(t *testing.T, backend ublk.Backend, o recorder.Options) (verdict checker.Verdict, report string) {
	t.Helper()
	var log bytes.Buffer
	o.Backend, o.SizeBytes, o.Seed = backend, storeBytes, 1
	if err := recorder.Record(t.Context(), &log, o); err != nil {
		t.Fatal(err)
	}
	result := checker.CheckStream(t.Context(), "log", &log, checker.Options{})
	var text strings.Builder
	if err := checker.WriteText(&text, result); err != nil {
		t.Fatal(err)
	}
	return result.Verdict, text.String()
}

// shredder is correct, but gives way to other requests after any byte.
type shredder struct{ store }

func (*shredder) inShreds(do func([]byte, int64) (int, error), p []byte, offsetBytes int64) (int, error) {
	for done := 0; done < len(p); runtime.Gosched() {
		n, _ := do(p[done:min(done+1+rand.IntN(200), len(p))], offsetBytes+int64(done))
		done += n
	}
	return len(p), nil
}

func (s *shredder) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return s.inShreds(s.store.ReadAt, p, offsetBytes)
}

func (s *shredder) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return s.inShreds(s.store.WriteAt, p, offsetBytes)
}

func TestTearingAtAnyByteIsNoViolation(t *testing.T) {
	t.Parallel()
	if verdict, report := judged(t, new(shredder), recorder.Options{LengthBytes: 2048, Ops: 20_000}); verdict != checker.Pass {
		t.Error(report)
	}
}

// stream counts the requests in a row that began where the last one ended.
type stream struct{ end, length int64 }

func (s *stream) follow(p []byte, offsetBytes int64) int64 {
	if s.length++; offsetBytes != s.end {
		s.length = 1
	}
	s.end = offsetBytes + int64(len(p))
	return s.length
}

// staleReadAhead fetches ahead of six reads in a row, and writes leave that alone.
type staleReadAhead struct {
	store
	reads stream
	ahead []byte
}

func (s *staleReadAhead) ReadAt(p []byte, offsetBytes int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	copy(p, s.data[offsetBytes:])
	if s.reads.follow(p, offsetBytes) < 6 {
		s.ahead = nil
		return len(p), nil
	}
	if s.ahead = s.ahead[copy(p, s.ahead):]; len(s.ahead) == 0 {
		s.ahead = bytes.Clone(s.data[s.reads.end:min(s.reads.end+128<<10, storeBytes)])
	}
	return len(p), nil
}

// shortGather has room for 16 writes in a row, and drops the next.
type shortGather struct {
	store
	writes stream
}

func (s *shortGather) WriteAt(p []byte, offsetBytes int64) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writes.follow(p, offsetBytes) != 17 {
		copy(s.data[offsetBytes:], p)
	}
	return len(p), nil
}

// zeroSkipper takes zeros to need no storing.
type zeroSkipper struct{ store }

func (s *zeroSkipper) WriteAt(p []byte, offsetBytes int64) (int, error) {
	if bytes.Count(p, []byte{0}) == len(p) {
		return len(p), nil
	}
	return s.store.WriteAt(p, offsetBytes)
}

// cached keeps a second copy, which is all that a crash leaves.
type cached struct {
	store
	durable [storeBytes]byte
	dirty   bool
	// zeroesDirty is true of a correct disk.
	zeroesDirty bool
}

func (c *cached) WriteAt(p []byte, offsetBytes int64) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dirty = true
	return copy(c.data[offsetBytes:], p), nil
}

func (c *cached) WriteZeroes(offsetBytes, lengthBytes int64, _ bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dirty = c.dirty || c.zeroesDirty
	clear(c.data[offsetBytes:][:lengthBytes])
	return nil
}

func (c *cached) Flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dirty {
		c.durable, c.dirty = c.data, false
	}
	return nil
}

var _ recorder.Crasher = (*cached)(nil)

// Crash leaves the loss to Recover, when nothing is in flight.
func (*cached) Crash() error { return nil }

func (c *cached) Recover() error {
	c.data = c.durable
	return nil
}

func TestMixedFindsFaultsThatNeedAPattern(t *testing.T) {
	t.Parallel()
	plain, crashing := recorder.Options{Ops: 20_000}, recorder.Options{Ops: 200, Crashes: 10, LengthBytes: 1 << 20}
	for name, c := range map[string]struct {
		backend ublk.Backend
		options recorder.Options
		want    checker.Verdict
	}{
		"a correct disk":              {new(store), plain, checker.Pass},
		"stale read-ahead":            {new(staleReadAhead), plain, checker.Violation},
		"a gathered write dropped":    {new(shortGather), plain, checker.Violation},
		"zeros skipped":               {new(zeroSkipper), plain, checker.Violation},
		"a correct cache":             {&cached{zeroesDirty: true}, crashing, checker.Pass},
		"a flush that forgets zeroes": {new(cached), crashing, checker.Violation},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if verdict, report := judged(t, c.backend, c.options); verdict != c.want {
				t.Error(report)
			}
		})
	}
}
