package recorder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/target"
)

// maxBlockBytes bounds a sector, and the block of a log that is replayed.
const maxBlockBytes = 1 << 20

// subject is the target of one run.
type subject struct {
	drive.Target
	// builtIn and external are nil for other kinds of target.
	builtIn  *disk.Disk
	external *target.External
	close    func() error
}

// newSubject prepares the target that o names. onExit is told if its server ends by itself.
func newSubject(o Options, log io.Writer, blockBytes int64, onExit func(error)) (*subject, error) {
	if o.external() {
		x := &target.External{
			Address: o.Target, Connections: min(o.Connections, o.Workers), Log: logFile(o, log), Timeout: o.StartTimeout, OnExit: onExit,
			ServerCommand: o.Server, CrashCommand: o.CrashCommand, RecoverCommand: o.RecoverCommand,
		}
		return &subject{Target: x, external: x, close: x.Close}, nil
	}
	local := &target.Local{Backend: o.Backend, SizeBytes: o.SizeBytes, SectorBytes: cmp.Or(o.SectorBytes, stamp.SectorBytes), BehindUblk: o.Target == targetUblk}
	if o.Backend != nil {
		local.Crasher, _ = o.Backend.(Crasher)
		return &subject{Target: local, close: local.Close}, nil
	}

	if local.SizeBytes == 0 {
		local.SizeBytes = mixedSizeBytes
		if o.Workload == basic {
			local.SizeBytes = o.OffsetBytes + cmp.Or(o.LengthBytes, cmp.Or(o.Blocks, basicBlocks)*basicBlockBytes)
		}
	}
	// A crash must keep or lose whole blocks, or the correct disk would tear them.
	d, err := newDisk(o, local.SizeBytes, max(local.SectorBytes, min(blockBytes, basicBlockBytes)), "")
	if err != nil {
		return nil, err
	}
	local.Backend, local.Crasher = d.Backend(), d
	return &subject{Target: local, builtIn: d, close: func() error { return errors.Join(local.Close(), d.Close()) }}, nil
}

func newDisk(o Options, sizeBytes, sectorBytes int64, path string) (*disk.Disk, error) {
	fault, err := disk.ParseFault(o.Fault)
	if err != nil {
		return nil, err
	}
	return disk.New(disk.Config{
		SizeBytes: sizeBytes, SectorBytes: sectorBytes, Seed: o.Seed, WriteCache: o.WriteCache || o.Crashes > 0, Fault: fault, Path: path,
	})
}

// logFile identifies the file that the log goes to, if it does.
func logFile(o Options, log io.Writer) fs.FileInfo {
	info, _ := os.Stat(o.LogPath)
	if f, ok := log.(*os.File); ok {
		info, _ = f.Stat()
	}
	return info
}

// geometry is the unit of a run and the range that it may touch.
type geometry struct {
	blockBytes int64
	blocks     drive.Span
}

// open brings the target up. The run's blocks are at least blockBytes long.
func (s *subject) open(ctx context.Context, o Options, blockBytes int64) (device.Device, geometry, error) {
	d, err := s.Open(ctx)
	if err != nil {
		return nil, geometry{}, err
	}
	g, err := measure(o, d.Info(), blockBytes)
	if err != nil {
		return nil, g, errors.Join(err, d.Close())
	}
	return d, g, nil
}

func measure(o Options, info device.Info, blockBytes int64) (geometry, error) {
	unit := max(blockBytes, info.SectorBytes)
	length := cmp.Or(o.LengthBytes, info.SizeBytes-o.OffsetBytes)
	switch {
	case info.SectorBytes < stamp.SectorBytes || unit > min(maxBlockBytes, info.MaxIOBytes) || bits.OnesCount64(uint64(info.SectorBytes)) != 1:
		return geometry{}, fmt.Errorf("cannot send blocks of %d bytes to a target with sectors of %d and requests of up to %d", unit, info.SectorBytes, info.MaxIOBytes)
	case o.Workload == replay && unit != blockBytes:
		return geometry{}, fmt.Errorf("the log has blocks of %d bytes, which a target with sectors of %d cannot take", blockBytes, info.SectorBytes)
	case o.OffsetBytes%unit != 0 || o.LengthBytes%unit != 0:
		return geometry{}, fmt.Errorf("--offset and --length must be multiples of %d bytes for this target and workload", unit)
	case length < unit || length > info.SizeBytes-o.OffsetBytes:
		return geometry{}, fmt.Errorf("the target has %d bytes, which leaves no room for %d from offset %d", info.SizeBytes, max(length, unit), o.OffsetBytes)
	case o.Blocks*basicBlockBytes > length:
		return geometry{}, fmt.Errorf("--blocks %d needs %d bytes, but there are only %d", o.Blocks, o.Blocks*basicBlockBytes, length)
	case o.Blocks > 0:
		length = max(o.Blocks*basicBlockBytes, unit)
	case o.Workload == basic:
		length = min(length, basicBlocks*unit)
	}
	return geometry{unit, drive.Span{Block: o.OffsetBytes / unit, Count: length / unit}}, nil
}

func (g geometry) device(o Options, info device.Info) formats.Device {
	return formats.Device{
		BlockBytes: g.blockBytes, SectorBytes: info.SectorBytes, SizeBytes: info.SizeBytes,
		WriteCache: info.WriteCache, FUA: info.FUA, Used: !o.builtIn(), Connections: info.Connections,
	}
}
