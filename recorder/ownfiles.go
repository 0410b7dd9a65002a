package recorder

// No input or output of a command may be its target.

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/stampede/stampede/recorder/internal/device"
	"github.com/stampede/stampede/spec"
)

// ownFile is a file of the command's. reason ends the refusal of a target that is or holds it.
type ownFile struct{ path, reason string }

func (o job) ownFiles(log io.Writer) (files []ownFile) {
	if f, ok := log.(interface{ Name() string }); ok {
		files = append(files, ownFile{f.Name(), "it holds the log; write the log elsewhere"})
	}
	if o.Base != "" && o.Base != spec.BaseZeros {
		files = append(files, ownFile{o.Base, "--base " + o.Base + " is the target, or lies in it: give --base a copy"})
	}
	inputs := append(slices.Clip(o.Inputs), o.Kernel)
	if !o.Plan.Shipped {
		inputs = append(inputs, o.Plan.Name)
	}
	for _, path := range slices.Concat(inputs, o.Outputs) {
		if path != "" {
			files = append(files, ownFile{path, "it holds " + path + ", which this command reads or writes; name another target"})
		}
	}
	return files
}

// refuseOwnFiles goes by name, before any command has run, and so covers files that do not exist yet.
func (o job) refuseOwnFiles(files []ownFile) error {
	if !o.External() || o.InGuest() || len(o.Via) > 0 {
		return nil
	}
	for _, address := range o.Addresses() {
		if i := slices.IndexFunc(files, func(f ownFile) bool { return samePath(f.path, address) }); i >= 0 {
			return fmt.Errorf("refusing to write to %s: %s", address, files[i].reason)
		}
	}
	return nil
}

func samePath(a, b string) bool {
	statA, errA := os.Stat(a)
	statB, errB := os.Stat(b)
	if errA == nil || errB == nil {
		return errA == nil && errB == nil && os.SameFile(statA, statB)
	}
	parentA, parentB := filepath.Dir(a), filepath.Dir(b)
	return filepath.Base(a) == filepath.Base(b) && parentA != a && parentB != b && samePath(parentA, parentB)
}

// identify lets whoever opens a path, on any host, refuse one that leads to or holds one of the files.
func identify(files []ownFile) (spared []device.Spared) {
	for _, f := range files {
		if info, err := os.Stat(f.path); err == nil {
			spared = append(spared, device.Spared{ID: device.Identify(info), Reason: f.reason})
		}
	}
	return spared
}
