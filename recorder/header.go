package recorder

import (
	"fmt"
	"maps"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/journal"
)

func newHeader(o Options, s *subject, g geometry) formats.Header {
	info := g.info
	h := formats.Header{
		Model: formats.ModelBlock, Contract: o.Contract, RunID: fmt.Sprintf("%016x", s.stamps.RunID()), Started: time.Now(),
		Seed: o.Seed, Workload: o.Workload, Workers: o.Workers, Target: journal.Redact(o.Target), Fault: o.Fault,
		Kernel: kernel(), Device: g.device(o), SnapshotHolds: o.SnapshotHolds, Settings: map[string]string{},
	}
	if h.Contract == "" {
		if h.Contract = formats.Regular; o.builtIn() {
			h.Contract = formats.Linearizable
		}
	}
	for _, arg := range o.Command {
		h.Command = append(h.Command, journal.Redact(arg))
	}
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	for name, value := range map[string]string{
		replaylog.SettingOffset: number(g.blocks.Block * g.blockBytes), replaylog.SettingLength: number(g.blocks.Count * g.blockBytes),
		"ops": number(o.Ops), "duration": o.Duration.String(), "idle": o.Idle.String(),
		"max_io_bytes": number(info.MaxIOBytes), "max_zero_bytes": number(info.MaxZeroBytes), "max_discard_bytes": number(info.MaxDiscardBytes),
		"skip": strings.Join(o.Skip, ","), "base": o.Base, "snapshot_cmd": journal.Redact(o.SnapshotCommand), "reset_cmd": journal.Redact(o.ResetCommand),
		// A guest's init sets it. The target's name then means nothing on the host.
		"guest": os.Getenv("STAMPEDE_GUEST"),
	} {
		if value != "" && value != "0" && value != "0s" {
			h.Settings[name] = value
		}
	}
	maps.Copy(h.Settings, info.Settings)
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
