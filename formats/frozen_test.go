package formats_test

import (
	"errors"
	"io"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

// The logs in testdata/v1 and v2 were written by the first release of each version, in both forms.
// They never change: a reader that fails here has broken the logs that users keep.
func TestEachVersionStillOpensWhole(t *testing.T) {
	for name, events := range map[string]int{
		"v1/basic": 137, "v1/crashes": 597, "v1/used": 122, "v1/counter": 604, "v1/register": 9, "v1/cas-register": 8, "v1/kv": 8,
		"v2/life": 1298, "v2/paths": 660,
	} {
		header, stored := readFrozen(t, name+".arrows.zst")
		textHeader, text := readFrozen(t, name+".jsonl")
		if len(stored) != events || !reflect.DeepEqual(stored, text) || !reflect.DeepEqual(header, textHeader) {
			t.Errorf("%s: the two forms differ, with %d and %d of %d events", name, len(stored), len(text), events)
		}
	}
}

func readFrozen(t *testing.T, name string) (formats.Header, []formats.Event) {
	t.Helper()
	r, err := formats.Open(filepath.Join("..", "testdata", name), formats.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	var all []formats.Event
	for {
		events, err := r.Next()
		if errors.Is(err, io.EOF) {
			return r.Header(), all
		} else if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for _, e := range events {
			e.Seen = slices.Clone(e.Seen)
			all = append(all, e)
		}
	}
}
