package reducer

import (
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
)

// failure is a run as it really went, and the finding that it gave.
type failure struct {
	Run
	finding checker.Finding
	// requests counts the run's, and count the reads at fault in all rounds of its try.
	requests int
	count    uint64
	// named are the operations that the finding points to, and blocks their places.
	named  []formats.Operation
	blocks []int64
	// whole says that it is from a replay of all of the log.
	whole bool
}

func newFailure(run Run, finding checker.Finding) *failure {
	const lastFew = 8
	requests := run.Requests()
	f := &failure{Run: run, finding: finding, requests: len(requests), named: finding.Witness}
	if len(f.named) == 0 {
		// Nothing was in flight at a death.
		f.named = requests[max(len(requests)-lastFew, 0):]
	}
	f.blocks = blocksOf(f.named, run.blockBytes())
	return f
}

// accused is the operation that completes a finding's proof.
func accused(f checker.Finding) (last formats.Operation) {
	for _, op := range f.Witness {
		if op.Call.Count > 0 && op.OutcomeRow >= last.OutcomeRow {
			last = op
		}
	}
	return last
}

// blocksOf lists the places that some operations involve. Misdirected data has two.
func blocksOf(ops []formats.Operation, blockBytes int64) (blocks []int64) {
	for _, op := range ops {
		if op.Call.Count > 0 {
			blocks = append(blocks, int64(op.Call.Block))
		}
		for _, seen := range op.Outcome.Seen {
			if seen.Content == formats.Misplaced {
				blocks = append(blocks, int64(op.Call.Block)+int64(seen.Other)/blockBytes)
			}
		}
	}
	slices.Sort(blocks)
	return slices.Compact(blocks)
}

// touches reports whether an operation reaches into the aligned chunk around one of some blocks.
func touches(op formats.Operation, around []int64, chunkBlocks int64) bool {
	start, end := blocks(op)
	chunk := max(chunkBlocks, 1)
	return start < end && slices.ContainsFunc(around, func(block int64) bool { return start/chunk <= block/chunk && block/chunk <= (end-1)/chunk })
}

// maxLeadUp bounds the operations that are taken from a long log: the newest, and the older ones near the finding.
const maxLeadUp = 1 << 19

// excerpt chooses what leadUp reads of a replay with rounds. The zero value is the finding's round, up to the finding.
type excerpt struct {
	// toEnd takes what follows the finding too, which may be what prepares the next round.
	toEnd bool
	// firstRound is for a death, which cuts its own round short, and may have been caused in any before.
	firstRound bool
}

// lead gathers the part of a log that led to a finding.
type lead struct {
	Run
	excerpt
	// last is the row at which the finding is complete.
	row, last uint64
	open      map[uint64]int
	// closed says that the round is over, and only the finding's own note is still wanted.
	closed bool
}

// leadUp reads the part of a log that led to a finding. Of a replay with rounds that is one round, at one place.
// Operations keep their IDs and rows, and each has an outcome unless its lack is the finding.
func leadUp(log formats.Reader, f checker.Finding, x excerpt) (Run, error) {
	l := lead{Run: Run{Header: log.Header()}, excerpt: x, open: map[uint64]int{}}
	var err error
	if l.Recipe, err = replaylog.RecipeOf(l.Header); err != nil {
		return Run{}, err
	}
	for _, op := range f.Witness {
		l.last = max(l.last, op.CallRow, op.OutcomeRow)
	}
	l.last = max(l.last, f.NoteRow)
	var nowNs int64
	for more := true; more; {
		events, err := log.Next()
		if errors.Is(err, io.EOF) || err != nil && l.row > l.last {
			break
		} else if err != nil {
			return Run{}, err
		}
		for i := 0; i < len(events) && more; i, l.row = i+1, l.row+1 {
			more, nowNs = l.add(events[i], f), events[i].TimeNs
		}
		if len(l.Ops) > 2*maxLeadUp {
			l.forgetFarOnes(blocksOf(f.Witness, l.blockBytes()))
		}
	}
	for _, i := range l.open {
		l.Ops[i].Outcome, l.Ops[i].OutcomeRow = formats.Event{Phase: formats.Unknown, TimeNs: nowNs}, l.row
		if f.Rule == "request-lost" {
			l.Ops[i].Outcome.Phase = 0
		}
	}
	l.keepOnePlace(f)
	l.Recipe.Scripted = l.Recipe.Scripted || l.Faults() > 0
	return l.Run, nil
}

