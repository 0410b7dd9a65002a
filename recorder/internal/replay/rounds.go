// Package replay sends the operations of a block log to a target again.
//
// Each waits for all that had returned before its call, and for nothing else:
// the log's real-time order is kept, and what overlapped may overlap again.
// Idle gaps are kept too. What the recorder sent of its own accord, such as the
// retries of a failed read, it decides anew.
package replay

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// maxRoundEvents bounds a log that is held in memory to be sent many times.
const maxRoundEvents = 1 << 21

// Run replays a log. If it could not send all of it, it says so in j, which is then never a pass.
func Run(e *drive.Engine, plan action.Plan, j *journal.Journal, log formats.Reader, recipe replaylog.Recipe) error {
	s := &session{engine: e, plan: plan, header: log.Header(), recipe: recipe, snapshots: map[uint16]int{}}
	s.paced = !s.header.Started.IsZero() && !recipe.Unpaced
	s.follow(nil)
	var err error
	if recipe.From == "" && recipe.Rounds == 1 {
		err = s.play(log.Next, false)
	} else {
		err = s.playRounds(j, log)
	}
	if err == nil && recipe.NoRetries {
		j.Note("failed reads were not tried again", formats.Aborted)
		return nil
	} else if err == nil {
		err = e.ReadBack(nil)
	}
	if err == nil && recipe.From != "" {
		endRound(j)
		err = s.showThatItStores()
	}
	if n := s.weakened.Load(); n > 0 {
		j.Note(fmt.Sprintf("%d operations were sent without their FUA or no-unmap flag, because the target does not take it", n), 0)
	}
	if n := s.leftOut.Load(); n > 0 {
		j.Note(fmt.Sprintf("%d operations were left out of the replay, because the target does not offer them or --skip names them", n), formats.Aborted)
	}
	if s.cut {
		j.Note("the log that was replayed is cut off", formats.Aborted)
	}
	return err
}

func endRound(j *journal.Journal) {
	j.NoteEvent(formats.Event{Detail: &formats.Detail{Key: replaylog.NoteRound}})
}

// showThatItStores ends a reduced run, whose own few reads may never see a write, and so could not pass.
func (s *session) showThatItStores() error {
	e := s.engine
	block := drive.Span{Block: e.Range().Block, Count: 1}
	return e.ReadBack(func() error {
		return e.Some(1, func(client int) {
			if e.Do(client, drive.Op{Kind: formats.Write, Span: block}) {
				e.Do(client, drive.Op{Kind: formats.Read, Span: block})
			}
		})
	})
}

func (s *session) playRounds(j *journal.Journal, log formats.Reader) error {
	tooLong := drive.SetupError{Err: fmt.Errorf("a round of a reduced run may have at most %d events, at all of its places", maxRoundEvents)}
	var all []formats.Event
	events, end := log.Next()
	for ; end == nil; events, end = log.Next() {
		if all = append(all, events...); len(all) > maxRoundEvents {
			return tooLong
		}
	}
	if !errors.Is(end, io.EOF) && !errors.Is(end, formats.ErrCut) {
		return damaged(end)
	}
	u := &unroller{
		Recipe: s.recipe, header: s.header, stretches: replaylog.Stretches(all, s.paced), paced: s.paced,
		room: s.engine.Range(), stride: s.recipe.StrideBytes / s.engine.BlockBytes(), dice: rand.New(rand.NewPCG(rand.Uint64(), 0)),
	}
	if len(all)*u.Places > maxRoundEvents {
		return tooLong
	}
	// The unroller has taken out the gaps that do not matter.
	s.paced = true
	for round := range u.Rounds {
		if round > 0 {
			endRound(j)
		}
		left := u.round(round)
		next := func() (events []formats.Event, err error) {
			if events, left = left, nil; len(events) == 0 {
				return nil, end
			}
			return events, nil
		}
		if err := s.play(next, round%4 >= 2); err != nil {
			return err
		}
	}
	return nil
}

// follow tells the storage which faults come next, in a run that has a say in that.
func (s *session) follow(faults []faultlog.Call) {
	r := s.recipe
	if !r.Scripted && !r.ListCalls {
		return
	}
	script := faultlog.Script{Faults: faults, List: r.ListCalls, RandomCuts: true, RandomErrors: !r.Scripted, RandomDelays: !r.Scripted}
	if r.Cut != nil {
		script.Cuts = []faultlog.Cut{*r.Cut}
	}
	if err := s.engine.Follow(script); err != nil {
		s.engine.Abort(err)
	}
}

func damaged(err error) error { return fmt.Errorf("the log being replayed is damaged: %w", err) }
