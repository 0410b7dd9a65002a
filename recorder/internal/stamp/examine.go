package stamp

import (
	"bytes"

	"github.com/stampede/stampede/formats"
)

// Examiner classifies what reads return. Each worker has its own.
type Examiner struct {
	source     *Source
	blockBytes int
	zeros      []byte
	poison     []byte
	runs       []formats.Run
	whole      int // index in runs of the Run that the next block may extend, or -1
	dissection
}

// NewExaminer returns an Examiner for blocks of a multiple of SectorBytes.
func (s *Source) NewExaminer(blockBytes int) *Examiner {
	e := &Examiner{source: s, blockBytes: blockBytes, zeros: make([]byte, blockBytes), poison: make([]byte, blockBytes)}
	s.Poison(e.poison)
	e.explained = make([]bool, blockBytes/wordBytes)
	return e
}

// Examine looks at every byte of p, which was poisoned and then read from
// offsetBytes. The result is valid until the next call.
func (e *Examiner) Examine(p []byte, offsetBytes int64) []formats.Run {
	e.runs, e.whole = e.runs[:0], -1
	for at := 0; at < len(p); at += e.blockBytes {
		block, address := p[at:at+e.blockBytes], uint64(offsetBytes)+uint64(at)
		switch stamp := le.Uint64(block); {
		case stamp != 0 && e.source.holds(block, stamp, address):
			e.emit(formats.Run{Content: formats.Stamped, Value: stamp})
		case bytes.Equal(block, e.zeros):
			e.emit(formats.Run{Content: formats.Stamped})
		case bytes.Equal(block, e.poison):
			e.emit(formats.Run{Content: formats.Untouched})
		default:
			if anonymous := Anonymous(block, address); anonymous != 0 {
				e.emit(formats.Run{Content: formats.Stamped, Value: uint64(anonymous)})
			} else {
				e.dissect(p, at, address)
			}
		}
	}
	return e.runs
}

// emit adds one block that is not Mixed.
func (e *Examiner) emit(r formats.Run) {
	if e.whole >= 0 {
		if last := &e.runs[e.whole]; last.Content == r.Content && last.Value == r.Value && last.Other == r.Other {
			last.Count++
			return
		}
	}
	r.Count = 1
	e.whole = len(e.runs)
	e.runs = append(e.runs, r)
}
