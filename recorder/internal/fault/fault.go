// Package fault is the one view that a run has of all that its target stands on,
// and that can be made to fail: a folder, a guest's disks, a network link.
//
// Each is a Source. A Set holds those of a run, pauses them together, and logs
// what they injected. To add a kind, implement Source and put it in action.Host.Faults.
package fault

import (
	"context"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/faultlog"
)

// Source injects faults below a target. A Set calls one method at a time.
type Source interface {
	// Open comes before the server first starts. A Source begins paused.
	Open() error
	// Announce enters the Source in the log's header, which describes the target by then.
	Announce(h *formats.Header)
	// Arm lets calls fail. afterStart says that the server has only just started.
	Arm(afterStart bool) error
	// Pause makes every call succeed, until Arm. Delays may go on.
	Pause() error
	// CutsPower reports whether a crash is a power cut for this Source. Only then is Cut called.
	CutsPower() bool
	// Cut is called with each Stage in turn. A crash that was not planned has no LeadUp.
	Cut(Stage) error
	// Report says what has happened since the last one. It is called ten times a second, and after a failed request.
	Report() (Report, error)
	// Unused, at the end of a run, is an error if no fault can have met the target's data.
	Unused() error
	// Close comes after the server's end, also if Open failed or was never called.
	Close() error
}

// Follower is a Source whose faults a replay can choose.
type Follower interface {
	// Follow puts a script in the place of the random draw.
	Follow(faultlog.Script) error
}

// Weigher is a Source whose Unused compares what it has seen with what the volume was sent.
type Weigher interface {
	// Written is told how many blocks of data that is so far.
	Written(blocks int64)
}

// Gateway is a Source through which the recorder may reach the target. It accepts connections whether or not the server runs.
type Gateway interface {
	// ListensAt reports whether an address of the target is the Gateway's. Only then are the other methods called.
	ListensAt(target string) bool
	// Served reports whether the server's own address accepts, and fails if it cannot tell.
	Served(ctx context.Context) (bool, error)
	// ClearRemains removes what a dead server has left at that address.
	ClearRemains() error
}

// Stage is one step of a power cut.
type Stage int

// The stages, in order.
const (
	// LeadUp comes before the log has the crash. The Source may hold back or fail
	// syncs from now on, and returns once the target has had some milliseconds of that.
	LeadUp Stage = iota
	// Fence comes before the kill. Once it returns, no call succeeds.
	Fence
	// Drop comes after the kill. It takes back some of what was not durable, and serves again.
	Drop
)

// Report is what a Source has done in some time.
type Report struct {
	// Injected counts faults by kind, as the log names them.
	Injected map[string]int64
	// Failed says that the target was handed an error, on which a server may exit.
	Failed bool
	// Disconnected says that a connection to the target itself was cut.
	Disconnected bool
	// Dropped is what a power cut took.
	Dropped []Loss
	// Calls and Cuts say where, so that a replay can do the same.
	Calls []faultlog.Call
	Cuts  []faultlog.Cut
}

// Loss is what a power cut took from one file or disk.
type Loss struct {
	Name           string
	Changes, Bytes int64
	NeverSynced    bool
}
