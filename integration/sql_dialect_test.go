//go:build integration

package integration

import (
	"strings"
	"sync/atomic"
	"testing"
)

// calling is a server that gives this answer to version().
func calling(version string, meddle sqlMeddler) sqlMeddler {
	return func(x sqlExchange) []byte {
		x.query = strings.Replace(x.query, "version()", "'"+version+"'", 1)
		return meddle(x)
	}
}

// materialize has the limits that Materialize's docs give, at a default level. Below strict
// serializable it gives the oldest answer that it may to a read of the counter.
func (c sqlCluster) materialize(t *testing.T, level string, meddle sqlMeddler) sqlCluster {
	t.Helper()
	const strictRead = "BEGIN ISOLATION LEVEL STRICT SERIALIZABLE; SELECT"
	c = c.fresh(t)
	c.query(t, "ALTER DATABASE "+c.database+" SET default_transaction_isolation = serializable")
	return c.proxy(t, calling("PostgreSQL 9.5 on x86_64-unknown-linux-gnu (Materialize 26.0.0)", func(x sqlExchange) []byte {
		switch {
		case strings.HasPrefix(x.query, strictRead):
			x.query = strings.Replace(x.query, "STRICT ", "", 1)
		case strings.Contains(x.query, "PRIMARY KEY"), strings.Contains(x.query, "RETURNING"), strings.Contains(x.query, "BEGIN"):
			return sqlError("XX000", "not supported")
		case x.query == "SHOW transaction_isolation":
			x.query = "SELECT '" + level + "'"
		case level != "strict serializable" && strings.HasPrefix(x.query, "SELECT v FROM") && strings.Contains(x.query, "_counter"):
			x.query = "SELECT 0"
		}
		return meddle(x)
	})).sqlCluster
}

func TestSQLDialects(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)

	for _, test := range []struct {
		version, code, message string
		exit                   int
	}{
		{"CockroachDB CCL v25.2.0", "XXUUU", "rpc error", exitPass},
		{"CockroachDB CCL v25.2.0", "XX000", "internal error: assertion failed", exitViolation},
		{"PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu", "XX000", "Timed out: Write RPC", exitPass},
		{"PostgreSQL 15.2-YB-2.25.0.0-b0 on x86_64-pc-linux-gnu", "XX001", "corruption", exitViolation},
		{"PostgreSQL 9.5 on x86_64 (Materialize 26.0.0)", "XX000", "timed out", exitPass},
		{"PostgreSQL 9.5 on x86_64 (Materialize 26.0.0)", "XX000", "internal error: negative multiplicity", exitViolation},
	} {
		t.Run(test.version+" says "+test.message, func(t *testing.T) {
			var lies atomic.Int64
			liar := sqlLiar(test.code, test.message, &lies)
			p := c.proxy(t, calling(test.version, func(x sqlExchange) []byte {
				x.query = strings.Replace(x.query, "SHOW transaction_isolation", "SELECT 'strict serializable'", 1)
				return liar(x)
			}))
			if p.run(t, "--ops", "40", "--action", "update").want(t, test.exit, test.code); lies.Load() == 0 {
				t.Error("no error was sent")
			}
		})
	}

	t.Run("a balancer that sends questions to a standby", func(t *testing.T) {
		c.proxy(t, func(x sqlExchange) []byte {
			if x.query == "SHOW transaction_read_only" {
				x.query = "SELECT 'on'"
			}
			return x.pass()
		}).run(t, "--ops", "4").want(t, exitPass)
	})

	t.Run("Materialize needs only its DSN", func(t *testing.T) {
		p := c.materialize(t, "strict serializable", sqlExchange.pass)
		p.run(t, "--ops", "300").want(t, exitPass, "the server is Materialize")
		p.run(t, "--action", "select-update").want(t, exitInvalid, "Materialize does not take")
		p.run(t, "--isolation", "serializable").want(t, exitInvalid, "strict-serializable, not serializable")
	})

	for level, exit := range map[string]int{"serializable": exitPass, "strict serializable": exitViolation} {
		t.Run("stale answers of Materialize at "+level, func(t *testing.T) {
			var stale sqlMeddler
			p := c.materialize(t, level, func(x sqlExchange) []byte { return stale(x) })
			stale = p.staleZeros(t, 10)
			p.run(t, "--ops", "1000", "--action", "update,compare-and-set").want(t, exit, map[int]string{exitPass: "allows stale reads", exitViolation: "did not match"}[exit])
		})
	}
}
