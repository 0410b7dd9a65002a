package formats

import "errors"

// ErrCut ends a log that has no closing row. Every event before it is good.
var ErrCut = errors.New("the log is cut off")

// Reader yields the events of one log, already checked for form: every
// outcome answers one open call, and every range and Run is within limits.
type Reader interface {
	Header() Header
	// Next returns the next events, which stay valid until the following call.
	// It ends with io.EOF for a complete log, ErrCut for a cut one, and any
	// other error for a damaged one.
	Next() ([]Event, error)
	// Close releases the Reader, and the file if the Reader opened it.
	Close() error
}

// Writer stores a log. It is not safe for concurrent use.
type Writer interface {
	// Write hands the events to the underlying writer before it returns, and keeps none of them.
	Write(events []Event) error
	// Close marks the log complete. It does not close the underlying writer.
	Close() error
}
