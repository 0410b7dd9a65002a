// Package hunt runs plans again and again with varied choices, and keeps a
// folder with a short list of the distinct bugs that they show.
//
// Each run, reduction and replay is a process of its own, in a scratch folder
// of its own, so that one which hangs or leaves a mount takes nothing with it.
// The folder is valid at any moment, and a hunt resumes from it.
package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/text"
	"github.com/stampede/stampede/spec/plan"
)

// Options describe a hunt.
type Options struct {
	// Program is the path of stampede.
	Program string
	Plans   []*plan.Plan
	// Sets are NAME=VALUE. A name that is given several times varies among those values, and may be any flag's.
	Sets []string
	// Flags go to every run that takes them, each as --NAME=VALUE.
	Flags []string
	Time  time.Duration
	Jobs  int
	// Seed is chosen at random if it is 0.
	Seed uint64
	// Shard counts from 1 to Shards. Both are 0 for a hunt that is not split.
	Shard, Shards int
	// Known holds the bugs that are not new. It may be nil.
	Known *Report
	// Dir is the output folder.
	Dir string
	// Progress is a terminal for the live line, or nil. Notices is told of each bug.
	Progress, Notices io.Writer
}

const (
	// giveUpAfter runs without a verdict show that a plan does not work on this machine.
	giveUpAfter = 12
	saveEvery   = 2 * time.Second
)

type hunt struct {
	Options
	folder   *folder
	scratch  *scratch
	spaces   []*space
	deadline time.Time

	mu     sync.Mutex
	report *Report
	random *rand.Rand
	// backlog has the bugs that an earlier hunt left before they were reduced.
	backlog []*Bug
	// sharing says that a job has a target that is not its own scratch.
	sharing bool
	// doing says what each job is at.
	doing []string
}

// Run hunts until the time is over or ctx ends, and returns all that the folder then holds.
func Run(ctx context.Context, o Options) (*Report, error) {
	h := &hunt{Options: o, deadline: time.Now().Add(o.Time), doing: make([]string, o.Jobs)}
	var err error
	if h.spaces, err = newSpaces(o); err != nil {
		return nil, err
	}
	if h.folder, h.report, err = openFolder(o.Dir); err != nil {
		return nil, err
	}
	defer h.folder.unlock()
	if h.scratch, err = newScratch(o.Program, h.folder.dir); err != nil {
		return nil, err
	}
	defer h.scratch.remove()
	h.begin()

	// A reduction may outlast the runs a little. One that is cut off waits for the next hunt.
	ctx, stop := context.WithDeadline(ctx, h.deadline.Add(min(max(o.Time/4, time.Minute), 10*time.Minute)))
	defer stop()
	var jobs sync.WaitGroup
	errs := make([]error, o.Jobs+1)
	for job := range o.Jobs {
		jobs.Go(func() {
			if errs[job] = h.work(ctx, job); errs[job] != nil {
				stop()
			}
		})
	}
	done := make(chan struct{})
	go func() {
		jobs.Wait()
		close(done)
	}()
	errs[o.Jobs] = h.watch(done, stop)
	return h.report, errors.Join(errs...)
}

func (h *hunt) begin() {
	h.random = rand.New(rand.NewPCG(cmp.Or(h.Seed, rand.Uint64()), uint64(h.Shard)<<32+uint64(h.report.Runs())))
	if h.Shards > 0 {
		h.report.addShard(fmt.Sprintf("%d/%d", h.Shard, h.Shards))
	}
	for _, s := range h.spaces {
		s.tried = h.report.triedOf(s.plan.Name)
		s.announce()
	}
	for _, bug := range h.report.Bugs {
		if bug.Pending {
			h.backlog = append(h.backlog, bug)
		}
	}
}

// watch keeps the folder and the live line current until the jobs are done.
func (h *hunt) watch(done <-chan struct{}, stop func()) (err error) {
	for ticks, over := time.Tick(saveEvery/4), false; ; {
		h.mu.Lock()
		h.report.Running = !over
		if over || time.Since(h.folder.saved) >= saveEvery {
			err = cmp.Or(err, h.save())
		}
		h.show(over)
		h.mu.Unlock()
		if over {
			return err
		} else if err != nil {
			stop()
		}
		select {
		case <-done:
			over = true
		case <-ticks:
		}
	}
}

// save needs the lock, as do show and notify.
func (h *hunt) save() error {
	h.report.markKnown(h.Known)
	return h.folder.save(h.report)
}

const eraseLine = "\r\x1b[K"

func (h *hunt) show(over bool) {
	const width = 76
	if h.Progress == nil {
		return
	}
	line := fmt.Sprintf("%v left, %d runs, %d bugs: %s", max(time.Until(h.deadline), 0).Round(time.Second), h.report.Runs(), len(h.report.Bugs), strings.Join(h.doing, "; "))
	if over {
		line = ""
	}
	fmt.Fprint(h.Progress, eraseLine+text.Line(line, width))
}

func (h *hunt) notify(message string) {
	h.show(true)
	fmt.Fprintln(h.Notices, text.Line(message, maxTitleBytes+100))
}

