package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Prepare installs and fetches all that tests need and the machine lacks, and with
// plugins also Kafka Connect.
func Prepare(plugins ...Plugin) error {
	// The race detector needs it.
	if _, err := findOrInstall(compilerSoftware, func() string { return firstProgram("gcc", "clang") }); err != nil {
		return err
	}
	if err := InstallPostGIS(); err != nil {
		return err
	}
	if _, err := javaProgram("javac"); err != nil {
		return err
	}
	if _, err := maven(); err != nil {
		return err
	}
	if _, err := kafkaJars(); err != nil {
		return err
	}
	for _, plugin := range plugins {
		if _, err := connectJars(); err != nil {
			return err
		}
		if _, err := FetchJars(plugin.name, plugin.artifact); err != nil {
			return err
		}
	}
	return run(exec.Command("go", "mod", "download"))
}

// HasPostGIS is false for a server from $PGCDC_TEST_PG_BIN, which no package fits.
func HasPostGIS() bool { return os.Getenv(postgresVariable) == "" }

// InstallPostGIS installs Postgres and PostGIS if they are missing.
func InstallPostGIS() error {
	binDir, err := postgresBinDir()
	if err != nil || !HasPostGIS() {
		return err
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(output(filepath.Join(binDir, "postgres"), "--version"), "postgres (PostgreSQL) "), ".")
	_, err = findOrInstall(postgisSoftware, func() string {
		for _, share := range []string{output(filepath.Join(binDir, "pg_config"), "--sharedir"), "/usr/share/postgresql/" + version, "/usr/share/pgsql"} {
			control := filepath.Join(share, "extension", "postgis.control")
			if _, err := os.Stat(control); err == nil {
				return control
			}
		}
		return ""
	}, "{major}", version)
	return err
}
