package slot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/record"
)

// The walsender spends more on sending each message by itself than on decoding it, while the SQL
// functions send in large buffers. So a stream that starts far behind has the walsender hold the
// slot and skip to the end of the backlog. A second connection reads the backlog meanwhile, a
// range of the WAL at a time, from a temporary copy of the slot.
//
// No range goes past what the walsender has read, so whatever holds that back holds the ranges
// back too: the copy by itself would not wait for the replicas in synchronized_standby_slots.
const (
	// BacklogBytes of WAL make a large backlog. They are worth a range, whose call first reads again from the slot's restart LSN.
	BacklogBytes = 16 << 20
	// mostRangeBytes bounds a range's WAL, and is about the most that it should put out. The server
	// keeps all of that in a temporary file before it sends the first message.
	mostRangeBytes = 96 << 20
	// pageBytes is a multiple of every size of WAL page.
	pageBytes = 64 << 10
)

var rangeSettings = map[string]string{
	// An ordinary role cannot limit the file, so only time bounds what a huge transaction or compressed
	// values put out. A range that takes longer is also no faster than the walsender.
	"statement_timeout": "4s",
	// A process that is gone or frozen must not keep the copy, or a range's file.
	"client_connection_check_interval": "1s",
	"idle_session_timeout":             "1min",
	"tcp_user_timeout":                 "1min",
}

// ErrRange ends a stream that could not read a range. The next stream does without them.
var ErrRange = errors.New("the backlog will be streamed, since a range of it could not be read")

// Ranges lets streams read the backlog that they start with about twice as fast, with one more
// connection and one more slot. The zero value is ready. Give all streams of a slot the same one.
type Ranges struct {
	// failed is the end of the last range that could not be read.
	failed atomic.Uint64
}

// backlog is the WAL before end, and the connection that has a copy of the slot to read it.
type backlog struct {
	link
	options Options
	// forPgoutput is the text of an array.
	forPgoutput string
	copy        string
	end         record.LSN
}

// openBacklog returns nil if the stream can do without ranges, or has to.
func (c *Conn) openBacklog(ctx context.Context, o Options) *backlog {
	// A range ends with the first record that reaches its end. Only the start of a page
	// never lies between two records, where both connections would send the second.
	end := c.Server.End - c.Server.End%pageBytes
	if o.Ranges == nil || o.From+BacklogBytes > end || o.From < record.LSN(o.Ranges.failed.Load()) {
		return nil
	}
	b, err := copySlot(ctx, c.ordinary, o, end)
	if err != nil {
		slog.Info("the backlog will be streamed, since the slot could not be copied", "error", err)
	}
	return b
}

// copySlot returns nil if the slot is past most of the backlog. It never takes the server's last free slot.
func copySlot(ctx context.Context, config *pgconn.Config, o Options, end record.LSN) (*backlog, error) {
	forPgoutput, err := pgtype.NewMap().Encode(pgtype.TextArrayOID, pgtype.TextFormatCode, o.forPgoutput(), nil)
	if err != nil {
		return nil, err
	}
	config = config.Copy()
	maps.Copy(config.RuntimeParams, rangeSettings)
	pg, socket, err := connect(ctx, config)
	if err != nil {
		return nil, err
	}
	result := pg.ExecParams(ctx, `
		SELECT CASE WHEN (SELECT count(*) FROM pg_replication_slots) + 1 < current_setting('max_replication_slots')::int
			THEN (pg_copy_logical_replication_slot(slot_name, left(slot_name, 44) || '_backlog_' || pg_backend_pid(), true)).slot_name END
		FROM pg_replication_slots WHERE slot_name = $1 AND confirmed_flush_lsn <= $2`,
		texts(o.Slot, (end-BacklogBytes).String()), nil, nil, nil).Read()
	if len(result.Rows) > 0 && len(result.Rows[0][0]) == 0 {
		result.Err = errors.New("fewer than two replication slots are free")
	}
	if result.Err != nil || len(result.Rows) == 0 {
		_ = pg.Close(ctx)
		return nil, result.Err
	}
	l, err := takeOver(ctx, pg, socket)
	if err != nil {
		_ = pg.Close(ctx)
		return nil, err
	}
	return &backlog{l, o, string(forPgoutput), string(result.Rows[0][0]), end}, nil
}

