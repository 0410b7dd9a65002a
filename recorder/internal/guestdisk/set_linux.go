package guestdisk

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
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

// Losing all finds a missing flush, and losing some a missing order. Losing one disk's cache sets the members of an array apart.
var styles = []faultlog.Style{
	faultlog.LoseAll, faultlog.LoseSome, faultlog.LoseOneFile, faultlog.LoseAll,
	faultlog.LoseSome, faultlog.LoseNewest, faultlog.LoseOneFile, faultlog.LoseNone,
}

// Set is the disks of one guest, as a fault.Source, which describes its methods.
type Set struct {
	wiring
	random *rand.Rand
	// cache is nil unless the Set is open.
	cache *volatile.Folder
	disks []*disk
	power *power

	cuts    int
	dropped []fault.Loss
	done    []faultlog.Cut
	changes int64
}

// New checks the options, and touches nothing yet.
func New(o Options) (*Set, error) {
	o.SectorBytes = cmp.Or(o.SectorBytes, 512)
	return &Set{wiring: wiring{options: o}, random: rand.New(rand.NewPCG(o.Seed, 0))}, o.check()
}

// Open makes the disks, which hold zeros, and serves them. It does nothing the second time.
func (s *Set) Open() (err error) {
	if s.cache != nil {
		return nil
	}
	if s.sockets, err = os.MkdirTemp("", "stampede-disks"); err != nil {
		return err
	}
	folder, faults := cmp.Or(s.options.Keep, s.sockets), s.options.Faults
	if s.cache, err = volatile.Open(folder, volatile.Options{Data: faults.Cut()}); err != nil {
		return err
	}
	failing := s.random.IntN(len(s.options.SizesBytes))
	for i, size := range s.options.SizesBytes {
		d, err := newDisk(s.cache, filepath.Join(folder, imageName(i)), size)
		if err != nil {
			return fmt.Errorf("make the guest's disk %d: %w", i+1, err)
		}
		d.sectorBytes = s.options.SectorBytes
		d.injector = inject.New(inject.Options{
			Delay:  faults.Has(storage.Delay),
			Errors: faults.Has(storage.Errors) && i == failing,
			Full:   faults.Has(storage.Full) && i == failing,
			Seed:   s.random.Uint64(),
		})
		s.disks = append(s.disks, d)
	}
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
	for _, d := range s.disks {
		d.injector.Pause(false, afterStart)
	}
	return nil
}

// Pause switches them off.
func (s *Set) Pause() error {
	for _, d := range s.disks {
		d.injector.Pause(true, false)
	}
	return nil
}

// CutsPower is true even if the caches lose nothing, since a dead guest's requests must not reach the next one's disks.
func (*Set) CutsPower() bool { return true }

// Cut is one stage of a power cut. QEMU must have ended before Drop.
func (s *Set) Cut(stage fault.Stage) error {
	switch stage {
	case fault.LeadUp:
		s.leadUp()
		return nil
	case fault.Fence:
		s.power.fence()
		return nil
	}
	if err := s.power.off(); err != nil {
		return err
	}
	done, losses, err := s.cache.Cut(faultlog.Cut{Style: styles[s.cuts%len(styles)], Seed: s.random.Uint64()}, s.options.SectorBytes)
	if err != nil {
		return fmt.Errorf("cut the power of the guest's disks: %w", err)
	}
	s.cuts++
	s.done = append(s.done, done)
	for _, loss := range losses {
		s.dropped = append(s.dropped, fault.Loss{Name: strings.TrimSuffix(loss.Name, ".img"), Changes: loss.Changes, Bytes: loss.Bytes})
	}
	s.power, err = powerOn(s.disks, s.socket)
	return err
}

// leadUp stalls the flushes of one disk, of all, or of none. A stack has most to lose while it waits for
// a flush, and one that does not wait goes on to make promises. But the workload aims a crash just
// after a promise, which any later flush would make good.
func (s *Set) leadUp() {
	one := s.random.IntN(len(s.disks))
	switch s.random.IntN(4) {
	case 0:
	case 1:
		s.power.stall(s.disks)
	default:
		s.power.stall(s.disks[one : one+1])
	}
}

// Report adds up the disks' faults.
func (s *Set) Report() (fault.Report, error) {
	report := fault.Report{Injected: map[string]int64{}, Dropped: s.dropped, Cuts: s.done}
	s.dropped, s.done = nil, nil
	var err error
	for i, d := range s.disks {
		tally := d.injector.Tally()
		s.changes += tally.Changes
		for kind, count := range tally.Faults {
			report.Injected[kind] += count
		}
		report.Calls = append(report.Calls, tally.Calls...)
		report.Failed = report.Failed || tally.Report().Failed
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
