package action

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stampede/stampede/recorder/internal/server"
	"github.com/stampede/stampede/spec"
)

func bySignal(s syscall.Signal) server.State { return server.State{Exit: server.ExitError{Signal: s}} }

func TestWhatTheEndOfAServerMeans(t *testing.T) {
	const recovered = ", crash, stop(exit status 0)"
	exits := server.State{Exit: server.ExitError{Status: 1}, Output: []string{"bad key hunter2"}}
	for name, c := range map[string]struct {
		afterError, afterCommand bool
		end                      server.State
		want                     string
		aborts                   bool
	}{
		"an abort":                  {end: bySignal(syscall.SIGABRT), want: "bug(SIGABRT)", aborts: true},
		"an exit":                   {end: exits, want: "unasked(exit status 1) bad key ***", aborts: true},
		"a kill":                    {end: bySignal(syscall.SIGKILL), want: "unasked(signal: killed)", aborts: true},
		"an abort after an error":   {afterError: true, end: bySignal(syscall.SIGABRT), want: "after-error(SIGABRT)" + recovered},
		"an exit after an error":    {afterError: true, end: exits, want: "after-error(exit status 1) bad key ***" + recovered},
		"a segfault after an error": {afterError: true, end: bySignal(syscall.SIGSEGV), want: "bug(SIGSEGV)" + recovered},
		"a kill by a command":       {afterCommand: true, end: bySignal(syscall.SIGKILL), want: "command(signal: killed), stop(exit status 0)"},
		"a segfault in a command":   {afterCommand: true, end: bySignal(syscall.SIGSEGV), want: "bug(SIGSEGV)", aborts: true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var w world
				var o spec.Run
				o.Server, o.During = "serve --key hunter2", []string{"migrate"}
				if plan := w.begin(t, o, Host{}); c.afterCommand {
					w.runner.Begin(plan.Repeated[0])
					w.runner.Wait()
				}
				w.with(func() { w.failed = c.afterError })
				w.server.end(c.end)
				if got := w.end(t); got != c.want || (w.failure != nil) != c.aborts {
					t.Errorf("got %q and %v, want %q", got, w.failure, c.want)
				}
			})
		})
	}
}

func TestOnlyAServerThatIsOfNoMoreUseIsCrashedAfterAnError(t *testing.T) {
	const crashed = "crash, crash(signal: killed), stop(exit status 0)"
	for _, c := range []struct {
		failing, refuses bool
		want             string
	}{{false, false, "stop(exit status 0)"}, {true, false, crashed}, {false, true, crashed}} {
		synctest.Test(t, func(t *testing.T) {
			var w world
			var o spec.Run
			o.Server = "serve"
			w.begin(t, o, Host{})
			w.with(func() { w.failed, w.refuse = true, c.refuses })
			w.runner.Lost(c.failing)
			if got := w.end(t); got != c.want || w.failure != nil || w.story[len(w.story)-1] != "resume" {
				t.Errorf("%+v: got %q and %v after %q", c, got, w.failure, w.story)
			}
		})
	}
}

func TestADeathOnSIGTERMIsNoCleanRestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := world{onTerminate: bySignal(syscall.SIGSEGV)}
		var o spec.Run
		o.Server, o.Restarts = "serve", 1
		restart := w.begin(t, o, Host{}).Once[0]
		w.runner.Begin(restart)
		if got := w.end(t); got != "bug(SIGSEGV)" || w.failure == nil {
			t.Error(got, w.failure)
		}
	})
}

func TestAPowerCutOfAMachine(t *testing.T) {
	for command, want := range map[string]string{
		"":      "on reset lead-up fence off drop on recover resume",
		"serve": "on reset serve lead-up fence off drop on recover serve resume",
	} {
		synctest.Test(t, func(t *testing.T) {
			w := world{cutsPower: true}
			var o spec.Run
			o.Server, o.Crashes, o.ResetCommand, o.RecoverCommand = command, 1, "reset", "recover"
			crash := w.begin(t, o, Host{Power: &w}).Once[0]
			w.runner.Begin(crash)
			if w.end(t); strings.Join(w.story, " ") != want || w.failure != nil {
				t.Error(w.story, w.failure)
			}
		})
	}
}

func TestACrashCommandMustBeSeenToDoSomething(t *testing.T) {
	for _, disturbed := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w := world{disturbed: disturbed}
			var o spec.Run
			o.Crashes, o.CrashCommand = 2, "crash"
			for _, a := range w.begin(t, o, Host{}).Once {
				w.runner.Begin(a)
			}
			if w.end(t); strings.Contains(fmt.Sprint(w.failure), "no crash was seen") == disturbed {
				t.Error(disturbed, w.failure)
			}
		})
	}
}

func TestAGuardThatCannotTellStartsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w world
		var o spec.Run
		o.Server, o.ResetCommand, o.StartTimeout = "serve", "reset", afterEffects
		s := NewService(o, Front{Served: func(ctx context.Context) (bool, error) {
			<-ctx.Done()
			return false, ctx.Err()
		}}, Host{Shell: &w})
		for _, err := range []error{s.Prepare(t.Context()), s.Start(t.Context(), w.Connect)} {
			if !errors.Is(err, context.DeadlineExceeded) || len(w.story) > 0 {
				t.Error(err, w.story)
			}
		}
	})
}
