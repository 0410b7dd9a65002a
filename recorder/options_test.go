package recorder

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/spec"
)

func TestBadOptionsAreRefusedBeforeAnythingIsWritten(t *testing.T) {
	const path = "no-such-disk.img"
	backend := &ram{data: make([]byte, 1<<20)}
	for want, o := range map[string]Options{
		"add --overwrite":                       {Target: path},
		"--workload: choose":                    {Target: "mem", Workload: "fast"},
		"--contract: choose":                    {Target: "mem", Contract: "strict"},
		"no fault":                              {Target: "mem", Fault: "gremlin"},
		"add --crashes":                         {Target: "mem", Fault: "flush-ignored"},
		"not both":                              {Target: "mem", Ops: 1, Duration: time.Second},
		"--crashes: give a whole number from 0": {Target: "mem", Crashes: -1},
		"--workers: give":                       {Target: "mem", Workers: 5000},
		"multiples of 4096":                     {Target: "mem", SizeBytes: 1 << 20, OffsetBytes: 512},
		"leaves no room":                        {Target: "mem", SizeBytes: 1 << 20, OffsetBytes: 1 << 19, LengthBytes: 1 << 20},
		"--blocks 1000 needs":                   {Target: "mem", SizeBytes: 1 << 20, Blocks: 1000},
		"apply to the built-in disk":            {Target: path, Overwrite: true, Fault: "lost-write"},
		"give --offset and --length":            {Target: path, Overwrite: true, SizeBytes: 4096},
		"give --server or":                      {Target: path, Overwrite: true, Crashes: 1},
		"need --crashes":                        {Target: path, Overwrite: true, Commands: spec.Commands{CrashCommand: "true"}},
		"need --target":                         {Commands: spec.Commands{Server: "true"}},
		"needs SizeBytes":                       {Backend: backend},
		"must be a Crasher":                     {Backend: backend, SizeBytes: 1 << 20, Crashes: 1},
		"Target is mem or ublk":                 {Backend: backend, SizeBytes: 1 << 20, Target: path},
		"must be an Actor":                      {Backend: backend, SizeBytes: 1 << 20, Act: true},
		"must be a Snapshotter":                 {Backend: backend, SizeBytes: 1 << 20, Snapshots: 1},
		"--skip: choose":                        {Target: "mem", Skip: []string{"Zero", "trim"}},
		"add --migrate":                         {Target: "mem", Fault: firstFaultNeeding(t, "--migrate")},
		"add --base":                            {Target: "mem", Fault: firstFaultNeeding(t, "--base"), Base: "zeros"},
		"--restarts needs the --server":         {Target: "mem", Restarts: 1},
		"--during: it may not be empty":         {Target: "mem", Commands: spec.Commands{During: []string{" "}}},
		"--snapshot-cmd needs --target":         {Target: "mem", Commands: spec.Commands{SnapshotCommand: "true"}},
		"--snapshot-holds needs":                {Target: "mem", SnapshotHolds: "flushed"},
		"flushed, acknowledged":                 {Target: "mem", Snapshots: 1, SnapshotHolds: "all"},
		"--snapshots: give":                     {Target: "mem", Snapshots: 1 << 16},
		"need the --snapshot-cmd":               {Target: path, Overwrite: true, Snapshots: 1},
		"give the command to --during":          {Target: path, Overwrite: true, Act: true},
		"--via and --also need":                 {Target: "mem", Paths: spec.Paths{Also: []string{path}}},
		"--also needs a path":                   {Target: path, Overwrite: true, Paths: spec.Paths{Also: []string{"mem"}}},
		"one for each path":                     {Target: path, Overwrite: true, Paths: spec.Paths{Also: []string{path, path}}, Workers: 2},
		"a run takes at most":                   {Target: path, Overwrite: true, Paths: spec.Paths{Also: slices.Repeat([]string{path}, 1000)}},
		"--storage needs the --server":          {Target: path, Overwrite: true, Underside: spec.Underside{Storage: "data"}},
		"a raw image or the word zeros":         {Target: "mem", Base: path},
		"target with sectors of 1000":           {Backend: backend, SizeBytes: 1 << 20, SectorBytes: 1000},
	} {
		var log bytes.Buffer
		err := Record(t.Context(), &log, o)
		if err == nil || errors.Is(err, ErrAborted) || !strings.Contains(err.Error(), want) || log.Len() > 0 {
			t.Errorf("want %q and no log, got %v and %d bytes", want, err, log.Len())
		}
	}
}

func TestNamesTakeAnyLetterCase(t *testing.T) {
	h := recorded(t, Options{Target: "MEM", Workload: "Basic", Contract: "Regular", Ops: 2}).header
	if h.Target != "mem" || h.Workload != "basic" || h.Contract != "regular" {
		t.Errorf("%+v", h)
	}
}

func firstFaultNeeding(t *testing.T, flag string) string {
	t.Helper()
	for line := range strings.Lines(FaultHelp()) {
		if strings.Contains(line, "needs "+flag) {
			return strings.Fields(line)[0]
		}
	}
	t.Fatal("no fault needs", flag)
	return ""
}

func TestSkippedCommandsAreNotSent(t *testing.T) {
	sent := map[string]func(formats.Operation) bool{
		"zero": is(formats.Zero), "discard": is(formats.Discard), "flush": is(formats.Flush),
		"fua": func(op formats.Operation) bool { return op.Call.Flags&formats.FUA != 0 },
	}
	for skipped := range sent {
		h := recorded(t, Options{Target: "mem", SizeBytes: 1 << 20, Ops: 1500, Crashes: 2, Skip: []string{strings.ToUpper(skipped)}})
		for name, match := range sent {
			if n := h.count(match); (n == 0) != (name == skipped) {
				t.Errorf("without %s, %d of %s were sent", skipped, n, name)
			}
		}
		if !h.header.Device.WriteCache || strings.Join(h.header.Settings.Skip, ",") != skipped {
			t.Errorf("%+v", h.header)
		}
	}
}
