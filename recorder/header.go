package recorder

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/spec"
)

func newHeader(o job, s *subject, g geometry) formats.Header {
	info := g.info
	h := formats.Header{
		Model: formats.ModelBlock, RunID: fmt.Sprintf("%016x", s.stamps.RunID()), Started: time.Now(), Kernel: kernel(), Device: g.device(o),
		Settings: formats.Settings{
			OffsetBytes: g.blocks.Block * g.blockBytes, LengthBytes: g.blocks.Count * g.blockBytes,
			MaxIOBytes: info.MaxIOBytes, MaxZeroBytes: info.MaxZeroBytes, MaxDiscardBytes: info.MaxDiscardBytes,
			// A replay says in notes what it left out.
			MustComplete: o.Workload != spec.Replayed,
		},
	}
	if guests := s.guests(); len(guests) > 0 {
		h.Kernel, h.Settings.Guest = guests[0].System(), s.machine != nil
	}
	h.Settings.DiskBytes = o.DiskBytes
	o.Describe(&h, o.given, o.use)
	for key, text := range info.Settings {
		h.Settings.Set(key, text)
	}
	s.plan.Announce(&h)
	s.service.Announce(&h)
	if o.Base != "" {
		h.Features = append(h.Features, formats.FeatureBase)
	}
	if info.Extents {
		h.Features = append(h.Features, formats.FeatureExtents, formats.FeatureQueries)
	}
	if info.Patterns() {
		h.Features = append(h.Features, formats.FeaturePatterns)
	}
	if routes := o.routes(); len(routes) > 1 {
		h.Features = append(h.Features, formats.FeaturePaths)
		for _, r := range routes {
			h.Paths = append(h.Paths, r.String())
		}
	}
	return h
}

func kernel() string {
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // only Linux has it
	return strings.TrimSpace(runtime.GOOS + " " + string(release))
}
