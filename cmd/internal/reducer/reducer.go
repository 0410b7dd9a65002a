// Package reducer cuts a failing block log down to a few requests, actions and
// injected faults that still show the same bug on the real target.
//
// Each try replays a choice of them for many rounds, since a race seldom goes
// wrong at the first. A round that fails becomes the best run so far, as it
// really went. So the result is a true log, which the checker accuses too.
package reducer

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// Options describe a reduction.
type Options struct {
	// Open reads the failing log from its start.
	Open func() (formats.Reader, error)
	// Findings are the log's. The first to come back is reduced.
	Findings []checker.Finding
	// AnyRule lets wrong data that comes back under another rule stand for wrong data among the Findings.
	AnyRule bool
	// Replay sends a log to a fresh target, and writes the new log to w, as recorder.Replay does.
	Replay func(ctx context.Context, log formats.Reader, w io.Writer) error
	Check  checker.Options
	// Time bounds all of it.
	Time time.Duration
	// Replays is how many measure the result.
	Replays int
	// Progress is told of each better run.
	Progress func(requests, tries int)
	// List asks for Result.Listing.
	List bool
}

// Result is the shortest run that was seen to fail.
type Result struct {
	// Run has no Ops if that is the whole log.
	Run
	// Finding is the one that came back.
	Finding checker.Finding
	// It failed in Failed of Replays replays. Both are 0 if there was no time to measure that.
	Failed, Replays int
	Tries           int
	// Listing tells one failing round with the calls below the server, if faults of the storage play a part.
	Listing []string
}

// MaxReduced is the most requests that anyone would read.
const MaxReduced = 100

// Reduced reports whether the run is short, and was not just seen to pass every time.
func (r Result) Reduced() bool {
	return len(r.Ops) > 0 && len(r.Requests()) <= MaxReduced && (r.Failed > 0 || r.Replays == 0)
}

// ErrGone is the error of a reduction in which the failure did not come back.
var ErrGone = errors.New("the failure did not come back")

const (
	// The search goes on with more effort, up to maxEffort, while a run has over goal requests.
	goal      = 10
	maxEffort = 16
	// Up to fewRequests, single requests are worth trying.
	fewRequests = 32
	// A target that takes costlyStart to start, as a guest does, gets few tries and long ones.
	costlyStart = 2 * time.Second
)

type reducer struct {
	o    Options
	stop context.CancelCauseFunc
	// wanted has the findings that count as the bug. Once one has come back, it is the only one.
	wanted []checker.Finding
	// from is the ID of the run.
	from string

	effort int
	// onePlace says that the failure does not need a round's requests at several.
	onePlace bool
	// startUp is what the last try took apart from its load.
	startUp, lastTry time.Duration
	pace             pace
	tries, refusals  int

	// failures has the runs that failed, the best last.
	failures []*failure
	// whole counts the replays of the log as it is.
	whole Result
}

// Reduce reduces the part of a log that led to a finding. When ctx ends, it returns the best so far.
// With any error, the Result still counts the tries. One with a Finding can be used: the target failed to start after that.
func Reduce(ctx context.Context, o Options) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, o.Time)
	defer cancel()
	work, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	r := &reducer{o: o, stop: stop, wanted: o.Findings, effort: 1}
	originals, err := r.readOriginals()
	if err != nil {
		return Result{}, err
	}
	r.from, r.pace = cmp.Or(originals[0].Header.RunID, "unknown"), paceOf(formats.Events(originals[0].Ops), originals[0].blockBytes())
	// A few requests gain little from a deep queue.
	r.pace.perWork = time.Duration(float64(r.pace.perWork) * max(r.pace.inFlight/2, 1))

	var result Result
	if r.reproduce(work, originals) {
		deadline, _ := ctx.Deadline()
		search, endSearch := context.WithDeadline(work, deadline.Add(-r.timeToMeasure(time.Until(deadline))))
		defer endSearch()
		r.shorten(search)
		r.simplify(search)
		result = r.measure(work)
		if o.List {
			result.Listing = r.list(work, result)
		}
	} else {
		result = r.whole
	}
	result.Tries = r.tries
	if err = context.Cause(work); errors.Is(err, context.Cause(ctx)) {
		err = nil
	}
	if result.Finding.Rule == "" {
		return result, cmp.Or(err, ErrGone)
	}
	return result, err
}

func (r *reducer) readOriginals() (originals []*failure, err error) {
	for _, f := range r.wanted {
		log, err := r.o.Open()
		if err != nil {
			return nil, err
		}
		run, err := leadUp(log, f, excerpt{})
		if err = errors.Join(err, log.Close()); err != nil {
			return nil, err
		}
		originals = append(originals, newFailure(run, f))
	}
	return originals, nil
}

func (r *reducer) timeToMeasure(left time.Duration) time.Duration {
	return min(max(time.Duration(r.o.Replays)*r.lastTry, left/4), left/2)
}

func (r *reducer) costly() bool { return r.startUp >= costlyStart }

func (r *reducer) best() *failure { return r.failures[len(r.failures)-1] }

func (r *reducer) accept(f *failure) {
	r.failures, r.wanted = append(r.failures, f), []checker.Finding{f.finding}
	r.o.Progress(f.requests, r.tries)
}

// isWanted reports whether a finding is the bug that is being reduced.
func (r *reducer) isWanted(f checker.Finding) bool {
	return slices.ContainsFunc(r.wanted, func(wanted checker.Finding) bool { return sameBug(wanted, f) })
}

// sameBug goes by the title where no data is at fault, and otherwise by the rule.
func sameBug(a, b checker.Finding) bool {
	if !aboutData(a) || !aboutData(b) {
		return a.Rule == b.Rule && a.Title == b.Title
	}
	// These two differ only in what other reads saw.
	missed := []string{"lost", "stale"}
	return a.Rule == b.Rule || slices.Contains(missed, a.Rule) && slices.Contains(missed, b.Rule)
}

// aboutData is false for a death and its like, which rest on a note and not on a read.
func aboutData(f checker.Finding) bool { return f.Note == nil }

// Shows reports whether a replay's findings show the bug of a finding. Any wrong
// data will do for wrong data, since a replay stops at the first, and one bug breaks several rules.
func Shows(findings []checker.Finding, bug checker.Finding) bool {
	return slices.ContainsFunc(findings, func(f checker.Finding) bool { return sameBug(f, bug) || aboutData(f) && aboutData(bug) })
}
