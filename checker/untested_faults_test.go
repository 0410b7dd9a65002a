package checker

import (
	"slices"
	"testing"

	"github.com/stampede/stampede/formats"
)

func TestAPassNamesWhatWasLeftOff(t *testing.T) {
	r := Result{
		Header: formats.Header{Model: formats.ModelBlock, RunID: "1", Settings: formats.Settings{
			Server: "s", Storage: "d", StorageFaults: []string{"power", "delay", "full"}, LinkFaults: []string{"delay", "cut", "stall", "late"},
		}},
		Evidence: []Figure{{Name: "touched_bytes", Count: 1 << 30, Of: 4 << 30}, {Name: "snapshots", Count: 2}},
	}
	want := []string{
		"the untouched 3 GiB of the device's 4 GiB", "restarts (--restarts) and commands under load (--during)",
		"the storage faults that were off: errors and writeback (see --storage-faults)", "the link faults that were off: errors (see --link-faults)",
	}
	if got := leftOff(r); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}
