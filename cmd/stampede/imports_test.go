package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/stampede/stampede/"

// goCommand runs the go command for static Linux programs, and returns its output.
func goCommand(t *testing.T, verb string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{verb, "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	cmd.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v", cmd, err)
	}
	return strings.TrimSpace(string(out))
}

// goList returns a line for each package, with this module's prefix left out.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	out := goCommand(t, "list", args...)
	if out == "" {
		t.Fatalf("go list %q listed nothing", args)
	}
	return strings.Split(strings.ReplaceAll(out, module, ""), "\n")
}

// within reports whether a package is one of trees, or below one.
func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}

func TestImportsRunOneWay(t *testing.T) {
	for area, forbidden := range map[string][]string{
		"formats":  {"checker", "recorder", "ublk", "cmd"},
		"ublk":     {"checker", "recorder", "formats", "cmd"},
		"spec":     {"checker", "recorder", "cmd"},
		"session":  {"cmd", "github.com/spf13/cobra"},
		"recorder": {"checker", "cmd"},
		"checker":  {"recorder", "spec", "ublk", "cmd", "net/http", "github.com/jackc"},
	} {
		for _, pkg := range goList(t, "-deps", "./"+area+"/...") {
			if within(pkg, forbidden...) {
				t.Errorf("%s depends on %s", area, pkg)
			}
		}
	}
}

func TestEachLibraryHasOneImporter(t *testing.T) {
	owners := map[string]string{
		"github.com/apache/arrow":           "formats",
		"github.com/klauspost/compress":     "formats",
		"github.com/anishathalye/porcupine": "checker",
		"github.com/hanwen/go-fuse":         "recorder/internal/storage/fusefs",
		"github.com/BurntSushi/toml":        "spec/plan",
		"github.com/jackc":                  "recorder/sql",
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...", "./formats/...", "./ublk/...", "./recorder/...", "./checker/...", "./spec/...", "./session") {
		pkg, imports, _ := strings.Cut(line, " ")
		for imported := range strings.FieldsSeq(imports) {
			for library, owner := range owners {
				if within(imported, library) && !within(pkg, owner) {
					t.Errorf("%s imports %s, which only %s may", pkg, imported, owner)
				}
			}
		}
	}
}

// The recorder may run as root, so a new dependency of it is a decision, made here.
func TestTheRootProgramStaysSmall(t *testing.T) {
	allowedModules := []string{
		strings.TrimSuffix(module, "/"),
		"github.com/apache/arrow/go/v17", "github.com/goccy/go-json", "github.com/google/flatbuffers",
		"github.com/klauspost/compress", "github.com/klauspost/cpuid/v2", "github.com/pierrec/lz4/v4", "github.com/zeebo/xxh3",
		"github.com/spf13/cobra", "github.com/spf13/pflag", "github.com/hanwen/go-fuse/v2",
		"golang.org/x/exp", "golang.org/x/sync", "golang.org/x/sys", "golang.org/x/term", "golang.org/x/text", "golang.org/x/xerrors",
	}
	for _, line := range goList(t, "-deps", "-f", "{{.ImportPath}} {{with .Module}}{{.Path}}{{end}}", "./cmd/stampede-record") {
		pkg, from, _ := strings.Cut(line, " ")
		if from != "" && !slices.Contains(allowedModules, from) || within(pkg, "checker", "recorder/sql", "html", "database/sql", "net/http", "crypto/tls") || pkg == "recorder/guest" {
			t.Errorf("stampede-record depends on %s", pkg)
		}
	}

	const limitBytes = 11 << 20
	makefile, err := os.ReadFile("../../Makefile")
	flags := regexp.MustCompile(`(?m)^GOLDFLAGS \?= (.*)$`).FindSubmatch(makefile)
	if flags == nil {
		t.Fatal("the Makefile has no GOLDFLAGS", err)
	}
	program := filepath.Join(t.TempDir(), "stampede-record")
	goCommand(t, "build", "-trimpath", "-ldflags="+string(flags[1]), "-o", program, "./cmd/stampede-record")
	if info, err := os.Stat(program); err != nil {
		t.Fatal(err)
	} else if info.Size() >= limitBytes {
		t.Errorf("as `make build` makes it, stampede-record has %d bytes, and must stay under %d", info.Size(), limitBytes)
	}
}
