package testbed

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

const postgresVariable = "PGCDC_TEST_PG_BIN"

// postgresBinDir returns the folder of the Postgres server's programs, which
// most systems keep off PATH.
func postgresBinDir() (string, error) {
	if dir := os.Getenv(postgresVariable); dir != "" {
		if firstProgram(filepath.Join(dir, "initdb")) == "" {
			return "", fmt.Errorf("PGCDC_TEST_PG_BIN is %s, which has no initdb\n  fix: name the bin folder of a Postgres server, or unset it", dir)
		}
		return filepath.Abs(dir)
	}
	initdb, err := findOrInstall(postgresSoftware, findInitdb)
	if err != nil {
		return "", err
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

func findInitdb() string {
	candidates := []string{"initdb", filepath.Join(output("pg_config", "--bindir"), "initdb")}
	for _, pattern := range []string{
		"/usr/lib/postgresql/*", "/usr/pgsql-*", "/opt/homebrew/opt/postgresql*",
		"/usr/local/opt/postgresql*", "/home/linuxbrew/.linuxbrew/opt/postgresql*",
	} {
		versions, _ := filepath.Glob(pattern + "/bin/initdb") // the patterns are well formed
		slices.Reverse(versions)
		candidates = append(candidates, versions...)
	}
	return firstProgram(candidates...)
}

// postgresOwner returns the user to run Postgres as, since it refuses to run as
// root; or nil for the present user.
func postgresOwner() (*syscall.Credential, error) {
	if os.Geteuid() != 0 {
		return nil, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, fmt.Errorf("find a user to run Postgres as: %w\n  fix: run as an ordinary user", err)
	}
	uid, err := strconv.Atoi(nobody.Uid)
	if err != nil {
		return nil, err
	}
	gid, err := strconv.Atoi(nobody.Gid)
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}
