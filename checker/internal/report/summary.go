package report

import (
	"errors"
	"io"
	"math"
	"math/bits"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// The sizes of a summary, which are the same for every log.
const (
	timeSlots = 256
	// latencyBins has four bins for each power of two.
	latencyBins = 64 * 4
)

// A summary is what the page needs from one pass over a log. The log's
// duration is not known beforehand, so slots start narrow and merge in pairs
// whenever an event falls past the end.
type summary struct {
	slots     [timeSlots]slot
	slotShift int
	// firstNs and lastNs are the times of the first and the last event.
	firstNs, lastNs int64
	started         bool

	usage   usage
	actions actionLog

	// committed counts the increments that succeeded, and possible those that have not failed.
	committed, possible float64
	open                map[uint64]openCall
	// unbounded says that those two are not the counter's bounds: there are several counters, or one that goes down.
	unbounded bool
}

type openCall struct {
	timeNs int64
	// step is what an increment adds, and floor the least that a read may return.
	step, floor float64
}

type slot struct {
	latency   [latencyBins]uint64
	ops       uint64
	slowestNs int64
	// actions has the bit of each kind of action that was under way.
	actions uint8
	// bounds runs from the fewest committed to the most possible increments.
	bounds span
	// good and bad hold the counter's reads, within and outside their bounds.
	good, bad span
	// excess is how far reads were above the lower bound, and room how far they were allowed to be.
	goodExcess, badExcess, room span
}

func (s slot) merged(next slot) slot {
	for i, n := range next.latency {
		s.latency[i] += n
	}
	s.ops += next.ops
	s.slowestNs = max(s.slowestNs, next.slowestNs)
	s.actions |= next.actions
	s.bounds.join(next.bounds)
	s.good.join(next.good)
	s.bad.join(next.bad)
	s.goodExcess.join(next.goodExcess)
	s.badExcess.join(next.badExcess)
	s.room.join(next.room)
	return s
}

// A span is the range of some numbers. The zero span holds none.
type span struct {
	low, high float64
	set       bool
}

func (s *span) add(values ...float64) {
	for _, v := range values {
		if !s.set {
			*s = span{v, v, true}
		}
		s.low, s.high = min(s.low, v), max(s.high, v)
	}
}

func (s *span) join(other span) {
	if other.set {
		s.add(other.low, other.high)
	}
}

// halve merges neighbours, which frees the second half of items.
func halve[T any](items []T, merged func(T, T) T) {
	half := len(items) / 2
	for i := range half {
		items[i] = merged(items[2*i], items[2*i+1])
	}
	clear(items[half:])
}

// summarize reads to the end of log. Its second result is false if that end
// was a cut or damage, which the verdict already explains.
func summarize(log formats.Reader) (s *summary, whole bool) {
	s = &summary{open: map[uint64]openCall{}}
	h := log.Header()
	if h.Device.SizeBytes > 0 && h.Device.BlockBytes > 0 {
		s.usage.reach(uint64((h.Device.SizeBytes - 1) / h.Device.BlockBytes))
	}
	for {
		events, err := log.Next()
		for i := range events {
			s.add(h.Model, &events[i])
		}
		if err != nil {
			return s, errors.Is(err, io.EOF)
		}
	}
}

func (s *summary) add(model formats.Model, e *formats.Event) {
	if e.Phase == formats.Note {
		s.actions.note(e)
		if d := e.Detail; d != nil && d.Key == formats.NoteInjected && strings.HasPrefix(d.Code, "link-") && d.Code != "link-delay" {
			s.slotAt(e.TimeNs).actions |= 1 << linkKind
		}
		return
	}
	now := s.slotAt(e.TimeNs)
	if !describe.FromClient(e.Op) {
		s.actions.add(e)
		now.actions |= s.actions.underWay
		return
	}
	if e.Phase == formats.Call {
		s.call(e)
	} else {
		s.outcome(now, model, e)
	}
	now.bounds.add(s.committed, s.possible)
}

func (s *summary) call(e *formats.Event) {
	c := openCall{timeNs: e.TimeNs, floor: s.committed}
	switch {
	case e.Op == formats.Increment:
		c.step = 1
		if e.Flags&formats.HasValue != 0 {
			c.step = float64(int64(e.Value))
		}
		s.possible += c.step
		s.unbounded = s.unbounded || c.step < 0 || e.Detail != nil && e.Detail.Key != ""
	case e.Count > 0:
		s.usage.add(e)
	}
	s.open[e.ID] = c
}

func (s *summary) outcome(now *slot, model formats.Model, e *formats.Event) {
	c := s.open[e.ID]
	delete(s.open, e.ID)
	switch e.Phase {
	case formats.OK:
		s.committed += c.step
	case formats.Fail:
		s.possible -= c.step
	}
	tookNs := max(1, e.TimeNs-c.timeNs)
	now.latency[latencyBin(tookNs)]++
	now.ops++
	now.slowestNs = max(now.slowestNs, tookNs)

	if model != formats.ModelCounter || e.Op != formats.Read || e.Flags&formats.HasValue == 0 {
		return
	}
	total := float64(int64(e.Value))
	now.room.add(0, s.possible-c.floor)
	if total < c.floor || total > s.possible {
		now.bad.add(total)
		now.badExcess.add(total - c.floor)
	} else {
		now.good.add(total)
		now.goodExcess.add(total - c.floor)
	}
}

func (s *summary) slotAt(timeNs int64) *slot {
	if !s.started {
		s.started, s.firstNs, s.lastNs = true, timeNs, timeNs
	}
	sinceNs := s.elapsedNs()
	s.lastNs = max(s.lastNs, timeNs)
	for s.elapsedNs()>>s.slotShift >= timeSlots {
		halve(s.slots[:], slot.merged)
		s.slotShift++
	}
	// An action goes on through the slots in which nothing else happens.
	for i := sinceNs >> s.slotShift; s.actions.underWay != 0 && i <= s.elapsedNs()>>s.slotShift; i++ {
		s.slots[i].actions |= s.actions.underWay
	}
	return &s.slots[s.elapsedNs()>>s.slotShift]
}

func (s *summary) elapsedNs() uint64 { return uint64(s.lastNs - s.firstNs) }

func (s *summary) usedSlots() []slot { return s.slots[:s.elapsedNs()>>s.slotShift+1] }

// latencyBin is the position of the top bit, followed by the two bits after it.
func latencyBin(ns int64) int {
	top := bits.Len64(uint64(ns)) - 1
	return top*4 + int(uint64(ns)<<(63-top)>>61&3)
}

// quantileNs is right to within a bin, which is a quarter at most.
func (s *slot) quantileNs(q float64) float64 {
	rank := uint64(math.Ceil(q * float64(s.ops)))
	var below uint64
	for bin, n := range s.latency {
		if below += n; below >= rank {
			middle := math.Ldexp(1+(float64(bin%4)+0.5)/4, bin/4)
			return min(middle, float64(s.slowestNs))
		}
	}
	return float64(s.slowestNs)
}
