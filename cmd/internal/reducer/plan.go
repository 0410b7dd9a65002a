package reducer

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

const (
	// A try sends rounds for leastLoad, or for as long as the target takes to start if that is more, times the effort.
	leastLoad = 60 * time.Millisecond
	// usualRounds is enough for most races. It too grows with the effort.
	usualRounds = 128
	usualPlaces = 256
	// These keep a replay within the recorder's limits.
	maxActions, maxOps = 1000, 1 << 17
)

// pace is how long a target takes.
type pace struct {
	// perWork is for a small request.
	perWork, perAction time.Duration
	// inFlight is the mean number of requests that were.
	inFlight float64
}

// work stands for the time that a request takes, in small ones.
func work(call *formats.Event, blockBytes int64) float64 {
	const dataBytes, rangeBytes = 32 << 10, 512 << 10
	sizeBytes := float64(call.Count) * float64(blockBytes)
	if call.Op == formats.Read || call.Op == formats.Write {
		return 1 + sizeBytes/dataBytes
	}
	return 1 + sizeBytes/rangeBytes
}

// paceOf measures a log. Requests that an action holds up do not count.
func paceOf(events []formats.Event, blockBytes int64) pace {
	var (
		busy, waited, acting, last time.Duration
		requests, actions, inside  int
		done                       float64
	)
	for i := range events {
		e, step := &events[i], 1
		now := time.Duration(e.TimeNs)
		if inside > 0 {
			acting += now - last
		} else if requests > 0 {
			busy, waited = busy+now-last, waited+(now-last)*time.Duration(requests)
		}
		if last = now; e.Phase != formats.Call {
			step = -1
		}
		switch {
		case e.Phase == formats.Note:
		case e.Op == formats.Crash || e.Op == formats.Action:
			inside, actions = inside+step, actions+max(step, 0)
		case e.Op == formats.Recover:
			inside += step
		default:
			if requests += step; step > 0 && inside == 0 {
				done += work(e, blockBytes)
			}
		}
	}
	return pace{
		perWork: time.Duration(float64(busy) / max(done, 1)), perAction: acting / time.Duration(max(actions, 1)),
		inFlight: float64(waited) / float64(max(busy, 1)),
	}
}

func (p *pace) update(newer pace) {
	p.perWork, p.perAction = cmp.Or(newer.perWork, p.perWork), cmp.Or(newer.perAction, p.perAction)
}

// plan gives a choice of requests the places and the rounds that one try can afford.
func (r *reducer) plan(run Run, effort int) Run {
	const leastWork = 5 * time.Microsecond
	requests := run.Requests()
	// own is the time of one place, and shared that of the actions and pauses.
	var own, gaps, shared time.Duration
	actions := 0
	for _, op := range requests {
		if isAction(op) {
			actions, shared = actions+1, shared+r.pace.perAction
		} else {
			own += time.Duration(work(&op.Call, run.blockBytes()) * float64(max(r.pace.perWork, leastWork)))
		}
	}
	if !run.Recipe.Unpaced {
		for _, s := range replaylog.Stretches(formats.Events(run.Ops), true) {
			for i := range s.Events {
				gaps += s.Gap(i, usualPlaces)
			}
			shared += s.Pause
		}
	}
	own = max(own, gaps, 1)

	recipe := &run.Recipe
	recipe.From, recipe.StrideBytes, recipe.Places = r.from, run.Stride(), 1
	if !r.onePlace {
		room := int(run.Header.Settings.LengthBytes/recipe.StrideBytes) - 1
		recipe.Places = max(min(int(2*shared/own), usualPlaces, room, maxOps/4/len(requests)), 1)
	}
	round, most, least := shared+own*time.Duration(recipe.Places), usualRounds, 1
	if r.costly() {
		most *= 8
	} else if actions > 0 || recipe.Thin {
		// A power cut drops what it likes.
		least = 3
	}
	rounds := min(max(int(max(leastLoad, r.startUp)/round), least), most) * effort
	if actions > 0 {
		rounds = min(rounds, maxActions/actions)
	}
	recipe.Rounds = max(min(rounds, int(r.o.Time/8/round), replaylog.MaxRounds, maxOps/recipe.Places/len(requests)), 1)
	return run
}

// Stride is a power of two, so that it keeps alignments. It moves a round clear of
// the last, and of the chunks that the last has allocated, as far as the room allows.
func (r Run) Stride() int64 {
	const leastBytes, ampleBytes = 64 << 10, 16 << 20
	need := max(leastBytes, r.blockBytes(), min(r.Header.Settings.LengthBytes/usualPlaces, ampleBytes))
	ops := slices.DeleteFunc(r.Requests(), func(op formats.Operation) bool { return op.Call.Count == 0 })
	slices.SortFunc(ops, func(a, b formats.Operation) int { return cmp.Compare(a.Call.Block, b.Call.Block) })
	// A group is requests that lie close together.
	var groupStart, groupEnd int64
	for i, op := range ops {
		start, end := blocks(op)
		if i == 0 || (start-groupEnd)*r.blockBytes() > leastBytes {
			groupStart = start
		}
		groupEnd = max(groupEnd, end)
		need = max(need, (groupEnd-groupStart)*r.blockBytes(), int64(r.Stamp(op.Call).PeriodBytes()))
	}
	return 1 << bits.Len64(uint64(need-1))
}
