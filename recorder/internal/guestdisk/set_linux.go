package guestdisk

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/storage"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
	"github.com/stampede/stampede/recorder/internal/storage/volatile"
)

// Set is the disks of one guest, as a fault.Source, which describes its methods.
type Set struct {
	wiring
	injector *inject.Injector
	// cache is nil unless the Set is open.
	cache *volatile.Folder
	disks []*disk
	power *power

	// coming is the cut that has begun.
	coming  *faultlog.Cut
	dropped []fault.Loss
	done    []faultlog.Cut
	changes int64
}

// New checks the options, and touches nothing yet.
func New(o Options) (*Set, error) {
	o.SectorBytes = cmp.Or(o.SectorBytes, 512)
	injector := inject.New(inject.Options{Delay: o.Faults.Has(storage.Delay), Errors: o.Faults.Has(storage.Errors), Full: o.Faults.Has(storage.Full), Seed: o.Seed})
	return &Set{wiring: wiring{options: o}, injector: injector}, o.check()
}

// Open makes the disks, which hold zeros, and serves them. It does nothing the second time.
func (s *Set) Open() (err error) {
	if s.cache != nil {
		return nil
	}
	if s.sockets, err = os.MkdirTemp("", "stampede-disks"); err != nil {
		return err
	}
	folder := cmp.Or(s.options.Keep, s.sockets)
	if s.cache, err = volatile.Open(folder, volatile.Options{Data: s.options.Faults.Cut()}); err != nil {
		return err
	}
	for i, size := range s.options.SizesBytes {
		d, err := newDisk(s.cache, filepath.Join(folder, imageName(i)), size)
		if err != nil {
			return fmt.Errorf("make the guest's disk %d: %w", i+1, err)
		}
		d.sectorBytes, d.injector, d.seed = s.options.SectorBytes, s.injector, s.options.Seed*maxDisks+uint64(i)
		s.disks = append(s.disks, d)
	}
	s.disks[s.options.Seed%uint64(len(s.disks))].mayFail.Store(true)
	s.power, err = powerOn(s.disks, s.socket)
	return err
}

// Announce names the faults.
func (s *Set) Announce(h *formats.Header) {
	h.Settings.StorageFaults = strings.Split(s.options.Faults.String(), ",")
	if s.options.Faults.Fail() {
		h.Require(formats.FeatureStorage)
	}
}

// Arm switches errors and ENOSPC on.
func (s *Set) Arm(afterStart bool) error {
	s.injector.Pause(false, afterStart)
	return nil
}

// Pause switches them off.
func (s *Set) Pause() error {
	s.injector.Pause(true, false)
	return nil
}

// Follow lets a script choose the faults, on any disk.
func (s *Set) Follow(script faultlog.Script) error {
	for _, d := range s.disks {
		d.mayFail.Store(true)
	}
	s.injector.Follow(script)
	return nil
}

// CutsPower is true even if the caches lose nothing, since a dead guest's requests must not reach the next one's disks.
func (*Set) CutsPower() bool { return true }

// Cut is one stage of a power cut. QEMU must have ended before Drop.
func (s *Set) Cut(stage fault.Stage) error {
	if s.coming == nil {
		s.coming = new(s.injector.NextCut())
		if stage != fault.LeadUp {
			s.coming.Ending = faultlog.Ending{}
		}
	}
	switch stage {
	case fault.LeadUp:
		s.power.beginEnding(s.coming.Ending)
		return nil
	case fault.Fence:
		s.power.fence()
		return nil
	}
	if err := s.power.off(); err != nil {
		return err
	}
	done, losses, err := s.cache.Cut(*s.coming, s.options.SectorBytes)
	if err != nil {
		return fmt.Errorf("cut the power of the guest's disks: %w", err)
	}
	s.coming, s.done = nil, append(s.done, done)
	for _, loss := range losses {
		s.dropped = append(s.dropped, fault.Loss{Name: strings.TrimSuffix(loss.Name, ".img"), Changes: loss.Changes, Bytes: loss.Bytes})
	}
	s.power, err = powerOn(s.disks, s.socket)
	return err
}

// Report fails if the host has.
func (s *Set) Report() (report fault.Report, err error) {
	tally := s.injector.Tally()
	s.changes += tally.Changes
	report = tally.Report()
	report.Dropped, report.Cuts = s.dropped, s.done
	s.dropped, s.done = nil, nil
	for i, d := range s.disks {
		if failure := d.failure.Load(); failure != nil {
			err = fmt.Errorf("the host failed the guest's disk %d: %w; give TMPDIR more room", i+1, *failure)
		}
	}
	return report, err
}

// Unused fails if the target does not stand on the disks.
func (s *Set) Unused() error {
	if s.changes > 0 {
		return nil
	}
	return errors.New("under load nothing was written to any --disk, so their faults tested nothing: have --setup build the target on $STAMPEDE_DISKS")
}

// Sync makes all that has reached the disks durable.
func (s *Set) Sync() error {
	s.cache.Sync()
	return nil
}

// Close loses nothing that has reached the disks.
func (s *Set) Close() (err error) {
	if s.power != nil {
		err = s.power.off()
	}
	for _, d := range s.disks {
		err = errors.Join(err, d.close())
	}
	if s.cache != nil {
		err = errors.Join(err, s.cache.Close())
	}
	s.cache, s.disks, s.power = nil, nil, nil
	return errors.Join(err, os.RemoveAll(s.sockets))
}
