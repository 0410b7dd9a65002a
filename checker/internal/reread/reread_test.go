package reread

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

// overlapping has four flushes. The first ends after the second, and the third never does.
func overlapping() (formats.Reader, error) {
	call := func(id uint64) formats.Event { return formats.Event{ID: id, Phase: formats.Call, Op: formats.Flush} }
	ok := func(id uint64) formats.Event { return formats.Event{ID: id, Phase: formats.OK} }
	events := []formats.Event{call(0), {Phase: formats.Note}, call(1), ok(1), call(2), ok(0), call(3), ok(3)}
	return formats.NewEventReader(formats.Header{Model: formats.ModelBlock}, events, true), nil
}

func TestSelect(t *testing.T) {
	for name, c := range map[string]struct {
		choices []Choice
		more    bool
		want    []string
	}{
		"all":                {[]Choice{Take, Take, Take, Take}, true, []string{"1:2-3", "0:0-5", "3:6-7", "2:4-0"}},
		"some":               {[]Choice{Skip, Take, Skip, Take}, true, []string{"1:2-3", "3:6-7"}},
		"the chooser stops":  {[]Choice{Take, Stop, Take, Take}, true, []string{"0:0-5"}},
		"the visitor has it": {[]Choice{Take, Take, Take, Take}, false, []string{"1:2-3", "0:0-5"}},
	} {
		var got []string
		err := Select(t.Context(), overlapping, func(call *formats.Event, _ uint64) Choice { return c.choices[call.ID] }, func(op *formats.Operation) bool {
			got = append(got, fmt.Sprintf("%d:%d-%d", op.Call.ID, op.CallRow, op.OutcomeRow))
			return c.more
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v and %v, want %v", name, got, err, c.want)
		}
	}
}

func TestFetch(t *testing.T) {
	found, err := Fetch(t.Context(), overlapping, []uint64{2, 0, 2, 9})
	if err != nil || len(found) != 2 || found[0].OutcomeRow != 5 || found[2].CallRow != 4 {
		t.Errorf("got %v and %v", found, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Fetch(ctx, overlapping, []uint64{0}); !errors.Is(err, context.Canceled) {
		t.Errorf("when interrupted, got %v", err)
	}
}
