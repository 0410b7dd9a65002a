package action

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/storage"
	"github.com/stampede/stampede/recorder/internal/storage/inject"
)

// minSectorBytes is the smallest unit that any disk writes whole.
const minSectorBytes = 512

// store is the storage under the server, and the account of its faults. Without --storage its methods do nothing.
type store struct {
	folder string
	faults storage.Faults
	// mount is nil until the server is to start.
	mount       *storage.Mount
	sectorBytes int64

	mu sync.Mutex
	// spares counts those who want no errors now, and fresh says that the server has had none since it started.
	spares int
	fresh  bool
	// erred is when the running server was last seen to have been dealt an error.
	erred          time.Time
	reads, changes int64
	// notes are yet to be logged, as are the counts in dealt.
	notes []formats.Event
	dealt map[string]int64
	// failure is the first loss of contact with the file system.
	failure error
}

func (s *store) open(o Options) (err error) {
	if s.folder != "" && s.mount == nil {
		s.mount, err = storage.Open(storage.Options{Folder: s.folder, Faults: s.faults, Seed: o.Seed, Outputs: o.Outputs})
	}
	return err
}

func (s *store) close() error {
	if s.mount == nil {
		return nil
	}
	return s.mount.Close()
}

func (s *store) announce(h *formats.Header) {
	if s.folder == "" {
		return
	}
	h.Settings.Storage = s.folder
	for _, fault := range s.faults {
		h.Settings.StorageFaults = append(h.Settings.StorageFaults, string(fault))
	}
	if s.faults.Fail() {
		require(h, formats.FeatureStorage)
		if h.Model != formats.ModelBlock {
			require(h, formats.FeatureActions)
		}
	}
	// A server that offers large sectors counts on a disk that has them.
	s.sectorBytes = max(minSectorBytes, h.Device.BlockBytes)
}

// check needs the lock.
func (s *store) check(err error) {
	if s.failure == nil {
		s.failure = err
	}
}

// spare adds to those who want no errors, or takes from them.
func (s *store) spare(change int) {
	if s.mount == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares += change
	s.check(s.mount.Spare(s.spares > 0, s.fresh))
	s.fresh = s.fresh && s.spares > 0
}

// collect needs the lock.
func (s *store) collect() {
	tally, err := s.mount.Tally()
	s.check(err)
	s.reads, s.changes = s.reads+tally.Reads, s.changes+tally.Changes
	for kind, count := range tally.Faults {
		if s.dealt[kind] += count; kind != inject.KindDelay {
			s.erred = time.Now()
		}
	}
}

// serverStarts leaves the errors of the last server behind.
func (s *store) serverStarts() {
	if s.mount == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	s.erred, s.fresh = time.Time{}, true
}

// lastError is zero if the running server has been dealt none.
func (s *store) lastError() time.Time {
	if s.mount == nil || !s.faults.Fail() {
		return time.Time{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	return s.erred
}

// cuts reports whether a crash is a power cut.
func (s *store) cuts() bool { return s.mount != nil && s.faults.Cut() }

// falter comes before a crash is logged, since only a promise from before that counts.
func (s *store) falter() {
	if s.cuts() {
		_ = s.mount.Falter() // the fence fails too, and is reported
	}
}

func (s *store) fence() error {
	if !s.cuts() {
		return nil
	}
	return s.mount.Fence()
}

func (s *store) cut() error {
	if !s.cuts() {
		return nil
	}
	losses, err := s.mount.Cut(s.sectorBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, loss := range losses {
		detail := &formats.Detail{Key: formats.NoteDropped, Data: loss.Name}
		if loss.NeverSynced {
			detail.Code = "never-synced"
		}
		s.notes = append(s.notes, formats.Event{Value: uint64(loss.Bytes), Block: uint64(loss.Changes), Detail: detail})
	}
	return err
}

// log notes what has been dealt and dropped since the last time. It fails if the file system has.
func (s *store) log(j *journal.Journal) error {
	if s.mount == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	for _, kind := range slices.Sorted(maps.Keys(s.dealt)) {
		j.NoteEvent(formats.Event{Value: uint64(s.dealt[kind]), Detail: &formats.Detail{Key: formats.NoteInjected, Code: kind}})
	}
	for _, note := range s.notes {
		j.NoteEvent(note)
	}
	clear(s.dealt)
	s.notes = nil
	return s.failure
}

// checkUsed fails if no fault can have met the server's data.
func (s *store) checkUsed() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.mount == nil || s.changes > 0 || s.reads > 0 && !s.faults.Cut() {
		return nil
	}
	return fmt.Errorf("under load the server never wrote to a file in --storage %s, so its faults tested nothing: give the folder that holds the server's data", s.folder)
}

// Sync makes all that the server has written so far durable, as sync(1) would. It is for a recorder's own set-up.
func (s *Service) Sync() error {
	if s.store.mount == nil {
		return nil
	}
	return s.store.mount.Sync()
}
