package main

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/stampede/stampede/"

// goList returns a line for each Linux package, with this module's prefix left out.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-buildvcs=false"}, args...)...)
	cmd.Dir, cmd.Stderr = "../..", os.Stderr
	cmd.Env = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0")
	out, err := cmd.Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("%s listed nothing: %v", cmd, err)
	}
	return strings.Split(strings.ReplaceAll(strings.TrimSpace(string(out)), module, ""), "\n")
}

// within reports whether a package is one of trees, or below one.
func within(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return strings.HasPrefix(pkg+"/", tree+"/") })
}

func TestImportsRunOneWay(t *testing.T) {
	for area, forbidden := range map[string][]string{
		"formats":  {"checker", "recorder", "ublk", "cmd"},
		"ublk":     {"checker", "recorder", "formats", "cmd"},
		"recorder": {"checker", "cmd"},
		"checker":  {"recorder", "ublk", "cmd", "net/http", "github.com/jackc"},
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
		"github.com/jackc":                  "recorder/sql",
	}
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./cmd/...", "./formats/...", "./ublk/...", "./recorder/...", "./checker/...") {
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
		"github.com/mitchellh/colorstring", "github.com/rivo/uniseg", "github.com/schollz/progressbar/v3",
		"github.com/spf13/cobra", "github.com/spf13/pflag",
		"golang.org/x/exp", "golang.org/x/sync", "golang.org/x/sys", "golang.org/x/term", "golang.org/x/text", "golang.org/x/xerrors",
	}
	for _, line := range goList(t, "-deps", "-f", "{{.ImportPath}} {{with .Module}}{{.Path}}{{end}}", "./cmd/stampede-record") {
		pkg, from, _ := strings.Cut(line, " ")
		if from != "" && !slices.Contains(allowedModules, from) || within(pkg, "checker", "recorder/sql", "html", "database/sql") || pkg == "recorder/guest" {
			t.Errorf("stampede-record depends on %s", pkg)
		}
	}
}
