package fault

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// Set is the sources of one run, of which there may be none. It is safe for concurrent use.
type Set struct {
	sources []Source

	mu sync.Mutex
	// open is the sources whose Open has succeeded.
	open []Source
	// pauses counts those who want no errors now.
	pauses int
	// afterStart says that the sources have not been armed since the server started.
	afterStart                bool
	lastError, lastDisconnect time.Time
	// injected, dropped and places are yet to be logged.
	injected map[string]int64
	dropped  []Loss
	places   []formats.Event
	// failure is the first loss of contact with a source.
	failure error
}

// NewSet returns a Set that is paused until Begin.
func NewSet(sources ...Source) *Set {
	return &Set{sources: sources, pauses: 1, injected: map[string]int64{}}
}

// Len counts the sources.
func (s *Set) Len() int { return len(s.sources) }

// Open opens the sources that are not open yet.
func (s *Set) Open() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.sources[len(s.open):] {
		if err := source.Open(); err != nil {
			return err
		}
		s.open = append(s.open, source)
	}
	return nil
}

// Close closes every source, the last first.
func (s *Set) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open = nil
	for _, source := range slices.Backward(s.sources) {
		err = errors.Join(err, source.Close())
	}
	return err
}

// Announce enters every source in a log's header.
func (s *Set) Announce(h *formats.Header) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.sources {
		source.Announce(h)
	}
}

// Begin ends the pause with which a Set starts.
func (s *Set) Begin() { s.addPauses(-1) }

// Pause switches errors off until resume is called, and every other pause has ended too.
func (s *Set) Pause() (resume func()) {
	s.addPauses(1)
	return sync.OnceFunc(func() { s.addPauses(-1) })
}

func (s *Set) addPauses(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.pauses
	s.pauses += change
	for _, source := range s.open {
		if s.pauses == 0 {
			s.failure = cmp.Or(s.failure, source.Arm(s.afterStart))
		} else if was == 0 {
			s.failure = cmp.Or(s.failure, source.Pause())
		}
	}
	s.afterStart = s.afterStart && s.pauses > 0
}

// CutsPower reports whether a crash is a power cut for any source.
func (s *Set) CutsPower() bool { return slices.ContainsFunc(s.sources, Source.CutsPower) }

// Cut takes the sources that lose power through one stage of a cut.
func (s *Set) Cut(stage Stage) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.open {
		if source.CutsPower() {
			err = errors.Join(err, source.Cut(stage))
		}
	}
	return err
}

// collect needs the lock.
func (s *Set) collect() {
	for _, source := range s.open {
		report, err := source.Report()
		s.failure = cmp.Or(s.failure, err)
		for kind, count := range report.Injected {
			s.injected[kind] += count
		}
		s.dropped = append(s.dropped, report.Dropped...)
		for _, call := range report.Calls {
			s.places = append(s.places, call.Note())
		}
		for _, cut := range report.Cuts {
			s.places = append(s.places, cut.Note())
		}
		if report.Disconnected {
			s.lastDisconnect = time.Now()
		}
		if report.Failed {
			s.lastError = time.Now()
		}
	}
}

// ServerStarts leaves the errors of the last server behind.
func (s *Set) ServerStarts() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	s.lastError, s.afterStart = time.Time{}, true
}

// LastError is when the running server was last seen to have been handed an error, and zero if never.
func (s *Set) LastError() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	return s.lastError
}

// LastDisconnect is when a connection to the target was last seen to have been cut, and zero if never.
func (s *Set) LastDisconnect() time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	return s.lastDisconnect
}

// Log notes what has been injected and dropped since the last time. It fails if a source has.
func (s *Set) Log(j *journal.Journal) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collect()
	for _, source := range s.open {
		if w, ok := source.(Weigher); ok {
			w.Written(j.WrittenBlocks())
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(s.injected)) {
		j.NoteEvent(formats.Event{Value: uint64(s.injected[kind]), Detail: &formats.Detail{Key: formats.NoteInjected, Code: kind}})
	}
	for _, loss := range s.dropped {
		detail := &formats.Detail{Key: formats.NoteDropped, Data: loss.Name}
		if loss.NeverSynced {
			detail.Code = "never-synced"
		}
		j.NoteEvent(formats.Event{Value: uint64(loss.Bytes), Block: uint64(loss.Changes), Detail: detail})
	}
	for _, note := range s.places {
		j.NoteEvent(note)
	}
	clear(s.injected)
	s.dropped, s.places = nil, nil
	return s.failure
}

// Unused fails if some source cannot have met the target's data.
func (s *Set) Unused() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.open {
		err = errors.Join(err, source.Unused())
	}
	return err
}

// Follow hands a script to the open sources that take one.
func (s *Set) Follow(script faultlog.Script) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.open {
		if follower, ok := source.(Follower); ok {
			err = errors.Join(err, follower.Follow(script))
		}
	}
	return err
}

// Sync makes all that has been written durable, in the sources that have a method of that name.
func (s *Set) Sync() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, source := range s.open {
		if syncer, ok := source.(interface{ Sync() error }); ok {
			err = errors.Join(err, syncer.Sync())
		}
	}
	return err
}
