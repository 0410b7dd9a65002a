package fabric

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stampede/stampede/recorder/internal/device"
)

func TestParse(t *testing.T) {
	for address, want := range map[string]Target{
		"iscsi://127.0.0.1:99/iqn.2026-01.test:a/1": {ISCSI, "127.0.0.1:99", "iqn.2026-01.test:a", 1},
		"ISCSI://[::1]/iqn.a/0":                     {ISCSI, "[::1]:3260", "iqn.a", 0},
		"nvme-tcp://localhost/nqn.a":                {NVMeTCP, "localhost:4420", "nqn.a", 0},
		"nvme-tcp://localhost/nqn.a/2":              {NVMeTCP, "localhost:4420", "nqn.a", 2},
		"iscsi://localhost/iqn.a":                   {},
		"iscsi://user:secret@localhost/iqn.a/1":     {},
		"nvme-tcp:///nqn.a":                         {},
		"nvme-tcp://localhost/nqn.a,traddr=other":   {},
		"nvme-tcp://localhost/nqn.a?nsid=2":         {},
	} {
		if got, err := Parse(address); got != want || (err == nil) != (want != Target{}) || err != nil && strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %+v and %v", address, got, err)
		}
	}
}

func TestOneDiskIsKnownUnderEverySpelling(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"iscsi://localhost/iqn.a/1", "iscsi://127.0.0.1:3261/IQN.A/1"}: true,
		{"iscsi://localhost/iqn.a/0", "iscsi://localhost/iqn.a/1"}:      false,
		{"nvme-tcp://localhost/nqn.a", "nvme-tcp://localhost/nqn.a/1"}:  true,
		{"nvme-tcp://localhost/nqn.a", "nvme-tcp://localhost/nqn.b"}:    false,
	} {
		if got := (Portals{}).Same(pair[0], pair[1]); got != want {
			t.Errorf("%v: got %v", pair, got)
		}
	}
}

func TestATargetThatThisMachineUsesIsRefused(t *testing.T) {
	sysfs := t.TempDir()
	session := filepath.Join(sysfs, "class/iscsi_session/session1")
	if err := errors.Join(os.MkdirAll(session, 0o755), os.WriteFile(session+"/targetname", []byte("iqn.used\n"), 0o644)); err != nil {
		t.Fatal(err)
	}
	if used, free := (Target{Name: "iqn.used"}).RefuseAttached(sysfs), (Target{Name: "iqn.free"}).RefuseAttached(sysfs); !errors.Is(used, device.ErrUnusable) || free != nil {
		t.Errorf("got %v and %v", used, free)
	}
}

func FuzzParse(f *testing.F) {
	f.Add("iscsi://127.0.0.1:99/iqn.2026-01.test:a/1")
	f.Fuzz(func(t *testing.T, address string) {
		if got, err := Parse(address); err == nil && (got.Name == "" || strings.ContainsAny(got.Name, ",=/ \n")) {
			t.Errorf("%q has the name %q", address, got.Name)
		}
	})
}
