package formats

import (
	"errors"
	"io"
)

// ErrCut ends a log that has no closing row. Every event before it is good.
var ErrCut = errors.New("the log is cut off")

// Reader yields the events of one log, already checked for form: every
// outcome answers one open call, and every range and Run is within limits.
type Reader interface {
	Header() Header
	// Next returns the next events, which stay valid until the following call,
	// or an error, never both. It ends with io.EOF for a complete log, ErrCut
	// for a cut one, and any other error for a damaged one.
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

// Copy writes all of r to w. It closes w only if r is complete, so that the
// copy of a cut log is cut too, and then it returns ErrCut.
func Copy(w Writer, r Reader) error {
	for {
		events, err := r.Next()
		if errors.Is(err, io.EOF) {
			return w.Close()
		} else if err != nil {
			return err
		}
		if err := w.Write(events); err != nil {
			return err
		}
	}
}

// NewEventReader reads events from memory as if they were a stored log, which
// ends with ErrCut unless it is complete. It fills in the outcomes in place.
func NewEventReader(h Header, events []Event, complete bool) Reader {
	r := &eventReader{header: h, events: events, end: ErrCut}
	if complete {
		r.end = io.EOF
	}
	var err error
	if r.pairing, err = newPairing(h); err != nil {
		r.events, r.end = nil, err
	}
	return r
}

type eventReader struct {
	header  Header
	pairing *pairing
	events  []Event
	end     error
}

func (r *eventReader) Header() Header { return r.header }

func (r *eventReader) Close() error { return nil }

func (r *eventReader) Next() ([]Event, error) {
	if len(r.events) == 0 {
		return nil, r.end
	}
	good, err := r.pairing.addAll(r.events[:min(len(r.events), batchRows)])
	if r.events = r.events[len(good):]; err != nil {
		r.events, r.end = nil, err
	}
	if len(good) == 0 {
		return nil, r.end
	}
	return good, nil
}
