package drive

import (
	"errors"
	"fmt"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/device"
)

// strike is a Crash whose outcome is not logged yet.
type strike struct {
	id     uint64
	fenced bool
	err    error
}

// Strike crashes the target, on the caller's goroutine so that nothing delays
// it. Other workers go on until it has taken effect, since a user's command
// may be slow and must still find requests in flight.
func (e *Engine) Strike() {
	if e.halted.Load() || !e.crashing.CompareAndSwap(false, true) {
		return
	}
	s := strike{id: e.callControl(formats.Crash)}
	s.fenced, s.err = e.config.Target.Crash()
	e.halted.Store(true)
	e.struck <- s
}

// callControl logs the call of a Crash or Recover, by a client of their own.
func (e *Engine) callControl(op formats.Op) uint64 {
	return e.config.Journal.Call(formats.Event{Op: op, Client: uint32(len(e.clients))})
}

// outage completes a crash, and recovers from it.
func (e *Engine) outage(s strike, done <-chan struct{}) error {
	log := e.config.Journal
	_ = e.device.Close() // a crashed device may well object
	// A kernel that holds on to requests may send them again to the next server.
	quiet := waitFor(done, grace)
	cutOff := e.takeOpenRequests()
	outcome := formats.Event{ID: s.id, Phase: formats.OK}
	if s.err != nil {
		outcome.Phase, outcome.Detail = formats.Unknown, detailOf(s.err)
	} else if s.fenced && quiet {
		outcome.Flags = formats.Fenced
	}
	log.Outcome(outcome)
	for _, r := range cutOff {
		log.Outcome(formats.Event{ID: r.id, Phase: formats.Unknown, Detail: detailOf(r.err)})
	}
	if s.err != nil {
		return fmt.Errorf("the crash failed: %w", s.err)
	}

	id := e.callControl(formats.Recover)
	if err := e.reopen(done); err != nil {
		log.Outcome(formats.Event{ID: id, Phase: formats.Unknown, Detail: detailOf(err)})
		return fmt.Errorf("the target did not come back after a crash: %w", err)
	}
	log.Outcome(formats.Event{ID: id, Phase: formats.OK})
	e.crashing.Store(false)
	e.halted.Store(false)
	return nil
}

// takeOpenRequests relieves the clients of logging the outcomes that are still due.
func (e *Engine) takeOpenRequests() []request {
	var open []request
	for _, c := range e.clients {
		c.mu.Lock()
		if r := c.request; r.open {
			if r.err == nil {
				r.err = device.ErrNoReply
			}
			open, c.request.open = append(open, r), false
		}
		c.mu.Unlock()
	}
	return open
}

func (e *Engine) reopen(done <-chan struct{}) error {
	next, err := e.config.Target.Open(e.ctx)
	if err != nil {
		return err
	}
	e.device = next
	if now := next.Info(); now.SizeBytes != e.info.SizeBytes || now.SectorBytes != e.info.SectorBytes || now.WriteCache != e.info.WriteCache {
		return fmt.Errorf("it seems to be another device: %+v, where it was %+v", now, e.info)
	}
	if !waitFor(done, e.config.IOTimeout) {
		return errors.New("requests from before the crash still hang")
	}
	return nil
}
