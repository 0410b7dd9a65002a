package sql

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgconn"
)

// passwordsOf gives each host its own password. The driver looks only the
// first host up in the password file, and would send that entry to all the others.
func passwordsOf(dsn string, config *pgconn.Config) (map[endpoint]string, error) {
	passwords := map[endpoint]string{}
	for _, e := range endpointsOf(config) {
		alone, err := pgconn.ParseConfig(narrowed(trimDSN(dsn), e, cmp.Or(config.Database, config.User)))
		if err != nil || alone.Host != e.host {
			return nil, errors.New("cannot tell the DSN's hosts apart; " + dsnAdvice)
		}
		passwords[e] = alone.Password
	}
	return passwords, nil
}

// endsWithoutValue matches settings whose last keyword would take the next one for its value.
var endsWithoutValue = regexp.MustCompile(`(^|\s)\w+\s*=$`)

// narrowed is dsn for one of its hosts. Of two values for a keyword, the later one counts.
func narrowed(dsn string, e endpoint, database string) string {
	parts := urlParts.FindStringSubmatch(dsn)
	if parts == nil {
		if endsWithoutValue.MatchString(dsn) {
			dsn += "''"
		}
		return fmt.Sprintf("%s host=%s port=%d dbname=%s", dsn, quoteValue(e.host), e.port, quoteValue(database))
	}
	if !strings.Contains(parts[2], "?") {
		dsn += "?"
	} else if !strings.HasSuffix(dsn, "?") && !strings.HasSuffix(dsn, "&") {
		dsn += "&"
	}
	escape := func(value string) string { return strings.ReplaceAll(url.QueryEscape(value), "+", "%20") }
	return fmt.Sprintf("%shost=%s&port=%d&dbname=%s", dsn, escape(e.host), e.port, escape(database))
}

// secrets are the passwords to mask, the longest first.
type secrets []string

// secretsOf leaves out a password that is among the words that are shown
// anyway. In `user "***" of database "***"`, the mask would tell what it hides.
func secretsOf(config *pgconn.Config, passwords []string) secrets {
	shown := describeTarget(config) + " password postgresql stampede database server "
	passwords = slices.DeleteFunc(passwords, func(password string) bool { return strings.Contains(shown, password) })
	slices.SortFunc(passwords, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return passwords
}

// mask leaves a short password alone inside a longer word, for the same reason.
func (s secrets) mask(text string) string {
	const longBytes = 8
	isWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for _, password := range s {
		parts := strings.Split(text, password)
		for i := range len(parts) - 1 {
			if len(password) < longBytes && (isWord(utf8.DecodeLastRuneInString(parts[i])) || isWord(utf8.DecodeRuneInString(parts[i+1]))) {
				parts[i] += password
			} else {
				parts[i] += "***"
			}
		}
		text = strings.Join(parts, "")
	}
	return text
}
