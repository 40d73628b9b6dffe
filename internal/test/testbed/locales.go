package testbed

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

const localesSoftware = "The source of the locales"

func init() {
	packages := map[string]string{"apt-get": "locales", "dnf": "glibc-locale-source"}
	for _, manager := range packageManagers {
		manager.packages[localesSoftware] = packages[manager.program]
	}
}

// RestartWithLocales builds locales such as "ja_JP" in UTF-8, and restarts the server so
// that it has them until its next start. The machine's own locales are not touched.
func (p *Postgres) RestartWithLocales(names ...string) error {
	if runtime.GOOS != "linux" {
		return nil // macOS comes with its locales
	}
	dir := filepath.Join(p.Dir, "locales")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		source, err := findOrInstall(localesSoftware, func() string {
			path := filepath.Join("/usr/share/i18n/locales", name)
			if _, err := os.Stat(path); err != nil {
				return ""
			}
			return path
		})
		if err != nil {
			return err
		}
		if err := run(exec.Command("localedef", "--inputfile", source, "--charmap", "UTF-8", filepath.Join(dir, name+".UTF-8"))); err != nil {
			return err
		}
	}
	if err := p.Shutdown("fast"); err != nil {
		return err
	}
	cmd := p.command("postgres")
	cmd.Env = append(cmd.Env, "LOCPATH="+dir)
	process, err := start(cmd, syscall.SIGQUIT)
	if err != nil {
		return err
	}
	p.process = process
	return process.await(patience, p.ping)
}
