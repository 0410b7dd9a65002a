package main

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

// reportFlags say what becomes of results.
type reportFlags struct {
	json, allowInconclusive, keepAll bool
	htmlDir, junitFile, keepDir      string
}

func (f *reportFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&f.json, "json", false, "print one line of JSON for each log")
	flags.StringVar(&f.htmlDir, "html", "", "write a self-contained report to index.html in this `FOLDER`")
	flags.StringVar(&f.junitFile, "junit", "", "write JUnit XML to this `FILE`")
	flags.BoolVar(&f.allowInconclusive, "allow-inconclusive", false, "turn exit code 3 into a warning and 0")
}

func (f *reportFlags) bindKeep(flags *pflag.FlagSet) {
	flags.StringVar(&f.keepDir, "keep", "", "store each failing log in this `FOLDER`, beside its expected verdict")
	flags.BoolVar(&f.keepAll, "keep-all", false, "with --keep, store logs of every verdict")
}

// A checked log is a result, and what is needed to read its log again.
type checked struct {
	checker.Result
	// Shard is set under --shard.
	Shard *shardMark `json:"shard,omitempty"`
	// path is empty if the log is not at hand. It is never taken from a result.
	path    string
	options checker.Options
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
	// failed says that some report could not be written.
	failed bool
}

// start makes the reports' folders, so that a wrong path shows before a long run and not after it.
func (f *reportFlags) start(cmd *cobra.Command, several bool) (*reporter, error) {
	if f.keepAll && f.keepDir == "" {
		return nil, usageError(cmd, errors.New("--keep-all needs --keep FOLDER"))
	}
	if err := f.guardJUnit(); err != nil {
		return nil, usageError(cmd, err)
	}
	for _, dir := range []string{f.htmlDir, f.keepDir, filepath.Dir(f.junitFile)} {
		if err := os.MkdirAll(cmp.Or(dir, "."), 0o777); err != nil {
			return nil, err
		}
	}
	return &reporter{reportFlags: *f, cmd: cmd, several: several}, nil
}

// guardJUnit keeps the report from replacing a log, as `--junit logs/*` would have it do.
func (f *reportFlags) guardJUnit() error {
	if info, err := os.Stat(f.junitFile); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil // There is nothing to lose, and writing will report any trouble.
	}
	old, err := os.Open(f.junitFile)
	if err != nil {
		return err
	}
	defer old.Close()
	if first, err := bufio.NewReader(old).ReadByte(); err != nil || first != '<' {
		return fmt.Errorf("--junit takes the file to write, and %s exists and is not XML: name another", f.junitFile)
	}
	return nil
}

// note tells the user something that is not a result.
func (r *reporter) note(format string, values ...any) {
	fmt.Fprintf(r.cmd.ErrOrStderr(), format+"\n", values...)
}

// try reports trouble and carries on, since the verdicts are worth more than any one report.
func (r *reporter) try(what string, err error) {
	if err != nil {
		r.failed = true
		complain(r.cmd, fmt.Errorf("%s: %w", what, err))
	}
}

func (r *reporter) add(c checked) {
	for i := range c.Findings {
		r.try("write a picture", r.writePicture(&c.Findings[i]))
	}
	r.try("print a result", r.print(c))
	if r.htmlDir != "" {
		r.try("write a page", r.writePage(c))
	}
	if r.keepDir != "" && c.path != "" && (r.keepAll || c.Verdict == checker.Violation) {
		paths, err := checker.Keep(r.cmd.Context(), r.keepDir, c.path, c.Result, c.options)
		if r.try("keep a log", err); err == nil {
			for _, path := range paths {
				r.note("Kept as %s", path)
			}
		}
	}
	for i := range c.Findings {
		c.Findings[i].Page = nil
	}
	r.results = append(r.results, c.Result)
}

func (r *reporter) print(c checked) error {
	out := r.cmd.OutOrStdout()
	if r.json {
		if c.Findings == nil {
			c.Findings = []checker.Finding{}
		}
		return json.NewEncoder(out).Encode(c)
	}
	if r.brief || r.several && c.Verdict == checker.Pass {
		c.Findings, c.Evidence, c.Linearizable = nil, nil, ""
	}
	return checker.WriteText(out, c.Result)
}

// writePicture names the file after the witness, so that checking a log again
// adds no file, and after the user, since the temporary folder is shared.
func (r *reporter) writePicture(f *checker.Finding) error {
	if f.Page == nil {
		return nil
	}
	witness, err := json.Marshal(f.Witness)
	if err != nil {
		return err
	}
	dir := cmp.Or(r.htmlDir, os.TempDir())
	draft, err := os.CreateTemp(dir, ".stampede-")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, fmt.Sprintf("stampede-picture-%.6x.html", sha256.Sum256(fmt.Append(witness, os.Getuid()))))
	_, err = draft.Write(f.Page)
	if err = errors.Join(err, draft.Chmod(0o644), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	f.Picture = path
	return nil
}

const indexPage = "index.html"

var unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

func (r *reporter) writePage(c checked) error {
	name := indexPage
	if r.several {
		label := unsafeInName.ReplaceAllString(filepath.Base(c.Log), "-")
		name = fmt.Sprintf("%.60s-%d.html", label, len(r.pages)+1)
	}
	r.pages = append(r.pages, name)
	// A log that cannot be opened still gets a page, which says why.
	log, err := formats.Open(c.path, readOptions(c.options))
	if err == nil {
		defer log.Close()
	}
	return writeFile(filepath.Join(r.htmlDir, name), func(w io.Writer) error { return checker.WriteHTML(w, c.Result, log) })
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
