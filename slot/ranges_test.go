package slot

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

// A busy machine must not make a range fail.
func init() { rangeSettings["statement_timeout"] = "1min" }

// skipWAL counts as up to 16 MiB of WAL.
const skipWAL = `SELECT pg_switch_wal()`

// writeBacklog writes every kind of message, and transactions that stay open across ranges.
func writeBacklog(t *testing.T, s server) {
	long, aborted := session(t, s.config), session(t, s.config)
	long(`BEGIN`)
	aborted(`BEGIN`)
	for i := range 14 {
		s.run(fmt.Sprintf(`INSERT INTO t SELECT %d + g, 'v' FROM generate_series(1, 2000) g`, 10_000*i))
		long(fmt.Sprintf(`INSERT INTO t VALUES (%d, 'long')`, -1-i))
		aborted(fmt.Sprintf(`INSERT INTO t VALUES (%d, 'aborted')`, -100-i))
		s.run(fmt.Sprintf(`UPDATE t SET v = repeat('x', %d) WHERE id = 1; DELETE FROM t WHERE id = %d`, 300_000*i, 2+i))
		s.run(`SELECT pg_logical_emit_message(false, 'loose', 'm'), pg_logical_emit_message(true, 'bound', 'm')`)
		s.run(skipWAL)
		if i%4 == 3 {
			s.run(`CHECKPOINT`) // which lets a slot's restart LSN move
		}
	}
	aborted(`ROLLBACK`)
	long(`COMMIT`)
	s.run(`ALTER TABLE t ADD n int; INSERT INTO t VALUES (0); TRUNCATE t`)
}

// reading is what a stream has sent. Relations are left out, since each range describes them again.
type reading struct {
	messages []string
	begins   []record.LSN
	// inRanges is how many of the messages came in ranges, and positions how many rows had none.
	inRanges, positions int
}

// read reads the slot until a transaction that is written once the stream has started.
func (s server) read(t *testing.T, o Options, last string) (reading, error) {
	conn, err := Connect(t.Context(), s.config)
	require.NoError(t, err)
	o.Slot, o.Publication, o.MaxValueBytes = "copy", awkwardName, 3<<20
	require.NoError(t, conn.CopyTemporary(t.Context(), "s", o.Slot))
	stream, err := conn.Start(t.Context(), o)
	require.NoError(t, err)
	defer s.run(`DO $$ BEGIN WHILE (SELECT count(*) FROM pg_replication_slots WHERE temporary) > 0 LOOP PERFORM pg_sleep(0.01); END LOOP; END $$`)
	defer stream.Close()
	s.run(`SELECT pg_logical_emit_message(true, '` + last + `', '')`)
	var r reading
	for passed := record.LSN(0); ; {
		select {
		case block := <-stream.Blocks():
			ranged := bytes.IndexAny(block.data, "12CDsZ") == 0
			for lsn, message := range block.Messages() {
				switch {
				case message == nil:
					passed = max(passed, lsn)
					if ranged {
						r.positions++
					}
					continue
				case message[0] == 'R':
					continue
				case message[0] == 'M' && bytes.Contains(message, []byte(last)):
					return r, nil
				case message[0] == 'B':
					commit := record.LSN(binary.BigEndian.Uint64(message[1:]))
					require.GreaterOrEqual(t, commit, passed, "a position has claimed that this transaction was sent")
					r.begins = append(r.begins, commit)
				}
				r.messages = append(r.messages, fmt.Sprintf("%s %c %x", lsn, message[0], sha256.Sum256(message)))
				if ranged {
					r.inRanges++
				}
			}
			stream.Release(block)
		case <-stream.Failed():
			return r, stream.Err()
		}
	}
}

func TestRangesGiveTheWalsendersMessages(t *testing.T) {
	s := startServer(t, nil)
	writeBacklog(t, s)
	compare := func(from record.LSN, last string) reading {
		ranged, err := s.read(t, Options{From: from, Ranges: &Ranges{}}, last)
		require.NoError(t, err)
		streamed, err := s.read(t, Options{From: from}, last)
		require.NoError(t, err)
		require.Equal(t, streamed.messages, ranged.messages)
		require.Zero(t, streamed.inRanges)
		require.Greater(t, ranged.inRanges, len(ranged.messages)/2)
		require.Less(t, ranged.inRanges, len(ranged.messages), "the walsender has taken over")
		require.Greater(t, ranged.positions, 2, "there were several ranges")
		return ranged
	}
	all := compare(0, "first end")
	from := all.begins[len(all.begins)/4]
	require.Equal(t, from, compare(from, "second end").begins[0])
}

func TestBacklogIsStreamedAfterARangeHasFailed(t *testing.T) {
	s := startServer(t, map[string]string{"work_mem": "64kB"})
	writeBacklog(t, s)
	s.config.RuntimeParams["temp_file_limit"] = "0"
	options := Options{Ranges: &Ranges{}}
	_, err := s.read(t, options, "first end")
	require.ErrorIs(t, err, ErrRange)
	require.ErrorContains(t, err, "temp_file_limit")

	streamed, err := s.read(t, options, "second end")
	require.NoError(t, err)
	require.Zero(t, streamed.inRanges)
	require.Greater(t, len(streamed.messages), 28_000)
}

func TestRangesLeaveTheLastSlotFree(t *testing.T) {
	s := startServer(t, map[string]string{"max_replication_slots": "3"})
	writeBacklog(t, s)
	streamed, err := s.read(t, Options{Ranges: &Ranges{}}, "end")
	require.NoError(t, err)
	require.Zero(t, streamed.inRanges)
	require.Greater(t, len(streamed.messages), 28_000)
}
