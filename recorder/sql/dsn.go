package sql

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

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
	dsn = strings.TrimSpace(strings.TrimPrefix(dsn, "\ufeff"))
	config, err := pgconn.ParseConfig(dsn)
	if err != nil {
		return nil, fmt.Errorf("cannot use the DSN or the PG* variables: %s; %s", parseProblem(err), dsnAdvice)
	}
	if hasStrayAt(dsn) || hasMislaidPart(config) {
		return nil, errors.New("a part of the DSN or the PG* variables seems to be in the wrong place; " + dsnAdvice)
	}
	settings := config.RuntimeParams
	settings["application_name"] = cmp.Or(settings["application_name"], settings["fallback_application_name"], "stampede")
	return config, dropClientSettings(settings)
}

// clientSettings are libpq's own, which the driver would send on to the server. Each has the
// values under which it can be left out, or none if all can: every operation has its deadline
// anyway. A demand for security, or for another address, is never ignored.
var clientSettings = map[string][]string{
	"keepalives": nil, "keepalives_idle": nil, "keepalives_interval": nil, "keepalives_count": nil, "tcp_user_timeout": nil,
	"fallback_application_name": nil, "sslcompression": nil, "gsslib": nil, "gssdelegation": {"0"},
	"gssencmode": {"disable", "prefer"}, "load_balance_hosts": {"disable"}, "requiressl": {"0"},
	"ssl_min_protocol_version": {"TLSv1", "TLSv1.1", "TLSv1.2"}, "ssl_max_protocol_version": {"TLSv1.3"},
	"hostaddr": {""}, "requirepeer": {""}, "sslcrl": {""}, "sslcrldir": {""},
}

func dropClientSettings(settings map[string]string) error {
	for name, harmless := range clientSettings {
		if value := settings[name]; value != "" && harmless != nil && !slices.Contains(harmless, value) {
			return fmt.Errorf("the DSN's %s asks for what Stampede's driver cannot do: leave it out", name)
		}
		delete(settings, name)
	}
	if settings["client_encoding"] == "auto" {
		delete(settings, "client_encoding")
	}
	return nil
}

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

// secret is the password to mask, which may be empty.
type secret string

// secretOf masks nothing if the password is among the words that are shown
// anyway. In `user "***" of database "***"`, the mask would tell what it hides.
func secretOf(config *pgconn.Config) secret {
	const usualWords = " password postgresql stampede database server "
	if strings.Contains(describeTarget(config)+usualWords, config.Password) {
		return ""
	}
	return secret(config.Password)
}

// mask leaves a short password alone inside a longer word, for the same reason.
func (s secret) mask(text string) string {
	const longBytes = 8
	if s == "" {
		return text
	}
	isWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	parts := strings.Split(text, string(s))
	for i := range len(parts) - 1 {
		if len(s) < longBytes && (isWord(utf8.DecodeLastRuneInString(parts[i])) || isWord(utf8.DecodeRuneInString(parts[i+1]))) {
			parts[i] += string(s)
		} else {
			parts[i] += "***"
		}
	}
	return strings.Join(parts, "")
}

// hostsOf lists the DSN's hosts and their ports, in order.
func hostsOf(config *pgconn.Config) (hosts, ports []string) {
	last := pgconn.FallbackConfig{}
	for _, next := range append([]*pgconn.FallbackConfig{{Host: config.Host, Port: config.Port}}, config.Fallbacks...) {
		// A host is there twice if it is tried with and without TLS.
		if next.Host != last.Host || next.Port != last.Port {
			hosts, ports = append(hosts, next.Host), append(ports, strconv.Itoa(int(next.Port)))
		}
		last = *next
	}
	return hosts, ports
}

// describeTarget gives a DSN that names the servers and holds no password.
func describeTarget(config *pgconn.Config) string {
	hosts, ports := hostsOf(config)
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
