//go:build integration

package integration

import (
	"bytes"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stampede/stampede/formats"
)

// htmlMarkup is short enough to survive every field's limit. Taken for markup,
// it makes an element and prints htmlAlarm, which its own text does not hold.
const (
	htmlMarkup = `"'><img src onerror=console.log(7*191919)>`
	htmlAlarm  = "1343433"
)

// htmlHover visits every element, since porcupine fills its tooltips only under the pointer.
const htmlHover = `<script>
for (const e of document.querySelectorAll('svg *'))
  for (const type of ['mouseover', 'mousemove']) {
    e.dispatchEvent(new MouseEvent(type))
    if (document.querySelector('.tooltip').textContent.includes('<img')) document.title = 'tooltip ' + 'is text'
  }
</script>`

// htmlLoad returns the document after its scripts have run, and the console of all its frames.
func htmlLoad(t *testing.T, path string) (dom, console string) {
	t.Helper()
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + t.TempDir(), "--enable-logging=stderr", "--virtual-time-budget=2000", "--dump-dom",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	loaded := run(t, t.TempDir(), "chromium", append(args, (&url.URL{Scheme: "file", Path: path}).String())...).want(t, exitPass, "</html>")
	for line := range strings.Lines(loaded.Stderr) {
		if strings.Contains(line, ":CONSOLE") {
			console += line
		}
	}
	return loaded.Stdout, console
}

func htmlLog(t *testing.T, path string, model formats.Model, events ...formats.Event) {
	t.Helper()
	const m = htmlMarkup
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, formats.Header{
		Model: model, Started: time.Now(), RunID: m, Command: []string{m, "</script></style></title>" + m},
		Workload: m, Target: m, Fault: m, Kernel: m, Settings: map[string]string{m: m},
	})
	if err != nil {
		t.Fatal(err)
	}
	events = append(events, formats.Event{Phase: formats.Note, Flags: formats.Aborted, Detail: &formats.Detail{Text: m}})
	if err := errors.Join(w.Write(events), w.Close()); err != nil {
		t.Fatal(err)
	}
	writeFile(t, path, log.String())
}

func TestHTMLKeepsMarkupAsText(t *testing.T) {
	const m = htmlMarkup
	dir := t.TempDir()
	control := filepath.Join(dir, "control.html")
	writeFile(t, control, `<iframe sandbox="allow-scripts" srcdoc="`+strings.ReplaceAll(m, `"`, "&quot;")+`"></iframe>`)
	if _, console := htmlLoad(t, control); !strings.Contains(console, htmlAlarm) {
		t.Fatalf("markup that is not escaped went unnoticed: %q", console)
	}

	htmlLog(t, filepath.Join(dir, "kv"+m+".arrows.zst"), formats.ModelKV,
		formats.Event{ID: 0, Phase: formats.Call, Op: formats.Write, Detail: &formats.Detail{Key: m, Data: m, Text: m}},
		formats.Event{ID: 0, Phase: formats.OK, Detail: &formats.Detail{Code: m, Text: m}},
		formats.Event{ID: 1, Phase: formats.Call, Op: formats.Read, Detail: &formats.Detail{Key: m}},
		formats.Event{ID: 1, Phase: formats.OK, Detail: &formats.Detail{Data: m}},
		formats.Event{ID: 2, Phase: formats.Call, Op: formats.Read, Detail: &formats.Detail{Key: m}},
		formats.Event{ID: 2, Phase: formats.OK, Detail: &formats.Detail{Data: `""`}},
		formats.Event{ID: 3, Phase: formats.Call, Op: formats.Read, Detail: &formats.Detail{Key: m}},
		formats.Event{ID: 3, Phase: formats.OK, Detail: &formats.Detail{Data: "</script>" + m}})
	htmlLog(t, filepath.Join(dir, "sql"+m+".arrows.zst"), formats.ModelCounter,
		formats.Event{ID: 0, Phase: formats.Call, Op: formats.Increment, Detail: &formats.Detail{Text: m}},
		formats.Event{ID: 0, Phase: formats.Fail, Detail: &formats.Detail{Code: "XX" + m, Text: m, Expect: m}},
		formats.Event{ID: 1, Phase: formats.Call, Op: formats.Read},
		formats.Event{ID: 1, Phase: formats.OK, Flags: formats.HasValue, Value: 1})
	out := t.TempDir()
	results := stampede(t, "check", dir, "--json", "--html", out).want(t, exitViolation).reports(t)
	picture := results[0].Findings[0].Picture
	writeFile(t, picture, readFile(t, picture)+htmlHover)

	for pattern, texts := range map[string][]string{
		"index.html":           {"2 logs: 2 violation"},
		"kv*":                  {"not-linearizable", "<iframe", "ResizeObserver"},
		"sql*":                 {`id="counter"`, `class="outside"`},
		filepath.Base(picture): {"<svg", "tooltip is text"},
	} {
		pages, err := filepath.Glob(filepath.Join(out, pattern))
		if err != nil || len(pages) != 1 {
			t.Fatalf("want one page %s: %q, %v", pattern, pages, err)
		}
		dom, console := htmlLoad(t, pages[0])
		if console != "" {
			t.Errorf("%s: markup ran, a script failed or a request was made:\n%s", pattern, console)
		}
		for _, text := range append(texts, "&lt;img src onerror") {
			if !strings.Contains(dom, text) {
				t.Errorf("%s: want %q in the document", pattern, text)
			}
		}
	}
}

func TestHTMLOfALongRunIsSmallAndComplete(t *testing.T) {
	out := t.TempDir()
	stampede(t, "run", "--target", "mem", "--workload", "mixed", "--fault", "lost-write", "--crashes", "3", "--ops", "100000", "--keep-going", "--html", out).want(t, exitViolation)
	page := filepath.Join(out, "index.html")
	if size := len(readFile(t, page)); size >= 500<<10 {
		t.Errorf("the page has %d bytes", size)
	}
	dom, console := htmlLoad(t, page)
	for _, text := range []string{`id="verdict">violation`, `class="timeline"`, `id="device"`, ` fault" title=`, `id="latency"`, `class="outage"`, `id="evidence"`} {
		if !strings.Contains(dom, text) {
			t.Errorf("want %q in the document", text)
		}
	}
	if console != "" {
		t.Errorf("the page is not self-contained, or a script failed:\n%s", console)
	}
}
