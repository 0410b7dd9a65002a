package recorder

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/internal/host"
	"github.com/stampede/stampede/recorder/internal/target"
	"github.com/stampede/stampede/spec"
)

// Options describe a run. The zero value is the basic workload on the built-in disk behind ublk.
type Options = spec.Run

// Recorder is what a run needs of the program around it. The zero Recorder works.
type Recorder struct {
	// Inputs and Outputs are the files and folders that the caller reads and writes, the log among them.
	// A target that is or holds one is refused, and so is a Storage that holds an output.
	Inputs, Outputs []string
	// Progress is a terminal on which to show the rate and the time left, and Notices gets warnings.
	Progress, Notices io.Writer
	// Hypervisor is needed for a run that has a guest. guest.New makes it.
	Hypervisor host.Hypervisor
	// NewLinks is needed for a run that has links. It is link.New.
	NewLinks func(run spec.Run, targets []string) ([]fault.Source, error)
	// DiskDir, unless empty, is a folder in which the guest's disks are made, and left as they survived.
	DiskDir string
}

// Crasher is a Backend that can lose its cache.
type Crasher interface {
	// Crash drops all that is not durable. No request that began before it returns may take effect afterwards.
	Crash() error
	// Recover is called when no request is in flight any more.
	Recover() error
}

// Actor is a Backend that can do something to itself, such as a migration or a compaction.
type Actor interface {
	// Act is called under load, one call at a time. It may lose no write that was acknowledged.
	Act(ctx context.Context) error
}

// Snapshotter is a Backend that can take snapshots.
type Snapshotter interface {
	// Snapshot is called under load. Its result is read from many goroutines until the run ends, though not between Crash and Recover.
	Snapshot() (io.ReaderAt, error)
}

// FaultHelp is a table of the built-in disk's faults, for help text.
func FaultHelp() string { return disk.FaultHelp() }

// job is one call of Record or Replay.
type job struct {
	Recorder
	// Run has its defaults, and given is as the caller wrote it.
	spec.Run
	given spec.Run
	use   spec.Use
	// unused lists the commands, named as in Skip, that the workload has no use for.
	unused []string
}

// usualDepth is 0 unless the workload is to use all of the Workers only in spells.
func (o job) usualDepth() int {
	if o.Workload == spec.Mixed && o.given.Workers == 0 {
		return o.UsualDepth()
	}
	return 0
}

// depth is how many requests are usually in flight.
func (o job) depth() int {
	if usual := o.usualDepth(); usual > 0 {
		return usual
	}
	return o.Workers
}

// routes has one entry for each path to the volume.
func (o job) routes() []target.Route { return target.Routes(o.Via, o.Addresses()) }

// checkBackend refuses a Backend that cannot do what the run asks of it.
func (o job) checkBackend() error {
	_, canCrash := o.Backend.(Crasher)
	_, canAct := o.Backend.(Actor)
	_, canSnapshot := o.Backend.(Snapshotter)
	switch {
	case o.Backend == nil:
	case o.InGuest():
		return errors.New("a Backend lives in this process, and cannot be moved to a guest")
	case o.Crashes > 0 && !canCrash:
		return errors.New("for Crashes, a Backend must be a Crasher")
	case o.Act && !canAct:
		return errors.New("for Act, a Backend must be an Actor")
	case o.Snapshots > 0 && !canSnapshot:
		return errors.New("for Snapshots, a Backend must be a Snapshotter")
	}
	return nil
}

// checkFaultCanShow refuses a run that would pass because it never reaches the built-in disk's fault.
func (o job) checkFaultCanShow() error {
	fault, _ := disk.ParseFault(o.Fault) // The disk reports a mistyped one.
	flag, _, _ := strings.Cut(fault.Needs(), " ")
	given := map[string]bool{"": true, "--crashes": o.Crashes > 0, "--migrate": o.Act, "--snapshots": o.Snapshots > 0, "--base": o.Base != "" && o.Base != spec.BaseZeros}
	switch {
	case given[flag]:
		return nil
	case fault.Durability():
		return fmt.Errorf("the fault %s shows only after a crash: add %s", fault.Name, fault.Needs())
	}
	return fmt.Errorf("the fault %s cannot show in this run: add %s", fault.Name, fault.Needs())
}
