package recorder

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
)

func newHeader(o Options, s *subject, g geometry) formats.Header {
	info := g.info
	h := formats.Header{
		Model: formats.ModelBlock, Contract: o.Contract, RunID: fmt.Sprintf("%016x", s.stamps.RunID()), Started: time.Now(),
		Seed: o.Seed, Workload: o.Workload, Workers: o.Workers, Target: journal.Redact(o.Target), Fault: o.Fault,
		Kernel: kernel(), Device: g.device(o), SnapshotHolds: o.SnapshotHolds,
	}
	if h.Contract == "" {
		if h.Contract = formats.Regular; o.builtIn() {
			h.Contract = formats.Linearizable
		}
	}
	for _, arg := range o.Command {
		h.Command = append(h.Command, journal.Redact(arg))
	}
	h.Settings = formats.Settings{
		OffsetBytes: g.blocks.Block * g.blockBytes, LengthBytes: g.blocks.Count * g.blockBytes, Ops: o.Ops, Duration: o.Duration, Idle: o.Idle,
		MaxIOBytes: info.MaxIOBytes, MaxZeroBytes: info.MaxZeroBytes, MaxDiscardBytes: info.MaxDiscardBytes,
		Skip: o.Skip, Base: o.Base, SnapshotCommand: journal.Redact(o.SnapshotCommand), ResetCommand: journal.Redact(o.ResetCommand),
		// A guest's init sets it.
		Guest: os.Getenv("STAMPEDE_GUEST") != "",
	}
	for key, text := range info.Settings {
		h.Settings.Set(key, text)
	}
	s.plan.Announce(&h)
	s.service.Announce(&h)
	if o.Base != "" {
		h.Features = append(h.Features, formats.FeatureBase)
	}
	if info.Extents {
		h.Features = append(h.Features, formats.FeatureExtents)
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
