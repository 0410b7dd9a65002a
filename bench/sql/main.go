// Command sql compares the commit rate of `stampede sql --action update` with
// pgbench's, for the same statement, clients and protocol, on a private cluster.
//
// Stampede is the whole program: it also reads the counter, writes its log and
// checks it meanwhile. With synchronous_commit=off the disk drops out, and the
// clients' own cost shows.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/stampede/stampede/checker"
)

const (
	postgres  = "scripts/postgres.sh"
	table     = "CREATE TABLE counter (id bigint PRIMARY KEY, v bigint NOT NULL); INSERT INTO counter VALUES (1, 0)"
	statement = "UPDATE counter SET v = v + 1 WHERE id = 1 RETURNING v;\n"
)

type bench struct {
	cluster         string
	rounds, seconds int
}

func main() {
	var b bench
	flag.IntVar(&b.rounds, "rounds", 3, "turns that each program takes; the median counts")
	flag.IntVar(&b.seconds, "seconds", 3, "length of a turn")
	flag.Parse()
	log.SetFlags(0)
	if b.rounds < 1 || b.seconds < 1 {
		log.Fatal("-rounds and -seconds must be at least 1")
	}
	if err := b.run(); err != nil {
		log.Fatal(err)
	}
}

func (b *bench) run() (err error) {
	if b.cluster, err = output(postgres, "create"); err != nil {
		return fmt.Errorf("%w (run this from the root of the repository)", err)
	}
	defer func() {
		_, removeErr := output(postgres, "remove", b.cluster)
		err = errors.Join(err, removeErr)
	}()
	if _, err := output("go", "build", "-o", b.cluster, "./cmd/stampede"); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.cluster, "update.sql"), []byte(statement), 0o600); err != nil {
		return err
	}
	fmt.Printf("%-18s %7s %11s %11s %6s\n", "synchronous_commit", "clients", "stampede/s", "pgbench/s", "ratio")
	for _, synchronous := range []string{"on", "off"} {
		for _, clients := range []int{1, 8} {
			if err := b.compare(synchronous, clients); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bench) compare(synchronous string, clients int) error {
	dsn := fmt.Sprintf("host=%s port=5432 user=postgres dbname=postgres options=-csynchronous_commit=%s", b.cluster, synchronous)
	var ours, theirs []float64
	for range b.rounds {
		our, err := b.stampede(dsn, strconv.Itoa(clients))
		if err != nil {
			return err
		}
		their, err := b.pgbench(dsn, strconv.Itoa(clients))
		if err != nil {
			return err
		}
		ours, theirs = append(ours, our), append(theirs, their)
	}
	our, their := slices.Sorted(slices.Values(ours))[b.rounds/2], slices.Sorted(slices.Values(theirs))[b.rounds/2]
	fmt.Printf("%-18s %7d %11.0f %11.0f %6.2f\n", synchronous, clients, our, their, our/their)
	return nil
}

func (b *bench) stampede(dsn, clients string) (perSecond float64, err error) {
	text, err := output(filepath.Join(b.cluster, "stampede"), "sql", "--json", "--dsn", dsn, "--action", "update",
		"--workers", clients, "--duration", fmt.Sprint(b.seconds, "s"))
	var r checker.Result
	if err == nil {
		err = json.Unmarshal([]byte(text), &r)
	}
	for _, figure := range r.Evidence {
		if figure.Name == "committed" {
			perSecond = float64(figure.Count) / float64(b.seconds)
		}
	}
	return perSecond, err
}

var pgbenchRate = regexp.MustCompile(`tps = ([\d.]+) \(without`)

// pgbench gets a fresh table for each turn, as Stampede does.
func (b *bench) pgbench(dsn, clients string) (perSecond float64, err error) {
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

// output runs a program without the user's PG* variables, which could lead it to another server.
func output(program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") })
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
