package server

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"unicode"
)

const shell = "/bin/sh"

// Command returns an unstarted command for a shell line, with args added to it as further words.
func Command(line string, args ...string) (*exec.Cmd, error) {
	if _, err := os.Stat(shell); err != nil {
		words, err := splitWords(line)
		if err != nil {
			return nil, err
		}
		return exec.Command(words[0], append(words[1:], args...)...), nil
	}
	if len(args) == 0 {
		return exec.Command(shell, "-c", line), nil
	}
	return exec.Command(shell, append([]string{"-c", strings.TrimSpace(line) + ` "$@"`, shell}, args...)...), nil
}

// splitWords stands in for the shell where there is none, as in the guest. It
// knows quotes, and refuses what it would otherwise get wrong.
func splitWords(command string) ([]string, error) {
	var words []string
	var quote rune
	inWord := false
	for _, r := range command {
		if quote == 0 && unicode.IsSpace(r) {
			inWord = false
			continue
		}
		if !inWord {
			words, inWord = append(words, ""), true
		}
		switch {
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case r == quote:
			quote = 0
		case quote == 0 && strings.ContainsRune(";&|<>()", r), quote != '\'' && strings.ContainsRune("$`\\", r):
			return nil, fmt.Errorf("%q in a command needs %s, which this system lacks: give one program and its arguments", r, shell)
		default:
			words[len(words)-1] += string(r)
		}
	}
	if quote != 0 || len(words) == 0 {
		return nil, errors.New("a command is empty or has an unclosed quote")
	}
	return words, nil
}
