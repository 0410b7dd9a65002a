//go:build integration

package integration

import (
	"slices"
	"testing"
)

// `make test-plans` runs every Linux plan in full.

func runLinuxPlan(t *testing.T, name string, args ...string) ran {
	t.Helper()
	return stampede(t, append([]string{"run", "--plan", "linux/" + name, "--json", "--duration", "2s"}, args...)...)
}

func TestLinuxExt4NeedsItsBarriers(t *testing.T) {
	oneCut := []string{"--set", "crashes=1", "--set", "during=", "--set"}
	r := runLinuxPlan(t, "ext4", append(oneCut, "MOUNT=barrier=0")...).want(t, exitViolation, "of disk1").report(t)
	if !slices.Contains(r.rules(), "not-durable") {
		t.Errorf("without barriers: got %v, want a durable write that the cut took", r.rules())
	}
	r = runLinuxPlan(t, "ext4", append(oneCut, "MOUNT=barrier=1")...).want(t, exitPass).report(t)
	if r.figure(t, "durable_writes_verified") == 0 {
		t.Error("with barriers: no durable write was verified")
	}
}

func TestLinuxRAID5RebuildsAMemberWithLargeSectors(t *testing.T) {
	r := runLinuxPlan(t, "raid5", "--set", "crashes=0", "--set", "during=act rebuild", "--set", "sector=4096").want(t, exitPass).report(t)
	if r.figure(t, "command_1_writes_verified") == 0 || r.figure(t, "injected_delay") == 0 {
		t.Error("no write was verified across a rebuild, or no request was delayed")
	}
}
