//go:build integration

package integration

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
)

// tearing is a correct volume that copies the start of a request a few bytes at a time, and lets others in between.
type tearing struct {
	mu   sync.Mutex
	data []byte
}

func (v *tearing) inPieces(to, from []byte) (int, error) {
	for at, pieces := 0, 0; at < len(to); pieces++ {
		end := min(at+1+rand.IntN(1<<rand.IntN(11)), len(to))
		if pieces == 2 {
			end = len(to)
		}
		v.mu.Lock()
		at += copy(to[at:end], from[at:end])
		v.mu.Unlock()
		runtime.Gosched()
	}
	return len(to), nil
}

func (v *tearing) ReadAt(p []byte, at int64) (int, error) { return v.inPieces(p, v.data[at:]) }
func (v *tearing) WriteAt(p []byte, at int64) (int, error) {
	return v.inPieces(v.data[at:][:len(p)], p)
}

func TestTearsOfEveryKindOfDataAreNoAlarm(t *testing.T) {
	// It begins with what a run writes as fills, and the later runs inherit the first one's data.
	const sizeBytes = 256 << 10
	volume, dir := &tearing{data: bytes.Repeat([]byte{0xff}, sizeBytes)}, t.TempDir()
	for run := range 2 * *seriesRuns {
		o := recorder.Options{Backend: volume}
		o.SizeBytes, o.Ops, o.Workers, o.Contract = sizeBytes, 10_000, 4, formats.Regular
		if run%2 == 1 {
			o.Base = filepath.Join(dir, "base")
			writeFile(t, o.Base, string(volume.data))
		}
		var log bytes.Buffer
		if err := recorder.Record(t.Context(), &log, o); err != nil {
			t.Fatal(err)
		}
		r := checker.CheckStream(t.Context(), "log", &log, checker.Options{})
		counts := map[string]int64{}
		for _, f := range r.Evidence {
			counts[f.Name] = f.Count
		}
		if r.Verdict != checker.Pass || counts["tears"] == 0 || counts["uniform_writes"] == 0 || counts["duplicate_writes"] == 0 {
			t.Fatalf("run %d: %s %q, with %v: %+v", run, r.Verdict, r.Reasons, counts, r.Findings)
		}
	}
}

func TestAFileThatGrowsIsUsedUnlessTheRunHasALength(t *testing.T) {
	for _, length := range [][]string{nil, {"--length", "8MiB"}} {
		dir := t.TempDir()
		path := sparseFile(t, dir, 8<<20)
		runWith(t, dir, length, "--target", path, "--overwrite", "--during", "truncate -s 12M "+path, "--ops", "3000", "-o", "log.arrows.zst").want(t, exitPass)
		if used := len(bytes.Trim([]byte(readFile(t, path)[8<<20:]), "\x00")) > 0; used != (length == nil) {
			t.Errorf("with %q, the new space was used: %t", length, used)
		}
	}
}

// A loop device passes every request on to its file, so damage to that shows only to reads that leave the device's page cache.
func TestBufferedReadsReachTheDevice(t *testing.T) {
	control, err := os.Open("/dev/loop-control")
	if err != nil && ranInGuest(t) {
		return
	} else if err != nil {
		t.Fatal(err)
	}
	defer control.Close()
	dir := t.TempDir()
	path := sparseFile(t, dir, 4<<20)
	flags := []string{"--target", loopDevice(t, control, path), "--overwrite", "--io", "buffered", "--ops", "2000"}
	runWith(t, dir, flags, "-o", "intact.arrows.zst").want(t, exitPass)
	runWith(t, dir, flags, "-o", "wiped.arrows.zst", "--during", "fallocate --punch-hole --length 4M "+path).want(t, exitViolation)
}

// thin is a volume with room for a part of its chunks.
type thin struct {
	tearing
	chunks       sync.Map
	used, refill atomic.Int64
	freed        atomic.Bool
}

const thinChunkBytes, thinChunks = 64 << 10, 384

func (v *thin) WriteAt(p []byte, at int64) (int, error) {
	for chunk := at / thinChunkBytes; chunk*thinChunkBytes < at+int64(len(p)); chunk++ {
		if _, has := v.chunks.Load(chunk); !has && v.used.Load() >= thinChunks {
			if v.freed.Swap(false) {
				v.refill.Add(1)
			}
			return 0, syscall.ENOSPC
		} else if _, had := v.chunks.LoadOrStore(chunk, true); !had {
			v.used.Add(1)
		}
	}
	return v.tearing.WriteAt(p, at)
}

func (v *thin) Discard(at, length int64) error {
	for chunk := (at + thinChunkBytes - 1) / thinChunkBytes; (chunk+1)*thinChunkBytes <= at+length; chunk++ {
		if _, had := v.chunks.LoadAndDelete(chunk); had && v.used.Add(-1) < thinChunks*3/4 {
			v.freed.Store(true)
		}
	}
	return nil
}

func TestAThinVolumeIsFilledFreedAndFilledAgain(t *testing.T) {
	volume := &thin{tearing: tearing{data: make([]byte, 32<<20)}}
	o := recorder.Options{Backend: volume}
	o.SizeBytes, o.Ops = int64(len(volume.data)), 30_000
	var log bytes.Buffer
	if err := recorder.Record(t.Context(), &log, o); err != nil {
		t.Fatal(err)
	}
	if r := checker.CheckStream(t.Context(), "log", &log, checker.Options{}); r.Verdict != checker.Pass || volume.refill.Load() < 3 {
		t.Errorf("%s %q; a quarter of the pool was freed and filled again %d times", r.Verdict, r.Reasons, volume.refill.Load())
	}
}

func TestAServerThatRefusesItsMapIsCaught(t *testing.T) {
	for code, exit := range map[string]int{"EINVAL": exitViolation, "EIO": exitPass} {
		dir := socketDir(t)
		server := nbdkitFlags(dir, "--filter=error memory 4M error-extents-rate=60% error-extents="+code)
		r := runWith(t, dir, server, "--ops", "8000", "-o", "log.arrows.zst").want(t, exit)
		if exit == exitViolation && r.report(t).rules()[0] != "map-refused" {
			t.Error(r)
		}
	}
}
