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
	// steady asks for the same client and path as the last request had.
	steady       bool
	client, path int
}

func (e *episode) finished() bool { return e.stage == len(e.ends) }

// take returns the next operation, and whether its stage has more.
func (e *episode) take() (op drive.Op, more bool) {
	e.sent++
	e.inFlight++
	return e.ops[e.sent-1], e.sent < e.ends[e.stage]
}

// returned notes that an operation has returned, and reports whether that ended its stage.
func (e *episode) returned() bool {
	if e.inFlight--; e.inFlight > 0 || e.sent < e.ends[e.stage] {
		return false
	}
	e.stage++
	return true
}
