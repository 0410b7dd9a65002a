package recorder

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/action"
	"github.com/stampede/stampede/recorder/internal/disk"
	"github.com/stampede/stampede/recorder/internal/journal"
)

const (
	maxWorkers   = 1024
	maxPaths     = 256
	maxSnapshots = 1000
	maxBlocks    = 1 << 40
)

// check refuses options that make no sense, before anything is touched.
func (o Options) check() error {
	for _, name := range o.Skip {
		if skips[name] == nil {
			return fmt.Errorf("--skip takes any of zero, discard, flush, fua and extents, and not %.40q", name)
		}
	}
	_, canCrash := o.Backend.(Crasher)
	_, canAct := o.Backend.(Actor)
	_, canSnapshot := o.Backend.(Snapshotter)
	blank := func(text string) bool { return strings.TrimSpace(text) == "" }
	builtInName := func(text string) bool {
		return strings.EqualFold(text, targetMem) || strings.EqualFold(text, targetUblk)
	}
	paths := len(o.routes())
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{min(o.Ops, o.Blocks, o.SizeBytes, o.SectorBytes, o.OffsetBytes, o.LengthBytes) < 0 || min(o.Crashes, o.Connections, o.Snapshots) < 0 ||
			min(o.Duration, o.Idle, o.IOTimeout, o.StartTimeout) < 0, "no count, size or time may be negative"},
		{paths > maxPaths, fmt.Sprintf("--via and --also make %d paths, and a run takes at most %d", paths, maxPaths)},
		{o.Workers < 1 || o.Workers > maxWorkers, fmt.Sprintf("--workers must be from 1 to %d", maxWorkers)},
		{o.Crashes > action.MaxCount, fmt.Sprintf("--crashes must be at most %d", action.MaxCount)},
		{o.Workers < paths, fmt.Sprintf("--workers must be at least %d, one for each path", paths)},
		{o.Snapshots > maxSnapshots, fmt.Sprintf("--snapshots must be at most %d", maxSnapshots)},
		{o.Blocks > maxBlocks, fmt.Sprintf("--blocks must be at most %d", int64(maxBlocks))},
		{o.Ops > 0 && o.Duration > 0, "give --ops or --duration, not both"},
		{o.Contract != "" && o.Contract != formats.Linearizable && o.Contract != formats.Regular,
			fmt.Sprintf("there is no contract %q: use linearizable or regular", o.Contract)},
		{!slices.Contains([]formats.Holds{"", formats.HoldsFlushed, formats.HoldsAcknowledged}, o.SnapshotHolds),
			fmt.Sprintf("--snapshot-holds is flushed or acknowledged, and not %.40q", o.SnapshotHolds)},
		{o.SnapshotHolds != "" && o.Snapshots == 0, "--snapshot-holds needs --snapshot-cmd"},
		{slices.ContainsFunc(o.Via, blank), "--via needs a command, such as 'ssh host1', and one that it was given is empty"},
		{slices.ContainsFunc(o.Also, blank) || slices.ContainsFunc(o.Also, builtInName), "--also needs a path or an NBD URI"},
		{o.Backend != nil && o.external(), "a Backend's Target is mem or ublk"},
		{o.Backend != nil && o.SizeBytes == 0, "a Backend needs SizeBytes"},
		{o.Backend != nil && o.Crashes > 0 && !canCrash, "for Crashes, a Backend must be a Crasher"},
		{o.Backend != nil && o.Act && !canAct, "for Act, a Backend must be an Actor"},
		{o.Backend != nil && o.Snapshots > 0 && !canSnapshot, "for Snapshots, a Backend must be a Snapshotter"},
		{!o.builtIn() && (o.Fault != "" || o.WriteCache), "--fault and --write-cache apply to the built-in disk: use --target ublk or mem"},
		{o.external() && (o.SizeBytes != 0 || o.SectorBytes != 0), "--size and --sector shape the built-in disk; to use a part of your target, give --offset and --length"},
		{!o.external() && o.Server+o.CrashCommand+o.RecoverCommand != "", "--server, --crash-cmd and --recover-cmd need --target with the path or NBD URI that they serve"},
		{!o.external() && len(o.Via)+len(o.Also) > 0, "--via and --also need --target with a path or an NBD URI; `stampede serve` gives the built-in disk one"},
		{!o.external() && o.SnapshotCommand != "", "--snapshot-cmd needs --target with the path or NBD URI that it copies; with --snapshots alone the built-in disk takes its own"},
		{!o.external() && o.SimpleReplies, "--simple-replies needs --target with an NBD URI"},
		{o.external() && o.Act, "--migrate moves the built-in disk; to migrate your target, give the command to --during"},
		{o.external() && o.Snapshots > 0 && o.SnapshotCommand == "", "snapshots of your target need the --snapshot-cmd that takes one"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	if err := o.service().Check(); err != nil {
		return err
	} else if o.external() && !o.Overwrite {
		return fmt.Errorf("a run destroys the data on %s; if that is what you want, add --overwrite", journal.Redact(o.Target))
	}
	return nil
}

// checkFaultCanShow refuses a run that would pass because it never reaches the built-in disk's fault.
func (o Options) checkFaultCanShow() error {
	fault, _ := disk.ParseFault(o.Fault) // The disk reports a mistyped one.
	flag, _, _ := strings.Cut(fault.Needs(), " ")
	given := map[string]bool{"": true, "--crashes": o.Crashes > 0, "--migrate": o.Act, "--snapshots": o.Snapshots > 0, "--base": o.Base != "" && o.Base != baseZeros}
	switch {
	case given[flag]:
		return nil
	case fault.Durability():
		return fmt.Errorf("the fault %s shows only after a crash: add %s", fault.Name, fault.Needs())
	}
	return fmt.Errorf("the fault %s cannot show in this run: add %s", fault.Name, fault.Needs())
}
