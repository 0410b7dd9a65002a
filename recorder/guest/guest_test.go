//go:build linux

package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/recorder/guest/internal/inside"
	"github.com/stampede/stampede/recorder/internal/agent"
)

func TestMain(m *testing.M) {
	if strings.HasPrefix(filepath.Base(os.Args[0]), "qemu-system-") {
		mockQEMU()
	}
	os.Exit(m.Run())
}

// mockQEMU is this program under QEMU's name. Its kernel's name and its
// commands say how it behaves.
func mockQEMU() {
	option := func(name string) string { return os.Args[slices.Index(os.Args, name)+1] }
	_, consolePath, _ := strings.Cut(option("-chardev"), "path=")
	console, _ := os.OpenFile(consolePath, os.O_WRONLY, 0)
	switch kernel := filepath.Base(option("-kernel")); {
	case kernel == "panics":
		fmt.Fprint(console, "\x1b[2JKernel panic\r\n")
		os.Exit(0)
	case kernel == "stumbles" && os.Mkdir(option("-kernel")+".once", 0o700) == nil:
		fmt.Fprintln(console, "Oops: int3")
		os.Exit(0)
	case kernel == "hangs", option("-accel") == "kvm":
		fmt.Fprintln(os.Stderr, "KVM internal error. Suberror: 1")
		time.Sleep(time.Hour)
	}
	// Its monitor agrees to everything, and saves nothing.
	go func() {
		_, path, _ := strings.Cut(os.Args[slices.Index(os.Args, "-mon")-1], "path=")
		if conn, err := net.Dial("unix", path); err == nil {
			_, _ = conn.Write([]byte(strings.Repeat(`{"return": {"status": "completed"}}`, 100)))
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	if !slices.Contains(os.Args, "-incoming") {
		fmt.Print("?")
	} else if state, _ := io.ReadAll(os.NewFile(3, "state")); string(state) == "whole" {
		fmt.Fprintln(console, "restored")
	} else {
		os.Exit(1)
	}
	_ = json.NewDecoder(os.Stdin).Decode(new(inside.Config))
	procedures, output := agent.Handlers{}, make(chan inside.Output, 4)
	inside.Start.Handle(procedures, func(_ context.Context, p inside.Program) (agent.None, error) {
		output <- inside.Output{Stdout: []byte("log")}
		switch p.Args[0] {
		case "oops":
			fmt.Fprintln(console, "BUG: in the driver")
			os.Exit(0)
		case "hog":
			fmt.Fprintln(console, "Out of memory")
			output <- inside.Output{Exited: true, ExitCode: exitKilled}
		}
		return agent.None{}, nil
	})
	inside.Interrupt.Handle(procedures, func(context.Context, agent.None) (agent.None, error) {
		output <- inside.Output{Stdout: []byte(", closed"), Exited: true, ExitCode: 3}
		return agent.None{}, nil
	})
	inside.Collect.Handle(procedures, func(context.Context, agent.None) (inside.Output, error) { return <-output, nil })
	_ = agent.Serve(context.Background(), os.Stdin, os.Stdout, nil, procedures)
	os.Exit(0)
}

// emptyProgram is the header of a static program for amd64.
var emptyProgram = "\x7fELF\x02\x01\x01" + strings.Repeat("\x00", 9) + "\x02\x00\x3e\x00\x01" + strings.Repeat("\x00", 43)

func mockOptions(t *testing.T, kernel, accel string) Options {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	dir := tree(t, map[string]string{kernel: "", "init": emptyProgram})
	for _, arch := range architectures {
		if err := os.Symlink(self, filepath.Join(dir, arch.qemu)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	t.Setenv("XDG_CACHE_HOME", dir)
	return Options{Init: filepath.Join(dir, "init"), Kernel: filepath.Join(dir, kernel), Accel: accel}
}

func mockBoot(t *testing.T, kernel, accel string) (*Guest, error) {
	t.Helper()
	g, err := Boot(t.Context(), mockOptions(t, kernel, accel))
	if err == nil {
		t.Cleanup(func() { _ = g.Close() })
	}
	return g, err
}

func TestAFailedBootIsExplained(t *testing.T) {
	for _, c := range []struct{ kernel, accel, want string }{
		{"panics", "tcg", "console ends with:\n  [2JKernel panic"},
		{"hangs", " KVM", "QEMU said:\n  KVM internal error"},
		{"works", "xen", "use auto, kvm or tcg"},
	} {
		if _, err := mockBoot(t, c.kernel, c.accel); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("a kernel that %s under %s: got %v, want %q", c.kernel, c.accel, err, c.want)
		}
	}
}

func TestAnEmulatedGuestThatDiesOnceIsBootedAgain(t *testing.T) {
	if _, err := mockBoot(t, "stumbles", "tcg"); err != nil {
		t.Error(err)
	}
}

func TestASavedGuestIsUsedUntilItFails(t *testing.T) {
	o := mockOptions(t, "works", "tcg")
	boot := func() (restored bool) {
		g, err := Boot(t.Context(), o)
		if err != nil {
			t.Fatal(err)
		}
		defer g.Close()
		return bytes.Contains(g.machine.Console(0), []byte("restored"))
	}
	if boot() {
		t.Error("the first guest was restored")
	}
	saved, _ := filepath.Glob(filepath.Join(filepath.Dir(o.Kernel), "stampede", savedPrefix+"*"))
	for _, c := range []struct {
		state string
		want  bool
	}{{"whole", true}, {"cut", false}} {
		if err := os.WriteFile(filepath.Join(saved[0], savedFile), []byte(c.state), 0o600); err != nil {
			t.Fatal(err)
		}
		if got := boot(); got != c.want {
			t.Errorf("a saved guest that is %s was restored: %v", c.state, got)
		}
	}
	if err := errors.Join(os.WriteFile(filepath.Join(saved[0], savedFile), []byte("whole"), 0o600), os.WriteFile(o.Kernel, []byte("rebuilt"), 0o600)); err != nil || boot() {
		t.Error("the guest of another kernel was restored", err)
	}
}

func TestMissingQEMUIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Boot(t.Context(), Options{Init: filepath.Join(tree(t, map[string]string{"init": emptyProgram}), "init")}); !errors.Is(err, errNoQEMU) {
		t.Errorf("got %v, want errNoQEMU", err)
	}
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("the disk is full") }

func TestRun(t *testing.T) {
	// The mock's KVM never works, so this also falls back wherever /dev/kvm opens.
	g, err := mockBoot(t, "works", "auto")
	if err != nil {
		t.Fatal(err)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	var out bytes.Buffer
	if code, err := g.Run(cancelled, Command{Args: []string{"record"}, Stdout: &out}); code != 3 || err != nil || out.String() != "log, closed" {
		t.Errorf("an interrupted command gave %q, exit %d and %v, want all of its output and exit 3", &out, code, err)
	}
	if _, err := g.Run(t.Context(), Command{Args: []string{"record"}, Stdout: fullDisk{}}); err == nil || !strings.Contains(err.Error(), "is full") {
		t.Errorf("a failing writer gave %v", err)
	}
	if _, err := g.Run(t.Context(), Command{Args: []string{"hog"}, Stderr: &out}); err != nil || !strings.Contains(out.String(), "Out of memory") {
		t.Errorf("a killed command gave %q and %v, want the console", &out, err)
	}
	for range 2 {
		if _, err := g.Run(t.Context(), Command{Args: []string{"oops"}}); err == nil || !strings.Contains(err.Error(), "BUG: in the driver") {
			t.Errorf("a dead guest gave %v, want the console", err)
		}
	}
}

func TestCopies(t *testing.T) {
	dir := tree(t, map[string]string{"file": "", "folder/file": ""})
	for text, want := range map[string]string{
		"./file": dir + "/file", "file:/usr/bin/": "/usr/bin/file", "folder:other": dir + "/other",
		"missing": "no such file", "file:/.": "cannot take it", "folder:folder/below": "cannot take it",
	} {
		if got, err := parseCopy(text, dir); got.Destination != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("--copy %s: got %v and %v, want %q", text, got, err, want)
		}
	}
}
