package checker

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
	"path/filepath"
	"slices"
	"time"

	"github.com/stampede/stampede/checker/internal/fixture"
	"github.com/stampede/stampede/formats"
)

const (
	// maxKeptBytes is the largest failing log that is kept whole.
	maxKeptBytes = 1 << 20
	// searchProbeTimeout is so far below what package checkertest allows that a slow machine does not matter.
	searchProbeTimeout = time.Second
)

// Keep stores the log at path in dir, beside the verdict that package
// checkertest is to expect of it, and returns the stored logs' paths. r is the
// result of checking it with o.
//
// A failing log over 1 MiB is stored as one witness for each rule that it
// breaks. Witnesses do not replay, so such a block log is also stored whole, in
// the folder "runs" below dir. A log that dir already holds is not stored again.
func Keep(ctx context.Context, dir, path string, r Result, o Options) ([]string, error) {
	log, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	o.OnViolation = nil
	id, sizeBytes, err := identify(log, keptOptions(o))
	if err != nil {
		return nil, err
	}
	if fixture.Holds(dir, path) {
		return []string{path}, nil
	}
	label := string(r.Verdict)
	if len(r.Findings) > 0 {
		label = r.Findings[0].Rule
	}
	suffix := cmp.Or(fixture.LogSuffix(path), fixture.TextSuffix)
	if arrow, err := formats.NewLogReader(io.NewSectionReader(log, 0, sizeBytes)); err == nil {
		defer arrow.Close()
		suffix = fixture.ArrowSuffix
	}
	name, whole := label+"-"+id+suffix, io.NewSectionReader(log, 0, sizeBytes)
	if sizeBytes <= maxKeptBytes || r.Verdict != Violation {
		kept := filepath.Join(dir, name)
		return []string{kept}, store(ctx, kept, whole, 0, o)
	}
	paths, err := keepWitnesses(ctx, dir, id, r, o)
	if r.Model != formats.ModelBlock {
		return paths, err
	}
	kept := filepath.Join(dir, fixture.RunsFolder, name)
	return append(paths, kept), errors.Join(err, store(ctx, kept, whole, 0, o))
}

func keepWitnesses(ctx context.Context, dir, id string, r Result, o Options) (paths []string, _ error) {
	for _, f := range r.Findings {
		kept := filepath.Join(dir, f.Rule+"-"+id+fixture.ArrowSuffix)
		if slices.Contains(paths, kept) {
			continue
		}
		witness, err := Shrink(ctx, r, f, o)
		if err == nil {
			err = store(ctx, kept, bytes.NewReader(witness), r.Ops, witnessOptions(o))
		}
		if err != nil {
			return paths, err
		}
		paths = append(paths, kept)
	}
	return paths, nil
}

func keptOptions(o Options) fixture.Options {
	return fixture.Options{
		Model: o.Model, Contract: o.Contract, IndependentKeys: o.IndependentKeys, AllowUnstable: o.AllowUnstable, AllowUnzeroed: o.AllowUnzeroed,
	}
}

// identify names a log by its content and by the way in which it is checked.
func identify(log io.Reader, o fixture.Options) (id string, sizeBytes int64, err error) {
	hash := sha256.New()
	if err := json.NewEncoder(hash).Encode(o); err != nil {
		return "", 0, err
	}
	sizeBytes, err = io.Copy(hash, log)
	return fmt.Sprintf("%.6x", hash.Sum(nil)), sizeBytes, err
}

// store writes a log and then its expectations, which it takes from the stored copy.
func store(ctx context.Context, path string, log io.Reader, shrunkFromOps uint64, o Options) error {
	if _, err := os.Stat(fixture.ExpectedPath(path)); err == nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := fixture.WriteFile(path, log); err != nil {
		return err
	}
	o.Engine = Auto
	r := Check(ctx, path, o)
	o.Engine, o.Timeout = Porcupine, searchProbeTimeout
	searched := Check(ctx, path, o)
	expected, err := fixture.Expected{
		Verdict: string(r.Verdict), Rules: r.Rules(), Options: keptOptions(o), ShrunkFromOps: shrunkFromOps, Command: r.Header.Command,
		TooHardToSearch: searched.Verdict == Inconclusive && r.Verdict != Inconclusive,
	}.Encode()
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	return fixture.WriteFile(fixture.ExpectedPath(path), expected)
}
