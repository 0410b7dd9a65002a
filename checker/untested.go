package checker

import (
	"slices"

	"github.com/stampede/stampede/checker/internal/describe"
	"github.com/stampede/stampede/formats"
)

// notTested lists what a pass says nothing about, each with the flag that would test it.
func notTested(r Result) (gaps []string) {
	h := r.Header
	if h.Model == formats.ModelBlock {
		gaps = commandsNeverSent(r)
	}
	// The advice is about our recorders, and would not help with another's log.
	if h.RunID == "" || h.Model != formats.ModelBlock && h.Model != formats.ModelCounter {
		return gaps
	}
	s := h.Settings
	powerCut := (s.Storage != "" || len(s.DiskBytes) > 0) && (len(s.StorageFaults) == 0 || slices.Contains(s.StorageFaults, "power"))
	switch crashed := figure(r, "crashes") > 0; {
	case !crashed && h.Model == formats.ModelBlock:
		gaps = append(gaps, "durability, since nothing crashed (see --crashes)")
	case !crashed, powerCut:
	case s.CrashCommand != "":
		gaps = append(gaps, "power loss, unless --crash-cmd cut the power: killing a server leaves the page cache alive (see --storage)")
	case s.Server != "":
		gaps = append(gaps, "power loss, since killing the server left the page cache alive (see --storage)")
	}
	if h.Device.Used && !h.Has(formats.FeatureBase) {
		gaps = append(gaps, "whether blocks held the right data before the run wrote them (see --base)")
	}
	if h.Model == formats.ModelBlock && (h.Workload == "basic" || h.Workload == "mixed") {
		gaps = append(gaps, dataAndSpaceNeverTried(r)...)
	}
	return gaps
}

// dataAndSpaceNeverTried is for a recorder's block log. The built-in disk gets no advice on how to set it up.
func dataAndSpaceNeverTried(r Result) (gaps []string) {
	h := r.Header
	var data []string
	if figure(r, "duplicate_writes") == 0 {
		data = append(data, "repeats")
	}
	if figure(r, "compressible_writes") == 0 {
		data = append(data, "compresses")
	}
	if len(data) > 0 {
		gaps = append(gaps, "data that "+describe.List(data, "or")+" (see --workload mixed and --skip)")
	}
	if h.Target == "mem" || h.Target == "ublk" {
		return gaps
	}
	var space []string
	if figure(r, "grown_bytes") == 0 {
		space = append(space, "grows under --during")
	}
	if figure(r, "errors_enospc") == 0 {
		space = append(space, "runs out of space")
	}
	// A short last chunk needs a size that is no multiple of the chunk's.
	const roundBytes = 64 << 10
	if size := h.Device.SizeBytes; size > 0 && size%roundBytes == 0 {
		space = append(space, "has no round size (add 12 KiB to it)")
	}
	if h.Device.Connections == 0 && h.Settings.IO != "buffered" {
		space = append(space, "is written with --io buffered")
	}
	if len(space) > 0 {
		gaps = append(gaps, "a volume that "+describe.List(space, "or"))
	}
	return gaps
}

func commandsNeverSent(r Result) (gaps []string) {
	const skipped, absent, unused = "which --skip left out", "which the target does not offer", "which the run never sent"
	h := r.Header
	// Only a recorder that states the target's limits says what it offers.
	stated := h.Settings.MaxIOBytes > 0
	neverSent := map[string][]string{}
	for _, c := range []struct {
		words, figure, skip string
		offered             bool
	}{
		{"writes of zeros", "zeroes", "zero", h.Settings.MaxZeroBytes > 0},
		{"discards", "discards", "discard", h.Settings.MaxDiscardBytes > 0},
		{"flushes", "flushes", "flush", h.Device.WriteCache},
		{"FUA writes", "fua_writes", "fua", h.Device.FUA},
		{"allocation map queries", "extents", "extents", h.Has(formats.FeatureExtents)},
	} {
		why := unused
		switch {
		case figure(r, c.figure) > 0:
			continue
		case slices.Contains(h.Settings.Skip, c.skip):
			why = skipped
		case c.offered:
		case c.skip == "extents":
			continue // Most targets have no map.
		case stated:
			why = absent
		}
		neverSent[why] = append(neverSent[why], c.words)
	}
	for _, why := range []string{skipped, unused, absent} {
		if commands := neverSent[why]; commands != nil {
			gaps = append(gaps, describe.List(commands, "and")+", "+why)
		}
	}
	return gaps
}

// figure is 0 for one that the evidence lacks.
func figure(r Result, name string) int64 {
	if i := slices.IndexFunc(r.Evidence, func(f Figure) bool { return f.Name == name }); i >= 0 {
		return r.Evidence[i].Count
	}
	return 0
}
