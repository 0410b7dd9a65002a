package spill

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func setTempDir(t *testing.T, dir string) {
	t.Helper()
	t.Setenv("TMPDIR", dir)
	t.Setenv("TMP", dir)
}

func TestRecordsComeBackInOrder(t *testing.T) {
	dir := t.TempDir()
	setTempDir(t, dir)
	rng := rand.New(rand.NewPCG(1, 2))
	for _, runBytes := range []int{1, 100, 5000, 0} {
		s := &Sorter{RunBytes: runBytes}
		keys := []Key{{math.MaxInt64, 0}, {math.MinInt64, 0}}
		for rank := range int64(500) {
			keys = append(keys, Key{rng.Int64N(100) - 50, -rank})
		}
		for _, key := range keys {
			if err := s.Add(key, fmt.Append(nil, key)); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.Finish(); err != nil || (s.file == nil) != (runBytes == 0) {
			t.Fatalf("runs of %d: file %v, error %v", runBytes, s.file, err)
		}
		slices.SortFunc(keys, Key.compare)
		cursors := []*Cursor{s.Cursor(), s.Cursor()}
		for _, want := range keys {
			for _, c := range cursors {
				if key, record, err := c.Next(); err != nil || key != want || string(record) != fmt.Sprint(want) {
					t.Fatalf("runs of %d: got %v %q %v, want %v", runBytes, key, record, err, want)
				}
			}
		}
		if _, _, err := cursors[0].Next(); !errors.Is(err, io.EOF) {
			t.Errorf("runs of %d end with %v", runBytes, err)
		}
		err := s.Close()
		if left, _ := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("runs of %d leave %v, error %v", runBytes, left, err)
		}
	}
}

func TestNoRoomForTheFileIsExplained(t *testing.T) {
	setTempDir(t, filepath.Join(t.TempDir(), "missing"))
	if err := (&Sorter{RunBytes: 1}).Add(Key{}, nil); err == nil || !strings.Contains(err.Error(), "set TMPDIR") {
		t.Fatalf("got %v", err)
	}
}
