package formats

// Limits on the events of any log, set well above what a recorder writes.
const (
	// maxCount bounds the blocks in one operation.
	maxCount = 1 << 20
	// maxBlock bounds the end of a range.
	maxBlock = 1 << 63
	// maxRuns bounds the Runs of one event, and of one batch.
	maxRuns = 1 << 20
	// maxParts bounds the parts of one Mixed block.
	maxParts = 128
	// maxOpen bounds the calls that are waiting for an outcome at one time.
	maxOpen = 1 << 20
	// maxBatchRows bounds one Arrow batch.
	maxBatchRows = 1 << 16
)
