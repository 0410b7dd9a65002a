// Package injected reads the notes in which a log says what was done to the
// storage under its server, for block and counter logs alike.
package injected

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/checker/internal/reread"
	"github.com/stampede/stampede/checker/internal/result"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
)

// maxKinds of fault are counted by name.
const maxKinds = 16

// Faults adds up a log's notes. The zero Faults has seen none.
type Faults struct {
	droppedBytes, droppedChanges int64
	counts                       map[string]int64
}

func add(sum int64, n uint64) int64 { return sum + int64(min(n, uint64(math.MaxInt64-sum))) }

// Note takes any note.
func (f *Faults) Note(e *formats.Event) {
	switch d := e.Detail; {
	case d == nil:
	case d.Key == formats.NoteDropped:
		f.droppedBytes, f.droppedChanges = add(f.droppedBytes, e.Value), add(f.droppedChanges, e.Block)
	case d.Key == formats.NoteInjected && (len(f.counts) < maxKinds || f.counts[d.Code] > 0):
		if f.counts == nil {
			f.counts = map[string]int64{}
		}
		f.counts[d.Code] = add(f.counts[d.Code], e.Value)
	}
}

// Dropped reports whether a power cut took anything.
func (f *Faults) Dropped() bool { return f.droppedBytes > 0 || f.droppedChanges > 0 }

// Figures are for a result's evidence. A run with power cuts states what they dropped even if that is nothing.
func (f *Faults) Figures(h formats.Header) (figures []result.Figure) {
	// A witness or a reduced run has no notes of its cuts.
	whole := h.Settings.Witness == "" && h.Settings.ReducedFrom == ""
	if f.Dropped() || whole && h.Crashes > 0 && slices.Contains(h.Settings.StorageFaults, "power") {
		figures = append(figures,
			result.Figure{Name: "dropped_bytes", Label: "of unsynced data was dropped by the cuts", Count: f.droppedBytes},
			result.Figure{Name: "dropped_changes", Label: "of the server's unsynced changes were dropped", Count: f.droppedChanges})
	}
	for _, kind := range slices.Sorted(maps.Keys(f.counts)) {
		figures = append(figures, result.Figure{
			Name: "injected_" + FigureName(kind), Label: "of the server's calls got the injected fault " + describe.Value(errnoNames.Replace(kind)), Count: f.counts[kind],
		})
	}
	return figures
}

// FigureName makes a code from a log fit to be part of a Figure's name.
func FigureName(code string) string {
	const maxBytes = 32
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToLower(code[:min(len(code), maxBytes)]))
}

// Losses returns a finding's notes on what was dropped by the cuts between two rows of the log.
func Losses(ctx context.Context, open reread.Open, fromRow, toRow uint64) ([]string, error) {
	const maxNamed = 3
	log, err := open()
	if err != nil {
		return nil, err
	}
	defer log.Close()
	var largest []formats.Event
	var count int
	var failedWriteback bool
	err = reread.Events(ctx, log, func(e *formats.Event, row uint64) error {
		switch {
		case row > toRow:
			return reread.ErrEnough
		case row < fromRow && e.Op == formats.Recover:
			failedWriteback = false
		case e.Phase == formats.Note && e.Detail != nil && e.Detail.Key == formats.NoteInjected && e.Detail.Code == string(faultlog.Writeback):
			failedWriteback = failedWriteback || count == 0
		case row >= fromRow && e.Phase == formats.Note && e.Detail != nil && e.Detail.Key == formats.NoteDropped:
			note := *e
			note.Detail = new(*e.Detail)
			largest = append(largest, note)
			slices.SortStableFunc(largest, func(a, b formats.Event) int { return cmp.Compare(b.Value, a.Value) })
			largest, count = largest[:min(len(largest), maxNamed)], count+1
		}
		return nil
	})
	if err != nil || count == 0 {
		return nil, err
	}
	var words []string
	for i := range largest {
		words = append(words, describe.Dropped(&largest[i]))
	}
	if count > maxNamed {
		words = append(words, fmt.Sprintf("and more, in %d files in all", count))
	}
	notes := []string{"the power cut dropped what the server had not synced: " + strings.Join(words, "; ")}
	if failedWriteback {
		notes = append(notes, "a sync had failed before the cut. Linux then leaves its pages out of later syncs, so one that succeeds does not cover them")
	}
	return notes, nil
}

var errnoNames = strings.NewReplacer("eio", "EIO", "enospc", "ENOSPC")
