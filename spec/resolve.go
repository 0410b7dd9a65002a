package spec

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/secret"
)

const (
	// deepQueue is the most that Mixed has in flight by default, in short spells.
	deepQueue        = 256
	defaultSnapshots = 5
)

// Normalized passes each field through its flag, so that a Run made in Go is spelled and bounded as one that was typed.
func (r Run) Normalized(use Use) (Run, error) {
	for _, f := range r.flags(use | Unprivileged) {
		texts := f.value.get()
		f.value.clear()
		for _, text := range texts {
			if err := f.value.set(text); err != nil {
				return r, fmt.Errorf("--%s: %w", f.name, err)
			}
		}
	}
	if !r.External() {
		r.Target = strings.ToLower(r.Target)
	}
	if strings.EqualFold(r.Base, BaseZeros) {
		r.Base = BaseZeros
	}
	return r, nil
}

// Resolve fills in the defaults, and refuses a run that makes no sense, before anything is touched.
func (r Run) Resolve(use Use) (Run, error) {
	r, err := r.Normalized(use)
	if err != nil {
		return r, err
	}
	// Seeds are short enough to copy by eye, and for any reader of JSON.
	r.Seed = cmp.Or(r.Seed, 1+rand.Uint64N(1e9))
	if r.InGuest() || slices.ContainsFunc(r.Addresses(), NeedsInitiator) {
		// The first guest may have to download its kernel.
		r.StartTimeout = cmp.Or(r.StartTimeout, 5*time.Minute)
	}
	r.StartTimeout = cmp.Or(r.StartTimeout, 30*time.Second)
	if use == RecordSQL {
		r.defaultSQL()
		return r, firstBroken(r.serverRules(true))
	}
	r.defaultTarget()
	switch use {
	case Serve:
		return r, nil
	case Record:
		r.defaultWorkload()
	}
	return r, firstBroken(slices.Concat(r.targetRules(), r.guestRules(), r.serverRules(r.External()), []rule{
		{r.External() && !r.Overwrite, fmt.Sprintf("a run destroys the data on %s; if that is what you want, add --overwrite", secret.Address(r.Target))},
	}))
}

func (r *Run) defaultSQL() {
	if r.Ops == 0 {
		r.Duration = cmp.Or(r.Duration, 10*time.Second)
	}
	r.Workers = cmp.Or(r.Workers, 8)
	r.IOTimeout = cmp.Or(r.IOTimeout, 10*time.Second)
	r.ReconnectTimeout = cmp.Or(r.ReconnectTimeout, time.Minute)
}

func (r *Run) defaultTarget() {
	if r.Backend != nil {
		r.Target = cmp.Or(r.Target, TargetMem)
	}
	r.Target = cmp.Or(r.Target, TargetUblk)
	if r.BuiltIn() {
		r.Contract = cmp.Or(r.Contract, formats.Linearizable)
	}
	r.Contract = cmp.Or(r.Contract, formats.Relaxed)
	r.Connections = cmp.Or(r.Connections, 4)
	r.IOTimeout = cmp.Or(r.IOTimeout, 30*time.Second)
}

func (r *Run) defaultWorkload() {
	if r.SnapshotCommand != "" {
		r.Snapshots = cmp.Or(r.Snapshots, defaultSnapshots)
	}
	if r.BuiltIn() && !r.Acts() && r.Base == "" {
		r.Workload = cmp.Or(r.Workload, Basic)
	}
	unbounded := r.Ops == 0 && r.Duration == 0
	r.Workload = cmp.Or(r.Workload, Mixed)
	if r.Workload == Basic {
		r.Workers = cmp.Or(r.Workers, max(4, r.PathCount()))
		if unbounded {
			r.Ops = 200
		}
		return
	}
	r.Workers = cmp.Or(r.Workers, max(deepQueue, r.UsualDepth()))
	if unbounded {
		r.Duration = 10 * time.Second
	}
}

// UsualDepth is how many requests Mixed has in flight outside its spells, where Workers was left to its default.
func (r Run) UsualDepth() int { return max(16, 2*r.PathCount()) }

type rule struct {
	broken  bool
	message string
}

