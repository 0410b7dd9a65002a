package recorder

import (
	"bytes"
	"errors"
	"io"
	"sync"
	"testing"

	"github.com/stampede/stampede/formats"
)

// history is a log, read back.
type history struct {
	data   []byte
	header formats.Header
	ops    []formats.Operation
	notes  []formats.Event
	// end is io.EOF for a complete log.
	end error
}

func (h history) open(t *testing.T) formats.Reader {
	t.Helper()
	r, err := formats.NewReader(bytes.NewReader(h.data), formats.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = r.Close() })
	return r
}

func parse(t *testing.T, data []byte) history {
	t.Helper()
	h := history{data: data}
	r := h.open(t)
	h.header = r.Header()
	for h.end == nil {
		var events []formats.Event
		events, h.end = r.Next()
		for _, e := range events {
			if e.Phase == formats.Note {
				h.notes = append(h.notes, e)
			}
		}
	}
	if !errors.Is(h.end, io.EOF) && !errors.Is(h.end, formats.ErrCut) {
		t.Fatal(h.end)
	}
	h.ops, _ = formats.Pair(h.open(t))
	return h
}

// recorded returns the log of a run that must end well.
func recorded(t *testing.T, o Options) history {
	t.Helper()
	var log bytes.Buffer
	if err := Record(t.Context(), &log, o); err != nil {
		t.Fatal(err)
	}
	h := parse(t, log.Bytes())
	if t.Logf("seed %d", h.header.Seed); !errors.Is(h.end, io.EOF) {
		t.Fatal(h.end)
	}
	return h
}

func (h history) count(match func(formats.Operation) bool) (n int) {
	for _, op := range h.ops {
		if match(op) {
			n++
		}
	}
	return n
}

func is(kind formats.Op) func(formats.Operation) bool {
	return func(op formats.Operation) bool { return op.Call.Op == kind }
}

func changes(op formats.Operation) bool { return op.Call.Count > 0 && op.Call.Op != formats.Read }

func endBlock(e formats.Event) uint64 { return e.Block + uint64(e.Count) }

// ram is a backend with only reads and writes. A request that is out of range panics.
type ram struct {
	// before, if set, sees each request first, and may fail it.
	before func(write bool, offsetBytes int64, lengthBytes int) error
	mu     sync.Mutex
	data   []byte
}

func (r *ram) options() Options { return Options{Backend: r, SizeBytes: int64(len(r.data))} }

func (r *ram) ReadAt(p []byte, offsetBytes int64) (int, error) {
	return r.transfer(false, p, offsetBytes)
}

func (r *ram) WriteAt(p []byte, offsetBytes int64) (int, error) {
	return r.transfer(true, p, offsetBytes)
}

func (r *ram) transfer(write bool, p []byte, offsetBytes int64) (int, error) {
	if r.before != nil {
		if err := r.before(write, offsetBytes, len(p)); err != nil {
			return 0, err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := r.data[offsetBytes:][:len(p)]
	if write {
		return copy(stored, p), nil
	}
	return copy(p, stored), nil
}
