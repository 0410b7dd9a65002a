//go:build linux

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/stampede/stampede/recorder"
)

// A subject is a target with a bug. Only a real server has a server and a uri.
type subject struct {
	name               string
	flags, runFlags    []string
	reset, server, uri string
}

// reductions runs the programs themselves, since it measures what a user goes through.
type reductions struct {
	runs, programs int
	keep           string
}

func reduceBenchmark(flags *flag.FlagSet) runner {
	var b reductions
	flags.IntVar(&b.runs, "runs", 1, "reductions of each bug, each from a run of its own")
	flags.IntVar(&b.programs, "programs", 1, "runs of each bug's C programs")
	flags.Func("keep", "store each reduced run under this `folder`", func(folder string) (err error) {
		b.keep, err = filepath.Abs(folder)
		return err
	})
	builtIn := flags.Bool("built-in", false, "reduce the built-in faults, and not the bugs of docs/bugs.md")
	return func(ctx context.Context, dir string) error {
		all, err := realBugs()
		if *builtIn {
			all = builtInSubjects()
		}
		if err == nil {
			all, err = chosen(all, flags.Args(), func(s subject) string { return s.name })
		}
		if err != nil {
			return err
		}
		fmt.Println("| Bug | Reduced to at most 12 requests in 40 s | Operations | Requests | Seconds | Replays that fail | Runs of the C program that fail |\n|---|---|---|---|---|---|---|")
		for _, s := range all {
			if err := b.measure(ctx, dir, s); err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
		}
		return nil
	}
}

func builtInSubjects() (all []subject) {
	for line := range strings.Lines(recorder.FaultHelp()) {
		name := strings.Fields(line)[0]
		fault := strings.Replace(name, "idle-free", "idle-free:idle=200ms", 1)
		s := subject{name: name, flags: []string{"--target", "mem", "--fault", fault}, runFlags: []string{"--workload", "mixed"}}
		if strings.Contains(line, "; needs --base") {
			s.reset, s.flags = "head -c 64M /dev/urandom >base.img", append(s.flags, "--base", "base.img")
		} else if _, needs, found := strings.Cut(line, "; needs "); found {
			s.runFlags = append(s.runFlags, strings.Fields(needs)...)
		} else if name == "write-error" {
			continue
		}
		all = append(all, s)
	}
	return all
}

func realBugs() (all []subject, err error) {
	table, err := os.ReadFile("testdata/bugs/servers.tsv")
	for line := range strings.Lines(string(table)) {
		if f := strings.Split(strings.TrimSpace(line), "\t"); !strings.HasPrefix(line, "#") {
			uri := "nbd+unix:///" + strings.TrimPrefix(f[1], "-") + "?socket=s"
			flags := append([]string{"--target", uri, "--overwrite", "--server", f[3]}, strings.Fields(strings.Join(f[4:], " "))...)
			all = append(all, subject{name: f[0], reset: f[2], server: f[3], uri: uri, flags: flags})
		}
	}
	return all, err
}

type result struct {
	Verdict string `json:"verdict"`
	Ops     int    `json:"ops"`
	Replays struct{ Made, Failed int }
}

func (b reductions) measure(ctx context.Context, parent string, s subject) error {
	var (
		operations, requests, seconds          []int
		met, made, failed, caught, programRuns int
	)
	for run := range b.runs {
		dir, err := os.MkdirTemp(parent, "")
		if err == nil {
			err = shell(ctx, dir, s.reset)
		}
		if err != nil {
			return err
		}
		began := time.Now()
		whole := stampede(dir, slices.Concat([]string{"run", "-o", "run.arrows.zst"}, s.flags, s.runFlags))
		args := append([]string{"reduce", "run.arrows.zst", "-o", "small.arrows.zst", "--time", (40*time.Second - time.Since(began)).String()}, s.flags...)
		if s.server != "" {
			args = append(args, "--reset-cmd", s.reset, "--program", "race.c")
		}
		if b.keep != "" {
			args = append(args, "--keep", filepath.Join(b.keep, s.name))
		}
		if small := stampede(dir, args); small.Verdict == "violation" {
			operations, requests, seconds = append(operations, whole.Ops), append(requests, small.Ops), append(seconds, int(time.Since(began).Seconds()+0.5))
			if made, failed = made+small.Replays.Made, failed+small.Replays.Failed; small.Ops <= 12 {
				met++
			}
		}
		if _, err := os.Stat(filepath.Join(dir, "race.c")); err == nil {
			if err := shell(ctx, dir, "cc -pthread -o race race.c"); err != nil {
				return err
			}
			for i := run; i < b.programs; i += b.runs {
				if programRuns++; s.programFails(dir) {
					caught++
				}
			}
		}
		if err := cmp.Or(ctx.Err(), os.RemoveAll(dir)); err != nil {
			return err
		}
	}
	fmt.Printf("| `%s` | %d of %d | %s | %s | %s | %d of %d | %d of %d |\n",
		s.name, met, b.runs, span(operations), span(requests), span(seconds), failed, made, caught, programRuns)
	return nil
}

// programFails runs the C program once, against a new server on a new image.
func (s subject) programFails(dir string) bool {
	const script = `RESET_CMD=$1 SERVER=$2 timeout 15 ./race "$3" >/dev/null`
	cmd := exec.Command("sh", "-c", script, "sh", s.reset, s.server, s.uri)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	_ = cmd.Run() // The exit code is the answer.
	return cmd.ProcessState.ExitCode() == 1
}

func stampede(dir string, args []string) (r result) {
	cmd := exec.Command("stampede", append(args, "--json")...)
	cmd.Dir = dir
	output, _ := cmd.Output() // Without a result, the zero one counts as a miss.
	_ = json.Unmarshal(output, &r)
	return r
}

func shell(ctx context.Context, dir, line string) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", line)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	return cmd.Run()
}

func span(values []int) string {
	if len(values) == 0 {
		return "-"
	} else if low, high := slices.Min(values), slices.Max(values); low != high {
		return fmt.Sprintf("%d to %d", low, high)
	}
	return fmt.Sprint(values[0])
}
