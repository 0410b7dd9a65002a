package recordflags

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/recorder"
)

func parse(args ...string) (recorder.Options, []string, error) {
	cmd := &cobra.Command{}
	flags := Bind(cmd)
	if err := cmd.ParseFlags(args); err != nil {
		return recorder.Options{}, nil, err
	}
	o, err := flags.Options()
	o.Command, o.Progress = nil, nil
	return o, flags.Args(), err
}

func TestArgsCarryEveryOptionToAnotherRecorder(t *testing.T) {
	t.Setenv("UBLK_LINZ_WORKERS", " 7 ")
	want := recorder.Options{
		Target: "disk.img", Overwrite: true, OffsetBytes: 1 << 30, LengthBytes: 64 << 20, Contract: "regular", Connections: 2,
		Server: "serve 'a b'", CrashCommand: "off", RecoverCommand: "on", IOTimeout: time.Second, StartTimeout: time.Minute,
		Workload: "mixed", Ops: 5, Duration: time.Hour, Workers: 7, Blocks: 9, Idle: time.Millisecond, Crashes: 3,
		Seed: 11, Fault: "rmw-race:chunk=1MiB,rate=2", SizeBytes: 2 << 40, SectorBytes: 4096, WriteCache: true,
		Base: "base.img", Skip: []string{"zero", "fua", "extents"}, Also: []string{"a,b", "c"}, Via: []string{"sudo"}, SimpleReplies: true,
		AllowServed: true, Restarts: 2, During: []string{"x,y", "z"}, Act: true, SnapshotCommand: "snap", Snapshots: 4, SnapshotHolds: "acknowledged",
		Storage: "data", StorageFaults: []string{"power", "full"},
	}
	got, args, err := parse(append(strings.Fields(`-o - --target disk.img --overwrite --offset 1GiB --length 64m --contract regular --connections 2
		--crash-cmd off --recover-cmd on --io-timeout 1S --start-timeout 1m --workload mixed --ops 5 --duration 1h --blocks 9 --idle 1ms
		--crashes 3 --seed 11 --fault rmw-race:chunk=1MiB,rate=2 --size 2T --sector 4096 --write-cache
		--base base.img --skip Zero,fua --skip extents --also a,b --also c --via sudo --simple-replies --allow-served --restarts 2 --during x,y --during z
		--migrate --snapshot-cmd snap --snapshots 4 --snapshot-holds acknowledged --storage data --storage-faults power,full`), "--server", want.Server)...)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("%+v, %v", got, err)
	}
	t.Setenv("UBLK_LINZ_WORKERS", "")
	if got, _, err := parse(args...); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q gives %+v, %v", args, got, err)
	}
}

func TestTheEnvironmentOnlySetsDefaults(t *testing.T) {
	t.Setenv("UBLK_LINZ_OPS", "500")
	for args, want := range map[string]int64{"": 500, "--ops 9": 9, "--duration 1s": 0} {
		if o, _, err := parse(strings.Fields(args)...); err != nil || o.Ops != want {
			t.Errorf("%q: %d operations, %v", args, o.Ops, err)
		}
	}
	t.Setenv("UBLK_LINZ_OPS", "many")
	if _, _, err := parse(); err == nil || !strings.Contains(err.Error(), "UBLK_LINZ_OPS") {
		t.Error(err)
	}
}

func TestDoubtfulValuesAreRefused(t *testing.T) {
	for _, arg := range []string{"--ops=0", "--workers=-1", "--duration=10", "--duration=0s", "--offset=1MB", "--offset=-1", "--length=1.5G", "--length=9000P"} {
		if _, _, err := parse(arg); err == nil || !strings.Contains(err.Error(), "give ") {
			t.Errorf("%s: %v", arg, err)
		}
	}
}

func TestATypedZeroOrBlankNeverWidensOrWeakensARun(t *testing.T) {
	for _, arg := range []string{"--length=0", "--length=0M", "--size=0", "--blocks=0", "--snapshots=0", "--base=", "--storage=", "--snapshot-cmd= ", "--skip=,"} {
		if _, _, err := parse(arg); err == nil {
			t.Errorf("%s is taken", arg)
		}
	}
	if o, _, err := parse("--crashes=0", "--restarts=0", "--offset=0", "--seed=0"); err != nil || !reflect.DeepEqual(o, recorder.Options{}) {
		t.Errorf("%+v, %v", o, err)
	}
}

func TestCreateLog(t *testing.T) {
	path := filepath.Join(t.TempDir(), "run.arrows.zst")
	// The first log stays empty, so it is removed, and the second can have its name.
	for _, content := range []string{"", "kept"} {
		log, err := CreateLog(path)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := log.Write([]byte(content)); err != nil || log.Close() != nil {
			t.Fatal(err)
		}
	}
	_, err := CreateLog(path)
	if content, _ := os.ReadFile(path); err == nil || string(content) != "kept" {
		t.Errorf("%q, %v", content, err)
	}
}
