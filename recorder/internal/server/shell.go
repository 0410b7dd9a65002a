package server

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"
)

const shell = "/bin/sh"

func shellArgs(command string) ([]string, error) {
	if _, err := os.Stat(shell); err == nil {
		return []string{shell, "-c", command}, nil
	}
	return splitWords(command)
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
