package sql

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/jackc/pgx/v5/pgconn"
)

// clientSetting is one of libpq's own that the driver lacks. The driver would
// pass over its variable, and send its keyword on to the server.
type clientSetting struct {
	variable string
	// harmless are the values under which it can be left out, or nil if all can.
	harmless []string
	// advice is for any other value.
	advice string
}

// clientSettings never let a demand for security, or for another address, go unheeded.
// Those about a dead connection can be left out, since every operation has its deadline.
var clientSettings = map[string]clientSetting{
	"keepalives": {}, "keepalives_idle": {}, "keepalives_interval": {}, "keepalives_count": {}, "tcp_user_timeout": {},
	"fallback_application_name": {}, "sslcompression": {}, "gsslib": {},
	"gssdelegation":            {"PGGSSDELEGATION", []string{"0"}, "leave it out"},
	"gssencmode":               {"PGGSSENCMODE", []string{"disable", "prefer"}, "encrypt with sslmode=verify-full in its place"},
	"load_balance_hosts":       {"PGLOADBALANCEHOSTS", []string{"disable"}, "leave it out, and the hosts are tried in order"},
	"requiressl":               {"PGREQUIRESSL", []string{"0"}, "give sslmode=require in its place"},
	"ssl_min_protocol_version": {"PGSSLMINPROTOCOLVERSION", []string{"TLSv1", "TLSv1.1", "TLSv1.2"}, "leave it out, and the least is TLSv1.2"},
	"ssl_max_protocol_version": {"PGSSLMAXPROTOCOLVERSION", []string{"TLSv1.3"}, "leave it out"},
	"hostaddr":                 {"PGHOSTADDR", []string{}, "give the address as the host"},
	"requirepeer":              {"PGREQUIREPEER", []string{}, "leave it out if you trust the socket"},
	"sslcrl":                   {"PGSSLCRL", []string{}, "leave it out if revoked certificates need not be looked for"},
	"sslcrldir":                {"PGSSLCRLDIR", []string{}, "leave it out if revoked certificates need not be looked for"},
}

// sessionVariables set the server's settings, and the driver passes over them too.
var sessionVariables = map[string]string{"client_encoding": "PGCLIENTENCODING", "datestyle": "PGDATESTYLE", "geqo": "PGGEQO"}

// applyLibpqSettings honours or refuses each setting that the driver does not know. As in libpq, a keyword hides its variable.
func applyLibpqSettings(config *pgconn.Config) error {
	settings := config.RuntimeParams
	settings["application_name"] = cmp.Or(settings["application_name"], settings["fallback_application_name"], "stampede")
	if _, stated := settings["sslcrl"]; !stated && usesDefaultCRL(config) {
		return errors.New("~/.postgresql/root.crl lists revoked certificates, which Stampede's driver cannot look for: add sslcrl='' to the DSN to do without")
	}
	for _, name := range slices.Sorted(maps.Keys(clientSettings)) {
		setting, source := clientSettings[name], "the DSN's "+name
		value, stated := settings[name]
		if !stated {
			value, source = os.Getenv(setting.variable), setting.variable
		}
		if value != "" && setting.harmless != nil && !slices.Contains(setting.harmless, value) {
			return fmt.Errorf("%s asks for what Stampede's driver cannot do: %s", source, setting.advice)
		}
		delete(settings, name)
	}
	for name, variable := range sessionVariables {
		value := cmp.Or(settings[name], os.Getenv(variable))
		if settings[name] = value; value == "" || value == "auto" || value == "default" {
			delete(settings, name)
		}
	}
	return nil
}

// usesDefaultCRL says whether libpq would look the server's certificate up in the user's list of revoked ones.
func usesDefaultCRL(config *pgconn.Config) bool {
	verifies := func(c *tls.Config) bool { return c != nil && c.RootCAs != nil }
	if !slices.ContainsFunc(attemptsOf(config), func(a *pgconn.FallbackConfig) bool { return verifies(a.TLSConfig) }) {
		return false
	}
	home, _ := os.UserHomeDir() // With no home there is no such file.
	_, err := os.Stat(filepath.Join(home, ".postgresql", "root.crl"))
	return err == nil
}
