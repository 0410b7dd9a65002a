package recorder

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math/bits"
	"strconv"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	replayer "github.com/stampede/stampede/recorder/internal/replay"
	"github.com/stampede/stampede/recorder/internal/stamp"
)

// replayWorkers serves a log that does not say how many it had.
const replayWorkers = 64

// Replay sends the operations of a block log to a target again, and writes the
// new log to w as Record does. It keeps the old log's real-time order, and its
// overlaps as nearly as it can: no interleaving can be forced.
//
// The target, its fault and its commands come from o alone. The options that
// shape a workload are ignored. A log with crashes needs a target that can crash.
func Replay(ctx context.Context, w io.Writer, log formats.Reader, o Options) error {
	old := log.Header()
	blockBytes := cmp.Or(old.Device.BlockBytes, basicBlockBytes)
	switch {
	case old.Model != formats.ModelBlock:
		return fmt.Errorf("only a block device's log can be replayed, and this one has the %s model", old.Model)
	case blockBytes < stamp.SectorBytes || blockBytes > maxBlockBytes || bits.OnesCount64(uint64(blockBytes)) != 1:
		return fmt.Errorf("cannot replay blocks of %d bytes: they must be a power of two from %d to %d", blockBytes, stamp.SectorBytes, maxBlockBytes)
	}
	o.Workload, o.Crashes, o.Ops, o.Duration, o.Blocks, o.Idle = replay, old.Crashes, 0, 0, 0, 0
	o.Workers = min(cmp.Or(max(old.Workers, 0), replayWorkers), maxWorkers)
	o.Seed = cmp.Or(o.Seed, old.Seed)
	if !old.Has(formats.FeatureExtents) {
		o.unused = []string{skipExtents}
	}
	if o = o.withTargetDefaults(); o.builtIn() {
		o.SizeBytes = cmp.Or(o.SizeBytes, old.Device.SizeBytes/blockBytes*blockBytes)
		o.WriteCache = o.WriteCache || old.Device.WriteCache
	} else if old.Fault == "" && old.Device.Used {
		// One user's target stands for another, so the contract carries over.
		o.Contract = cmp.Or(o.Contract, old.Contract)
	}

	// A log that does not state its range is held to the target's as it is sent.
	offset, _ := strconv.ParseInt(old.Settings[settingOffset], 10, 64)
	length, _ := strconv.ParseInt(old.Settings[settingLength], 10, 64)
	fits := func(g geometry) error {
		if length >= blockBytes && !g.blocks.Holds(drive.Span{Block: offset / blockBytes, Count: length / blockBytes}) {
			return fmt.Errorf("the log needs %d bytes from offset %d, but the target gives %d from offset %d",
				length, offset, g.blocks.Count*blockBytes, g.blocks.Block*blockBytes)
		}
		return nil
	}
	return run(ctx, w, o, blockBytes, fits, func(e *drive.Engine, plan action.Plan, j *journal.Journal) error {
		skipped, err := replayer.Run(e, plan, log)
		if skipped > 0 {
			j.Note(fmt.Sprintf("%d operations were left out, because the target does not offer them", skipped), 0)
		}
		return err
	})
}
