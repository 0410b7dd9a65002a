// Package cprogram writes a reduced run as one C file, for a maintainer who has no Stampede.
//
// The file holds no command, only the name of the server's program. It takes the commands from its environment.
package cprogram

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/stampede/stampede/cmd/internal/reducer"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/replaylog"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/spec"
)

// The parts are joined in the order of their names. Only the first differs from run to run.
//
//go:embed c
var parts embed.FS

var head = template.Must(template.New("1-run.c.tmpl").Funcs(template.FuncMap{"comment": comment, "bit": bit}).ParseFS(parts, "c/*.tmpl"))

// maxRequests is far more than anyone would read.
const maxRequests = 200

// lookFor has the rules that are not about wrong data.
var lookFor = map[string]string{
	"unreadable": "UNREADABLE", "map-refused": "MAP_REFUSED", "server-died": "SERVER_DIED", "request-lost": "REQUEST_LOST", "kernel-bug": "KERNEL_BUG",
}

type facts struct {
	Rule, Server, LookFor string
	Steps                 []string
	// Needed names the variables of the environment that must be set, and Variables describes those that are not always there.
	Needed, Variables []string
	// PathOf has the path of each connection.
	PathOf                                                    []int
	Requests, Places, Rounds, Paths                           int
	BlockBytes, LowBytes, HighBytes, EndBytes, StrideBytes    int64
	Structured, Maps, Crashes, WriteCache, SnapshotNeedsFlush bool
	ChecksRest, RacesSettle, ChecksUnwritten                  bool
}

// Source returns the program for a run that breaks a rule under the flags o, or says what it cannot express.
func Source(run reducer.Run, rule string, o spec.Run) ([]byte, error) {
	requests, h := run.Requests(), run.Header
	switch {
	case len(requests) == 0 || len(requests) > maxRequests:
		return nil, fmt.Errorf("a C program takes up to %d requests, and this run is not reduced that far: give it more --time", maxRequests)
	case run.Faults() > 0:
		return nil, errors.New("a C program cannot inject faults below the server, which this run needs: --bundle gives a script that does")
	case o.IO == "buffered":
		return nil, errors.New("a C program does direct I/O, and this run needs --io buffered")
	}
	f := facts{
		Rule: rule, Server: secret.Program(o.Server), LookFor: cmp.Or(lookFor[rule], "WRONG_DATA"),
		Requests: len(requests), Places: run.Recipe.Places, Rounds: run.Recipe.Rounds, Paths: max(len(h.Paths), 1),
		BlockBytes: h.Device.BlockBytes, StrideBytes: run.Recipe.StrideBytes,
		LowBytes: h.Settings.OffsetBytes, HighBytes: h.Settings.OffsetBytes + h.Settings.LengthBytes,
		Structured: !o.SimpleReplies, WriteCache: h.Device.WriteCache, SnapshotNeedsFlush: h.SnapshotHolds != formats.HoldsAcknowledged,
		ChecksRest: !o.AllowUnstable, RacesSettle: cmp.Or(o.Contract, h.Contract) != formats.Relaxed, ChecksUnwritten: !o.AllowUnzeroed,
	}
	if rule == "wrong-base" {
		f.need("BASE", "")
	}
	w := stepWriter{facts: &f, run: run, flags: o, snapshots: map[uint16]uint64{}}
	for _, s := range replaylog.Stretches(formats.Events(requests), !run.Recipe.Unpaced) {
		w.stretch(s)
	}
	if f.EndBytes > f.HighBytes {
		return nil, errors.New("a C program keeps to the volume's first size, and this run needs it to grow")
	}
	// Every path is opened, as in the run.
	for path := range f.Paths {
		if !slices.Contains(f.PathOf, path) {
			f.PathOf = append(f.PathOf, path)
		}
	}
	var text bytes.Buffer
	if err := head.Execute(&text, f); err != nil {
		return nil, err
	}
	names, err := fs.Glob(parts, "c/*.c")
	for _, name := range names {
		part, readErr := parts.ReadFile(name)
		text.Write(part)
		err = errors.Join(err, readErr)
	}
	return text.Bytes(), err
}

func (f *facts) need(variable, meaning string) {
	if slices.Contains(f.Needed, variable) {
		return
	}
	if f.Needed = append(f.Needed, variable); meaning != "" {
		f.Variables = append(f.Variables, fmt.Sprintf("%-11s %s", variable, meaning))
	}
}

func bit(set bool) int {
	if set {
		return 1
	}
	return 0
}

// comment quotes a text so that it can neither end a C comment, open one, nor form a trigraph.
func comment(text string) string {
	return strings.NewReplacer("*", `\x2a`, "??", `?\x3f`).Replace(strconv.QuoteToASCII(fmt.Sprintf("%.300s", text)))
}
