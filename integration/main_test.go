//go:build integration

// Package integration drives the built programs and the public packages as a
// user would, against real kernels, servers and browsers. `make test` installs
// what it needs.
package integration

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// The exit codes of the programs.
const (
	exitPass = iota
	exitViolation
	exitInvalid
	exitInconclusive
)

// commandDeadline only ends a hang, so it is far above any honest run on a busy machine.
const commandDeadline = 5 * time.Minute

var (
	// repoDir is the root of the checkout.
	repoDir string
	// binDir holds static builds of both programs, and comes first in PATH.
	binDir string
)

func TestMain(m *testing.M) {
	// The test program runs itself again in the guest, which has both programs and no Go.
	if os.Getenv("STAMPEDE_TEST_GUEST") != "" {
		binDir = "/usr/bin"
		os.Exit(m.Run())
	}
	err := buildPrograms()
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err = errors.Join(err, os.RemoveAll(binDir)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func buildPrograms() (err error) {
	if repoDir, err = filepath.Abs(".."); err != nil {
		return err
	}
	if binDir, err = os.MkdirTemp("", "stampede-bin-"); err != nil {
		return err
	}
	// Some tests run the programs as another user.
	if err := os.Chmod(binDir, 0o755); err != nil {
		return err
	}
	build := exec.Command("go", "build", "-trimpath", "-o", binDir, "./cmd/...")
	build.Dir = repoDir
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("building the programs: %w\n%s", err, out)
	}
	return os.Setenv("PATH", binDir+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// writeFile makes a private file, which may be a script.
func writeFile(t *testing.T, path, content string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(content), 0o700); err != nil {
		t.Fatal(err)
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// awaitFile waits until a program has made the file.
func awaitFile(t *testing.T, path string) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		if _, err := os.Stat(path); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// command prepares a program to run in dir. It is killed when the test ends.
func command(t *testing.T, dir, program string, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandDeadline)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.WaitDelay = 5 * time.Second
	return cmd
}

// ran is a command that has ended.
type ran struct {
	Args           []string
	Stdout, Stderr string
	// Exit is -1 after a signal.
	Exit int
}

func (r ran) String() string {
	return fmt.Sprintf("$ %s\n%s%sexit %d", strings.Join(r.Args, " "), r.Stdout, r.Stderr, r.Exit)
}

// start starts cmd, and returns the function that waits for it.
func start(t *testing.T, cmd *exec.Cmd) (wait func() ran) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if cmd.Stdout == nil {
		cmd.Stdout = &stdout
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	if err := cmd.Start(); err != nil {
		t.Fatalf("starting %s: %v (`make test` installs what the tests need)", cmd, err)
	}
	return func() ran {
		t.Helper()
		if err := cmd.Wait(); cmd.ProcessState == nil {
			t.Fatalf("waiting for %s: %v", cmd, err)
		}
		return ran{cmd.Args, stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	}
}

// run runs a program in dir to its end.
func run(t *testing.T, dir, program string, args ...string) ran {
	t.Helper()
	return start(t, command(t, dir, program, args...))()
}

// stampede runs the built stampede in a folder of its own, which takes any
// file that it leaves behind. Paths in args must be absolute.
func stampede(t *testing.T, args ...string) ran {
	t.Helper()
	return run(t, t.TempDir(), "stampede", args...)
}

// want fails the test unless the command exited with exit and printed every text.
func (r ran) want(t *testing.T, exit int, texts ...string) ran {
	t.Helper()
	if r.Exit != exit {
		t.Fatalf("want exit %d:\n%s", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout+r.Stderr, text) {
			t.Fatalf("want %q in the output:\n%s", text, r)
		}
	}
	return r
}

// report is one line of --json, spelled out here so that a renamed field fails a test.
type report struct {
	Log          string   `json:"log"`
	Verdict      string   `json:"verdict"`
	Contract     string   `json:"contract"`
	Ops          uint64   `json:"ops"`
	Engine       string   `json:"engine"`
	Reasons      []string `json:"reasons"`
	Linearizable string   `json:"linearizable"`
	Findings     []struct {
		Rule    string            `json:"rule"`
		Summary string            `json:"summary"`
		Count   uint64            `json:"count"`
		Notes   []string          `json:"notes"`
		Picture string            `json:"picture"`
		Witness []json.RawMessage `json:"witness"`
	} `json:"findings"`
	Evidence []struct {
		Name  string `json:"name"`
		Count int64  `json:"count"`
	} `json:"evidence"`
}

// reports decodes the output of a command that was given --json.
func (r ran) reports(t *testing.T) []report {
	t.Helper()
	var all []report
	for line := range strings.Lines(r.Stdout) {
		var one report
		if err := json.Unmarshal([]byte(line), &one); err != nil {
			t.Fatalf("a line is not JSON: %v\n%s", err, r)
		}
		all = append(all, one)
	}
	return all
}

// report is reports for a command that checked one log.
func (r ran) report(t *testing.T) report {
	t.Helper()
	all := r.reports(t)
	if len(all) != 1 {
		t.Fatalf("want one report:\n%s", r)
	}
	return all[0]
}

// rules lists the rules that were broken, sorted.
func (r report) rules() []string {
	var rules []string
	for _, f := range r.Findings {
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

// figure returns one count of the evidence, which must be there.
func (r report) figure(t *testing.T, name string) int64 {
	t.Helper()
	for _, f := range r.Evidence {
		if f.Name == name {
			return f.Count
		}
	}
	t.Fatalf("no figure %q in %+v", name, r.Evidence)
	return 0
}
