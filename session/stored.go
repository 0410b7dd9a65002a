package session

import (
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
)

// OpenToReplay opens a stored log, and refuses a witness. The header plans only the actions that the log
// holds: a run that was stopped at a violation had planned more, and a replay without those could never pass.
func OpenToReplay(path string) (formats.Reader, error) {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return nil, fmt.Errorf("the log to replay: %w", err)
	}
	whole, err := replaylog.RefuseWitness(log)
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	h := whole.Header()
	if h.Crashes > 0 || len(h.Actions) > 0 {
		h, err = withActionsHeld(h, path)
	}
	if err != nil {
		return nil, errors.Join(err, whole.Close())
	}
	return withHeader{whole, h}, nil
}

func withActionsHeld(h formats.Header, path string) (formats.Header, error) {
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		return h, err
	}
	var planned replaylog.Planned
	// The replay itself reports a bad end.
	for events, err := log.Next(); err == nil; events, err = log.Next() {
		for i := range events {
			planned.Add(&events[i])
		}
	}
	return planned.Into(h), log.Close()
}

type withHeader struct {
	formats.Reader
	header formats.Header
}

func (r withHeader) Header() formats.Header { return r.header }

// WithHeader gives a log's events under another header.
func WithHeader(log formats.Reader, h formats.Header) formats.Reader { return withHeader{log, h} }
