//go:build integration

package integration

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stampede/stampede/recorder/guest"
)

const (
	guestVariable    = "STAMPEDE_TEST_GUEST"
	guestTestProgram = "/usr/bin/integration.test"
)

// sharedGuest ends with this process.
var sharedGuest = sync.OnceValues(bootGuest)

func bootGuest() (*guest.Guest, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return guest.Boot(context.Background(), guest.Options{
		Init:    filepath.Join(binDir, "stampede-record"),
		Files:   []string{self + ":" + guestTestProgram},
		Kernel:  os.Getenv("STAMPEDE_TEST_KERNEL"),
		Notices: os.Stderr,
	})
}

// useOwnGuest has a test that is not parallel run in a guest that ends with it.
func useOwnGuest(t *testing.T) {
	t.Helper()
	if os.Getenv(guestVariable) != "" {
		return
	}
	shared := sharedGuest
	sharedGuest = sync.OnceValues(bootGuest)
	t.Cleanup(func() {
		if g, err := sharedGuest(); err == nil {
			_ = g.Close() // It only kills.
		}
		sharedGuest = shared
	})
}

// guestRun runs a program in the shared guest. Cancelling ctx is Ctrl-C.
func guestRun(ctx context.Context, t *testing.T, c guest.Command) ran {
	t.Helper()
	g, err := sharedGuest()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(ctx, commandDeadline)
	defer cancel()
	var stdout, stderr bytes.Buffer
	if c.Stdout == nil {
		c.Stdout = &stdout
	}
	c.Stderr = &stderr
	exit, err := g.Run(ctx, c)
	r := ran{c.Args, stdout.String(), stderr.String(), exit}
	if err != nil {
		t.Fatalf("%v\n%s", err, r)
	}
	return r
}

// ranInGuest lets a top-level test move to the guest, where it is root and has
// ublk. On the host it runs the test there, and returns true. In the guest it
// returns false, and the test goes on.
func ranInGuest(t *testing.T) bool {
	t.Helper()
	if os.Getenv(guestVariable) != "" {
		return false
	}
	guestRunTest(t, t.Name())
	return true
}

func guestRunTest(t *testing.T, name string) {
	t.Helper()
	guestRun(t.Context(), t, guest.Command{
		Args: []string{guestTestProgram, "-test.v", "-test.run=^" + name + "$", "-test.timeout=" + (commandDeadline / 2).String()},
		Env:  []string{guestVariable + "=1"},
	}).want(t, 0, "--- PASS: "+name)
}
