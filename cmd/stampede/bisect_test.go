package main

import (
	"testing"

	"github.com/stampede/stampede/formats"
)

func TestARareFailureTakesMorePasses(t *testing.T) {
	for _, c := range []struct{ failed, made, want int }{{10, 10, 3}, {5, 10, 10}, {1, 10, 61}, {0, 10, 125}, {0, 0, 24}, {0, 1000, 200}, {7, 2, 24}} {
		if got := passesNeeded(formats.Settings{FailedReplays: c.failed, Replays: c.made}); got != c.want {
			t.Errorf("%d of %d: %d passes, want %d", c.failed, c.made, got, c.want)
		}
	}
}
