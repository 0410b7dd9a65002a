// Package checkertest checks a folder of kept logs from `go test`:
//
//	func TestKeptLogs(t *testing.T) { checkertest.Dir(t, "testdata") }
//
// It needs no root, device or network. `stampede check --keep` fills the folder.
package checkertest

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/checker/internal/fixture"
)

// searchTimeout only ends a hang, so that a slow machine does not fail a test.
const searchTimeout = 5 * time.Minute

// Dir checks every log in dir and below it, each in a subtest. Both engines
// must give the verdict that is stored beside the log, and the default engine
// the same rules too. A folder with no log fails, as does a log with no verdict.
func Dir(t *testing.T, dir string) {
	t.Helper()
	logs, err := checker.FindLogs(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, log := range logs {
		t.Run(log, func(t *testing.T) {
			if err := verify(t.Context(), filepath.Join(dir, log)); err != nil {
				t.Error(err)
			}
		})
	}
}

func verify(ctx context.Context, path string) error {
	want, err := fixture.Load(path)
	if err != nil {
		return err
	}
	o := checker.Options{
		Model: want.Options.Model, Contract: want.Options.Contract, Engine: checker.Auto, Timeout: searchTimeout,
		IndependentKeys: want.Options.IndependentKeys, AllowUnstable: want.Options.AllowUnstable, AllowUnzeroed: want.Options.AllowUnzeroed,
	}
	slices.Sort(want.Rules)
	if got := checker.Check(ctx, path, o); string(got.Verdict) != want.Verdict || !slices.Equal(got.Rules(), want.Rules) {
		return mismatch(o.Engine, want, got)
	}
	if want.TooHardToSearch {
		return nil
	}
	o.Engine = checker.Porcupine
	if got := checker.Check(ctx, path, o); string(got.Verdict) != want.Verdict {
		return mismatch(o.Engine, want, got)
	}
	return nil
}

func mismatch(engine checker.Engine, want fixture.Expected, got checker.Result) error {
	var text strings.Builder
	if err := checker.WriteText(&text, got); err != nil {
		return err
	}
	return fmt.Errorf("want %s with the rules %q, but the %s engine says:\n%s", want.Verdict, want.Rules, engine, &text)
}
