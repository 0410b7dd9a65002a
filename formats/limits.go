package formats

import "github.com/stampede/stampede/formats/internal/arrowlog"

// Limits on the events of any log, set well above what a recorder writes.
const (
	// maxCount bounds the blocks in one operation.
	maxCount = 1 << 20
	// maxBlock bounds the end of a range.
	maxBlock = 1 << 63
	// maxRuns bounds the Runs of one event, which has to fit in a batch.
	maxRuns = arrowlog.MaxRuns
	// maxParts bounds the parts of one Mixed block.
	maxParts = 128
	// maxOpen bounds the calls that are waiting for an outcome at one time.
	maxOpen = 1 << 20
)
