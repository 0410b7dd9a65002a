//go:build integration

package integration

import (
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var fleetLogs = flag.Int("fleet.logs", 120, "the number of logs that the fleet records and checks")

// fleetKiller stands before the real stampede on the hosts' PATH. The first
// time that shard 2 runs, it is killed after its third result. It writes to
// a pipe of one page, so that it cannot finish first.
const fleetKiller = `#!/bin/sh
case "$*" in *"--shard 2/"*)
	if mkfifo "$HOME/results" 2>/dev/null; then
		exec 3<>"$HOME/results"
		perl -e 'fcntl(STDOUT, 1031, 4096) or die' >&3 # F_SETPIPE_SZ
		%[1]s "$@" >&3 &
		for _ in 1 2 3; do read -r line <&3 && printf '%%s\n' "$line"; done
		kill -KILL $!
		wait $!
		echo $? >"$HOME/killed"
		exit 137
	fi
esac
echo "$*" >>"$HOME/checked"
exec %[1]s "$@"
`

// fleetSSHD starts a private sshd on loopback whose sessions live in home, and
// returns the ssh command that reaches it under any host name.
func fleetSSHD(t *testing.T, home string) (ssh string) {
	t.Helper()
	keys := t.TempDir()
	for _, key := range []string{"host", "user"} {
		run(t, keys, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).want(t, exitPass)
	}
	if os.Geteuid() == 0 {
		// As root, sshd insists on the empty folder that its system service would have made.
		if err := os.MkdirAll("/run/sshd", 0o755); err != nil {
			t.Fatal(err)
		}
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	port := free.Addr().(*net.TCPAddr).Port
	if err := free.Close(); err != nil {
		t.Fatal(err)
	}
	writeFile(t, filepath.Join(keys, "sshd_config"), fmt.Sprintf(`ListenAddress 127.0.0.1:%[1]d
HostKey %[2]s/host
AuthorizedKeysFile %[2]s/user.pub
PidFile %[2]s/pid
AuthenticationMethods publickey
StrictModes no
PermitUserRC no
SetEnv HOME=%[3]s TMPDIR=%[4]s PATH=%[3]s:%[5]s:/usr/bin:/bin
ForceCommand cd && exec sh -c "$SSH_ORIGINAL_COMMAND"
`, port, keys, home, os.TempDir(), binDir))
	writeFile(t, filepath.Join(keys, "known_hosts"), "lab "+readFile(t, filepath.Join(keys, "host.pub")))
	writeFile(t, filepath.Join(keys, "ssh_config"), fmt.Sprintf(`HostName 127.0.0.1
Port %[1]d
HostKeyAlias lab
UserKnownHostsFile %[2]s/known_hosts
IdentityFile %[2]s/user
IdentitiesOnly yes
BatchMode yes
KexAlgorithms curve25519-sha256
`, port, keys))

	sshd := command(t, keys, "/usr/sbin/sshd", "-D", "-e", "-f", filepath.Join(keys, "sshd_config"))
	wait := start(t, sshd)
	t.Cleanup(func() {
		if ended := wait(); t.Failed() {
			t.Log(ended)
		}
	})
	// It writes its process id once it listens.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(keys, "pid")); err == nil {
			return "ssh -F " + filepath.Join(keys, "ssh_config")
		} else if time.Now().After(deadline) {
			t.Fatal("sshd did not start")
		}
	}
}

func TestFleetResumesAfterAKilledWorkerAndEqualsOneProcess(t *testing.T) {
	t.Parallel()
	const shards, faultyLogs = 4, 3
	home, dir := t.TempDir(), t.TempDir()
	writeFile(t, filepath.Join(home, "stampede"), fmt.Sprintf(fleetKiller, filepath.Join(binDir, "stampede")))
	writeFile(t, filepath.Join(dir, "hosts"), "lab1\nlab2\n")
	env := append(os.Environ(), "PARALLEL_SSH="+fleetSSHD(t, home), "PARALLEL_HOME="+t.TempDir(), "TRIES=1", "BATCH="+strconv.Itoa(*fleetLogs/4))
	fleet := func(stage string, count int, flags ...string) ran {
		t.Helper()
		cmd := command(t, dir, filepath.Join(repoDir, "docs/examples/fleet.sh"), append([]string{stage, "hosts", ".", strconv.Itoa(count)}, flags...)...)
		cmd.Env = env
		return start(t, cmd)()
	}

	good := *fleetLogs - faultyLogs
	fleet("record", good, "--target", "mem").want(t, exitPass)
	for i := range faultyLogs {
		run(t, dir, "stampede", "run", "--target", "mem", "--fault", "lost-write", "--ops", "20000", "-o", fmt.Sprintf("logs/faulty-%d.arrows.zst", i)).want(t, exitViolation)
	}

	cut := fleet("check", shards).want(t, exitViolation, "Some shards failed", "merge: invalid", "shard 2/4 is cut short after 3 of")
	if status := readFile(t, filepath.Join(home, "killed")); status != "137\n" {
		t.Fatalf("the worker ended with status %q, and not by the kill:\n%s", status, cut)
	}
	merged := fleet("check", shards, "--json").want(t, exitViolation).reports(t)
	if checked := readFile(t, filepath.Join(home, "checked")); strings.Count(checked, "\n") != shards {
		t.Errorf("resuming should run only the killed shard, but these ran to their end:\n%s", checked)
	}

	alone := run(t, dir, "stampede", "check", "logs", "--json").want(t, exitViolation).reports(t)
	if len(alone) != *fleetLogs || len(merged) != len(alone) {
		t.Fatalf("want %d results, but one process gave %d and the fleet %d", *fleetLogs, len(alone), len(merged))
	}
	for i, want := range alone {
		if got := merged[i]; got.Log != want.Log || got.Verdict != want.Verdict || got.Ops != want.Ops || !slices.Equal(got.rules(), want.rules()) {
			t.Errorf("result %d: the fleet says %+v, and one process %+v", i, got, want)
		}
	}
}
