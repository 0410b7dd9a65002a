// Package sql records a read-then-write workload against a server that speaks
// the PostgreSQL wire protocol, as a log of the counter model with registers. It judges nothing.
//
// Each attempt is logged before it is sent, is sent once, and ends as
// committed, certainly not committed, or unknown. In doubt it is unknown. Since
// such an attempt may commit at any later time, every run has tables of its own.
//
// No password reaches the log, an error or a notice.
package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/spec"
)

// Record runs the workload and writes its log to w. When ctx ends, it stops
// early, makes its final reads and closes the log, which can pass only if the cause is recorder.ErrWindUp.
//
// After an error of set-up, nothing has been written. A server that goes away by
// itself and does not come back is no error: the log says so, and cannot pass.
// The error of an action that fails, or of a Server that ends, wraps recorder.ErrAborted.
func Record(ctx context.Context, w io.Writer, o Options) error {
	return RecordWith(ctx, w, o, recorder.Recorder{})
}

// RecordWith is Record, with what the program around it lends.
func RecordWith(ctx context.Context, w io.Writer, given Options, lent recorder.Recorder) error {
	o, err := resolve(given, lent)
	if err != nil {
		return err
	}
	server, err := newServer(o)
	if err != nil {
		return err
	}
	r := &run{options: o, given: given, server: server, id: fmt.Sprintf("%016x", rand.Uint64())}
	r.service = action.NewService(o.Run, server.front(), action.Host{Outputs: o.Outputs, Links: lent.NewLinks, Targets: server.addresses()})
	for i := range o.Workers {
		r.clients = append(r.clients, &client{session: session{server: server}, number: uint32(i)})
	}
	if err = r.connect(ctx); err == nil {
		err = r.record(ctx, w)
	}
	// A server that is told to stop waits for its clients.
	for _, c := range r.clients {
		c.close()
	}
	err = errors.Join(err, r.service.Close())
	// The log is to say how the server ended.
	if r.log != nil {
		err = errors.Join(err, r.log.Close())
	}
	return err
}

// run is one call of Record. Its first client also does the set-up and the final reads.
type run struct {
	options
	given   spec.Run
	id      string
	server  *server
	service *action.Service
	clients []*client
	log     *journal.Journal
}

func (r *run) connect(ctx context.Context) error {
	first := r.clients[0]
	if err := r.service.Prepare(ctx); err != nil {
		return err
	}
	if r.Server != "" {
		if err := r.service.Start(ctx, first.connect); r.server.front().Fatal(err) {
			return r.server.explainConnect(err)
		} else if err != nil {
			return errors.New(r.server.password.Mask(err.Error()))
		}
	}
	err := connectFirst(ctx, first)
	if err == nil {
		err = first.recognize(ctx)
	}
	if err != nil {
		return r.server.explainConnect(err)
	}
	if err := r.adapt(ctx); err != nil {
		return err
	}
	return connectAll(ctx, r.clients)
}

// adapt fits the run and its statements to the server that the first client has reached.
func (r *run) adapt(ctx context.Context) (err error) {
	if r.options, err = r.server.dialect.adapt(r.options, r.given.Actions); err != nil {
		return err
	}
	if r.Autocommit {
		if err := r.clients[0].relyOnLevel(ctx, r.Isolation); err != nil {
			return r.server.explainConnect(err)
		}
	}
	sql := newStatements(r.id, r.options)
	sql.staleReads = r.server.dialect.staleReads && r.server.level != StrictSerializable
	for _, c := range r.clients {
		c.sql = sql
	}
	return nil
}

func (r *run) record(ctx context.Context, w io.Writer) error {
	tables := &tables{client: r.clients[0], options: r.options}
	tables.nameLeftovers()
	stopWatching, dropPatience := tables.nameOnInterrupt(ctx), r.IOTimeout
	defer func() {
		warning := tables.dropAll(ctx, dropPatience)
		if stopWatching(); warning != "" {
			tables.notify("%s", warning)
		}
	}()
	plan := r.service.Plan()
	header := r.header(plan)
	if err := tables.create(ctx); err != nil {
		return err
	}
	if r.hasFaults() {
		tables.makeDurable(ctx)
	}
	if err := r.service.Sync(); err != nil {
		return err
	}
	header.Started = time.Now()
	j, err := journal.Create(w, header, r.Masker().Message)
	if err != nil {
		return err
	}
	for _, c := range r.clients {
		c.journal = j
	}
	if words := r.server.dialect.describe(r.clients[0].sql.staleReads); words != "" {
		j.Note(words, 0)
	}
	r.log = j
	reason, err := r.drive(ctx, plan, j)
	switch {
	case err != nil:
		dropPatience = 0
		explained := r.service.NoteAbort(j, err)
		return fmt.Errorf("%w: %s", recorder.ErrAborted, r.server.password.Mask(explained.Error()))
	case reason != "":
		dropPatience = 0
		_ = r.service.NoteAbort(j, errors.New(reason)) // The log says so, and that is no error.
	}
	return nil
}

func (r *run) header(plan action.Plan) formats.Header {
	target := describeTarget(r.server.config)
	h := formats.Header{
		Model: formats.ModelCounter, RunID: r.id, Workload: r.workload(), Target: target,
		Settings: formats.Settings{Isolation: string(r.transactionLevel()), NotCommitted: len(r.NotCommitted) > 0, Facts: r.clients[0].facts()},
	}
	if r.Autocommit {
		h.Settings.Isolation = string(cmp.Or(r.server.level, "unknown"))
	}
	if level := Isolation(h.Settings.Isolation); serializes(level) && level != Serializable {
		// The rules ask no more of it than of serializable: the recorder sees to it that no read may be stale.
		h.Settings.Isolation, h.Settings.Facts["transaction_isolation"] = string(Serializable), string(level)
	}
	if r.usesRegisters() {
		h.Require(formats.FeatureRegisters)
	}
	// The DSN that was typed may hold a password in any form.
	r.given.DSN = target
	r.Describe(&h, r.given, spec.RecordSQL)
	plan.Announce(&h)
	r.service.Announce(&h)
	return h
}
