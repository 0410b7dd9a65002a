// Package order decides whether a block log that meets the rules of package
// contract is linearizable too. The scan has ordered most blocks by their
// stamps. This package reads the histories of the others, and searches them.
package order

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker/internal/block/contract"
	"github.com/stampede/stampede/checker/internal/block/scan"
	"github.com/stampede/stampede/checker/internal/linearize"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/checker/internal/search"
)

// Two of the engines that an Answer may name.
const (
	ByPorcupine  = "porcupine"
	ByStampOrder = "stamp-order"
)

// Decider holds what is known of one log.
type Decider struct {
	Job      result.Job
	Settings contract.Settings
	Scanned  *scan.Result
	Tuning
}

// Tuning changes how a verdict is reached, never the verdict.
type Tuning struct {
	// SmallOps is the longest log that porcupine gets first.
	SmallOps int64
	// ExcerptOps is how far back the search for a witness of disorder looks at first.
	ExcerptOps int
}

// Answer says whether the log is linearizable.
type Answer struct {
	Engine string
	// Illegal is a history that is not. If there is none and Undecided is empty, the log is.
	Illegal   *History
	Undecided string
	// Blocks are those known to be at fault.
	Blocks []uint64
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

// Decide tries the cheapest ways first, and searches within the limits given.
func (d *Decider) Decide(ctx context.Context, timeout time.Duration, memoryBytes int64) (Answer, error) {
	l := limits{timeout, memoryBytes, memoryBytes / gatheredOpBytes}
	if d.Job.Engine == result.Porcupine {
		return d.search(ctx, nil, l)
	}
	if d.Scanned.Calls <= d.SmallOps {
		o, err := d.search(ctx, nil, limits{min(timeout, smallBudget), memoryBytes, 4 * d.SmallOps})
		if err != nil || o.Undecided == "" {
			return o, err
		}
	}
	if len(d.Scanned.Unordered) == 0 {
		return Answer{Engine: ByStampOrder}, nil
	}
	excerpts, err := d.excerpts(ctx, slices.Concat(d.Scanned.Disorder.First, d.Scanned.Doubtful.First))
	if err != nil {
		return Answer{}, err
	}
	if o := refute(excerpts); o.Illegal != nil {
		return o, nil
	}
	return d.search(ctx, d.Scanned.Unordered, l)
}

func (o *Answer) blame(h *History) {
	if o.Blocks = append(o.Blocks, h.Block); o.Illegal == nil {
		o.Illegal = h
	}
}

// refute finds the histories that are illegal whatever their ambiguous reads saw.
func refute(histories []*History) Answer {
	o := Answer{Engine: ByStampOrder}
	for _, h := range histories {
		if !slices.Contains(o.Blocks, h.Block) && len(o.Blocks) < scan.MaxAccusations && !h.Unambiguous().Ordered() {
			o.blame(h)
		}
	}
	return o
}

// search decides the blocks that stamp order left open. If spans is empty, porcupine gets every block.
func (d *Decider) search(ctx context.Context, spans []scan.Span, l limits) (Answer, error) {
	blocks, err := d.representatives(ctx, spans, l.ops/2)
	var histories []*History
	if err == nil {
		histories, err = d.gather(ctx, blocks, l.ops)
	}
	if errors.Is(err, errTooLarge) {
		for _, s := range spans {
			blocks = append(blocks, s.Start)
		}
		return Answer{Undecided: undecided(blocks, l.budget(ctx).Advice(search.OutOfMemory))}, nil
	} else if err != nil {
		return Answer{}, err
	}
	plan := linearize.Plan{Methods: []linearize.Method{linearize.PorcupineAlone}, Jobs: d.Job.Jobs, UntilIllegal: true}
	if len(spans) > 0 {
		plan.Methods = []linearize.Method{linearize.StampOrder, linearize.Frontier, linearize.Porcupine}
	}
	registers := make([]linearize.History, len(histories))
	for i, h := range histories {
		registers[i] = h.History
	}
	answers := plan.Decide(ctx, l.budget(ctx), registers)
	o := Answer{Engine: linearize.Engine(answers)}
	var open []uint64
	var limit search.Outcome
	for i, a := range answers {
		if a.Outcome == search.Illegal {
			histories[i].History = a.Part
			o.blame(histories[i])
		} else if a.Outcome != search.Legal && a.Outcome != 0 {
			open, limit = append(open, histories[i].Block), a.Outcome
		}
	}
	if len(open) > 0 {
		o.Undecided = undecided(open, l.budget(ctx).Advice(limit))
	}
	return o, nil
}

func (l limits) budget(ctx context.Context) *search.Budget {
	return search.NewBudget(ctx, l.timeout, l.memoryBytes)
}

func undecided(blocks []uint64, advice string) string {
	slices.Sort(blocks)
	blocks = slices.Compact(blocks)
	names := strings.ReplaceAll(strings.Trim(fmt.Sprint(blocks[:min(len(blocks), scan.MaxAccusations)]), "[]"), " ", ", ")
	switch more := len(blocks) - scan.MaxAccusations; {
	case len(blocks) == 0:
		return "the log went undecided: " + advice
	case len(blocks) == 1:
		return "block " + names + " went undecided: " + advice
	case more > 0:
		names += fmt.Sprintf(" and %d more", more)
	}
	return "blocks " + names + " went undecided: " + advice
}
