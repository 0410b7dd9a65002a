package workload

import "github.com/stampede/stampede/recorder/internal/drive"

// episode is a series of stages, none of them empty.
type episode struct {
	ops []drive.Op
	// ends holds the end of each stage in ops.
	ends                  []int
	stage, sent, inFlight int
	// solo makes the other episodes wait until this one is over.
	solo bool
	// unwatched keeps its ranges out of those that are read back.
	unwatched bool
	// steady asks for the same client and path as the last request had.
	steady       bool
	client, path int
	// long, if not empty, is the operations that begin a stage whose others go round and round until these have returned.
	long              indexRange
	longReturned, lap int
}

type indexRange struct{ from, to int }

// maxLaps keeps a long request that hangs from holding the queue.
const maxLaps = 16

func (e *episode) finished() bool { return e.stage == len(e.ends) }

// take returns the index of the next operation, and whether its stage has more.
func (e *episode) take() (index int, more bool) {
	index, end := e.sent, e.ends[e.stage]
	e.sent++
	e.inFlight++
	if e.long.from < e.long.to && e.long.to <= index && (e.stage == 0 || e.ends[e.stage-1] <= e.long.from) {
		if e.longReturned == e.long.to-e.long.from {
			e.sent = end
		} else if e.sent == end && e.lap < maxLaps {
			e.sent = e.long.to
			e.lap++
		}
	}
	return index, e.sent < end
}

// returned notes that an operation has returned, and reports whether that ended its stage.
func (e *episode) returned(index int) bool {
	if e.long.from <= index && index < e.long.to {
		e.longReturned++
	}
	if e.inFlight--; e.inFlight > 0 || e.sent < e.ends[e.stage] {
		return false
	}
	e.stage++
	return true
}
