package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// The software that the testbed installs when it is missing.
const (
	postgresSoftware = "Postgres"
	postgisSoftware  = "PostGIS"
	compilerSoftware = "A C compiler"
	javaSoftware     = "A JDK"
	mavenSoftware    = "Maven"
)

type packageManager struct {
	program   string
	install   string // a shell command, less the packages
	needsRoot bool
	packages  map[string]string
}

var packageManagers = []packageManager{
	{"apt-get", "apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y", true, map[string]string{
		postgresSoftware: "postgresql postgresql-contrib", javaSoftware: "default-jdk-headless", mavenSoftware: "maven",
		postgisSoftware: "--no-install-recommends postgresql-{major}-postgis-3 postgresql-{major}-postgis-3-scripts", compilerSoftware: "gcc libc6-dev",
	}},
	{"dnf", "dnf install -y", true, map[string]string{
		postgresSoftware: "postgresql-server postgresql-contrib", javaSoftware: "java-21-openjdk-devel", mavenSoftware: "maven",
		postgisSoftware: "postgis", compilerSoftware: "gcc",
	}},
	{"brew", "brew install", false, map[string]string{
		postgresSoftware: "postgresql@17", javaSoftware: "openjdk", mavenSoftware: "maven",
		postgisSoftware: "postgis", compilerSoftware: "gcc",
	}},
}

// findOrInstall returns the path that find gives, installing the software
// first if that is empty. Pairs of texts are replaced in the packages' names.
func findOrInstall(software string, find func() string, replacements ...string) (string, error) {
	if path := find(); path != "" {
		return path, nil
	}
	err := withCache("install", func(string) error {
		if find() != "" {
			return nil // another process installed it while this one waited
		}
		return install(software, strings.NewReplacer(replacements...))
	})
	if err != nil {
		return "", err
	}
	if path := find(); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s was installed but cannot be found\n  fix: add its programs to PATH", software)
}

func install(software string, names *strings.Replacer) error {
	for _, manager := range packageManagers {
		if firstProgram(manager.program) == "" {
			continue
		}
		script := manager.install + " " + names.Replace(manager.packages[software])
		command := []string{"sh", "-c", script}
		if manager.needsRoot && os.Geteuid() != 0 {
			if exec.Command("sudo", "-n", "true").Run() != nil {
				return fmt.Errorf("%s is not installed\n  fix: sudo sh -c '%s'", software, script)
			}
			command = append([]string{"sudo", "-n"}, command...)
		}
		fmt.Fprintf(os.Stderr, "%s is not installed; running: %s\n", software, script)
		return run(exec.Command(command[0], command[1:]...))
	}
	return fmt.Errorf("%s is not installed\n  fix: install it and add its programs to PATH", software)
}

// firstProgram returns the path of the first candidate, a name on PATH or a
// path, that is a program; or "".
func firstProgram(candidates ...string) string {
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return ""
}

// withCache calls use with the path of an entry in the user's cache folder,
// while no other process can.
func withCache(entry string, use func(path string) error) error {
	cache, err := os.UserCacheDir()
	if err != nil {
		return fmt.Errorf("find the cache folder: %w\n  fix: set HOME", err)
	}
	path := filepath.Join(cache, "pgcdc", entry)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	defer lock.Close()
	return use(path)
}

func output(program string, args ...string) string {
	out, _ := exec.Command(program, args...).Output() // a failure shows as no output
	return strings.TrimSpace(string(out))
}
