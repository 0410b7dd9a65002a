package storage

import (
	"fmt"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
)

// minSectorBytes is the smallest unit that any disk writes whole.
const minSectorBytes = 512

// Source is a folder as a fault.Source, which describes its methods.
type Source struct {
	options Options
	// mount is nil until Open.
	mount          *Mount
	sectorBytes    int64
	reads, changes int64
	dropped        []fault.Loss
}

// NewSource touches nothing yet.
func NewSource(o Options) *Source { return &Source{options: o, sectorBytes: minSectorBytes} }

// Open mounts.
func (s *Source) Open() (err error) {
	s.mount, err = Open(s.options)
	return err
}

// Announce also learns the size of a sector.
func (s *Source) Announce(h *formats.Header) {
	h.Settings.Storage, h.Settings.StorageFaults = s.options.Folder, nil
	for _, name := range s.options.Faults {
		h.Settings.StorageFaults = append(h.Settings.StorageFaults, string(name))
	}
	if s.options.Faults.Fail() {
		h.Require(formats.FeatureStorage)
		if h.Model != formats.ModelBlock {
			h.Require(formats.FeatureActions)
		}
	}
	// A server that offers large sectors counts on a disk that has them.
	s.sectorBytes = max(minSectorBytes, h.Device.BlockBytes)
}

// Arm switches errors and ENOSPC on.
func (s *Source) Arm(afterStart bool) error { return s.mount.Spare(false, afterStart) }

// Pause switches them off.
func (s *Source) Pause() error { return s.mount.Spare(true, false) }

// CutsPower follows from the faults.
func (s *Source) CutsPower() bool { return s.options.Faults.Cut() }

// Cut is one stage of a power cut.
func (s *Source) Cut(stage fault.Stage) error {
	switch stage {
	case fault.LeadUp:
		return s.mount.Falter()
	case fault.Fence:
		return s.mount.Fence()
	}
	losses, err := s.mount.Cut(s.sectorBytes)
	for _, loss := range losses {
		s.dropped = append(s.dropped, fault.Loss(loss))
	}
	return err
}

// Report asks the file system.
func (s *Source) Report() (fault.Report, error) {
	tally, err := s.mount.Tally()
	s.reads, s.changes = s.reads+tally.Reads, s.changes+tally.Changes
	report := fault.Report{Injected: tally.Faults, Dropped: s.dropped}
	s.dropped = nil
	for kind := range tally.Faults {
		report.Failed = report.Failed || kind != inject.KindDelay
	}
	return report, err
}

// Unused fails if the server kept its data elsewhere.
func (s *Source) Unused() error {
	if s.changes > 0 || s.reads > 0 && !s.CutsPower() {
		return nil
	}
	return fmt.Errorf("under load the server never wrote to a file in --storage %s, so its faults tested nothing: give the folder that holds the server's data", s.options.Folder)
}

// Sync makes all that the server has written durable.
func (s *Source) Sync() error { return s.mount.Sync() }

// Close takes the file system away.
func (s *Source) Close() error {
	if s.mount == nil {
		return nil
	}
	return s.mount.Close()
}
