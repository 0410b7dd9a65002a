//go:build integration

package integration

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
)

// sqlConditional matches an UPDATE or DELETE of the compare-and-set action, and gives its verb, table and condition.
var sqlConditional = regexp.MustCompile(`^(UPDATE|DELETE)(?: FROM)? (\w+_registers) .*(WHERE id = \d+ AND v = \d+)$`)

// staleZeros is a server that judges one conditional statement in so many on a snapshot
// from a few statements earlier. If it matches no row there, that is the answer.
func (c sqlCluster) staleZeros(t *testing.T, oneIn int) sqlMeddler {
	t.Helper()
	const ageStatements = 8
	var mu sync.Mutex
	var count int
	old := c.connect(t)
	t.Cleanup(func() { _ = old.Close(context.Background()) })
	matchesNothing := func(table, condition string) bool {
		mu.Lock()
		defer mu.Unlock()
		switch count++; count % oneIn {
		case oneIn - ageStatements:
			_ = old.Exec(context.Background(), "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1").Close()
		case 0:
			results, err := old.Exec(context.Background(), "SELECT 1 FROM "+table+" "+condition+"; ROLLBACK").ReadAll()
			return err == nil && len(results[0].Rows) == 0
		}
		return false
	}
	return func(x sqlExchange) []byte {
		parts := sqlConditional.FindStringSubmatch(x.query)
		if parts == nil || !matchesNothing(parts[2], parts[3]) {
			return x.pass()
		}
		reply, _ := (&pgproto3.CommandComplete{CommandTag: []byte(parts[1] + " 0")}).Encode(nil)
		reply, _ = (&pgproto3.ReadyForQuery{TxStatus: 'I'}).Encode(reply)
		return reply
	}
}

func TestSQLCompareAndSet(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	record := func(t *testing.T, c sqlCluster, flags string) ran {
		return c.run(t, append(strings.Fields(flags), "--json", "--action", "compare-and-set", "-o", sqlLogPath(t))...)
	}

	for name, flags := range map[string]string{
		"read-committed": "--isolation read-committed", "repeatable-read": "--isolation repeatable-read", "serializable": "--isolation serializable",
		"keyless-read-committed": "--no-keys --no-returning --autocommit", "keyless-serializable": "--no-keys --isolation serializable",
	} {
		sqlSeries(t, "pass-registers-"+name, func(t *testing.T) {
			got := record(t, c, flags+" --ops 1100").want(t, exitPass).report(t)
			if got.figure(t, "keys_linearizable") < 16 || got.figure(t, "mismatches") == 0 || got.figure(t, "handovers") == 0 {
				t.Errorf("the pass rests on too little: %+v", got.Evidence)
			}
		})
	}

	sqlSeries(t, "stale-zero", func(t *testing.T) {
		p := c.proxy(t, c.staleZeros(t, 50))
		got := wantSQLFinding(t, p.run(t, "--json", "--ops", "100000", "--duration", "4s", "-o", sqlLogPath(t)), "not-linearizable")
		if f := got.Findings[0]; !strings.Contains(f.Summary, "did not match") || len(f.Witness) > 6 {
			t.Errorf("want a few statements, and one that did not match: %+v", f)
		}
	})

	// The writer holds its commit back for a while. A statement that expects its value does not wait for it, and matches nothing.
	t.Run("read committed skips a row whose old version does not match", func(t *testing.T) {
		c := c.fresh(t)
		c.onCreate(t, "registers", "AFTER UPDATE", "PERFORM pg_sleep(0.005); RETURN NULL")
		var inFlight sync.Map
		var skipped atomic.Int64
		values := regexp.MustCompile(`SET v = (\d+) WHERE id = \d+ AND v = (\d+)`)
		p := c.proxy(t, func(x sqlExchange) []byte {
			parts := values.FindStringSubmatch(x.query)
			if parts == nil {
				return x.pass()
			}
			written := make(chan bool, 1)
			inFlight.Store(parts[1], written)
			reply, tag := x.ask(x.query)
			if rival, racing := inFlight.Load(parts[2]); racing && tag == "UPDATE 0" && <-rival.(chan bool) {
				skipped.Add(1)
			}
			inFlight.Delete(parts[1])
			written <- tag == "UPDATE 1"
			close(written)
			return reply
		})
		if record(t, p.sqlCluster, "--ops 800").want(t, exitPass); skipped.Load() == 0 {
			t.Error("no statement passed over a write that was about to commit")
		}
	})

	t.Run("ignored-condition", func(t *testing.T) {
		p := c.proxy(t, func(x sqlExchange) []byte {
			x.query = strings.Replace(x.query, " AND v = ", " AND v >= ", 1)
			return x.pass()
		})
		wantSQLFinding(t, record(t, p.sqlCluster, "--ops 600"), "not-linearizable")
	})

	t.Run("two-rows", func(t *testing.T) {
		p := c.proxy(t, func(x sqlExchange) []byte {
			x.query = strings.Replace(x.query, "WHERE NOT EXISTS", "WHERE true OR EXISTS", 1)
			return x.pass()
		})
		wantSQLFinding(t, record(t, p.sqlCluster, "--ops 600 --no-keys --keep-going"), "row-count", "not-linearizable")
	})
}
