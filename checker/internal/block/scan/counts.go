package scan

import (
	"math"
	"slices"
	"sort"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/injected"
	"github.com/stampede/stampede/formats"
)

// Outcomes counts the requests of one kind. Refused are those that were answered with an error.
type Outcomes struct {
	Sent, OK, Refused, Unknown int64
	// Replied are both refused and unknown.
	Replied int64
	// CutOff did not succeed, and overlapped an outage.
	CutOff int64
	// LargestBlocks is the longest range.
	LargestBlocks uint32
	// Code is that of the last error.
	Code string
}

// Action is one execution. End is 0 if the log holds no outcome.
type Action struct {
	Call       formats.Event
	Start, End int64
	OK         bool
	// Fenced is the time before which every request is dead by End, or 0.
	Fenced int64
	// Group is its place in Counts.Groups.
	Group int
}

// Group is the executions of one command, all restarts, or all snapshots.
type Group struct {
	Kind  formats.ActionKind
	First formats.Event
	// Done counts those that succeeded.
	Done int64
}

// Snapshot counts the successful reads of one, and whether the rules applied to them.
type Snapshot struct {
	Judged, Unjudged int64
	// Unread holds the first block of each read that failed, until one that starts there succeeds.
	Unread map[uint64]bool
}

const (
	// MaxGroups bounds the Groups. Further commands count as the first.
	MaxGroups = 34
	// maxCodes of errors are counted by name.
	maxCodes = 16
)

// Counts is what the events add up to, without any rule.
type Counts struct {
	// byOp has a place for every formats.Op. It leaves out the reads of snapshots, and retries.
	byOp [256]*Outcomes
	// FUAWrites counts its successes only up to the first.
	FUAWrites, Retries, SnapshotReads Outcomes
	// Unanswered counts the calls that have no outcome.
	Calls, Unanswered int64
	// Errors counts the refused requests by their codes.
	Errors map[string]int64
	// MostReadsFailed says that most did, between two recoveries or before the first.
	MostReadsFailed bool
	// ReadBalance is the reads that succeeded less those that were refused, since the last recovery.
	ReadBalance int64
	// FailedSinceRead counts the reads that failed after the last that succeeded.
	FailedSinceRead int64
	// ReadSinceReopening says that a read has succeeded since the last recovery or reopening.
	ReadSinceReopening bool
	// NewlyFailed holds the writes and crashes that ended in Fail and are not in Config.Failed.
	NewlyFailed IDSet

	// RefusedQuery holds the tries of the first query of the map that was refused every time, and RefusedQueries counts such queries.
	RefusedQuery   []uint64
	RefusedQueries int64
	// Patterns counts the writes by their formats.Pattern, and End is the block after the last that one reached.
	Patterns [256]int64
	End      uint64

	Actions   []Action
	Groups    []Group
	Snapshots map[uint16]*Snapshot
	// JudgedUntil is the time at which an action failed, after which the target's state is anyone's guess, or else Never.
	JudgedUntil int64
	Aborted     bool
	// WoundUp says that the user had the run skip to its final reads.
	WoundUp  bool
	Injected injected.Faults
}

// Of returns the counts of one kind of operation.
func (c *Counts) Of(op formats.Op) *Outcomes {
	if c.byOp[op] == nil {
		c.byOp[op] = new(Outcomes)
	}
	return c.byOp[op]
}

// counter keeps Counts.
type counter struct {
	Counts
	// lastRead counts the calls up to and including the last-called read that has succeeded.
	lastRead uint64
	// retries holds lastRead as it was at the call of each retry in flight.
	retries map[uint64]uint64
	// fua holds the FUA writes in flight, until one has succeeded.
	fua map[uint64]bool
	// outageCalls counts the calls up to the end of the last outage. It is the most there can be while one lasts.
	outageCalls uint64
}

func newCounter() counter {
	return counter{
		Counts:  Counts{JudgedUntil: contract.Never, Errors: map[string]int64{}, Snapshots: map[uint16]*Snapshot{}},
		retries: map[uint64]uint64{}, fua: map[uint64]bool{},
	}
}

func (c *counter) note(e *formats.Event) {
	c.WoundUp = c.WoundUp || e.Detail != nil && e.Detail.Code == formats.RunWoundUp
	c.Aborted = c.Aborted || e.Flags&formats.Aborted != 0
	c.Injected.Note(e)
}

