package link

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/stampede/stampede/internal/faultlog"
)

var (
	httpReads   = traffic{op: faultlog.Read, oneIn: 20, faults: []faultlog.Fault{cutRequest, cutReply, cutReply, stallReply, before500, before503, shortBody, shortBody}}
	httpChanges = traffic{op: faultlog.Write, oneIn: 20, faults: []faultlog.Fault{
		cutRequest, cutReply, stallRequest, stallReply, late, late, before500, before503, after500, after503,
	}}
)

const (
	// maxHeldBytes bounds what is kept of one request or reply.
	maxHeldBytes = 64 << 20
	// objects is how many URLs are told apart. The log has only this remainder of a path's checksum.
	objects      = 1 << 16
	maxIdleConns = 256
)

// errInjected ends an exchange that a fault has taken over.
var errInjected = errors.New("injected")

var silent = log.New(io.Discard, "", 0)

func (l *link) serveHTTP(listener net.Listener) {
	transport := &http.Transport{
		DialContext:        func(ctx context.Context, _, _ string) (net.Conn, error) { return l.upstream.dial(ctx) },
		DisableCompression: true, MaxIdleConnsPerHost: maxIdleConns,
	}
	server := &http.Server{ErrorLog: silent, DisableGeneralOptionsHandler: true, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		object, t := int64(crc32.ChecksumIEEE([]byte(r.URL.Path))%objects), httpChanges
		if r.Method == http.MethodGet || r.Method == http.MethodHead {
			t = httpReads
		}
		x := exchange{link: l, transport: transport, w: w, r: r, fate: l.decide(t, object)}
		x.serve()
		if t.op == faultlog.Write && !x.fate.Failed() {
			l.changed(object)
		}
	})}
	l.atClose(func() error {
		defer transport.CloseIdleConnections()
		return server.Close()
	})
	l.running.Go(func() { _ = server.Serve(listener) }) // It ends at Close.
}

// exchange is one request and its reply.
type exchange struct {
	*link
	transport http.RoundTripper
	w         http.ResponseWriter
	r         *http.Request
	fate      fate
}

func (x *exchange) serve() {
	f, r := x.fate, x.r
	switch f.Fault {
	case before500, before503:
		_, _ = io.Copy(io.Discard, r.Body) // A client that has gone gets no reply.
		x.refuse()
	case stallRequest:
		// Only a server that has read the request notices that its client has gone.
		_, _ = io.Copy(io.Discard, r.Body)
		x.stall(r.Context(), f)
		x.drop()
	case cutRequest:
		x.record(f)
		if r.ContentLength > 0 {
			r.Body = io.NopCloser(io.MultiReader(io.LimitReader(r.Body, int64(f.ShortBytes)%r.ContentLength), brokenBody{}))
			x.forward(r, discardReply)
		}
		x.drop()
	case late:
		x.serveLate()
	case faultlog.Delay:
		x.record(f)
		r.Body = &delayed{r.Body, f}
		x.forward(r, x.reply)
	default:
		x.forward(r, x.reply)
	}
}

type brokenBody struct{}

func (brokenBody) Read([]byte) (int, error) { return 0, errInjected }

func discardReply(*http.Response) error { return errInjected }

func (x *exchange) serveLate() {
	body, err := io.ReadAll(io.LimitReader(x.r.Body, maxHeldBytes))
	x.r.Body = io.NopCloser(io.MultiReader(bytes.NewReader(body), x.r.Body))
	if err != nil || len(body) == maxHeldBytes {
		x.forward(x.r, x.reply)
		return
	}
	x.hold(x.fate, x.drop, func() {
		ctx, cancel := context.WithTimeout(x.alive, upstreamTimeout)
		defer cancel()
		r := x.r.WithContext(ctx)
		r.Body = io.NopCloser(bytes.NewReader(body))
		x.forward(r, discardReply)
	})
}

// forward sends a request as it came, so that its signature holds.
func (x *exchange) forward(r *http.Request, reply func(*http.Response) error) {
	proxy := httputil.ReverseProxy{
		Transport: x.transport, ErrorLog: silent, ModifyResponse: reply,
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "upstream", r.URL.RawQuery
			if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
				p.Out.URL.Opaque = path
			}
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, given := r.Header[name]; given {
					p.Out.Header[name] = values
				}
			}
		},
		// A link has no words of its own for an upstream that is down.
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, errInjected) {
				x.drop()
			}
		},
	}
	if x.fate.Fault == faultlog.Delay {
		proxy.FlushInterval = -1
	}
	// Otherwise a reply without one would be given a guess.
	x.w.Header()["Content-Type"] = nil
	proxy.ServeHTTP(x.w, r)
}

func (x *exchange) reply(answer *http.Response) error {
	switch f := x.fate; {
	case answer.StatusCode == http.StatusSwitchingProtocols:
	case f.Fault == after500, f.Fault == after503:
		x.refuse()
		return errInjected
	case f.Fault == cutReply, f.Fault == shortBody && answer.ContentLength != 0 && x.r.Method != http.MethodHead:
		x.sendPart(answer)
		return errInjected
	case f.Fault == stallReply:
		x.stall(x.r.Context(), f)
	case f.Fault == faultlog.Delay:
		answer.Body = &delayed{answer.Body, f}
	}
	return nil
}

func (x *exchange) refuse() {
	x.record(x.fate)
	if x.fate.Fault == before500 || x.fate.Fault == after500 {
		x.w.WriteHeader(http.StatusInternalServerError)
	} else {
		x.w.WriteHeader(http.StatusServiceUnavailable)
	}
}

// sendPart sends less than the whole reply, in a form in which the client can tell.
func (x *exchange) sendPart(answer *http.Response) {
	x.record(x.fate)
	conn, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return
	}
	part := *answer
	part.Body, part.ProtoMinor = io.NopCloser(io.LimitReader(answer.Body, maxHeldBytes)), 1
	if part.ContentLength < 0 {
		part.TransferEncoding = []string{"chunked"}
	}
	var whole bytes.Buffer
	_ = part.Write(&whole) // What there is of it will do.
	sure := 0
	if x.fate.Fault == shortBody {
		sure = bytes.Index(whole.Bytes(), []byte("\r\n\r\n")) + len("\r\n\r\n")
	}
	_ = conn.SetDeadline(time.Now().Add(upstreamTimeout))
	_, _ = conn.Write(whole.Next(sure + x.fate.ShortBytes%max(whole.Len()-sure, 1))) // It ends either way.
	if x.fate.Fault == shortBody {
		_ = conn.Close()
	} else {
		reset(conn)
	}
}

func (x *exchange) drop() {
	if conn, _, err := http.NewResponseController(x.w).Hijack(); err == nil {
		reset(conn)
	}
}

// delayed is a body that comes in an odd piece, and after a wait in the rest.
type delayed struct {
	io.ReadCloser
	fate fate
}

func (d *delayed) Read(p []byte) (int, error) {
	const maxFirstBytes = 1000
	if d.fate.Fault != "" {
		d.fate.Fault = ""
		return d.ReadCloser.Read(p[:min(len(p), 1+d.fate.ShortBytes%maxFirstBytes)])
	}
	time.Sleep(d.fate.Before)
	d.fate.Before = 0
	return d.ReadCloser.Read(p)
}
