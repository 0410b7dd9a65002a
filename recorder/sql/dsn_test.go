package sql

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// withoutPGVariables keeps the user's own settings out of a test. These tests only parse, and connect to nothing.
func withoutPGVariables(t testing.TB) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("PGSSLCERTMODE", "allow")
	t.Setenv("PGPASSFILE", os.DevNull)
}

func TestUsualDSNsGiveTheirPasswordAndHideIt(t *testing.T) {
	withoutPGVariables(t)
	const target = "host=db port=5433 user=me dbname=shop"
	for dsn, password := range map[string]string{
		"postgres://me:kumquat@db:5433/shop":                         "kumquat",
		"\ufeff postgres://me:kumquat@db:5433/shop\r\n":              "kumquat",
		"postgresql://me:kum%40q%2Fuat@db:5433/shop?sslmode=require": "kum@q/uat",
		"postgres://me:kum:q?uat@db:5433/shop":                       "kum:q?uat",
		"postgres://me:me@db:5433/shop":                              "me",
		"postgres://db:5433/shop?user=me&password=kum@quat":          "kum@quat",
		`host=db port=5433 user=me dbname=shop password = 'k\' @:/'`: "k' @:/",
		target + " options='-c statement_timeout=5s'":                "",
	} {
		config, err := parseDSN(dsn)
		if err != nil {
			t.Errorf("%s: %v", dsn, err)
		} else if got := describeTarget(config); got != target || config.Password != password {
			t.Errorf("%s gives %q and the password %q", dsn, got, config.Password)
		} else if each, err := passwordsOf(dsn, config); err != nil || each[endpoint{"db", 5433}] != password {
			t.Errorf("%s gives the passwords %v, %v", dsn, each, err)
		}
	}
}

func TestMistypedDSNsAreRefusedWithoutAQuote(t *testing.T) {
	withoutPGVariables(t)
	for _, dsn := range []string{
		"postgres://me:kumquat@zebra@db/shop",
		"postgres://me:kumquat@zebra/walrus@db/shop",
		"postgres://me:kumquat/zebra@db/shop",
		"postgres://me:4242/zebra@db/shop",
		"postgres://me:4242/kumquat?zebra=walrus@db",
		"postgres://me:kumquat%zebra@db/shop",
		"postgres://me:kumquat",
		"postgres://db:5432?password=kumquat@zebra",
		"postgres://db/shop&password=kumquat",
		"postgres://db/shop?password=kumquat&zebra",
		"postgres://me:kumquat@[db/shop",
		"postgres://me:kumquat@db/shop?sslmode=zebra",
		"postgres:/me:kumquat@db/shop",
		"POSTGRES://me:kumquat@db/shop?sslmode=disable",
		"jdbc:postgresql://db/shop?user=me&password=kumquat",
		"me:kumquat@db",
		"host=me:kumquat@db",
		"dbname=postgres://me:kumquat@db",
		"host=db;user=me;password=kumquat",
		"host=db,password=kumquat",
		"Host=db;Pwd=kumquat",
		"host=db Password=kumquat",
		"user= password=kumquat",
		"connect_timeout= password=kumquat",
		"target_session_attrs= password=kumquat",
		"application_name= password=kumquat",
		"password=kumquat zebra host=db",
		"password='kumquat zebra",
		"password='kumquat'zebra' host=db",
	} {
		_, err := parseDSN(dsn)
		if err == nil {
			t.Errorf("%s is accepted", dsn)
			continue
		}
		for _, part := range []string{"kumquat", "zebra", "walrus", "4242"} {
			if strings.Contains(err.Error(), part) {
				t.Errorf("%s gives: %v", dsn, err)
			}
		}
	}
}

func TestEveryHostIsNamedOnce(t *testing.T) {
	withoutPGVariables(t)
	config, err := parseDSN("postgres://me@a:1,b:2/shop?sslmode=prefer")
	if err != nil || describeTarget(config) != "host=a,b port=1,2 user=me dbname=shop" {
		t.Errorf("got %q, %v", describeTarget(config), err)
	}
}

func TestAMaskDoesNotGiveThePasswordAway(t *testing.T) {
	withoutPGVariables(t)
	const message = `password authentication failed for user "tester" of shop on postgres: not kumquat, nor %20marmalade`
	for password, want := range map[string]string{
		"postgres": message, "password": message, "tester": message, "test": message, "shop": message, "then": message, "i": message,
		"kumquat": strings.Replace(message, "kumquat", "***", 1), "marmalade": strings.Replace(message, "marmalade", "***", 1),
	} {
		config, err := parseDSN("host=db user=tester dbname=shop password=" + password)
		if got := secretsOf(config, []string{"", config.Password}).Mask(message); err != nil || got != want {
			t.Errorf("%s gives %q, %v", password, got, err)
		}
	}
}

