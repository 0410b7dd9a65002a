package action

import (
	"errors"
	"slices"

	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/spec"
)

// links makes the run's links, and has the Front look past those that stand before the target.
func (h Host) links(o spec.Run, f *Front) ([]fault.Source, error) {
	if len(o.Links) == 0 {
		return nil, nil
	}
	if h.Links == nil {
		return nil, errors.New("this program has no links: use `stampede`, or in Go give link.New as the NewLinks of a recorder.Recorder")
	}
	sources, err := h.Links(o, h.Targets)
	for _, source := range sources {
		g, ok := source.(fault.Gateway)
		if !ok || !slices.ContainsFunc(h.Targets, g.ListensAt) {
			continue
		}
		// The first address is the one that the server has.
		if g.ListensAt(h.Targets[0]) {
			f.Served, f.Answers = g.Served, g.Served
		}
		clearOthers := f.ClearRemains
		f.ClearRemains = func() error {
			if clearOthers == nil {
				return g.ClearRemains()
			}
			return errors.Join(clearOthers(), g.ClearRemains())
		}
	}
	return sources, err
}