func firstBroken(rules []rule) error {
	for _, rule := range rules {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	return nil
}

func (r Run) targetRules() []rule {
	external, paths, buffered := r.External(), r.PathCount(), r.IO == Buffered
	builtInName := func(address string) bool { return !Run{Target: address}.External() }
	return []rule{
		{paths > maxPaths, fmt.Sprintf("--via and --also make %d paths, and a run takes at most %d", paths, maxPaths)},
		{r.Workers < paths, fmt.Sprintf("--workers must be at least %d, one for each path", paths)},
		{r.Snapshots > maxSnapshots, fmt.Sprintf("--snapshots must be at most %d", maxSnapshots)},
		{r.Ops > 0 && r.Duration > 0, "give --ops or --duration, not both"},
		{r.SnapshotHolds != "" && r.Snapshots == 0, "--snapshot-holds needs --snapshot-cmd"},
		{slices.ContainsFunc(r.Also, builtInName), "--also needs a path or a URI"},
		{r.Backend != nil && external, "a Backend's Target is mem or ublk"},
		{r.Backend != nil && r.SizeBytes == 0, "a Backend needs SizeBytes"},
		{!r.BuiltIn() && (r.Fault != "" || r.WriteCache), "--fault and --write-cache apply to the built-in disk: use --target ublk or mem"},
		{external && (r.SizeBytes != 0 || r.SectorBytes != 0 && len(r.DiskBytes) == 0), "--size and --sector shape the built-in disk; to use a part of your target, give --offset and --length"},
		{!external && r.Server+r.CrashCommand+r.RecoverCommand != "", "--server, --crash-cmd and --recover-cmd need --target with the path or URI that they serve"},
		{!external && len(r.Via)+len(r.Also) > 0, "--via and --also need --target with a path or a URI; `stampede serve` gives the built-in disk one"},
		{!external && r.SnapshotCommand != "", "--snapshot-cmd needs --target with the path or URI that it copies; with --snapshots alone the built-in disk takes its own"},
		{!external && r.SimpleReplies, "--simple-replies needs --target with an NBD URI"},
		{buffered && (!external || strings.HasPrefix(strings.ToLower(r.Target), "nbd") && strings.Contains(r.Target, "://")), "--io buffered needs --target with a file or a device"},
		{buffered && paths > 1, "--io buffered takes one path, since nothing makes two page caches agree"},
		{buffered && (r.Restarts > 0 || r.Server != "" && len(r.During) > 0 || r.SnapshotHolds == formats.HoldsAcknowledged),
			"with --io buffered, acknowledged writes may not have reached the target, so it cannot be held to them: leave out --restarts, --during and --snapshot-holds acknowledged"},
		{external && r.Act, "--migrate moves the built-in disk; to migrate your target, give the command to --during"},
		{external && r.Snapshots > 0 && r.SnapshotCommand == "", "snapshots of your target need the --snapshot-cmd that takes one"},
	}
}

func (r Run) guestRules() []rule {
	// --kernel and --accel also shape an initiator, so beside a URI they leave no doubt.
	inDoubt := func(address string) bool {
		return !NeedsInitiator(address) && (r.VM || r.Kernel+r.Accel != "" && !strings.Contains(address, "://"))
	}
	initiator := slices.ContainsFunc(r.Addresses(), NeedsInitiator)
	const both = "for a vhost-user, iSCSI or NVMe/TCP address the guest is only the initiator, and all else stays on this host, so "
	return []rule{
		{initiator && (r.Setup != "" || len(r.DiskBytes)+len(r.Copy) > 0), both + "--disk, --setup and --copy cannot go with it"},
		{initiator && slices.ContainsFunc(r.Addresses(), inDoubt), both + "the other path would be the host's: if you mean that, leave out --vm, --kernel and --accel"},
		{r.InGuest() && len(r.Via) > 0, "--via and a guest each name the host of the target: give one of them"},
		{len(r.DiskBytes) > 0 && r.Storage != "", "--storage and --disk each say what loses power: with --disk, have --setup mount a disk on the server's folder"},
		{len(r.DiskBytes) > 0 && !r.External(), "--disk needs --target with the guest's device that stands on the disks"},
	}
}

// serverRules are alike for a block device and a database. The built-in disk and a Backend crash by themselves.
func (r Run) serverRules(external bool) []rule {
	disks := len(r.DiskBytes) > 0
	return []rule{
		{max(r.Crashes, r.Restarts) > MaxOutages, fmt.Sprintf("--crashes and --restarts must be at most %d", MaxOutages)},
		{r.Crashes == 0 && r.CrashCommand+r.RecoverCommand != "", "--crash-cmd and --recover-cmd need --crashes"},
		{r.Crashes > 0 && external && !disks && r.Server+r.CrashCommand == "", "crashes need a way to crash the target: give --server or --crash-cmd, or --disk"},
		{r.Restarts > 0 && r.Server == "", "--restarts needs the --server to restart; to restart another, give the command to --during"},
		{r.AllowServed && r.Server == "", "--allow-served needs --server"},
		{r.Storage != "" && r.Server == "", "--storage needs the --server that keeps its files there"},
		{r.Storage == "" && !disks && len(r.StorageFaults) > 0, "--storage-faults needs --storage or --disk"},
		{r.Crashes == 0 && slices.ContainsFunc(r.StorageFaults, needsCrash), "the storage faults power, names and writeback happen at a crash: add --crashes, or leave them out"},
		{disks && slices.Contains(r.StorageFaults, "writeback"), "the storage fault writeback is one of a page cache, which a --disk has not: use errors, or --storage"},
		{len(r.Links) == 0 && len(r.LinkFaults) > 0, "--link-faults needs --link"},
		{len(r.Links) > 0 && r.InGuest(), "a link listens on this host, which a server in a guest cannot reach: leave out --link, or the guest's flags"},
	}
}

func needsCrash(fault string) bool {
	return fault == "power" || fault == "names" || fault == "writeback"
}

// WithoutCrashes leaves out the crashes, and all that only they use.
func (r Run) WithoutCrashes() Run {
	given := len(r.StorageFaults)
	r.Crashes, r.CrashCommand, r.RecoverCommand = 0, "", ""
	r.StorageFaults = slices.DeleteFunc(slices.Clone(r.StorageFaults), needsCrash)
	if given > 0 && len(r.StorageFaults) == 0 {
		r.Storage = ""
	}
	return r
}
