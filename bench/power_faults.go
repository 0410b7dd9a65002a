//go:build linux

package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stampede/stampede/recorder"
)

// fault is the value of --fault: a name, and perhaps parameters after a colon.
type fault string

// The correct disk is the control: as it is, with a cache to lose, and with a base, migrations and snapshots.
const (
	correct        fault = "none"
	correctCrashed fault = "none+crashes"
	correctActing  fault = "none+actions"
)

// The rare variant of a fault is 1 in 2,000 where any read or any write can
// set it off, and 1 in 20 where it also takes a race or a particular request.
const (
	anyRequest  = "rate=2000"
	someRequest = "rate=20"
)

// variants holds other parameters for each fault: chunks 16 times smaller and
// larger than its own, or both larger where it is 4 KiB, narrower windows, and a rare rate.
var variants = map[string][]string{
	"lost-write": {anyRequest},
	"stale-read": {"chunk=64KiB", "chunk=1MiB", anyRequest},
	"torn-write": {anyRequest},

	"rmw-race":   {"chunk=64KiB", "chunk=1MiB", someRequest},
	"rmw-bypass": {"chunk=4KiB", "chunk=1MiB", "chunk=2MiB", "chunk=4MiB", someRequest},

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

	"flush-ignored":   {someRequest},
	"flush-early":     {"window=1ms"},
	"fua-ignored":     {someRequest},
	"dirty-race":      {someRequest},
	"map-before-data": {"chunk=4KiB", "chunk=1MiB", someRequest},
	"stale-replay":    {someRequest},

	"mirror-start":    {"window=2us", someRequest},
	"mirror-redirty":  {"chunk=4KiB", "chunk=1MiB", "window=2us", someRequest},
	"mirror-switch":   {"window=2us", someRequest},
	"mirror-zero":     {someRequest},
	"mirror-straddle": {"chunk=4KiB", "chunk=1MiB", someRequest},

	"snapshot-lag":       {"window=200us", "window=50ms"},
	"snapshot-skew":      {"chunk=4KiB", "chunk=1MiB", "window=100us"},
	"snapshot-unmap":     {"chunk=4KiB", "chunk=1MiB", someRequest},
	"snapshot-copy-race": {"chunk=4KiB", "chunk=1MiB", "window=2us", someRequest},
	"snapshot-chain":     {"rate=2"},

	"fetch-short":  {"chunk=4KiB", "chunk=1MiB,rate=8"},
	"fetch-ready":  {"chunk=4KiB", "chunk=1MiB", "window=2us", someRequest},
	"fetch-mixup":  {"chunk=4KiB", "chunk=1MiB", "window=2us"},
	"fetch-ahead":  {"chunk=4KiB", "chunk=1MiB", "window=100us", someRequest},
	"zero-uncover": {"chunk=4KiB", "chunk=1MiB", someRequest},

	"collect-live":  {"chunk=4KiB", "chunk=1MiB", "window=2us"},
	"checksum-race": {"chunk=64KiB", "chunk=1MiB", "window=2us"},

	"dedup-overwrite":  {"chunk=64KiB", "chunk=128KiB", someRequest},
	"dedup-free":       {"chunk=64KiB", "chunk=128KiB", someRequest},
	"dedup-count":      nil,
	"dedup-index":      {"chunk=64KiB", someRequest},
	"compress-overrun": {"chunk=64KiB", someRequest},
	"compress-barely":  {"chunk=64KiB", someRequest},
	"fill-tail":        {"chunk=64KiB", "chunk=1MiB"},
	"fill-byte":        {"chunk=64KiB", "chunk=1MiB"},
	"fill-word":        {"chunk=64KiB", "chunk=1MiB"},

	"grow-wrap":    {someRequest},
	"grow-clear":   {"chunk=1MiB"},
	"full-ignored": {"chunk=1MiB", anyRequest},
	"full-reuse":   {"chunk=4KiB", someRequest},
}

// builtInFaults lists the correct disk and every fault as it comes, or else all their variants.
func builtInFaults(varied bool) []fault {
	var faults []fault
	if !varied {
		faults = append(faults, correct, correctCrashed, correctActing)
	}
	for line := range strings.Lines(recorder.FaultHelp()) {
		name := strings.Fields(line)[0]
		switch {
		case varied:
			for _, p := range variants[name] {
				faults = append(faults, fault(name+":"+p))
			}
		case fault(name).idle():
			faults = append(faults, fault(fmt.Sprintf("%s:idle=%v", name, idleTimer)))
		default:
			faults = append(faults, fault(name))
		}
	}
	return faults
}

func (f fault) is(names ...string) bool {
	name, _, _ := strings.Cut(string(f), ":")
	return slices.Contains(names, name)
}

// harmless says that a detection is a false alarm.
func (f fault) harmless() bool {
	return f.is(string(correct), string(correctCrashed), string(correctActing), "write-error")
}

func (f fault) idle() bool { return f.is("idle-free") }

// needs gives the flags without which the fault cannot show. FILE stands for a base image.
func (f fault) needs() []string {
	switch f {
	case correctCrashed:
		return []string{"--crashes", fmt.Sprint(crashes)}
	case correctActing:
		return []string{"--base", "FILE", "--migrate", "--snapshots", "5"}
	}
	for line := range strings.Lines(recorder.FaultHelp()) {
		if _, flags, found := strings.Cut(line, "; needs "); found && f.is(strings.Fields(line)[0]) {
			return strings.Fields(flags)
		}
	}
	return nil
}

func (f fault) needsCrashes() bool { return slices.Contains(f.needs(), "--crashes") }

// inProcess says that the fault needs what the built-in disk offers only to Stampede's own recorder, and not over NBD.
func (f fault) inProcess() bool { return len(f.needs()) > 0 && !f.needsCrashes() }
