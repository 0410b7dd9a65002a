//go:build integration

package integration

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// sqlCluster is a private PostgreSQL, with one of its databases chosen.
type sqlCluster struct {
	dir, database string
	// port names the socket in dir: the server's own, or a proxy's.
	port int
}

func postgresScript() string { return filepath.Join(repoDir, "scripts", "postgres.sh") }

func newSQLCluster(t *testing.T) sqlCluster {
	t.Helper()
	return makeSQLCluster(t, "create")
}

// makeSQLCluster takes the words for postgres.sh.
func makeSQLCluster(t *testing.T, args ...string) sqlCluster {
	t.Helper()
	dir := strings.TrimSpace(run(t, repoDir, postgresScript(), args...).want(t, 0).Stdout)
	t.Cleanup(func() {
		if out, err := exec.Command(postgresScript(), "remove", dir).CombinedOutput(); err != nil {
			t.Errorf("removing the cluster: %v\n%s", err, out)
		}
	})
	return sqlCluster{dir: dir, database: "postgres", port: 5432}
}

var sqlNames atomic.Int32

// fresh gives a test a database of its own.
func (c sqlCluster) fresh(t *testing.T) sqlCluster {
	t.Helper()
	name := fmt.Sprint("test", sqlNames.Add(1))
	c.query(t, "CREATE DATABASE "+name)
	c.database = name
	return c
}

func (c sqlCluster) dsn() string {
	return fmt.Sprintf("host=%s port=%d user=postgres dbname=%s", c.dir, c.port, c.database)
}

func (c sqlCluster) control(t *testing.T, verb string) {
	t.Helper()
	run(t, repoDir, postgresScript(), verb, c.dir).want(t, 0)
}

// line is a shell line that has postgres.sh do something to the cluster.
func (c sqlCluster) line(verb string, args ...string) string {
	return strings.Join(append([]string{"'" + postgresScript() + "'", verb, c.dir}, args...), " ")
}

func (c sqlCluster) serverLog(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(c.dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func (c sqlCluster) connect(t *testing.T) *pgconn.PgConn {
	t.Helper()
	c.port = 5432
	conn, err := pgconn.Connect(t.Context(), c.dsn()+" application_name=test options=''")
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

// query runs statements as the superuser, and returns the first value of the last one, if any.
func (c sqlCluster) query(t *testing.T, statements string) string {
	t.Helper()
	conn := c.connect(t)
	defer func() { _ = conn.Close(context.Background()) }()
	results, err := conn.Exec(t.Context(), statements).ReadAll()
	if err != nil {
		t.Fatalf("%s: %v", statements, err)
	}
	if rows := results[len(results)-1].Rows; len(rows) > 0 {
		return string(rows[0][0])
	}
	return ""
}

// tables lists those of any run whose names end with suffix.
func (c sqlCluster) tables(t *testing.T, suffix string) string {
	t.Helper()
	return c.query(t, "SELECT string_agg(tablename, ', ') FROM pg_tables WHERE tablename LIKE 'stampede%"+suffix+"'")
}

// counter is the value in the running workload's table, or 0 if it has none yet.
func (c sqlCluster) counter(t *testing.T) int {
	t.Helper()
	table := c.tables(t, "counter")
	if table == "" {
		return 0
	}
	n, _ := strconv.Atoi(c.query(t, "SELECT v FROM "+table))
	return n
}

// awaitCommits returns once the counter has gone up by n.
func (c sqlCluster) awaitCommits(t *testing.T, n int) {
	t.Helper()
	goal := c.counter(t) + n
	sqlAwait(t, "more commits", func() bool { return c.counter(t) >= goal })
}

func sqlAwait(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(commandDeadline / 2); !done(); time.Sleep(30 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// onCreate puts a row trigger on every table that is created with a name ending in suffix.
func (c sqlCluster) onCreate(t *testing.T, suffix, when, body string) {
	t.Helper()
	c.query(t, fmt.Sprintf(`
		CREATE FUNCTION fault() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN %s; END $$;
		CREATE FUNCTION plant() RETURNS event_trigger LANGUAGE plpgsql AS $$ DECLARE made text; BEGIN
			FOR made IN SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table' AND object_identity LIKE '%%%s' LOOP
				EXECUTE 'CREATE TRIGGER fault %s ON ' || made || ' FOR EACH ROW EXECUTE FUNCTION fault()';
			END LOOP;
		END $$;
		CREATE EVENT TRIGGER plant ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION plant()`, body, suffix, when))
}

// command prepares `stampede sql`, with PG* variables that lead to this cluster and to no other.
func (c sqlCluster) command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	dir := t.TempDir()
	cmd := command(t, dir, "stampede", append([]string{"sql"}, args...)...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PG") }),
		"TMPDIR="+dir, "PGPASSFILE="+filepath.Join(dir, "none"),
		"PGHOST="+c.dir, "PGPORT="+strconv.Itoa(c.port), "PGUSER=postgres", "PGDATABASE="+c.database)
	return cmd
}

func (c sqlCluster) run(t *testing.T, args ...string) ran {
	t.Helper()
	return start(t, c.command(t, args...))()
}

// during runs the workload while faults does its work, and then stops it as Ctrl-C does.
func (c sqlCluster) during(t *testing.T, faults func(), args ...string) ran {
	t.Helper()
	cmd := c.command(t, append(args, "--json", "--duration", "1h", "--keep-going")...)
	wait := start(t, cmd)
	c.awaitCommits(t, 50)
	faults()
	if err := cmd.Process.Signal(os.Interrupt); err != nil {
		t.Errorf("the run ended early: %v", err)
	}
	return wait()
}

// wantPass also requires that every action committed, and that no table is left.
func (c sqlCluster) wantPass(t *testing.T, r ran) report {
	t.Helper()
	got := r.want(t, exitPass).report(t)
	for _, name := range []string{"committed_update", "committed_select_update", "committed_insert_select", "committed_compare_and_set", "reads", "inserts_verified"} {
		if got.figure(t, name) == 0 {
			t.Errorf("the pass rests on no %s:\n%s", name, r)
		}
	}
	if left := c.tables(t, ""); left != "" {
		t.Errorf("the run left %s behind", left)
	}
	return got
}
