package search

import (
	"sync"
	"sync/atomic"
)

const (
	// firstTurnSteps is a few milliseconds of search.
	firstTurnSteps = 1 << 14
	// turnGrowth makes the turns that were thrown away cost little beside the last.
	turnGrowth = 8
)

// turn is an allowance of steps, such as a partition's in one round of Each.
type turn struct {
	stepsLeft atomic.Int64
	within    *turn
}

// spend reports whether the allowance is used up. A nil turn has no end.
func (t *turn) spend(steps int64) bool {
	return t != nil && (t.within.spend(steps) || t.stepsLeft.Add(-steps) < 0)
}

// Limited returns a part of b whose searches end as OutOfTime after so many steps in all.
func (b *Budget) Limited(steps int64) *Budget {
	part := &Budget{account: b.account, turn: &turn{within: b.turn}}
	part.turn.stepsLeft.Store(steps)
	return part
}

// Each decides partitions 0 to n-1, at most jobs at a time, and returns their outcomes.
//
// So that hopeless partitions cannot starve the others, it works in rounds of
// growing length. decide must search with the Budget that it is given, and
// return OutOfTime if a search does; it is then called again for the same
// partition in the next round, while time remains. Starting again, unlike
// pausing, keeps only the running searches in memory.
func (b *Budget) Each(n, jobs int, decide func(partition int, b *Budget) Outcome) []Outcome {
	jobs = max(jobs, 1)
	outcomes := make([]Outcome, n)
	pending := make([]int, n)
	for i := range pending {
		pending[i] = i
	}
	for steps := int64(firstTurnSteps); len(pending) > 0; steps *= turnGrowth {
		contended := len(pending) > jobs
		var next atomic.Int64
		var workers sync.WaitGroup
		for range min(jobs, len(pending)) {
			workers.Go(func() {
				for i := next.Add(1) - 1; i < int64(len(pending)); i = next.Add(1) - 1 {
					lent := b
					if contended {
						lent = b.Limited(steps)
					}
					outcomes[pending[i]] = decide(pending[i], lent)
				}
			})
		}
		workers.Wait()
		if !contended || b.Expired() {
			break
		}
		again := pending[:0]
		for _, partition := range pending {
			if outcomes[partition] == OutOfTime {
				again = append(again, partition)
			}
		}
		pending = again
	}
	return outcomes
}
