// Package link is a proxy that fails as a network does, between a target and
// what it depends on, or between the recorder and the target.
//
// It delays, cuts and stalls any stream, and delivers late what a client has
// abandoned. Before an HTTP server it also answers with errors, and ends bodies
// early. It never changes a byte of data, and never says success for what did
// not happen. Nothing that it carries is logged.
package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/spec"
)

// upstreamTimeout bounds a dial, and a delivery for which no client waits.
const upstreamTimeout = 10 * time.Second

// New returns the links of a run, which listen nowhere yet. It is for recorder.Recorder.NewLinks.
// targets are the addresses that the recorder connects to, as URIs or in the form of a LISTEN.
func New(run spec.Run, targets []string) (sources []fault.Source, err error) {
	anyHTTP := false
	for i, text := range run.Links {
		l := &link{text: text, injector: newInjector(run, i+1), held: map[*heldRequest]bool{}}
		if l.listen, l.upstream, err = parse(text); err != nil {
			return nil, err
		}
		l.fronts = slices.ContainsFunc(targets, l.listen.leadsTo)
		if l.fronts && l.upstream.http {
			return nil, fmt.Errorf("--link %s stands before the target, which does not speak HTTP: leave out http://", text)
		}
		anyHTTP, sources = anyHTTP || l.upstream.http, append(sources, l)
	}
	if slices.Equal(run.LinkFaults, []string{kindErrors}) && !anyHTTP {
		return nil, errors.New("the link fault errors needs an upstream that begins with http://")
	}
	return sources, nil
}

// link is one proxy, as a fault.Gateway, which describes its methods.
type link struct {
	*injector
	text             string
	listen, upstream endpoint
	// fronts says that the link's client is the recorder.
	fronts bool

	// alive ends at Close, and with it all that is running.
	alive   context.Context
	end     context.CancelFunc
	running sync.WaitGroup

	heldMu sync.Mutex
	held   map[*heldRequest]bool
}

func (l *link) Open() error {
	listener, err := l.listen.listen()
	if err != nil {
		return fmt.Errorf("--link %s cannot listen: %w", l.text, err)
	}
	l.alive, l.end = context.WithCancel(context.Background())
	if l.upstream.http {
		l.serveHTTP(listener)
	} else {
		l.serveStreams(listener)
	}
	return nil
}

// atClose has Close call stop, and wait for it.
func (l *link) atClose(stop func() error) {
	l.running.Go(func() {
		<-l.alive.Done()
		_ = stop() // What is in flight is of no interest any more.
	})
}

func (l *link) Announce(h *formats.Header) {
	h.Settings.Links, h.Settings.LinkFaults = append(h.Settings.Links, l.text), l.kinds
	h.Require(formats.FeatureActions)
	if !l.fronts && !slices.Equal(l.kinds, []string{kindDelay}) {
		h.Require(formats.FeatureStorage)
	}
}

func (l *link) Arm(bool) error {
	l.arm()
	return nil
}

// Pause delivers what is held, since a request of a server that has been killed must not arrive after its successor's.
func (l *link) Pause() error {
	l.pause()
	if !l.fronts {
		l.deliverHeld()
	}
	return nil
}

func (l *link) CutsPower() bool { return false }

func (l *link) Cut(fault.Stage) error { return nil }

func (l *link) Report() (fault.Report, error) {
	report := l.takeReport()
	// The target is not to know that its client was cut off, so that excuses no death.
	if l.fronts {
		report.Disconnected, report.Failed = report.Failed, false
	}
	return report, nil
}

func (l *link) Unused() error {
	if l.carried() {
		return nil
	}
	return fmt.Errorf("a link carried nothing under load, so its faults tested nothing: point its client at %s, the first half of --link %s", l.listen, l.text)
}

func (l *link) Close() error {
	if l.end != nil {
		l.pause()
		l.end()
		l.running.Wait()
	}
	return nil
}

func (l *link) ListensAt(target string) bool { return l.listen.leadsTo(target) }

func (l *link) Served(ctx context.Context) (bool, error) { return l.upstream.accepts(ctx) }

func (l *link) ClearRemains() error { return l.upstream.clearRemains() }

// reset closes a connection as a network does that has lost it.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // One that fails is closed already.
	}
	_ = conn.Close()
}

// wait sleeps until the time is over or one of two contexts ends.
func wait(d time.Duration, a, b context.Context) { //nolint:revive // Neither is the context of the call.
	select {
	case <-time.After(d):
	case <-a.Done():
	case <-b.Done():
	}
}
