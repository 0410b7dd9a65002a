//go:build integration

package integration

import (
	"os"
	"path/filepath"
	"strings"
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
