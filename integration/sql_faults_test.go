//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// wantServerGone requires that no process is left in the cluster's folder, where all of PostgreSQL's work.
func (c sqlCluster) wantServerGone(t *testing.T) {
	t.Helper()
	folders, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range folders {
		if dir, _ := os.Readlink(link); strings.HasPrefix(dir, c.dir) {
			t.Errorf("%s is still in %s", link, dir)
		}
	}
}

func TestSQLOwnServer(t *testing.T) {
	t.Parallel()
	c := makeSQLCluster(t, "init")
	t.Run("pass-own-server", func(t *testing.T) {
		got := c.run(t, "--json", "--ops", "1500", "--server", c.line("serve"), "--crashes", "2", "--restarts", "2",
			"--during", c.psql("CHECKPOINT"), "--during", c.psql("VACUUM"), "-o", sqlLogPath(t)).want(t, exitPass).report(t)
		if got.figure(t, "crashes") != 2 || got.figure(t, "restarts") != 2 || got.figure(t, "commands") < 2 ||
			got.figure(t, "commits_across_actions") < got.figure(t, "committed")/2 {
			t.Errorf("want most commits verified across all the actions: %+v", got.Evidence)
		}
		c.wantServerGone(t)
	})

	t.Run("a command that stops the server", func(t *testing.T) {
		c.run(t, "--ops", "300", "--server", c.line("serve"), "--during", c.line("stop")).want(t, exitPass, "commits were verified across")
		c.wantServerGone(t)
	})

	t.Run("a command that fails", func(t *testing.T) {
		c.run(t, "--ops", "300", "--server", c.line("serve"), "--during", "echo no such standby; false").want(t, exitInconclusive, "no such standby")
		c.wantServerGone(t)
	})

	t.Run("a server that does not start", func(t *testing.T) {
		c.run(t, "--server", c.line("serve", "-c", "fsync=perhaps")).want(t, exitInvalid, "requires a Boolean value")
	})

	t.Run("a server that does not start again", func(t *testing.T) {
		once := "mkdir " + filepath.Join(t.TempDir(), "started") + " && " + c.line("serve")
		c.run(t, "--ops", "100", "--server", once, "--crashes", "1").want(t, exitInconclusive, "did not come back", "DROP TABLE IF EXISTS")
	})
}

// cutPower runs PostgreSQL with a setting, as another user, on storage that loses power.
func cutPower(t *testing.T, setting string, args ...string) (sqlCluster, ran) {
	t.Helper()
	c := makeSQLCluster(t, "init")
	// The command runs between each cut and the next start, and fails if a process of the server is left.
	noneLeft := "! ls -l /proc/[0-9]*/cwd 2>/dev/null | grep " + c.dir
	r := c.run(t, append(args, "--json", "--server", c.line("serve", "-c", setting), "--storage", filepath.Join(c.dir, "data"),
		"--recover-cmd", noneLeft, "-o", sqlLogPath(t))...)
	if c.wantServerGone(t); strings.Contains(r.Stderr, "/cwd ->") {
		t.Errorf("a process outlived a cut:\n%s", r)
	}
	return c, r
}

func TestSQLPowerCuts(t *testing.T) {
	t.Parallel()
	losses := []string{"lost-write", "lost-update", "went-backwards", "lost-insert", "stale-read", "not-linearizable"}
	wantLoss := func(t *testing.T, r ran, rules []string) {
		t.Helper()
		first := r.want(t, exitViolation).report(t).Findings[0].Rule
		if wantSQLFinding(t, r, first, rules...); !slices.Contains(rules, first) {
			t.Errorf("the first finding is %s", first)
		}
	}

	sqlSeries(t, "pass-power-cuts", func(t *testing.T) {
		c, r := cutPower(t, "fsync=on", "--crashes", "3", "--ops", "800")
		if got := r.want(t, exitPass).report(t); got.figure(t, "crashes") != 3 || got.figure(t, "commits_across_actions") == 0 {
			t.Errorf("want commits verified across 3 cuts: %+v", got.Evidence)
		}
		// The server made this file through the faulty file system.
		if info, err := os.Stat(filepath.Join(c.dir, "data", "postmaster.opts")); err != nil || info.Sys().(*syscall.Stat_t).Uid == 0 {
			t.Errorf("the server's file is missing, or is root's: %v", err)
		}
	})

	sqlSeries(t, "power-cut-asynchronous-commit", func(t *testing.T) {
		_, r := cutPower(t, "synchronous_commit=off", "--crashes", "10", "--ops", "3000")
		wantLoss(t, r.want(t, exitViolation, "synchronous_commit=off"), losses)
	})

	sqlSeries(t, "power-cut-no-fsync", func(t *testing.T) {
		_, r := cutPower(t, "fsync=off", "--crashes", "10", "--ops", "3000")
		if r.Exit == exitInconclusive {
			r.want(t, exitInconclusive, "did not come back after a crash", "the server ended")
			return
		}
		// Torn pages can do more than lose: they can also kill the server that reads them.
		wantLoss(t, r, append(losses, "row-count", "internal-error", "failed-write-committed", "duplicate-insert", "failed-insert-committed", "changed-insert", "server-died"))
	})
}