// add reports whether more events are wanted.
func (l *lead) add(e formats.Event, f checker.Finding) bool {
	switch i, isOpen := l.open[e.ID]; {
	case e.Phase == formats.Note:
		return l.addNote(e, f)
	case l.closed:
	case e.Phase == formats.Call && (l.toEnd || l.row <= l.last || e.Op == formats.Recover && len(l.open) > 0):
		l.open[e.ID], l.Ops = len(l.Ops), append(l.Ops, formats.Operation{Call: e, CallRow: l.row})
	case isOpen:
		e.Seen = slices.Clone(e.Seen)
		l.Ops[i].Outcome, l.Ops[i].OutcomeRow = e, l.row
		delete(l.open, e.ID)
	}
	return l.toEnd || l.row < l.last || len(l.open) > 0
}

func (l *lead) addNote(e formats.Event, f checker.Finding) bool {
	const mostNotes = 256
	switch {
	case e.Detail == nil:
	case f.Note != nil && l.row == f.NoteRow:
		l.Notes = append(l.Notes, e)
	case e.Detail.Key == replaylog.NoteRound && l.row > l.last:
		return false
	case e.Detail.Key == replaylog.NoteRound && l.firstRound:
		l.closed = true
	case e.Detail.Key == replaylog.NoteRound:
		l.Ops, l.Notes = l.Ops[:0], l.Notes[:0]
		clear(l.open)
	case !l.closed && len(l.Notes) < mostNotes && (e.Detail.Key == formats.NoteDropped || e.Detail.Key == faultlog.NoteCut):
		l.Notes = append(l.Notes, e)
	}
	return true
}

// keepOnePlace keeps the actions, and the copy of the requests that has the finding.
func (l *lead) keepOnePlace(f checker.Finding) {
	read, place := accused(f), 0
	if !aboutData(f) && len(f.Witness) > 0 {
		read = f.Witness[0]
	}
	for i := range l.Ops {
		if op := &l.Ops[i]; op.CallRow == read.CallRow && read.Call.Count > 0 {
			place = replaylog.LabelOf(&op.Call).Place
		}
	}
	l.Ops = slices.DeleteFunc(l.Ops, func(op formats.Operation) bool {
		return !isAction(op) && !replaylog.FromRecorder(l.Header, &op.Call) && replaylog.LabelOf(&op.Call).Place != place
	})
	for i := range l.Ops {
		setFaults(&l.Ops[i], replaylog.LabelOf(&l.Ops[i].Call).Faults)
	}
}

// forgetFarOnes thins out the older operations, and finds the open ones again.
func (l *lead) forgetFarOnes(around []int64) {
	const nearBytes = 1 << 20
	older, newer := l.Ops[:len(l.Ops)-maxLeadUp], l.Ops[len(l.Ops)-maxLeadUp:]
	older = slices.DeleteFunc(older, func(op formats.Operation) bool {
		return !isAction(op) && !touches(op, around, nearBytes/l.blockBytes())
	})
	l.Ops = slices.Concat(older[max(len(older)-maxLeadUp/2, 0):], newer)
	clear(l.open)
	for i, op := range l.Ops {
		if op.Outcome.Phase == 0 {
			l.open[op.Call.ID] = i
		}
	}
}

// standAlone makes one round of a replay a log of its own. To that log, what earlier rounds wrote is data from before the run.
func (r *Run) standAlone(keepRecorders bool) {
	if !keepRecorders {
		r.Ops = slices.DeleteFunc(r.Ops, func(op formats.Operation) bool {
			return replaylog.FromRecorder(r.Header, &op.Call) && op.Call.Op != formats.Recover && op.Call.Op != formats.Reopen
		})
	}
	stamps := map[uint64]bool{0: true}
	for _, op := range r.Ops {
		if op.Call.Op == formats.Write {
			stamps[op.Call.Value] = true
		}
	}
	originNs := r.Ops[0].Call.TimeNs
	r.Header.Started = r.Header.Started.Add(time.Duration(originNs))
	for i := range r.Notes {
		r.Notes[i].TimeNs = max(r.Notes[i].TimeNs-originNs, 0)
	}
	for i := range r.Ops {
		op := &r.Ops[i]
		op.Call.TimeNs, op.Outcome.TimeNs = op.Call.TimeNs-originNs, op.Outcome.TimeNs-originNs
		for j, seen := range op.Outcome.Seen {
			if (seen.Content != formats.Stamped && seen.Content != formats.Misplaced) || stamps[seen.Value] {
				continue
			}
			if r.Header.Device.Used = true; !formats.Stamp(seen.Value).Anonymous() {
				op.Outcome.Seen[j] = formats.Run{Content: formats.OtherRun, Value: seen.Value ^ seen.Other<<20, Count: seen.Count}
			}
		}
	}
}
