//go:build integration

package integration

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
)

func TestSQLPassesOnAHealthyServer(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	for _, flags := range []string{"", "--isolation serializable", "--isolation repeatable-read", "--no-returning"} {
		t.Run("mixed "+flags, func(t *testing.T) {
			got := c.wantPass(t, c.run(t, append(strings.Fields(flags), "--json", "--ops", "600")...))
			if committed, failed := got.figure(t, "committed"), got.figure(t, "failed"); committed+failed != 600 || got.figure(t, "conflicts") == 0 {
				t.Errorf("want 600 certain outcomes, with conflicts among them: %+v", got.Evidence)
			}
			if got.figure(t, "last_read") != got.figure(t, "lower_bound") || got.figure(t, "slack") != 0 {
				t.Errorf("want an exact count: %+v", got.Evidence)
			}
		})
	}
	for _, level := range []string{"serializable", "REPEATABLE READ"} {
		for _, action := range []string{"update", "select-update", "insert-select"} {
			t.Run(action+" at "+level, func(t *testing.T) {
				got := c.run(t, "--dsn", c.dsn(), "--json", "--ops", "200", "--action", action, "--isolation", level).want(t, exitPass).report(t)
				if n := got.figure(t, "committed_"+strings.ReplaceAll(action, "-", "_")); n != got.figure(t, "committed") {
					t.Errorf("another action ran: %+v", got.Evidence)
				}
			})
		}
	}

	t.Run("the table of rows stays small", func(t *testing.T) {
		c := c.fresh(t)
		c.onCreate(t, "rows", "AFTER INSERT", `IF NEW.attempt % 64 = 0 THEN
			EXECUTE 'INSERT INTO sizes SELECT count(*) FROM ' || TG_TABLE_NAME; END IF; RETURN NULL`)
		c.query(t, "CREATE TABLE sizes (n int)")
		got := c.run(t, "--json", "--ops", "2000", "--action", "insert-select", "--isolation", "repeatable-read").want(t, exitPass).report(t)
		most, _ := strconv.Atoi(c.query(t, "SELECT max(n) FROM sizes"))
		if verified := got.figure(t, "inserts_verified"); verified != 2000 || most < 256 || most > 1024 {
			t.Errorf("%d rows were verified, and the table held up to %d", verified, most)
		}
	})
}

func TestSQLPassesThroughServerFaults(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	for _, level := range []string{"serializable", "repeatable-read"} {
		t.Run("terminated backends at "+level, func(t *testing.T) {
			got := c.wantPass(t, c.during(t, func() {
				for range 5 {
					c.query(t, "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'stampede'")
					c.awaitCommits(t, 50)
				}
			}, "--isolation", level))
			if n := got.figure(t, "sqlstate_57P01"); n < 2 {
				t.Errorf("only %d replies were 57P01", n)
			}
		})

		t.Run("statement timeouts at "+level, func(t *testing.T) {
			timeouts := func() int { return strings.Count(c.serverLog(t), "due to statement timeout") }
			got := c.wantPass(t, c.during(t, func() {
				holder := c.connect(t)
				before := timeouts()
				if err := holder.Exec(t.Context(), "BEGIN; LOCK TABLE "+c.tables(t, "")+" IN EXCLUSIVE MODE").Close(); err != nil {
					t.Fatal(err)
				}
				sqlAwait(t, "timeouts", func() bool { return timeouts() >= before+16 })
				if err := holder.Close(context.Background()); err != nil {
					t.Fatal(err)
				}
				c.awaitCommits(t, 100)
			}, "--isolation", level, "--dsn", "statement_timeout=200"))
			if n := got.figure(t, "sqlstate_57014"); n < 8 {
				t.Errorf("only %d replies were 57014", n)
			}
		})

		t.Run("kill and restart at "+level, func(t *testing.T) {
			recoveries := func() int { return strings.Count(c.serverLog(t), "automatic recovery in progress") }
			before, log := recoveries(), t.TempDir()+"/run.arrows.zst"
			c.wantPass(t, c.during(t, func() {
				for range 2 {
					c.control(t, "kill")
					c.control(t, "start")
					c.awaitCommits(t, 100)
				}
			}, "--isolation", level, "-o", log))
			if n, waits := recoveries()-before, strings.Count(sqlLogText(t, log), "is waiting"); n != 2 || waits < 2 {
				t.Errorf("the server recovered %d times, and clients waited %d times", n, waits)
			}
		})
	}
}

// sqlLogText gives all that a log holds, as JSON Lines.
func sqlLogText(t *testing.T, log string) string {
	t.Helper()
	return stampede(t, "convert", log, "-o", "-").want(t, 0).Stdout
}

