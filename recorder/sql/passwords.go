package sql

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/stampede/stampede/internal/secret"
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

// secretsOf leaves out a password that is among the words that are shown
// anyway. In `user "***" of database "***"`, the mask would tell what it hides.
func secretsOf(config *pgconn.Config, passwords []string) secret.Values {
	shown := describeTarget(config) + " password postgresql stampede database server "
	return slices.DeleteFunc(passwords, func(password string) bool { return strings.Contains(shown, password) })
}
