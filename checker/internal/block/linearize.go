package block

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// The engines that can decide a block log.
const (
	byPorcupine  = "porcupine"
	byStampOrder = "stamp-order"
	byRegular    = "regular"
)

// ordering is the answer to whether a log that meets the regular rules is also linearizable.
type ordering struct {
	engine string
	// illegal is a history that is not. If there is none and undecided is empty, the log is.
	illegal   *history
	undecided string
	// blocks are those known to be at fault.
	blocks []uint64
}

const (
	// smallBudget is what porcupine may spend on a small log that stamp order could decide as well.
	smallBudget = 50 * time.Millisecond
	// gatheredOpBytes covers an operation in a history, with the copies made to search it.
	gatheredOpBytes = 160
)

// linearize tries the cheapest ways first, and searches within the limits given.
func (d *decider) linearize(timeout time.Duration, memoryBytes int64) (ordering, error) {
	budget := search.NewBudget(d.ctx, timeout, memoryBytes)
	maxOps := memoryBytes / gatheredOpBytes
	if d.job.Engine == result.Porcupine {
		return d.search(nil, budget, maxOps)
	}
	if d.calls <= d.tuning.smallOps {
		o, err := d.search(nil, search.NewBudget(d.ctx, min(timeout, smallBudget), memoryBytes), 4*d.tuning.smallOps)
		if err != nil || o.undecided == "" {
			return o, err
		}
	}
	if len(d.unordered) == 0 {
		return ordering{engine: byStampOrder}, nil
	}
	excerpts, err := d.excerpts(slices.Concat(d.disorder.first, d.doubtful.first))
	if err != nil {
		return ordering{}, err
	}
	if o := refute(excerpts); o.illegal != nil {
		return o, nil
	}
	return d.search(d.unordered, budget, maxOps)
}

// refute finds the histories that are illegal whatever their ambiguous reads saw.
func refute(histories []*history) ordering {
	o := ordering{engine: byStampOrder}
	for _, h := range histories {
		if !slices.Contains(o.blocks, h.block) && len(o.blocks) < maxSuspects && !h.Unambiguous().Ordered() {
			if o.blocks = append(o.blocks, h.block); o.illegal == nil {
				o.illegal = h
			}
		}
	}
	return o
}

// search gives porcupine the blocks that stamp order left open, or all if spans is empty.
func (d *decider) search(spans []span, budget *search.Budget, maxOps int64) (ordering, error) {
	o := ordering{engine: byPorcupine}
	blocks, err := d.representatives(spans, maxOps/2)
	var histories []*history
	if err == nil {
		histories, err = d.gather(blocks, maxOps)
	}
	if errors.Is(err, errTooLarge) {
		for _, s := range spans {
			blocks = append(blocks, s.start)
		}
		o.undecided = undecided(blocks, budget.Advice(search.OutOfMemory))
		return o, nil
	} else if err != nil {
		return o, err
	}
	leftOpen := len(spans) > 0
	if leftOpen {
		if refuted := refute(histories); refuted.illegal != nil {
			return refuted, nil
		}
	}
	outcomes := budget.Each(len(histories), d.job.Jobs, func(i int, b *search.Budget) search.Outcome {
		outcome, part := histories[i].Search(b, leftOpen)
		if outcome == search.Illegal {
			histories[i].History = part
		}
		return outcome
	})
	var open []uint64
	var limit search.Outcome
	for i, outcome := range outcomes {
		if outcome == search.Illegal {
			if o.blocks = append(o.blocks, blocks[i]); o.illegal == nil {
				o.illegal = histories[i]
			}
		} else if outcome != search.Legal {
			open, limit = append(open, blocks[i]), outcome
		}
	}
	if len(open) > 0 {
		o.undecided = undecided(open, budget.Advice(limit))
	}
	return o, nil
}

func undecided(blocks []uint64, advice string) string {
	slices.Sort(blocks)
	blocks = slices.Compact(blocks)
	names := strings.ReplaceAll(strings.Trim(fmt.Sprint(blocks[:min(len(blocks), maxSuspects)]), "[]"), " ", ", ")
	switch more := len(blocks) - maxSuspects; {
	case len(blocks) == 0:
		return "the log went undecided: " + advice
	case len(blocks) == 1:
		return "block " + names + " went undecided: " + advice
	case more > 0:
		names += fmt.Sprintf(" and %d more", more)
	}
	return "blocks " + names + " went undecided: " + advice
}
