package reducer

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
	"github.com/stampede/stampede/recorder"
	"github.com/stampede/stampede/recorder/link"
	"github.com/stampede/stampede/spec"
)

// carelessDisk keeps each block in an object, and takes any reply to a PUT for success.
type carelessDisk struct{ client *http.Client }

func (d carelessDisk) send(method string, offset int64, body, reply []byte) (status int, err error) {
	request, err := http.NewRequest(method, "http://store/"+strconv.FormatInt(offset, 10), bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	answer, err := d.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer answer.Body.Close()
	_, err = io.ReadFull(answer.Body, reply)
	return answer.StatusCode, err
}

func (d carelessDisk) WriteAt(p []byte, offset int64) (int, error) {
	_, err := d.send(http.MethodPut, offset, p, nil)
	return len(p), err
}

func (d carelessDisk) ReadAt(p []byte, offset int64) (int, error) {
	if status, err := d.send(http.MethodGet, offset, nil, p); status != http.StatusOK || err != nil {
		return 0, syscall.EIO
	}
	return len(p), nil
}

// onNewStore gives the run of a careless disk on an empty store, behind a link.
func onNewStore(t *testing.T) (run spec.Run, stop func()) {
	t.Helper()
	var objects sync.Map
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, _ := io.ReadAll(r.Body); r.Method == http.MethodPut {
			objects.Store(r.URL.Path, data)
		} else {
			object, _ := objects.LoadOrStore(r.URL.Path, make([]byte, 4096))
			_, _ = w.Write(object.([]byte))
		}
	}))
	transport := &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", "link")
	}}
	run = spec.Run{Backend: carelessDisk{&http.Client{Transport: transport}}, SizeBytes: 1 << 20}
	run.Links, run.LinkFaults = []string{"unix:link=" + store.URL}, []string{"errors"}
	return run, func() {
		transport.CloseIdleConnections()
		store.Close()
	}
}

func TestOneFaultOfALinkIsLeftOfMany(t *testing.T) {
	t.Chdir(t.TempDir())
	linked := recorder.Recorder{NewLinks: link.New}
	run, stop := onNewStore(t)
	defer stop()
	run.Workload, run.Ops, run.Workers, run.Seed = spec.Basic, 2000, 4, 1
	var log bytes.Buffer
	if err := linked.Record(t.Context(), &log, run); err != nil {
		t.Fatal(err)
	}
	result, err := Reduce(t.Context(), Options{
		Open:     func() (formats.Reader, error) { return formats.NewLogReader(bytes.NewReader(log.Bytes())) },
		Findings: check(t, log.Bytes()), Time: 10 * time.Minute, Replays: 5, Progress: func(int, int) {},
		Replay: func(ctx context.Context, log formats.Reader, w io.Writer) error {
			run, stop := onNewStore(t)
			defer stop()
			return linked.Replay(ctx, w, log, run)
		},
	})
	steps := strings.Join(result.Steps(), "\n")
	if err != nil || result.Failed != 5 || !result.Recipe.Scripted || result.Faults() != 1 || len(result.Requests()) > 3 || !strings.Contains(steps, "500-before") {
		t.Errorf("%v: failed %d of %d:\n%s", err, result.Failed, result.Replays, steps)
	}
}
