package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

// bindReading adds the flags that say what a text history does not say of itself.
func bindReading(cmd *cobra.Command, o *checker.Options) {
	bindChoice(cmd, &o.Model, "model", "what a text history describes, if its operations do not tell",
		formats.ModelBlock, formats.ModelCounter, formats.ModelRegister, formats.ModelCASRegister, formats.ModelKV)
	cmd.Flags().BoolVar(&o.IndependentKeys, "independent-keys", false, "each value in a Jepsen history is wrapped as [key value]")
}

func readOptions(o checker.Options) formats.ReadOptions {
	return formats.ReadOptions{Model: o.Model, IndependentKeys: o.IndependentKeys}
}

// bindSearch adds the flags that choose how a log is decided, and within which limits.
func bindSearch(cmd *cobra.Command, o *checker.Options) {
	o.Engine, o.Timeout = checker.Auto, checker.DefaultTimeout
	bindChoice(cmd, &o.Engine, "engine", "what decides linearizability", checker.Auto, checker.Porcupine)
	flags := cmd.Flags()
	flags.Var(positive[time.Duration]{&o.Timeout, time.ParseDuration}, "timeout", "the `TIME` allowed for the searches of one log")
	flags.Var(positive[int64]{&o.MemoryBytes, spec.ParseSize}, "memory", "the `SIZE` of memory allowed for the searches of one log, such as 4GiB (default 1GiB)")
	flags.Var(positive[int]{&o.Jobs, strconv.Atoi}, "jobs", "check with `N` cores (default all)")
}

// bindChecking adds every flag that bears on the verdict of a stored log.
func bindChecking(cmd *cobra.Command, s *session.Session) {
	bindReading(cmd, &s.Limits)
	recordflags.Bind(cmd, &s.Run, spec.Check|spec.Unprivileged)
	bindSearch(cmd, &s.Limits)
}

// bindChoice adds a flag that takes one of a few words, which the shell completes.
func bindChoice[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	c := choice[T]{value: value}
	for _, word := range choices {
		c.words = append(c.words, string(word))
	}
	cmd.Flags().Var(c, name, usage+": "+strings.Join(c.words, ", "))
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(c.words, cobra.ShellCompDirectiveNoFileComp)))
}

type choice[T ~string] struct {
	value *T
	words []string
}

func (c choice[T]) Type() string   { return "NAME" }
func (c choice[T]) String() string { return string(*c.value) }

func (c choice[T]) Set(text string) error {
	if text = strings.ToLower(text); !slices.Contains(c.words, text) {
		return fmt.Errorf("choose one of %s", strings.Join(c.words, ", "))
	}
	*c.value = T(text)
	return nil
}

// positive is a flag whose value, if given, is above zero.
type positive[T ~int | ~int64] struct {
	value *T
	parse func(string) (T, error)
}

func (p positive[T]) Type() string { return "N" }

func (p positive[T]) String() string {
	if *p.value == 0 {
		return ""
	}
	return fmt.Sprint(*p.value)
}

func (p positive[T]) Set(text string) (err error) {
	if *p.value, err = p.parse(strings.ToLower(text)); err != nil || *p.value <= 0 {
		return errors.New("give a value above zero, as in 8, 30s or 64MiB")
	}
	return nil
}
