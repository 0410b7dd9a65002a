//go:build integration

package integration

import (
	"bufio"
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

var screenshotDir = flag.String("html.screenshots", "", "save a picture of each page that the browser tests look at in this `FOLDER`")

// A browser is one tab of a headless Chromium, driven by its DevTools protocol over a pair of pipes.
type browser struct {
	t       *testing.T
	out     *os.File
	in      *bufio.Reader
	lastID  int
	session string
	loads   int
	// frames are the script contexts of the page and then of its frames.
	frames []int
	// console holds whatever a script logged or threw, and each request that the page's policy refused.
	console string
}

// newBrowser takes further flags, which override its own.
func newBrowser(t *testing.T, flags ...string) *browser {
	t.Helper()
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		return r, w
	}
	theirIn, out := pipe()
	in, theirOut := pipe()
	// A sandboxed frame stays in the page's process, so that the one session hears of it too.
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--disable-features=IsolateSandboxedIframes", "--hide-scrollbars", "--remote-debugging-pipe", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	cmd := command(t, t.TempDir(), "chromium", append(args, flags...)...)
	// Chromium ends by itself when the pipe closes, and takes its helpers along.
	cmd.ExtraFiles, cmd.Cancel, cmd.WaitDelay = []*os.File{theirIn, theirOut}, out.Close, time.Minute
	wait := start(t, cmd)
	_, _ = theirIn.Close(), theirOut.Close()
	t.Cleanup(func() { _, _ = wait(), in.Close() })

	b := &browser{t: t, out: out, in: bufio.NewReader(in)}
	var tab struct{ TargetID, SessionID string }
	b.decode(b.call("Target.createTarget", `{"url": "about:blank"}`), &tab)
	b.decode(b.call("Target.attachToTarget", `{"flatten": true, "targetId": %q}`, tab.TargetID), &tab)
	b.session = tab.SessionID
	for _, domain := range []string{"Page", "Runtime", "Log"} {
		b.call(domain+".enable", "{}")
	}
	b.call("Emulation.setFocusEmulationEnabled", `{"enabled": true}`)
	return b
}

type browserMessage struct {
	ID        int             `json:"id,omitempty"`
	SessionID string          `json:"sessionId,omitempty"`
	Method    string          `json:"method,omitempty"`
	Params    json.RawMessage `json:"params,omitempty"`
	Result    json.RawMessage `json:"result,omitempty"`
	Error     json.RawMessage `json:"error,omitempty"`
}

func (b *browser) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatalf("the browser: %v", err)
	}
}

func (b *browser) decode(text []byte, into any) {
	b.t.Helper()
	b.check(json.Unmarshal(text, into))
}

func (b *browser) receive() (m browserMessage) {
	b.t.Helper()
	text, err := b.in.ReadBytes(0)
	b.check(err)
	b.decode(bytes.TrimSuffix(text, []byte{0}), &m)
	switch m.Method {
	case "Runtime.consoleAPICalled", "Runtime.exceptionThrown", "Log.entryAdded":
		b.console += string(m.Params) + "\n"
	case "Page.loadEventFired":
		b.loads++
	case "Runtime.executionContextCreated":
		var created struct{ Context struct{ ID int } }
		b.decode(m.Params, &created)
		b.frames = append(b.frames, created.Context.ID)
	case "Runtime.executionContextsCleared":
		b.frames = nil
	}
	return m
}

func (b *browser) call(method, params string, values ...any) json.RawMessage {
	b.t.Helper()
	b.lastID++
	text, err := json.Marshal(browserMessage{ID: b.lastID, SessionID: b.session, Method: method, Params: fmt.Appendf(nil, params, values...)})
	b.check(err)
	_, err = b.out.Write(append(text, 0))
	b.check(err)
	for {
		if m := b.receive(); m.ID == b.lastID {
			if m.Error != nil {
				b.t.Fatalf("%s: %s", method, m.Error)
			}
			return m.Result
		}
	}
}

// follow does something that loads a page, and waits for that.
func (b *browser) follow(do func()) {
	b.t.Helper()
	before := b.loads
	for do(); b.loads == before; {
		b.receive()
	}
}

func (b *browser) open(path string) {
	b.t.Helper()
	b.follow(func() { b.call("Page.navigate", `{"url": %q}`, (&url.URL{Scheme: "file", Path: path}).String()) })
}

// screen sets the width in CSS pixels, and a scheme of "light" or "dark".
func (b *browser) screen(width int, scheme string) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", `{"width": %d, "height": 844, "deviceScaleFactor": 1, "mobile": false}`, width)
	b.call("Emulation.setEmulatedMedia", `{"features": [{"name": "prefers-color-scheme", "value": %q}]}`, scheme)
}

// eval returns the text of what a script gives in the page.
func (b *browser) eval(script string) string {
	b.t.Helper()
	return b.evalIn(b.frames[0], script)
}

// evalInFrame is eval for the page's last frame.
func (b *browser) evalInFrame(script string) string {
	b.t.Helper()
	return b.evalIn(b.frames[len(b.frames)-1], script)
}

func (b *browser) evalIn(frame int, script string) string {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}
	b.decode(b.call("Runtime.evaluate", `{"contextId": %d, "awaitPromise": true, "expression": %q}`, frame, "Promise.resolve("+script+").then(String)"), &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", script, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// press presses Tab or Enter.
func (b *browser) press(key string) {
	b.t.Helper()
	code, text := 9, ""
	if key == "Enter" {
		code, text = 13, "\r"
	}
	b.call("Input.dispatchKeyEvent", `{"type": "keyDown", "key": %q, "windowsVirtualKeyCode": %d, "text": %q}`, key, code, text)
	b.call("Input.dispatchKeyEvent", `{"type": "keyUp", "key": %q, "windowsVirtualKeyCode": %d}`, key, code)
}

// tabTo presses Tab until an element of the page that matches selector has the focus.
func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 200 {
		if b.press("Tab"); b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
	}
	b.t.Fatalf("the keyboard does not reach %s", selector)
}

func (b *browser) screenshot(name string) {
	b.t.Helper()
	if *screenshotDir == "" {
		return
	}
	width, height, _ := strings.Cut(b.eval("[innerWidth, document.documentElement.scrollHeight]"), ",")
	var shot struct{ Data []byte }
	b.decode(b.call("Page.captureScreenshot", `{"captureBeyondViewport": true, "clip": {"x": 0, "y": 0, "width": %s, "height": %s, "scale": 1}}`, width, height), &shot)
	b.check(os.WriteFile(filepath.Join(*screenshotDir, name+".png"), shot.Data, 0o666))
}
