package formats

import (
	"errors"
	"fmt"
	"slices"
)

var knownFeatures = []Feature{
	FeatureActions, FeatureSnapshots, FeaturePaths, FeatureBase, FeatureExtents, FeatureStorage, FeatureDeaths, FeatureRegisters, FeaturePatterns, FeatureQueries,
}

// Has reports whether the log announces f.
func (h Header) Has(f Feature) bool { return slices.Contains(h.Features, f) }

// Require announces f, unless the log does already.
func (h *Header) Require(f Feature) {
	if !h.Has(f) {
		h.Features = append(h.Features, f)
	}
}

func (h Header) checkFeatures() error {
	for _, f := range h.Features {
		if !slices.Contains(knownFeatures, f) {
			return fmt.Errorf("the log needs the feature %.40q, which this Stampede does not know: upgrade it", f)
		}
	}
	for kind, planned := range h.Actions {
		if planned < 0 {
			return fmt.Errorf("the header plans a negative number of actions of the kind %.40q", kind)
		}
	}
	switch {
	case !slices.Contains([]Holds{"", HoldsFlushed, HoldsAcknowledged}, h.SnapshotHolds):
		return fmt.Errorf("the header's snapshot_holds must be %s or %s, not %.40q", HoldsFlushed, HoldsAcknowledged, h.SnapshotHolds)
	case h.Has(FeatureBase) && !h.Device.Used:
		return errors.New("the header announces a base image, so its device must be marked as used")
	}
	return nil
}

func unannounced(what string, f Feature) error {
	return fmt.Errorf("%s, but the header's features lack %q", what, f)
}

// checkAnnounced refuses a call that the header gives no warning of, since a checker decides from the header what to remember.
func (p *pairing) checkAnnounced(e *Event) error {
	h := &p.header
	switch {
	case (e.Op == Crash || e.Op == Recover) && h.Model != ModelBlock && !h.Has(FeatureActions):
		return unannounced("a crash or recovery in a counter's log", FeatureActions)
	case e.Op == Crash && h.Crashes == 0 && !h.Has(FeatureStorage):
		return errors.New("a crash, but the header announces none")
	case e.Op == Action && !h.Has(FeatureActions):
		return unannounced("an action", FeatureActions)
	case e.Op == Reopen && !h.Has(FeatureActions) && !h.Has(FeaturePaths):
		return unannounced("a reopen", FeatureActions)
	case e.Op == Extents && !h.Has(FeatureExtents):
		return unannounced("an extents query", FeatureExtents)
	}
	if err := p.checkPath(e); err != nil {
		return err
	}
	return p.checkSnapshot(e)
}

func (p *pairing) checkPath(e *Event) error {
	switch {
	case e.Path == 0:
	case !p.header.Has(FeaturePaths):
		return unannounced("a path", FeaturePaths)
	case int(e.Path) >= len(p.header.Paths):
		return fmt.Errorf("it takes path %d, but the header names %d paths, counted from 0", e.Path, len(p.header.Paths))
	}
	return nil
}

func (p *pairing) checkSnapshot(e *Event) error {
	switch {
	case e.Snapshot == 0 && e.Op == Action && ActionKind(textsOf(e).Key) == ActionSnapshot:
		return errors.New("a snapshot needs a number, counted from 1")
	case e.Snapshot == 0:
	case !p.header.Has(FeatureSnapshots):
		return unannounced("a snapshot", FeatureSnapshots)
	case p.header.Model != ModelBlock || e.Op != Read && e.Op != Action:
		return errors.New("only a block log's action or read can name a snapshot")
	case e.Op == Read && !p.taken[e.Snapshot]:
		return fmt.Errorf("a read of snapshot %d, which no action before it takes", e.Snapshot)
	case e.Op == Action && p.taken[e.Snapshot]:
		return fmt.Errorf("snapshot %d is taken twice", e.Snapshot)
	case e.Op == Action:
		p.taken[e.Snapshot] = true
	}
	return nil
}
