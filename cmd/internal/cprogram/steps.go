package cprogram

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/spec"
)

var opNames = map[formats.Op]string{
	formats.Read: "READ", formats.Write: "WRITE", formats.Zero: "ZERO", formats.Discard: "DISCARD", formats.Flush: "FLUSH", formats.Extents: "MAP",
}

var patternNames = map[formats.Pattern]string{
	formats.Compressible: "COMPRESSIBLE", formats.ShortCopy: "SHORT_COPY", formats.LongCopy: "LONG_COPY", formats.Fill: "FILL", formats.Sparse: "SPARSE",
}

// stepWriter writes the body of race().
type stepWriter struct {
	*facts
	run    reducer.Run
	flags  spec.Run
	indent string
	// idle is the time that has passed in the log since the last call.
	idle time.Duration
	// connections has the log's number for each of PathOf, and snapshots the step that takes each.
	connections []uint32
	snapshots   map[uint16]uint64
}

func (w *stepWriter) add(format string, values ...any) {
	w.Steps = append(w.Steps, w.indent+fmt.Sprintf(format, values...))
}

// pass sleeps before a call. Gaps of under a millisecond are left to chance, as in a replay.
func (w *stepWriter) pass(gap time.Duration, e *formats.Event) {
	if w.run.Recipe.Unpaced || e == nil {
		return
	}
	if w.idle += gap; e.Phase != formats.Call {
		return
	}
	if w.idle >= time.Millisecond {
		w.add("usleep(%d);", min(w.idle, time.Minute).Microseconds())
	}
	w.idle = 0
}

func (w *stepWriter) stretch(s replaylog.Stretch) {
	if s.Pause > 0 {
		w.add("usleep(%d);", min(s.Pause, time.Minute).Microseconds())
	}
	loops := w.Places > 1 && !s.Once && slices.ContainsFunc(s.Events, func(e formats.Event) bool { return e.Phase == formats.Call })
	if loops {
		w.add("AT_EACH_PLACE(%d) {", s.Spread.Microseconds())
		w.indent = "  "
	}
	for i, e := range s.Events {
		w.pass(s.Gap(i, w.Places), &e)
		w.event(e)
	}
	if w.indent = ""; loops {
		w.add("}")
	}
	if w.pass(s.Gap(len(s.Events), w.Places), s.Then); s.Then != nil {
		w.event(*s.Then)
	}
}

func (w *stepWriter) event(e formats.Event) {
	offset, length := int64(e.Block)*w.BlockBytes, int64(e.Count)*w.BlockBytes
	switch {
	case e.Phase != formats.Call:
		w.add("finish(%d);", e.ID)
		return
	case opNames[e.Op] == "":
		w.action(e)
	case e.Snapshot > 0:
		w.add("read_snapshot(%d, %#x, %d, %d);", e.ID, offset, length, w.snapshots[e.Snapshot])
	default:
		if stamp := w.run.Stamp(e); stamp.Pattern() != formats.Unique {
			w.add("data(%d, %s, %d, %#x);", e.ID, patternNames[stamp.Pattern()], stamp.Parameter(), uint32(stamp.Number()))
		}
		w.add("start(%d, %s, %#x, %d, %s, %d);", e.ID, opNames[e.Op], offset, length, flags(e), w.connection(e))
	}
	w.EndBytes, w.Maps = max(w.EndBytes, offset+length), w.Maps || e.Op == formats.Extents
}

func (w *stepWriter) connection(call formats.Event) int {
	number := call.Client % uint32(max(w.run.Header.Device.Connections, 1))
	for i, path := range w.PathOf {
		if path == int(call.Path) && w.connections[i] == number {
			return i
		}
	}
	w.PathOf, w.connections = append(w.PathOf, int(call.Path)), append(w.connections, number)
	return len(w.PathOf) - 1
}

func (w *stepWriter) action(call formats.Event) {
	ran := func(command string) string {
		if command == "" {
			return ""
		}
		return "; the run's was " + comment(secret.Program(command))
	}
	switch kind := replaylog.KindOf(&call); {
	case call.Op == formats.Crash && w.flags.CrashCommand != "":
		w.need("CRASH_CMD", "a command that crashes the target"+ran(w.flags.CrashCommand))
		fallthrough
	case call.Op == formats.Crash:
		if w.Crashes = true; w.flags.CrashCommand == "" {
			w.need("SERVER", "")
		}
		if w.flags.RecoverCommand != "" {
			w.need("RECOVER_CMD", "a command to run after a crash"+ran(w.flags.RecoverCommand))
		}
		w.add("act(%d, CRASH, 0);", call.ID)
	case kind == formats.ActionRestart:
		w.need("SERVER", "")
		w.add("act(%d, RESTART, 0);", call.ID)
	case kind == formats.ActionSnapshot:
		w.need("SNAPSHOT_CMD", "a command that takes snapshot $STAMPEDE_SNAPSHOT, and prints its path or URI"+ran(w.flags.SnapshotCommand))
		w.snapshots[call.Snapshot] = call.ID
		w.add("act(%d, SNAPSHOT, 0);", call.ID)
	default:
		command := ""
		if call.Value < uint64(len(w.flags.During)) {
			command = w.flags.During[call.Value]
		}
		w.need(fmt.Sprint("DURING_", call.Value+1), "a command to run under load"+ran(command))
		w.add("act(%d, COMMAND, %d);", call.ID, call.Value+1)
	}
}

func flags(call formats.Event) string {
	var names []string
	if call.Flags&formats.FUA != 0 {
		names = append(names, "FUA")
	}
	if call.Flags&formats.NoUnmap != 0 {
		names = append(names, "NO_HOLE")
	}
	if call.Op == formats.Write && call.Value == 0 {
		names = append(names, "BLANK")
	}
	if len(names) == 0 {
		return "0"
	}
	return strings.Join(names, " | ")
}
