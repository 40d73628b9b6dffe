package spill

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const rowsName = "000001.jsonl.gz"

func threeRows(t *testing.T) (dir string) {
	t.Helper()
	dir = t.TempDir()
	w, err := Create(dir)
	require.NoError(t, err)
	require.NoError(t, w.Write(numbered(t, orders, 3)))
	require.NoError(t, w.Close(nil))
	return dir
}

func edit(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(data), 0o600))
}

func editRows(t *testing.T, dir string, change func(string) string) {
	t.Helper()
	edit(t, filepath.Join(dir, rowsName), func(data []byte) []byte {
		r, err := gzip.NewReader(bytes.NewReader(data))
		require.NoError(t, err)
		text, err := io.ReadAll(r)
		require.NoError(t, err)
		var out bytes.Buffer
		w := gzip.NewWriter(&out)
		_, err = io.WriteString(w, change(string(text)))
		require.NoError(t, err)
		require.NoError(t, w.Close())
		return out.Bytes()
	})
}

func TestDamagedRowsAreNamed(t *testing.T) {
	for replacement, want := range map[string]string{
		`{"id":2`:                `:2: not a JSON object`,
		`{"id":"2"}`:             `:2: column "id": the value is not a valid int64`,
		`{"id":2.5}`:             `:2: column "id": the value is not a valid int64`,
		`{"id":null}`:            `:2: column "id": NULL in a field that is not nullable`,
		`{"id":2,"x":1}`:         `:2: column "x" is unknown or given twice`,
		`{"id":2,"id":3}`:        `:2: column "id" is unknown or given twice`,
		`{"id":2},"op":"d"`:      `:2: its images do not fit operation "d"`,
		`{"id":2},"version":9`:   `:2: the manifest lacks version 9 of public.orders`,
		`{"id":2},"position":""`: `:2: "position" is unknown or has a wrong value`,
		`{"id":9}`:               `: it does not match its checksum`,
	} {
		dir := threeRows(t)
		editRows(t, dir, func(text string) string { return strings.Replace(text, `{"id":2}`, replacement, 1) })
		_, err := Open(dir)
		require.ErrorContains(t, err, filepath.Join(dir, rowsName)+want)
	}
}

func TestMissingRowsAreNoticed(t *testing.T) {
	dir := threeRows(t)
	r, err := Open(dir)
	require.NoError(t, err)
	editRows(t, dir, func(text string) string { return strings.SplitAfterN(text, "\n", 2)[1] })
	for _, last := range r.Batches() {
		err = last
	}
	require.ErrorContains(t, err, "it holds 2 rows, and the manifest lists 3")
	require.NoError(t, os.Remove(filepath.Join(dir, rowsName)))
	_, err = Open(dir)
	require.ErrorIs(t, err, os.ErrNotExist)
}

func TestAnyChangedByteOrCutIsRefused(t *testing.T) {
	dir := threeRows(t)
	for _, name := range []string{rowsName, manifestName} {
		path := filepath.Join(dir, name)
		whole, err := os.ReadFile(path)
		require.NoError(t, err)
		for i := range len(whole) - 1 { // the manifest does not need its last newline
			flipped := bytes.Clone(whole)
			flipped[i] ^= 1
			for _, damaged := range [][]byte{whole[:i], flipped} {
				require.NoError(t, os.WriteFile(path, damaged, 0o600))
				_, err := Open(dir)
				require.ErrorContains(t, err, name, "%s", damaged)
			}
		}
		require.NoError(t, os.WriteFile(path, whole, 0o600))
	}
}

func TestWrongManifests(t *testing.T) {
	for _, c := range [][3]string{
		{`"format": 1`, `"format": 2`, "has format 2, and this program reads format 1\n  fix: read it with the release"},
		{`"rows": 3`, `"rows": three`, "manifest.json:3: invalid character"},
		{rowsName, "../" + rowsName, "outside the folder"},
		{rowsName, "/" + rowsName, "outside the folder"},
	} {
		dir := threeRows(t)
		edit(t, filepath.Join(dir, manifestName), func(text []byte) []byte { return bytes.Replace(text, []byte(c[0]), []byte(c[1]), 1) })
		_, err := Open(dir)
		require.ErrorContains(t, err, c[2])
	}
}

func TestALinkOutOfTheFolderIsNotFollowed(t *testing.T) {
	dir, outside := threeRows(t), filepath.Join(t.TempDir(), rowsName)
	require.NoError(t, os.Rename(filepath.Join(dir, rowsName), outside))
	require.NoError(t, os.Symlink(outside, filepath.Join(dir, rowsName)))
	_, err := Open(dir)
	require.ErrorContains(t, err, "escapes")
}
