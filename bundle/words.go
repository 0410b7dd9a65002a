package bundle

// What the templates ask for.

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/text"
	"github.com/stampede/stampede/spec"
)

var plainWord = regexp.MustCompile(`^[\w/.,:=+@%-]+$`)

// Quote makes a text one word of a script.
func (*writer) Quote(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Word is Quote, with the script's arguments in place of what lies outside, and its scratch folder in place of ours.
func (w *writer) Word(s string) string {
	names, values := slices.Clone(w.Outside), map[string]string{}
	for i, name := range names {
		values[name] = fmt.Sprintf(`"${%d}"`, i+1)
	}
	if w.folder != "/" {
		names, values[w.folder] = append(names, w.folder), `"$scratch"`
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	inName := func(at int, also string) bool {
		return at >= 0 && at < len(s) && strings.ContainsRune(also+"_.-0123456789abcdefghijklmnopqrstuvwxyz", rune(strings.ToLower(s[at : at+1])[0]))
	}
	var word strings.Builder
	done := 0
	for at := range len(s) {
		i := slices.IndexFunc(names, func(name string) bool {
			return at >= done && strings.HasPrefix(s[at:], name) && !inName(at-1, "/") && !inName(at+len(name), "")
		})
		if i < 0 {
			continue
		} else if at > done {
			word.WriteString(w.Quote(s[done:at]))
		}
		word.WriteString(values[names[i]])
		done = at + len(names[i])
	}
	if done < len(s) || done == 0 {
		word.WriteString(w.Quote(s[done:]))
	}
	return word.String()
}

// Flags are those of `stampede replay`, one to a line.
func (w *writer) Flags() string {
	r := w.Run
	r.Plan = spec.Plan{}
	if info, err := filepath.Abs(r.Kernel); err == nil && strings.ContainsRune(r.Kernel, filepath.Separator) {
		r.Kernel = info
	}
	var flags strings.Builder
	for _, arg := range r.Args(spec.Replay | spec.Unprivileged) {
		if strings.HasPrefix(arg, "--") {
			flags.WriteString(" \\\n\t")
		} else {
			flags.WriteString(" ")
		}
		if arg == r.Kernel {
			flags.WriteString(`"${KERNEL:-` + strings.NewReplacer(`"`, `\"`, `$`, `\$`, "`", "\\`", `\`, `\\`, "}", `\}`).Replace(arg) + `}"`)
		} else {
			flags.WriteString(w.Word(arg))
		}
	}
	return flags.String()
}

// ProgramEnvironment gives the C program its commands.
func (w *writer) ProgramEnvironment() (assignments []string) {
	r := w.Run
	add := func(name, value string) {
		if value != "" {
			assignments = append(assignments, name+"="+w.Word(value))
		}
	}
	add("RESET_CMD", r.ResetCommand)
	add("SERVER", r.Server)
	add("BASE", r.Base)
	add("CRASH_CMD", r.CrashCommand)
	add("RECOVER_CMD", r.RecoverCommand)
	add("SNAPSHOT_CMD", r.SnapshotCommand)
	for i, command := range r.During {
		add(fmt.Sprint("DURING_", i+1), command)
	}
	if r.AllowServed {
		add("ALLOW_SERVED", "1")
	}
	return assignments
}

// Folders are those that the script makes first.
func (w *writer) Folders() (folders []string) {
	if name, inside := w.local(w.Run.Storage); inside {
		folders = append(folders, name)
	}
	for _, b := range w.Blanks {
		if dir := filepath.Dir(b.Name); dir != "." {
			addOnce(&folders, dir)
		}
	}
	return folders
}

// Report is the finding as a terminal shows it.
func (w *writer) Report() (string, error) {
	result := w.Result
	result.Log, result.Evidence, result.Findings = LogName, nil, slices.Clone(result.Findings)
	for i := range result.Findings {
		result.Findings[i].Picture = ""
	}
	var report strings.Builder
	err := checker.WriteText(&report, result)
	return strings.TrimSpace(report.String()), err
}

// versionFlags has the programs that can safely be asked for their version. An unknown one might start serving.
var versionFlags = map[string]string{
	"qemu-nbd": "--version", "qemu-img": "--version", "qemu-storage-daemon": "--version", "nbdkit": "--version", "nbd-server": "-V",
	"s3backer": "--version", "mdadm": "--version", "tgtd": "--version", "rclone": "--version",
}

// Versions has a line for each well-known program that the commands run.
func (w *writer) Versions() (lines []string) {
	const limit = 5 * time.Second
	for _, word := range pathWord.FindAllString(w.expand(strings.Join(commandsOf(w.Run), "\n")), -1) {
		flag, known := versionFlags[filepath.Base(word)]
		if !known {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), limit)
		printed, _ := exec.CommandContext(ctx, word, flag).CombinedOutput() // Some exit with 1 after they have printed it.
		cancel()
		if first, _, _ := strings.Cut(strings.TrimSpace(string(printed)), "\n"); first != "" {
			addOnce(&lines, text.Line(first, 200))
		}
	}
	return lines
}
