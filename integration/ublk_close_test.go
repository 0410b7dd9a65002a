//go:build integration && linux

package integration

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/stampede/stampede/ublk"
)

func TestUblkNoDeviceIsLeft(t *testing.T) {
	if !ranInGuest(t) {
		ublkWantNoDevice(t)
	}
}

func TestUblkFiftyDevicesCloseUnderLoad(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	descriptorsBefore := ublkCountDescriptors(t)
	var group errgroup.Group
	group.SetLimit(10)
	for range 50 {
		group.Go(ublkCloseUnderLoad)
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
	ublkWantNoDevice(t)
	if leaked := ublkCountDescriptors(t) - descriptorsBefore; leaked != 0 {
		t.Errorf("%d descriptors leaked", leaked)
	}
}

// ublkCloseUnderLoad closes a device twice at once, while it is open and busy.
func ublkCloseUnderLoad() error {
	const sizeBytes, callers = 64 << 10, 3
	d, err := ublkOpen(&ublkMemory{data: make([]byte, sizeBytes)}, ublk.Options{SizeBytes: sizeBytes, Depth: 16})
	if err != nil {
		return err
	}
	defer d.file.Close()
	var (
		busy  sync.WaitGroup
		group errgroup.Group
	)
	busy.Add(callers)
	for _, op := range [callers]string{"read", "write", "fua"} {
		group.Go(func() error {
			call, buffer := ublkCall{op, 4096, 4096}, ublkBuffer(4096)
			err := d.issue(call, buffer)
			busy.Done()
			if err != nil {
				return fmt.Errorf("%s before Close: %w", op, err)
			}
			// Only the device's end stops this.
			for err == nil {
				err = d.issue(call, buffer)
			}
			return nil
		})
	}
	busy.Wait()
	group.Go(d.Close)
	group.Go(d.Close)
	return group.Wait()
}

// ublkCountDescriptors leaves out the runtime's own, which it makes on first use.
func ublkCountDescriptors(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(entries)
}

func TestUblkCloseOutlastsAStuckBackend(t *testing.T) {
	if ranInGuest(t) {
		return
	}
	backend := &ublkMemory{data: make([]byte, 1<<20)}
	d := ublkServe(t, backend, ublk.Options{SizeBytes: 1 << 20})
	stuck, written := make(chan struct{}), make(chan error)
	backend.intercept(func(ublkCall) error {
		close(stuck)
		<-t.Context().Done()
		return errors.New("too late")
	})
	go func() { written <- d.issue(ublkCall{"write", 0, 4096}, ublkBuffer(4096)) }()
	<-stuck
	if err := d.Close(); err == nil || !strings.Contains(err.Error(), "had not returned") {
		t.Errorf("Close returned %v, want it to name the stuck call", err)
	}
	if err := <-written; err == nil {
		t.Error("the stuck write succeeded")
	}
}

// A process that dies with I/O on its own device has threads that wait in the
// kernel for a server that is gone. It must still end, and leave nothing that
// the next server cannot clear away.
func TestUblkProcessDiesDuringItsOwnIO(t *testing.T) {
	const deathVariable = "STAMPEDE_TEST_DEATH"
	if death := os.Getenv(deathVariable); death != "" {
		ublkDieDuringIO(t, death)
	}
	if ranInGuest(t) {
		return
	}
	die := func(death string) ran {
		cmd := command(t, "", guestTestProgram, "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), deathVariable+"="+death)
		return start(t, cmd)()
	}
	die("panic").want(t, 2, "panic: the backend has a bug", "(*ublkMemory).WriteAt")
	ublkWantNoDevice(t)

	// Package ublk promises the end of a killed process for this kernel alone.
	death := "kill-idle"
	if release, _ := os.ReadFile("/proc/sys/kernel/osrelease"); strings.HasPrefix(string(release), "6.12.") {
		death = "kill"
	}
	die(death).want(t, -1)
	if len(ublkDevices()) == 0 {
		t.Fatal("the killed process left no device for the next server to remove")
	}
	ublkServe(t, &ublkMemory{data: make([]byte, 4096)}, ublk.Options{SizeBytes: 4096})
}

func ublkDieDuringIO(t *testing.T, death string) {
	backend := &ublkMemory{data: make([]byte, 1<<20)}
	d := ublkServe(t, backend, ublk.Options{SizeBytes: 1 << 20})
	die := func(ublkCall) error {
		if death == "panic" {
			panic("the backend has a bug")
		}
		_ = unix.Kill(os.Getpid(), unix.SIGKILL)
		select {}
	}
	if death == "kill-idle" {
		_ = die(ublkCall{})
	}
	backend.intercept(die)
	_ = d.issue(ublkCall{"write", 0, 4096}, ublkBuffer(4096))
	select {}
}
