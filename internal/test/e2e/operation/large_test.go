package operation_test

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

const createFiles = `CREATE TABLE files (id int PRIMARY KEY, name text, body bytea); ALTER TABLE files ALTER body SET STORAGE EXTERNAL`

// insertNoise inserts a body that does not compress, and returns its digest.
func insertNoise(r *rig.Rig, id, size int) [sha256.Size]byte {
	r.T.Helper()
	body := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(id)}).Read(body)
	const binary = 1
	sql := `INSERT INTO files VALUES ($1, 'noise', $2)`
	params := [][]byte{{0, 0, 0, byte(id)}, body}
	require.NoError(r.T, r.Conn().PgConn().ExecParams(r.T.Context(), sql, params, nil, []int16{binary}, nil).Read().Err)
	return sha256.Sum256(body)
}

func requireBody(t *testing.T, digest [sha256.Size]byte, e audit.Event) {
	t.Helper()
	body, _ := e.After["body"].([]byte)
	require.Equal(t, digest, sha256.Sum256(body))
	require.Empty(t, e.Unavailable)
}

func TestLargeRows(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createFiles).Start().Sync()
	medium, largest := insertNoise(r, 1, 6_000_000), insertNoise(r, 2, 32<<20)
	insertNoise(r, 3, 33<<20) // whose text is twice that
	after := insertNoise(r, 4, 10)

	log := r.Exits(1)
	for _, mention := range []string{"public.files", "key (3)", "66 MiB", "on_oversized: omit"} {
		require.Contains(t, log, mention)
	}

	events := r.Set("on_oversized", "omit").Start().Sync().Events("public.files")
	require.Equal(t, 4, len(events))
	requireBody(t, medium, events[0])
	requireBody(t, largest, events[1])
	require.Equal(t, "c v1 id=3 name=noise body=NULL unavailable:body", events[2].String())
	requireBody(t, after, events[3])
}

// Such a value is dropped as it arrives, so its row takes another way than one that is merely too large.
func TestValueFarPastTheLimit(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Configure(`table: {hidden: {exclude_columns: [body]}}`).SQL(`CREATE TABLE files (id int PRIMARY KEY, body text, name text);
		CREATE TABLE hidden (LIKE files INCLUDING ALL); ALTER TABLE files REPLICA IDENTITY FULL`).Start().Sync()
	huge := fmt.Sprintf(`repeat('x', %d)`, rig.Scale(70<<20, 300<<20))
	r.SQL(`INSERT INTO hidden VALUES (1, ` + huge + `, 'kept')`).Sync()
	require.Equal(t, []string{"c v1 id=1 name=kept"}, r.Lines("public.hidden"))

	r.SQL(`INSERT INTO files VALUES (1, 'small', 'before'), (2, ` + huge + `, 'huge'); UPDATE files SET name = 'renamed' WHERE id = 2`)
	require.Regexp(t, `key \(2\) has a value whose text is \d+ MiB.*\n.*on_oversized: omit`, r.Exits(1))
	require.Equal(t, []string{
		"c v1 id=1 body=small name=before", "c v1 id=2 body=NULL name=huge unavailable:body", "u v1 id=2 body=NULL name=renamed unavailable:before.body,body",
	}, r.Set("on_oversized", "omit").Start().Sync().Lines("public.files"))
}

func TestExistingTopicKeepsItsSizeLimit(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createFiles)
	admin, topic := kafkaAdmin(r), r.Name+".public.files"
	_, err := admin.CreateTopic(t.Context(), 1, 1, map[string]*string{"cleanup.policy": new("compact"), "max.message.bytes": new("65536")}, topic)
	require.NoError(t, err)
	r.Start().Sync()

	// Together these are many times what the topic takes in one batch.
	r.SQL(`INSERT INTO files SELECT i, 'fits', (SELECT string_agg(sha256(int4send(i * 1000 + j)), '') FROM generate_series(1, 1000) j)
		FROM generate_series(1, 20) i`)
	r.Sync().Equal("public.files")

	insertNoise(r, 21, 100_000)
	log := r.Exits(1)
	for _, mention := range []string{"key (21)", topic + " takes 64 KiB", "raise the topic's max.message.bytes"} {
		require.Contains(t, log, mention)
	}

	raised, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("200000")}}, topic)
	require.NoError(t, err)
	require.NoError(t, raised[0].Err)
	require.Len(t, r.Start().Sync().Equal("public.files"), 21)
}
