package checker

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
)

// checkStory checks a good write and read, and then a word for each further event: wN, rN and okN are calls
// and the outcome of the Nth operation, and any other word is a note, as SUBJECT:CODE:TITLE.
func checkStory(t *testing.T, story string) Result {
	t.Helper()
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, formats.Header{Model: formats.ModelBlock, Features: []formats.Feature{formats.FeatureDeaths}})
	if err != nil {
		t.Fatal(err)
	}
	var events []formats.Event
	ops := map[uint64]formats.Op{}
	for word := range strings.FieldsSeq("w0 ok0 r1 ok1 " + story) {
		id := uint64(word[len(word)-1] - '0')
		switch e := (formats.Event{ID: id, Client: uint32(id), Count: 1, Phase: formats.Call}); word[:len(word)-1] {
		case "w":
			e.Op, e.Block, e.Value = formats.Write, id, id+1
			events, ops[id] = append(events, e), e.Op
		case "r":
			e.Op = formats.Read
			events, ops[id] = append(events, e), e.Op
		case "ok":
			if e.Phase = formats.OK; ops[id] == formats.Read {
				e.Seen = []formats.Run{{Value: 1, Count: 1}}
			}
			events = append(events, e)
		default:
			parts := strings.Split(word+"::", ":")
			events = append(events, formats.Event{Phase: formats.Note, Detail: &formats.Detail{Key: parts[0], Code: parts[1], Data: parts[2], Text: "last\x1b[2J\nwords"}})
		}
	}
	if err := errors.Join(w.Write(events), w.Close()); err != nil {
		t.Fatal(err)
	}
	return CheckStream(t.Context(), "story", &log, Options{})
}

func TestTheRulesThatRestOnNotes(t *testing.T) {
	for story, want := range map[string]string{
		"w2 ended:bug:SIGSEGV ended:bug:SIGSEGV ok2": "violation server-died SIGSEGV 2 times, 1 requests",
		"kernel-bug::oops":                           "violation kernel-bug oops 1 times, 0 requests",
		"w2 w3 ok3 unanswered ok2":                   "violation request-lost a write was never answered 1 times, 2 requests",
		"w2 w3 ok2 unanswered":                       "pass",
		"w2 r3 ok3 unanswered":                       "pass",
		"w2 w3 ok3":                                  "pass",
		"ended:unasked:7":                            "inconclusive the server ended with 7",
		"ended:after-error:SIGABRT ended:stop:0 ended:stop:0": "pass the server ended once after an injected error, which is no violation: SIGABRT " +
			"the server ended 2 times on SIGTERM (0)",
	} {
		r := checkStory(t, story)
		got := slices.Concat([]string{string(r.Verdict), r.Title}, r.Notes)
		for _, f := range r.Findings {
			got = append(got, fmt.Sprintf("%s %s %d times, %d requests", f.Rule, f.Title, f.Count, len(f.Witness)))
			if _, err := Shrink(t.Context(), r, f, Options{}); err != nil {
				t.Error(err)
			}
		}
		var text strings.Builder
		if err := WriteText(&text, r); err != nil || strings.Contains(text.String(), "\x1b") || strings.Contains(text.String(), "words") != (r.Verdict != Pass) {
			t.Error(err, text.String())
		}
		if got := strings.Join(strings.Fields(strings.Join(got, " ")), " "); got != want {
			t.Errorf("%s: got %q, want %q", story, got, want)
		}
	}
}
