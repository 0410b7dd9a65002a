package block

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// The engines that can decide a block log.
const (
	byPorcupine  = "porcupine"
	byStampOrder = "stamp-order"
	byFrontier   = "frontier"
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

type limits struct {
	timeout     time.Duration
	memoryBytes int64
	// ops bounds the histories held in memory.
	ops int64
}

const (
	// smallBudget is what porcupine may spend on a small log that stamp order could decide as well.
	smallBudget = 50 * time.Millisecond
	// gatheredOpBytes covers an operation in a history, with the copies made to search it.
	gatheredOpBytes = 160
)

// linearize tries the cheapest ways first, and searches within the limits given.
func (d *decider) linearize(timeout time.Duration, memoryBytes int64) (ordering, error) {
	l := limits{timeout, memoryBytes, memoryBytes / gatheredOpBytes}
	if d.job.Engine == result.Porcupine {
		return d.search(nil, l)
	}
	if d.calls <= d.tuning.smallOps {
		o, err := d.search(nil, limits{min(timeout, smallBudget), memoryBytes, 4 * d.tuning.smallOps})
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
	return d.search(d.unordered, l)
}

func (o *ordering) blame(h *history) {
	if o.blocks = append(o.blocks, h.block); o.illegal == nil {
		o.illegal = h
	}
}

// refute finds the histories that are illegal whatever their ambiguous reads saw.
func refute(histories []*history) ordering {
	o := ordering{engine: byStampOrder}
	for _, h := range histories {
		if !slices.Contains(o.blocks, h.block) && len(o.blocks) < maxSuspects && !h.Unambiguous().Ordered() {
			o.blame(h)
		}
	}
	return o
}

// search decides the blocks that stamp order left open. If spans is empty, porcupine gets every block.
func (d *decider) search(spans []span, l limits) (ordering, error) {
	blocks, err := d.representatives(spans, l.ops/2)
	var histories []*history
	if err == nil {
		histories, err = d.gather(blocks, l.ops)
	}
	if errors.Is(err, errTooLarge) {
		for _, s := range spans {
			blocks = append(blocks, s.start)
		}
		return ordering{undecided: undecided(blocks, d.budget(l).Advice(search.OutOfMemory))}, nil
	} else if err != nil {
		return ordering{}, err
	}
	plan := linearize.Plan{Methods: []linearize.Method{linearize.PorcupineAlone}, Jobs: d.job.Jobs, UntilIllegal: true}
	if len(spans) > 0 {
		plan.Methods = []linearize.Method{linearize.StampOrder, linearize.Frontier, linearize.Porcupine}
	}
	registers := make([]linearize.History, len(histories))
	for i, h := range histories {
		registers[i] = h.History
	}
	answers := plan.Decide(d.ctx, d.budget(l), registers)
	o := ordering{engine: linearize.Engine(answers)}
	var open []uint64
	var limit search.Outcome
	for i, a := range answers {
		if a.Outcome == search.Illegal {
			histories[i].History = a.Part
			o.blame(histories[i])
		} else if a.Outcome != search.Legal && a.Outcome != 0 {
			open, limit = append(open, histories[i].block), a.Outcome
		}
	}
	if len(open) > 0 {
		o.undecided = undecided(open, d.budget(l).Advice(limit))
	}
	return o, nil
}

func (d *decider) budget(l limits) *search.Budget {
	return search.NewBudget(d.ctx, l.timeout, l.memoryBytes)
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
