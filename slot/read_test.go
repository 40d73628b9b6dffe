package slot

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

// awkwardName has all that a literal, an identifier or an array must escape.
const awkwardName = `A,"b'\{c} $1`

// server has TLS, the slot s, and a table t in the publications p and awkwardName.
type server struct {
	config *pgconn.Config
	run    func(sql string)
}

func startServer(t testing.TB, settings map[string]string) server {
	if testing.Short() {
		t.Skip("it needs Postgres")
	}
	certificates, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	postgres, err := testbed.StartPostgres(testbed.PostgresOptions{TLS: certificates, Settings: settings})
	require.NoError(t, err)
	t.Cleanup(postgres.Stop)
	config, err := pgconn.ParseConfig(fmt.Sprintf("postgres://postgres@%s/postgres?sslmode=verify-full&sslrootcert=%s", postgres.Addr(), certificates.CA))
	require.NoError(t, err)
	s := server{config, session(t, config)}
	s.run(`CREATE TABLE t (id int PRIMARY KEY, v text); CREATE PUBLICATION p FOR TABLE t`)
	s.run(`CREATE PUBLICATION ` + identifier(awkwardName) + ` FOR TABLE t`)
	s.run(`SELECT pg_create_logical_replication_slot('s', 'pgoutput')`)
	return s
}

func session(t testing.TB, config *pgconn.Config) (run func(sql string)) {
	pg, err := pgconn.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = pg.Close(context.Background()) })
	return func(sql string) { require.NoError(t, pg.Exec(t.Context(), sql).Close()) }
}

func startBacklog(t testing.TB, rows int) *pgconn.Config {
	s := startServer(t, nil)
	s.run(fmt.Sprintf(`INSERT INTO t SELECT g, 'v' FROM generate_series(1, %d) g`, rows))
	time.Sleep(backlogAge) // which makes it a backlog
	return s.config
}

// readInserts returns how often the reader paused, and whether it saw a backlog.
func readInserts(t testing.TB, config *pgconn.Config, rows int) (pauses int64, backlog bool) {
	conn, err := Connect(t.Context(), config)
	require.NoError(t, err)
	stream, err := conn.Start(t.Context(), Options{Slot: "s", Publication: "p", Silence: time.Minute})
	require.NoError(t, err)
	defer stream.Close()
	for inserts := 0; inserts < rows && stream.pauses.Load() < mostPauses(rows); {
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
	}
	return stream.pauses.Load(), backlog
}

func mostPauses(rows int) int64 { return int64(rows / 50) }

// A reader that mistakes a TLS record for all that there is pauses after each message.
func TestBacklogOverTLSIsReadWithFewPauses(t *testing.T) {
	const rows = 50_000
	pauses, backlog := readInserts(t, startBacklog(t, rows), rows)
	require.Less(t, pauses, mostPauses(rows))
	require.True(t, backlog, "the reader did not see a backlog, so it had no reason to pause")
}

func BenchmarkBacklog(b *testing.B) {
	const rows = 500_000
	b.Run("slot", func(b *testing.B) {
		config := startBacklog(b, rows)
		for b.Loop() {
			pauses, _ := readInserts(b, config, rows)
			require.Less(b, pauses, mostPauses(rows))
		}
	})
	b.Run("pglogrepl", func(b *testing.B) {
		config := startBacklog(b, rows)
		for b.Loop() {
			readInsertsWithPglogrepl(b, config, rows)
		}
	})
}

func readInsertsWithPglogrepl(b *testing.B, config *pgconn.Config, rows int) {
	ctx := context.Background() // one that can end would cost pgconn a microsecond for each message
	conn, err := Connect(ctx, config)
	require.NoError(b, err)
	defer conn.Close(ctx)
	options := pglogrepl.StartReplicationOptions{PluginArgs: []string{"proto_version '1'", "publication_names 'p'"}}
	require.NoError(b, pglogrepl.StartReplication(ctx, conn.pg, "s", 0, options))
	for inserts := 0; inserts < rows; {
		message, err := conn.pg.ReceiveMessage(ctx)
		if err != nil {
			b.Fatal(err)
		}
		if frame, ok := message.(*pgproto3.CopyData); ok && frame.Data[0] == pglogrepl.XLogDataByteID {
			if wal, err := pglogrepl.ParseXLogData(frame.Data[1:]); err == nil && wal.WALData[0] == 'I' {
				inserts++
			}
		}
	}
	_, err = pglogrepl.SendStandbyCopyDone(ctx, conn.pg)
	require.NoError(b, err)
}
