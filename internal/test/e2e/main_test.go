// Package e2e_test runs the pipeline end to end, and reads its topics with an
// independent client.
package e2e_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestMain(m *testing.M) { rig.Main(m) }

const createT = `CREATE TABLE t (id int PRIMARY KEY, n int, v text)`

// testbedSettings makes server options of names and values.
func testbedSettings(pairs ...string) testbed.PostgresOptions {
	settings := map[string]string{}
	for i := 0; i < len(pairs); i += 2 {
		settings[pairs[i]] = pairs[i+1]
	}
	return testbed.PostgresOptions{Settings: settings}
}

// readAll returns the text of every file in a folder, unzipped.
func readAll(t *testing.T, folder string) string {
	t.Helper()
	var all strings.Builder
	require.NoError(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all.Write(data)
		if unzipped, zipErr := gzip.NewReader(bytes.NewReader(data)); zipErr == nil {
			_, err = io.Copy(&all, unzipped)
		}
		return err
	}))
	return all.String()
}
