package sql

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

// A password that parses as one is masked wherever it turns up. A slip of
// syntax can also put it in a host, user or database name, which the resolver,
// the server and the driver's errors all repeat. Such a DSN is refused before
// it goes anywhere, and no error here quotes a DSN.

const dsnAdvice = "write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %40 for @ and %2F for / inside a part, " +
	"or as \"host=HOST user=USER password='PASSWORD' dbname=DATABASE\" (yours is not shown, since it may hold a password)"

var (
	// mislaid matches a value that has swallowed other settings.
	mislaid = regexp.MustCompile(`(?i)(password|pwd)\s*=|://|:[^@]*@`)
	// urlParts splits a URL as libpq does: the user's part ends at the first @ that comes before any /.
	urlParts = regexp.MustCompile(`(?s)^postgres(?:ql)?://([^@/]*@)?(.*)$`)
	// queryLogin matches the values in a URL's query in which an @ is usual.
	queryLogin    = regexp.MustCompile(`[?&](user|password|sslpassword)=[^&]*`)
	parameterName = regexp.MustCompile(`^[\w.]+$`)
)

// parseDSN also applies the PG* variables, the service file and the password file.
func parseDSN(dsn string) (*pgconn.Config, error) {
	dsn = trimDSN(dsn)
	config, err := pgconn.ParseConfig(dsn)
	if err != nil {
		return nil, fmt.Errorf("cannot use the DSN or the PG* variables: %s; %s", parseProblem(err), dsnAdvice)
	}
	if hasStrayAt(dsn) || hasMislaidPart(config) {
		return nil, errors.New("a part of the DSN or the PG* variables seems to be in the wrong place; " + dsnAdvice)
	}
	return config, applyLibpqSettings(config)
}

func trimDSN(dsn string) string { return strings.TrimSpace(strings.TrimPrefix(dsn, "\ufeff")) }

// parseProblem keeps the driver's fixed words, and drops all that it quotes.
func parseProblem(err error) string {
	parse, ok := errors.AsType[*pgconn.ParseConfigError](err)
	if !ok {
		return "it is malformed"
	}
	blank := *parse
	blank.ConnString = ""
	_, problem, _ := strings.Cut(blank.Error(), ": ")
	if quote := strings.IndexAny(problem, `:("`); quote >= 0 {
		problem = problem[:quote]
	}
	return strings.TrimSpace(problem)
}

func hasStrayAt(dsn string) bool {
	parts := urlParts.FindStringSubmatch(dsn)
	return parts != nil && (queryLogin.MatchString(parts[1]) || strings.Contains(queryLogin.ReplaceAllString(parts[2], ""), "@"))
}

func hasMislaidPart(config *pgconn.Config) bool {
	values := []string{config.Host, config.User, config.Database}
	for _, fallback := range config.Fallbacks {
		values = append(values, fallback.Host)
	}
	for name, value := range config.RuntimeParams {
		// The server would log "Password" as an unknown setting, and perhaps its value.
		if !parameterName.MatchString(name) || mislaid.MatchString(name+"=") {
			return true
		}
		values = append(values, value)
	}
	return slices.ContainsFunc(values, mislaid.MatchString)
}

// endpoint is one of the DSN's hosts, which may be the folder of a socket.
type endpoint struct {
	host string
	port uint16
}

// attemptsOf has a host twice if it is tried with and without TLS.
func attemptsOf(config *pgconn.Config) []*pgconn.FallbackConfig {
	return append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port, TLSConfig: config.TLSConfig}}, config.Fallbacks...)
}

// endpointsOf lists the DSN's hosts in order.
func endpointsOf(config *pgconn.Config) (list []endpoint) {
	for _, attempt := range attemptsOf(config) {
		list = append(list, endpoint{attempt.Host, attempt.Port})
	}
	return slices.Compact(list)
}

// describeTarget gives a DSN that names the servers and holds no password.
func describeTarget(config *pgconn.Config) string {
	var hosts, ports []string
	for _, e := range endpointsOf(config) {
		hosts, ports = append(hosts, e.host), append(ports, strconv.Itoa(int(e.port)))
	}
	target := fmt.Sprintf("host=%s port=%s user=%s", quoteValue(strings.Join(hosts, ",")), strings.Join(ports, ","), quoteValue(config.User))
	if config.Database != "" {
		target += " dbname=" + quoteValue(config.Database)
	}
	return target
}

func quoteValue(value string) string {
	if value != "" && !strings.ContainsAny(value, " \t\r\n'\\") {
		return value
	}
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}
