package replays

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

// countingRegistry gives ids from 1, and the same one to the same text.
func countingRegistry(t *testing.T) string {
	var mu sync.Mutex
	var schemas []string
	mux := http.NewServeMux()
	mux.HandleFunc("POST /subjects/{subject}/versions", func(w http.ResponseWriter, r *http.Request) {
		var body struct{ Schema string }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
		mu.Lock()
		defer mu.Unlock()
		if !slices.Contains(schemas, body.Schema) {
			schemas = append(schemas, body.Schema)
		}
		fmt.Fprintf(w, `{"id": %d}`, slices.Index(schemas, body.Schema)+1)
	})
	mux.HandleFunc("GET /schemas/ids/{id}", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if id, _ := strconv.Atoi(r.PathValue("id")); id >= 1 && id <= len(schemas) {
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]string{"schema": schemas[id-1]}))
		} else {
			http.NotFound(w, r)
		}
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func TestLoad(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, at timestamptz, name text, f float8); CREATE TABLE u (id int PRIMARY KEY)`).Start().Sync()
	awaitWindow(r)
	start, exported, replayed := now(r).String(), newDir(t), newDir(t)
	r.SQL(`INSERT INTO t VALUES (2, '2026-01-01 00:00Z', 'b'), (9, '2026-01-02 00:00+02', 'a'), (10, '2026-01-02 00:00Z', 'c'), (11, NULL, NULL)`,
		"INSERT INTO t VALUES (12, '2027-01-01'); DELETE FROM t WHERE id = 12; INSERT INTO u VALUES (1)").Sync()
	r.Run("export", "--dir", exported, "--postgres", "")
	r.Run("replay", "--from", start, "--dir", replayed, "t")

	loads := 0
	since := func(dir, bound string) (ids []string, log string) {
		loads++
		prefix := fmt.Sprintf("%s-s%d", r.Name, loads)
		result := r.Try("load", dir, "--prefix", prefix, "--since", bound, "t")
		require.Zero(t, result.Status, result.Err)
		for _, e := range read(r, prefix, "public.t") {
			ids = append(ids, fmt.Sprint(e.Op, e.Key["id"]))
		}
		return slices.Sorted(slices.Values(ids)), result.Err
	}
	ids, _ := since(exported, "id=9")
	assert.Equal(t, []string{"r10", "r11", "r9"}, ids, "as numbers, not as text")
	ids, _ = since(exported, "name=b")
	assert.Equal(t, []string{"r10", "r2"}, ids)
	ids, log := since(replayed, "at=2026-01-02")
	assert.Equal(t, []string{"12", "c10", "c12", "d12"}, ids)
	assert.Contains(t, log, "NULL cursor are left out table=public.t rows=1")

	refused := r.Name + "-refused"
	for says, args := range map[string][]string{
		"public.u has no column named at":   {exported, "--since", "at=2026-01-01"},
		`"soon" is not a time`:              {exported, "--since", "at=soon", "t"},
		"a cursor is an integer":            {exported, "--since", "f=1", "t"},
		"000001.jsonl.gz:3: ":               {damaged(t, exported, "000001.jsonl.gz", breakThirdLine)},
		"manifest.json: the folder has for": {damaged(t, exported, "manifest.json", newerFormat)},
		"never finished":                    {t.TempDir()},
	} {
		assert.Contains(t, r.Fails(1, append([]string{"load", "--prefix", refused}, args...)...), says)
	}
	assert.Contains(t, r.Fails(2, "load", exported, "--prefix", refused, "--since", "at"), "COLUMN=VALUE")
	assert.Contains(t, r.Fails(1, "load", exported, "--prefix", r.Name), "live prefix")
	assert.Contains(t, r.Fails(1, "load", exported, "--prefix", r.Name+"-s1"), "another request")
	assert.False(t, slices.ContainsFunc(topicsOf(r), func(topic string) bool { return strings.HasPrefix(topic, refused) }))

	// With the pipeline gone, a prefix serves its own schemas, or gives them to a registry.
	r.Stop().Set("name", "").Set("postgres", "")
	_, err := admin(r).DeleteTopics(t.Context(), r.Name+".state", r.Name+".control", r.Name+".public.t")
	require.NoError(t, err)
	requireTable := func(prefix, registry string) {
		events, err := (&audit.Reader{Brokers: r.Kafka.DirectBrokers(), Registry: registry}).Read(t.Context(), prefix+".public.t")
		require.NoError(t, err)
		differences, err := audit.Compare(t.Context(), r.Conn(), "t", events)
		require.NoError(t, err)
		assert.Empty(t, differences)
	}
	r.Run("load", exported, "--prefix", r.Name+"-alone")
	r.Listen, err = testbed.FreeAddr()
	require.NoError(t, err)
	r.Process = r.Background("registry", "--name", r.Name+"-alone", "--listen", r.Listen)
	r.AwaitReady()
	requireTable(r.Name+"-alone", "http://"+r.Listen)

	registry := countingRegistry(t)
	r.Run("load", exported, "--prefix", r.Name+"-elsewhere", "--registry", registry)
	requireTable(r.Name+"-elsewhere", registry)
	assert.Equal(t, 4, strings.Count(r.Run("tail", "--name", r.Name+"-elsewhere", "t"), "\n"))
}

// damaged copies a spill, and changes one of its files.
func damaged(t *testing.T, dir, name string, change func(*testing.T, []byte) []byte) string {
	copied := newDir(t)
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(copied, name), change(t, data), 0o600))
	return copied
}

func newerFormat(_ *testing.T, manifest []byte) []byte {
	return bytes.Replace(manifest, []byte(`"format": 1`), []byte(`"format": 2`), 1)
}

func breakThirdLine(t *testing.T, data []byte) []byte {
	inflated, err := gzip.NewReader(bytes.NewReader(data))
	require.NoError(t, err)
	var text, changed bytes.Buffer
	_, err = text.ReadFrom(inflated)
	require.NoError(t, err)
	rows := strings.SplitAfter(text.String(), "\n")
	rows[2] = "{\n"
	deflated := gzip.NewWriter(&changed)
	_, err = deflated.Write([]byte(strings.Join(rows, "")))
	require.NoError(t, err)
	require.NoError(t, deflated.Close())
	return changed.Bytes()
}

func TestSinceCountsAKeylessUpdateOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (at int, n int); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (NULL, 1)`).Start().Sync()
	awaitWindow(r)
	start, dir := now(r).String(), newDir(t)
	r.SQL(`UPDATE t SET n = 2`).Sync().Run("replay", "--from", start, "--dir", dir)
	result := r.Try("load", dir, "--prefix", r.Name+"-since", "--since", "at=1")
	require.Zero(t, result.Status, result.Err)
	assert.Contains(t, result.Err, "NULL cursor are left out table=public.t rows=1")
}
