package recorder

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/device/address"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/target"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// startGrace is time enough for a mistyped command to fail.
const startGrace = 200 * time.Millisecond

// subject is the target of one run, and all that is to happen to it.
type subject struct {
	drive.Target
	stamps  *stamp.Source
	service *action.Service
	plan    action.Plan
	// base is nil unless the first content is known, and builtIn unless the target is the built-in disk.
	base    *volume.Base
	builtIn *disk.Disk
	// closers are called from the last to the first.
	closers []io.Closer
}

// newSubject prepares what o names, and starts nothing.
func newSubject(o Options, log io.Writer, blockBytes int64) (*subject, error) {
	s := &subject{stamps: stamp.NewSource(rand.Uint64())}
	err := s.openBase(o)
	if err == nil && o.external() {
		s.prepareExternal(o, log)
	} else if err == nil {
		err = s.prepareLocal(o, blockBytes)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.closers = append(s.closers, s.service)
	return s, nil
}

func (s *subject) openBase(o Options) (err error) {
	switch o.Base {
	case "":
		return nil
	case baseZeros:
		s.base = &volume.Base{}
		return nil
	}
	if s.base, err = volume.OpenBase(o.Base); err != nil {
		return err
	}
	s.closers = append(s.closers, s.base)
	return nil
}

func (s *subject) prepareExternal(o Options, log io.Writer) {
	x := &target.External{
		Routes: o.routes(), Stamps: s.stamps, Timeout: o.StartTimeout,
		Options: device.Options{Connections: min(o.Connections, o.Workers), Depth: o.depth(), Spared: spared(o, log), SimpleReplies: o.SimpleReplies},
		Link:    agent.Config{Patience: o.IOTimeout}, Boot: o.Guest,
	}
	s.closers = append(s.closers, x)
	if len(x.Routes) > 1 {
		x.Options.ShareKey = s.stamps.RunID()
	}
	s.Target, s.service = x, action.NewService(o.service(), x.Front(), action.Host{})
	s.plan = s.service.Plan()
	s.plan.Spread(s.service.Snapshot(o.SnapshotCommand, x.KeepSnapshot), o.Snapshots)
}

// builtInDisk is the built-in disk with the interfaces of a user's Backend.
type builtInDisk struct{ *disk.Disk }

func (d builtInDisk) Act(context.Context) error { return d.Migrate() }

func (s *subject) prepareLocal(o Options, blockBytes int64) (err error) {
	local := &target.Local{
		Backend: o.Backend, SizeBytes: o.SizeBytes, SectorBytes: cmp.Or(o.SectorBytes, stamp.SectorBytes),
		BehindUblk: o.Target == targetUblk, Depth: o.depth(), Stamps: s.stamps,
	}
	crasher, _ := o.Backend.(Crasher)
	actor, _ := o.Backend.(Actor)
	snapshotter, _ := o.Backend.(Snapshotter)
	act := "the backend's own action"
	if o.builtIn() {
		// A crash must keep or lose whole blocks, or the correct disk would tear them.
		config := disk.Config{SectorBytes: max(local.SectorBytes, min(blockBytes, basicBlockBytes))}
		if s.base != nil {
			config.Base, config.BaseBytes = s.base, s.base.SizeBytes()
		}
		config.SizeBytes = builtInSize(o, config.BaseBytes)
		if s.builtIn, err = newDisk(o, config); err != nil {
			return err
		}
		s.closers = append(s.closers, s.builtIn)
		local.Backend, local.SizeBytes = s.builtIn.Backend(), config.SizeBytes
		crasher, actor, snapshotter, act = s.builtIn, builtInDisk{s.builtIn}, s.builtIn, "migration"
	}
	s.closers = append(s.closers, local)
	s.Target, s.service = local, action.NewService(o.service(), action.Front{Name: "the disk", Fatal: func(error) bool { return true }}, action.Host{})
	s.plan = s.service.Plan()
	if o.Crashes > 0 {
		s.plan.Spread(target.Crash(crasher.Crash, crasher.Recover), o.Crashes)
	}
	if o.Snapshots > 0 {
		s.plan.Spread(local.Snapshot(snapshotter.Snapshot), o.Snapshots)
	}
	if o.Act {
		s.plan.Repeated = append(s.plan.Repeated, &action.Action{
			Kind: formats.ActionCommand, Text: act, Index: len(o.During), Run: func(ctx context.Context, _ int) error { return actor.Act(ctx) },
		})
	}
	return nil
}

func builtInSize(o Options, baseBytes int64) int64 {
	switch {
	case o.SizeBytes != 0:
		return o.SizeBytes
	case baseBytes > 0:
		return (baseBytes + basicBlockBytes - 1) / basicBlockBytes * basicBlockBytes
	case o.Workload == basic:
		return o.OffsetBytes + cmp.Or(o.LengthBytes, cmp.Or(o.Blocks, basicBlocks)*basicBlockBytes)
	}
	return mixedSizeBytes
}

func newDisk(o Options, c disk.Config) (d *disk.Disk, err error) {
	if c.Fault, err = disk.ParseFault(o.Fault); err != nil {
		return nil, err
	}
	c.Seed, c.WriteCache = o.Seed, o.WriteCache || o.Crashes > 0
	return disk.New(c)
}

// spared identifies the log, if it goes to a file, and the base.
func spared(o Options, log io.Writer) []device.Spared {
	info, _ := os.Stat(o.LogPath)
	if f, ok := log.(*os.File); ok {
		info, _ = f.Stat()
	}
	files := []device.Spared{{ID: device.Identify(info), Reason: "it holds the log; write the log elsewhere"}}
	if base, err := os.Stat(o.Base); err == nil && o.Base != baseZeros {
		files = append(files, device.Spared{ID: device.Identify(base), Reason: "--base " + o.Base + " is the target, or lies in it: give --base a copy"})
	}
	return files
}

// start brings the target up, and opens every path to it.
func (s *subject) start(ctx context.Context, o Options) (paths []volume.Path, err error) {
	if err := s.service.Prepare(ctx, o.ResetCommand); err != nil {
		return nil, err
	}
	// The agents come first, since it is they who see whether an older server is in the way.
	if x, external := s.Target.(*target.External); external {
		if err := x.Connect(ctx); err != nil {
			return nil, err
		}
	}
	connect := func(ctx context.Context) (err error) {
		paths, err = s.Open(ctx)
		return err
	}
	isPath := address.IsPath(o.Target)
	if o.Server == "" {
		// Without a server of ours, a device that is there and refuses is in another's use, and is not waited for.
		if err := connect(ctx); err == nil || !o.patient || isPath && !errors.Is(err, fs.ErrNotExist) {
			return paths, err
		}
	}
	if err := s.service.Start(ctx, connect); err != nil {
		return nil, err
	}
	// A path may open whether or not the server has started.
	if isPath {
		if err := s.service.DiesWithin(startGrace); err != nil {
			return nil, errors.Join(err, volume.CloseAll(paths))
		}
	}
	return paths, nil
}

func (s *subject) close() (err error) {
	for i := len(s.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, s.closers[i].Close())
	}
	return err
}
