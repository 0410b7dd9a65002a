package replay

import (
	"fmt"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
)

// action finds today's action for a Crash or an Action of the log. Only its kind and its number are taken from there.
func (s *session) action(call formats.Event) *action.Action {
	if call.Op == formats.Crash {
		return s.plan.Find(action.Crash, 0)
	}
	return s.plan.Find(replaylog.KindOf(&call), int(call.Value))
}

// prepare does the part of a call that must keep the log's order. It reports whether a worker is to send the rest.
func (r *round) prepare(call *formats.Event) bool {
	if call.Op != formats.Crash && call.Op != formats.Action {
		if call.Snapshot > 0 {
			call.Snapshot = uint16(r.snapshots[call.Snapshot])
		}
		return true
	}
	switch a := r.action(*call); {
	case a == nil && call.Op == formats.Crash:
		// That server ended on an error of its storage, as today's may.
	case a == nil:
		r.engine.Abort(fmt.Errorf("the log has an action of the kind %.40q that its header does not plan", replaylog.KindOf(call)))
		r.halt()
	case a.Interrupts():
		// The load goes on until the action cuts it off, as it did in the log's run.
		r.down = true
		return true
	default:
		if call.Snapshot > 0 {
			r.snapshots[call.Snapshot] = r.engine.Snapshots() + 1
		}
		r.engine.Begin(a)
	}
	return false
}

// data makes unique what the run leaves out.
func (s *session) data(logged formats.Stamp) formats.Stamp {
	info := s.engine.Info()
	if logged.Repeated() && !info.Duplicates || (logged.Pattern() == formats.Compressible || logged.Anonymous()) && !info.Compressible {
		return 0
	}
	return logged
}

// send sends a call, in pieces if the target takes less at once than the log's did. It reports whether to go on.
func (r *round) send(client int, call formats.Event) bool {
	e := r.engine
	if call.Op == formats.Crash || call.Op == formats.Action {
		e.Begin(r.action(call))
		return false
	}
	op := drive.Op{
		Kind: call.Op, Flags: e.OfferedFlags(call.Op, call.Flags), Blank: call.Value == 0,
		Pinned: len(r.header.Paths) > 0, Path: int(call.Path), Snapshot: int(call.Snapshot),
	}
	if r.header.Has(formats.FeaturePatterns) {
		op.Data = r.data(formats.Stamp(call.Value))
	}
	if r.recipe.From != "" {
		op.Detail = call.Detail
	}
	if call.Op == formats.Flush && e.Info().Flush {
		return e.Do(client, op)
	}
	limit := e.MaxBlocks(call.Op)
	if call.Op == formats.Flush || limit == 0 {
		r.leftOut.Add(1)
		return true
	}
	if op.Flags != call.Flags&(formats.FUA|formats.NoUnmap) {
		r.weakened.Add(1)
	}
	for block, left := int64(call.Block), int64(call.Count); left > 0; block, left = block+limit, left-limit {
		if op.Block, op.Count = block, min(left, limit); !e.Do(client, op) {
			return false
		}
	}
	return true
}
