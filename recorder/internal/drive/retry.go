package drive

import (
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
)

const (
	// maxFailedReads are remembered, the newest ones.
	maxFailedReads = 4096
	// narrowFor bounds the search for blocks that keep failing, beyond finding the first.
	narrowFor = 5 * time.Second
	// A block is a suspect once it has failed suspectAfter times by itself.
	suspectAfter    = 4
	maxSuspects     = 16
	suspectsPerRead = 2
	// The suspects are tried in retryRounds, which take at least retryFor.
	retryRounds = 40
	retryFor    = time.Second
)

// retries remembers the reads that failed.
type retries struct {
	// holdsData has the blocks that were written and not discarded since, whose loss would matter most.
	holdsData *blockHints

	mu    sync.Mutex
	spans []Span
}

func (r *retries) failed(s Span) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.spans) == 2*maxFailedReads {
		r.spans = slices.Delete(r.spans, 0, maxFailedReads)
	}
	r.spans = append(r.spans, s)
}

// take returns the newest first.
func (r *retries) take() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	spans := r.spans
	r.spans = nil
	slices.Reverse(spans)
	return spans[:min(len(spans), maxFailedReads)]
}

// ReadBack calls read, which may be nil, with no fault of ours on. It then
// tries again every read that has failed, so that the log shows which blocks
// never read, and that others did meanwhile.
func (e *Engine) ReadBack(read func() error) error {
	defer e.actions.Pause()()
	if read != nil {
		if err := read(); err != nil {
			return err
		}
	}
	failed := e.retries.take()
	if len(failed) == 0 {
		return e.ended()
	}
	return e.Some(1, func(int) {
		r := retry{Engine: e, dice: e.random(), tried: map[Span]bool{}}
		for deadline := time.Now().Add(narrowFor); len(failed) > 0 && len(r.suspects) < maxSuspects && time.Now().Before(deadline); failed = failed[1:] {
			r.narrow(failed[0], min(len(r.suspects)+suspectsPerRead, maxSuspects))
		}
		r.insist()
	})
}

// retry is one search for blocks that never read. It is alone on the device.
type retry struct {
	*Engine
	dice     *rand.Rand
	tried    map[Span]bool
	suspects []Span
}

// reads reports whether a range reads. In a run that is ending all do, so that the search ends too.
func (r *retry) reads(s Span, flags formats.Flags) bool {
	op := Op{Kind: formats.Read, Span: s, Flags: flags, Pinned: true, Path: r.dice.IntN(r.Paths())}
	return r.sendWhenConnected(r.ownClient(), op) == nil || r.halted.Load()
}

// narrow halves a range while it fails, until there are so many suspects.
func (r *retry) narrow(s Span, suspects int) {
	if len(r.suspects) >= suspects || r.tried[s] {
		return
	}
	if r.tried[s] = true; r.reads(s, formats.Retry) {
		return
	}
	if s.Count == 1 {
		for range suspectAfter - 1 {
			if r.reads(s, formats.Retry) {
				return
			}
		}
		r.suspects = append(r.suspects, s)
		return
	}
	middle := s.Block + s.Count/2
	for _, half := range []Span{Between(s.Block, middle), Between(middle, s.End())} {
		if r.retries.holdsData.overlaps(half) {
			r.narrow(half, suspects)
		}
	}
}

// insist tries the suspects in turn with blocks that are known to read. The
// turns vary in length, since a target may fail every second or third request.
func (r *retry) insist() {
	for round := 0; round < retryRounds && len(r.suspects) > 0; round++ {
		r.suspects = slices.DeleteFunc(r.suspects, func(s Span) bool {
			return r.reads(s, formats.Retry) || r.dice.IntN(2) == 0 && r.reads(s, formats.Retry)
		})
		for range 1 + r.dice.IntN(3) {
			r.reads(r.control(), 0)
		}
		if len(r.suspects) > 0 && r.Pause(retryFor/retryRounds) != nil {
			return
		}
	}
}

// control picks a block that is no suspect, and if it can one that has been read.
func (r *retry) control() Span {
	from, first := r.Range(), r.dice.IntN(len(r.clients))
	for i := range r.clients {
		if s := r.clients[(first+i)%len(r.clients)].lastRead; s.Count > 0 && !slices.ContainsFunc(r.suspects, s.Overlaps) {
			from = s
			break
		}
	}
	return Span{from.Block + r.dice.Int64N(from.Count), 1}
}
