package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"stampede": main}) }

// TestScripts runs testdata/*.txtar, each in a folder that also holds the histories of testdata/logs.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			// The race detector would otherwise wait a second at each exit.
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.CopyFS(env.WorkDir, os.DirFS("testdata/logs"))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "cut": cut, "files": files, "grows": grows},
	})
}

// exits CODE PROGRAM ARGUMENT... is exec with an exact exit code.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	code := 0
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit code %d, want %s", code, args[0])
	}
}

// cut FROM TO BYTES copies a file without its last bytes, or without its last line if BYTES is "line".
func cut(ts *testscript.TestScript, _ bool, args []string) {
	content := ts.ReadFile(args[0])
	end := strings.LastIndexByte(content[:len(content)-1], '\n') + 1
	if args[2] != "line" {
		n, err := strconv.Atoi(args[2])
		ts.Check(err)
		end = len(content) - n
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(content[:end]), 0o666))
}

// files COUNT PATTERN counts the files that match, and puts the last in $FILE.
func files(ts *testscript.TestScript, _ bool, args []string) {
	found, err := filepath.Glob(ts.MkAbs(args[1]))
	if ts.Check(err); strconv.Itoa(len(found)) != args[0] {
		ts.Fatalf("found %q, want %s files", found, args[0])
	}
	for _, file := range found {
		ts.Setenv("FILE", file)
	}
}

// grows PATTERN waits until a log holds much more than its header.
func grows(ts *testscript.TestScript, _ bool, args []string) {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		found, err := filepath.Glob(ts.MkAbs(args[0]))
		ts.Check(err)
		for _, file := range found {
			if info, err := os.Stat(file); err == nil && info.Size() > 16<<10 {
				return
			}
		}
	}
	ts.Fatalf("%s did not grow", args[0])
}