func TestSQLPassesThroughNetworkFaults(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	for _, level := range []string{"serializable", "repeatable-read"} {
		t.Run("cuts around COMMIT at "+level, func(t *testing.T) {
			var commits, updates, before, after, late atomic.Int64
			p := c.proxy(t, func(x sqlExchange) []byte {
				if x.isUpdate() {
					updates.Add(1)
				}
				if !x.commits() {
					return x.pass()
				}
				switch commits.Add(1) % 36 {
				case 10:
					before.Add(1)
				case 20:
					after.Add(1)
					x.pass()
				case 30:
					late.Add(1)
					_ = x.client.Close()
					_, _ = x.ask("SELECT pg_sleep(0.01)")
					x.pass()
				default:
					return x.pass()
				}
				return nil
			})
			log := t.TempDir() + "/run.arrows.zst"
			got := c.wantPass(t, p.run(t, "--json", "--ops", "1500", "--isolation", level, "-o", log))
			cuts := before.Load() + after.Load() + late.Load()
			if late.Load() == 0 || got.figure(t, "unknown") != cuts {
				t.Errorf("want an unknown outcome for each of %d cuts: %+v", cuts, got.Evidence)
			}
			if logged := strings.Count(sqlLogText(t, log), `"text":"update"`); int64(logged) != updates.Load() {
				t.Errorf("the log has %d updates, but %d were sent", logged, updates.Load())
			}
		})
	}

	// Each proxy makes the reply to a real commit look like a failure that proves nothing.
	for _, code := range []string{"40003", "57014", "57P02", "08006", "ZZ999"} {
		t.Run(code+" is unknown", func(t *testing.T) {
			var lies atomic.Int64
			got := c.proxy(t, sqlLiar(code, "doubt", &lies)).run(t, "--json", "--ops", "100", "--action", "update").want(t, exitPass).report(t)
			if lies.Load() != 10 || got.figure(t, "sqlstate_"+code) != 10 || got.figure(t, "slack") != 10 || got.figure(t, "last_read") != 100 {
				t.Errorf("after %d lies: %+v", lies.Load(), got.Evidence)
			}
		})
	}

	for name, test := range map[string]struct {
		refuse sqlMeddler
		flags  []string
	}{
		"the ROLLBACK tag":    {func(x sqlExchange) []byte { reply, _ := x.ask("ROLLBACK"); return reply }, nil},
		"a declared SQLSTATE": {sqlRefuser("OC000", "no"), []string{"--not-committed", "oc000"}},
		"a declared message":  {sqlRefuser("XX000", "Restart read required at 17"), []string{"--not-committed", "restart read"}},
	} {
		t.Run(name+" is not committed", func(t *testing.T) {
			var commits atomic.Int64
			got := c.proxy(t, func(x sqlExchange) []byte {
				if x.commits() && commits.Add(1)%2 == 0 {
					return test.refuse(x)
				}
				return x.pass()
			}).run(t, append(test.flags, "--json", "--ops", "40", "--workers", "1", "--action", "select-update")...).want(t, exitPass).report(t)
			if got.figure(t, "failed") != 20 || got.figure(t, "last_read") != 20 {
				t.Errorf("want every second attempt to fail: %+v", got.Evidence)
			}
		})
	}

	t.Run("a reply that never comes is unknown", func(t *testing.T) {
		var updates atomic.Int64
		got := c.proxy(t, func(x sqlExchange) []byte {
			reply := x.pass()
			if x.isUpdate() && updates.Add(1) == 5 {
				x.outwait()
				return nil
			}
			return reply
		}).run(t, "--json", "--ops", "50", "--action", "update", "--workers", "2", "--io-timeout", "2s").want(t, exitPass).report(t)
		if got.figure(t, "unknown") == 0 || got.figure(t, "last_read") <= got.figure(t, "lower_bound") {
			t.Errorf("want an unknown attempt that committed: %+v", got.Evidence)
		}
	})

	// outage cuts the connection of the last attempt, and turns the next ones away.
	outage := func(t *testing.T, c sqlCluster, refusals int64, flags ...string) (*sqlProxy, ran) {
		var updates atomic.Int64
		var p atomic.Pointer[sqlProxy]
		p.Store(c.proxy(t, func(x sqlExchange) []byte {
			if x.isUpdate() && updates.Add(1) == 20 {
				p.Load().refusals.Store(refusals)
				return nil
			}
			return x.pass()
		}))
		return p.Load(), p.Load().run(t, append(flags, "--action", "update", "--workers", "1")...)
	}
	t.Run("the final read waits for the server", func(t *testing.T) {
		p, r := outage(t, c, 6, "--json", "--ops", "20")
		if got := r.want(t, exitPass).report(t); p.refusals.Load() > 0 || got.figure(t, "last_read") != 19 {
			t.Errorf("%d refusals are left: %+v", p.refusals.Load(), got.Evidence)
		}
	})
	for ops, reason := range map[int]string{20: "the final read did not succeed", 1000: "could send no attempt"} {
		t.Run("a server that stays down: "+reason, func(t *testing.T) {
			c := c.fresh(t)
			_, r := outage(t, c, 1<<30, "--ops", fmt.Sprint(ops), "--reconnect-timeout", "200ms")
			r.want(t, exitInconclusive, reason, "--reconnect-timeout", "DROP TABLE IF EXISTS "+c.tables(t, ""))
		})
	}
}

// sqlRefuser rolls a transaction back, and says so in its own way.
func sqlRefuser(code, message string) sqlMeddler {
	return func(x sqlExchange) []byte {
		_, _ = x.ask("ROLLBACK")
		return sqlError(code, message)
	}
}
