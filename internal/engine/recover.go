package engine

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

// errSlotFreed ends a standby's wait, after which all that it knew is out of date.
var errSlotFreed = errors.New("the slot is free")

// recover is the one path by which a session starts.
func (s *session) recover(ctx context.Context) error {
	conn, err := postgres.Replicate(ctx, s.cfg)
	if err != nil {
		return s.explainRefusal(ctx, err)
	}
	defer func() {
		if s.stream == nil {
			conn.Close(ctx)
		}
	}()
	if err := s.connect(ctx); err != nil {
		return err
	}
	if err := s.inspect(ctx, conn); err != nil {
		return err
	}
	from := s.state.Checkpoint.Resume().Commit
	if !s.state.Exists() || s.state.Source.Starting || s.recovering != nil {
		if err := s.createSlot(ctx, conn); err != nil {
			return err
		}
		from = 0
	}
	options := slot.Options{Slot: s.cfg.Slot(), Publication: slot.Publication(s.db.Publication), From: from, Silence: time.Duration(s.silence.Load())}
	if s.stream, err = conn.Start(ctx, options); err != nil {
		return explainStream(err)
	}
	s.holding.Store(true)
	s.endAtStart = conn.Server.End
	return s.resume(ctx, conn.Server)
}

// explainRefusal prefers the preflight's account of a refused connection, which has the fix.
func (s *session) explainRefusal(ctx context.Context, err error) error {
	if (permanent(err) || is[*pgconn.PgError](err)) && !s.checked {
		if explained := s.options.Preflight(ctx); permanent(explained) {
			return explained
		}
	}
	return err
}

func (s *session) connect(ctx context.Context) error {
	if !s.checked {
		if err := s.options.Preflight(ctx); err != nil {
			return err
		}
		s.checked = true
	}
	kafkaConfig, err := s.cfg.KafkaConfig()
	if err != nil {
		return fault.Permanent(err, "")
	}
	s.kafka = kafka.Dial(kafkaConfig)
	if s.db, err = postgres.Open(ctx, s.cfg); err != nil {
		return err
	}
	s.watcher = watch.New(s.cfg, s.db, s.watermarks)
	var standby bool
	if err = s.db.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); standby {
		return errors.New("the Postgres server is a standby, and pgcdc reads only a primary")
	}
	return err
}

// inspect reads the state and holds it against the server, disturbing neither.
func (s *session) inspect(ctx context.Context, conn *slot.Conn) error {
	err := s.compare(ctx, conn)
	if errors.Is(err, state.ErrGap) && s.recovering == nil {
		// The slot and the state are read one after the other, and another
		// process's first start may have come between.
		sleep(ctx, time.Second)
		err = s.compare(ctx, conn)
	}
	if errors.Is(err, state.ErrGap) && s.recovering != nil {
		return nil
	}
	return err
}

func (s *session) compare(ctx context.Context, conn *slot.Conn) error {
	info, err := slot.Describe(ctx, s.db, s.cfg.Slot())
	if err != nil {
		return err
	}
	if info.Exists && info.Database != conn.Server.Database {
		return fatalf("slot %s belongs to database %q, not %q\n  fix: correct the setting postgres, or give this pipeline another name",
			s.cfg.Slot(), info.Database, conn.Server.Database)
	}
	if info.Active {
		return s.standBy(ctx)
	}
	if err := s.readState(ctx, s.states.Peek); err != nil {
		return err
	}
	if err := refuseToStandIn(info); err != nil {
		return err
	}
	return s.state.FindGap(ctx, s.db, conn, slot.Publication(s.db.Publication), s.cfg.Slot(), info)
}

// standBy waits for the slot's holder, and serves the registry meanwhile.
func (s *session) standBy(ctx context.Context) error {
	slog.Info("another connection holds the slot; standing by", "slot", s.cfg.Slot())
	for round := 0; ; round++ {
		if round%4 == 0 {
			if err := s.readState(ctx, s.states.Peek); err != nil {
				return err
			}
		}
		sleep(ctx, 250*time.Millisecond)
		info, err := s.describeSlot(ctx)
		if err != nil {
			return err
		}
		if !info.Active {
			return errSlotFreed
		}
	}
}

func (s *session) readState(ctx context.Context, read func(context.Context, *kafka.Client) (*state.State, error)) (err error) {
	if s.state, err = read(ctx, s.kafka); err == nil {
		s.schemas.builtin.Load(s.state.Schemas)
	}
	return err
}

// fence ends any earlier producer, and reads the state as that has left it.
func (s *session) fence(ctx context.Context) error {
	err := s.ensureTopics(ctx, topics.StateSpec(s.cfg, s.cfg.Name), topics.ControlSpec(s.cfg), topics.SchemasSpec(s.cfg))
	if err != nil {
		return err
	}
	producer, err := s.kafka.NewProducer(ctx, topics.TransactionalID(s.cfg.Name))
	if err != nil {
		return err
	}
	s.emitter = emit.NewEmitter(producer)
	if err := s.readState(ctx, s.states.ReadAsOwner); err != nil {
		return err
	}
	producer.Succeed(s.state.Checkpoint.Transaction)
	return nil
}

// resume reads the slot before the state. Should this process lose the slot in
// between, the other order would take its successor's progress for a gap.
func (s *session) resume(ctx context.Context, server slot.Server) error {
	info, err := slot.Describe(ctx, s.db, s.cfg.Slot())
	if err != nil {
		return err
	}
	if err := s.fence(ctx); err != nil {
		return err
	}
	st := s.state
	if !st.Exists() || st.Source.System != server.System {
		return fmt.Errorf("the state of pipeline %s changed during recovery", s.cfg.Name)
	}
	if st.Source.Starting {
		s.beginAt(info.Confirmed)
	}
	if err := st.SlotAhead(s.cfg.Slot(), info); err != nil {
		return err
	}
	st.Source.Timeline = server.Timeline
	s.resumed, s.position = st.Checkpoint.Next, record.Position{}
	s.commits = newCommits()
	return s.schemas.adopt(ctx, st)
}
