package action

import (
	"cmp"
	"fmt"
	"strings"
	"sync"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/server"
)

// ends is the account of how the server ends, of which the log gets a note each time.
type ends struct {
	mu sync.Mutex
	// log is nil until a Runner begins.
	log *journal.Journal
	// aborted says that the run has failed, so that the server's last output is of interest however it ends.
	aborted bool
	life
}

// life is what is known of the server since it last started.
type life struct {
	// expected is what the run has done to end it, if anything, and ending what the log says once it has ended.
	expected, ending formats.Ending
	// polled is its state at the last look, and death the title of one that the log has, or must not get.
	polled server.State
	death  string
}

// expect says what an end of the server would be due to from now on.
func (s *Service) expect(cause formats.Ending) {
	s.ends.mu.Lock()
	defer s.ends.mu.Unlock()
	s.ends.expected = cause
}

// deathIn masks first, since a title changes the words that a mask looks for.
func (s *Service) deathIn(state server.State) (server.Death, bool) {
	death, died := state.Death()
	if !died {
		return death, false
	}
	state.Excerpt = strings.Split(s.mask(strings.Join(state.Excerpt, "\n")), "\n")
	masked, _ := state.Death()
	death.Title = cmp.Or(masked.Title, s.mask(death.Title))
	return death, true
}

func (s *Service) mask(output string) string {
	if s.front.Mask != nil {
		output = s.front.Mask(output)
	}
	return s.masker.Output(output)
}

// lookForDeath notes the death of a process that the server outlives. It waits for a second look, by which the report is whole.
func (s *Service) lookForDeath() {
	p := s.process.Load()
	if p == nil || !p.Alive() {
		return
	}
	state := p.State()
	s.ends.mu.Lock()
	defer s.ends.mu.Unlock()
	if _, seenBefore := s.ends.polled.Death(); seenBefore {
		s.noteDeath(state)
	}
	s.ends.polled = state
}

// outlivedCrash keeps out of the log what a crash command has done to a server that lives on.
func (s *Service) outlivedCrash() {
	s.ends.mu.Lock()
	defer s.ends.mu.Unlock()
	if p := s.process.Load(); p != nil && p.Alive() && s.ends.expected == formats.EndedByCrash {
		death, _ := s.deathIn(p.State())
		s.ends.death, s.ends.expected = death.Title, ""
	}
}

// noteDeath needs the lock. It returns the ending of any death in the state, and whether it was new.
func (s *Service) noteDeath(state server.State) (ending formats.Ending, isNew bool) {
	death, died := s.deathIn(state)
	if !died {
		return "", false
	}
	ending = formats.EndedByBug
	if death.OnPurpose && s.injectedError() {
		ending = formats.EndedAfterError
	}
	if death.Title == s.ends.death {
		return ending, false
	}
	s.ends.death = death.Title
	s.note(ending, death.Title, state.LastWords())
	return ending, true
}

// noteEnd logs the end of the server, unless the log has it, and returns what it was due to.
// The server must have ended, or be about to lose its power.
func (s *Service) noteEnd() formats.Ending {
	p := s.process.Load()
	s.ends.mu.Lock()
	defer s.ends.mu.Unlock()
	e := &s.ends
	if p == nil || e.ending != "" {
		return e.ending
	}
	if e.expected == formats.EndedByCrash {
		// What its processes did once the crash had begun is the crash's doing.
		s.noteDeath(e.polled)
		how := "a power cut"
		if s.host.Power == nil {
			how = p.State().Exit.How()
		}
		e.ending = e.expected
		s.note(e.ending, how, nil)
		return e.ending
	}
	state := p.State()
	ending, isNew := s.noteDeath(state)
	switch {
	case isNew, ending != "" && e.expected != formats.EndedByStop:
		e.ending = ending
		return ending
	case e.expected == formats.EndedByStop, e.expected == formats.EndedByCommand && state.Exit.Requested():
		e.ending = e.expected
	case s.injectedError():
		e.ending = formats.EndedAfterError
	default:
		e.ending = formats.EndedUnasked
	}
	if e.ending == e.expected && !e.aborted {
		state.Output = nil
	}
	s.note(e.ending, state.Exit.How(), state.Output)
	return e.ending
}

// endedAsExpected notes the server's end, and reports whether another may take its place.
// Unless the log has a crash, that one would answer for what this one lost.
func (s *Service) endedAsExpected() bool {
	ending := s.noteEnd()
	s.ends.mu.Lock()
	defer s.ends.mu.Unlock()
	return s.ends.expected == formats.EndedByCrash || ending == s.ends.expected || ending == formats.EndedByCommand
}

func (s *Service) note(ending formats.Ending, title string, output []string) {
	if s.ends.log != nil {
		s.ends.log.NoteEvent(formats.Event{Detail: &formats.Detail{
			Key: formats.NoteEnded, Code: string(ending), Data: title, Text: s.mask(strings.Join(output, "\n")),
		}})
	}
}

func (s *Service) injectedError() bool { return !s.faults.LastError().IsZero() }

// NoteAbort logs why a run ended early, under the error's title, and returns the error with the server's last output.
func (s *Service) NoteAbort(log *journal.Journal, err error) error {
	mask := s.masker.Message
	if s.front.Mask != nil {
		mask = func(text string) string { return s.masker.Message(s.front.Mask(text)) }
	}
	reason := mask(journal.Summary(err))
	log.NoteEvent(formats.Event{Flags: formats.Aborted, Detail: &formats.Detail{Text: reason, Data: cmp.Or(title.Given(err), title.OfReason(reason))}})
	s.ends.mu.Lock()
	s.ends.aborted = true
	s.ends.mu.Unlock()
	return s.Explain(err)
}

// NoteStop logs that a run was told to stop before its end.
func NoteStop(log *journal.Journal) {
	const reason = "it was stopped before its end"
	log.NoteEvent(formats.Event{Flags: formats.Aborted, Detail: &formats.Detail{Code: formats.RunStopped, Text: reason, Data: "the run was stopped"}})
}

// endBackground deals with what the commands have left running. Without a
// server of the run's own, any of it may be what now serves the user's volume.
func (s *Service) endBackground() {
	const maxNamed = 8
	var names []string
	var stopping sync.WaitGroup
	for _, p := range s.background {
		if s.ownsAll() {
			stopping.Go(p.Stop)
		} else {
			names = append(names, p.State().Running...)
		}
	}
	stopping.Wait()
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprint("and ", len(names)-maxNamed, " more"))
	}
	if len(names) > 0 && s.ends.log != nil {
		s.ends.log.Note("the commands left these processes running, which stay since they may serve the target: "+strings.Join(names, ", "), 0)
	}
}

func (s *Service) ownsAll() bool { return s.o.Server != "" || s.host.Power != nil }
