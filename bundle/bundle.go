// Package bundle writes a folder to attach to a bug report: what happens, on
// which versions and how often, and a script that shows it from any folder.
//
// repro.sh exits with 1 while the bug is there, with 0 once it is gone, and with
// more than 1 if it cannot tell. It works in a scratch folder of its own, and
// touches no device or volume outside that unless its user names it. It needs
// only sh, cc and the server, wherever a C program can show the bug.
//
// A bundle must run, so unlike a log it holds the run's commands whole.
package bundle

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"text/template"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/text"
	"github.com/stampede/stampede/spec"
)

// LogName is the bundle's log, which is for the caller to write.
const LogName = "small.arrows.zst"

//go:embed *.tmpl
var templateFiles embed.FS

var templates = template.Must(template.New("").Funcs(template.FuncMap{"line": line}).ParseFS(templateFiles, "*.tmpl"))

func line(s string) string { return text.Line(s, 1000) }

// Bundle is what is known of a bug.
type Bundle struct {
	// Run has the flags under which the log was replayed, with any plan applied.
	Run spec.Run
	// Result is that of the log, and Finding the bug among its findings.
	Result  checker.Result
	Finding checker.Finding
	// Summary says how long the log is, and how often it fails. Replays is how many it takes to believe a pass.
	Summary string
	Replays int
	// Steps are the requests in words. There are none unless the log is reduced.
	Steps []string
	// Program is the log as C. NoProgram is why there is none.
	Program   []byte
	NoProgram error
	// NeedsFaults says that the bug needs faults below the server, and NeedsStorage that it may, or a power cut.
	NeedsFaults, NeedsStorage bool
	// Listing tells a failing round with the calls below the server.
	Listing []string
	// Version is Stampede's.
	Version string
}

// Prepare makes the folder, which may be there if it is empty.
func Prepare(dir string) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 { // Any error shows below.
		return fmt.Errorf("%s is not empty: name a new folder", dir)
	}
	return os.MkdirAll(dir, 0o777)
}

// writer is a Bundle on its way into a folder.
type writer struct {
	Bundle
	*surroundings
	dir string
	// Script is the template of repro.sh, and WhyStampede the reason if that is replay.sh.
	Script, WhyStampede string
	// Tried says how repro.sh ended here.
	Tried string
}

// The templates of the scripts.
const (
	onHost       = "host.sh.tmpl"
	onDisks      = "disks.sh.tmpl"
	withStampede = "replay.sh.tmpl"
)

// Write fills a folder that holds the log. It runs repro.sh once unless that takes a guest or root, and returns a sentence on how that went.
func (b Bundle) Write(ctx context.Context, dir string) (tried string, err error) {
	w := &writer{Bundle: b, dir: dir}
	if w.surroundings, err = survey(b.Run, b.Result.Header.Device.SizeBytes); err != nil {
		return "", err
	}
	w.choose()
	if w.Program != nil && w.Script != withStampede {
		err = os.WriteFile(filepath.Join(dir, "race.c"), w.Program, 0o666)
	}
	if len(w.Listing) > 0 {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "below.txt"), []byte(text.Lines(strings.Join(w.Listing, "\n"))+"\n"), 0o666))
	}
	err = errors.Join(err, w.copyFiles(dir), w.render("replay.sh", withStampede, 0o777), w.render("repro.sh", w.Script, 0o777))
	if err != nil {
		return "", err
	}
	if err := w.try(ctx); err != nil {
		return "", err
	}
	return w.Tried, w.render("README.txt", "README.txt.tmpl", 0o666)
}

// choose picks the script that needs least.
func (w *writer) choose() {
	r := w.Run
	plainAddress := func(address string) bool {
		return !strings.Contains(address, ":") || strings.HasPrefix(address, "nbd://") || strings.HasPrefix(address, "nbd+unix://")
	}
	w.Script = withStampede
	switch {
	case !r.External():
		w.WhyStampede = "the target is Stampede's built-in disk"
	case w.Program == nil:
		w.WhyStampede = w.NoProgram.Error()
	case w.NeedsFaults || len(r.Links) > 0:
		w.WhyStampede = "the bug needs injected faults"
	case len(r.Via) > 0 || slices.ContainsFunc(r.Addresses(), func(address string) bool { return !plainAddress(address) }):
		w.WhyStampede = "the C program cannot reach this target"
	case !r.InGuest():
		w.Script = onHost
	case len(r.DiskBytes) == 0 || len(r.Copy) > 0 || w.namesGuestDisk():
		w.WhyStampede = "the commands are made for a guest"
	case w.NeedsStorage:
		w.WhyStampede = "the bug needs power cuts or injected faults"
	default:
		w.Script = onDisks
	}
}

func (w *writer) render(name, from string, mode os.FileMode) error {
	var content bytes.Buffer
	if err := templates.ExecuteTemplate(&content, from, w); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(w.dir, name), content.Bytes(), mode)
}

// try runs repro.sh, and has it call Stampede after all if the C program misses the bug: a script that passes would give false comfort.
func (w *writer) try(ctx context.Context) error {
	if w.Script == onDisks || w.Run.InGuest() || len(w.Steps) == 0 {
		w.Tried = "repro.sh has not been run."
		return nil
	}
	code, output := w.exitCode(ctx)
	if w.Script == onHost && (code == 0 || code != 1 && w.NeedsStorage) {
		if w.Script, w.WhyStampede = withStampede, "the C program did not show the bug"; w.NeedsStorage {
			w.WhyStampede = "the bug needs power cuts or injected faults"
		}
		if err := errors.Join(w.render("repro.sh", w.Script, 0o777), os.Remove(filepath.Join(w.dir, "race.c"))); err != nil {
			return err
		}
		code, output = w.exitCode(ctx)
	}
	switch code {
	case 1:
		w.Tried = "repro.sh was run once, and showed the bug."
	case 0:
		w.Tried = "repro.sh was run once, and did NOT show the bug."
	default:
		lines := strings.Split(strings.TrimSpace(output), "\n")
		w.Tried = fmt.Sprintf("repro.sh was run once, and could NOT tell (%s).", line(lines[len(lines)-1]))
	}
	return nil
}

// exitCode is -1 if the script did not end by itself.
func (w *writer) exitCode(ctx context.Context) (code int, output string) {
	const limit = 2 * time.Minute
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", append([]string{filepath.Join(w.dir, "repro.sh")}, w.Outside...)...)
	self, _ := os.Executable() // Without it, the script looks on the PATH.
	cmd.Env = append(os.Environ(), "STAMPEDE="+self)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, 10*time.Second
	printed, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return -1, fmt.Sprint(cmp.Or(ctx.Err(), err))
	}
	return cmd.ProcessState.ExitCode(), string(printed)
}
