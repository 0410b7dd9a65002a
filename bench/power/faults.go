package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/recorder"
)

// fault is the value of --fault: a name, and perhaps parameters after a colon.
type fault string

// The correct disk is the control, once as it is and once with a cache to lose.
const (
	correct        fault = "none"
	correctCrashed fault = "none+crashes"
)

// The rare variant of a fault is 1 in 2,000 where any read or any write can
// set it off, and 1 in 20 where it also takes a race or a particular request.
const (
	anyRequest  = "rate=2000"
	someRequest = "rate=20"
)

// variants holds other parameters for each fault: chunks 16 times smaller and
// larger than its own, or both larger where it is 4 KiB, and a rare rate.
var variants = map[string][]string{
	"lost-write":  {anyRequest},
	"stale-read":  {"chunk=64KiB", "chunk=1MiB", anyRequest},
	"torn-write":  {anyRequest},
	"write-error": nil,

	"rmw-race":   {"chunk=64KiB", "chunk=1MiB", someRequest},
	"rmw-bypass": {"chunk=4KiB", "chunk=1MiB", someRequest},

	"alloc-race":   {"chunk=4KiB", "chunk=1MiB", someRequest},
	"copy-on-read": {"chunk=4KiB", "chunk=1MiB", someRequest},
	"dirty-alloc":  {"chunk=4KiB", "chunk=1MiB", someRequest},

	"offset-wrap":   {anyRequest},
	"split-write":   {"chunk=64KiB", "chunk=16MiB", someRequest},
	"short-read":    {"chunk=16KiB", "chunk=4MiB", someRequest},
	"shared-buffer": {"chunk=4KiB", "chunk=1MiB", anyRequest},
	"stray-byte":    {anyRequest},

	"zero-spill":    {"chunk=64KiB", "chunk=1MiB", someRequest},
	"zero-short":    {"chunk=4KiB", "chunk=1MiB", someRequest},
	"zero-stale":    {"chunk=64KiB", "chunk=1MiB", someRequest},
	"discard-spill": {"chunk=4KiB", "chunk=1MiB", someRequest},
	"unmap-race":    {"chunk=4KiB", "chunk=1MiB", someRequest},

	"fill-race":    {"chunk=64KiB", "chunk=1MiB", someRequest},
	"late-retry":   {anyRequest},
	"replica-lag":  {anyRequest},
	"mirror-order": {someRequest},
	"expiry-loss":  {"chunk=64KiB", "chunk=1MiB", anyRequest},

	"idle-free": nil,

	"flush-ignored":   {someRequest},
	"flush-early":     {"window=1ms"},
	"fua-ignored":     {someRequest},
	"dirty-race":      {someRequest},
	"map-before-data": {"chunk=4KiB", "chunk=1MiB", someRequest},
	"stale-replay":    {someRequest},
}

// builtInFaults lists the correct disk and every fault as it comes, or else all their variants.
func builtInFaults(varied bool) ([]fault, error) {
	var faults []fault
	if !varied {
		faults = append(faults, correct, correctCrashed)
	}
	for line := range strings.Lines(recorder.FaultHelp()) {
		name := strings.Fields(line)[0]
		parameters, known := variants[name]
		switch {
		case !known:
			return nil, fmt.Errorf("the fault %s has no variants; add it to bench/power/faults.go", name)
		case varied:
			for _, p := range parameters {
				faults = append(faults, fault(name+":"+p))
			}
		case fault(name).idle():
			faults = append(faults, fault(fmt.Sprintf("%s:idle=%v", name, idleTimer)))
		default:
			faults = append(faults, fault(name))
		}
	}
	return faults, nil
}

func (f fault) is(names ...string) bool {
	name, _, _ := strings.Cut(string(f), ":")
	return slices.Contains(names, name)
}

// harmless says that a detection is a false alarm.
func (f fault) harmless() bool { return f == correct || f == correctCrashed || f.is("write-error") }

func (f fault) idle() bool { return f.is("idle-free") }

func (f fault) needsCrashes() bool {
	return f == correctCrashed ||
		f.is("flush-ignored", "flush-early", "fua-ignored", "dirty-race", "map-before-data", "stale-replay")
}