func TestTheClientsOwnSettingsDoNotReachTheServer(t *testing.T) {
	withoutPGVariables(t)
	config, err := parseDSN("host=db keepalives=1 keepalives_idle=5 gssencmode=disable tcp_user_timeout=9 fallback_application_name=x client_encoding=auto")
	if err != nil || len(config.RuntimeParams) != 1 || config.RuntimeParams["application_name"] != "x" {
		t.Errorf("got %v, %v", config, err)
	}
	for _, setting := range []string{"gssencmode=require", "hostaddr=x", "sslcrl=x", "ssl_min_protocol_version=TLSv1.3"} {
		name, _, _ := strings.Cut(setting, "=")
		if _, err := parseDSN("host=db " + setting); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gives %v", setting, err)
		}
	}
}

func TestNoVariableOfLibpqIsIgnored(t *testing.T) {
	for variable, value := range map[string]string{
		"PGHOSTADDR": "192.0.2.1", "PGGSSENCMODE": "require", "PGREQUIREPEER": "postgres", "PGREQUIRESSL": "1", "PGSSLCRL": "x", "PGSSLCRLDIR": "x",
		"PGSSLMINPROTOCOLVERSION": "TLSv1.3", "PGSSLMAXPROTOCOLVERSION": "TLSv1.2", "PGGSSDELEGATION": "1", "PGLOADBALANCEHOSTS": "random",
	} {
		withoutPGVariables(t)
		t.Setenv(variable, value)
		if _, err := parseDSN("host=db"); err == nil || !strings.HasPrefix(err.Error(), variable+" ") {
			t.Errorf("%s gives %v", variable, err)
		}
	}
	withoutPGVariables(t)
	t.Setenv("PGGSSENCMODE", "require")
	t.Setenv("PGGEQO", "off")
	if config, err := parseDSN("host=db gssencmode=disable"); err != nil || config.RuntimeParams["geqo"] != "off" {
		t.Errorf("got %v, %v", config, err)
	}
}

func TestEachHostHasItsOwnEntryOfThePasswordFile(t *testing.T) {
	withoutPGVariables(t)
	file := filepath.Join(t.TempDir(), "pgpass")
	if err := os.WriteFile(file, []byte("a:1:me:me:kumquat\r\nb:2:*:me:marmalade\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PGPASSFILE", file)
	resolved := map[string][]string{"a": {"192.0.2.1"}, "b": {"192.0.2.2", "2001:db8::2"}, "c": {"192.0.2.3"}}
	for dsn, want := range map[string]string{
		"host=a,b,c port=1,2,2 user=me":                  "kumquat,marmalade,",
		"host=a,b,c port=1,2,2 user=me dbname=":          "kumquat,marmalade,",
		"postgres://me@a:1,b:2,c:2":                      "kumquat,marmalade,",
		"postgres://me@a:1,b:2,c:2/shop?sslmode=disable": ",marmalade,",
		"host=a,b,c port=1,2,2 user=me password=zebra=":  "zebra=,zebra=,zebra=",
	} {
		var o options
		o.DSN = dsn
		s, err := newServer(o)
		if err != nil {
			t.Fatalf("%s: %v", dsn, err)
		}
		got := s.passwordAt("192.0.2.1:1", resolved) + "," + s.passwordAt("[2001:db8::2]:2", resolved) + "," + s.passwordAt("192.0.2.3:2", resolved)
		if masked := s.clean(got); got != want || strings.Trim(masked, "*,") != "" {
			t.Errorf("%s gives %q, which is shown as %q", dsn, got, masked)
		}
	}
}

func TestADSNInAVariableIsRefused(t *testing.T) {
	withoutPGVariables(t)
	t.Setenv("PGDATABASE", "postgres://me:kumquat@db/shop")
	if _, err := parseDSN(""); err == nil || strings.Contains(err.Error(), "kumquat") {
		t.Errorf("got %v", err)
	}
}

// FuzzDSN puts any text in a URL's password, unescaped, between two marks that must never be shown.
func FuzzDSN(f *testing.F) {
	withoutPGVariables(f)
	for _, seed := range []string{"", "@", "/", "?", "#", "%", "@/", ":1/?a=", "@db/?user=", " "} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, middle string) {
		if strings.Contains(middle, "@") && strings.Contains(middle, "user=") {
			return // That is a well-formed URL with another password.
		}
		var shown string
		if config, err := parseDSN("postgres://me:kumquat" + middle + "zebra@db/shop"); err != nil {
			shown = err.Error()
		} else {
			shown = describeTarget(config)
		}
		if strings.Contains(shown, "kumquat") || strings.Contains(shown, "zebra") {
			t.Errorf("%q shows: %s", middle, shown)
		}
	})
}
