package reducer

import (
	"cmp"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

// guesses lists the parts of a failure that are likely to fail by themselves, shortest first. The last is all of it.
// Most causes are a recent request to the same chunk, so this saves delta debugging most of its tries.
func (f *failure) guesses() (all [][]formats.Operation) {
	requests := f.Requests()
	named := map[uint64]bool{}
	for _, op := range slices.Concat(f.named, f.finding.Suspects) {
		named[op.Call.ID] = true
	}
	// guess takes the operations that the finding names, and the newest of those that are wanted.
	guess := func(newest int, wanted func(formats.Operation) bool) {
		var part []formats.Operation
		for _, op := range slices.Backward(requests) {
			if named[op.Call.ID] {
				part = append(part, op)
			} else if newest > 0 && wanted(op) {
				part, newest = append(part, op), newest-1
			}
		}
		if slices.Reverse(part); len(part) > 0 {
			all = append(all, f.withWholeTurns(part))
		}
	}
	near := func(chunkBytes int64) func(formats.Operation) bool {
		return func(op formats.Operation) bool { return touches(op, f.blocks, chunkBytes/f.blockBytes()) }
	}
	racesNamed := func(op formats.Operation) bool {
		return slices.ContainsFunc(f.named, func(w formats.Operation) bool { return !isAction(w) && overlap(op, w) })
	}
	everything := func(formats.Operation) bool { return true }

	guess(0, everything)
	guess(16, near(64<<10))
	guess(64, near(1<<20))
	for _, part := range all {
		if acted := f.withActions(part, requests); len(acted) > len(part) {
			all = append(all, acted, f.aroundActions(acted))
		}
	}
	// A long request is slow, and seldom reaches the place at the moment of the race.
	for _, whole := range all {
		for _, w := range []window{{64 << 10, 1}, {64 << 10, 0}} {
			part := slices.Clone(whole)
			for i := range part {
				w.cut(&part[i], f.blocks, f.blockBytes())
			}
			if len(part) <= fewRequests {
				all = append([][]formats.Operation{part}, all...)
			}
		}
	}
	guess(128, func(op formats.Operation) bool { return racesNamed(op) || near(64<<10)(op) })
	guess(512, func(op formats.Operation) bool { return op.Call.Count == 0 || near(4<<20)(op) })
	guess(len(requests), func(op formats.Operation) bool { return isAction(op) || near(4<<20)(op) })
	for _, newest := range []int{3, 24} {
		// Below a map, what an erase frees may lie next to anything.
		erased := newestErases(requests, newest)
		guess(len(requests), func(op formats.Operation) bool {
			return !isRead(op) && (near(64<<10)(op) || slices.ContainsFunc(erased, func(e formats.Operation) bool { return leadsTo(op, e) }))
		})
	}
	guess(len(requests), func(op formats.Operation) bool { return !isRead(op) })
	guess(len(requests)/16, everything)
	guess(len(requests)/4, everything)
	guess(len(requests), everything)
	slices.SortStableFunc(all, func(a, b []formats.Operation) int { return cmp.Compare(len(a), len(b)) })
	var distinct [][]formats.Operation
	for _, part := range all {
		if !slices.ContainsFunc(distinct, func(other []formats.Operation) bool { return slices.EqualFunc(part, other, sameRequest) }) {
			distinct = append(distinct, part)
		}
	}
	return distinct
}

func newestErases(requests []formats.Operation, count int) (erases []formats.Operation) {
	for _, op := range slices.Backward(requests) {
		if (op.Call.Op == formats.Zero || op.Call.Op == formats.Discard) && len(erases) < count {
			erases = append(erases, op)
		}
	}
	return erases
}

// leadsTo reports whether op began before the end of another, with which it has a block in common.
func leadsTo(op, later formats.Operation) bool {
	start, end := blocks(op)
	laterStart, laterEnd := blocks(later)
	return op.CallRow <= later.OutcomeRow && start < laterEnd && laterStart < end
}

func overlap(a, b formats.Operation) bool {
	return a.CallRow < b.OutcomeRow && b.CallRow < a.OutcomeRow
}

func sameRequest(a, b formats.Operation) bool {
	x, y := a.Call, b.Call
	return a.CallRow == b.CallRow && x.Op == y.Op && x.Block == y.Block && x.Count == y.Count && x.Flags == y.Flags && x.Path == y.Path && x.Value == y.Value &&
		(x.Detail == y.Detail || x.Detail != nil && y.Detail != nil && *x.Detail == *y.Detail)
}

// withActions adds the first action to end after each change that the finding names, which no witness need show.
// A read that raced that action is put off until its end, by when a loss is certain to have struck.
func (f *failure) withActions(part, requests []formats.Operation) []formats.Operation {
	part = slices.Clone(part)
	for _, op := range f.named {
		at := slices.IndexFunc(requests, func(a formats.Operation) bool { return isAction(a) && a.OutcomeRow > op.CallRow })
		if at < 0 || isAction(op) || isRead(op) && len(f.named) > 1 {
			continue
		}
		action := requests[at]
		if !slices.ContainsFunc(part, func(o formats.Operation) bool { return o.CallRow == action.CallRow }) {
			part = append(part, action)
		}
		read := accused(f.finding)
		if i := slices.IndexFunc(part, func(o formats.Operation) bool { return o.CallRow == read.CallRow }); i >= 0 && overlap(read, action) {
			part[i].CallRow, part[i].OutcomeRow = action.OutcomeRow+1, action.OutcomeRow+1
			part[i].Call.TimeNs, part[i].Outcome.TimeNs = action.Outcome.TimeNs, action.Outcome.TimeNs
		}
	}
	return f.withWholeTurns(inCallOrder(part))
}

// aroundActions sends the requests one by one, then the actions, then the accused read. A command may do its harm at once.
func (f *failure) aroundActions(part []formats.Operation) []formats.Operation {
	read := accused(f.finding)
	rank := func(op formats.Operation) int {
		switch {
		case op.Call.ID == read.Call.ID && isRead(op):
			return 2
		case isAction(op):
			return 1
		}
		return 0
	}
	part = slices.Clone(part)
	slices.SortStableFunc(part, func(a, b formats.Operation) int { return cmp.Compare(rank(a), rank(b)) })
	for i := range part {
		oneByOne(&part[i], i)
	}
	return part
}

// withWholeTurns puts back the commands that take turns with those in part. One may well need what the last has begun.
func (f *failure) withWholeTurns(part []formats.Operation) []formats.Operation {
	if f.Header.Actions[formats.ActionCommand] < 2 {
		return part
	}
	has := map[uint64]bool{}
	for _, op := range part {
		has[op.CallRow] = true
	}
	var turn []formats.Operation
	endTurn := func() {
		if slices.ContainsFunc(turn, func(op formats.Operation) bool { return has[op.CallRow] }) {
			part = append(part, slices.DeleteFunc(turn, func(op formats.Operation) bool { return has[op.CallRow] })...)
		}
		turn = nil
	}
	for _, op := range f.Ops {
		if op.Call.Op != formats.Action || replaylog.KindOf(&op.Call) != formats.ActionCommand {
			continue
		}
		if op.Call.Value == 0 {
			endTurn()
		}
		turn = append(turn, op)
	}
	endTurn()
	return inCallOrder(part)
}
