//go:build integration

package integration

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stampede/stampede/formats"
)

// socketDir is a temporary folder whose name is short enough for a Unix socket.
func socketDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "stampede-") //nolint:usetesting // t.TempDir holds the test's long name
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func nbdSocket(dir string) string { return filepath.Join(dir, "socket") }

func nbdURI(dir string) string { return "nbd+unix:///?socket=" + nbdSocket(dir) }

func nbdFlags(dir, server string) []string {
	return []string{"--target", nbdURI(dir), "--overwrite", "--server", server}
}

func nbdkitFlags(dir, args string) []string {
	return nbdFlags(dir, fmt.Sprintf("nbdkit --foreground --unix %s %s", nbdSocket(dir), args))
}

func builtInServerFlags(dir, args string) []string {
	return nbdFlags(dir, fmt.Sprintf("stampede-record --serve --target '%s' --size 16GiB %s", nbdURI(dir), args))
}

func runWith(t *testing.T, dir string, target []string, more ...string) ran {
	t.Helper()
	return run(t, dir, "stampede", slices.Concat([]string{"run", "--json"}, target, more)...)
}

// Each server here fails a request that it did not advertise, so a clean log shows that none was sent.
func TestNBDClientKeepsToWhatNbdkitAdvertises(t *testing.T) {
	const everything = "Read Write Zero Discard Flush"
	for name, c := range map[string]struct {
		server      string
		sectorBytes int64
		connections int
		commands    string
	}{
		"everything":       {"memory 64M", 512, 3, everything},
		"oldest handshake": {"--mask-handshake 0 memory 64M", 512, 3, everything},
		"one connection":   {"--filter multi-conn memory 64M multi-conn-mode=disable", 512, 1, everything},
		"no zeroes":        {"--filter nozero memory 64M", 512, 3, "Read Write Discard Flush"},
		"strict sizes": {
			"--filter blocksize-policy memory 64M blocksize-minimum=4096 blocksize-maximum=64K blocksize-error-policy=error",
			4096, 3, everything,
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := socketDir(t)
			runWith(t, dir, nbdkitFlags(dir, c.server), "--connections", "3", "--ops", "5000", "--seed", "1", "-o", "log.arrows.zst").want(t, exitPass)
			device, commands := nbdCommands(t, filepath.Join(dir, "log.arrows.zst"))
			if device.SectorBytes != c.sectorBytes || device.Connections != c.connections || commands != c.commands {
				t.Errorf("got %+v and the commands %s, want %+v", device, commands, c)
			}
		})
	}
}

// nbdCommands names the commands in a log, all of which must have succeeded.
func nbdCommands(t *testing.T, path string) (formats.Device, string) {
	t.Helper()
	log, err := formats.Open(path, formats.ReadOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	ops, err := formats.Pair(log)
	if err != nil {
		t.Fatal(err)
	}
	sent := map[formats.Op]bool{}
	for _, op := range ops {
		if sent[op.Call.Op] = true; op.Outcome.Phase != formats.OK {
			t.Fatalf("a request failed: %+v: %+v", op, op.Outcome.Detail)
		}
	}
	var names []string
	for i, name := range strings.Fields("Read Write Zero Discard Flush") {
		if sent[formats.Read+formats.Op(i)] {
			names = append(names, name)
		}
	}
	return log.Header().Device, strings.Join(names, " ")
}

func TestNBDServerErrorsAreNoViolation(t *testing.T) {
	dir := socketDir(t)
	flags := nbdkitFlags(dir, "--log null --filter error memory 64M error=ENOSPC error-rate=2%")
	runWith(t, dir, flags, "--ops", "5000", "-o", "log.arrows.zst").want(t, exitPass)
	run(t, dir, "stampede", "convert", "log.arrows.zst", "-o", "log.jsonl").want(t, exitPass)
	if text, err := os.ReadFile(filepath.Join(dir, "log.jsonl")); err != nil || !strings.Contains(string(text), "ENOSPC") {
		t.Errorf("the server's error is not in the log (%v)", err)
	}
}

func TestNBDUnusableServersAreExplained(t *testing.T) {
	for want, server := range map[string]string{
		"read-only": "--readonly memory 1M",
		"oldstyle":  "--oldstyle memory 1M",
		"no export": "--filter exportname memory 1M exportname-strict=true exportname=other",
	} {
		dir := socketDir(t)
		runWith(t, dir, nbdkitFlags(dir, server), "--start-timeout", "2s").want(t, exitInvalid, want)
	}
}

func TestNBDCacheFilter(t *testing.T) {
	for mode, exit := range map[string]int{"writeback": exitPass, "unsafe": exitViolation} {
		t.Run(mode, func(t *testing.T) {
			dir := socketDir(t)
			flags := nbdkitFlags(dir, fmt.Sprintf("--filter cache file %s cache=%s", sparseFile(t, dir, 64<<20), mode))
			rules := runWith(t, dir, flags, "--skip", "extents", "--crashes", "3", "--ops", "3000").want(t, exit).report(t).rules()
			if exit == exitViolation && !slices.Equal(rules, []string{"not-durable"}) {
				t.Errorf("got the rules %q", rules)
			}
		})
	}
}

func TestNBDServerSuitsOtherClients(t *testing.T) {
	dir := socketDir(t)
	server := command(t, dir, "stampede-record", "--serve", "--target", nbdURI(dir), "--size", "8GiB", "--write-cache")
	ready, err := server.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	wait := start(t, server)
	if _, err := bufio.NewReader(ready).ReadString('\n'); err != nil {
		t.Fatal(wait())
	}
	run(t, dir, "nbdinfo", nbdURI(dir)).want(t, 0, "export-size: 8589934592",
		"can_flush: true", "can_fua: true", "can_multi_conn: true", "can_trim: true", "can_zero: true", "block_size_minimum: 512")
	run(t, dir, "qemu-io", "-f", "raw", nbdURI(dir),
		"-c", "write -f -P 7 5G 1M", "-c", "write -z -u 5G 4k", "-c", "flush", "-c", "read -P 0 5G 4k", "-c", "read -P 7 5242884k 1020k",
	).want(t, 0, "read 1044480/1044480 bytes")
	if err := server.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	wait().want(t, 0)
}
