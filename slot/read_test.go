package slot

import (
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

// A reader that mistakes a TLS record for all that there is pauses after each message.
func TestBacklogOverTLSIsReadWithFewPauses(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs Postgres")
	}
	const rows, mostPauses = 50_000, 1000
	certificates, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	server, err := testbed.StartPostgres(testbed.PostgresOptions{TLS: certificates})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	config, err := pgconn.ParseConfig(fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=verify-full&sslrootcert=%s", server.Addr(), certificates.CA))
	require.NoError(t, err)
	conn, err := Connect(t.Context(), config)
	require.NoError(t, err)
	run := func(sql string) { require.NoError(t, conn.pg.Exec(t.Context(), sql).Close()) }

	run(`CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION p FOR TABLE t`)
	require.NoError(t, conn.Create(t.Context(), "s"))
	run(fmt.Sprintf(`INSERT INTO t SELECT g, 'v' FROM generate_series(1, %d) g`, rows))
	time.Sleep(backlogAge) // which makes it a backlog
	stream, err := conn.Start(t.Context(), Options{Slot: "s", Publication: "p", Silence: time.Minute})
	require.NoError(t, err)
	defer stream.Close()

	inserts, backlog := 0, false
	for inserts < rows {
		select {
		case block := <-stream.Blocks():
			for _, message := range block.Messages() {
				if message != nil && message[0] == 'I' {
					inserts++
				}
			}
			backlog = backlog || block.Backlog
			stream.Release(block)
		case <-stream.Failed():
			t.Fatal(stream.Err())
		}
		require.Less(t, stream.pauses.Load(), int64(mostPauses), "after %d rows", inserts)
	}
	require.True(t, backlog, "the reader did not see a backlog, so it had no reason to pause")
	t.Log(stream.pauses.Load(), "pauses")
}
