package secret

import (
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Omitted stands for the arguments of a command of which only the Program is shown.
const Omitted = " ..."

var (
	// program matches plain assignments, and then a program that is plainly named.
	program = regexp.MustCompile(`^\s*(?:\w+=(?:[\w./:,+-]|'[^']*'|"[^"\\$` + "`" + `]*")*\s+|exec\s+)*([\w./+-]+)(?:\s|$)`)
	// laterProgram matches the name of a program after the first.
	laterProgram = regexp.MustCompile(`[;&|\n]\s*(?:exec\s+)?([a-z][\w-]*)\s`)
	// word matches one word of a shell line, with its quotes.
	word     = regexp.MustCompile(`(?s)(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\s;&|<>()])+`)
	variable = regexp.MustCompile(`\$\{?([A-Za-z_]\w*)`)
	// flagName matches a word that can hold no value.
	flagName = regexp.MustCompile(`^(-[A-Za-z]|--[A-Za-z-]+|\d{1,3}|\W*)$`)
)

// Program returns what a shared file may hold of a shell command.
func Program(command string) string {
	switch match := program.FindStringSubmatch(command); {
	case strings.TrimSpace(command) == "":
		return ""
	case match == nil:
		return "sh" + Omitted
	case match[1] == strings.TrimSpace(command):
		return match[1]
	default:
		return match[1] + Omitted
	}
}

// Arguments lists the values in a shell command, whole and in the pieces that a
// program may take them apart into, and those of the variables that it names.
func Arguments(command string) Values {
	var values Values
	for _, match := range variable.FindAllStringSubmatch(command, -1) {
		if name := match[1]; name != "PWD" && name != "HOME" && name != "PATH" {
			values = append(values, pieces(os.Getenv(name))...)
		}
	}
	for _, quoted := range word.FindAllString(command, -1) {
		values = append(values, pieces(strings.NewReplacer(`'`, "", `"`, "", `\`, "").Replace(quoted))...)
		values = append(values, pieces(strings.Trim(quoted, `'"`))...)
	}
	name := strings.TrimSuffix(Program(command), Omitted)
	names := append(pieces(name), name)
	for _, match := range laterProgram.FindAllStringSubmatch(command, -1) {
		if _, err := exec.LookPath(match[1]); err == nil {
			names = append(names, match[1])
		}
	}
	slices.Sort(values)
	return slices.DeleteFunc(slices.Compact(values), func(v string) bool { return flagName.MatchString(v) || slices.Contains(names, v) })
}

// pieces cuts a value at ever finer separators, and keeps each level.
func pieces(value string) []string {
	all := []string{value}
	if len(value) > 2 && value[0] == '-' && value[1] != '-' {
		all = append(all, value[2:]) // As in -pSECRET.
	}
	for _, separators := range []string{",;&", "=", "@", ":", "/?{}[]'\""} {
		for _, whole := range all {
			if _, rest, found := strings.Cut(whole, separators); found {
				all = append(all, rest)
			}
			if parts := strings.FieldsFunc(whole, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(separators, r) }); len(parts) > 1 {
				all = append(all, parts...)
			}
		}
		slices.Sort(all)
		all = slices.Compact(all)
	}
	return all
}
