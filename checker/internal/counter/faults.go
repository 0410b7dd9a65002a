package counter

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/injected"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

// afterEffects is how long after a fault a server may still be out of order,
// as when a command has only sent a signal, or a cluster is electing a leader.
const afterEffects = 2 * time.Second

// maxServers bounds the addresses that are told apart.
const maxServers = 1000

// faults follows what the recorder did to the server: crashes, restarts and commands, which
// never overlap. It counts the commits that were made before one, and looked for after it.
type faults struct {
	// throughout says that the server's storage, or a link, fails all through the run.
	throughout bool
	// begun counts the faults, and over is the number of the last one that ended well.
	begun, over int
	// current is the last one begun, and increments the commits so far.
	current    fault
	increments int64
	// due counts the increments committed before the last fault that is over, and overNs is when it ended.
	due    int64
	overNs int64
	open   map[uint64]callAmidFaults
	// last belongs to the latest outcome.
	last callAmidFaults

	crashes, restarts, commands int64
	commandsRun                 map[uint64]bool
	// othersAcross counts inserts and compare-and-sets.
	incrementsAcross, othersAcross int64
	// readAfter is the number of the last fault after which a read or a scan succeeded.
	readAfter int
	servers   map[string]bool
	injected  injected.Faults
}

type fault struct {
	kind  formats.ActionKind
	index uint64
	// increments had committed when it began.
	increments int64
}

// callAmidFaults is how things stood when a client's operation was called.
type callAmidFaults struct {
	over int
	due  int64
	// soonAfter says that the last fault may still have had effects.
	soonAfter bool
}

func newFaults(h formats.Header) *faults {
	storage := h.Settings.StorageFaults
	return &faults{
		throughout: slices.Contains(storage, "errors") || slices.Contains(storage, "full") || len(h.Settings.Links) > 0,
		open:       map[uint64]callAmidFaults{}, commandsRun: map[uint64]bool{}, servers: map[string]bool{},
	}
}

func (f *faults) add(e *formats.Event) {
	switch {
	case e.Phase == formats.Note:
		f.injected.Note(e)
		if d := detail(e); d.Key == formats.NoteConnected && len(f.servers) < maxServers {
			f.servers[strings.Clone(d.Data)] = true
		}
	case describe.FromClient(e.Op):
		f.addClient(e)
	case e.Phase == formats.Call && e.Op != formats.Recover:
		f.begun++
		f.current = fault{formats.ActionKind(strings.Clone(detail(e).Key)), e.Value, f.increments}
	case e.Phase == formats.OK && e.Op != formats.Crash:
		f.over, f.due, f.overNs = f.begun, f.current.increments, e.TimeNs
		switch {
		case e.Op == formats.Recover:
			f.crashes++
		case f.current.kind == formats.ActionRestart:
			f.restarts++
		default:
			f.commands++
			f.commandsRun[f.current.index] = true
		}
	}
}

func (f *faults) addClient(e *formats.Event) {
	if e.Phase == formats.OK && e.Op == formats.Increment {
		f.increments++
	}
	if f.begun == 0 {
		return
	}
	if e.Phase == formats.Call {
		f.open[e.ID] = callAmidFaults{f.over, f.due, f.over > 0 && e.TimeNs-f.overNs < int64(afterEffects)}
		return
	}
	// One that was called before the first fault has the zero value.
	f.last = f.open[e.ID]
	delete(f.open, e.ID)
	if e.Phase == formats.OK && (e.Op == formats.Read || e.Op == formats.Scan) {
		f.readAfter = max(f.readAfter, f.last.over)
	}
	if e.Phase == formats.OK && e.Op == formats.Read && hasValue(e) {
		f.incrementsAcross = max(f.incrementsAcross, f.last.due)
	}
}

// excuse says whether the operation whose outcome was added last overlapped a fault, or its after-effects.
func (f *faults) excuse() bool { return f.throughout || f.last.over < f.begun || f.last.soonAfter }

func (f *faults) figures(committed int64) []result.Figure {
	var figures []result.Figure
	for _, figure := range []result.Figure{
		{Name: "crashes", Label: "crashes were recovered from", Count: f.crashes},
		{Name: "restarts", Label: "clean restarts were made", Count: f.restarts},
		{Name: "commands", Label: "commands ran under load", Count: f.commands},
	} {
		if figure.Count > 0 {
			figures = append(figures, figure)
		}
	}
	if f.begun > 0 {
		figures = append(figures, result.Figure{
			Name: "commits_across_actions", Label: "commits were verified across a crash, restart or command",
			Count: f.incrementsAcross + f.othersAcross, Of: committed,
		})
	}
	if len(f.servers) > 1 {
		figures = append(figures, result.Figure{Name: "servers", Label: "servers were reached", Count: int64(len(f.servers))})
	}
	return append(figures, f.injected.Figures(formats.Header{})...)
}

// gaps says how the faults that the header plans were not put to the test.
func (f *faults) gaps(h formats.Header) (reasons []string) {
	const advice = "; let the run go on to its end"
	if h.Crashes > 0 && f.crashes == 0 {
		reasons = append(reasons, "crashes were planned, but the server came back from none"+advice)
	}
	if h.Actions[formats.ActionRestart] > 0 && f.restarts == 0 {
		reasons = append(reasons, "restarts were planned, but none was completed"+advice)
	}
	if planned := h.Actions[formats.ActionCommand]; len(f.commandsRun) < planned {
		reasons = append(reasons, fmt.Sprintf("only %d of %s ran to its end%s", len(f.commandsRun), describe.Count(planned, "command"), advice))
	}
	switch {
	case len(reasons) > 0 || f.begun == 0:
	case f.readAfter < f.begun:
		reasons = append(reasons, "nothing was read after the last crash, restart or command, so what it did was not checked")
	case f.incrementsAcross+f.othersAcross == 0:
		reasons = append(reasons, "no commit from before a crash, restart or command was looked for after it; run for longer")
	}
	return reasons
}
