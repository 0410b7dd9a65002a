package describe

import (
	"fmt"
	"strings"

	"github.com/stampede/stampede/formats"
)

var nouns = map[formats.Op]string{
	formats.Read: "read", formats.Write: "write", formats.Zero: "write of zeros", formats.Discard: "discard",
	formats.Flush: "flush", formats.Crash: "crash", formats.Recover: "recovery", formats.Increment: "increment",
	formats.Insert: "insert", formats.Scan: "scan", formats.CAS: "compare-and-set", formats.Append: "append",
	formats.Action: "action", formats.Reopen: "reopening", formats.Extents: "allocation map query",
}

// Noun names a kind of operation: "write of zeros".
func Noun(op formats.Op) string { return nouns[op] }

// FromClient reports whether a client asks for such an operation, as opposed to its happening to the target.
func FromClient(op formats.Op) bool {
	return op != formats.Crash && op != formats.Recover && op != formats.Action && op != formats.Reopen
}

// Action names the call of an Action: "clean restart", "snapshot 2", "command `./mirror.sh`".
func Action(call formats.Event) string {
	d := detail(call)
	switch {
	case formats.ActionKind(d.Key) == formats.ActionRestart:
		return "clean restart"
	case call.Snapshot > 0:
		return fmt.Sprintf("snapshot %d", call.Snapshot)
	case d.Text != "":
		return "command `" + Value(d.Text) + "`"
	}
	return "command"
}

// Name refers to an operation within a sentence: "client 3's write #238",
// "client 0's read of snapshot 2", "the clean restart". A block write goes by
// its stamp, and a counter's operation by its ID.
func Name(model formats.Model, call formats.Event) string {
	switch {
	case call.Op == formats.Action && call.Snapshot > 0:
		return Action(call)
	case call.Op == formats.Action:
		return "the " + Action(call)
	case !FromClient(call.Op):
		return "the " + Noun(call.Op)
	case model == formats.ModelBlock:
		return fmt.Sprintf("client %d's %s", call.Client, Request(call))
	}
	words := fmt.Sprintf("client %d's %s", call.Client, Noun(call.Op))
	if model != formats.ModelCounter {
		return words
	}
	words += fmt.Sprintf(" #%d", call.ID)
	if key := detail(call).Key; key != "" {
		words += fmt.Sprintf(" of key %.40q", key)
	}
	return words
}

// Operation says in a few words what was asked and what came back, but not by
// whom or where: "write #238 with FUA (unknown: EIO)", "read saw zeros".
func Operation(model formats.Model, op formats.Operation) string {
	words := Noun(op.Call.Op)
	switch {
	case op.Call.Op == formats.Action:
		words = Action(op.Call)
	case !FromClient(op.Call.Op):
	case model == formats.ModelBlock:
		words = blockOperation(op)
	case model == formats.ModelCounter && !isOfRow(op):
		words += counterArguments(op)
	default:
		words += keyArguments(op)
	}
	outcome := "no reply"
	switch op.Outcome.Phase {
	case formats.OK:
		return words
	case formats.Fail:
		if outcome = "failed"; op.Outcome.IsMismatch() {
			return words + " did not match"
		}
	case formats.Unknown:
		outcome = "unknown"
	}
	if code := detail(op.Outcome).Code; code != "" {
		outcome += ": " + Value(code)
	}
	return words + " (" + outcome + ")"
}

func detail(e formats.Event) formats.Detail {
	if e.Detail == nil {
		return formats.Detail{}
	}
	return *e.Detail
}

// Request names a block call without its client, its range or its options: "write #238".
func Request(call formats.Event) string {
	words := Noun(call.Op)
	switch {
	case call.Op == formats.Write && call.Value == 0:
		words = Noun(formats.Zero)
	case call.Op == formats.Write && formats.Stamp(call.Value).Repeated():
		words += " of " + Stamp(call.Value)
	case call.Op == formats.Write && formats.Stamp(call.Value).Pattern() == formats.Compressible:
		words += fmt.Sprintf(" #%d", formats.Stamp(call.Value).Number())
	case call.Op == formats.Write:
		words += fmt.Sprintf(" #%d", call.Value)
	case call.Flags&formats.Retry != 0:
		words = "retried " + words
	}
	if call.Snapshot > 0 {
		words += fmt.Sprintf(" of snapshot %d", call.Snapshot)
	}
	return words
}

func blockOperation(op formats.Operation) string {
	words := Request(op.Call)
	if op.Call.Flags&formats.FUA != 0 {
		words += " with FUA"
	}
	if op.Call.Flags&formats.NoUnmap != 0 {
		words += ", no unmap"
	}
	switch {
	case len(op.Outcome.Seen) == 0:
		return words
	case op.Call.Op == formats.Extents:
		return words + " reported " + Seen(op.Outcome.Seen, 0)
	}
	return words + " saw " + Seen(op.Outcome.Seen, 0)
}

// isOfRow tells the operations on a counter log's registers from the rest.
func isOfRow(op formats.Operation) bool {
	told := detail(op.Outcome).Data
	// A counter's read has only a command tag there, such as "SELECT 2".
	isValue := told != "" && !strings.Contains(told, " ")
	return op.Call.Op == formats.CAS || op.Call.Op == formats.Write || op.Call.Op == formats.Read && isValue
}

func counterArguments(op formats.Operation) string {
	var words string
	switch given := op.Call.Flags&formats.HasValue != 0; {
	case given && op.Call.Op == formats.Insert:
		words = fmt.Sprintf(" of attempt %d", op.Call.Value)
	case given && op.Call.Value != 1:
		words = fmt.Sprintf(" by %d", int64(op.Call.Value))
	}
	if action := detail(op.Call).Text; action != "" {
		words += " [" + Text(action, 2*maxValueBytes) + "]"
	}
	switch {
	case op.Outcome.Flags&formats.HasValue != 0:
		words += fmt.Sprintf(" returned %d", int64(op.Outcome.Value))
	case op.Call.Op == formats.Scan && op.Outcome.Phase == formats.OK:
		words += " saw " + Count(len(op.Outcome.Seen), "row")
	}
	if tag := detail(op.Outcome).Data; tag != "" {
		words += " answered " + Value(tag)
	}
	return words
}

func keyArguments(op formats.Operation) string {
	asked := detail(op.Call)
	switch {
	case op.Call.Op == formats.CAS:
		return " " + Value(asked.Expect) + " to " + Value(asked.Data)
	case op.Call.Op != formats.Read:
		return " " + Value(asked.Data)
	case op.Outcome.Phase == formats.OK:
		return " saw " + Value(detail(op.Outcome).Data)
	}
	return ""
}

// Dropped says what a NoteDropped is about: "64 KiB of d.img, in 3 changes".
func Dropped(note *formats.Event) string {
	d := detail(*note)
	words := fmt.Sprintf("%s of %s, in %s", Size(note.Value), Value(d.Data), Count(note.Block, "change"))
	if note.Value == 0 {
		words = fmt.Sprintf("%s to the size or name of %s", Count(note.Block, "change"), Value(d.Data))
	}
	if d.Code == "never-synced" {
		words += " (the file was never synced)"
	}
	return words
}
