// Package report presents results: as text for a terminal, JSON for scripts,
// JUnit XML for CI systems and a page for a browser.
//
// Every text in a result may come from a hostile log, so each form escapes and
// bounds what it shows. The package writes only to the writer it is given.
package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/stampede/stampede/checker/internal/result"
)

// The most bytes shown of one text.
const (
	maxValueBytes    = 48
	maxNameBytes     = 300
	maxSentenceBytes = 1200
)

// plain spells out whatever a terminal would obey or hide, such as escape
// sequences and changes of direction, and cuts the text short after maxBytes.
func plain(text string, maxBytes int) string {
	var b strings.Builder
	for _, r := range text {
		switch {
		case b.Len() >= maxBytes:
			return b.String() + "..."
		case strconv.IsGraphic(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

func name(text string) string     { return plain(text, maxNameBytes) }
func sentence(text string) string { return plain(text, maxSentenceBytes) }

// standalone is a sentence that follows no label.
func standalone(text string) string {
	text = sentence(text)
	if text != "" && 'a' <= text[0] && text[0] <= 'z' {
		text = strings.ToUpper(text[:1]) + text[1:]
	}
	return strings.TrimSuffix(text, ".") + "."
}

// paragraph is a sentence that keeps its line breaks, such as a server's last output.
func paragraph(text string) []string {
	const maxLines = 30
	lines := strings.SplitN(strings.TrimRight(text, "\n"), "\n", maxLines)
	for i := range lines {
		lines[i] = sentence(lines[i])
	}
	return lines
}

var english = message.NewPrinter(language.English)

// number groups thousands. Values and addresses are not grouped, so that they can be searched for.
func number[T int | int64 | uint64](n T) string { return english.Sprint(n) }

func count[T int | int64 | uint64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}

// brief rounds a duration to about three digits.
func brief(d time.Duration) string {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit).String()
}

func byteSize(n float64) string {
	units := []string{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"}
	for n >= 1024 && len(units) > 1 {
		n /= 1024
		units = units[1:]
	}
	return strconv.FormatFloat(n, 'g', 4, 64) + " " + units[0]
}

// figureLabel is what follows a figure's count.
func figureLabel(f result.Figure) string {
	if f.Of <= 0 {
		return name(f.Label)
	}
	share := fmt.Sprintf("%.1f%%", 100*float64(f.Count)/float64(f.Of))
	if share == "0.0%" && f.Count > 0 {
		share = "under 0.1%"
	}
	return fmt.Sprintf("%s (%s of %s)", name(f.Label), share, number(f.Of))
}

// scope says how much was checked, and against what.
func scope(r result.Result) string {
	var parts []string
	if r.Ops > 0 || r.Verdict != result.Invalid {
		parts = append(parts, count(r.Ops, "operation"))
	}
	if r.Model != "" {
		parts = append(parts, name(string(r.Model))+" model")
	}
	if r.Contract != "" {
		parts = append(parts, name(string(r.Contract))+" contract")
	}
	if r.Engine != "" && r.Engine != string(r.Contract) {
		parts = append(parts, "decided by "+name(r.Engine))
	}
	return strings.Join(parts, ", ")
}

// commandLine joins the words of a recorded command, quoting as a shell needs.
func commandLine(words []string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=+.,:/@%"
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if word == "" || strings.TrimLeft(word, safe) != "" {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return sentence(strings.Join(quoted, " "))
}
