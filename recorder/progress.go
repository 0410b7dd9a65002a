package recorder

import (
	"fmt"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/stampede/stampede/recorder/internal/journal"
)

const progressEvery = 250 * time.Millisecond

// showProgress draws a bar with the rate and the time left, until hide is called.
func showProgress(o Options, log *journal.Journal) (hide func()) {
	if o.Progress == nil {
		return func() {}
	}
	total, length := int64(-1), o.Duration+o.Idle
	if o.Ops > 0 {
		total = o.Ops
	} else if o.Duration > 0 {
		total = int64(length)
	}
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(o.Progress), progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(true), progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionClearOnFinish())
	stop, stopped := make(chan struct{}), make(chan struct{})
	// A terminal that cannot be drawn on is no reason to end a run, so the bar's errors are dropped.
	go func() {
		defer close(stopped)
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		for started := time.Now(); ; {
			select {
			case <-stop:
				_ = bar.Finish()
				return
			case <-ticker.C:
			}
			ops, elapsed := int64(log.Calls()), time.Since(started)
			bar.Describe(fmt.Sprintf("%d operations, %.0f/s", ops, float64(ops)/elapsed.Seconds()))
			done := ops
			if o.Duration > 0 {
				done = int64(elapsed)
			}
			// Outages and the final reads come on top, and a full bar would vanish.
			_ = bar.Set64(min(done, max(total-1, 0)))
		}
	}()
	return func() {
		close(stop)
		<-stopped
	}
}
