// Package action makes things happen to a target under load, for the block
// and the SQL recorder alike, and logs each as one interval.
//
// An Action only declares what it does. A Runner carries it out on a Load, the
// recorder's clients, and a Service, the user's server with its storage. To
// add an action, write a function that returns one, and put it in a Plan.
package action

import (
	"cmp"
	"context"
	"slices"

	"github.com/stampede/stampede/formats"
)

// Crash is the Kind of the one action that may lose what is not durable. The
// log has it as a formats.Crash, and its Recover as a formats.Recover.
const Crash formats.ActionKind = "crash"

// Action is one thing that can happen to a target.
type Action struct {
	Kind formats.ActionKind
	// Text is for people, and Index tells actions of one Kind apart.
	Text  string
	Index int
	// Before, if set, leads up to an action that interrupts the load. The log does not have the action yet.
	Before func()
	// Run is called under load, with the number of this execution among those of its Kind, from 1.
	Run func(ctx context.Context, number int) error

	// Recover is set if the target must be reopened. After Run the load stops,
	// its connections close, and Settle and Recover are called.
	Recover func() error
	// Unproven says that only the Load can tell whether Run did anything.
	Unproven bool
	// Drains lets the requests in flight end before the connections close.
	Drains bool
	// Settle, if set, completes what Run began. It reports whether the old
	// server is known to be dead, so that no request to it can still take effect.
	Settle func() (fenced bool, err error)
}

// Interrupts reports whether the load stops for the action.
func (a *Action) Interrupts() bool { return a.Recover != nil }

// Plan lists what is to happen in a run.
type Plan struct {
	// Once holds the actions that happen once each, in order.
	Once []*Action
	// Repeated holds those that take turns all through the run.
	Repeated []*Action
}

// Spread adds count executions of an action, evenly among those in Once.
func (p *Plan) Spread(a *Action, count int) {
	type placed struct {
		at     float64
		action *Action
	}
	var all []placed
	for _, series := range [][]*Action{p.Once, slices.Repeat([]*Action{a}, count)} {
		for i, next := range series {
			all = append(all, placed{(float64(i) + 0.5) / float64(len(series)), next})
		}
	}
	slices.SortStableFunc(all, func(a, b placed) int { return cmp.Compare(a.at, b.at) })
	p.Once = p.Once[:0]
	for _, next := range all {
		p.Once = append(p.Once, next.action)
	}
}

// Find returns the planned action of a kind and index, or nil.
func (p Plan) Find(kind formats.ActionKind, index int) *Action {
	for _, series := range [][]*Action{p.Repeated, p.Once} {
		if i := slices.IndexFunc(series, func(a *Action) bool { return a.Kind == kind && a.Index == index }); i >= 0 {
			return series[i]
		}
	}
	return nil
}

// Announce enters the plan in a log's header.
func (p Plan) Announce(h *formats.Header) {
	for _, a := range slices.Concat(p.Once, p.Repeated) {
		if a.Kind == Crash {
			h.Crashes++
			continue
		}
		if h.Actions == nil {
			h.Actions = map[formats.ActionKind]int{}
		}
		h.Actions[a.Kind]++
	}
	if len(h.Actions) > 0 || h.Crashes > 0 && h.Model != formats.ModelBlock {
		h.Require(formats.FeatureActions)
	}
	if h.Actions[formats.ActionSnapshot] > 0 {
		h.Require(formats.FeatureSnapshots)
	}
}
