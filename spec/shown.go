package spec

// What a log or a report may hold of a run.

import (
	"slices"
	"strings"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/internal/text"
)

// Shown is what a shared file may hold of one of the run's commands: its program's name, unless KeepCommands is set.
func (r Run) Shown(command string) string {
	if r.KeepCommands {
		return command
	}
	return secret.Program(command)
}

// Shared returns the run as a log may describe it. It cannot be run.
func (r Run) Shared() Run {
	shown := func(f flag, text string) string {
		switch f.value.kind {
		case kindCommand:
			return r.Shown(text)
		case kindAddress:
			return secret.Address(text)
		}
		return text
	}
	r.Plan.Variables = slices.Clone(r.Plan.Variables)
	for _, f := range r.flags(live | Unprivileged) {
		for i, v := range r.Plan.Variables {
			if v.Name == f.name && !v.Public {
				r.Plan.Variables[i].Value = shown(f, v.Value)
			}
		}
		if f.value.rewrite != nil {
			f.value.rewrite(func(text string) string { return shown(f, text) })
		}
	}
	return r
}

// CommandLine is the stampede command that gives this run, but for the log of a replay.
func (r Run) CommandLine(use Use) []string {
	name := map[Use]string{Record: "run", Replay: "replay", RecordSQL: "sql"}[use]
	return append([]string{"stampede", name}, r.Args(use|Unprivileged)...)
}

// Args spells the flags of a use that give this run. It names the plan in place of what the plan says.
func (r Run) Args(use Use) (args []string) {
	if r.Plan.Name != "" {
		args = append(args, "--plan", r.Plan.Name)
	}
	for _, v := range r.Plan.Variables {
		args = append(args, "--set", v.Name+"="+v.Value)
	}
	for _, f := range r.flags(use) {
		texts := f.value.get()
		if len(texts) == 0 && slices.Contains(r.Plan.Overridden, f.name) {
			args = append(args, "--"+f.name+"=0")
		}
		for _, text := range texts {
			switch {
			case slices.Contains(r.Plan.Keys, f.name):
			case f.value.kind == kindSwitch:
				args = append(args, "--"+f.name)
			default:
				args = append(args, "--"+f.name, text)
			}
		}
	}
	return args
}

// Masker hides the values in a run's commands where other text repeats them.
type Masker struct{ all, long secret.Values }

// Masker spares what the log shows anyway, such as the target's address and the plan's variables.
func (r Run) Masker() (m Masker) {
	// A shorter value is a word of Stampede's own messages far more often than it is a secret.
	const longBytes = 5
	if r.KeepCommands {
		return m
	}
	shared := r.Shared()
	public := secret.Arguments(strings.Join(slices.Concat([]string{"sh", r.Storage, r.Base}, shared.Addresses()), " "))
	for _, v := range shared.Plan.Variables {
		public = append(public, secret.Arguments("sh "+v.Value)...)
	}
	for _, f := range r.flags(live | Unprivileged) {
		if f.value.kind != kindCommand || r.Plan.Shipped && slices.Contains(r.Plan.Keys, f.name) {
			continue
		}
		for _, command := range f.value.get() {
			m.all = append(m.all, slices.DeleteFunc(secret.Arguments(command), func(v string) bool { return slices.Contains(public, v) })...)
		}
	}
	m.long = slices.DeleteFunc(slices.Clone(m.all), func(v string) bool { return len(v) < longBytes })
	return m
}

// Output masks what a server or a command printed.
func (m Masker) Output(output string) string { return m.all.Mask(output) }

// Message masks a message of Stampede's, in which the lines of a text.Quote are Output.
func (m Masker) Message(message string) string {
	var b strings.Builder
	for line := range strings.Lines(message) {
		if strings.HasPrefix(line, text.Indent) {
			b.WriteString(m.all.Mask(line))
		} else {
			b.WriteString(m.long.Mask(line))
		}
	}
	return b.String()
}

// Describe enters the run in a log's header. given is the run before its defaults, as its command line shows it.
func (r Run) Describe(h *formats.Header, given Run, use Use) {
	r = r.Shared()
	h.Command = given.Shared().CommandLine(use)
	h.Seed, h.Workers = r.Seed, r.Workers
	s := &h.Settings
	s.Plan, s.KeepCommands, s.AllowServed = r.Plan.Name, r.KeepCommands, r.AllowServed
	s.Server, s.ResetCommand, s.SetupCommand, s.During = r.Server, r.ResetCommand, r.Setup, r.During
	s.CrashCommand, s.RecoverCommand, s.SnapshotCommand = r.CrashCommand, r.RecoverCommand, r.SnapshotCommand
	s.Variables = map[string]string{}
	for _, v := range r.Plan.Variables {
		s.Variables[v.Name] = v.Value
	}
	if use != RecordSQL {
		h.Contract, h.Workload, h.Target, h.Fault, h.SnapshotHolds = r.Contract, r.Workload, r.Target, r.Fault, r.SnapshotHolds
		s.Ops, s.Duration, s.Idle, s.Skip, s.Base, s.IO = r.Ops, r.Duration, r.Idle, r.Skip, r.Base, r.IO
	}
}
