package ublk

import (
	"strings"
	"testing"
)

func TestBadOptionsAreNamedBeforeAnythingIsMade(t *testing.T) {
	for o, want := range map[Options]string{
		{}:                                        "SizeBytes is 0",
		{SizeBytes: 512, SectorBytes: 4096}:       "SizeBytes is 512",
		{SizeBytes: 1 << 20, SectorBytes: 520}:    "SectorBytes is 520",
		{SizeBytes: 1 << 20, MaxIOBytes: 512}:     "MaxIOBytes is 512",
		{SizeBytes: 1 << 20, MaxIOBytes: 1 << 30}: "MaxIOBytes is 1073741824",
		{SizeBytes: 1 << 20, Queues: -1}:          "Queues is -1",
		{SizeBytes: 1 << 20, Depth: 1 << 16}:      "Depth is 65536",
	} {
		if _, err := Serve(answer{}, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", o, err, want)
		}
	}
}
