package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
)

func happening(op formats.Op, kind formats.ActionKind, text string, from, to uint64) formats.Operation {
	a := timed(16, op, 0, from, to)
	a.Call.Block, a.Call.Count, a.Call.Detail = 0, 0, &formats.Detail{Key: string(kind), Text: text}
	if kind == formats.ActionSnapshot {
		a.Call.Snapshot = 2
	}
	return a
}

func TestActionsAreDrawnAndListed(t *testing.T) {
	for _, model := range []formats.Model{formats.ModelBlock, formats.ModelCounter} {
		r := staleResult()
		r.Findings, r.Model, r.Header.Model = nil, model, model
		r.Header.Crashes, r.Header.Features = 1, []formats.Feature{formats.FeatureActions, formats.FeatureSnapshots}
		request, second := timed(0, formats.Write, 1, 0, 1), happening(formats.Action, formats.ActionSnapshot, "", 5100, 5200)
		wants := []string{`<path class="snapshot"`, "snapshot 2"}
		if model == formats.ModelCounter {
			request.Call.Op, request.Call.Block, request.Call.Count = formats.Increment, 0, 0
			second, wants = happening(formats.Action, formats.ActionRestart, "", 5100, 5200), nil
		}
		last := request
		last.CallRow, last.OutcomeRow, last.Call.TimeNs, last.Outcome.TimeNs = 9999, 10000, 9999e3, 10000e3
		events := formats.Events([]formats.Operation{
			request, happening(formats.Action, formats.ActionCommand, "./mirror <a>", 1000, 5000), second, happening(formats.Action, formats.ActionRestart, "", 6000, 6100),
			happening(formats.Crash, "", "", 7000, 7001), happening(formats.Recover, "", "", 7002, 8000), last,
		})
		events = slices.Insert(events, 10, formats.Event{
			Phase: formats.Note, TimeNs: 7001e3, Value: 65536, Block: 3, Detail: &formats.Detail{Key: formats.NoteDropped, Data: "d.img", Code: "never-synced"},
		})
		var page strings.Builder
		if err := HTML(&page, r, formats.NewEventReader(r.Header, events, true), Extras{}); err != nil {
			t.Fatal(err)
		}
		for _, want := range append(wants,
			// From a tenth of the run to its middle, though nothing else happens there.
			`<path class="command" d="M98.0 0V1000H503.3V0Z"`, `<path class="restart"`, `<path class="outage" d="M692.8 0V1000H803.9V0Z"`,
			"command `./mirror &lt;a&gt;`", "clean restart", "The cut dropped 64 KiB of d.img, in 3 changes (the file was never synced)",
		) {
			if !strings.Contains(page.String(), want) {
				t.Errorf("%s: want %s in the page", model, want)
			}
		}
		if strings.Contains(page.String(), ">1ms</text>") {
			t.Errorf("%s: an action counts as a slow request", model)
		}
	}
}

func TestALongWitnessKeepsItsActionsAndNamesItsPaths(t *testing.T) {
	r := staleResult()
	r.Header.Paths = []string{"/dev/sda", "/dev/sdb via ssh b"}
	var witness []formats.Operation
	for i := range uint64(30) {
		witness = append(witness, timed(1, formats.Read, 7, 2*i, 2*i+1))
	}
	witness[10], witness[29].Call.Path = happening(formats.Action, formats.ActionRestart, "", 20, 21), 1
	witness[28].Call.Snapshot, witness[28].Outcome.Seen = 2, []formats.Run{{Content: formats.Base, Value: 1, Count: 1}}
	witness[27].Call.Op, witness[27].Outcome.Seen = formats.Extents, []formats.Run{{Count: 1}}
	r.Findings = []result.Finding{{Witness: witness}}
	var got strings.Builder
	if err := Text(&got, r); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"(7 more)", "clean restart", "(10 more)", "client 1, path 2", "path 2 (/dev/sdb via ssh b)",
		"read of snapshot 2 saw the base image's data", "allocation map query reported zeros",
	} {
		if !strings.Contains(got.String(), want) {
			t.Errorf("want %q in\n%s", want, &got)
		}
	}
	if strings.Contains(got.String(), "client 16") {
		t.Errorf("a client is blamed for the restart in\n%s", &got)
	}
}
