package plan

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/stampede/stampede/spec"
)

// Choose returns the plan's keys, each with one value: that which a NAME=VALUE in sets gives it, or else its first.
func (p *Plan) Choose(sets []string) ([]Variable, error) {
	chosen := slices.Clone(p.Vary)
	var names []string
	for i, v := range chosen {
		chosen[i].Values, names = v.Values[:1], append(names, v.Name)
	}
	for _, set := range sets {
		name, text, found := strings.Cut(set, "=")
		i := slices.Index(names, name)
		if i < 0 {
			i = slices.IndexFunc(names, func(known string) bool { return strings.EqualFold(known, name) })
		}
		if !found {
			return nil, errors.New("--set takes NAME=VALUE")
		} else if i < 0 {
			return nil, fmt.Errorf("--set: plan %s has no variable %.60q%s it has %s", p.Name, name, suggest(name, names), strings.Join(names, ", "))
		}
		value := Value{text}
		if listed := slices.IndexFunc(p.Vary[i].Values, func(v Value) bool { return v.String() == text }); listed >= 0 {
			value = p.Vary[i].Values[listed]
		}
		chosen[i].Values = []Value{value}
	}
	return chosen, nil
}

// Check refuses a key that is none of the flags, and a value that its flag does not take. It leaves the flags set to anything.
func (p *Plan) Check(flags *pflag.FlagSet) error {
	var names []string
	flags.VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
	names = slices.DeleteFunc(names, func(name string) bool { return name == "plan" || name == "set" || name == "help" })
	for _, v := range slices.Concat(p.Fixed, p.Vary) {
		if spec.IsEnvironment(v.Name) {
			continue
		} else if !slices.Contains(names, v.Name) {
			return fmt.Errorf("plan %s: %w", p.Name, v.errorf("there is no such key%s a key is the name of a flag", suggest(v.Name, append(names, "needs"))))
		}
		for _, value := range v.Values {
			if err := p.set(flags.Lookup(v.Name), v, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *Plan) set(flag *pflag.Flag, v Variable, value Value) error {
	if flag.Name == "snapshots" && value.String() == "0" {
		return nil
	} else if len(value) > 1 && flag.Annotations[spec.Repeated] == nil {
		return fmt.Errorf("plan %s: %w", p.Name, v.errorf("it takes one value; to try several, put it under [vary]"))
	}
	for _, text := range value {
		if err := flag.Value.Set(text); err != nil {
			return fmt.Errorf("plan %s: %w", p.Name, v.errorf("%w", err))
		}
	}
	return nil
}

// Apply gives r the plan's keys through flags, which are bound to r and have been parsed.
// A flag that was given wins, and a key that is not among the flags is passed over.
func (p *Plan) Apply(r *spec.Run, flags *pflag.FlagSet, sets []string) (err error) {
	chosen, err := p.Choose(sets)
	if err != nil {
		return err
	}
	r.Plan = spec.Plan{Name: p.Name, Shipped: p.Shipped}
	if r.Plan.Dir, err = p.Dir(); err != nil {
		return fmt.Errorf("plan %s: %w", p.Name, err)
	}
	for _, v := range chosen {
		if !flags.Changed(v.Name) {
			value := v.Values[0].String()
			r.Plan.Variables = append(r.Plan.Variables, spec.Variable{Name: v.Name, Value: value, Public: p.Shipped && p.lists(v.Name, value)})
		}
	}
	keys := slices.Concat(p.Fixed, chosen)
	dropped := p.dropped(keys, flags)
	for _, v := range keys {
		switch flag := flags.Lookup(v.Name); {
		case flag == nil || slices.Contains(dropped, v.Name):
		case flag.Changed:
			r.Plan.Overridden = append(r.Plan.Overridden, v.Name)
		default:
			r.Plan.Keys = append(r.Plan.Keys, v.Name)
			if err := p.set(flag, v, v.Values[0]); err != nil {
				return err
			}
		}
	}
	if flags.Lookup("crashes") != nil && r.Crashes == 0 && has(keys, "crashes") {
		dropCrashes(r, flags)
	}
	return nil
}

// dropCrashes leaves out what the plan gives for crashes. What the user gave stays, and is refused.
func dropCrashes(r *spec.Run, flags *pflag.FlagSet) {
	without := r.WithoutCrashes()
	if !flags.Changed("crash-cmd") && !flags.Changed("recover-cmd") {
		r.CrashCommand, r.RecoverCommand = without.CrashCommand, without.RecoverCommand
	}
	if !flags.Changed("storage") && !flags.Changed("storage-faults") {
		r.Storage, r.StorageFaults = without.Storage, without.StorageFaults
	}
}

func has(keys []Variable, name string) bool {
	return slices.ContainsFunc(keys, func(v Variable) bool { return v.Name == name })
}

// dropped lists the keys that a flag, or a count of 0, has taken the meaning from.
func (p *Plan) dropped(keys []Variable, flags *pflag.FlagSet) (names []string) {
	if flags.Changed("ops") != flags.Changed("duration") && !p.SQL() {
		names = append(names, "ops", "duration")
	}
	// The plan's consent is to its own target, and never to another disk or another host's.
	ownTarget := has(p.Fixed, "target") || slices.ContainsFunc(keys, func(v Variable) bool {
		return v.Name == "target" && slices.ContainsFunc(p.Vary, func(listed Variable) bool {
			return listed.Name == v.Name && slices.ContainsFunc(listed.Values, func(value Value) bool { return slices.Equal(value, v.Values[0]) })
		})
	})
	if has(keys, "target") && (!ownTarget || slices.ContainsFunc([]string{"target", "also", "via", "vm"}, flags.Changed)) {
		names = append(names, "overwrite")
	}
	if !flags.Changed("snapshots") && slices.ContainsFunc(keys, func(v Variable) bool { return v.Name == "snapshots" && v.Values[0].String() == "0" }) {
		names = append(names, "snapshot-cmd", "snapshot-holds")
	}
	return names
}

// CheckNeeds names the programs that the plan needs and this machine lacks.
func (p *Plan) CheckNeeds() error {
	missing := slices.DeleteFunc(slices.Clone(p.Needs), func(program string) bool {
		return slices.ContainsFunc([]string{"", "/usr/sbin/", "/sbin/"}, func(folder string) bool {
			_, err := exec.LookPath(folder + program)
			return err == nil
		})
	})
	if len(missing) > 0 {
		return fmt.Errorf("plan %s needs programs that are not on PATH: %s", p.Name, strings.Join(missing, ", "))
	}
	return nil
}

// suggest names the nearest of known, as the middle of a message.
func suggest(name string, known []string) string {
	if len(known) == 0 {
		return ":"
	}
	name = fmt.Sprintf("%.60s", name)
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(name, a) - distance(name, b) })
	return fmt.Sprintf(" (the nearest is %q):", nearest)
}

// distance is Levenshtein's.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// lists reports whether [vary] gives a variable that value.
func (p *Plan) lists(name, value string) bool {
	return slices.ContainsFunc(p.Vary, func(v Variable) bool {
		return v.Name == name && slices.ContainsFunc(v.Values, func(listed Value) bool { return listed.String() == value })
	})
}
