package target

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/volume"
)

// BuiltIn describes the built-in disk, so that this process or a guest's agent can make it.
type BuiltIn struct {
	Shape
	// CrashUnitBytes is what a crash keeps or loses whole.
	CrashUnitBytes int64
	WriteCache     bool
	Fault          string
	Seed           uint64
	// BaseFile is the image that the disk starts as, or is empty.
	BaseFile string
}

// builtInDisk is the built-in disk with the interfaces of a user's backend.
type builtInDisk struct{ *disk.Disk }

func (d builtInDisk) Act(context.Context) error { return d.Migrate() }

// Here makes the disk in this process.
func (b BuiltIn) Here(stamps *stamp.Source) (*Local, error) {
	fault, err := disk.ParseFault(b.Fault)
	if err != nil {
		return nil, err
	}
	base := &volume.Base{}
	config := disk.Config{SizeBytes: b.SizeBytes, SectorBytes: b.CrashUnitBytes, Seed: b.Seed, WriteCache: b.WriteCache, Fault: fault}
	if b.BaseFile != "" {
		if base, err = volume.OpenBase(b.BaseFile); err != nil {
			return nil, err
		}
		config.Base, config.BaseBytes = base, base.SizeBytes()
	}
	d, err := disk.New(config)
	if err != nil {
		return nil, errors.Join(err, base.Close())
	}
	own := builtInDisk{d}
	return &Local{Shape: b.Shape, Backend: d.Backend(), Stamps: stamps, Crasher: own, Actor: own, Snapshotter: own, fired: d.Fired, measure: d.SizeBytes, closers: []io.Closer{d, base}}, nil
}

// The calls of a Backend in a guest. Its paths are opened as any other, at builtInScheme and the number of a snapshot, or 0.
const (
	makeDisk     agent.Procedure[BuiltIn, agent.None]    = "disk.make"
	crashDisk    agent.Procedure[agent.None, agent.None] = "disk.crash"
	recoverDisk  agent.Procedure[agent.None, agent.None] = "disk.recover"
	migrateDisk  agent.Procedure[agent.None, agent.None] = "disk.migrate"
	snapshotDisk agent.Procedure[agent.None, agent.None] = "disk.snapshot"
	countFired   agent.Procedure[agent.None, int64]      = "disk.fired"

	builtInScheme = "built-in:"
)

// HandleBuiltIn lets the recorder make the built-in disk on this machine, and returns the volumes with that among them.
func HandleBuiltIn(h agent.Handlers, others host.Volumes) host.Volumes {
	v := &withBuiltIn{Volumes: others}
	makeDisk.Handle(h, func(_ context.Context, b BuiltIn) (_ agent.None, err error) {
		if v.disk, err = b.Here(nil); err == nil {
			v.disk.inGuest = true
		}
		return agent.None{}, err
	})
	type verb = agent.Procedure[agent.None, agent.None]
	for name, do := range map[verb]func(context.Context) error{
		crashDisk:    func(context.Context) error { return v.disk.Crash() },
		recoverDisk:  func(context.Context) error { return v.disk.Recover() },
		migrateDisk:  func(ctx context.Context) error { return v.disk.Act(ctx) },
		snapshotDisk: func(context.Context) error { return v.disk.TakeSnapshot() },
	} {
		name.Handle(h, func(ctx context.Context, _ agent.None) (agent.None, error) { return agent.None{}, do(ctx) })
	}
	countFired.Handle(h, func(context.Context, agent.None) (int64, error) { return v.disk.Fired() })
	return v
}

type withBuiltIn struct {
	host.Volumes
	disk *Local
}

func (v *withBuiltIn) Open(ctx context.Context, address string, o device.Options, stamps *stamp.Source) (volume.Path, error) {
	number, ours := strings.CutPrefix(address, builtInScheme)
	if !ours || v.disk == nil {
		return v.Volumes.Open(ctx, address, o, stamps)
	}
	snapshot, err := strconv.Atoi(number)
	if err != nil {
		return nil, err
	}
	return v.disk.open(snapshot, stamps)
}

// InGuest returns the disk that the guest's agent makes when it is first opened.
func (b BuiltIn) InGuest(g *agent.Guest, stamps *stamp.Source) Backend {
	return &guestDisk{config: b, guest: g, stamps: stamps}
}

type guestDisk struct {
	config BuiltIn
	guest  *agent.Guest
	stamps *stamp.Source
	made   bool
}

func (d *guestDisk) Open(ctx context.Context) ([]volume.Path, error) {
	if !d.made {
		if _, err := makeDisk.In(ctx, d.guest, d.config); err != nil {
			return nil, err
		}
		d.made = true
	}
	path, err := d.OpenSnapshot(ctx, 0)
	if err != nil {
		return nil, err
	}
	return []volume.Path{path}, nil
}

func (d *guestDisk) OpenSnapshot(ctx context.Context, number int) (volume.Path, error) {
	return d.guest.Open(ctx, builtInScheme+strconv.Itoa(number), device.Options{ReadOnly: number > 0}, d.stamps)
}

func (d *guestDisk) do(p agent.Procedure[agent.None, agent.None]) error {
	_, err := p.In(context.Background(), d.guest, agent.None{})
	return err
}

func (d *guestDisk) Crash() error              { return d.do(crashDisk) }
func (d *guestDisk) Recover() error            { return d.do(recoverDisk) }
func (d *guestDisk) Act(context.Context) error { return d.do(migrateDisk) }
func (d *guestDisk) TakeSnapshot() error       { return d.do(snapshotDisk) }
func (d *guestDisk) Fired() (int64, error) {
	return countFired.In(context.Background(), d.guest, agent.None{})
}
func (d *guestDisk) Replaced() bool { return false }

// Close has nothing to do, since the disk ends with the guest.
func (d *guestDisk) Close() error { return nil }
