package checker_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
)

// A script is a block history of one event to a line, in order:
//
//	a write 1    calls, under the name a; also zero, discard, read, flush, crash, recover,
//	             extents, reopen, and the actions command, restart and snapshot
//	a ok 1       ends it; also unknown, fail. A read says what it saw.
//	dropped f    notes that a cut took data of the file f
//	write 1      is a call and its success in one, and so is "read 1".
//
// Further words are flags, @N for the block or @N-M for several, #N for the snapshot, or /N for the path.
func script(t *testing.T, h formats.Header, text string) *strings.Reader {
	t.Helper()
	ops := map[string]formats.Op{
		"read": formats.Read, "write": formats.Write, "zero": formats.Zero, "discard": formats.Discard,
		"flush": formats.Flush, "crash": formats.Crash, "recover": formats.Recover, "extents": formats.Extents, "reopen": formats.Reopen,
		"command": formats.Action, "restart": formats.Action, "snapshot": formats.Action,
	}
	const onCalls = formats.FUA | formats.Retry
	phases := map[string]formats.Phase{"ok": formats.OK, "unknown": formats.Unknown, "fail": formats.Fail}
	var events []formats.Event
	named, calls := map[string]formats.Event{}, uint64(0)
	for line := range strings.SplitSeq(text, ";") {
		words := strings.Fields(line)
		if words[0] == formats.NoteDropped {
			events = append(events, formats.Event{Phase: formats.Note, Value: 512, Block: 1, Detail: &formats.Detail{Key: words[0], Data: words[1]}})
			continue
		}
		whole := ops[words[0]] != 0
		if whole {
			words = slices.Insert(words, 0, "")
		}
		name, verb := words[0], words[1]
		where, flags, seen := arguments(words[2:])
		if op := ops[verb]; op != 0 {
			call := formats.Event{ID: calls, Client: uint32(calls), Phase: formats.Call, Op: op, Flags: flags & onCalls, Path: where.Path, Snapshot: where.Snapshot}
			if calls++; op <= formats.Discard || op == formats.Extents {
				call.Block, call.Count = where.Block, where.Count
			} else if op == formats.Action {
				call.Detail = &formats.Detail{Key: verb}
			}
			if op == formats.Write {
				call.Value = seen[0].Value
			}
			if named[name], events = call, append(events, call); !whole {
				continue
			}
			verb = "ok"
		}
		outcome := formats.Event{ID: named[name].ID, Phase: phases[verb], Flags: flags &^ onCalls}
		if op := named[name].Op; op == formats.Read || op == formats.Extents {
			if outcome.Seen = seen; len(seen) > 0 {
				seen[0].Count = named[name].Count
			}
		}
		if flags&formats.Replied != 0 {
			outcome.Detail = &formats.Detail{Code: "EIO"}
		}
		events = append(events, outcome)
	}
	var log strings.Builder
	h.Model = formats.ModelBlock
	w, err := formats.NewLogWriter(&log, h)
	if err == nil {
		err = formats.Copy(w, formats.NewEventReader(h, events, true))
	}
	if err != nil {
		t.Fatal(err)
	}
	return strings.NewReader(log.String())
}

func arguments(words []string) (where formats.Event, flags formats.Flags, seen []formats.Run) {
	knownFlags := map[string]formats.Flags{"fua": formats.FUA, "replied": formats.Replied, "fenced": formats.Fenced, "retry": formats.Retry}
	contents := map[string]formats.Run{
		"junk": {Content: formats.Garbage, Value: 77}, "junk2": {Content: formats.Garbage, Value: 88},
		"oldrun": {Content: formats.OtherRun, Value: 99}, "poison": {Content: formats.Untouched},
		"moved1": {Content: formats.Misplaced, Value: 1, Other: 4096},
		"stray":  {Content: formats.Garbage, Value: 66, Other: 3},
		"base":   {Content: formats.Base, Value: 1}, "base0": {Content: formats.Base}, "unstated": {Content: formats.Unstated},
	}
	where.Count = 1
	for _, word := range words {
		switch flags |= knownFlags[word]; {
		case word[0] == '@':
			var last uint64
			if n, _ := fmt.Sscanf(word, "@%d-%d", &where.Block, &last); n == 2 {
				where.Count = uint32(last - where.Block + 1)
			}
		case word[0] == '#':
			where.Snapshot = uint16(word[1] - '0')
		case word[0] == '/':
			where.Path = uint16(word[1] - '0')
		case knownFlags[word] == 0:
			for piece := range strings.SplitSeq(word, "+") {
				run, special := contents[piece]
				if !special {
					run.Value, _ = strconv.ParseUint(piece, 10, 64)
				}
				seen = append(seen, run)
			}
		}
	}
	if len(seen) > 1 {
		seen = slices.Insert(seen, 0, formats.Run{Content: formats.Mixed, Value: seen[0].Value*10 + seen[1].Value})
	}
	return where, flags, seen
}
