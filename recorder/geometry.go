package recorder

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
	"github.com/stampede/stampede/spec"
)

const (
	// maxBlockBytes bounds a sector, and the block of a log that is replayed.
	maxBlockBytes   = 1 << 20
	basicBlockBytes = 4096
	basicBlocks     = 64
	// mixedSizeBytes is the built-in disk's default under mixed. It is sparse.
	mixedSizeBytes = 256 << 30
)

// geometry is the unit of a run, the range that it may touch, and what it may send there.
type geometry struct {
	blockBytes int64
	blocks     drive.Span
	info       device.Info
}

// commonInfo is what every path offers. The volume has a write cache if any path has.
func commonInfo(paths []volume.Path) device.Info {
	all := paths[0].Info()
	for _, path := range paths[1:] {
		next := path.Info()
		all.SizeBytes, all.SectorBytes = min(all.SizeBytes, next.SizeBytes), max(all.SectorBytes, next.SectorBytes)
		all.MaxIOBytes = min(all.MaxIOBytes, next.MaxIOBytes)
		all.MaxZeroBytes, all.MaxDiscardBytes = min(all.MaxZeroBytes, next.MaxZeroBytes), min(all.MaxDiscardBytes, next.MaxDiscardBytes)
		all.WriteCache, all.ZeroAlwaysUnmaps = all.WriteCache || next.WriteCache, all.ZeroAlwaysUnmaps || next.ZeroAlwaysUnmaps
		all.Flush, all.Extents = all.Flush && next.Flush, all.Extents && next.Extents
		all.FUA, all.ZeroFUA = all.FUA && next.FUA, all.ZeroFUA && next.ZeroFUA
	}
	return all
}

const (
	skipExtents      = "extents"
	skipDuplicates   = "duplicates"
	skipCompressible = "compressible"
)

// skips take a command or a kind of data from what a target offers. A cache that is never flushed is still a cache.
var skips = map[string]func(*device.Info){
	"zero":      func(i *device.Info) { i.MaxZeroBytes, i.ZeroFUA = 0, false },
	"discard":   func(i *device.Info) { i.MaxDiscardBytes = 0 },
	"flush":     func(i *device.Info) { i.Flush = false },
	"fua":       func(i *device.Info) { i.FUA, i.ZeroFUA = false, false },
	skipExtents: func(i *device.Info) { i.Extents = false },

	skipDuplicates:   func(i *device.Info) { i.Duplicates = false },
	skipCompressible: func(i *device.Info) { i.Compressible = false },
}

// measure fits a run to its open target. Its blocks are at least blockBytes long.
func measure(o job, paths []volume.Path, blockBytes int64) (geometry, error) {
	info := commonInfo(paths)
	info.Duplicates, info.Compressible = true, true
	for _, name := range slices.Concat(o.Skip, o.unused) {
		skips[name](&info)
	}
	unit := max(blockBytes, info.SectorBytes)
	length := cmp.Or(o.LengthBytes, info.SizeBytes-o.OffsetBytes)
	switch {
	case info.SectorBytes < stamp.SectorBytes || unit > min(maxBlockBytes, info.MaxIOBytes) || bits.OnesCount64(uint64(info.SectorBytes)) != 1:
		return geometry{}, fmt.Errorf("cannot send blocks of %d bytes to a target with sectors of %d and requests of up to %d", unit, info.SectorBytes, info.MaxIOBytes)
	case o.Workload == spec.Replayed && unit != blockBytes:
		return geometry{}, fmt.Errorf("the log has blocks of %d bytes, which a target with sectors of %d cannot take", blockBytes, info.SectorBytes)
	case o.OffsetBytes%unit != 0 || o.LengthBytes%unit != 0:
		return geometry{}, fmt.Errorf("--offset and --length must be multiples of %d bytes for this target and workload", unit)
	case length < unit || length > info.SizeBytes-o.OffsetBytes:
		return geometry{}, fmt.Errorf("the target has %d bytes, which leaves no room for %d from offset %d", info.SizeBytes, max(length, unit), o.OffsetBytes)
	case o.Blocks*basicBlockBytes > length:
		return geometry{}, fmt.Errorf("--blocks %d needs %d bytes, but there are only %d", o.Blocks, o.Blocks*basicBlockBytes, length)
	case o.Blocks > 0:
		length = max(o.Blocks*basicBlockBytes, unit)
	case o.Workload == spec.Basic:
		length = min(length, basicBlocks*unit)
	}
	return geometry{unit, drive.Span{Block: o.OffsetBytes / unit, Count: length / unit}, info}, nil
}

// grows reports whether the run takes in new space. A base does not say what that holds.
func (o job) grows() bool {
	return o.LengthBytes == 0 && o.Blocks == 0 && o.Workload != spec.Basic && o.Base == ""
}

func (g geometry) device(o job) formats.Device {
	info := g.info
	return formats.Device{
		BlockBytes: g.blockBytes, SectorBytes: info.SectorBytes, SizeBytes: info.SizeBytes,
		WriteCache: info.WriteCache, FUA: info.FUA, Used: !o.BuiltIn() || o.Base != "", Connections: info.Connections,
	}
}
