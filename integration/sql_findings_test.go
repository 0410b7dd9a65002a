//go:build integration

package integration

import (
	"flag"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

var (
	sqlLogs = flag.String("sql-logs", "", "write the logs of the SQL tests to this folder, to make fixtures from")
	sqlRuns = flag.Int("sql-runs", 1, "repeat each SQL scenario that depends on timing so many times")
)

// sqlSeries runs a scenario as often as -sql-runs says.
func sqlSeries(t *testing.T, name string, scenario func(t *testing.T)) {
	t.Helper()
	for range *sqlRuns {
		t.Run(name, scenario)
	}
}

// sqlLogPath is where the running test records.
func sqlLogPath(t *testing.T) string {
	dir := *sqlLogs
	if dir == "" {
		dir = t.TempDir()
	}
	return filepath.Join(dir, filepath.Base(t.Name())+".arrows.zst")
}

// wantSQLFinding requires a violation of rule, and of no others than those that follow from it.
func wantSQLFinding(t *testing.T, r ran, rule string, consequences ...string) report {
	t.Helper()
	got := r.want(t, exitViolation).report(t)
	rules := got.rules()
	if !slices.Contains(rules, rule) || slices.ContainsFunc(rules, func(other string) bool { return other != rule && !slices.Contains(consequences, other) }) {
		t.Fatalf("got %v, want %s and at most %v:\n%s", rules, rule, consequences, r)
	}
	// A shrunk log holds only the witness.
	shrunk := filepath.Join(t.TempDir(), "witness.arrows.zst")
	stampede(t, "shrink", got.Log, "-o", shrunk).want(t, 0)
	if alone := stampede(t, "check", "--json", shrunk).want(t, exitViolation).report(t); !slices.Contains(alone.rules(), got.Findings[0].Rule) {
		t.Errorf("the witness of %s breaks %v", got.Findings[0].Rule, alone.rules())
	}
	return got
}

func TestSQLFindings(t *testing.T) {
	t.Parallel()
	cluster := newSQLCluster(t)
	record := func(t *testing.T, c sqlCluster, flags string) ran {
		return c.run(t, append(strings.Fields(flags), "--json", "--keep-going", "--ops", "300", "-o", sqlLogPath(t))...)
	}

	t.Run("read-committed", func(t *testing.T) {
		got := wantSQLFinding(t, record(t, cluster, "--action select-update --isolation read-committed"), "lost-update", "lost-write", "went-backwards")
		if got.figure(t, "committed") != 300 || got.figure(t, "last_read") >= 300 {
			t.Errorf("want 300 commits and a lower count: %+v", got.Evidence)
		}
	})

	t.Run("false-40001", func(t *testing.T) {
		var lies atomic.Int64
		p := cluster.proxy(t, sqlLiar("40001", "could not serialize access", &lies))
		got := wantSQLFinding(t, record(t, p.sqlCluster, "--action update,select-update"), "failed-write-committed")
		if excess := got.figure(t, "last_read") - got.figure(t, "lower_bound"); excess != lies.Load() {
			t.Errorf("the counter is %d too high after %d lies", excess, lies.Load())
		}
	})

	t.Run("false-40001-insert", func(t *testing.T) {
		var lies atomic.Int64
		p := cluster.proxy(t, sqlLiar("40001", "could not serialize access", &lies))
		got := wantSQLFinding(t, record(t, p.sqlCluster, "--action insert-select --isolation repeatable-read"), "failed-insert-committed")
		if n := int64(got.Findings[0].Count); n != lies.Load() {
			t.Errorf("%d rows are accused after %d lies", n, lies.Load())
		}
	})

	t.Run("false-serializable", func(t *testing.T) {
		p := cluster.proxy(t, func(x sqlExchange) []byte {
			x.query = strings.Replace(x.query, "SERIALIZABLE", "REPEATABLE READ", 1)
			return x.pass()
		})
		wantSQLFinding(t, record(t, p.sqlCluster, "--action insert-select"), "stale-read")
	})

	for _, test := range []struct {
		name, table, when, body, flags string
		rules                          []string
	}{
		{"undone-update", "counter", "BEFORE UPDATE", "RETURN OLD", "--action update", []string{"lost-write", "lost-update"}},
		{"undone-update-without-returning", "counter", "BEFORE UPDATE", "RETURN OLD", "--no-returning --action update", []string{"lost-write"}},
		{"skipped-update", "counter", "BEFORE UPDATE", "RETURN NULL", "", []string{"row-count", "lost-write"}},
		{"doubled-update", "counter", "BEFORE UPDATE", "NEW.v = NEW.v + 1; RETURN NEW", "--action update", []string{"phantom-write"}},
		{"internal-error", "counter", "BEFORE UPDATE", "IF NEW.v = 100 THEN RAISE data_corrupted; END IF; RETURN NEW", "--action update", []string{"internal-error"}},
		{"lost-insert", "rows", "AFTER INSERT", "EXECUTE 'DELETE FROM ' || TG_TABLE_NAME || ' WHERE attempt = 7'; RETURN NULL",
			"--action insert-select --no-returning --workers 1", []string{"lost-insert"}},
		{"duplicate-insert", "rows", "AFTER INSERT",
			"IF NEW.n = 7 THEN EXECUTE format('INSERT INTO %I VALUES (%s, 8, %s)', TG_TABLE_NAME, NEW.generation, NEW.attempt); END IF; RETURN NULL",
			"--action insert-select --workers 1", []string{"duplicate-insert", "changed-insert"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := cluster.fresh(t)
			c.onCreate(t, test.table, test.when, test.body)
			wantSQLFinding(t, record(t, c, test.flags), test.rules[0], test.rules[1:]...)
		})
	}

	t.Run("lost-table", func(t *testing.T) {
		cmd := cluster.command(t, "--json", "--action", "update", "--duration", "1h", "-o", sqlLogPath(t))
		wait := start(t, cmd)
		cluster.awaitCommits(t, 50)
		cluster.query(t, "DROP TABLE "+cluster.tables(t, "counter"))
		wantSQLFinding(t, wait().want(t, exitViolation, "found its table gone"), "lost-write")
	})

	t.Run("asynchronous-commit", func(t *testing.T) {
		wait := start(t, cluster.command(t, "--json", "--action", "update", "--duration", "1h", "--dsn", "synchronous_commit=off", "-o", sqlLogPath(t)))
		cluster.awaitCommits(t, 50)
		cluster.query(t, "CHECKPOINT")
		// How much a crash loses depends on when the log writer last ran, so it is held still.
		writer, err := strconv.Atoi(cluster.query(t, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'"))
		if err != nil {
			t.Fatal(err)
		}
		sqlAwait(t, "the log writer to stop between its rounds", func() bool {
			if err := syscall.Kill(writer, syscall.SIGSTOP); err != nil {
				t.Fatal(err)
			}
			idle := cluster.query(t, "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'walwriter'") == "WalWriterMain"
			if !idle {
				_ = syscall.Kill(writer, syscall.SIGCONT)
			}
			return idle
		})
		cluster.awaitCommits(t, 300)
		seen := cluster.counter(t)
		cluster.control(t, "kill")
		cluster.control(t, "start")
		r := wait().want(t, exitViolation, "synchronous_commit=off")
		if got := wantSQLFinding(t, r, "lost-write", "lost-update", "went-backwards"); got.figure(t, "lower_bound") < int64(seen)-8 {
			t.Errorf("the counter had reached %d: %+v", seen, got.Evidence)
		}
	})
}
