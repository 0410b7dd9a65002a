package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/internal/secret"
)

// refuseMisplacedPasswords keeps a password out of the names of files, and so out of every report.
func refuseMisplacedPasswords(cmd *cobra.Command, args []string) (err error) {
	const advice = "an address with a password, which is not shown: a server's goes after --target, or after `sql --dsn`"
	if slices.ContainsFunc(args, secret.InAddress) && !cmd.Hidden {
		err = errors.New("in place of a file there is " + advice)
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = append(list.GetSlice(), strings.Join(list.GetSlice(), ","))
		}
		if kind := f.Value.Type(); kind != "ADDRESS" && kind != "COMMAND" && slices.ContainsFunc(values, secret.InAddress) {
			err = fmt.Errorf("--%s was given %s", f.Name, advice)
		}
	})
	if err != nil {
		return usageError(cmd, err)
	}
	return nil
}

// withoutValue rewords an error of the flag parser, which would repeat a misplaced secret.
func withoutValue(err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s cannot take that value: %w", invalid.GetFlag().Name, invalid.Unwrap())
	}
	if _, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return err
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("there is no flag --%s", unknown.GetSpecifiedName()[:strings.IndexAny(unknown.GetSpecifiedName()+" ", " :")])
	}
	return errors.New("a flag is misspelled, or a command is not in quotes: long flags begin with two dashes")
}
