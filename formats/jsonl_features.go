package formats

import (
	"slices"
	"strconv"
)

// featureUse is what the lines of a short form have of version 2, so that its author need not list the features.
type featureUse struct {
	actions, reopens, base, extents, snapshots bool
	lastPath                                   uint16
}

func (u *featureUse) note(model Model, call, outcome *Event) {
	u.actions = u.actions || call.Op == Action || model == ModelCounter && (call.Op == Crash || call.Op == Recover)
	u.reopens, u.extents = u.reopens || call.Op == Reopen, u.extents || call.Op == Extents
	u.base = u.base || slices.ContainsFunc(outcome.Seen, func(r Run) bool { return r.Content == Base })
	u.snapshots, u.lastPath = u.snapshots || call.Snapshot != 0, max(u.lastPath, call.Path)
}

// announce completes a header that lists no features.
func (u *featureUse) announce(h *history) {
	header := &h.header
	// Histories older than version 2 may have "path" and "snapshot" for their own ends, so those keys alone change nothing.
	if !u.actions && !u.reopens && !u.base && !u.extents && len(header.Paths) == 0 {
		if u.lastPath > 0 {
			h.ignored.Add("path")
		}
		if u.snapshots {
			h.ignored.Add("snapshot")
		}
		h.amend = func(e *Event) error {
			e.Path, e.Snapshot = 0, 0
			return nil
		}
		return
	}
	if len(header.Paths) == 0 && u.lastPath > 0 {
		for path := range int(u.lastPath) + 1 {
			header.Paths = append(header.Paths, "path "+strconv.Itoa(path))
		}
	}
	used := map[Feature]bool{
		FeatureActions: u.actions || u.reopens, FeatureSnapshots: u.snapshots, FeaturePaths: len(header.Paths) > 0,
		FeatureBase: u.base, FeatureExtents: u.extents,
	}
	header.Features = slices.DeleteFunc(slices.Clone(knownFeatures), func(f Feature) bool { return !used[f] })
	header.Device.Used = header.Device.Used || u.base
}