// read delivers the backlog, once the walsender holds the slot.
func (b *backlog) read(s *Stream) error {
	defer b.conn.Close()
	defer context.AfterFunc(s.ctx, func() { _ = b.conn.Close() })()
	select {
	case <-s.started:
	case <-s.ctx.Done():
		return s.ctx.Err()
	}
	slog.Info("reading the backlog in ranges", "until", b.end)
	r, err := s.newReader(b.link)
	if err != nil {
		return err
	}
	began := time.Now()
	upTo, err := b.readRanges(r)
	switch {
	case err == nil:
		slog.Info("read the backlog", "took", time.Since(began).Round(10*time.Millisecond))
		s.Release(r.block)
	case s.ctx.Err() == nil:
		b.options.Ranges.failed.Store(uint64(upTo))
		// The cause is only text, so that no caller takes it for one that the walsender would meet too.
		return fmt.Errorf("%w: %s", ErrRange, err.Error())
	}
	return err
}

// readRanges returns the end of the last range that it tried.
func (b *backlog) readRanges(r *reader) (upTo record.LSN, err error) {
	if err := b.start(r); err != nil {
		return b.end, err
	}
	for span := record.LSN(2 * BacklogBytes); r.ranges.reached < b.end; {
		before := r.ranges
		upTo = r.stream.followWalsender(before.reached, min(before.reached+span, b.end))
		if err := b.readRange(r, upTo); err != nil {
			return upTo, err
		}
		// Compressed values put out far more than the WAL that holds them.
		growth := float64(r.ranges.rowBytes-before.rowBytes) / float64(r.ranges.reached-before.reached)
		span = record.LSN(max(mostRangeBytes/max(growth, 1), pageBytes))
	}
	return upTo, nil
}

// start moves the copy to where the walsender would have started.
func (b *backlog) start(r *reader) error {
	return b.exchange(r, statement(`
		SELECT (pg_replication_slot_advance($1, greatest($2, max(confirmed_flush_lsn)))).end_lsn, ''::bytea
		FROM pg_replication_slots WHERE slot_name IN ($1, $3)`, b.copy, b.options.From.String(), b.options.Slot))
}

func (b *backlog) readRange(r *reader, upTo record.LSN) error {
	const portal = "range"
	firstRow := []pgproto3.FrontendMessage{
		&pgproto3.Parse{Query: `SELECT lsn, data FROM pg_logical_slot_get_binary_changes($1, $2, NULL, VARIADIC $3)`},
		&pgproto3.Bind{DestinationPortal: portal, Parameters: texts(b.copy, upTo.String(), b.forPgoutput), ResultFormatCodes: inBinary},
		&pgproto3.Execute{Portal: portal, MaxRows: 1},
	}
	otherRows := []pgproto3.FrontendMessage{&pgproto3.Execute{Portal: portal}}
	// The first row takes all the decoding. The others come at the caller's pace, which is no reason to time out.
	return b.exchange(r, slices.Concat(firstRow, statement(`SET statement_timeout = 0`), otherRows, statement(`RESET statement_timeout`),
		statement(`SELECT confirmed_flush_lsn, ''::bytea FROM pg_replication_slots WHERE slot_name = $1`, b.copy)))
}

// exchange sends some messages as one transaction, and delivers the rows that they bring.
func (b *backlog) exchange(r *reader, messages []pgproto3.FrontendMessage) (err error) {
	if err := b.send(append(messages, &pgproto3.Sync{})...); err != nil {
		return err
	}
	for r.ranges.answered = false; !r.ranges.answered && err == nil; {
		err = r.step()
	}
	return err
}

// followWalsender returns an LSN after from that the walsender has read to: wanted, or less if that is slow to come.
func (s *Stream) followWalsender(from, wanted record.LSN) record.LSN {
	const askEvery, patience = 10 * time.Millisecond, time.Second
	for began := time.Now(); s.ctx.Err() == nil; time.Sleep(askEvery) {
		skipped := record.LSN(s.skipped.Load())
		if skipped >= min(wanted, from+BacklogBytes) || skipped > from && time.Since(began) > patience {
			return min(wanted, skipped)
		}
		s.requestReport(true)
	}
	return from
}

var inBinary = []int16{1}

func statement(sql string, args ...string) []pgproto3.FrontendMessage {
	return []pgproto3.FrontendMessage{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{Parameters: texts(args...), ResultFormatCodes: inBinary}, &pgproto3.Execute{}}
}

func texts(args ...string) (values [][]byte) {
	for _, arg := range args {
		values = append(values, []byte(arg))
	}
	return values
}
