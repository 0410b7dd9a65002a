//go:build integration

package integration

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"html"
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
const htmlHover = `[...document.querySelectorAll('svg *')].map(e => {
  for (const type of ['mouseover', 'mousemove']) e.dispatchEvent(new MouseEvent(type))
  return document.querySelector('.tooltip').textContent
})`

const htmlDocument = "document.documentElement.outerHTML"

func htmlLog(t *testing.T, path string, model formats.Model, events ...formats.Event) {
	t.Helper()
	const m = htmlMarkup
	var log bytes.Buffer
	w, err := formats.NewLogWriter(&log, formats.Header{
		Model: model, Started: time.Now(), RunID: m, Command: []string{m, "</script></style></title>" + m},
		Workload: m, Target: m, Fault: m, Kernel: m, Settings: formats.Settings{Facts: map[string]string{m: m}},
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
	b := newBrowser(t)
	if b.open(control); !strings.Contains(b.console, htmlAlarm) {
		t.Fatalf("markup that is not escaped went unnoticed: %q", b.console)
	}
	b.console = ""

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
	if b.open(picture); !strings.Contains(b.eval(htmlHover), "<img src onerror") {
		t.Error("no tooltip shows the markup as text")
	}

	for pattern, texts := range map[string][]string{
		"index.html":           {"2 logs: 2 violation"},
		"kv*":                  {"not-linearizable", "<iframe", "offerToKeyboard"},
		"sql*":                 {`id="counter"`, `class="outside"`},
		filepath.Base(picture): {"<svg"},
	} {
		pages, err := filepath.Glob(filepath.Join(out, pattern))
		if err != nil || len(pages) != 1 {
			t.Fatalf("want one page %s: %q, %v", pattern, pages, err)
		}
		b.open(pages[0])
		dom := b.eval(htmlDocument)
		if b.console != "" {
			t.Errorf("%s: markup ran, a script failed or a request was made:\n%s", pattern, b.console)
		}
		for _, text := range append(texts, "&lt;img src onerror") {
			if !strings.Contains(dom, text) {
				t.Errorf("%s: want %q in the document", pattern, text)
			}
		}
	}
}

// htmlMisfits lists what is off the screen, too small to read, or too faint against what lies behind it.
const htmlMisfits = `[...document.body.querySelectorAll('*')].filter(e => e.checkVisibility() && !e.closest('.scroll, path')).flatMap(e => {
  const box = e.getBoundingClientRect(), style = getComputedStyle(e), name = e.tagName + ' ' + e.textContent.slice(0, 30)
  if (box.left < 0 || box.right > innerWidth) return name + ' is off the screen'
  if (![...e.childNodes].some(n => n.nodeType == Node.TEXT_NODE && n.data.trim()) || !box.height) return []
  if (box.height < 11) return name + ' is too small'
  let behind = e
  while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)') behind = behind.parentElement
  const light = colour => colour.match(/[0-9.]+/g).reduce((sum, c, i) => sum + [.2126, .7152, .0722][i] * (c / 255) ** 2.2, .05)
  const ratio = light(e.closest('svg') ? style.fill : style.color) / light(getComputedStyle(behind).backgroundColor)
  return Math.max(ratio, 1 / ratio) < 4.5 ? name + ' is too faint' : []
}).join('; ')`

// TestHTMLAsAReaderUsesIt has one browser go through the list and the pages of a failing run and a passing one.
func TestHTMLAsAReaderUsesIt(t *testing.T) {
	dir, b := t.TempDir(), newBrowser(t)
	run(t, dir, "stampede", "run", "--target", "mem", "--workload", "mixed", "--fault", "lost-write", "--crashes", "3", "--ops", "20000", "--keep-going",
		"-o", "it's lost.arrows.zst").want(t, exitViolation)
	run(t, dir, "stampede", "run", "--target", "mem", "--workload", "mixed", "--size", "8G", "--ops", "5000", "--skip", "discard", "-o", "pass.arrows.zst").want(t, exitPass)
	run(t, dir, "stampede", "check", ".", "--html", "report").want(t, exitViolation)
	index := filepath.Join(dir, "report", "index.html")
	visit := func(links ...string) {
		b.open(index)
		for _, link := range links {
			b.tabTo(link)
			b.follow(func() { b.press("Enter") })
		}
	}

	for _, page := range []struct {
		name         string
		links, texts []string
	}{
		{"list", []string{".pass a", ".brand a"}, []string{"2 logs: 1 violation, 1 pass"}},
		{"pass", []string{".pass a"}, []string{"of the device's 8 GiB", "Discards, which --skip left out", "the largest sent was"}},
		{"violation", []string{".violation a"}, []string{"such reads", `class="timeline"`, ` fault" title=`, `<path class="outage"`, `id="evidence"`}},
	} {
		visit(page.links...)
		dom := b.eval(htmlDocument)
		for _, text := range page.texts {
			if !strings.Contains(dom, text) {
				t.Errorf("%s: want %q in the document", page.name, text)
			}
		}
		for _, width := range []int{390, 1100} {
			for _, scheme := range []string{"light", "dark"} {
				b.screen(width, scheme)
				b.screenshot(fmt.Sprint(page.name, "-", width, "-", scheme))
				dark := b.eval("getComputedStyle(document.body).backgroundColor.match(/[0-9]+/)[0] < 60") == "true"
				if misfits := b.eval(htmlMisfits); misfits != "" || dark != (scheme == "dark") {
					t.Errorf("%s, %d px, %s: dark is %v; %s", page.name, width, scheme, dark, misfits)
				}
			}
		}
	}

	commands := strings.Split(b.eval("[...document.querySelectorAll('pre')].map(e => e.innerText).join('\\n')"), "\n")
	if len(commands) != 3 || !strings.HasPrefix(commands[1], "stampede reduce ") {
		t.Fatalf("want replay, reduce and run, got %q", commands)
	}
	run(t, dir, "sh", "-c", strings.Replace(commands[0], "--repeat 5", "--repeat 2", 1)).want(t, exitViolation, "2 of 2 replays")
	run(t, dir, "sh", "-c", commands[1]+" --repeat 1").want(t, exitPass, "Wrote small.arrows.zst")
	run(t, dir, "sh", "-c", commands[2]).want(t, exitViolation, "lost")

	b.tabTo("#commands button")
	b.eval("addEventListener('copy', () => window.copied = getSelection().toString())")
	if b.press("Enter"); b.eval("window.copied") != commands[0] || b.eval("document.activeElement.innerText") != "Copied" {
		t.Errorf("the button copied %q", b.eval("window.copied"))
	}
	b.tabTo("#device summary")
	b.press("Enter")
	if b.tabTo("#device .scroll"); !strings.Contains(b.eval("document.activeElement.innerText"), "lost") {
		t.Error("the map's figures do not name the fault")
	}
	if b.console != "" {
		t.Errorf("a page is not self-contained, or a script failed:\n%s", b.console)
	}
}

func TestHTMLPictureByKeyboard(t *testing.T) {
	out, b := t.TempDir(), newBrowser(t)
	stampede(t, "check", filepath.Join(repoDir, "testdata/ublk/lost-write.arrows.zst"), "--html", out).want(t, exitViolation)
	b.screen(390, "dark")
	b.open(filepath.Join(out, "index.html"))
	b.evalInFrame("new Promise(drawn => setInterval(() => document.querySelector('.target-rect') && drawn(), 10))")
	b.tabTo("iframe")
	b.press("Tab")
	b.screenshot("picture")
	if misfits := b.evalInFrame(htmlLegendMisfits); misfits != "" {
		t.Errorf("off the screen: %s", misfits)
	}
	if tip := b.evalInFrame(htmlFocused); !strings.Contains(tip, "state") {
		t.Errorf("in the frame, the focus explains %q", tip)
	}
	b.tabTo("a.picture")
	b.follow(func() { b.press("Enter") })
	if b.tabTo(".target-rect"); !strings.Contains(b.eval(htmlFocused), "state") {
		t.Error("on its own page, the focus explains nothing")
	}
	b.screenshot("picture-alone")
	if title := b.eval("document.title"); !strings.HasPrefix(title, "lost in ") {
		t.Errorf("its own page is called %q", title)
	}
	b.tabTo("header a")
	if b.follow(func() { b.press("Enter") }); b.eval("document.querySelector('#verdict').innerText") != "violation" {
		t.Error("its own page does not lead back")
	}
}

const htmlLegendMisfits = `[...document.querySelectorAll('#legend > :not(svg)')].filter(e => e.getBoundingClientRect().right > innerWidth).map(e => e.innerText).join()`

// A frame that has a process of its own, as it does for a user, may run its script before it has a layout. A hidden one always does.
func TestHTMLPictureHasRoomForItsTextOnEveryLoad(t *testing.T) {
	const probe = `<script>setInterval(() => {
  const boxes = document.querySelectorAll('.history-rect'), texts = [...document.querySelectorAll('#canvas .history-text')]
  if (texts[0].getComputedTextLength()) parent.postMessage(texts.filter((text, i) => text.getComputedTextLength() > boxes[i].width.baseVal.value).length, '*')
}, 10)</script>`
	out, b := t.TempDir(), newBrowser(t, "--disable-features=")
	stampede(t, "check", filepath.Join(repoDir, "testdata/ublk/lost-write.arrows.zst"), "--html", out).want(t, exitViolation)
	index := filepath.Join(out, "index.html")
	page, err := os.ReadFile(index)
	if err != nil {
		t.Fatal(err)
	}
	for load := range *pictureLoads {
		probed := strings.Replace(string(page), "&lt;/body&gt;", html.EscapeString(probe), 1)
		if load == 0 {
			probed = strings.Replace(probed, "<iframe", "<iframe style='display: none'", 1)
		}
		writeFile(t, index, probed)
		b.open(index)
		b.eval("[document.querySelector('iframe').style = '', document.querySelector('iframe').scrollIntoView()]")
		if narrow := b.eval("new Promise(told => onmessage = e => told(e.data))"); narrow != "0" {
			t.Errorf("load %d: %s boxes are narrower than their text", load, narrow)
		}
	}
}

var pictureLoads = flag.Int("html.loads", 5, "load porcupine's picture this many times")

func TestHTMLDrawsTheNeighboursOfTheDamage(t *testing.T) {
	out, b := t.TempDir(), newBrowser(t)
	stampede(t, "check", filepath.Join(repoDir, "testdata/bugs/qcow2-overlay.arrows.zst"), "--html", out).want(t, exitViolation)
	b.open(filepath.Join(out, "index.html"))
	for _, width := range []int{390, 1100} {
		b.screen(width, "light")
		b.screenshot(fmt.Sprint("neighbours-", width))
		if misfits := b.eval(htmlMisfits); misfits != "" {
			t.Errorf("%d px: %s", width, misfits)
		}
		// The destroyed write had all of the damage in its range.
		const covers = `(row => {
  const bar = row.querySelector('.address .bar').getBoundingClientRect(), damage = row.querySelector('.address i').getBoundingClientRect()
  return damage.width > 1 && bar.left <= damage.left + 1 && damage.right <= bar.right + 1 && row.querySelector('.time .bar').offsetWidth > 2
})([...document.querySelectorAll('.suspects li')].find(row => row.innerText.includes('destroyed')))`
		if b.eval(covers) != "true" {
			t.Errorf("%d px: the destroyed write's bar does not lie over the damage", width)
		}
	}
}

// htmlFocused is the tooltip that is on show for the operation in focus.
const htmlFocused = `document.activeElement.ariaLabel && document.querySelector('.tooltip').checkVisibility() && document.querySelector('.tooltip').innerText`
