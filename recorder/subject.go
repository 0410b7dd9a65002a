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
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/host"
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
	// host has the target and the commands. machine is nil unless that is a guest.
	host    host.Host
	machine *target.Machine
	// base is nil unless the first content is known, and backend unless the target is a Go backend.
	base    *volume.Base
	backend target.Backend
	// closers are called from the last to the first.
	closers []io.Closer
}

// newSubject prepares what o names, and starts nothing.
func newSubject(o job, log io.Writer, blockBytes int64) (*subject, error) {
	s := &subject{stamps: stamp.NewSource(rand.Uint64()), host: host.Local{}}
	files := o.ownFiles(log)
	if err := o.refuseOwnFiles(files); err != nil {
		return nil, err
	}
	err := s.openBase(o)
	if err == nil && o.InGuest() {
		err = s.prepareGuest(o)
	}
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

// resetsBase says whether the base is opened only after the reset command, which may make it. The built-in disk needs it before.
func (o job) resetsBase() bool { return o.ResetCommand != "" && o.External() }

func (s *subject) openBase(o job) error {
	if o.resetsBase() {
		return nil
	}
	return s.loadBase(o)
}

func (s *subject) loadBase(o job) (err error) {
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
		Options: device.Options{Connections: min(o.Connections, o.Workers), Depth: o.depth(), Spared: spared, SimpleReplies: o.SimpleReplies, Buffered: o.IO == spec.Buffered},
		Link:    agent.Config{SilenceLimit: o.IOTimeout}, Host: s.host, Hypervisor: o.Hypervisor,
	}
	s.closers = append(s.closers, x)
	if len(x.Routes) > 1 {
		x.Options.ShareKey = s.stamps.RunID()
	}
	s.Target, s.service = x, action.NewService(o.Run, x.Front(), s.underside(o))
	s.plan = s.service.Plan()
	s.plan.Spread(s.service.Snapshot(o.SnapshotCommand, x.KeepSnapshot), o.Snapshots)
	undisturbed := len(s.plan.Once)+len(s.plan.Repeated) == 0 && !s.service.HasFaults()
	x.Options.Looped = undisturbed && o.use == spec.Record && o.Workload == spec.Basic && len(x.Routes) == 1
}

func (s *subject) prepareLocal(o job, blockBytes int64) (err error) {
	shape := target.Shape{SizeBytes: o.SizeBytes, SectorBytes: cmp.Or(o.SectorBytes, stamp.SectorBytes), BehindUblk: o.Target == spec.TargetUblk, Depth: o.depth()}
	act := "migration"
	switch {
	case !o.BuiltIn():
		local := &target.Local{Shape: shape, Backend: o.Backend, Stamps: s.stamps}
		local.Crasher, _ = o.Backend.(Crasher)
		local.Actor, _ = o.Backend.(Actor)
		local.Snapshotter, _ = o.Backend.(Snapshotter)
		s.backend, act = local, "the backend's own action"
	case s.machine != nil:
		s.backend = s.builtIn(o, shape, blockBytes).InGuest(s.machine.Guest, s.stamps)
	default:
		if s.backend, err = s.builtIn(o, shape, blockBytes).Here(s.stamps); err != nil {
			return err
		}
	}
	s.closers = append(s.closers, s.backend)
	commands := o.Run
	commands.Crashes = 0 // The disk crashes by itself.
	s.Target, s.service = s.backend, action.NewService(commands, action.Front{Name: "the disk", Fatal: func(error) bool { return true }}, s.underside(o))
	s.plan = s.service.Plan()
	s.plan.Spread(target.Crash(s.backend), o.Crashes)
	s.plan.Spread(target.Snapshot(s.backend), o.Snapshots)
	if o.Act {
		s.plan.Repeated = append(s.plan.Repeated, &action.Action{
			Kind: formats.ActionCommand, Text: act, Index: len(o.During), Run: func(ctx context.Context, _ int) error { return s.backend.Act(ctx) },
		})
	}
	return nil
}

func (s *subject) builtIn(o job, shape target.Shape, blockBytes int64) target.BuiltIn {
	b := target.BuiltIn{Shape: shape, WriteCache: o.WriteCache || o.Crashes > 0, Fault: o.Fault, Seed: o.Seed}
	// A crash must keep or lose whole blocks, or the correct disk would tear them.
	b.CrashUnitBytes = max(shape.SectorBytes, min(blockBytes, basicBlockBytes))
	var baseBytes int64
	if o.Base != "" && o.Base != spec.BaseZeros {
		b.BaseFile, baseBytes = o.Base, s.base.SizeBytes()
	}
	b.SizeBytes = builtInSize(o, baseBytes)
	return b
}

// underside is where the commands run, and what the target stands on.
func (s *subject) underside(o job) action.Host {
	h := action.Host{Shell: s.host, Mount: s.host.Mount, Outputs: o.Outputs, Links: o.NewLinks, Targets: o.Addresses()}
	if s.machine != nil && s.machine.Disks != nil {
		h.Power, h.Faults = s.machine, []fault.Source{s.machine.Disks}
	}
	return h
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

// start brings the target up, and opens every path to it.
func (s *subject) start(ctx context.Context, o job) (paths []volume.Path, err error) {
	// A guest with disks is switched on and off by the service.
	if s.machine != nil && s.machine.Disks == nil {
		if err := s.machine.On(ctx); err != nil {
			return nil, err
		}
	}
	// The agents come first, since it is they who see whether an older server is in the way.
	// Without a server there is no such question, and the reset command may start their hosts.
	steps := []func(context.Context) error{s.service.Prepare}
	if x, external := s.Target.(*target.External); external && o.Server != "" {
		steps = append([]func(context.Context) error{x.Connect}, steps...)
	} else if external {
		steps = append(steps, x.Connect)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	if o.resetsBase() {
		if err := s.loadBase(o); err != nil {
			return nil, err
		}
	}
	connect := func(ctx context.Context) (err error) {
		paths, err = s.Open(ctx)
		return err
	}
	isPath := address.IsPath(o.Target)
	if o.Server == "" && o.Setup != "" && o.given.StartTimeout == 0 {
		err := awaitSetUp(ctx, connect)
		return paths, err
	} else if o.Server == "" {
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
