package replay

import (
	"math/rand/v2"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// unroller makes the events of each round of a reduced run. Their times are those to keep.
type unroller struct {
	replaylog.Recipe
	header    formats.Header
	stretches []replaylog.Stretch
	paced     bool
	room      drive.Span
	// stride is in blocks.
	stride int64
	dice   *rand.Rand
}

// variant is how one copy of the requests differs from the log.
type variant struct {
	// number is 0 for the copy that the first round sends at the log's own offsets.
	number int
	place  int
	shift  int64
	// kept and faulted are the chances of each request.
	kept, faulted float64
	// open has the log's IDs of the requests whose outcome is still to come.
	open map[uint64]bool
}

func (u *unroller) round(number int) (events []formats.Event) {
	variants := make([]variant, u.Places)
	for i := range variants {
		variants[i] = u.variant(number, i)
	}
	var now time.Duration
	emit := func(e formats.Event, place int) {
		e.ID, e.TimeNs = e.ID*uint64(u.Places)+uint64(place), int64(now)
		events = append(events, e)
	}
	for _, s := range u.stretches {
		now += s.Pause
		began := now
		for i, v := range variants {
			if s.Once && v.place > 0 {
				continue
			}
			now = max(now, began+s.Spread*time.Duration(i)/time.Duration(u.Places))
			for j, e := range s.Events {
				if u.paced {
					now += s.Gap(j, u.Places)
				}
				if u.vary(&e, v) {
					emit(e, v.place)
				}
			}
			for id := range v.open {
				if v.place > 0 {
					emit(formats.Event{ID: id, Phase: formats.Unknown}, v.place)
					delete(v.open, id)
				}
			}
		}
		if u.paced {
			now += s.Gap(len(s.Events), u.Places)
		}
		if s.Then != nil {
			emit(*s.Then, 0)
		}
	}
	return events
}

// variant describes a round's copies in the order that they are sent. The last is place 0.
func (u *unroller) variant(round, index int) variant {
	const leastKept, mostKept = 0.2, 0.95
	v := variant{place: u.Places - 1 - index, kept: 1, open: map[uint64]bool{}}
	v.number = round*u.Places + v.place
	// Some bugs need blocks that were never written, and some their own place.
	v.shift = int64(round/2*(1-round%2)*u.Places+v.place) * u.stride
	if u.Thin {
		v.kept = leastKept + (mostKept-leastKept)*float64(round*u.Places+index+1)/float64(u.Rounds*u.Places)
	}
	if len(u.Scatter) > 0 {
		v.faulted = 1 / float64(int(2)<<u.dice.IntN(4))
	}
	return v
}

// vary changes an event of the log into a variant's, and reports whether that has it at all.
func (u *unroller) vary(e *formats.Event, v variant) bool {
	switch {
	case e.Phase != formats.Call:
		sent := v.open[e.ID]
		delete(v.open, e.ID)
		return sent
	case replaylog.FromRecorder(u.header, e):
		return v.place == 0
	case u.dice.Float64() >= v.kept:
		return false
	}
	v.open[e.ID] = true
	e.Block = u.moved(drive.Span{Block: int64(e.Block), Count: int64(e.Count)}, v.shift)
	if stamp := formats.Stamp(e.Value); e.Op == formats.Write && stamp.Repeated() && !stamp.Anonymous() {
		// A store that deduplicates has not seen these copies before.
		e.Value = uint64(stamp.Pattern().Stamp(stamp.Parameter(), (stamp.Number()+uint64(v.number))%formats.Copies))
	}
	label := replaylog.LabelOf(e)
	if label.Place = v.place; u.dice.Float64() < v.faulted {
		label.Faults = append(label.Faults, u.randomFault())
	}
	e.Detail = label.Detail()
	return true
}

// moved shifts a request within the room. One that would not fit stays where it is.
func (u *unroller) moved(s drive.Span, shift int64) uint64 {
	if shift == 0 || !u.room.Holds(s) || u.room.Count < 2*u.stride {
		return uint64(s.Block)
	}
	wrap := (u.room.Count/u.stride - 1) * u.stride
	there := drive.Span{Block: u.room.Block + (s.Block-u.room.Block+shift)%wrap, Count: s.Count}
	if !u.room.Holds(there) {
		return uint64(s.Block)
	}
	return uint64(there.Block)
}

func (u *unroller) randomFault() faultlog.Call {
	// hold is far longer than a request takes, so that the others of a race pass by.
	const hold, maxNth = 10 * time.Millisecond, 8
	fault, op, _ := strings.Cut(u.Scatter[u.dice.IntN(len(u.Scatter))], ":")
	c := faultlog.Call{Place: faultlog.Place{Op: faultlog.Op(op), Nth: 1, AnyOffset: true}, Fault: faultlog.Fault(fault)}
	for c.Nth < maxNth && u.dice.IntN(5) < 3 {
		c.Nth++
	}
	switch {
	case c.Fault != faultlog.Delay:
	case u.dice.IntN(2) == 0:
		c.Before = hold
	default:
		c.After = hold
	}
	return c
}