func (c *counter) call(e *formats.Event, row int64) {
	c.Calls++
	c.Unanswered++
	n := c.Of(e.Op)
	if e.Op == formats.Write {
		c.Patterns[formats.Stamp(e.Value).Pattern()]++
		c.End = max(c.End, e.Block+uint64(e.Count))
	}
	switch {
	case e.Op == formats.Action:
		c.begin(e, row)
	case e.Op == formats.Crash:
		c.outageCalls = math.MaxUint64
	case e.Snapshot != 0:
		n = &c.SnapshotReads
	case e.Flags&formats.Retry != 0:
		n, c.retries[e.ID] = &c.Retries, c.lastRead
	case e.Flags&formats.FUA != 0 && e.Op == formats.Write:
		if c.FUAWrites.Sent++; c.FUAWrites.OK == 0 {
			c.fua[e.ID] = true
		}
	}
	n.Sent++
	n.LargestBlocks = max(n.LargestBlocks, e.Count)
}

// outcome reports whether it is that of a retry, and then lastRead as it was at the call.
func (c *counter) outcome(e *formats.Event, row int64) (lastRead uint64, retry bool) {
	c.Unanswered--
	if len(c.retries) > 0 {
		lastRead, retry = c.retries[e.ID]
		delete(c.retries, e.ID)
	}
	if len(c.fua) > 0 && c.fua[e.ID] {
		delete(c.fua, e.ID)
		c.FUAWrites.add(e)
	}
	n := c.Of(e.Op)
	switch {
	case e.Op == formats.Action:
		c.end(e, row)
	case e.Op == formats.Recover:
		c.MostReadsFailed, c.ReadBalance, c.ReadSinceReopening = c.MostReadsFailed || c.ReadBalance < 0, 0, false
	case e.Op == formats.Reopen:
		c.ReadSinceReopening = false
	case e.Snapshot != 0:
		n = &c.SnapshotReads
		c.Snapshots[e.Snapshot].add(e)
	case retry:
		n = &c.Retries
	case e.Op == formats.Read && e.Phase == formats.OK:
		c.ReadBalance++
	case e.Op == formats.Read && e.Phase == formats.Fail:
		c.ReadBalance--
		c.FailedSinceRead++
	}
	if e.Op == formats.Read && e.Phase == formats.OK && e.Snapshot == 0 {
		c.lastRead, c.FailedSinceRead, c.ReadSinceReopening = max(c.lastRead, e.ID+1), 0, true
	}
	switch {
	case e.Op == formats.Recover && e.Phase == formats.OK, e.Op == formats.Crash && e.Phase == formats.Fail:
		c.outageCalls = uint64(c.Calls)
	case e.Phase != formats.OK && e.ID < c.outageCalls:
		n.CutOff++
	}
	if n.add(e) && !retry && n.Code != "" && (len(c.Errors) < maxCodes || c.Errors[n.Code] > 0) {
		c.Errors[n.Code]++
	}
	return lastRead, retry
}

func (s *Snapshot) add(e *formats.Event) {
	switch e.Phase {
	case formats.OK:
		delete(s.Unread, e.Block)
	case formats.Fail:
		s.Unread[e.Block] = true
	}
}

func (n *Outcomes) add(e *formats.Event) (refused bool) {
	if e.Phase == formats.OK {
		n.OK++
		return false
	}
	if e.Phase == formats.Unknown {
		if n.Unknown++; e.Flags&formats.Replied != 0 {
			n.Replied++
		}
	}
	if refused = e.Phase == formats.Fail || e.Flags&formats.Replied != 0; refused {
		n.Refused++
		if n.Code = ""; e.Detail != nil {
			n.Code = e.Detail.Code
		}
	}
	return refused
}

func (c *counter) begin(e *formats.Event, row int64) {
	call, kind := *e, formats.ActionCommand
	if e.Detail != nil {
		call.Detail = new(*e.Detail)
		if formats.ActionKind(e.Detail.Key) == formats.ActionRestart {
			kind = formats.ActionRestart
		}
	}
	if e.Snapshot != 0 {
		kind, c.Snapshots[e.Snapshot] = formats.ActionSnapshot, &Snapshot{Unread: map[uint64]bool{}}
	}
	group := slices.IndexFunc(c.Groups, func(g Group) bool {
		return g.Kind == kind && (kind != formats.ActionCommand || g.First.Value == e.Value)
	})
	if group < 0 && len(c.Groups) >= MaxGroups-2 {
		// The last two places are for restarts and snapshots.
		group = slices.IndexFunc(c.Groups, func(g Group) bool { return g.Kind == kind })
	}
	if group < 0 {
		group, c.Groups = len(c.Groups), append(c.Groups, Group{Kind: kind, First: call})
	}
	c.Actions = append(c.Actions, Action{Call: call, Start: row, Group: group})
}

func (c *counter) action(id uint64) *Action {
	return &c.Actions[sort.Search(len(c.Actions), func(i int) bool { return c.Actions[i].Call.ID >= id })]
}

func (c *counter) end(e *formats.Event, row int64) {
	a := c.action(e.ID)
	if a.End, a.OK = row, e.Phase == formats.OK; a.OK {
		c.Groups[a.Group].Done++
	} else {
		c.JudgedUntil = min(c.JudgedUntil, row)
	}
}
