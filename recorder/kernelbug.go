package recorder

// What the kernel of a run's guest says of itself.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/title"
	"github.com/stampede/stampede/recorder/internal/agent"
	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/recorder/internal/drive"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/oops"
	"github.com/stampede/stampede/recorder/internal/stamp"
	"github.com/stampede/stampede/recorder/internal/target"
	"github.com/stampede/stampede/recorder/internal/volume"
)

const (
	consoleEvery = 100 * time.Millisecond
	// traceWithin is how long a kernel that lives on gets to print the rest of a report.
	traceWithin = time.Second
)

func (s *subject) guests() []*agent.Guest {
	if s.machine != nil {
		return []*agent.Guest{s.machine.Guest}
	} else if x, external := s.Target.(*target.External); external {
		return x.Guests()
	}
	return nil
}

func (s *subject) kernelReport() *oops.Report {
	for _, g := range s.guests() {
		if r := g.Report(); r != nil {
			return r
		}
	}
	return nil
}

// watchKernel logs the first bug that a guest's kernel reports, after which it is no longer to be trusted.
// finish takes a last look, and adds to the error that ended the run what the consoles know about it.
func (s *subject) watchKernel(log *journal.Journal) (finish func(error) error) {
	if len(s.guests()) == 0 {
		return func(err error) error { return err }
	}
	ended, end := context.WithCancel(context.Background())
	found := make(chan *oops.Report, 1)
	go func() {
		for s.kernelReport() == nil && ended.Err() == nil {
			select {
			case <-ended.Done():
			case <-time.After(consoleEvery):
			}
		}
		if s.kernelReport() == nil {
			found <- nil
			return
		}
		time.Sleep(traceWithin)
		r := s.kernelReport()
		noteKernelBug(log, r)
		found <- r
	}()
	return func(err error) error {
		end()
		switch r := <-found; {
		case r != nil && r.Excuse != "":
			return errors.New(r.Excuse)
		case r == nil && s.machine != nil && errors.Is(err, volume.ErrLinkLost):
			return s.machine.Explain(title.With("the guest stopped", err))
		}
		return err
	}
}

func noteKernelBug(log *journal.Journal, r *oops.Report) {
	if r != nil && r.Excuse == "" {
		log.NoteEvent(formats.Event{Detail: &formats.Detail{Key: formats.NoteKernelBug, Data: r.Title, Text: strings.Join(r.Trace, "\n")}})
	}
}

// failedToStart writes a log without requests if it was the kernel's failure that kept the target from opening.
func (s *subject) failedToStart(w io.Writer, o job, err error) error {
	r := s.kernelReport()
	if r == nil {
		return err
	} else if r.Excuse != "" {
		err = fmt.Errorf("%s\n%w", r.Excuse, err)
	}
	const unit = stamp.SectorBytes
	nothing := geometry{blockBytes: unit, blocks: drive.Span{Count: 1}, info: device.Info{SizeBytes: unit, SectorBytes: unit}}
	log, logErr := journal.Create(w, newHeader(o, s, nothing), o.Masker().Message)
	if logErr != nil {
		return errors.Join(err, logErr)
	}
	noteKernelBug(log, r)
	err = s.service.NoteAbort(log, err)
	return errors.Join(fmt.Errorf("%w: %w", ErrAborted, err), log.Close())
}
