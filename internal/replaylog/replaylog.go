// Package replaylog is what the recorder and the commands agree on about a log
// that is to be replayed, and about the log of a replay.
//
// A reduced run is a few requests, and a race among so few seldom goes wrong
// at the first try. So its header has a Recipe, which has them sent many times
// over. A Recipe is only numbers, and never leads outside the range that the flags give.
package replaylog

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
)

// NoteRound is the subject of the note that ends each round in a replay's log.
const NoteRound = "round"

// MaxRounds and MaxPlaces bound a Recipe.
const (
	MaxRounds = 1 << 14
	MaxPlaces = 1 << 9
)

// Recipe says how a reduced run is replayed. Any other log has one round at one place, and nothing else.
type Recipe struct {
	// From is the ID of the run that was reduced.
	From string
	// Rounds is how often the requests are sent. Every other round is at the log's own
	// offsets. The rest move by multiples of StrideBytes, and wrap around within the range.
	Rounds      int
	StrideBytes int64
	// Places is how many copies of the requests, a stride apart, share each action and each pause of a round.
	Places int
	// Unpaced says that the gaps between the requests do not matter.
	Unpaced bool
	// Scripted says that the storage has no faults but those in the requests' Labels.
	Scripted bool
	// Cut, in a Scripted run, is what every power cut does. If it is nil they are drawn as usual.
	Cut *faultlog.Cut

	Search
}

// Search is the part of a Recipe that only the tries of a reduction have.
type Search struct {
	// NoRetries saves the seconds that it takes to show that a failed read never succeeds. Such a replay is no pass.
	NoRetries bool
	// Thin leaves random requests out of each copy: many at first, and few at the end. So one start of the target tries many choices.
	Thin bool
	// Scatter gives random requests of a Scripted run faults of these kinds, each as FAULT:CALL.
	Scatter []string
	// ListCalls logs every call below the server.
	ListCalls bool
}

// RecipeOf reads the Recipe in a header.
func RecipeOf(h formats.Header) (Recipe, error) {
	s := h.Settings
	r := Recipe{
		From: s.ReducedFrom, Rounds: cmp.Or(s.Rounds, 1), StrideBytes: s.RoundStrideBytes, Places: cmp.Or(s.Places, 1), Unpaced: s.Unpaced,
		Scripted: s.Scripted, Search: Search{NoRetries: s.NoRetries, Thin: s.Thin, Scatter: s.Scatter, ListCalls: s.ListCalls},
	}
	switch {
	case r.Rounds < 1 || r.Rounds > MaxRounds:
		return r, fmt.Errorf("the log's setting rounds must be from 1 to %d, and is %d", MaxRounds, r.Rounds)
	case r.Places < 1 || r.Places > MaxPlaces:
		return r, fmt.Errorf("the log's setting places must be from 1 to %d, and is %d", MaxPlaces, r.Places)
	case r.StrideBytes < 0 || r.StrideBytes%max(h.Device.BlockBytes, 1) != 0:
		return r, fmt.Errorf("the log's setting round_stride_bytes must be a whole number of blocks, in bytes, and is %d", r.StrideBytes)
	case s.Cut == "":
		return r, nil
	}
	err := json.Unmarshal([]byte(s.Cut), &r.Cut)
	if err != nil {
		return r, fmt.Errorf("the log's setting cut: %w", err)
	}
	return r, nil
}

// Into returns h with r in place of any other Recipe.
func (r Recipe) Into(h formats.Header) formats.Header {
	s := &h.Settings
	s.ReducedFrom, s.Rounds, s.RoundStrideBytes, s.Places, s.Unpaced = r.From, r.Rounds, r.StrideBytes, r.Places, r.Unpaced
	s.NoRetries, s.Thin, s.Scatter, s.ListCalls = r.NoRetries, r.Thin, r.Scatter, r.ListCalls
	s.Scripted, s.Cut = r.Scripted, ""
	if r.Cut != nil {
		s.Cut = r.Cut.Note().Detail.Data
	}
	return h
}

// FromRecorder reports whether a call is one that the recorder makes by itself, and so makes afresh in a replay.
func FromRecorder(h formats.Header, call *formats.Event) bool {
	return call.Op == formats.Recover || call.Op == formats.Reopen || call.Flags&formats.Retry != 0 ||
		h.RunID != "" && h.Workers > 0 && int(call.Client) == h.Workers+1
}

// Planned counts the crashes and actions that a log holds. A run that was stopped early has planned more.
type Planned struct {
	crashes int
	actions map[formats.ActionKind]int
}

// Add counts an event.
func (c *Planned) Add(e *formats.Event) {
	if e.Phase == formats.Call && e.Op == formats.Crash {
		c.crashes++
	} else if e.Phase == formats.Call && e.Op == formats.Action {
		if c.actions == nil {
			c.actions = map[formats.ActionKind]int{}
		}
		if kind := KindOf(e); kind == formats.ActionCommand {
			c.actions[kind] = max(c.actions[kind], int(min(e.Value, MaxRounds))+1)
		} else {
			c.actions[kind]++
		}
	}
}

// Into returns h with a plan of just what was counted.
func (c *Planned) Into(h formats.Header) formats.Header {
	// Where none was planned, the server ended by itself.
	h.Crashes, h.Actions = min(h.Crashes, c.crashes), c.actions
	return h
}

// KindOf gives the kind of an Action's call.
func KindOf(call *formats.Event) formats.ActionKind {
	if call.Detail == nil {
		return ""
	}
	return formats.ActionKind(call.Detail.Key)
}
