package sql

import (
	"slices"
	"testing"
)

// fill makes attempts until the table is full, and counts them.
func fill(g *generations) (attempts int) {
	for generation, _, ok := g.open(); ok; generation, _, ok = g.open() {
		g.finish(generation)
		attempts++
	}
	return attempts
}

// steps runs a sweep whose statements succeed or fail as told, and lists those that it sent.
func steps(g *generations, scanWorks, deleteWorks bool) (sent []string) {
	g.sweep(func(int64) bool {
		sent = append(sent, "scan")
		return scanWorks
	}, func(int64) bool {
		sent = append(sent, "delete")
		return deleteWorks
	})
	return sent
}

func TestAGenerationIsScannedOnceAndThenDeleted(t *testing.T) {
	var g generations
	slow, _, _ := g.open()
	if n := fill(&g); n != maxGenerations*generationAttempts-1 {
		t.Fatalf("the table took %d more attempts", n)
	}
	if sent := steps(&g, true, true); sent != nil {
		t.Fatalf("%v with an insert in flight", sent)
	}
	g.finish(slow)

	for i, step := range []struct {
		scanWorks, deleteWorks bool
		sent                   []string
		unscanned              []int64
		room                   int
	}{
		{false, true, []string{"scan"}, []int64{0, 1, 2, 3}, 0},
		{true, false, []string{"scan", "delete"}, []int64{1, 2, 3}, 0},
		{true, true, []string{"delete"}, []int64{1, 2, 3}, generationAttempts},
	} {
		sent := steps(&g, step.scanWorks, step.deleteWorks)
		unscanned := g.unscanned()
		if room := fill(&g); !slices.Equal(sent, step.sent) || !slices.Equal(unscanned, step.unscanned) || room != step.room {
			t.Fatalf("step %d sent %v, and left %v to scan and room for %d", i, sent, unscanned, room)
		}
	}
}

func TestTheNewestFullGenerationWaitsForItsScan(t *testing.T) {
	var g generations
	fill(&g)
	for steps(&g, true, true) != nil {
		continue
	}
	if got := g.unscanned(); !slices.Equal(got, []int64{maxGenerations - 1}) {
		t.Errorf("left %v", got)
	}
}
