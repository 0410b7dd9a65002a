// Command mutate lists the changes to package contract that no test notices.
//
//	go run ./checker/internal/block/mutate [FILE.go[:LINE]...]
//
// Each mutant drops one condition or one statement. All are compiled into one
// pair of test programs, through an overlay, and the environment picks one.
// Run it from the root of the checkout. It exits with 1 if a mutant survives
// that harmless.txt, beside it, does not explain.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	block = "checker/internal/block"
	// chooser is added to the package.
	chooser = `package contract
import ("os"; "strconv")
var chosen, _ = strconv.Atoi(os.Getenv("MUTANT"))
func mutant(n int) bool { return n == chosen }`
)

type mutant struct {
	// place is FILE:LINE, and name stays the same when lines move.
	place, name string
}

type insertion struct {
	offset, order int
	text          string
}

type mutator struct {
	files   *token.FileSet
	mutants []mutant
	named   map[string]int
	// The rest concerns the file at hand.
	source     []byte
	function   string
	insertions []insertion
}

// wrap makes a node a mutant. before has a place for its number.
func (m *mutator) wrap(n ast.Node, before, after string) {
	start, end := m.files.Position(n.Pos()), m.files.Position(n.End())
	text := strings.Join(strings.Fields(string(m.source[start.Offset:end.Offset])), " ")
	name := m.function + ": " + text
	if m.named[name]++; m.named[name] > 1 {
		name += fmt.Sprintf(" #%d", m.named[name])
	}
	m.mutants = append(m.mutants, mutant{fmt.Sprintf("%s:%d", filepath.Base(start.Filename), start.Line), name})
	number := len(m.mutants)
	m.insertions = append(m.insertions, insertion{start.Offset, number, fmt.Sprintf(before, number)}, insertion{end.Offset, -number, after})
}

func isLogical(e ast.Expr) bool {
	b, ok := ast.Unparen(e).(*ast.BinaryExpr)
	return ok && (b.Op == token.LAND || b.Op == token.LOR)
}

func (m *mutator) drop(e ast.Expr, from token.Token) {
	switch {
	case isLogical(e):
	case from == token.LAND:
		m.wrap(e, "(mutant(%d) || ", ")")
	default:
		m.wrap(e, "(!mutant(%d) && ", ")")
	}
}

func (m *mutator) dropStatements(list []ast.Stmt) {
	for _, s := range list {
		switch s := s.(type) {
		case *ast.AssignStmt:
			if s.Tok != token.DEFINE {
				m.wrap(s, "if !mutant(%d) { ", " }")
			}
		case *ast.ExprStmt, *ast.IncDecStmt:
			m.wrap(s, "if !mutant(%d) { ", " }")
		}
	}
}

func (m *mutator) visit(n ast.Node) bool {
	switch n := n.(type) {
	case *ast.FuncDecl:
		m.function = n.Name.Name
	case *ast.BinaryExpr:
		if isLogical(n) {
			m.drop(n.X, n.Op)
			m.drop(n.Y, n.Op)
		}
	case *ast.IfStmt:
		m.drop(n.Cond, token.LOR)
	case *ast.BlockStmt:
		m.dropStatements(n.List)
	case *ast.CaseClause:
		m.dropStatements(n.Body)
	case *ast.SwitchStmt:
		for i := 0; n.Tag == nil && i < len(n.Body.List); i++ {
			for _, condition := range n.Body.List[i].(*ast.CaseClause).List {
				m.drop(condition, token.LOR)
			}
		}
	}
	return true
}

func (m *mutator) rewrite(path string) string {
	m.source, m.insertions = must(os.ReadFile(path)), nil
	ast.Inspect(must(parser.ParseFile(m.files, path, m.source, 0)), m.visit)
	slices.SortFunc(m.insertions, func(a, b insertion) int { return cmp.Or(a.offset-b.offset, a.order-b.order) })
	var text strings.Builder
	done := 0
	for _, in := range m.insertions {
		text.WriteString(string(m.source[done:in.offset]) + in.text)
		done = in.offset
	}
	return text.String() + string(m.source[done:])
}

// build compiles the tests into dir, with a tenth of their random histories.
func build(dir string) []mutant {
	m := mutator{files: token.NewFileSet(), named: map[string]int{}}
	contents := map[string]string{block + "/contract/mutant.go": chooser, block + "/norace_test.go": "package block\nconst share = 10"}
	for _, path := range must(filepath.Glob(block + "/contract/*.go")) {
		contents[path] = m.rewrite(path)
	}
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for path, content := range contents {
		overlay.Replace[path] = filepath.Join(dir, filepath.Base(path))
		check(os.WriteFile(overlay.Replace[path], []byte(content), 0o600))
	}
	check(os.WriteFile(dir+"/overlay.json", must(json.Marshal(overlay)), 0o600))
	compile := exec.Command("go", "test", "-c", "-vet=off", "-overlay", dir+"/overlay.json", "-o", dir, "./checker", "./"+block)
	compile.Stderr = os.Stderr
	check(compile.Run())
	return m.mutants
}

// survives runs the quickest tests first. Mutant 0 is the code as it is.
func survives(dir string, number int) bool {
	for _, tests := range [][]string{{"checker", "Rules|Unstable|Unzeroed|Evidence|Misleads"}, {"block", "Requests|BruteForce|NeverAccused", "-series.full"}} {
		ctx, cancel := context.WithTimeout(context.Background(), 30*time.Minute)
		// A mutant may well loop while it allocates. The limit is of processor time, so that a busy machine kills none.
		cmd := exec.CommandContext(ctx, "sh", "-c", `ulimit -v 8000000; ulimit -t 20; exec "$@"`, "sh", filepath.Join(dir, tests[0]+".test"), "-test.failfast", "-test.run", tests[1])
		cmd.Args = append(cmd.Args, tests[2:]...)
		cmd.Env = append(os.Environ(), fmt.Sprint("MUTANT=", number))
		err := cmd.Run()
		if cancel(); err != nil {
			return false
		}
	}
	return true
}

func main() {
	dir := must(os.MkdirTemp("", "stampede-mutants-"))
	mutants, harmless := build(dir), string(must(os.ReadFile(block+"/mutate/harmless.txt")))
	if !survives(dir, 0) {
		log.Fatal("the tests fail without any mutation")
	}
	var killed, explained, survived int
	for i, m := range mutants {
		switch {
		case len(os.Args) > 1 && !slices.ContainsFunc(os.Args[1:], func(place string) bool { return strings.HasPrefix(m.place+":", place+":") }):
		case strings.Contains(harmless, "\n"+m.name+"\n"):
			explained++
		case survives(dir, i+1):
			survived++
			fmt.Printf("%s %s\n", m.place, m.name)
		default:
			killed++
		}
	}
	fmt.Printf("%d killed, %d harmless, %d survived\n", killed, explained, survived)
	if check(os.RemoveAll(dir)); survived > 0 {
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
