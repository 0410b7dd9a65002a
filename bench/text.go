//go:build linux

package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

func textBenchmark(flags *flag.FlagSet) runner {
	lines := flags.Int("lines", 5_000_000, "the lines in each history")
	keep := flags.String("keep", "", "leave the histories in this `folder`")
	return func(_ context.Context, dir string) error { return timeTexts(cmp.Or(*keep, dir), *lines) }
}

func timeTexts(dir string, lines int) error {
	fmt.Printf("%d lines of register text, 8 clients (goal: a verdict in 1024 MiB)\n", lines)
	for _, row := range []struct {
		name    string
		history textHistory
		want    string
	}{
		{"numbers.jsonl", textHistory{}, "pass"},
		{"keys.jsonl", textHistory{keys: 1000}, "pass"},
		{"one-key-stale.jsonl", textHistory{keys: 1, stale: true}, "violation"},
		{"five-values.edn", textHistory{jepsen: true, values: 5}, "pass"},
	} {
		path := filepath.Join(dir, row.name)
		if err := row.history.write(path, lines); err != nil {
			return err
		}
		if err := timeText(path, row.want); err != nil {
			return err
		}
	}
	return nil
}

func timeText(path, want string) error {
	cmd := exec.Command("stampede", "check", path)
	start := time.Now()
	out, err := cmd.CombinedOutput()
	took := time.Since(start)
	if !strings.HasPrefix(string(out), path+": "+want) {
		return errors.Join(err, fmt.Errorf("%s should be a %s:\n%s", path, want, out))
	}
	peakMiB := cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
	fmt.Printf("  %-20s %-10s %6.1f s %5d MiB", filepath.Base(path), want, took.Seconds(), peakMiB)
	if filepath.Ext(path) == ".jsonl" {
		start = time.Now()
		if err := decodeJSON(path); err != nil {
			return err
		}
		fmt.Printf("  %.1f times as long as decoding with package json", took.Seconds()/time.Since(start).Seconds())
	}
	fmt.Println()
	return nil
}

func decodeJSON(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	var op operation
	for decoder := json.NewDecoder(bufio.NewReader(f)); err == nil; {
		err = decoder.Decode(&op)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
