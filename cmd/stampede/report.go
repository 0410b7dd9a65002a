package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/session"
)

// A checked log is a result, and what is needed to read its log again.
type checked struct {
	checker.Result
	// Shard is set under --shard.
	Shard *shardMark `json:"shard,omitempty"`
	// Replays is set where one result stands for several replays.
	Replays *replayCount `json:"replays,omitempty"`
	// Reduction is set by `stampede reduce`.
	Reduction *reductionFacts `json:"reduction,omitempty"`
	// Commands take a violation further.
	Commands []checker.Command `json:"commands,omitempty"`
	// path is empty if the log is not at hand. It is never taken from a result.
	path    string
	options checker.Options
	// temporary says that the file at path is to be removed once it has been reported.
	temporary bool
	// commandLine has just recorded the log, if one has. It is whole, and so only for the terminal.
	commandLine []string
}

// A reporter writes each result in every form that was asked for.
type reporter struct {
	reportFlags
	cmd *cobra.Command
	// several logs get a tally, and an index of their pages.
	several bool
	// brief leaves the findings out of the text.
	brief   bool
	results []checker.Result
	pages   []string
	// timesNamed counts the results under each log's name.
	timesNamed map[string]int
	// failed says that some report could not be written.
	failed bool
}

// note tells the user something that is not a result.
func (r *reporter) note(format string, values ...any) {
	fmt.Fprintf(r.cmd.ErrOrStderr(), format+"\n", values...)
}

// conclude prints a last line, beside the results unless those are JSON.
func (r *reporter) conclude(format string, values ...any) {
	if r.json {
		r.note(format, values...)
	} else {
		fmt.Fprintf(r.cmd.OutOrStdout(), format+"\n", values...)
	}
}

// try reports trouble and carries on, since the verdicts are worth more than any one report.
func (r *reporter) try(what string, err error) {
	if err != nil {
		r.failed = true
		complain(r.cmd, fmt.Errorf("%s: %w", what, err))
	}
}

func (r *reporter) add(c checked) {
	kept, keepErr := r.keep(c)
	// lasting is where the whole log can be found afterwards.
	lasting := c.path
	if c.temporary && keepErr == nil {
		lasting = ""
		if len(kept) > 0 {
			lasting = kept[len(kept)-1]
		}
	}
	for i := range c.Findings {
		r.try("write a picture", r.writePicture(c.Result, &c.Findings[i]))
	}
	commands := rerunCommands(r.cmd.Root(), c, c.Header.Command, lasting)
	switch {
	case c.Verdict != checker.Violation:
	case c.commandLine != nil && !r.json:
		c.Commands = rerunCommands(r.cmd.Root(), c, c.commandLine, lasting)
	default:
		c.Commands = commands
	}
	r.try("print a result", r.print(c))
	if r.htmlDir != "" {
		r.try("write a page", r.writePage(c, commands))
	}
	for _, path := range kept {
		r.note("Kept as %s", path)
	}
	switch r.try("keep a log", keepErr); {
	case keepErr != nil:
		r.note("The log stays at %s", c.path)
	case c.temporary:
		r.try("remove the temporary log", os.Remove(c.path))
	}
	for i := range c.Findings {
		c.Findings[i].Page = nil
	}
	r.results = append(r.results, c.Result)
}

// recorderFailed reports the error of a recorder, if it had one. A hung device or a dead server must not turn green.
func (r *reporter) recorderFailed(outcome session.Outcome) {
	if outcome.Err == nil {
		return
	}
	r.allowInconclusive = false
	// The result says the same, and has the server's last output too.
	if !slices.ContainsFunc(outcome.Findings, func(f checker.Finding) bool { return f.Note != nil }) {
		complain(r.cmd, outcome.Err)
	}
}

// keep stores a log if --keep asks for it.
func (r *reporter) keep(c checked) ([]string, error) {
	if r.keepDir == "" || c.path == "" || !r.keepAll && c.Verdict != checker.Violation && c.Title == "" {
		return nil, nil
	}
	paths, err := checker.Keep(r.cmd.Context(), r.keepDir, c.path, c.Result, c.options)
	if err != nil {
		return nil, err
	}
	return paths, nil
}

func (r *reporter) print(c checked) error {
	out := r.cmd.OutOrStdout()
	if r.json {
		if c.Findings == nil {
			c.Findings = []checker.Finding{}
		}
		return json.NewEncoder(out).Encode(c)
	}
	if r.brief || r.several && c.Verdict == checker.Pass && !r.verbose {
		c.Findings, c.Evidence, c.NotTested, c.Commands, c.Stable, c.Linearizable = nil, nil, nil, nil, "", ""
	}
	write := checker.WriteBrief
	if r.verbose {
		write = checker.WriteText
	}
	return errors.Join(write(out, c.Result), checker.WriteCommands(out, c.Commands))
}

func writeFile(path string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// writeSummaries writes the files that cover all logs.
func (r *reporter) writeSummaries() {
	if r.junitFile != "" {
		r.try("write the JUnit file", writeFile(r.junitFile, func(w io.Writer) error {
			// A run may have put its own log there since the start.
			return errors.Join(r.guardJUnit(), checker.WriteJUnit(w, r.results, r.allowInconclusive))
		}))
	}
	if r.htmlDir != "" {
		index := filepath.Join(r.htmlDir, indexPage)
		if r.several {
			r.try("write the index", writeFile(index, func(w io.Writer) error { return checker.WriteIndex(w, r.results, r.pages) }))
		}
		r.try("remove old pictures", r.removePictures(r.results))
		r.note("Report: %s", index)
	}
}

// finishEmpty ends a shard that got no log. Its files are still written, since CI expects them of every shard.
func (r *reporter) finishEmpty() error {
	if r.writeSummaries(); r.failed {
		return verdictError(checker.Invalid)
	}
	return nil
}

// finish sums up all logs, and returns the error that sets the exit code.
func (r *reporter) finish() error {
	if r.several && !r.json {
		fmt.Fprintln(r.cmd.OutOrStdout(), checker.Tally(r.results))
	}
	r.writeSummaries()
	switch worst := checker.Worst(r.results); {
	case r.failed && worst != checker.Violation:
		return verdictError(checker.Invalid)
	case worst == checker.Pass:
		return nil
	case worst == checker.Inconclusive && r.allowInconclusive:
		r.note("Warning: the verdict is inconclusive, which --allow-inconclusive lets through.")
		return nil
	default:
		return verdictError(worst)
	}
}
