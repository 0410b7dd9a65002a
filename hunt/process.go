package hunt

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/internal/secret"
	"github.com/stampede/stampede/internal/text"
	"github.com/stampede/stampede/internal/title"
	"github.com/stampede/stampede/spec"
)

// stopWithin is how long a process gets to tidy up once it has been told to stop.
const stopWithin = 45 * time.Second

// scratch holds the folders of the processes. It is in the temporary folder, since a socket's path must be short.
type scratch struct{ program, dir string }

// newScratch first removes what a hunt with the same output left when it was killed.
func newScratch(program, output string) (*scratch, error) {
	prefix := fmt.Sprintf("stampede-hunt-%.4x-", sha256.Sum256(fmt.Append(nil, output, os.Getuid())))
	entries, _ := os.ReadDir(os.TempDir()) // MkdirTemp reports any trouble.
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), prefix) {
			removeTree(filepath.Join(os.TempDir(), entry.Name()))
		}
	}
	dir, err := os.MkdirTemp("", prefix)
	if err != nil {
		return nil, err
	}
	// A server may run as another user.
	return &scratch{program, dir}, os.Chmod(dir, 0o711)
}

func (s *scratch) remove() { removeTree(s.dir) }

// removeTree never reaches through a mount, behind which anything may lie. What it cannot remove stays.
func removeTree(dir string) {
	if unmountBelow(dir) {
		_ = os.RemoveAll(dir)
	}
}

// process is one stampede command that has ended, with what it printed under --json.
type process struct {
	checker.Result
	Replays struct {
		Made   int `json:"made"`
		Failed int `json:"failed"`
	} `json:"replays"`
	Reduction struct {
		Requests int  `json:"requests"`
		Reduced  bool `json:"reduced"`
	} `json:"reduction"`

	// root holds dir, which was its current folder.
	root, dir string
	// complaint is its standard error, masked.
	complaint string
	// stopped says that the hunt was ending, so it may not have run to its end.
	stopped bool
	took    time.Duration
}

func (p *process) remove() { removeTree(p.root) }

// execute runs stampede in a new folder, which the caller removes. r is the run that args stand for.
func (s *scratch) execute(ctx context.Context, limit time.Duration, r spec.Run, args ...string) (*process, error) {
	root, err := os.MkdirTemp(s.dir, "")
	if err != nil {
		return nil, err
	}
	p := &process{root: root, dir: filepath.Join(root, "run")}
	temporary := filepath.Join(root, "tmp")
	if err := errors.Join(os.Chmod(root, 0o711), os.Mkdir(p.dir, 0o755), os.Mkdir(temporary, 0o755)); err != nil {
		return nil, err
	}
	stdout, err := os.CreateTemp(root, "")
	if err != nil {
		return nil, err
	}
	defer stdout.Close()
	stderr, err := os.CreateTemp(root, "")
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	cmd := exec.Command(s.program, append(args, "--json")...)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = p.dir, stdout, stderr, attributes()
	cmd.Env = append(cmd.Environ(), "TMPDIR="+temporary)
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	hung := await(ctx, cmd, limit)
	p.stopped, p.took = ctx.Err() != nil, time.Since(began)

	const mostBytes = 16 << 20
	complaint, _ := io.ReadAll(io.NewSectionReader(stderr, 0, mostBytes))
	if i := bytes.Index(complaint, []byte("stampede: ")); i >= 0 {
		complaint = complaint[i+len("stampede: "):]
	}
	p.complaint = secret.Addresses(r.Masker().Message(fmt.Sprintf("%.8000s", bytes.TrimSpace(complaint))), append(r.Addresses(), r.DSN))
	p.complaint = strings.ReplaceAll(p.complaint, p.dir, ".")
	if json.NewDecoder(io.NewSectionReader(stdout, 0, mostBytes)).Decode(p) != nil {
		p.Verdict = checker.Invalid
	}
	// A run that is stopped may well pass on what it had logged.
	if hung && p.Verdict != checker.Violation {
		p.Verdict, p.Title = checker.Inconclusive, "the run did not end by itself"
	}
	return p, nil
}

// await reports whether the command outlasted the limit. It gives up on one that is stuck in the kernel.
func await(ctx context.Context, cmd *exec.Cmd, limit time.Duration) (hung bool) {
	ended := make(chan struct{})
	go func() {
		_ = cmd.Wait() // What it printed tells more than its exit code.
		close(ended)
	}()
	select {
	case <-ended:
		return false
	case <-ctx.Done():
	case <-time.After(limit):
		hung = true
	}
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Kill} {
		_ = cmd.Process.Signal(signal) // It may just have ended.
		select {
		case <-ended:
			return hung
		case <-time.After(stopWithin):
		}
	}
	return hung
}

// title names a result without a verdict, in words that are the same from run to run.
func (p *process) title() string {
	if p.Title != "" {
		return text.Line(p.Title, maxTitleBytes)
	}
	lines := strings.Split(cmp.Or(strings.Join(p.Reasons, "\n"), p.complaint, "the run ended without a word"), "\n")
	name := title.OfReason(lines[0])
	// Why a server did not start is in its last words.
	if last := lines[len(lines)-1]; strings.HasPrefix(last, text.Indent) {
		name += ": " + title.Of(strings.TrimSpace(last))
	}
	return text.Line(name, maxTitleBytes)
}
