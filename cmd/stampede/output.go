package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/formats"
)

const arrowSuffix = ".arrows.zst"

// createLog never replaces a file, which may be the only record of a rare failure.
func createLog(path string) (*os.File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("%s exists, and a log is never overwritten: remove it, or choose another name", path)
	}
	return f, err
}

// outputForm returns the writer of the form that a name asks for.
func outputForm(cmd *cobra.Command, path string) (func(io.Writer, formats.Header) (formats.Writer, error), error) {
	switch name := strings.ToLower(path); {
	case strings.HasSuffix(name, arrowSuffix):
		return formats.NewLogWriter, nil
	case strings.HasSuffix(name, ".jsonl") || path == standardStream:
		return formats.NewJSONWriter, nil
	}
	return nil, usageError(cmd, fmt.Errorf("the output's name must end in %s or .jsonl, or be - for JSON Lines on standard output", arrowSuffix))
}

// writeLog copies a log to path, in the form that the name asks for. The copy
// of a cut log is cut too, and the copy of a damaged one is removed.
func writeLog(cmd *cobra.Command, path string, log formats.Reader) error {
	newWriter, err := outputForm(cmd, path)
	if err != nil {
		return err
	}
	copyTo := func(out io.Writer) error {
		w, err := newWriter(out, log.Header())
		if err != nil {
			return err
		}
		return formats.Copy(w, log)
	}
	if path == standardStream {
		return copyTo(cmd.OutOrStdout())
	}
	f, err := createLog(path)
	if err != nil {
		return err
	}
	err = copyTo(f)
	if closeErr := f.Close(); closeErr != nil || err != nil && !errors.Is(err, formats.ErrCut) {
		return errors.Join(closeErr, err, os.Remove(path))
	}
	return err
}

func bindOutput(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVarP(path, "output", "o", "", "the new `FILE`: NAME.arrows.zst, NAME.jsonl, or - for JSON Lines on standard output")
	cobra.CheckErr(cmd.MarkFlagRequired("output"))
}

// probeOutput finds out before a long job what writeLog would refuse after it.
func probeOutput(cmd *cobra.Command, path string) error {
	if _, err := outputForm(cmd, path); err != nil || path == standardStream {
		return err
	}
	f, err := createLog(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(path))
}
