package link_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stampede/stampede/checker"
	"github.com/stampede/stampede/session"
	"github.com/stampede/stampede/spec"
)

var runs = flag.Int("series.runs", 1, "how many runs each object-backed disk gets")

// sockets returns where a link is to listen and where its upstream does. Their paths must be short.
func sockets(t *testing.T) (near, far string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "link") //nolint:usetesting // That path would be too long.
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "near"), filepath.Join(dir, "far")
}

func serve(t *testing.T, socket string, handler http.HandlerFunc) {
	t.Helper()
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // It ends at Close.
	t.Cleanup(func() { _ = server.Close() })
}

// objectStore is as strict as S3: an object changes whole, or not at all.
func objectStore() http.HandlerFunc {
	var objects sync.Map
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(r.Body)
		switch object, found := objects.Load(r.URL.Path); {
		case err != nil:
			w.WriteHeader(http.StatusBadRequest)
		case r.Method == http.MethodPut:
			objects.Store(r.URL.Path, data)
		case found:
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(object.([]byte)))
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}
}

type mistake string

const (
	none              mistake = "correct"
	ignoresStatus     mistake = "takes any reply to a PUT for success"
	errorIsMissing    mistake = "takes a failed GET for a missing object"
	acceptsShortBody  mistake = "accepts a body that ends early"
	doesNotRewind     mistake = "retries a PUT with what is left of its body"
	overwritesInPlace mistake = "retries a PUT to a key that it later overwrites"
	trustsTimeout     mistake = "takes a PUT that got no reply for applied"
)

const blockBytes, blocks = 4096, 16

// objectDisk keeps each block in an object. Unless that is its mistake, each write has a new key.
type objectDisk struct {
	mistake  mistake
	client   *http.Client
	versions atomic.Int64
	blocks   [blocks]struct {
		sync.Mutex
		key string
	}
}

func (d *objectDisk) try(method, key string, body *bytes.Reader) (status int, data []byte, err error) {
	request, err := http.NewRequest(method, "http://store/"+key, body)
	if err != nil {
		return 0, nil, err
	}
	reply, err := d.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer reply.Body.Close()
	data, err = io.ReadAll(reply.Body)
	return reply.StatusCode, data, err
}

const tries = 20

func (d *objectDisk) WriteAt(p []byte, offset int64) (int, error) {
	block := &d.blocks[offset/blockBytes]
	block.Lock()
	defer block.Unlock()
	key := fmt.Sprint(offset, ".", d.versions.Add(1))
	if d.mistake == overwritesInPlace {
		key = fmt.Sprint(offset)
	}
	left := bytes.Clone(p)
	for range tries {
		status, _, err := d.try(http.MethodPut, key, bytes.NewReader(left))
		if status == http.StatusOK || d.mistake == ignoresStatus && err == nil || d.mistake == trustsTimeout && err != nil {
			block.key = key
			return len(p), nil
		}
		if d.mistake == doesNotRewind && status != 0 {
			left = nil
		}
	}
	return 0, errors.New("the store keeps failing")
}

func (d *objectDisk) ReadAt(p []byte, offset int64) (int, error) {
	block := &d.blocks[offset/blockBytes]
	block.Lock()
	defer block.Unlock()
	clear(p)
	for range tries {
		status, data, err := d.try(http.MethodGet, block.key, bytes.NewReader(nil))
		switch {
		case status == http.StatusOK && (err == nil || d.mistake == acceptsShortBody):
			copy(p, data)
			return len(p), nil
		case status == http.StatusNotFound, d.mistake == errorIsMissing && status >= http.StatusInternalServerError:
			return len(p), nil
		}
	}
	return 0, errors.New("the store keeps failing")
}

func runObjectDisk(t *testing.T, m mistake, ops int64) checker.Result {
	t.Helper()
	near, far := sockets(t)
	serve(t, far, objectStore())
	transport := &http.Transport{MaxIdleConnsPerHost: blocks, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", near)
	}}
	defer transport.CloseIdleConnections()
	disk := &objectDisk{mistake: m, client: &http.Client{Transport: transport, Timeout: 250 * time.Millisecond}}
	var s session.Session
	r := &s.Run
	r.Backend, r.Workload, r.SizeBytes, r.Blocks, r.Workers, r.Ops = disk, spec.Basic, blocks*blockBytes, blocks, 4, ops
	r.Links = []string{"unix:" + near + "=http://unix:" + far}
	outcome, err := s.Record(t.Context(), filepath.Join(t.TempDir(), "run.arrows.zst"))
	if err = errors.Join(err, outcome.Err); err != nil {
		t.Fatal(err)
	}
	return outcome.Result
}

// With -series.runs=20, one miss of each mistake is allowed.
func TestClassicMistakesOfObjectBackedDisksAreCaught(t *testing.T) {
	for _, m := range []mistake{ignoresStatus, errorIsMissing, acceptsShortBody, doesNotRewind, trustsTimeout, overwritesInPlace} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			caught := 0
			for range *runs {
				if r := runObjectDisk(t, m, 20_000); r.Verdict == checker.Violation && strings.Contains(fmt.Sprint(r.Findings[0].Notes), "link 1") {
					caught++
				} else {
					t.Logf("missed with seed %d: %s %q %q", r.Header.Seed, r.Verdict, r.Rules(), r.Reasons)
				}
			}
			if t.Logf("caught in %d of %d", caught, *runs); caught < *runs-*runs/20 {
				t.Fail()
			}
		})
	}
}

func TestACorrectObjectBackedDiskPassesUnderEveryFault(t *testing.T) {
	for range *runs {
		r := runObjectDisk(t, none, 4000)
		injected := map[string]bool{}
		for _, f := range r.Evidence {
			injected[f.Name] = f.Count > 0
		}
		for _, kind := range []string{"delay", "cut", "stall", "late", "errors"} {
			if r.Verdict != checker.Pass || !injected["injected_link_"+kind] {
				t.Fatalf("want a pass with the fault %s: seed %d, %s %q %q %v", kind, r.Header.Seed, r.Verdict, r.Rules(), r.Reasons, r.Evidence)
			}
		}
	}
}
