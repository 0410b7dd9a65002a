//go:build linux

package main

// Stampede also reads the counter, writes its log and checks it meanwhile. With
// synchronous_commit=off the disk drops out, and the clients' own cost shows.

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

const (
	postgres  = "scripts/postgres.sh"
	table     = "CREATE TABLE counter (id bigint PRIMARY KEY, v bigint NOT NULL); INSERT INTO counter VALUES (1, 0)"
	statement = "UPDATE counter SET v = v + 1 WHERE id = 1 RETURNING v;\n"
)

type sqlBench struct {
	cluster         string
	rounds, seconds int
}

func sqlBenchmark(flags *flag.FlagSet) runner {
	var b sqlBench
	flags.IntVar(&b.rounds, "rounds", 3, "turns that each program takes; the median counts")
	flags.IntVar(&b.seconds, "seconds", 3, "length of a turn")
	return b.run
}

func (b *sqlBench) run(ctx context.Context, _ string) (err error) {
	if b.rounds < 1 || b.seconds < 1 {
		return errors.New("-rounds and -seconds must be at least 1")
	}
	for _, variable := range os.Environ() {
		// Such a variable could lead a client to another server.
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			_ = os.Unsetenv(name) // it fails on no name
		}
	}
	if b.cluster, err = output(postgres, "create"); err != nil {
		return fmt.Errorf("%w (run this from the root of the repository)", err)
	}
	defer func() {
		_, removeErr := output(postgres, "remove", b.cluster)
		err = errors.Join(err, removeErr)
	}()
	if err := os.WriteFile(filepath.Join(b.cluster, "update.sql"), []byte(statement), 0o600); err != nil {
		return err
	}
	fmt.Printf("%-18s %7s %11s %11s %6s\n", "synchronous_commit", "clients", "stampede/s", "pgbench/s", "ratio")
	for _, synchronous := range []string{"on", "off"} {
		for _, clients := range []int{1, 8} {
			if err := b.compare(ctx, synchronous, clients); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *sqlBench) compare(ctx context.Context, synchronous string, clients int) error {
	dsn := fmt.Sprintf("host=%s port=5432 user=postgres dbname=postgres options=-csynchronous_commit=%s", b.cluster, synchronous)
	var ours, theirs []float64
	for range b.rounds {
		our, err := b.stampede(ctx, dsn, clients)
		if err != nil {
			return err
		}
		their, err := b.pgbench(dsn, strconv.Itoa(clients))
		if err != nil {
			return err
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	our, their := median(ours), median(theirs)
	fmt.Printf("%-18s %7d %11.0f %11.0f %6.2f\n", synchronous, clients, our, their, our/their)
	return nil
}

func (b *sqlBench) stampede(ctx context.Context, dsn string, clients int) (perSecond float64, err error) {
	s := session.Session{Run: spec.Run{Workers: clients, Duration: time.Duration(b.seconds) * time.Second}}
	s.Run.DSN, s.Run.Actions = dsn, []spec.Action{"update"}
	outcome, err := s.RecordSQL(ctx, "")
	if err != nil {
		return 0, err
	}
	defer os.Remove(outcome.Log)
	if outcome.Verdict != checker.Pass {
		return 0, fmt.Errorf("the verdict is %s: %s", outcome.Verdict, strings.Join(outcome.Reasons, "; "))
	}
	return figure(outcome.Result, "committed") / float64(b.seconds), nil
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+) \(without`)

// pgbench gets a fresh table for each turn, as Stampede does.
func (b *sqlBench) pgbench(dsn, clients string) (perSecond float64, err error) {
	if _, err := output(postgres, "tool", "psql", "--no-psqlrc", dsn, "--command", "DROP TABLE IF EXISTS counter; "+table); err != nil {
		return 0, err
	}
	text, err := output(postgres, "tool", "pgbench", "--no-vacuum", "--protocol=simple", "--file", filepath.Join(b.cluster, "update.sql"),
		"--client", clients, "--jobs", strconv.Itoa(runtime.GOMAXPROCS(0)), "--time", strconv.Itoa(b.seconds), dsn)
	if err != nil {
		return 0, err
	}
	match := pgbenchRate.FindStringSubmatch(text)
	if match == nil {
		return 0, fmt.Errorf("pgbench gave no rate:\n%s", text)
	}
	return strconv.ParseFloat(match[1], 64)
}

func output(program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
