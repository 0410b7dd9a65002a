// Package storage puts a file system under a server's folder, which can lose
// power, wait and fail. Afterwards the folder holds what survived.
//
// The file system runs in a process of its own, so that the recorder may use the
// folder too, and so that the mount goes away however the recorder ends. Package
// volatile states what a cut may take, inject decides on the faults, and fusefs
// joins both to the kernel.
package storage

import (
	"fmt"
	"slices"
	"strings"
)

// Fault is one way in which storage fails.
type Fault string

// The faults.
const (
	Power  Fault = "power"
	Names  Fault = "names"
	Delay  Fault = "delay"
	Errors Fault = "errors"
	Full   Fault = "full"
	// Writeback brings Power with it, since only a cut shows what it lost.
	Writeback Fault = "writeback"
)

// Faults is a set of them, in the order above.
type Faults []Fault

// ParseFaults reads the names that a user gave for a run with or without crashes. None stands for the default.
func ParseFaults(names []string, crashes bool) (Faults, error) {
	all := Faults{Power, Names, Delay, Errors, Full, Writeback}
	var given Faults
	for _, name := range names {
		fault := Fault(strings.ToLower(strings.TrimSpace(name)))
		switch {
		case !all.Has(fault):
			return nil, fmt.Errorf("--storage-faults has no fault %q: use any of %s", name, all)
		case !crashes && (fault == Power || fault == Names || fault == Writeback):
			return nil, fmt.Errorf("the storage fault %s happens at a crash: add --crashes, or leave it out", fault)
		}
		given = append(given, fault)
		if fault == Writeback {
			given = append(given, Power)
		}
	}
	switch {
	case len(given) > 0:
		return slices.DeleteFunc(all, func(f Fault) bool { return !given.Has(f) }), nil
	case crashes:
		return Faults{Power, Delay}, nil
	}
	return Faults{Delay}, nil
}

// Has reports whether the set holds a fault.
func (f Faults) Has(fault Fault) bool { return slices.Contains(f, fault) }

// Cut reports whether a crash is a power cut.
func (f Faults) Cut() bool { return f.Has(Power) || f.Has(Names) }

// Fail reports whether calls may fail.
func (f Faults) Fail() bool { return f.Has(Errors) || f.Has(Full) || f.Has(Writeback) }

func (f Faults) String() string {
	names := make([]string, len(f))
	for i, fault := range f {
		names[i] = string(fault)
	}
	return strings.Join(names, ",")
}

// Options describe the storage of a run.
type Options struct {
	Folder string
	Faults Faults
	Seed   uint64
	// Outputs are paths that the folder must not hold.
	Outputs []string
}
