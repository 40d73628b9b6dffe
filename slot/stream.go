package slot

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"pgcdc/record"
)

// Stream is a held slot, sending pgoutput messages. It reads the socket and
// keeps the connection alive on goroutines of its own, so the caller may stall.
type Stream struct {
	link
	pauses        atomic.Int64
	silence       atomic.Int64 // a time.Duration
	maxValueBytes int

	blocks  chan *Block
	spare   chan *Block
	queued  *semaphore.Weighted // bytes
	started chan struct{}
	// skipped is how far the walsender has read, and live is closed once no ranges are to come before its messages.
	skipped atomic.Uint64
	live    chan struct{}

	acknowledged atomic.Uint64
	report       chan bool // whether to ask for an answer

	ctx     context.Context // its cause is the stream's error
	fail    context.CancelCauseFunc
	workers sync.WaitGroup
}

// Options say what a [Stream] carries.
type Options struct {
	Slot        string
	Publication Publication
	// From is the first commit LSN wanted. The server moves it up to the slot's
	// confirmed position, and does not report that.
	From record.LSN
	// Silence is how long the server may send nothing before it counts as lost.
	// Zero means [DefaultSilence].
	Silence time.Duration
	// MaxValueBytes is the longest text of a value that is kept, or 0 for any. A longer one takes
	// no memory: its row has the kind 'x' and the length in its place, which pgoutput never sends.
	// Messages of up to 256 KiB are always kept whole.
	MaxValueBytes int
	// Ranges is nil to have the walsender send all. With it, relations are described more often.
	Ranges *Ranges
}

// forPgoutput lists names and values in turn. The walsender and the ranges share them, so that both give the same messages.
func (o Options) forPgoutput() []string {
	return []string{"proto_version", "1", "messages", "true", "publication_names", identifier(string(o.Publication))}
}

func (o Options) startCommand(from record.LSN) string {
	var options []string
	for pair := range slices.Chunk(o.forPgoutput(), 2) {
		options = append(options, pair[0]+" "+literal(pair[1]))
	}
	return fmt.Sprintf("START_REPLICATION SLOT %s LOGICAL %s (%s)", identifier(o.Slot), from, strings.Join(options, ", "))
}

// DefaultSilence is long enough for a busy server, which the stream asks for an
// answer every second.
const DefaultSilence = 30 * time.Second

// Start acquires a slot and begins to stream it. The connection then belongs to the stream.
func (c *Conn) Start(ctx context.Context, o Options) (*Stream, error) {
	walsender, err := takeOver(ctx, c.pg, c.socket)
	if err != nil {
		return nil, err
	}
	s := newStream(ctx, walsender, o)
	from := o.From
	if backlog := c.openBacklog(ctx, o); backlog == nil {
		s.goLive()
	} else {
		from = backlog.end
		s.workers.Go(func() {
			if err := backlog.read(s); err != nil {
				s.fail(err)
				return
			}
			s.goLive()
		})
	}
	s.workers.Go(func() { s.fail(s.read()) })
	if err := s.send(&pgproto3.Query{String: o.startCommand(from)}); err != nil {
		s.fail(err)
	}
	select {
	case <-s.started:
		s.workers.Go(s.keepAlive)
		return s, nil
	case <-s.ctx.Done():
	case <-ctx.Done():
		s.fail(ctx.Err())
	}
	s.Close()
	return nil, s.Err()
}

func newStream(ctx context.Context, walsender link, o Options) *Stream {
	s := &Stream{
		link: walsender, maxValueBytes: o.MaxValueBytes, queued: semaphore.NewWeighted(mostBlocks * blockBytes),
		blocks: make(chan *Block, mostBlocks), spare: make(chan *Block, mostBlocks),
		started: make(chan struct{}), live: make(chan struct{}), report: make(chan bool, 1),
	}
	s.SetSilence(o.Silence)
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	return s
}

// goLive lets the walsender's messages through. The window is narrowed only now, since a
// narrow one that nobody reads drops packets, and the server is slow to send those again.
func (s *Stream) goLive() {
	narrowWindow(s.socket.Conn)
	close(s.live)
}

// Blocks delivers the stream. Pass each block to [Stream.Release] when done.
func (s *Stream) Blocks() <-chan *Block { return s.blocks }

// Failed is closed when the stream has ended, for the reason that Err gives.
func (s *Stream) Failed() <-chan struct{} { return s.ctx.Done() }

// Err is why the stream ended.
func (s *Stream) Err() error { return fmt.Errorf("replication stream: %w", context.Cause(s.ctx)) }

// Acknowledge lets the server discard every transaction that commits before lsn.
func (s *Stream) Acknowledge(lsn record.LSN) {
	if s.acknowledged.Swap(uint64(lsn)) != uint64(lsn) {
		s.requestReport(false)
	}
}

func (s *Stream) requestReport(wantAnswer bool) {
	select {
	case s.report <- wantAnswer:
	default:
	}
}

// SetSilence changes [Options.Silence].
func (s *Stream) SetSilence(silence time.Duration) {
	s.silence.Store(int64(cmp.Or(silence, DefaultSilence)))
}

// Close reports the last acknowledgement and releases the slot.
func (s *Stream) Close() {
	const grace = time.Second
	_ = s.conn.SetWriteDeadline(time.Now().Add(grace))
	if s.ctx.Err() == nil && s.sendStatus(false) == nil {
		// Closing with unread data resets the connection, which may lose the
		// report. The server hangs up once it has read both messages.
		_, _ = s.conn.Write([]byte{'X', 0, 0, 0, 4})
		s.discardUntil(time.After(grace))
	}
	s.fail(net.ErrClosed)
	_ = s.conn.Close()
	s.workers.Wait()
}

func (s *Stream) discardUntil(deadline <-chan time.Time) {
	for {
		select {
		case b := <-s.blocks:
			s.Release(b)
		case <-s.ctx.Done():
			return
		case <-deadline:
			return
		}
	}
}

// keepAlive reports each second, and asks for an answer: that shows that the
// server is alive, and how far it has read when it has nothing to send.
func (s *Stream) keepAlive() {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for answer := true; ; {
		if err := s.sendStatus(answer); err != nil {
			s.fail(err)
		}
		select {
		case <-ticker.C:
			answer = true
		case answer = <-s.report:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Stream) sendStatus(wantAnswer bool) error {
	lsn := s.acknowledged.Load()
	message := []byte{'d', 0, 0, 0, 38, 'r'}
	for _, n := range []uint64{lsn, lsn, lsn, uint64(time.Now().UnixMicro() - record.PostgresEpoch)} {
		message = binary.BigEndian.AppendUint64(message, n)
	}
	answer := byte(0)
	if wantAnswer {
		answer = 1
	}
	_, err := s.conn.Write(append(message, answer))
	return err
}
