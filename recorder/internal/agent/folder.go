package agent

import (
	"context"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/storage"
)

// The calls of the one fault.Source that a guest can have inside it: the folder of --storage.
const (
	openFolder     Procedure[storage.Options, None] = "folder.open"
	announceFolder Procedure[formats.Header, None]  = "folder.announce"
	armFolder      Procedure[bool, None]            = "folder.arm"
	pauseFolder    Procedure[None, None]            = "folder.pause"
	cutFolder      Procedure[fault.Stage, None]     = "folder.cut"
	reportFolder   Procedure[None, fault.Report]    = "folder.report"
	followFolder   Procedure[faultlog.Script, None] = "folder.follow"
	checkFolder    Procedure[int64, None]           = "folder.unused"
)

// HandleFolder lets the recorder mount a folder on this machine. It makes one call at a time.
func HandleFolder(h Handlers, mount func(storage.Options) fault.Source) {
	var s fault.Source
	openFolder.Handle(h, func(_ context.Context, o storage.Options) (None, error) {
		s = mount(o)
		return None{}, s.Open()
	})
	announceFolder.Handle(h, func(_ context.Context, header formats.Header) (None, error) {
		s.Announce(&header)
		return None{}, nil
	})
	armFolder.Handle(h, func(_ context.Context, afterStart bool) (None, error) { return None{}, s.Arm(afterStart) })
	pauseFolder.Handle(h, func(context.Context, None) (None, error) { return None{}, s.Pause() })
	cutFolder.Handle(h, func(_ context.Context, stage fault.Stage) (None, error) { return None{}, s.Cut(stage) })
	reportFolder.Handle(h, func(context.Context, None) (fault.Report, error) { return s.Report() })
	followFolder.Handle(h, func(_ context.Context, script faultlog.Script) (_ None, err error) {
		if follower, ok := s.(fault.Follower); ok {
			err = follower.Follow(script)
		}
		return None{}, err
	})
	checkFolder.Handle(h, func(_ context.Context, writtenBlocks int64) (None, error) {
		if weigher, ok := s.(fault.Weigher); ok {
			weigher.Written(writtenBlocks)
		}
		return None{}, s.Unused()
	})
}

// Mount returns a folder of the guest's, not yet open.
func (g *Guest) Mount(o storage.Options) fault.Source {
	// The outputs are written on the host, whatever the guest mounts.
	o.Outputs = nil
	return guestFolder{storage.NewSource(o), g, o, new(int64)}
}

type guestFolder struct {
	// twin is never opened. It answers what follows from the options alone.
	twin          fault.Source
	guest         *Guest
	options       storage.Options
	writtenBlocks *int64
}

// tell makes a call that has no reply.
func tell[Arguments any](g *Guest, p Procedure[Arguments, None], arguments Arguments) error {
	_, err := p.In(context.Background(), g, arguments)
	return err
}

func (f guestFolder) Announce(h *formats.Header) {
	f.twin.Announce(h)
	_ = tell(f.guest, announceFolder, formats.Header{Model: h.Model, Device: h.Device}) // Report sees a lost guest.
}

func (f guestFolder) Open() error                 { return tell(f.guest, openFolder, f.options) }
func (f guestFolder) Arm(afterStart bool) error   { return tell(f.guest, armFolder, afterStart) }
func (f guestFolder) Pause() error                { return tell(f.guest, pauseFolder, None{}) }
func (f guestFolder) CutsPower() bool             { return f.twin.CutsPower() }
func (f guestFolder) Cut(stage fault.Stage) error { return tell(f.guest, cutFolder, stage) }
func (f guestFolder) Unused() error               { return tell(f.guest, checkFolder, *f.writtenBlocks) }
func (f guestFolder) Written(blocks int64)        { *f.writtenBlocks = blocks }

func (f guestFolder) Follow(s faultlog.Script) error { return tell(f.guest, followFolder, s) }

func (f guestFolder) Report() (fault.Report, error) {
	return reportFolder.In(context.Background(), f.guest, None{})
}

// Close has nothing to do, since the folder ends with the guest.
func (f guestFolder) Close() error { return nil }
