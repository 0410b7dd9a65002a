package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/internal/logfile"
)

// outputForm returns the writer of the form that a name asks for.
func outputForm(cmd *cobra.Command, path string) (func(io.Writer, formats.Header) (formats.Writer, error), error) {
	switch name := strings.ToLower(path); {
	case strings.HasSuffix(name, logfile.Suffix):
		return formats.NewLogWriter, nil
	case strings.HasSuffix(name, ".jsonl") || path == standardStream:
		return formats.NewJSONWriter, nil
	}
	return nil, usageError(cmd, fmt.Errorf("the output's name must end in %s or .jsonl, or be - for JSON Lines on standard output", logfile.Suffix))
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
	f, err := logfile.Create(path)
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
	f, err := logfile.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Close(), os.Remove(path))
}
