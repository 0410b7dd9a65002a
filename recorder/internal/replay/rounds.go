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
	"math"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
)

// maxRoundEvents bounds a log that is held in memory to be sent many times.
const maxRoundEvents = 1 << 18

// Run replays a log. If it could not send all of it, it says so in j, which is then never a pass.
func Run(e *drive.Engine, plan action.Plan, j *journal.Journal, log formats.Reader, recipe replaylog.Recipe) error {
	s := &session{engine: e, plan: plan, header: log.Header(), snapshots: map[uint16]int{}}
	s.paced = !s.header.Started.IsZero() && !recipe.Unpaced
	var err error
	if recipe.Rounds == 1 {
		err = s.play(log.Next, 0, false)
	} else {
		err = s.playRounds(j, log, recipe)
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

func (s *session) playRounds(j *journal.Journal, log formats.Reader, recipe replaylog.Recipe) error {
	var all []formats.Event
	events, end := log.Next()
	for ; end == nil; events, end = log.Next() {
		if all = append(all, events...); len(all) > maxRoundEvents {
			return drive.SetupError{Err: fmt.Errorf("a log with rounds may have at most %d events", maxRoundEvents)}
		}
	}
	if !errors.Is(end, io.EOF) && !errors.Is(end, formats.ErrCut) {
		return damaged(end)
	}
	shift := shifts(all, s.engine.Range(), recipe.StrideBytes/s.engine.BlockBytes())
	for round := range recipe.Rounds {
		if round > 0 {
			endRound(j)
		}
		left := all
		next := func() (events []formats.Event, err error) {
			if events, left = left, nil; len(events) == 0 {
				return nil, end
			}
			return events, nil
		}
		// Some bugs need blocks that were never written, and some their own place.
		if err := s.play(next, shift(int64(round/2*(1-round%2))), round%4 >= 2); err != nil {
			return err
		}
	}
	return nil
}

// shifts returns how far each place is from the log's own blocks. All stay in room, if the log does.
func shifts(events []formats.Event, room drive.Span, stride int64) func(place int64) int64 {
	low, high := int64(math.MaxInt64), int64(0)
	for _, e := range events {
		if e.Count > 0 {
			low, high = min(low, int64(e.Block)), max(high, int64(e.Block)+int64(e.Count))
		}
	}
	if stride == 0 || !room.Holds(drive.Between(low, high)) {
		return func(int64) int64 { return 0 }
	}
	below, above := (low-room.Block)/stride, (room.End()-high)/stride
	return func(place int64) int64 { return ((below+place)%(below+1+above) - below) * stride }
}

func damaged(err error) error { return fmt.Errorf("the log being replayed is damaged: %w", err) }
