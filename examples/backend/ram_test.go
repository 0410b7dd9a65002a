package backend

import (
	"bytes"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/recorder"
)

func TestRAMLosesNothing(t *testing.T) {
	const sizeBytes = 16 << 20
	var log bytes.Buffer
	// As root, add Target: "ublk" to put a real block device in between.
	options := recorder.Options{Backend: NewRAM(sizeBytes), SizeBytes: sizeBytes, Ops: 5000}
	if err := recorder.Record(t.Context(), &log, options); err != nil {
		t.Fatal(err)
	}
	result := checker.CheckStream(t.Context(), "ram", &log, checker.Options{})
	if err := checker.WriteText(t.Output(), result); err != nil || result.Verdict != checker.Pass {
		t.Fatal(result.Verdict, err)
	}
}
