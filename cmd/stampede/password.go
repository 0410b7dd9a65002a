package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var (
	// passwordIn matches a password with what stands around it, in one argument. In
	// a URL it runs to the last @, since people forget to escape those before it.
	passwordIn = regexp.MustCompile(`(?is)(://[^/:\s]*:).+(@)|(password\s*=\s*)(?:'(?:\\.|[^'\\])*'?|[^\s&]+)`)
	// address matches the start of a URL or of a list of PostgreSQL's settings.
	address = regexp.MustCompile(`(?i)^[\s\x{feff}]*([a-z][\w+.:-]*://|(host|hostaddr|port|user|password|dbname|service|ssl\w+)\s*=)`)
)

// holdsPassword reports whether an argument is an address with a password.
func holdsPassword(arg string) bool { return address.MatchString(arg) && passwordIn.MatchString(arg) }

// maskPasswords hides the passwords of args where text repeats them. It does not
// look for a password alone: masking the word "postgres" would give it away.
func maskPasswords(text string, args []string) string {
	for _, arg := range args {
		for _, secret := range passwordIn.FindAllString(arg, -1) {
			masked, quoted := passwordIn.ReplaceAllString(secret, "${1}${3}***${2}"), strconv.Quote(secret)
			text = strings.NewReplacer(secret, masked, quoted[1:len(quoted)-1], masked).Replace(text)
		}
	}
	return text
}

// refuseMisplacedPasswords keeps a password out of the names of files, and so out of every report.
func refuseMisplacedPasswords(cmd *cobra.Command, args []string) (err error) {
	const advice = "an address with a password, which is not shown: a server's goes after --target, or after `sql --dsn`"
	if slices.ContainsFunc(args, holdsPassword) && !cmd.Hidden {
		err = errors.New("in place of a file there is " + advice)
	}
	cmd.Flags().Visit(func(f *pflag.Flag) {
		values := []string{f.Value.String()}
		if list, ok := f.Value.(pflag.SliceValue); ok {
			values = append(list.GetSlice(), strings.Join(list.GetSlice(), ","))
		}
		kind, _ := pflag.UnquoteUsage(f)
		expected := slices.Contains([]string{"dsn", "target", "also"}, f.Name) || kind == "COMMAND" || kind == "CMD"
		if !expected && slices.ContainsFunc(values, holdsPassword) {
			err = fmt.Errorf("--%s was given %s", f.Name, advice)
		}
	})
	if err != nil {
		return usageError(cmd, err)
	}
	return nil
}
