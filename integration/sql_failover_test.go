//go:build integration

package integration

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// sqlPair is a primary and its standby.
type sqlPair struct{ primary, standby sqlCluster }

func newSQLPair(t *testing.T, synchronous bool) sqlPair {
	t.Helper()
	primary := newSQLCluster(t)
	p := sqlPair{primary, makeSQLCluster(t, "standby", primary.dir)}
	state := "async"
	if synchronous {
		state = "sync"
		primary.set(t, "synchronous_standby_names", "*")
	}
	sqlAwait(t, "the standby", func() bool {
		return primary.query(t, "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'") == state
	})
	return p
}

func (c sqlCluster) set(t *testing.T, name, value string) {
	t.Helper()
	c.query(t, fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	c.query(t, "SELECT pg_reload_conf()")
}

func (p sqlPair) dsn() string { return "host=" + p.primary.dir + "," + p.standby.dir }

// sender is the primary's process that feeds the standby. While it is stopped, nothing more gets there.
func (p sqlPair) sender(t *testing.T) int {
	t.Helper()
	pid, err := strconv.Atoi(p.primary.query(t, "SELECT pid FROM pg_stat_replication"))
	if err != nil {
		t.Fatal(err)
	}
	return pid
}

// stall is a shell line that stops the sender for good, at a moment when it holds no lock that the primary needs.
func (p sqlPair) stall(t *testing.T) string {
	t.Helper()
	return fmt.Sprintf(`until kill -STOP %[1]d && %[2]s | grep -q WalSenderMain; do kill -CONT %[1]d || exit; done`,
		p.sender(t), p.primary.psql("SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'walsender'"))
}

// psql is a shell line that prints the answer to a query.
func (c sqlCluster) psql(query string) string {
	return fmt.Sprintf(`timeout 5 '%s' tool psql -XAt '%s' -c "%s"`, postgresScript(), c.dsn(), query)
}

// sqlUntil is a shell line that waits, though not for ever, until a query is true.
func sqlUntil(psql string) string {
	return "for i in $(seq 100); do " + psql + " | grep -q t && break; sleep 0.1; done"
}

// failOver has the run itself kill the primary, once the shell line before has ended, and promote the standby.
func (p sqlPair) failOver(t *testing.T, before string, args ...string) ran {
	t.Helper()
	return p.primary.run(t, append(args, "--json", "--dsn", p.dsn(), "-o", sqlLogPath(t), "--crashes", "1",
		"--crash-cmd", before+"; "+p.primary.line("kill"), "--recover-cmd", p.standby.line("promote"))...)
}

func TestSQLFailover(t *testing.T) {
	t.Parallel()
	wantPass := func(t *testing.T, p sqlPair, r ran) report {
		t.Helper()
		got := p.standby.wantPass(t, r.want(t, exitPass, "It also used "+p.primary.dir, "DROP TABLE IF EXISTS stampede_"))
		if got.figure(t, "crashes") != 1 || got.figure(t, "servers") != 2 || got.figure(t, "commits_across_actions") == 0 {
			t.Errorf("want commits verified across one failover: %+v", got.Evidence)
		}
		return got
	}

	sqlSeries(t, "pass-synchronous-failover", func(t *testing.T) {
		p := newSQLPair(t, true)
		wantPass(t, p, p.failOver(t, "true", "--ops", "1000"))
	})

	t.Run("after the last attempt", func(t *testing.T) {
		p := newSQLPair(t, true)
		wantPass(t, p, p.failOver(t, "sleep 1", "--ops", "100"))
	})

	// A cancelled wait for the standby would show its commit, to the read with which each client reconnects.
	sqlSeries(t, "pass-failover-after-timeouts", func(t *testing.T) {
		p := newSQLPair(t, true)
		// Those that have timed out are still there, beside their successors.
		timedOut := p.primary.psql("SELECT count(*) > 12 FROM pg_stat_activity WHERE application_name = 'stampede'")
		r := p.failOver(t, p.stall(t)+"; "+sqlUntil(timedOut), "--duration", "500ms", "--io-timeout", "2s", "--keep-commands")
		if got := wantPass(t, p, r); got.figure(t, "unknown") == 0 || !strings.Contains(sqlLogText(t, got.Log), "i/o timeout") {
			t.Errorf("no attempt timed out: %+v", got.Evidence)
		}
	})

	sqlSeries(t, "asynchronous-failover", func(t *testing.T) {
		p := newSQLPair(t, false)
		lags := p.primary.psql("SELECT pg_current_wal_flush_lsn() - sent_lsn > 20000 FROM pg_stat_replication")
		r := p.failOver(t, p.stall(t)+"; "+sqlUntil(lags), "--duration", "500ms")
		got := wantSQLFinding(t, r, "lost-write", "lost-update", "went-backwards", "lost-insert", "stale-read", "not-linearizable")
		if notes := strings.Join(got.Findings[0].Notes, " "); !strings.Contains(notes, "went to "+p.standby.dir) {
			t.Errorf("the finding does not name the standby: %s", notes)
		}
	})
}

func TestSQLLeavesAStandbyAlone(t *testing.T) {
	t.Parallel()
	p := newSQLPair(t, false)
	p.standby.set(t, "recovery_min_apply_delay", "300ms")

	t.Run("while the primary restarts", func(t *testing.T) {
		restart := p.primary.line("stop") + " && sleep 0.2 && " + p.primary.line("start")
		got := p.primary.wantPass(t, p.primary.run(t, "--json", "--dsn", p.dsn(), "--ops", "600", "--during", restart))
		if got.figure(t, "commands") == 0 || got.figure(t, "commits_across_actions") == 0 {
			t.Errorf("want commits verified across a command: %+v", got.Evidence)
		}
	})

	t.Run("behind a host that hangs", func(t *testing.T) {
		dir := t.TempDir()
		hung, err := net.Listen("unix", filepath.Join(dir, ".s.PGSQL.5432"))
		if err != nil {
			t.Fatal(err)
		}
		defer hung.Close()
		p.primary.run(t, "--dsn", "host="+dir+","+p.standby.dir+","+p.primary.dir, "--io-timeout", "1s", "--ops", "10", "--workers", "1").want(t, exitPass)
	})

	t.Run("when the primary is gone for good", func(t *testing.T) {
		wait := start(t, p.primary.command(t, "--dsn", p.dsn(), "--duration", "1h", "--reconnect-timeout", "300ms"))
		p.primary.awaitCommits(t, 50)
		p.primary.control(t, "kill")
		wait().want(t, exitInconclusive, "the server is read-only", "DROP TABLE IF EXISTS")
	})
}
