package report

import (
	"fmt"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// The positions in actionKinds.
const (
	linkKind = iota
	commandKind
	snapshotKind
	restartKind
	crashKind
)

// actionKinds has the class and the legend of each kind of action, in the order of drawing.
var actionKinds = [...]struct{ class, label string }{
	linkKind:    {"link", "a link failed"},
	commandKind: {"command", "command"}, snapshotKind: {"snapshot", "snapshot"},
	restartKind: {"restart", "clean restart"}, crashKind: {"outage", "crash, until recovery"},
}

func actionKind(call *formats.Event) int {
	switch {
	case call.Op == formats.Crash || call.Op == formats.Recover:
		return crashKind
	case call.Snapshot > 0:
		return snapshotKind
	case call.Op == formats.Reopen || call.Detail != nil && formats.ActionKind(call.Detail.Key) == formats.ActionRestart:
		return restartKind
	}
	return commandKind
}

// An actionLog follows what happens to the target. It keeps the last few, since a run stops at its first violation.
type actionLog struct {
	// underWay has the bit of the kind that has begun and not ended.
	underWay uint8
	recent   []action
	total    int
}

// An action that is a crash has the outcome of its recovery.
type action struct {
	formats.Operation
	// dropped says what a power cut took from the first few files, and droppedFiles counts them all.
	dropped      []string
	droppedFiles int
}

func (l *actionLog) add(e *formats.Event) {
	const maxKept = 20
	switch {
	case e.Op == formats.Reopen:
	case e.Phase == formats.Call && e.Op != formats.Recover:
		l.underWay = 1 << actionKind(e)
		l.recent = append(l.recent[max(0, len(l.recent)+1-maxKept):], action{Operation: formats.Operation{Call: owned(e)}})
		l.total++
	case e.Phase != formats.Call && l.total > 0:
		l.recent[len(l.recent)-1].Outcome = owned(e)
		if e.Op == formats.Action || e.Op == formats.Recover && e.Phase == formats.OK {
			l.underWay = 0
		}
	}
}

// owned copies what a reader may reuse.
func owned(e *formats.Event) formats.Event {
	return reread.Keep(&formats.Operation{Call: *e}).Call
}

func (l *actionLog) note(e *formats.Event) {
	const maxFiles = 3
	if e.Detail == nil || e.Detail.Key != formats.NoteDropped || e.Value == 0 || l.total == 0 {
		return
	}
	last := &l.recent[len(l.recent)-1]
	if last.droppedFiles++; last.droppedFiles <= maxFiles {
		last.dropped = append(last.dropped, describe.Dropped(e))
	}
}

type actionRow struct{ Class, What, Called, Took, Remark string }

// rows lists the actions that were kept, and counts those before them.
func (l *actionLog) rows(r result.Result) (rows []actionRow, earlier int) {
	for _, a := range l.recent {
		row := actionRow{Class: actionKinds[actionKind(&a.Call)].class, What: describe.Operation(r.Model, a.Operation)}
		row.Called, row.Took = times(r.Header, a.Operation)
		if len(a.dropped) > 0 {
			row.Remark = "The cut dropped " + strings.Join(a.dropped, "; ")
		}
		if more := a.droppedFiles - len(a.dropped); more > 0 {
			row.Remark += fmt.Sprintf("; and changes of %s", describe.Count(more, "more file"))
		}
		rows = append(rows, row)
	}
	return rows, l.total - len(rows)
}
