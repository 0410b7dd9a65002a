package hunt

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/spec"
	"github.com/stampede/stampede/spec/plan"
)

// space is all the runs that a plan allows.
type space struct {
	plan      *plan.Plan
	use       spec.Use
	flags     []string
	variables []variable
	// shared says that some run's target is not its own scratch.
	shared bool
	// shard and shards are those of the hunt.
	shard, shards int

	// The hunt's lock guards the rest. runs and jobs count this hunt's alone.
	tried      *Tried
	runs, jobs int
}

// variable has a label for each value, which is all that a shared file may hold of it.
type variable struct {
	name           string
	values, labels []string
	// isFlag says that the plan does not have it.
	isFlag bool
}

func newSpaces(o Options) (spaces []*space, err error) {
	unused := slices.Clone(o.Sets)
	for _, p := range o.Plans {
		if err := p.CheckNeeds(); err != nil {
			return nil, err
		}
		s := &space{plan: p, use: spec.Record, flags: o.Flags, shard: o.Shard, shards: o.Shards}
		if p.SQL() {
			s.use = spec.RecordSQL
		}
		s.addVariables(o.Sets)
		unused = slices.DeleteFunc(unused, func(set string) bool {
			return slices.ContainsFunc(s.variables, func(v variable) bool { return strings.HasPrefix(set, v.name+"=") })
		})
		if err := s.check(); err != nil {
			return nil, fmt.Errorf("plan %s: %w", p.Name, err)
		}
		spaces = append(spaces, s)
	}
	if len(unused) > 0 {
		name, _, _ := strings.Cut(unused[0], "=")
		return nil, fmt.Errorf("--set takes NAME=VALUE, and %.60q is no variable of these plans, nor a flag that is otherwise left out", name)
	}
	return spaces, nil
}

func flagsOf(r *spec.Run, use spec.Use) *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	r.Bind(flags, use|spec.Unprivileged)
	return flags
}

func (s *space) addVariables(sets []string) {
	flags := flagsOf(new(spec.Run), s.use)
	for _, v := range s.plan.Vary {
		listed := variable{name: v.Name}
		for _, value := range v.Values {
			listed.values = append(listed.values, value.String())
		}
		s.variables = append(s.variables, listed)
	}
	chosen := map[string][]string{}
	for _, set := range sets {
		name, value, found := strings.Cut(set, "=")
		if found && flags.Lookup(name) != nil && !slices.ContainsFunc(s.variables, func(v variable) bool { return v.name == name }) {
			s.variables = append(s.variables, variable{name: name, isFlag: true})
		}
		chosen[name] = append(chosen[name], value)
	}
	// A flag on the command line wins.
	s.variables = slices.DeleteFunc(s.variables, func(v variable) bool {
		return slices.ContainsFunc(s.flags, func(flag string) bool { return strings.HasPrefix(flag, "--"+v.name+"=") })
	})
	for i := range s.variables {
		v := &s.variables[i]
		if values := chosen[v.name]; values != nil {
			v.values = values
		}
		for number, value := range v.values {
			label := value
			if flag := flags.Lookup(v.name); flag != nil && flag.Value.Type() == "COMMAND" && !s.plan.Shipped {
				label = secret.Program(value)
			}
			if label = secret.Address(label); label != value {
				label = fmt.Sprintf("%s (%d)", label, number+1)
			}
			v.labels = append(v.labels, label)
		}
	}
}

// check tries each value once, so that a mistake shows before the night and not after it.
func (s *space) check() error {
	first := Choices{Variables: map[string]string{}}
	for _, v := range s.variables {
		first.Variables[v.name] = v.labels[0]
	}
	all := []Choices{first}
	for _, v := range s.variables {
		for _, label := range v.labels[1:] {
			all = append(all, first.with(v.name, label))
		}
	}
	for i, c := range all {
		t, err := s.trial(c)
		if err == nil && i == 0 {
			_, err = t.run.Resolve(s.use)
		}
		if err != nil {
			return err
		}
		s.shared = s.shared || !ownsTarget(t.run, s.use)
	}
	return nil
}

// ownsTarget reports whether all that a run writes to lies in its current folder or its guest.
func ownsTarget(r spec.Run, use spec.Use) bool {
	outside := func(address string) bool {
		for _, prefix := range []string{"socket=", "vhost-user:", "unix:"} {
			if _, path, found := strings.Cut(address, prefix); found && !strings.Contains(path, "%") {
				return !filepath.IsLocal(path)
			}
		}
		return strings.Contains(address, ":") || !filepath.IsLocal(address)
	}
	var addresses []string
	for _, link := range r.Links {
		addresses = append(addresses, strings.Split(link, "=")...)
	}
	if r.External() && !r.InGuest() {
		addresses = append(addresses, r.Addresses()...)
	}
	if r.Storage != "" && !r.InGuest() {
		addresses = append(addresses, r.Storage)
	}
	return use != spec.RecordSQL && len(r.Via) == 0 && !slices.ContainsFunc(addresses, outside)
}

// announce lists the values, so that the page shows those that were never tried.
func (s *space) announce() {
	for _, v := range s.variables {
		for _, label := range v.labels {
			s.tried.addValue(v.name, label, 0)
		}
	}
}
