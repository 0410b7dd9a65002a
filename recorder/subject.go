package recorder

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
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
	"github.com/stampede/stampede/spec"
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
func newSubject(o job, log io.Writer, blockBytes int64) (*subject, error) {
	s := &subject{stamps: stamp.NewSource(rand.Uint64())}
	files := o.ownFiles(log)
	if err := o.refuseOwnFiles(files); err != nil {
		return nil, err
	}
	err := s.openBase(o)
	if err == nil && o.External() {
		s.prepareExternal(o, identify(files))
	} else if err == nil {
		err = s.prepareLocal(o, blockBytes)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	s.closers = append(s.closers, s.service)
	return s, nil
}

func (s *subject) openBase(o job) (err error) {
	switch o.Base {
	case "":
		return nil
	case spec.BaseZeros:
		s.base = &volume.Base{}
		return nil
	}
	if s.base, err = volume.OpenBase(o.Base); err != nil {
		return err
	}
	s.closers = append(s.closers, s.base)
	return nil
}

func (s *subject) prepareExternal(o job, spared []device.Spared) {
	x := &target.External{
		Routes: o.routes(), Stamps: s.stamps, Timeout: o.StartTimeout,
		Options: device.Options{Connections: min(o.Connections, o.Workers), Depth: o.depth(), Spared: spared, SimpleReplies: o.SimpleReplies},
		Link:    agent.Config{Patience: o.IOTimeout}, Boot: o.Attach,
	}
	s.closers = append(s.closers, x)
	if len(x.Routes) > 1 {
		x.Options.ShareKey = s.stamps.RunID()
	}
	s.Target, s.service = x, action.NewService(o.Run, x.Front(), action.Host{Outputs: o.Outputs})
	s.plan = s.service.Plan()
	s.plan.Spread(s.service.Snapshot(o.SnapshotCommand, x.KeepSnapshot), o.Snapshots)
}

// builtInDisk is the built-in disk with the interfaces of a user's Backend.
type builtInDisk struct{ *disk.Disk }

func (d builtInDisk) Act(context.Context) error { return d.Migrate() }

func (s *subject) prepareLocal(o job, blockBytes int64) (err error) {
	local := &target.Local{
		Backend: o.Backend, SizeBytes: o.SizeBytes, SectorBytes: cmp.Or(o.SectorBytes, stamp.SectorBytes),
		BehindUblk: o.Target == spec.TargetUblk, Depth: o.depth(), Stamps: s.stamps,
	}
	crasher, _ := o.Backend.(Crasher)
	actor, _ := o.Backend.(Actor)
	snapshotter, _ := o.Backend.(Snapshotter)
	act := "the backend's own action"
	if o.BuiltIn() {
		// A crash must keep or lose whole blocks, or the correct disk would tear them.
		config := disk.Config{SectorBytes: max(local.SectorBytes, min(blockBytes, basicBlockBytes))}
		if s.base != nil {
			config.Base, config.BaseBytes = s.base, s.base.SizeBytes()
		}
		config.SizeBytes = builtInSize(o, config.BaseBytes)
		if s.builtIn, err = newDisk(o.Run, config); err != nil {
			return err
		}
		s.closers = append(s.closers, s.builtIn)
		local.Backend, local.SizeBytes = s.builtIn.Backend(), config.SizeBytes
		crasher, actor, snapshotter, act = s.builtIn, builtInDisk{s.builtIn}, s.builtIn, "migration"
	}
	s.closers = append(s.closers, local)
	commands := o.Run
	commands.Crashes = 0 // The disk crashes by itself.
	s.Target, s.service = local, action.NewService(commands, action.Front{Name: "the disk", Fatal: func(error) bool { return true }}, action.Host{})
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

func builtInSize(o job, baseBytes int64) int64 {
	switch {
	case o.SizeBytes != 0:
		return o.SizeBytes
	case baseBytes > 0:
		return (baseBytes + basicBlockBytes - 1) / basicBlockBytes * basicBlockBytes
	case o.Workload == spec.Basic:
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

// start brings the target up, and opens every path to it.
func (s *subject) start(ctx context.Context, o job) (paths []volume.Path, err error) {
	if err := s.service.Prepare(ctx); err != nil {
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
		if err := connect(ctx); err == nil || o.given.StartTimeout == 0 || isPath && !errors.Is(err, fs.ErrNotExist) {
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
