//go:build linux

// Text measures the time and peak memory of `stampede check` on long register
// histories in text, beside the time that package json takes just to decode the
// same operations. It takes the program from bin/, so run `make build` first.
//
//	go run ./bench/text [-lines 5000000]
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

var (
	lines = flag.Int("lines", 5_000_000, "the lines in each history")
	keep  = flag.String("keep", "", "leave the histories in this `folder`")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(); err != nil {
		log.Fatal("bench/text: ", err)
	}
}

func run() (err error) {
	dir := *keep
	if dir == "" {
		if dir, err = os.MkdirTemp("", "stampede-bench-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	}
	fmt.Printf("%d lines of register text, 8 clients (goal: a verdict in 1024 MiB)\n", *lines)
	for _, row := range []struct {
		name    string
		history history
		want    string
	}{
		{"numbers.jsonl", history{}, "pass"},
		{"keys.jsonl", history{keys: 1000}, "pass"},
		{"one-key-stale.jsonl", history{keys: 1, stale: true}, "violation"},
		{"five-values.edn", history{jepsen: true, values: 5}, "pass"},
	} {
		path := filepath.Join(dir, row.name)
		if err := row.history.write(path, *lines); err != nil {
			return err
		}
		if err := measure(path, row.want); err != nil {
			return err
		}
	}
	return nil
}

func measure(path, want string) error {
	cmd := exec.Command("bin/stampede", "check", path)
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
		if err := decodeOnly(path); err != nil {
			return err
		}
		fmt.Printf("  %.1f times as long as decoding with package json", took.Seconds()/time.Since(start).Seconds())
	}
	fmt.Println()
	return nil
}

func decodeOnly(path string) error {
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
