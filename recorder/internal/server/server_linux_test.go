package server

import (
	"context"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const patience = 30 * time.Second

func start(t *testing.T, command string) *Process {
	t.Helper()
	p, err := Start(Local{}, command)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Kill() })
	return p
}

func terminate(p *Process, timeout time.Duration) bool {
	p.Signal()
	return p.AwaitEnd(timeout)
}

func output(ctx context.Context, line string, env ...string) (string, error) {
	p, err := Start(Local{}, line, env...)
	if err != nil {
		return "", err
	}
	return p.Wait(ctx)
}

// awaitLine waits for a command to write a line to a file.
func awaitLine(t *testing.T, path string) string {
	t.Helper()
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if text, _ := os.ReadFile(path); strings.HasSuffix(string(text), "\n") {
			return strings.TrimSpace(string(text))
		}
	}
	t.Fatalf("%s was not written", path)
	return ""
}

func exists(pid string) bool {
	_, err := os.Stat("/proc/" + pid)
	return err == nil
}

const daemon = `(setsid sh -c 'echo $$ >pid; exec sleep 600' >/dev/null 2>&1 &)`

func TestADaemonIsHeld(t *testing.T) {
	for name, end := range map[string]func(*Process) bool{
		"kill":      (*Process).Kill,
		"terminate": func(p *Process) bool { return terminate(p, patience) },
		"crash command": func(p *Process) bool {
			_, err := output(t.Context(), `kill $(cat pid); while kill -0 $(cat pid); do sleep 0.01; done`)
			return err == nil && p.AwaitEnd(patience)
		},
		"recorder's end": func(p *Process) bool {
			p.job.(*localJob).supervisor.Hangup()
			return p.AwaitEnd(patience)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			bystander := start(t, "sleep 600")
			p := start(t, daemon)
			pid := awaitLine(t, "pid")
			if <-p.job.(*localJob).exited; !p.Alive() {
				t.Error("the daemon does not count")
			}
			if !end(p) || exists(pid) || !bystander.Alive() {
				t.Errorf("alive %v, daemon %v, bystander %v", p.Alive(), exists(pid), bystander.Alive())
			}
		})
	}
}

func TestTerminateLetsAServerStopItsOwnChildren(t *testing.T) {
	const server = `setsid sh -c 'trap "echo TERM >got; exit" TERM; trap "echo USR1 >got; exit" USR1; echo >ready; while :; do sleep 0.02; done' &
trap "sleep 0.1; kill -USR1 $!; wait; exit" TERM; echo >trapped; wait`
	for _, wrapper := range []string{"exec sh server", "sh server; true"} {
		t.Run(wrapper, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.WriteFile("server", []byte(server), 0o600); err != nil {
				t.Fatal(err)
			}
			p := start(t, wrapper)
			awaitLine(t, "ready")
			awaitLine(t, "trapped")
			if !terminate(p, patience) || awaitLine(t, "got") != "USR1" {
				t.Errorf("alive %v, the child got %s", p.Alive(), awaitLine(t, "got"))
			}
		})
	}
}

// The wrapper stops a child of its own group and a daemon, and outlasts any short grace.
func TestTerminateLeavesTheOrderToTheWrapper(t *testing.T) {
	t.Chdir(t.TempDir())
	p := start(t, daemon+`; sleep 600 & child=$!
trap 'sleep 1.2; if kill $child && kill $(cat pid); then echo both >alive; fi; exit' TERM; echo >trapped; wait`)
	awaitLine(t, "pid")
	awaitLine(t, "trapped")
	if !terminate(p, patience) {
		t.Fatal("the wrapper did not end")
	}
	if _, err := os.Stat("alive"); err != nil {
		t.Error("a process was stopped before the wrapper came to it:", p.State().Output)
	}
}

func TestDeathsOfRealProcesses(t *testing.T) {
	const dies = `sh -c 'ulimit -c 0; kill -SEGV $$'`
	for command, want := range map[string]string{
		"exec " + dies:                           "SIGSEGV",
		dies + " 2>/dev/null || exit":            "SIGSEGV",
		dies + "; true":                          "SIGSEGV",
		`exec bash -c '"$@"; true' bash ` + dies: "SIGSEGV",
		`exec sh -c 'ulimit -c 0; while test -e /proc/$1; do sleep 0.01; done; kill -ILL $$' sh $$ &`: "SIGILL",
		"kill -TERM $$":                    "",
		"echo Aborted by the user; exit 1": "",
	} {
		p := start(t, "ulimit -c 0; "+command)
		p.AwaitEnd(patience)
		if death, _ := p.State().Death(); death.Title != want {
			t.Errorf("%s: got %q, want %q: %+v", command, death.Title, want, p.State())
		}
	}
}

func TestTerminateDoesNotKill(t *testing.T) {
	t.Chdir(t.TempDir())
	p := start(t, "trap '' TERM; echo >ready; sleep 600")
	awaitLine(t, "ready")
	if terminate(p, 50*time.Millisecond) || !p.Alive() {
		t.Error("the server ended")
	}
}

func TestOutput(t *testing.T) {
	for command, want := range map[string]string{
		`printf 'a\r\n %s \r\n\r\n' "$WORD"; echo noise >&2`: "a \xffword",
		`seq 100000; printf end`:                             "end",
		`true`:                                               "",
	} {
		if got, err := output(t.Context(), command, "WORD=a \xffword"); got != want || err != nil {
			t.Errorf("%s: %q, %v", command, got, err)
		}
	}
	if _, err := output(t.Context(), "echo out; echo err >&2; exit 7"); err == nil ||
		!strings.Contains(err.Error(), "exit status 7") || !strings.Contains(err.Error(), "    out") || !strings.Contains(err.Error(), "    err") {
		t.Error(err)
	}
}

func TestOutputLeavesTheBackgroundAlone(t *testing.T) {
	pid, err := output(t.Context(), "sleep 600 & echo $!")
	if err != nil || !exists(pid) {
		t.Fatal(pid, err)
	}
	n, _ := strconv.Atoi(pid)
	if err := syscall.Kill(n, syscall.SIGKILL); err != nil {
		t.Error(err)
	}
}

func TestOutputKillsWhenCancelled(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan error)
	go func() {
		_, err := output(ctx, daemon+"; sleep 600")
		result <- err
	}()
	pid := awaitLine(t, "pid")
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) || exists(pid) {
		t.Error(err, exists(pid))
	}
}

func TestCommandKeepsArgumentsWhole(t *testing.T) {
	cmd := Command("printf '[%s]' a\n", "b c", "$HOME'")
	if got, err := cmd.Output(); string(got) != "[a][b c][$HOME']" || err != nil {
		t.Errorf("%s, %v", got, err)
	}
}
