package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Cache is the folder for what pgcdc can make again. It need not exist.
func (c *Config) Cache() string {
	if c.CacheDir != "" {
		return c.CacheDir
	}
	// The user of a service or a container often has a home that it cannot write to.
	base, err := os.UserCacheDir()
	if err != nil || !canMake(filepath.Join(base, "pgcdc")) {
		base = os.TempDir()
	}
	return filepath.Join(base, "pgcdc", c.Name)
}

func canMake(dir string) bool {
	err := unix.Access(dir, unix.W_OK|unix.X_OK)
	if errors.Is(err, fs.ErrNotExist) {
		return canMake(filepath.Dir(dir))
	}
	return err == nil
}
