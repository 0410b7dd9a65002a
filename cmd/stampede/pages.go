package main

import (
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
	"slices"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
)

const indexPage = "index.html"

var (
	unsafeInName = regexp.MustCompile(`[^A-Za-z0-9_-]+`)
	pageName     = regexp.MustCompile(`^[A-Za-z0-9_-]*-[0-9a-f]{12}\.html$`)
	pictureName  = regexp.MustCompile(`^stampede-picture-[0-9a-f]{12}\.html$`)
)

func (r *reporter) writePage(c checked, commands []checker.Command) error {
	name, page := indexPage, checker.Page{Commands: commands}
	if r.several {
		name, page.Index = r.pageName(c.Log), indexPage
	}
	r.pages = append(r.pages, name)
	// A log that cannot be opened still gets a page, which says why.
	log, err := formats.Open(c.path, readOptions(c.options))
	if err == nil {
		defer log.Close()
	}
	// The page links to the pictures beside it, and those of a merged result may be anywhere.
	c.Findings = slices.Clone(c.Findings)
	for i, f := range c.Findings {
		if fileStart(filepath.Join(r.htmlDir, filepath.Base(f.Picture))) == nil {
			c.Findings[i].Picture = ""
		}
	}
	return writeFile(filepath.Join(r.htmlDir, name), func(w io.Writer) error { return page.Write(w, c.Result, log) })
}

// pageName depends on no other log, so that a link to a page outlasts the next run.
func (r *reporter) pageName(log string) string {
	if r.timesNamed == nil {
		r.timesNamed = map[string]int{}
	}
	r.timesNamed[log]++
	label := unsafeInName.ReplaceAllString(filepath.Base(log), "-")
	return fmt.Sprintf("%.60s-%.6x.html", label, sha256.Sum256(fmt.Appendln(nil, log, r.timesNamed[log])))
}

func isOurPage(path string) bool {
	return bytes.Contains(fileStart(path), []byte(`<p class="brand">Stampede`))
}

// removePages removes the pages of the logs that an earlier run listed.
func (f *reportFlags) removePages() error {
	return f.removeFromPages(func(name string) bool { return pageName.MatchString(name) && isOurPage(filepath.Join(f.htmlDir, name)) })
}

// removePictures spares those of the results.
func (f *reportFlags) removePictures(results []checker.Result) error {
	used := map[string]bool{}
	for _, r := range results {
		for _, finding := range r.Findings {
			used[filepath.Base(finding.Picture)] = true
		}
	}
	return f.removeFromPages(func(name string) bool { return pictureName.MatchString(name) && !used[name] })
}

func (f *reportFlags) removeFromPages(unwanted func(name string) bool) error {
	entries, err := os.ReadDir(f.htmlDir)
	for _, entry := range entries {
		if unwanted(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(f.htmlDir, entry.Name())))
		}
	}
	return err
}

// writePicture names the file after the witness, so that checking a log again
// adds no file, and after the user, since the temporary folder is shared.
func (r *reporter) writePicture(result checker.Result, f *checker.Finding) error {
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
	var page checker.Page
	if r.htmlDir != "" {
		page.Index = indexPage
	}
	err = page.WritePicture(draft, result, *f)
	if err = errors.Join(err, draft.Chmod(0o644), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	f.Picture = path
	return nil
}
