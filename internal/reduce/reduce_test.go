package reduce

import (
	"context"
	"slices"
	"testing"
)

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func holdsCulprits(items []int) bool { return slices.Contains(items, 31) && slices.Contains(items, 70) }

func TestRepairKeepsWhatACulpritNeeds(t *testing.T) {
	got, minimal := Minimize(t.Context(), upTo(100), Test[int]{Fails: holdsCulprits, Repair: func(items []int) []int {
		if slices.Contains(items, 5) {
			return items
		}
		return slices.DeleteFunc(items, func(n int) bool { return n == 70 })
	}})
	if !minimal || !slices.Equal(got, []int{5, 31, 70}) {
		t.Fatal(got, minimal)
	}
}

func TestRetriesMakeUpForMisses(t *testing.T) {
	for retries, wantDone := range []bool{false, true} {
		// The test misses each failure the first time that it is shown it.
		shown := map[int]bool{}
		got, _ := Minimize(t.Context(), []int{31, 50, 70}, Test[int]{Retries: retries, Fails: func(items []int) bool {
			if !holdsCulprits(items) {
				return false
			}
			again := shown[len(items)]
			shown[len(items)] = true
			return again
		}})
		if slices.Equal(got, []int{31, 70}) != wantDone {
			t.Errorf("with %d retries: %v", retries, got)
		}
	}
}

func TestStoppingGivesTheBestSoFar(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var last []int
	got, minimal := Minimize(ctx, upTo(100), Test[int]{Fails: func(items []int) bool {
		if ctx.Err() != nil {
			t.Error("tested after the stop")
		}
		if !holdsCulprits(items) {
			return false
		}
		last = items
		stop()
		return true
	}})
	if minimal || len(got) >= 100 || !slices.Equal(got, last) {
		t.Fatal(got, minimal)
	}
}
