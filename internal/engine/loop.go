package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/decode"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

const tickEvery = 25 * time.Millisecond

func (s *session) loop(stop context.Context) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		var err error
		select {
		case block := <-s.stream.Blocks():
			err = s.consume(block)
		case outcome := <-s.emitter.Outcome():
			err = s.committed(outcome)
		case apply := <-s.inbox:
			err = apply()
		case <-s.wake:
			err = s.tick()
		case <-ticker.C:
			err = s.tick()
		case <-stop.Done():
			slog.Info("stopping")
			return s.commitNow()
		case <-s.ctx.Done():
			err = s.ctx.Err()
		}
		if err == nil {
			err = s.commitIfDue()
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) tick() error {
	s.noteProgress()
	s.reportTables()
	s.startJobs()
	return s.flush()
}

// consume decodes a block and publishes its rows. If they are spread over many
// tables it takes the waiting blocks too, since a batch of one row is slow.
func (s *session) consume(block *slot.Block) error {
	const manyTables, maxBlocks = 64, 8
	for taken := 1; ; taken++ {
		if err := s.decodeBlock(block); err != nil {
			return err
		}
		if taken == maxBlocks || len(s.decoder.Batches()) < manyTables || len(s.stream.Blocks()) == 0 {
			break
		}
		block = <-s.stream.Blocks()
	}
	if err := s.reach(s.decoder.Origin()); err != nil {
		return err
	}
	return s.makeRoom()
}

func (s *session) decodeBlock(block *slot.Block) error {
	defer s.stream.Release(block)
	for lsn, message := range block.Messages() {
		if message == nil {
			s.idle(lsn)
		} else if err := s.decode(lsn, message); err != nil {
			return err
		}
	}
	s.backlog = block.Backlog
	return nil
}

func (s *session) idle(lsn record.LSN) {
	s.decoder.Idle(lsn)
	if !s.decoder.InTransaction() && uint64(lsn) >= s.walEnd.Load() && s.walEnd.Load() != 0 {
		s.commits.sourceTime = time.Now().UnixMicro()
	}
}

func (s *session) decode(lsn record.LSN, message []byte) error {
	event, err := s.decoder.Decode(lsn, message)
	if err != nil {
		return fault.Permanent(err, "")
	}
	switch event.Kind {
	case decode.Begin:
		s.commits.sourceTime = event.Origin.CommitTime
	case decode.Unbound:
		if err := s.reach(event.Origin); err != nil {
			return err
		}
		if err := s.bind(event.Relations[0], event.Origin); err != nil {
			return err
		}
		return s.decode(lsn, message)
	case decode.Truncate:
		if err := s.reach(event.Origin); err != nil {
			return err
		}
		return s.truncate(event.Relations, event.Origin)
	case decode.Message:
		s.commits.wanted = s.commits.wanted || event.Prefix == postgres.WatermarkPrefix && event.Content == postgres.Nudge
		return s.watermark(s.watermarks.Claim(event.Prefix, event.Content), event.Origin)
	case decode.Commit:
		// A checkpoint inside this transaction would not show that all of it is published.
		s.commits.wanted = s.commits.wanted || s.state.Checkpoint.Next.Commit == event.Origin.Position.Commit
	case decode.Nothing, decode.Idle:
	}
	return nil
}

// reach deals with the rows before an event, so that the event can take its place.
func (s *session) reach(at record.Origin) error {
	s.position = at.Position
	return s.flush()
}

func (s *session) watermark(payload any, at record.Origin) error {
	if payload == nil {
		return nil
	}
	if err := s.reach(at); err != nil {
		return err
	}
	defer s.startJobs()
	if step, ok := payload.(*backfill.Step); ok {
		return s.applyStep(step, at)
	}
	findings, _ := payload.([]watch.Finding)
	return s.applyFindings(findings, at)
}
