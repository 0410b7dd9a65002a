package sql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

func (t *tables) notify(format string, args ...any) {
	if t.options.Notices != nil {
		fmt.Fprintf(t.options.Notices, format+"\n", args...)
	}
}

var runTable = regexp.MustCompile(`^stampede_[0-9a-f]{16}_(counter|rows|registers)$`)

// nameLeftovers tells of the tables of runs that were killed. It drops none, since their run may be going on.
func (t *tables) nameLeftovers() {
	names := t.texts("SELECT table_name FROM information_schema.tables WHERE table_schema = current_schema() AND table_name LIKE 'stampede%' ORDER BY 1")
	if names = slices.DeleteFunc(names, func(name string) bool { return !runTable.MatchString(name) }); len(names) > 0 {
		t.notify("Other runs have tables here. If those runs are over, run: %s", drop(names...))
	}
}

// nameOnInterrupt tells how to drop the tables once ctx ends, since a second signal
// ends the program with no time to do so. The function that it returns ends that.
func (t *tables) nameOnInterrupt(ctx context.Context) (stop func()) {
	// A run that the program itself stops is usually over before anyone loses patience.
	const usualTime = time.Second
	statement := drop(t.names()...)
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var watching sync.WaitGroup
	watching.Go(func() {
		select {
		case <-running.Done():
		case <-ctx.Done():
			bySignal := context.Cause(ctx) != ctx.Err() //nolint:errorlint // A signal's cause may wrap the plain one.
			if bySignal || pause(running, usualTime) {
				t.notify("Stopping. If that is cut short, run: %s", statement)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// dropAll returns a warning of the tables that it has to leave behind, if any.
func (t *tables) dropAll(ctx context.Context, patience time.Duration) (warning string) {
	for i, name := range t.made {
		if err := t.persist(ctx, patience, func() error { return t.exec(drop(name)) }); err != nil {
			return fmt.Sprintf("Could not drop the run's tables: %s\nWhen the server is back, run: %s", t.clean(err.Error()), drop(t.made[i:]...))
		}
	}
	var others []string
	for address := range t.used.Range {
		if address != t.address {
			others = append(others, fmt.Sprint(address))
		}
	}
	if slices.Sort(others); len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("The run's tables were dropped on %s. It also used %s; unless that follows the former, run there: %s",
		t.address, strings.Join(others, " and "), drop(t.made...))
}
