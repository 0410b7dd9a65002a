package replaylog

import (
	"errors"

	"github.com/stampede/stampede/formats"
)

// ErrWitness refuses a log that would pass on the very device that it accuses.
var ErrWitness = errors.New("this log is a witness, which proves a failure but leaves out its cause, so it would pass on the faulty device too: " +
	"replay the whole log of its run, which --keep stores in the folder runs, or what `stampede reduce` makes of that")

// RefuseWitness returns ErrWitness, or the log.
func RefuseWitness(log formats.Reader) (formats.Reader, error) {
	if log.Header().Settings.Witness != "" {
		return nil, ErrWitness
	}
	return log, nil
}
