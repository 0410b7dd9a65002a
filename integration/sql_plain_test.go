//go:build integration

package integration

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

var sqlPlainFlags = []string{"--no-keys", "--no-returning", "--autocommit"}

// plain is the cluster behind a proxy that refuses keys, transactions and RETURNING with
// the given SQLSTATE, and most questions about itself. meddle gets what is left.
func (c sqlCluster) plain(t *testing.T, code string, meddle sqlMeddler) sqlCluster {
	t.Helper()
	return c.proxy(t, func(x sqlExchange) []byte {
		for _, word := range []string{"PRIMARY KEY", "BEGIN", "COMMIT", "RETURNING", "SHOW", "SET SESSION", ";", "information_schema"} {
			if strings.Contains(x.query, word) {
				return sqlError(code, word+" is not supported")
			}
		}
		return meddle(x)
	}).sqlCluster
}

func TestSQLPlain(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	for _, code := range []string{"0A000", "XX000"} {
		t.Run("each refusal with "+code+" names its flag", func(t *testing.T) {
			p := c.plain(t, code, sqlExchange.pass)
			p.run(t).want(t, exitInvalid, "pass --no-keys --no-returning --autocommit\n")
			for i, flag := range sqlPlainFlags {
				p.run(t, sqlPlainFlags[(i+1)%3], sqlPlainFlags[(i+2)%3]).want(t, exitInvalid, "pass "+flag)
			}
			if left := c.tables(t, ""); left != "" {
				t.Errorf("%s is left behind", left)
			}
		})
	}

	sqlSeries(t, "pass-plain", func(t *testing.T) {
		r := c.plain(t, "0A000", sqlExchange.pass).run(t, append(sqlPlainFlags, "--json", "--ops", "1000", "-o", sqlLogPath(t))...)
		got := r.want(t, exitPass, "lost-update, since no increment returned its total", "changed-insert").report(t)
		if got.figure(t, "committed")+got.figure(t, "mismatches") != 1000 || got.figure(t, "inserts_verified") != got.figure(t, "committed_insert_select") {
			t.Errorf("want 1000 commits or mismatches, and all inserts verified: %+v", got.Evidence)
		}
	})

	sqlSeries(t, "plain-dropped-update", func(t *testing.T) {
		var updates atomic.Int64
		p := c.plain(t, "0A000", func(x sqlExchange) []byte {
			if x.isUpdate() && updates.Add(1)%1000 == 0 {
				x.query = strings.Replace(x.query, "v + 1", "v", 1)
			}
			return x.pass()
		})
		wantSQLFinding(t, p.run(t, append(sqlPlainFlags, "--json", "--ops", "3600", "-o", sqlLogPath(t))...), "lost-write")
	})

	t.Run("the server's own level is relied on", func(t *testing.T) {
		p := c.proxy(t, func(x sqlExchange) []byte {
			x.query = strings.Replace(x.query, "SHOW transaction_isolation", "SELECT 'strict serializable'", 1)
			// The pause comes after the snapshot, so that inserts overlap on any machine.
			x.query = strings.Replace(x.query, "_rows WHERE generation = 0 RETURNING", "_rows, pg_sleep(0.005) WHERE generation = 0 RETURNING", 1)
			return x.pass()
		})
		wantSQLFinding(t, p.run(t, "--json", "--autocommit", "--action", "insert-select", "--ops", "100"), "stale-read")
	})

	t.Run("an action that never commits", func(t *testing.T) {
		c := c.fresh(t)
		c.onCreate(t, "counter", "BEFORE UPDATE", "RAISE serialization_failure")
		c.run(t, "--ops", "60").want(t, exitInconclusive, "no update committed", "no select-update committed")
	})

	t.Run("an outage of class XX", func(t *testing.T) {
		var lies atomic.Int64
		p := c.proxy(t, sqlLiar("XXUUU", "result is ambiguous", &lies))
		p.run(t, "--ops", "40", "--action", "update").want(t, exitViolation, "internal-error", "--unknown XXUUU")
		got := p.run(t, "--json", "--ops", "40", "--action", "update", "--unknown", "XXUUU").want(t, exitPass).report(t)
		if got.figure(t, "unknown") != 4 || got.figure(t, "declared") != 4 || got.figure(t, "last_read") != 40 {
			t.Errorf("want 4 unknown attempts that committed: %+v", got.Evidence)
		}
	})
}

// pool is the cluster behind a PgBouncer with fewer connections than a run has workers.
func (c sqlCluster) pool(t *testing.T, mode string) sqlCluster {
	t.Helper()
	c.port = 6000 + int(sqlNames.Add(1))
	cmd := command(t, repoDir, postgresScript(), "pool", c.dir, mode, strconv.Itoa(c.port))
	wait := start(t, cmd)
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Kill)
		if r := wait(); t.Failed() {
			t.Logf("%.3000s", r)
		}
	})
	sqlAwait(t, "PgBouncer", func() bool {
		conn, err := net.Dial("unix", filepath.Join(c.dir, fmt.Sprint(".s.PGSQL.", c.port)))
		return err == nil && conn.Close() == nil
	})
	return c
}

func TestSQLBehindPgBouncer(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	sqlSeries(t, "pass-transaction-pool", func(t *testing.T) {
		c.wantPass(t, c.pool(t, "transaction").run(t, "--json", "--ops", "600", "-o", sqlLogPath(t)))
	})

	sqlSeries(t, "pass-statement-pool", func(t *testing.T) {
		p := c.pool(t, "statement")
		p.run(t).want(t, exitInvalid, "pass --autocommit")
		got := p.run(t, "--json", "--autocommit", "--ops", "600", "-o", sqlLogPath(t)).want(t, exitPass).report(t)
		if got.figure(t, "committed")+got.figure(t, "failed") != 600 || got.figure(t, "committed") < 400 {
			t.Errorf("want 600 certain outcomes, most of them commits: %+v", got.Evidence)
		}
	})

	t.Run("the level is in force, and does not leak", func(t *testing.T) {
		c := c.fresh(t)
		c.query(t, "CREATE TABLE levels (level text)")
		c.onCreate(t, "", "AFTER INSERT OR UPDATE", `IF TG_OP = 'UPDATE' OR TG_TABLE_NAME LIKE '%rows' THEN
			INSERT INTO levels VALUES (current_setting('transaction_isolation')); END IF; RETURN NULL`)
		p := c.pool(t, "transaction")
		for _, test := range []struct{ flags, want string }{{"--isolation serializable", "serializable"}, {"--action update", "read committed"}} {
			p.run(t, append(strings.Fields(test.flags), "--ops", "200")...).want(t, exitPass)
			if got := c.query(t, "WITH gone AS (DELETE FROM levels RETURNING level) SELECT string_agg(DISTINCT level, ', ') FROM gone"); got != test.want {
				t.Errorf("with %s, commits ran at %s", test.flags, got)
			}
		}
	})
}
