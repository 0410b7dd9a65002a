package link_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
	"github.com/stampede/stampede/recorder/internal/fault"
	"github.com/stampede/stampede/recorder/link"
	"github.com/stampede/stampede/spec"
)

func runOf(text string, faults ...string) (r spec.Run) {
	r.Links, r.LinkFaults, r.Seed, r.IOTimeout = []string{text}, faults, 1, 30*time.Millisecond
	return r
}

func open(t *testing.T, r spec.Run) fault.Source {
	t.Helper()
	sources, err := link.New(r, nil)
	if err == nil {
		err = sources[0].Open()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = sources[0].Close() })
	return sources[0]
}

// send has a connection of its own, and returns a nil reply if none came whole.
func send(t *testing.T, socket, request string) (*http.Response, string) {
	t.Helper()
	conn, err := net.Dial("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_, _ = io.WriteString(conn, request)
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return nil, ""
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if err != nil {
		return nil, ""
	}
	return reply, string(body)
}

func TestASignedRequestArrivesAsItWasSent(t *testing.T) {
	near, far := sockets(t)
	serve(t, far, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"] = nil
		fmt.Fprintf(w, "%s %s\n%s\n", r.Method, r.RequestURI, r.Host)
		_ = r.Header.Write(w)
		_, _ = io.Copy(w, r.Body)
	})
	open(t, runOf("unix:"+near+"=http://unix:"+far))
	for _, target := range []string{"/b/a%2Fb%7e+c!(d)%20|e?uploads&b=%2f;c=1", "//b/./../k", "/b?"} {
		request := "PUT " + target + " HTTP/1.1\r\nHost: bucket.s3:9000\r\nAuthorization: AWS4 x\r\nX-Forwarded-For: a\r\nX-Amz-Meta: 1\r\nX-Amz-Meta: 2\r\nContent-Length: 3\r\n\r\nabc"
		_, want := send(t, far, request)
		if reply, got := send(t, near, request); got != want || want == "" || reply.Header.Get("Content-Type") != "" {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

// The store is looked at past the link, after each request.
func TestALinkNeverLiesAndFollowsItsSeed(t *testing.T) {
	history := func(faults ...string) (injected []faultlog.Fault) {
		near, far := sockets(t)
		serve(t, far, objectStore())
		l := open(t, runOf("unix:"+near+"=http://unix:"+far, faults...))
		for i := range 400 {
			data := strings.Repeat(fmt.Sprint(i, " "), 2000)
			put, get := fmt.Sprintf("PUT /%d HTTP/1.1\r\nHost: s\r\nContent-Length: %d\r\n\r\n%s", i, len(data), data), fmt.Sprintf("GET /%d HTTP/1.1\r\nHost: s\r\n\r\n", i)
			_ = l.Arm(false)
			stored, _ := send(t, near, put)
			_ = l.Pause()
			_, truth := send(t, far, get)
			_ = l.Arm(false)
			read, got := send(t, near, get)
			report, _ := l.Report()
			first := faultlog.Fault("")
			for _, call := range report.Calls {
				if injected = append(injected, call.Fault); call.Op == faultlog.Write {
					first = call.Fault
				}
			}
			applied := !slices.Contains([]faultlog.Fault{"cut-request", "500-before", "503-before"}, first)
			if ok := stored != nil && stored.StatusCode == http.StatusOK; ok != (first == "") || applied != (truth == data) || !applied && truth != "" {
				t.Fatalf("PUT %d under %q: success %v, and %d bytes stored", i, first, ok, len(truth))
			}
			if read != nil && read.StatusCode == http.StatusOK && got != truth {
				t.Fatalf("GET %d: a wrong body under %+v", i, report.Calls)
			}
		}
		return injected
	}
	first, again := history("delay", "cut", "late", "errors"), history("delay", "cut", "late", "errors")
	if !slices.Equal(first, again) || !slices.Contains(first, "late") || !slices.Contains(first, "short-body") {
		t.Errorf("%q, and then %q", first, again)
	}
}

func TestAStreamIsOnlyEverCutShort(t *testing.T) {
	near, far := sockets(t)
	echo, err := net.Listen("unix", far)
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	l := open(t, runOf("unix:"+near+"=unix:"+far))
	// talk returns how many exchanges went through before the first that was cut.
	talk := func(exchanges int) int {
		conn, err := net.Dial("unix", near)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		sent, got, source := make([]byte, 999), make([]byte, 999), rand.NewChaCha8([32]byte{})
		for i := range exchanges {
			_, _ = source.Read(sent)
			_, _ = conn.Write(sent)
			n, err := io.ReadFull(conn, got)
			if !bytes.Equal(got[:n], sent[:n]) {
				t.Fatal("a byte was changed")
			} else if err != nil {
				return i
			}
		}
		return exchanges
	}
	if talk(1000) != 1000 || l.Unused() == nil {
		t.Error("a paused link failed, or counts as used")
	}
	_ = l.Arm(false)
	for range 3 {
		if n := talk(100_000); n == 100_000 {
			t.Fatal("nothing was cut")
		} else if report, _ := l.Report(); !report.Failed || l.Unused() != nil {
			t.Errorf("a cut after %d exchanges was not reported: %+v", n, report)
		}
	}
}

func TestLinksThatCannotWorkAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"9000":                            "its LISTEN must be HOST:PORT",
		":9001=h:9000":                    "its LISTEN must be HOST:PORT",
		"h:1=http://user:hunter2@h:2":     "no user",
		"h:1=http://h:2/bucket":           "no path",
		"h:1=https://h":                   "cannot look into TLS",
		"localhost:1=http://127.0.0.1:1/": "leads to itself",
		"unix:a=unix:./a":                 "leads to itself",
		"localhost:10809=HTTP://h":        "does not speak HTTP",
		"unix:d s=http://[::1]":           "does not speak HTTP",
		"127.0.0.1:1=127.0.0.1:2":         "needs an upstream that begins with http://",
	} {
		_, err := link.New(runOf(text, "errors"), []string{"nbd://127.0.0.1/export", "nbd+unix:///?socket=d%20s"})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func FuzzNew(f *testing.F) {
	f.Add("[::1]:1=http://unix:s", "nbd://[::1]:1")
	f.Fuzz(func(t *testing.T, text, target string) {
		if sources, err := link.New(runOf(text), []string{target}); err == nil && len(sources) != 1 {
			t.Error(sources)
		}
	})
}
