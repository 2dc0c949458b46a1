package dronetest

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// DatabaseVariable names the variable that gives the real server a database other than SQLite:
// "postgres:" and the directory of PostgreSQL's socket, or "mysql:" and the socket of MySQL or MariaDB.
const DatabaseVariable = "DRONE_SERVER_DATABASE"

// Database is one of the Drone server's drivers.
type Database string

// The databases.
const (
	SQLite     Database = "sqlite3"
	PostgreSQL Database = "postgres"
	MySQL      Database = "mysql"
)

// SkipUnlessReal skips a test unless Start would give it the real server.
func SkipUnlessReal(t T, options Options) {
	t.Helper()
	if !isReal(options) {
		t.Skipf("the test needs %s, and the database %s in %s", BinaryVariable, cmp.Or(options.Database, "of your choice"), DatabaseVariable)
	}
}

func isReal(options Options) bool {
	database, _ := chosenDatabase()
	return os.Getenv(BinaryVariable) != "" && !options.Simulated && cmp.Or(options.Database, database) == database
}

func chosenDatabase() (database Database, socket string) {
	driver, socket, _ := strings.Cut(os.Getenv(DatabaseVariable), ":")
	if driver == "" {
		return SQLite, ""
	}
	return Database(driver), socket
}

// newDataSource makes an empty database, which is dropped when the test ends.
func newDataSource(t T) (source string) {
	t.Helper()
	name := "drone_" + strings.ToLower(rand.Text())
	var client []string
	drop := "DROP DATABASE " + name
	switch database, socket := chosenDatabase(); database {
	case SQLite:
		return filepath.Join(t.TempDir(), "drone.sqlite") + "?_sync=off"
	case PostgreSQL:
		source = fmt.Sprintf("host=%s user=postgres dbname=%s sslmode=disable", socket, name)
		client = []string{"psql", "--no-psqlrc", "--host", socket, "--username", "postgres", "--command"}
		drop += " WITH (FORCE)" // the connections of a killed server linger
	case MySQL:
		source = fmt.Sprintf("root@unix(%s)/%s?parseTime=true", socket, name)
		client = []string{"mysql", "--no-defaults", "--socket", socket, "--user", "root", "--execute"}
	default:
		t.Fatalf("%s must begin with %q or %q", DatabaseVariable, PostgreSQL+":", MySQL+":")
	}
	run := func(statement string) {
		if out, err := exec.Command(client[0], append(client[1:], statement)...).CombinedOutput(); err != nil {
			t.Fatalf("%s: %s: %v: %s", DatabaseVariable, statement, err, out)
		}
	}
	run("CREATE DATABASE " + name)
	t.Cleanup(func() { run(drop) })
	return source
}
