package hunt

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/spec"
)

// Choices are what makes one run of a plan differ from the others.
type Choices struct {
	// Variables has the label of each one's value.
	Variables map[string]string `json:"variables"`
	// LeftOut lists the parts that the plan has and the run had not, and Parts those that it had.
	LeftOut []string `json:"left_out,omitempty"`
	Parts   []string `json:"parts,omitempty"`
	Seed    uint64   `json:"seed"`
	// Short says that a plan which gives no length got less than the default.
	Short bool `json:"short,omitempty"`
}

func (c Choices) with(name, label string) Choices {
	c.Variables = maps.Clone(c.Variables)
	c.Variables[name] = label
	return c
}

// The parts of a run, besides what --skip names and each single fault.
const (
	partCrashes   = "crashes"
	partRestarts  = "restarts"
	partCommands  = "commands"
	partSnapshots = "snapshots"
	// partFailures stands for any fault that makes calls to the storage fail.
	partFailures = "storage failures"
	partLink     = "link faults"
	linkPrefix   = "link "
)

// skippable leaves out flush, without which no crash can be judged.
var skippable = slices.DeleteFunc(slices.Clone(spec.Skippable), func(name string) bool { return name == "flush" })

// trial is one run that has been chosen.
type trial struct {
	Choices
	run spec.Run
	use spec.Use
}

// trial makes the run that c stands for. Choices may come from a file, so they only ever pick among the plan's own values.
func (s *space) trial(c Choices) (t trial, err error) {
	flags, sets := slices.Clone(s.flags), []string{}
	for _, v := range s.variables {
		switch i := slices.Index(v.labels, c.Variables[v.name]); {
		case i < 0:
			return t, fmt.Errorf("it no longer has the value %.60q of %s", c.Variables[v.name], v.name)
		case !v.isFlag:
			sets = append(sets, v.name+"="+v.values[i])
		case v.values[i] != "":
			flags = append(flags, "--"+v.name+"="+v.values[i])
		}
	}
	whole, err := s.parse(flags, sets)
	if err != nil {
		return t, err
	}
	for name, value := range c.flags(whole, s.use) {
		flags = slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, "--"+name+"=") })
		flags = append(flags, "--"+name+"="+value)
	}
	t = trial{Choices: c, use: s.use}
	if t.run, err = s.parse(flags, sets); err != nil {
		return t, err
	}
	t.Parts = partsOf(t.run, s.use)
	t.LeftOut = slices.DeleteFunc(partsOf(whole, s.use), func(part string) bool { return slices.Contains(t.Parts, part) })
	return t, nil
}

func (s *space) parse(args, sets []string) (r spec.Run, err error) {
	flags := flagsOf(&r, s.use)
	if err = flags.Parse(args); err == nil {
		err = s.plan.Apply(&r, flags, sets)
	}
	return r, err
}

// flags make the whole run of a plan into the one that was chosen.
func (c Choices) flags(whole spec.Run, use spec.Use) map[string]string {
	flags := map[string]string{"seed": fmt.Sprint(c.Seed)}
	leftOut := func(part string) bool { return slices.Contains(c.LeftOut, part) }
	if c.Short && whole.Ops == 0 && whole.Duration == 0 && !whole.InGuest() {
		flags["duration"] = "3s"
	}
	if whole.Restarts > 0 && leftOut(partRestarts) {
		flags["restarts"] = "0"
	}
	// The built-in disk's fault may show only at a crash.
	if whole.Crashes > 0 && whole.Fault == "" && leftOut(partCrashes) {
		flags["crashes"], whole = "0", whole.WithoutCrashes()
	}
	if skipped := slices.DeleteFunc(slices.Clone(skippable), func(part string) bool { return !leftOut(part) }); len(skipped) > 0 && use == spec.Record {
		flags["skip"] = strings.Join(slices.Concat(whole.Skip, skipped), ",")
	}
	// A crash stays a power cut, and each list keeps one fault.
	if kept := slices.DeleteFunc(slices.Clone(whole.StorageFaults), func(f string) bool { return f != "power" && leftOut(f) }); len(kept) > 0 && len(kept) < len(whole.StorageFaults) {
		flags["storage-faults"] = strings.Join(kept, ",")
	}
	if kept := slices.DeleteFunc(linkFaults(whole), func(f string) bool { return leftOut(linkPrefix + f) }); len(kept) > 0 && len(kept) < len(linkFaults(whole)) {
		flags["link-faults"] = strings.Join(kept, ",")
	}
	return flags
}

func linkFaults(r spec.Run) []string {
	if len(r.Links) > 0 && len(r.LinkFaults) == 0 {
		return []string{"delay", "cut", "stall", "late", "errors"}
	}
	return slices.Clone(r.LinkFaults)
}

func partsOf(r spec.Run, use spec.Use) (parts []string) {
	if use == spec.Record {
		parts = slices.DeleteFunc(slices.Clone(skippable), func(part string) bool { return slices.Contains(r.Skip, part) })
	}
	parts = append(parts, r.StorageFaults...)
	for _, fault := range linkFaults(r) {
		parts = append(parts, linkPrefix+fault)
	}
	fails := slices.ContainsFunc(r.StorageFaults, func(f string) bool { return f == "errors" || f == "full" || f == "writeback" })
	for part, present := range map[string]bool{
		partCrashes: r.Crashes > 0, partRestarts: r.Restarts > 0, partCommands: len(r.During) > 0 || r.Act,
		partSnapshots: r.Snapshots > 0 || r.SnapshotCommand != "", partFailures: fails, partLink: len(r.Links) > 0,
	} {
		if present {
			parts = append(parts, part)
		}
	}
	slices.Sort(parts)
	return parts
}

// portable is the run with the files that it only reads under names that hold in a scratch folder too.
func (t trial) portable() spec.Run {
	r := t.run
	absolute := func(flag, path string) string {
		whole, err := filepath.Abs(path)
		if _, statErr := os.Stat(path); err != nil || statErr != nil || slices.Contains(r.Plan.Keys, flag) {
			return path
		}
		return whole
	}
	if !r.Plan.Shipped {
		r.Plan.Name = absolute("plan", r.Plan.Name)
	}
	if r.Base != spec.BaseZeros {
		r.Base = absolute("base", r.Base)
	}
	r.Kernel, r.Copy = absolute("kernel", r.Kernel), slices.Clone(r.Copy)
	for i, entry := range r.Copy {
		source, destination, _ := strings.Cut(entry, ":")
		if whole := absolute("copy", source); whole != source {
			r.Copy[i] = whole + ":" + cmp.Or(destination, source)
		}
	}
	return r
}

func (t trial) commandLine() []string { return t.portable().CommandLine(t.use) }

func (t trial) replayFlags() []string { return t.portable().Args(spec.Replay | spec.Unprivileged) }

func (t trial) sharedLine() []string { return t.run.Shared().CommandLine(t.use) }

// slow reports whether each try boots a guest.
func (t trial) slow() bool {
	return t.run.InGuest() || slices.ContainsFunc(t.run.Addresses(), spec.NeedsInitiator)
}

// limit is far beyond the time that the run takes if it ends by itself.
func (t trial) limit() time.Duration {
	r, _ := t.run.Resolve(t.use) // The run itself reports an error.
	perOutage := 5 * time.Second
	if t.slow() {
		perOutage = time.Minute
	}
	return 3*(r.Duration+r.Idle) + time.Duration(r.Ops)*2*time.Millisecond + 2*(r.StartTimeout+r.IOTimeout) +
		time.Duration(r.Crashes+r.Restarts+r.Snapshots+2)*perOutage
}
