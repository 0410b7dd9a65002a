package agent

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/stampede/stampede/recorder/internal/server"
)

// The calls of a server.Shell and its jobs. Lines travel as bytes, which JSON does not force into UTF-8.
const (
	startJob Procedure[jobStart, jobNumber]   = "job.start"
	orderJob Procedure[jobOrder, None]        = "job.order"
	awaitJob Procedure[jobWait, server.State] = "job.await"
)

type (
	jobNumber uint64
	jobStart  struct {
		Line []byte
		Env  []string
	}
	jobOrder struct {
		Job   jobNumber
		Order server.Order
	}
	jobWait struct {
		Job   jobNumber
		Stage server.Stage
	}
)

// HandleJobs lets the recorder start commands on this machine.
func HandleJobs(h Handlers, shell server.Shell) {
	var (
		jobs sync.Map
		last atomic.Uint64
	)
	job := func(n jobNumber) server.Job {
		j, _ := jobs.Load(n)
		return j.(server.Job)
	}
	startJob.Handle(h, func(_ context.Context, s jobStart) (jobNumber, error) {
		j, err := shell.Start(string(s.Line), s.Env)
		n := jobNumber(last.Add(1))
		jobs.Store(n, j)
		return n, err
	})
	orderJob.Handle(h, func(_ context.Context, o jobOrder) (None, error) {
		job(o.Job).Send(o.Order)
		return None{}, nil
	})
	awaitJob.Handle(h, func(ctx context.Context, w jobWait) (server.State, error) { return job(w.Job).Await(ctx, w.Stage) })
}

// Start starts a shell line in the guest.
func (g *Guest) Start(line string, env []string) (server.Job, error) {
	link, err := g.Link()
	if err != nil {
		return nil, err
	}
	number, err := startJob.Call(context.Background(), link, jobStart{[]byte(line), append(slices.Clip(env), g.bootVariable())})
	if err != nil {
		return nil, err
	}
	return guestJob{link, number}, nil
}

// guestJob ends with the boot in which it began.
type guestJob struct {
	link   *Link
	number jobNumber
}

func (j guestJob) Send(o server.Order) {
	_, _ = orderJob.Call(context.Background(), j.link, jobOrder{j.number, o}) // Await sees a lost guest.
}

func (j guestJob) Await(ctx context.Context, stage server.Stage) (server.State, error) {
	return awaitJob.Call(ctx, j.link, jobWait{j.number, stage})
}
