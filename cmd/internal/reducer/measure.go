package reducer

import (
	"context"
)

// measure gives the best run more rounds than the search did, and counts its failures. If it is unreliable
// it gets more again, then delays below the server, and after that an earlier run takes its place.
func (r *reducer) measure(ctx context.Context) Result {
	const moreRounds = 6
	chosen := r.whole
	series := func(f *failure, effort int) (reliable bool) {
		m := r.series(ctx, f, effort)
		if chosen.Finding.Rule == "" || m.betterThan(chosen) {
			chosen = m
		}
		return m.Failed*10 >= r.o.Replays*9 || ctx.Err() != nil
	}
	effort := moreRounds * r.effort
	if f := r.best(); !f.whole && (series(f, effort) || series(f, moreRounds*effort) || r.holdRace(ctx) && series(r.best(), effort)) {
		return chosen
	}
	for i, back := len(r.failures)-2, 2; i >= 0; i, back = i-back, 2*back {
		f := r.failures[i]
		if f.whole || f.requests > MaxReduced && chosen.Reduced() {
			break
		} else if series(f, moreRounds*effort) {
			return chosen
		}
	}
	if len(chosen.Ops) > 0 && chosen.Failed > 0 {
		return chosen
	}
	for r.whole.Replays < r.o.Replays && ctx.Err() == nil {
		if _, findings := r.replayWhole(ctx); Shows(findings, r.wanted[0]) {
			r.whole.Failed++
			r.whole.Finding = r.wanted[0]
		}
	}
	if r.whole.Failed > 0 {
		return r.whole
	}
	return chosen
}

func (r Result) betterThan(other Result) bool {
	if r.Reduced() != other.Reduced() {
		return r.Reduced()
	}
	return r.Failed > other.Failed || len(other.Ops) == 0 && r.Failed > 0
}

// series ends once it has missed too often to be the last.
func (r *reducer) series(ctx context.Context, f *failure, effort int) Result {
	m := Result{Run: r.plan(f.Run, effort), Finding: f.finding}
	for m.Replays < r.o.Replays && (m.Replays-m.Failed)*5 < r.o.Replays+5 {
		_, findings := r.replayRun(ctx, m.Run)
		failed := Shows(findings, r.wanted[0])
		if ctx.Err() != nil && !failed {
			break
		}
		if m.Replays++; failed {
			m.Failed++
		}
	}
	return m
}
