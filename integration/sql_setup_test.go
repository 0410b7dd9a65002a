//go:build integration

package integration

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func TestSQLSetUp(t *testing.T) {
	t.Parallel()
	// A leak of any part shows, however it is quoted or encoded.
	const password = "kumquat@zebra/walrus' ocelot"
	parts := []string{"kumquat", "zebra", "walrus", "ocelot"}
	wantNoPassword := func(t *testing.T, text string) {
		t.Helper()
		for _, part := range parts {
			if strings.Contains(text, part) {
				t.Errorf("%q of the password is in:\n%.2000s", part, text)
			}
		}
	}

	c := newSQLCluster(t)
	rules := "local all tester scram-sha-256\nlocal all all trust\n"
	if err := os.WriteFile(filepath.Join(c.dir, "data", "pg_hba.conf"), []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	c.query(t, "CREATE ROLE tester LOGIN PASSWORD $$"+password+"$$; GRANT CREATE ON SCHEMA public TO tester;"+
		"CREATE ROLE guest LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC;"+
		"CREATE ROLE reader LOGIN; GRANT CREATE ON SCHEMA public TO reader; ALTER DEFAULT PRIVILEGES FOR ROLE reader REVOKE UPDATE ON TABLES FROM reader;"+
		"CREATE ROLE few LOGIN CONNECTION LIMIT 3; SELECT pg_reload_conf()")
	sqlAwait(t, "the new rules", func() bool { return strings.Contains(c.serverLog(t), "reloading configuration") })

	passFile := filepath.Join(t.TempDir(), "pgpass")
	if err := os.WriteFile(passFile, []byte("*:1:*:tester:another\n*:*:*:tester:"+password+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	escaped, socket := url.PathEscape(password), "host="+url.QueryEscape(c.dir)
	escaped = strings.ReplaceAll(escaped, "@", "%40")
	for name, login := range map[string]struct{ dsn, env string }{
		"URL":                     {dsn: "postgres://tester:" + escaped + "@/postgres?" + socket},
		"URL query":               {dsn: "postgresql:///postgres?user=tester&password=" + escaped + "&" + socket},
		"keywords":                {dsn: "user=tester password = '" + strings.ReplaceAll(password, "'", `\'`) + "'"},
		"PGPASSWORD":              {dsn: "user=tester", env: "PGPASSWORD=" + password},
		"the second host's entry": {dsn: "user=tester port=1,5432 host=" + c.dir + "," + c.dir, env: "PGPASSFILE=" + passFile},
		"PGPASSFILE":              {dsn: "user=tester", env: "PGPASSFILE=" + passFile},
	} {
		t.Run("a password from "+name, func(t *testing.T) {
			dir := t.TempDir()
			log := filepath.Join(dir, "run.arrows.zst")
			cmd := c.command(t, "--dsn", login.dsn, "--ops", "20", "--workers", "2", "--json", "-o", log, "--keep", dir, "--keep-all", "--html", dir, "--junit", dir+"/junit.xml")
			if login.env != "" {
				cmd.Env = append(cmd.Env, login.env)
			}
			wantNoPassword(t, start(t, cmd)().want(t, exitPass, "user=tester").Stdout+sqlLogText(t, log))
			files, _ := filepath.Glob(dir + "/*")
			for _, file := range files {
				text, err := os.ReadFile(file)
				if err != nil {
					t.Fatal(err)
				}
				wantNoPassword(t, string(text))
			}
		})
	}

	t.Run("a server that repeats the password", func(t *testing.T) {
		c := c.fresh(t)
		c.onCreate(t, "counter", "BEFORE UPDATE", "IF NEW.v = 30 THEN RAISE 'your password is kumquat'; END IF; RETURN NEW")
		log := filepath.Join(t.TempDir(), "run.arrows.zst")
		c.run(t, "--dsn", "password=kumquat", "--ops", "32", "--action", "update", "-o", log).want(t, exitPass, "P0001")
		if text := sqlLogText(t, log); !strings.Contains(text, "your password is ***") {
			t.Errorf("the message is not masked:\n%s", text)
		}
	})

	misplaced := "postgres://tester:kumquat@/postgres?" + socket
	for name, test := range map[string]struct {
		args []string
		want string
	}{
		"a wrong password":                {[]string{"--dsn", misplaced}, "password authentication failed"},
		"no server":                       {[]string{"--dsn", "port=1 password=kumquat"}, "that the server is running"},
		"no database":                     {[]string{"--dsn", "dbname=absent password=kumquat"}, `"absent" does not exist`},
		"an unquoted password":            {[]string{"--dsn", "password=kumquat zebra"}, "cannot use the DSN"},
		"one that looks like two":         {[]string{"--dsn", "password=kumquat zebra=walrus"}, "does not know a setting"},
		"an empty user":                   {[]string{"--dsn", "user= password=kumquat"}, "wrong place"},
		"a DSN without its flag":          {[]string{misplaced}, "after --dsn"},
		"a flag with one dash":            {[]string{"-dsn=" + misplaced}, "two dashes"},
		"a misspelled flag":               {[]string{"--dns=" + misplaced}, "no flag --dns"},
		"a DSN for a number":              {[]string{"--ops", "--dsn=" + misplaced}, "--ops cannot take"},
		"a DSN for an action":             {[]string{"--action", "--dsn=" + misplaced}, "--action cannot take"},
		"no privilege to create":          {[]string{"--dsn", "user=guest"}, "needs the CREATE privilege"},
		"no privilege to update":          {[]string{"--dsn", "user=reader"}, "permission denied for table"},
		"a read-only server":              {[]string{"--dsn", "default_transaction_read_only=on"}, "a server that takes writes"},
		"a level that is not the default": {[]string{"--autocommit", "--isolation", "serializable"}, "read-committed, not serializable"},
		"a server that is already there":  {[]string{"--server", "sleep 60"}, "is already served"},
		"more workers than allowed":       {[]string{"--dsn", "user=few"}, "took 3 of 8 connections"},
	} {
		t.Run(name, func(t *testing.T) {
			log := filepath.Join(t.TempDir(), "run.arrows.zst")
			r := c.run(t, append([]string{"-o", log}, test.args...)...).want(t, exitInvalid, test.want)
			wantNoPassword(t, r.Stdout+r.Stderr)
			if _, err := os.Stat(log); err == nil || c.tables(t, "") != "" {
				t.Errorf("a log or a table is left behind")
			}
		})
	}

	t.Run("settings that only psql knows", func(t *testing.T) {
		c.wantPass(t, c.run(t, "--json", "--ops", "4", "--dsn", "keepalives=1 gssencmode=disable"))
	})

	t.Run("a first row whose reply is lost", func(t *testing.T) {
		var inserts atomic.Int64
		p := c.proxy(t, func(x sqlExchange) []byte {
			reply := x.pass()
			if strings.Contains(x.query, "(id, v) VALUES") && inserts.Add(1) < 3 {
				return nil
			}
			return reply
		})
		c.wantPass(t, p.run(t, "--json", "--no-keys", "--ops", "50"))
	})

	t.Run("the tables of a killed run are named", func(t *testing.T) {
		c := c.fresh(t)
		var hung atomic.Bool
		p := c.proxy(t, func(x sqlExchange) []byte {
			if hung.Load() {
				x.outwait()
				return nil
			}
			return x.pass()
		})
		notices := filepath.Join(t.TempDir(), "stderr")
		stderr, err := os.Create(notices)
		if err != nil {
			t.Fatal(err)
		}
		defer stderr.Close()
		cmd := p.command(t, "--duration", "1h", "--io-timeout", "1h", "--action", "update")
		cmd.Stderr = stderr
		wait := start(t, cmd)
		c.awaitCommits(t, 1)
		hung.Store(true)
		statement := "DROP TABLE IF EXISTS " + c.tables(t, "")
		_ = cmd.Process.Signal(os.Interrupt)
		sqlAwait(t, "the statement", func() bool { return strings.Contains(readFile(t, notices), statement) })
		_ = cmd.Process.Kill()
		wait().want(t, -1)
		c.run(t, "--ops", "4").want(t, exitPass, statement)
	})
}

func TestSQLDemo(t *testing.T) {
	t.Parallel()
	run(t, repoDir, filepath.Join(repoDir, "scripts", "postgres-demo.sh"), filepath.Join(binDir, "stampede")).want(t, 0, ": pass", "lost-update")
}
