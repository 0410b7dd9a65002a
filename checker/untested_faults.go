package checker

import (
	"fmt"
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// leftOff lists the part of the device that a recorded block run never reached, and the actions and faults that were off.
func leftOff(r Result) (gaps []string) {
	h, s := r.Header, r.Header.Settings
	if h.RunID == "" || h.Model != formats.ModelBlock {
		return nil
	}
	if i := slices.IndexFunc(r.Evidence, func(f Figure) bool { return f.Name == "touched_bytes" && f.Count < f.Of }); i >= 0 {
		whole, rest := r.Evidence[i].Of, r.Evidence[i].Of-r.Evidence[i].Count
		gaps = append(gaps, fmt.Sprintf("the untouched %s of the device's %s", describe.Size(rest), describe.Size(whole)))
	}
	var actions []string
	for _, a := range []struct{ figure, words string }{
		{"restarts", "restarts (--restarts)"}, {"snapshots", "snapshots (--snapshots)"}, {"command_1_runs", "commands under load (--during)"},
	} {
		if figure(r, a.figure) == 0 {
			actions = append(actions, a.words)
		}
	}
	if len(actions) > 0 {
		gaps = append(gaps, describe.List(actions, "and"))
	}
	off := without(s.StorageFaults, "delay", "errors", "full")
	if s.Storage != "" {
		// A guest's disks do not have this one.
		off = append(off, without(s.StorageFaults, "writeback")...)
	}
	switch {
	case s.Storage == "" && len(s.DiskBytes) == 0:
		if s.Server != "" {
			gaps = append(gaps, "slow, failing or full storage under the server (see --storage and --storage-faults)")
		}
	case len(off) > 0:
		gaps = append(gaps, "the storage faults that were off: "+describe.List(off, "and")+" (see --storage-faults)")
	}
	if off := without(s.LinkFaults, "delay", "cut", "stall", "late", "errors"); len(s.LinkFaults) > 0 && len(off) > 0 {
		gaps = append(gaps, "the link faults that were off: "+describe.List(off, "and")+" (see --link-faults)")
	}
	return gaps
}

func without(on []string, all ...string) []string {
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(on, name) })
}
