//go:build unix

package report

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"
)

func TestAShellGetsTheWordsOfACommandAndRunsNone(t *testing.T) {
	words := []string{
		"", "plain", "=ls", "~", "it's", `a "b" $HOME \n`, "$(echo ran)", "`echo ran`;", "*", "#!", "größe",
		"two\nlines'; echo ran; '", "-\x1b[2J1%s\\c!", "\xff\u202e\t7",
	}
	line := commandLine(append([]string{"printf", `%s\0`}, words...))
	if strings.ContainsFunc(line, func(r rune) bool { return !unicode.IsPrint(r) }) {
		t.Errorf("a terminal would hide or obey part of %q", line)
	}
	got, err := exec.CommandContext(t.Context(), "sh", "-c", line).Output()
	if want := strings.Join(words, "\x00") + "\x00"; err != nil || string(got) != want {
		t.Errorf("%s gave %q and %v, want %q", line, got, err, want)
	}
}

func TestALongCommandIsNotCutIntoAnother(t *testing.T) {
	var got strings.Builder
	err := Commands(&got, []Command{{"Replay", []string{"stampede", "--overwrite", strings.Repeat("x", 9000), "--length", "1M"}}})
	if err != nil || strings.Contains(got.String(), "--overwrite") || !strings.Contains(got.String(), "too long") {
		t.Errorf("got %.300q and %v", &got, err)
	}
}
