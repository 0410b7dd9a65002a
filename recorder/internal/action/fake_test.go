package action

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/spec"
)

// world is a machine, a source of faults, a load and a log, all of which tell one story.
type world struct {
	service *Service
	runner  *Runner
	journal *journal.Journal

	mu      sync.Mutex
	story   []string
	notes   []string
	server  *job
	failure error
	// These say how the world behaves.
	onTerminate               server.State
	failed, disturbed, refuse bool
	cutsPower                 bool
}

func (w *world) with(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) tell(what string) error {
	w.with(func() { w.story = append(w.story, what) })
	return nil
}

type job struct {
	*world
	ending sync.Once
	gone   chan struct{}
	last   server.State
}

func (j *job) end(s server.State) {
	j.ending.Do(func() {
		j.last = s
		close(j.gone)
	})
}

func (j *job) Send(o server.Order) {
	switch o {
	case server.Terminate:
		j.end(j.onTerminate)
	case server.Kill:
		j.end(server.State{Exit: server.ExitError{Status: 137}})
	case server.Release:
	}
}

func (j *job) Await(_ context.Context, stage server.Stage) (server.State, error) {
	if stage == server.Started {
		return server.State{}, nil
	}
	<-j.gone
	return j.last, nil
}

// Start takes any command but "serve" for one that succeeds at once.
func (w *world) Start(line string, _ []string) (server.Job, error) {
	j := &job{world: w, gone: make(chan struct{})}
	if strings.HasPrefix(line, "serve") {
		w.with(func() { w.server = j })
	} else {
		j.end(server.State{})
	}
	return j, w.tell(strings.Fields(line)[0])
}

func (w *world) On(context.Context) error { return w.tell("on") }

func (w *world) Off() error {
	if w.server != nil {
		w.server.end(server.State{Exit: server.ExitError{Lost: true}})
	}
	return w.tell("off")
}

type source struct{ *world }

func (source) Open() error              { return nil }
func (source) Announce(*formats.Header) {}
func (source) Arm(bool) error           { return nil }
func (source) Pause() error             { return nil }
func (source) Unused() error            { return nil }
func (source) Close() error             { return nil }
func (s source) CutsPower() bool        { return s.cutsPower }

func (s source) Cut(stage fault.Stage) error {
	return s.tell([]string{"lead-up", "fence", "drop"}[stage])
}

func (s source) Report() (r fault.Report, _ error) {
	s.with(func() { r.Failed, s.failed = s.failed, false })
	return r, nil
}

func (w *world) Expect(*Action)                          {}
func (w *world) Disturbed(time.Duration) bool            { return w.disturbed }
func (w *world) Disconnect(bool) (bool, []formats.Event) { return true, nil }
func (w *world) Resume() error                           { return w.tell("resume") }

func (w *world) Connect(context.Context) error {
	if w.service.down() || w.refuse && !slices.Contains(w.story[1:], "serve") {
		return errors.New("refused")
	}
	return nil
}

func (w *world) Write(events []formats.Event) error {
	for _, e := range events {
		if e.Phase == formats.Call && e.Op == formats.Crash {
			w.notes = append(w.notes, "crash")
		} else if e.Phase == formats.Note && e.Detail.Key == formats.NoteEnded {
			w.notes = append(w.notes, strings.TrimSpace(fmt.Sprintf("%s(%s) %s", e.Detail.Code, e.Detail.Data, e.Detail.Text)))
		}
	}
	return nil
}

func (w *world) Close() error { return nil }

// begin starts a run. It must be called in a bubble.
func (w *world) begin(t *testing.T, o spec.Run, h Host) Plan {
	t.Helper()
	o.StartTimeout, h.Shell, h.Faults = time.Minute, w, []fault.Source{source{w}}
	w.service, w.journal = NewService(o, Front{Name: "the target"}, h), journal.New(w, time.Now())
	if err := errors.Join(w.service.Prepare(t.Context()), w.service.Start(t.Context(), w.Connect)); err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	w.runner = NewRunner(ctx, Config{Service: w.service, Load: w, Journal: w.journal, Paths: 1, Abort: func(err error) {
		w.with(func() { w.failure = errors.Join(w.failure, err) })
		cancel()
	}})
	return w.service.Plan()
}

// end lets all settle, ends the run, and returns what the log says of crashes and of the server's ends.
func (w *world) end(t *testing.T) string {
	t.Helper()
	time.Sleep(time.Minute)
	synctest.Wait()
	w.runner.Close()
	if err := errors.Join(w.service.Close(), w.journal.Close()); err != nil {
		t.Fatal(err)
	}
	return strings.Join(w.notes, ", ")
}
