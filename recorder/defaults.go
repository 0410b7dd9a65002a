package recorder

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/target"
)

const (
	targetUblk = "ublk"
	targetMem  = "mem"

	basic  = "basic"
	mixed  = "mixed"
	replay = "replay"

	basicBlockBytes = 4096
	basicBlocks     = 64
	// mixedSizeBytes is the built-in disk's default under mixed. It is sparse.
	mixedSizeBytes = 256 << 30
	// deepQueue is the most that mixed has in flight by default, in short spells.
	deepQueue = 256

	baseZeros        = "zeros"
	defaultSnapshots = 5
)

// external reports whether the target lives outside this process.
func (o Options) external() bool { return o.Target != targetUblk && o.Target != targetMem }

func (o Options) builtIn() bool { return !o.external() && o.Backend == nil }

// depth is how many requests are usually in flight.
func (o Options) depth() int { return cmp.Or(o.usualDepth, o.Workers) }

// acts reports whether anything is to happen to the volume.
func (o Options) acts() bool {
	return o.Crashes > 0 || o.Restarts > 0 || o.Snapshots > 0 || o.Act || len(o.During) > 0
}

// routes has one entry for each path to the volume.
func (o Options) routes() []target.Route {
	return target.Routes(o.Via, slices.Concat([]string{o.Target}, o.Also))
}

// service is what concerns the user's server and commands.
func (o Options) service() action.Options {
	s := action.Options{
		Server: o.Server, CrashCommand: o.CrashCommand, RecoverCommand: o.RecoverCommand, AllowServed: o.AllowServed,
		Restarts: o.Restarts, During: o.During, Storage: o.Storage, StorageFaults: o.StorageFaults,
		Outputs: o.Outputs, Seed: o.Seed, Timeout: o.StartTimeout,
	}
	if o.external() {
		s.Crashes = o.Crashes
	}
	if o.LogPath != "" {
		s.Outputs = append(slices.Clip(s.Outputs), o.LogPath)
	}
	return s
}

// withTargetDefaults fills in what does not depend on the workload.
func (o Options) withTargetDefaults() Options {
	switch name := strings.ToLower(o.Target); {
	case name == targetUblk || name == targetMem:
		o.Target = name
	case name == "" && o.Backend != nil:
		o.Target = targetMem
	case name == "":
		o.Target = targetUblk
	}
	o.Contract = formats.Contract(strings.ToLower(string(o.Contract)))
	o.Connections = cmp.Or(o.Connections, 4)
	o.IOTimeout = cmp.Or(o.IOTimeout, 30*time.Second)
	startTimeout := 30 * time.Second
	if slices.ContainsFunc(o.routes(), target.Route.NeedsGuest) {
		// The first guest may have to download its kernel.
		startTimeout = 5 * time.Minute
	}
	o.patient, o.StartTimeout = o.StartTimeout != 0, cmp.Or(o.StartTimeout, startTimeout)
	o.SnapshotHolds = formats.Holds(strings.ToLower(string(o.SnapshotHolds)))
	o.Skip = slices.Clone(o.Skip)
	for i, name := range o.Skip {
		o.Skip[i] = strings.ToLower(strings.TrimSpace(name))
	}
	if strings.EqualFold(o.Base, baseZeros) {
		o.Base = baseZeros
	}
	// Seeds are short enough to copy by eye, and for any reader of JSON.
	o.Seed = cmp.Or(o.Seed, 1+rand.Uint64N(1e9))
	return o
}

func (o Options) withWorkloadDefaults() (Options, error) {
	o.Workload = strings.ToLower(o.Workload)
	if o.SnapshotCommand != "" {
		o.Snapshots = cmp.Or(o.Snapshots, defaultSnapshots)
	}
	if o.Workload == "" && o.builtIn() && !o.acts() && o.Base == "" {
		o.Workload = basic
	}
	unbounded := o.Ops == 0 && o.Duration == 0
	switch o.Workload = cmp.Or(o.Workload, mixed); o.Workload {
	case basic:
		o.Workers, o.unused = cmp.Or(o.Workers, max(4, len(o.routes()))), []string{skipExtents}
		if unbounded {
			o.Ops = 200
		}
	case mixed:
		if o.Workers == 0 {
			o.usualDepth = max(16, 2*len(o.routes()))
			o.Workers = max(deepQueue, o.usualDepth)
		}
		if unbounded {
			o.Duration = 10 * time.Second
		}
	default:
		return o, fmt.Errorf("there is no workload %q: use basic or mixed", o.Workload)
	}
	return o, o.checkFaultCanShow()
}