// work is one job. Its error is trouble with the folder or the machine, and never a run's.
func (h *hunt) work(ctx context.Context, job int) error {
	for ctx.Err() == nil && time.Now().Before(h.deadline) {
		s, bug, over := h.claim()
		if over {
			break
		} else if s == nil {
			time.Sleep(saveEvery / 10)
			continue
		}
		w := worker{h, job, s}
		var err error
		if bug == nil {
			bug, err = w.run(ctx)
		}
		if bug != nil && err == nil {
			err = w.triage(ctx, bug)
		}
		h.mu.Lock()
		s.jobs--
		h.sharing = h.sharing && !s.shared
		h.mu.Unlock()
		if err != nil {
			return err
		}
	}
	return nil
}

// claim picks the plan that has had the least time, or one with a bug that awaits its reduction. It picks none while all must wait.
func (h *hunt) claim() (s *space, bug *Bug, over bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	usable := slices.DeleteFunc(slices.Clone(h.spaces), func(s *space) bool { return s.tried.Verdicts() == 0 && s.runs >= giveUpAfter })
	free := slices.DeleteFunc(slices.Clone(usable), func(s *space) bool { return s.shared && h.sharing })
	if len(free) == 0 {
		return nil, nil, len(usable) == 0
	}
	s = slices.MinFunc(free, func(a, b *space) int {
		return cmp.Or(cmp.Compare(a.jobs, b.jobs), cmp.Compare(a.tried.Seconds(), b.tried.Seconds()))
	})
	if i := slices.IndexFunc(h.backlog, func(b *Bug) bool { return b.Plan == s.plan.Name }); i >= 0 {
		bug = h.backlog[i]
		h.backlog = slices.Delete(h.backlog, i, i+1)
	}
	s.jobs++
	h.sharing = h.sharing || s.shared
	return s, bug, false
}

// worker is a job, with the plan that it has claimed.
type worker struct {
	*hunt
	job   int
	space *space
}

func (w worker) at(doing string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.doing[w.job] = doing + " " + w.space.plan.Name
}

// execute runs a command for a trial, and adds its time to seconds.
func (w worker) execute(ctx context.Context, t trial, limit time.Duration, seconds *float64, args []string) (*process, error) {
	p, err := w.scratch.execute(ctx, limit, t.run, args...)
	if err == nil {
		w.mu.Lock()
		defer w.mu.Unlock()
		*seconds += p.took.Seconds()
	}
	return p, err
}

// run makes one run, and returns its bug if that is to be reduced.
func (w worker) run(ctx context.Context) (*Bug, error) {
	w.at("running")
	w.mu.Lock()
	t := w.space.choose(w.random, w.report.Bugs)
	w.mu.Unlock()
	p, err := w.execute(ctx, t, t.limit(), &w.space.tried.RunSeconds, slices.Concat(t.commandLine()[1:], []string{"-o", runLog}))
	if err != nil {
		return nil, err
	}
	defer p.remove()
	if p.stopped && p.Verdict != checker.Violation {
		return nil, nil
	}

	w.mu.Lock()
	defer w.mu.Unlock()
	w.space.count(t, p.Verdict)
	switch p.Verdict {
	case checker.Pass:
		return nil, nil
	case checker.Violation:
		return w.found(t, p)
	}
	return nil, w.undecided(t, p)
}

// Until a plan's reductions have taken freeReduceSeconds, a violation that only resembles a listed bug gets one too.
const freeReduceSeconds = 30

// found enters a violation in the folder at once, unless a bug that is there explains it. It needs the lock.
func (w worker) found(t trial, p *process) (*Bug, error) {
	bug := newBug(w.space.plan.Name, t, p.Result)
	i := slices.IndexFunc(w.report.Bugs, func(old *Bug) bool { return old.explains(bug) })
	if i < 0 && w.space.tried.ReduceSeconds > freeReduceSeconds {
		i = slices.IndexFunc(w.report.Bugs, func(old *Bug) bool { return old.resembles(bug) })
	}
	if i >= 0 {
		old := w.report.Bugs[i]
		if !old.wantsSecondLook() {
			old.Runs++
			return nil, nil
		}
		old.Looks++
	}
	var err error
	if bug.Folder, err = w.folder.keep("bug", p, t); err != nil {
		return nil, err
	}
	w.report.Bugs = append(w.report.Bugs, bug)
	return bug, w.save()
}

// undecided counts a run without a verdict, and keeps the first of each title. It needs the lock.
func (w worker) undecided(t trial, p *process) (err error) {
	const maxTitles = 100
	u := &Undecided{Title: p.title(), Plan: w.space.plan.Name, Runs: 1, Command: t.sharedLine()}
	if len(w.report.Inconclusive) >= maxTitles && w.report.findUndecided(u) == nil {
		u.Title = "runs with yet other titles"
	}
	if old := w.report.findUndecided(u); old != nil {
		old.Runs++
		return nil
	}
	if u.Folder, err = w.folder.keep(string(checker.Inconclusive), p, t); err != nil {
		return err
	}
	w.report.Inconclusive = append(w.report.Inconclusive, u)
	w.notify(fmt.Sprintf("No verdict under %s: %s", u.Plan, u.Title))
	return w.save()
}
