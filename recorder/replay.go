package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	replayer "github.com/stampede/stampede/recorder/internal/replay"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/spec"
)

// replayWorkers serves a log that does not say how many it had.
const replayWorkers = 64

// Replay sends the operations of a block log to a target again, and writes the
// new log to w as Record does. It keeps the old log's real-time order, each
// request's path, and its overlaps as nearly as it can: no interleaving can be
// forced. A reduced run is sent as many times over as it says. A witness is refused.
//
// The target, its fault and its commands come from o alone, and a log that needs
// one which o lacks is refused. The log says when to crash and to act. The options
// that shape a workload are ignored, as are commands that the log has no use for.
func Replay(ctx context.Context, w io.Writer, log formats.Reader, o Options) error {
	return Recorder{}.Replay(ctx, w, log, o)
}

// Replay is the function Replay, with what r lends it.
func (r Recorder) Replay(ctx context.Context, w io.Writer, log formats.Reader, given Options) error {
	old := log.Header()
	blockBytes := cmp.Or(old.Device.BlockBytes, basicBlockBytes)
	switch {
	case old.Model != formats.ModelBlock:
		return fmt.Errorf("only a block device's log can be replayed, and this one has the %s model", old.Model)
	case blockBytes < stamp.SectorBytes || blockBytes > maxBlockBytes || bits.OnesCount64(uint64(blockBytes)) != 1:
		return fmt.Errorf("cannot replay blocks of %d bytes: they must be a power of two from %d to %d", blockBytes, stamp.SectorBytes, maxBlockBytes)
	}
	recipe, err := replaylog.RecipeOf(old)
	if err != nil {
		return err
	}
	if log, err = replaylog.RefuseWitness(log); err != nil {
		return err
	}
	o := job{Recorder: r, given: given, use: spec.Replay}
	if o.Run, err = given.Normalized(o.use); err != nil {
		return err
	}
	o = o.replaying(old, blockBytes).withActionsOf(old, recipe.Rounds)
	if err := o.checkStandsFor(old); err != nil {
		return err
	} else if o.Run, err = o.Resolve(o.use); err != nil {
		return err
	}

	// A log that does not state its range is held to the target's as it is sent.
	offset, length := old.Settings.OffsetBytes, old.Settings.LengthBytes
	fits := func(g geometry) error {
		if length >= blockBytes && !g.blocks.Holds(drive.Span{Block: offset / blockBytes, Count: length / blockBytes}) {
			return fmt.Errorf("the log needs %d bytes from offset %d, but the target gives %d from offset %d",
				length, offset, g.blocks.Count*blockBytes, g.blocks.Block*blockBytes)
		}
		return nil
	}
	return run(ctx, w, o, blockBytes, fits, func(e *drive.Engine, plan action.Plan, j *journal.Journal) error {
		return replayer.Run(e, plan, j, log, recipe)
	})
}

// replaying puts a log in the place of the workload.
func (o job) replaying(old formats.Header, blockBytes int64) job {
	o.Workload, o.Ops, o.Duration, o.Blocks, o.Idle = spec.Replayed, 0, 0, 0, 0
	o.Seed = cmp.Or(o.Seed, old.Seed)
	o.Workers = min(max(cmp.Or(max(old.Workers, 0), replayWorkers), o.PathCount()), spec.MaxWorkers)
	if !old.Has(formats.FeatureExtents) {
		o.unused = []string{skipExtents}
	}
	if !old.Has(formats.FeaturePatterns) {
		o.unused = append(o.unused, skipDuplicates, skipCompressible)
	}
	if o.BuiltIn() {
		o.SizeBytes = cmp.Or(o.SizeBytes, old.Device.SizeBytes/blockBytes*blockBytes)
		o.WriteCache = o.WriteCache || old.Device.WriteCache
	} else if old.Fault == "" && old.Device.Used && (o.Backend != nil || old.Target != spec.TargetMem && old.Target != spec.TargetUblk) {
		// One user's target stands for another, so the contract carries over.
		o.Contract = cmp.Or(o.Contract, old.Contract)
	}
	return o
}

// withActionsOf plans what the log planned, and drops the commands for all else, so that one set of flags serves many logs.
func (o job) withActionsOf(old formats.Header, rounds int) job {
	times := func(planned int) int { return min(planned, spec.MaxOutages+1) * rounds }
	o.Crashes, o.Restarts, o.Snapshots = times(old.Crashes), times(old.Actions[formats.ActionRestart]), times(old.Actions[formats.ActionSnapshot])
	if o.Crashes == 0 {
		o.Run = o.WithoutCrashes()
	}
	if o.SnapshotHolds = cmp.Or(o.SnapshotHolds, old.SnapshotHolds); o.Snapshots == 0 {
		o.SnapshotCommand, o.SnapshotHolds = "", ""
	}
	// A disk's own action comes after the user's commands, and has no text among the settings.
	commands := old.Actions[formats.ActionCommand]
	own := commands > len(old.Settings.During)
	o.During = o.During[:min(len(o.During), commands)]
	o.Act = len(o.During) < commands && !o.External() && (own || o.Act)
	return o
}

// checkStandsFor refuses flags that lack something of the log's run. A pass without it would mean nothing.
func (o job) checkStandsFor(old formats.Header) error {
	commands, offered := old.Actions[formats.ActionCommand], len(o.During)
	if o.Act {
		offered++
	}
	// A link has the same feature as storage that fails.
	storageFailed := old.Has(formats.FeatureStorage) && (len(old.Settings.Links) == 0 ||
		slices.ContainsFunc(old.Settings.StorageFaults, func(name string) bool { return name != "power" && name != "names" && name != "delay" }))
	var lacks []string
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{o.Crashes > 0 && o.External() && o.Server+o.CrashCommand == "" && len(o.DiskBytes) == 0, "it has crashes, so give --server or --crash-cmd, or --disk"},
		{o.Restarts > 0 && o.Server == "", "it has restarts, so give the --server to restart"},
		{o.Snapshots > 0 && o.External() && o.SnapshotCommand == "", "it has snapshots, so give --snapshot-cmd"},
		{offered < commands, fmt.Sprintf("it has commands under load, so give %d --during, in the same order", commands)},
		{old.Has(formats.FeatureBase) && o.Base == "", "its volume started as a base, so give --base"},
		{len(o.Links) < len(old.Settings.Links), fmt.Sprintf("it has links that fail, so give %d --link", len(old.Settings.Links))},
		{o.PathCount() < len(old.Paths), fmt.Sprintf("it has %d paths, so give as many with --also or --via", len(old.Paths))},
		{o.Storage == "" && (storageFailed || old.Settings.Storage != "" && (o.Crashes > 0 || old.Settings.Scripted)) && len(o.DiskBytes) == 0,
			"its server's storage had faults, so give --storage"},
		{o.Storage != "" && storageFailed && len(o.StorageFaults) == 0, "its server's storage had errors, so give --storage-faults"},
	} {
		if rule.broken {
			lacks = append(lacks, rule.message)
		}
	}
	if len(lacks) > 0 {
		return errors.New("a replay takes its target and commands from the flags, never from the log, and this log needs more: " + strings.Join(lacks, "; "))
	}
	return nil
}
