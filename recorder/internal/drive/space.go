package drive

// The volume's space: how much of it a run may touch, and whether there is any left behind it.

import (
	"slices"

	"github.com/stampede/stampede/recorder/internal/volume"
)

// Range is all that the run may touch. It may be longer once the target has been reopened.
func (e *Engine) Range() Span {
	return Span{e.config.Range.Block, e.config.Range.Count + e.grownBlocks.Load()}
}

// grow takes in the space that every path has gained.
func (e *Engine) grow(paths []volume.Path) {
	if !e.config.Grows {
		return
	}
	var sizes []int64
	for _, path := range paths {
		sizes = append(sizes, path.Info().SizeBytes)
	}
	e.grownBlocks.Store(max(slices.Min(sizes)/e.config.BlockBytes-e.config.Range.End(), 0))
}

// mayTouch reports whether s lies in the range. A replay can be ahead of the reopening that makes it so.
func (e *Engine) mayTouch(s Span) bool {
	if e.config.Grows && !e.Range().Holds(s) {
		e.actions.Wait()
	}
	return e.Range().Holds(s)
}

// OutOfSpace counts the requests that have failed with ENOSPC.
func (e *Engine) OutOfSpace() int64 { return e.outOfSpace.Load() }
