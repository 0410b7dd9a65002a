package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/spec"
)

func sqlCommand() *cobra.Command {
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
		Args: noArguments("give the DSN as one quoted word after --dsn"),
	}
	bindLive(cmd, spec.RecordSQL, func(ctx context.Context, l *live, _ []string) error { return l.once(ctx, l.RecordSQL) })
	return cmd
}
