package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/stampede/stampede/cmd/internal/recordflags"
	"github.com/stampede/stampede/recorder/sql"
)

func sqlCommand() *cobra.Command {
	var (
		live    liveFlags
		actions []string
	)
	o := sql.Options{Workers: 8, IOTimeout: 10 * time.Second, ReconnectTimeout: time.Minute}
	cmd := &cobra.Command{
		Use:     "sql [--dsn DSN]",
		GroupID: groupTest,
		Short:   "Look for lost updates in a server that speaks PostgreSQL's protocol",
		Long: `Many clients increment one row, and insert rows that depend on what they read, in tables
made for the run and dropped after it. Every value read must agree with what the server
said had committed, also across crashes, restarts, power cuts and commands of your own.

The PG* variables, the service file and the password file apply as they do for psql.`,
		Example: `  stampede sql --dsn postgres://tester@localhost/scratch
  stampede sql --dsn "host=db1 dbname=scratch" --duration 10m -o failover.arrows.zst
  stampede sql --server "postgres -D data" --storage data --crashes 5
  stampede sql --no-keys --no-returning --autocommit                only plain SQL
  stampede sql --action select-update --isolation read-committed    see a lost update`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageError(cmd, errors.New("sql takes no arguments: give the DSN as one quoted word after --dsn"))
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			for _, action := range actions {
				o.Actions = append(o.Actions, sql.Action(action))
			}
			o.Outputs = live.outputs()
			if o.Notices = cmd.ErrOrStderr(); term.IsTerminal(int(os.Stderr.Fd())) {
				o.Progress = os.Stderr
			}
			return live.recordAndCheck(cmd, func(ctx context.Context, log io.Writer) error { return sql.Record(ctx, log, o) })
		},
	}
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return usageError(cmd, withoutValue(err)) })

	flags := cmd.Flags()
	flags.StringVar(&o.DSN, "dsn", "", "the server, as a `URL` or as keyword=value settings (default from the PG* variables)")
	flags.StringSliceVar(&actions, "action", nil, "the `NAMES` of the actions to mix: update, select-update, insert-select (default all)")
	flags.StringVar((*string)(&o.Isolation), "isolation", "",
		"the `LEVEL`: serializable, repeatable-read, read-committed (default serializable, but the server's own for update)")
	flags.Var(positive[int64]{&o.Ops, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }}, "ops", "stop after `N` attempts to write")
	flags.Var(positive[time.Duration]{&o.Duration, time.ParseDuration}, "duration", "stop after this `TIME` (default 10s, without --ops)")
	flags.Var(positive[int]{&o.Workers, strconv.Atoi}, "workers", "run `N` clients, each with a connection")
	flags.BoolVar(&o.NoReturning, "no-returning", false, "leave out RETURNING, for a server that lacks it")
	flags.BoolVar(&o.NoKeys, "no-keys", false, "make tables without a primary key, for a server that refuses one")
	flags.BoolVar(&o.Autocommit, "autocommit", false, "send no BEGIN, for a server or pooler that refuses transactions; leaves out select-update")
	flags.StringArrayVar(&o.Unknown, "unknown", nil, "a SQLSTATE, or `TEXT` in a message, that on this server is an ordinary outage and leaves the outcome open (repeatable)")
	flags.StringArrayVar(&o.NotCommitted, "not-committed", nil, "a SQLSTATE, or `TEXT` in a message, that on this server means a certain rollback (repeatable)")
	flags.Var(positive[time.Duration]{&o.IOTimeout, time.ParseDuration}, "io-timeout", "give up on one attempt or connection after this `TIME`")
	flags.Var(positive[time.Duration]{&o.ReconnectTimeout, time.ParseDuration}, "reconnect-timeout", "give up on a server that is down after this `TIME`")
	flags.Lookup("duration").DefValue = "0"
	recordflags.BindServer(flags, recordflags.Server{
		Command: &o.Server, CrashCommand: &o.CrashCommand, RecoverCommand: &o.RecoverCommand, Storage: &o.Storage,
		During: &o.During, StorageFaults: &o.StorageFaults, AllowServed: &o.AllowServed, StartTimeout: &o.StartTimeout,
	})
	recordflags.BindOutages(flags, &o.Crashes, &o.Restarts)
	live.bind(flags)
	for name, words := range map[string][]string{
		"action":    {string(sql.Update), string(sql.SelectUpdate), string(sql.InsertSelect)},
		"isolation": {string(sql.Serializable), string(sql.RepeatableRead), string(sql.ReadCommitted)},
	} {
		cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
	}
	return cmd
}

// withoutValue rewords an error of the flag parser, which would repeat a misplaced DSN and its password.
func withoutValue(err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		kind, _ := pflag.UnquoteUsage(invalid.GetFlag())
		advice := map[string]string{"N": ": give a whole number above zero", "TIME": ": give a duration such as 500ms or 10m"}
		return fmt.Errorf("--%s cannot take that value%s", invalid.GetFlag().Name, advice[kind])
	}
	if _, ok := errors.AsType[*pflag.ValueRequiredError](err); ok {
		return err
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("there is no flag --%s", unknown.GetSpecifiedName()[:strings.IndexAny(unknown.GetSpecifiedName()+" ", " :")])
	}
	return errors.New("a flag is misspelled: long ones begin with two dashes, as in --dsn")
}
