package config_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/config"
)

func TestCacheIsInTheUsersFolderOrElseInTheTemporaryOne(t *testing.T) {
	cfg, home, temporary := config.Config{Name: "shop"}, t.TempDir(), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("HOME", home)
	require.Equal(t, filepath.Join(home, ".cache", "pgcdc", "shop"), cfg.Cache())
	require.NoError(t, os.WriteFile(filepath.Join(home, ".cache"), nil, 0o600))
	require.Equal(t, filepath.Join(temporary, "pgcdc", "shop"), cfg.Cache())
}
