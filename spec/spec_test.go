package spec

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
)

func parse(use Use, args ...string) (r Run, err error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	r.Bind(set, use|Unprivileged)
	err = set.Parse(args)
	return r, err
}

func TestFlagsFillTheirFields(t *testing.T) {
	want := Run{
		Target: "disk.img", Overwrite: true, OffsetBytes: 1 << 30, LengthBytes: 64 << 20, Contract: "regular", Ops: 5, Skip: []string{"zero", "fua", "extents"},
		Paths:     Paths{Also: []string{"a,b", "c"}, IOTimeout: time.Second},
		Underside: Underside{DiskBytes: []int64{1 << 30, 1000}},
	}
	got, err := parse(Record, strings.Fields(`--target disk.img --overwrite --offset 1GiB --length 64m --contract Regular --ops 5
		--skip Zero,fua --skip extents,zero --also a,b --also c --io-timeout 1S --disk 1G --disk 1000`)...)
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestEveryFlagSurvivesBeingSpelled(t *testing.T) {
	samples := map[string]string{"bool": "true", "N": "3", "TIME": "1m30s", "SIZE": "1536K"}
	for _, use := range []Use{Record, Replay, RecordSQL} {
		var args []string
		for _, f := range new(Run).flags(use | Unprivileged) {
			sample := slices.Concat(f.value.choices, []string{samples[f.value.kind]})[0]
			if sample == "" {
				sample = "some 'text', for " + f.name
			}
			args = append(args, "--"+f.name+"="+sample)
		}
		r, err := parse(use, args...)
		if err != nil {
			t.Fatal(err)
		}
		spelled := r.Args(use | Unprivileged)
		if again, err := parse(use, spelled...); err != nil || !reflect.DeepEqual(again, r) || len(spelled) < len(args) {
			t.Errorf("%q gives %+v, %v", spelled, again, err)
		}
	}
}

func TestADoubtfulValueNeverWidensOrWeakensARun(t *testing.T) {
	for _, arg := range []string{
		"--ops=0", "--workers=-1", "--duration=10", "--duration=0s", "--offset=1MB", "--offset=-1", "--length=1.5G", "--length=9000P",
		"--length=0", "--length=0M", "--size=0", "--blocks=0", "--snapshots=0", "--base=", "--storage=", "--snapshot-cmd= ", "--skip=,",
		"--target=", "--server=", "--kernel=", "--disk=0", "--server=nbdkit ...",
	} {
		if _, err := parse(Record, arg); err == nil {
			t.Errorf("%s is taken", arg)
		}
	}
	if r, err := parse(Record, "--crashes=0", "--restarts=0", "--offset=0", "--seed=0"); err != nil || !reflect.DeepEqual(r, Run{}) {
		t.Errorf("%+v, %v", r, err)
	}
}

func TestAPathIsNeverTheHostsByAccident(t *testing.T) {
	for args, refused := range map[string]bool{
		"--vm --target d.img --also vhost-user:v":             true,
		"--accel tcg --target d.img --also vhost-user:v":      true,
		"--vm --target nbd://h --also VHOST-USER:v":           true,
		"--disk 1G --target iscsi://h/i/1":                    true,
		"--vm --target d.img --via sudo":                      true,
		"--target d.img --also vhost-user:v":                  false,
		"--accel tcg --target nbd://h --also vhost-user:v":    false,
		"--disk 1G --target /dev/md0 --crashes 2 --sector 4K": false,
	} {
		r, err := parse(Record, strings.Fields(args+" --overwrite")...)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := r.Resolve(Record); (err != nil) != refused {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestASharedRunHoldsOnlyPrograms(t *testing.T) {
	r, err := parse(Record, "--target", "nbd://u:kumquat@h", "--server", "serve d.img key=kumquat", "--during", "move x", "--via", "sshpass -p kumquat ssh h")
	if err != nil {
		t.Fatal(err)
	}
	const want = "stampede run --target nbd://u:***@h --via sshpass ... --server serve ... --during move ..."
	if got := strings.Join(r.Shared().CommandLine(Record), " "); got != want || r.Via[0] != "sshpass -p kumquat ssh h" {
		t.Errorf("%s, and the run has %q", got, r.Via)
	}
	if got := r.Masker().Message("x says kumquat\n    x says kumquat"); got != "x says ***\n    *** says ***" {
		t.Error(got)
	}
	if r.KeepCommands = true; r.Shared().Server != r.Server {
		t.Error(r.Shared().Server)
	}
}
