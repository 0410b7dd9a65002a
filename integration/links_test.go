//go:build integration

package integration

import (
	"path/filepath"
	"strings"
	"testing"
)

// linkedTarget is reached through a link, behind which a server listens on d.sock.
var linkedTarget = []string{"--target", "nbd+unix:///?socket=near.sock", "--link", "unix:near.sock=unix:d.sock", "--overwrite"}

func TestALinkBeforeAnNBDServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	sparseFile(t, dir, 16<<20)
	// With several threads, nbdkit 1.32 may abort when a connection is cut.
	const server = "exec nbdkit -f -t 1 -U d.sock file disk"
	r := runWith(t, dir, linkedTarget, "--server", server, "--ops", "4000", "--io-timeout", "3s", "--restarts", "1", "--crashes", "1", "-o", "run.arrows.zst", "--html", "pages").want(t, exitPass)
	if got := r.report(t); got.figure(t, "crashes") != 1 || got.figure(t, "reopens") < 2 || got.figure(t, "injected_link_delay") == 0 {
		t.Error(r)
	}
	if pages, _ := filepath.Glob(filepath.Join(dir, "pages", "*.html")); len(pages) == 0 || !strings.Contains(readFile(t, pages[len(pages)-1]), "a link failed") {
		t.Error("the page does not show the link's faults:", pages)
	}
	run(t, dir, "stampede", "replay", "run.arrows.zst", "--target", crashTarget, "--overwrite", "--server", server).want(t, exitInvalid, "give 1 --link")
}

// nbdkit's tmpdisk gives each connection a disk of its own.
func TestALinkFindsAServerThatForgetsWithItsConnection(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	flags := append([]string{"--server", "exec nbdkit -f -t 1 -U d.sock tmpdisk 16M command='truncate -s $size $disk'", "--link-faults", "cut"}, linkedTarget...)
	runWith(t, dir, flags, "--ops", "100000", "-o", "run.arrows.zst").want(t, exitViolation, "on a ", "of link 1")
	run(t, dir, "stampede", append([]string{"replay", "run.arrows.zst"}, flags...)...).want(t, exitViolation)
}

func TestALinkHidesNoOlderServerAndMustBeUsed(t *testing.T) {
	t.Parallel()
	disk, _ := safetyDisk(t, 1<<20)
	before, dir := readFile(t, disk), standingServer(t, disk).Dir
	runWith(t, dir, linkedTarget, "--server", "sleep 3600", "--reset-cmd", "truncate -s 0 "+disk).want(t, exitInvalid, "already served")
	if readFile(t, disk) != before {
		t.Error("the older server's disk was written")
	}
	run(t, dir, "stampede", "run", "--target", "mem", "--ops", "1000", "--link", "unix:near.sock=unix:d.sock").want(t, exitInconclusive, "carried nothing")
	run(t, dir, "stampede", "run", "--target", "mem", "--link", "unix:d.sock=unix:far.sock").want(t, exitInvalid, "cannot listen")
}

func TestALinkBeforeASQLServer(t *testing.T) {
	t.Parallel()
	c := newSQLCluster(t)
	linked := c
	linked.port++
	got := linked.run(t, "--json", "--ops", "1500", "--io-timeout", "3s", "--link", "unix:"+c.dir+"/.s.PGSQL.5433=unix:"+c.dir+"/.s.PGSQL.5432").want(t, exitPass)
	if got.report(t).figure(t, "injected_link_cut") == 0 {
		t.Error(got)
	}
}
