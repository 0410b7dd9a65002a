// Package sql records a read-then-write workload against a server that speaks
// the PostgreSQL wire protocol, as a log of the counter model. It judges nothing.
//
// Each attempt is logged before it is sent, is sent once, and ends as
// committed, certainly not committed, or unknown. In doubt it is unknown. Since
// such an attempt may commit at any later time, every run has tables of its own.
//
// No password reaches the log, an error or a notice.
package sql

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/progress"
)

// Record runs the workload and writes its log to w. When ctx ends, it stops
// early, makes its final reads and closes the log as usual.
//
// After an error of set-up, nothing has been written. A server that does not
// come back is no error: the log says so, and cannot pass.
func Record(ctx context.Context, w io.Writer, o Options) error {
	o, err := o.resolve()
	if err != nil {
		return err
	}
	server, err := newServer(o)
	if err != nil {
		return err
	}
	runID := fmt.Sprintf("%016x", rand.Uint64())
	clients := make([]*client, o.Workers)
	for i := range clients {
		clients[i] = &client{session: session{server: server}, number: uint32(i), sql: newStatements(runID, o)}
		defer clients[i].close()
	}
	if err := connectAll(ctx, clients); err != nil {
		return err
	}

	tables := &tables{client: clients[0], options: o}
	dropPatience := o.IOTimeout
	defer func() { tables.dropAll(ctx, dropPatience) }()
	header := newHeader(runID, clients[0], o)
	if err := tables.create(ctx); err != nil {
		return err
	}
	header.Started = time.Now()
	log, err := formats.NewLogWriter(w, header)
	if err != nil {
		return fmt.Errorf("cannot write the log: %w", err)
	}
	j := journal.New(log, header.Started)
	for _, c := range clients {
		c.journal = j
	}
	if reason := drive(ctx, clients, o); reason != "" {
		j.Note(reason, formats.Aborted)
		dropPatience = 0
	}
	return j.Close()
}

func newHeader(runID string, c *client, o Options) formats.Header {
	target := describeTarget(c.config)
	settings := c.facts()
	settings["isolation"] = string(o.transactionLevel())
	return formats.Header{
		Model: formats.ModelCounter, RunID: runID, Command: o.command(target),
		Workload: o.workload(), Workers: o.Workers, Target: target, Settings: settings,
	}
}

// drive runs the workers and the final reads, and says why if it could not finish them.
func drive(ctx context.Context, clients []*client, o Options) (abortReason string) {
	w, first := &workload{Options: o}, clients[0]
	running, stop := context.WithCancel(ctx)
	defer stop()
	if o.Duration > 0 {
		defer time.AfterFunc(o.Duration, stop).Stop()
	}
	go func() {
		select {
		case <-first.journal.Failed():
			stop()
		case <-running.Done():
		}
	}()

	defer progress.Show(o.Progress, o.Ops, o.Duration, w.attempts.Load)()
	workers, working := errgroup.WithContext(running)
	for _, c := range clients {
		workers.Go(func() error { return w.work(working, c) })
	}
	if err := workers.Wait(); err != nil {
		// What can still be read may hold a violation.
		_ = w.finalReads(ctx, first, 0)
		return fmt.Sprintf("a client could send no attempt for %v: %s; bring the server back sooner, or raise --reconnect-timeout",
			o.ReconnectTimeout, first.clean(err.Error()))
	}
	if err := w.finalReads(ctx, first, o.ReconnectTimeout); first.lasting(err) {
		return "the server refused the final read: " + first.clean(err.Error())
	} else if err != nil {
		return fmt.Sprintf("the final read did not succeed: %s; bring the server back sooner, or raise --reconnect-timeout", first.clean(err.Error()))
	}
	return ""
}
