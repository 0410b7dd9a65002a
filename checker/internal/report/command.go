package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Command is a command line made from a log, and what it is for.
type Command struct {
	Purpose string   `json:"purpose"`
	Words   []string `json:"words"`
}

const commandsWarning = "These commands come from the log. Read them first: they overwrite their target, and run any command that they name."

// Commands writes commands for a terminal, each on a line of its own.
func Commands(w io.Writer, commands []Command) error {
	if len(commands) == 0 {
		return nil
	}
	text := "\n  " + commandsWarning + "\n"
	for _, c := range commandLines(commands) {
		text += fmt.Sprintf("    # %s\n    %s\n", c.Name, c.Value)
	}
	_, err := io.WriteString(w, text)
	return err
}

// commandLines never cuts a line short, since the start of a command is another command.
func commandLines(commands []Command) (lines []pair) {
	const maxCommands, maxLineBytes = 4, 8 << 10
	for _, c := range commands[:min(len(commands), maxCommands)] {
		line := commandLine(c.Words)
		if len(line) > maxLineBytes {
			line = "# too long to show"
		}
		lines = append(lines, pair{name(c.Purpose), line})
	}
	return lines
}

// commandLine is one line of visible characters that a POSIX shell splits into words.
func commandLine(words []string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = shellWord(word)
	}
	return strings.Join(quoted, " ")
}

func shellWord(word string) string {
	const safe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_=+.,:/@"
	hidden := func(r rune) bool { return r == utf8.RuneError || !strconv.IsPrint(r) }
	switch {
	case word != "" && word[0] != '=' && strings.TrimLeft(word, safe) == "":
		return word
	case !strings.ContainsFunc(word, hidden):
		return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	// Not every shell has $'\n'. This form loses only line breaks at the very end.
	var escaped strings.Builder
	for _, b := range []byte(word) {
		switch {
		case b == '\n':
			escaped.WriteString(`\n`)
		case b < ' ' || b > '~' || strings.IndexByte(`'\!`, b) >= 0:
			fmt.Fprintf(&escaped, `\0%03o`, b)
		default:
			escaped.WriteByte(b)
		}
	}
	return `"$(printf %b '` + escaped.String() + `')"`
}
