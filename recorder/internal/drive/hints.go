package drive

import (
	"sync/atomic"

	"github.com/stampede/stampede/formats"
)

const hintWordsLog2 = 17

// blockHints is a set of blocks in fixed memory, which workers share without a
// lock. Blocks far apart may be taken for each other, so it only guides where
// the recorder looks, and never what it logs.
type blockHints [1 << hintWordsLog2]atomic.Uint64

// words calls visit with each word of a span and the span's bits in it, until it returns true.
func (h *blockHints) words(s Span, visit func(word *atomic.Uint64, bits uint64) bool) bool {
	for block := s.Block; block < s.End(); {
		count := min(64-block%64, s.End()-block)
		word := &h[uint64(block/64)*0x9e3779b97f4a7c15>>(64-hintWordsLog2)]
		if visit(word, ^uint64(0)>>(64-count)<<(block%64)) {
			return true
		}
		block += count
	}
	return false
}

func (h *blockHints) add(s Span) {
	h.words(s, func(word *atomic.Uint64, bits uint64) bool {
		if word.Load()&bits != bits {
			word.Or(bits)
		}
		return false
	})
}

func (h *blockHints) remove(s Span) {
	h.words(s, func(word *atomic.Uint64, bits uint64) bool {
		word.And(^bits)
		return false
	})
}

func (h *blockHints) overlaps(s Span) bool {
	return h.words(s, func(word *atomic.Uint64, bits uint64) bool { return word.Load()&bits != 0 })
}

func (e *Engine) noteHints(op Op) {
	switch {
	case op.Kind == formats.Write:
		e.retries.holdsData.add(op.Span)
	case op.Kind == formats.Discard:
		e.retries.holdsData.remove(op.Span)
	case op.Kind == formats.Read && e.everRead != nil:
		e.everRead.add(op.Span)
	}
}
