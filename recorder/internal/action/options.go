package action

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder/internal/journal"
	"github.com/stampede/stampede/recorder/internal/storage"
)

// MaxCount bounds the crashes of a run, and its restarts.
const MaxCount = 100_000

// Options are the flags that both recorders have. recorder.Options describes them.
type Options struct {
	Server                       string
	CrashCommand, RecoverCommand string
	Crashes, Restarts            int
	During                       []string
	// AllowServed says that a front end answers for the target, with or without Server.
	AllowServed bool

	Storage       string
	StorageFaults []string
	// Outputs are the paths of the log and the reports, which Storage must not hold.
	Outputs []string
	Seed    uint64
	// Timeout bounds each command, and each wait for the target.
	Timeout time.Duration
}

// Check refuses what cannot work.
func (o Options) Check() error {
	blank := func(command string) bool { return strings.TrimSpace(command) == "" }
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{min(o.Crashes, o.Restarts) < 0 || o.Timeout < 0, "no count, size or time may be negative"},
		{o.Crashes > MaxCount, fmt.Sprintf("--crashes must be at most %d", MaxCount)},
		{o.Restarts > MaxCount, fmt.Sprintf("--restarts must be at most %d", MaxCount)},
		{o.Crashes == 0 && o.CrashCommand+o.RecoverCommand != "", "--crash-cmd and --recover-cmd need --crashes"},
		{o.Crashes > 0 && o.Server+o.CrashCommand == "", "crashes need a way to crash the target: give --server or --crash-cmd"},
		{o.Restarts > 0 && o.Server == "", "--restarts needs the --server to restart; to restart another, give the command to --during"},
		{o.AllowServed && o.Server == "", "--allow-served needs --server"},
		{slices.ContainsFunc(o.During, blank), "--during needs a command, and one that it was given is empty"},
		{o.Storage != "" && o.Server == "", "--storage needs the --server that keeps its files there"},
		{o.Storage == "" && len(o.StorageFaults) > 0, "--storage-faults needs --storage"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	_, err := o.faults()
	return err
}

func (o Options) faults() (storage.Faults, error) {
	return storage.ParseFaults(o.StorageFaults, o.Crashes > 0)
}

// Announce enters the commands and the storage in a log's header.
func (s *Service) Announce(h *formats.Header) {
	h.Settings.Server, h.Settings.AllowServed = journal.Redact(s.o.Server), s.o.AllowServed
	h.Settings.CrashCommand, h.Settings.RecoverCommand = journal.Redact(s.o.CrashCommand), journal.Redact(s.o.RecoverCommand)
	for _, command := range s.o.During {
		h.Settings.During = append(h.Settings.During, journal.Redact(command))
	}
	s.faults.Announce(h)
}

// Plan holds the crashes, restarts and commands that the Options ask for.
func (s *Service) Plan() Plan {
	var p Plan
	p.Spread(s.crash(), s.o.Crashes)
	p.Spread(s.restart(), s.o.Restarts)
	for i, line := range s.o.During {
		p.Repeated = append(p.Repeated, s.command(i, line))
	}
	return p
}
