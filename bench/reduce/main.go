// Command reduce measures the way from a default run to a reproducer.
//
//	go run ./bench/reduce -runs 10 -programs 20 [BUG...]   the real servers of docs/bugs.md
//	go run ./bench/reduce -built-in [FAULT...]             the built-in faults that need no crash or action
//
// Run it from the root of the checkout, after `make build`.
package main

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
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

var (
	binDir   = flag.String("bin", "bin", "the folder of stampede")
	runs     = flag.Int("runs", 1, "reductions of each bug, each from a run of its own")
	programs = flag.Int("programs", 1, "runs of each bug's C programs")
	builtIn  = flag.Bool("built-in", false, "reduce the built-in faults")
	keep     = flag.String("keep", "", "store each reduced run under this `FOLDER`")
)

func main() {
	flag.Parse()
	subjects := builtInFaults()
	if !*builtIn {
		subjects = realBugs()
	}
	fmt.Println("| Bug | Reduced to at most 12 requests in 40 s | Operations | Requests | Seconds | Replays that fail | Runs of the C program that fail |\n|---|---|---|---|---|---|---|")
	for _, s := range subjects {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), s.name) {
			s.measure()
		}
	}
}

func builtInFaults() (all []subject) {
	for line := range strings.Lines(recorder.FaultHelp()) {
		name := strings.Fields(line)[0]
		fault := strings.Replace(name, "idle-free", "idle-free:idle=200ms", 1)
		s := subject{name: name, flags: []string{"--target", "mem", "--fault", fault}, runFlags: []string{"--workload", "mixed"}}
		if strings.Contains(line, "; needs --base") {
			s.reset, s.flags = "head -c 64M /dev/urandom >base.img", append(s.flags, "--base", "base.img")
		} else if strings.Contains(line, "; needs") || name == "write-error" {
			continue
		}
		all = append(all, s)
	}
	return all
}

func realBugs() (all []subject) {
	table, err := os.ReadFile("testdata/bugs/servers.tsv")
	check(err)
	for line := range strings.Lines(string(table)) {
		if f := strings.Split(strings.TrimSpace(line), "\t"); !strings.HasPrefix(line, "#") {
			uri := "nbd+unix:///" + strings.TrimPrefix(f[1], "-") + "?socket=s"
			all = append(all, subject{name: f[0], reset: f[2], server: f[3], uri: uri, flags: []string{"--target", uri, "--overwrite", "--server", f[3]}})
		}
	}
	return all
}

type result struct {
	Verdict string `json:"verdict"`
	Ops     int    `json:"ops"`
	Replays struct{ Made, Failed int }
}

func (s subject) measure() {
	var (
		operations, requests, seconds          []int
		met, made, failed, caught, programRuns int
	)
	for run := range *runs {
		dir, err := os.MkdirTemp("", "stampede-reduce-")
		check(err)
		shell(dir, cmp.Or(s.reset, "true"))
		began := time.Now()
		whole := stampede(dir, slices.Concat([]string{"run", "-o", "run.arrows.zst"}, s.flags, s.runFlags))
		args := append([]string{"reduce", "run.arrows.zst", "-o", "small.arrows.zst", "--time", (40*time.Second - time.Since(began)).String()}, s.flags...)
		if s.server != "" {
			args = append(args, "--reset-cmd", s.reset, "--program", "race.c")
		}
		if *keep != "" {
			args = append(args, "--keep", absolute(filepath.Join(*keep, s.name)))
		}
		if small := stampede(dir, args); small.Verdict == "violation" {
			operations, requests, seconds = append(operations, whole.Ops), append(requests, small.Ops), append(seconds, int(time.Since(began).Seconds()+0.5))
			if made, failed = made+small.Replays.Made, failed+small.Replays.Failed; small.Ops <= 12 {
				met++
			}
		}
		if _, err := os.Stat(filepath.Join(dir, "race.c")); err == nil {
			shell(dir, "cc -pthread -o race race.c")
			for i := run; i < *programs; i += *runs {
				if programRuns++; s.programFails(dir) {
					caught++
				}
			}
		}
		check(os.RemoveAll(dir))
	}
	fmt.Printf("| `%s` | %d of %d | %s | %s | %s | %d of %d | %d of %d |\n",
		s.name, met, *runs, span(operations), span(requests), span(seconds), failed, made, caught, programRuns)
}

// programFails runs the C program once, against a new server on a new image.
func (s subject) programFails(dir string) bool {
	const script = `rm -f s pid; sh -c "$1"; setsid sh -c "exec $2" 2>/dev/null & server=$!
until test -S s; do sleep 0.02; done
timeout 15 ./race "$3" >/dev/null; status=$?
kill -KILL -"$server" $(cat pid 2>/dev/null) 2>/dev/null; exit $status`
	cmd := exec.Command("sh", "-c", script, "sh", s.reset, s.server, s.uri)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	_ = cmd.Run() // The exit code is the answer.
	return cmd.ProcessState.ExitCode() == 1
}

func stampede(dir string, args []string) (r result) {
	cmd := exec.Command(absolute(filepath.Join(*binDir, "stampede")), append(args, "--json")...)
	cmd.Dir = dir
	output, _ := cmd.Output() // Without a result, the zero one counts as a miss.
	_ = json.Unmarshal(output, &r)
	return r
}

func shell(dir, line string) {
	cmd := exec.Command("sh", "-c", line)
	cmd.Dir, cmd.Stderr = dir, os.Stderr
	check(cmd.Run())
}

func span(values []int) string {
	if len(values) == 0 {
		return "-"
	} else if low, high := slices.Min(values), slices.Max(values); low != high {
		return fmt.Sprintf("%d to %d", low, high)
	}
	return fmt.Sprint(values[0])
}

func absolute(path string) string {
	path, err := filepath.Abs(path)
	check(err)
	return path
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
