package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/decode"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/table"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

const tickEvery = 25 * time.Millisecond

// loop is the one goroutine that puts all events in order, and hands each to its owner.
type loop struct {
	name    string
	stream  *slot.Stream
	decoder *decode.Decoder
	// backlog says that more of the stream is about to come.
	backlog bool
	events  chan event

	binder    *binder
	tables    *table.Set
	writer    *commit.Writer
	topics    *topics.Directory
	backfills *backfill.Scheduler
	catalog   *catalogPoller
	monitor   *monitor
	metrics   *meters
}

// run returns nil only after stop has ended and the last commit has been made.
func (l *loop) run(ctx, stop context.Context) error {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		var err error
		select {
		case block := <-l.stream.Blocks():
			err = l.consume(block)
		case outcome := <-l.writer.Outcome():
			err = l.writer.Finish(outcome)
		case e := <-l.events:
			err = l.handle(e)
		case failure := <-l.backfills.Failures():
			l.tables.BackfillFailed(failure)
		case <-l.backfills.RowsReady():
			err = l.tick()
		case <-ticker.C:
			err = l.tick()
		case <-stop.Done():
			slog.Info("stopping")
			return l.writer.CommitNow()
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return err
		}
		moreComing := l.backlog || l.decoder.InTransaction() || len(l.stream.Blocks()) > 0
		if err := l.writer.CommitIfDue(time.Now(), moreComing); err != nil {
			return err
		}
	}
}

func (l *loop) tick() error {
	now := time.Now()
	l.noteProgress()
	l.writer.State().Source.FirstTables = l.catalog.watcher.FirstTables()
	l.metrics.refreshTables(l.tables, now)
	l.tables.StartBackfills(now)
	return l.tables.Flush()
}

// consume decodes a block and publishes its rows. If they are spread over many
// tables it takes the waiting blocks too, since a batch of one row is slow.
func (l *loop) consume(block *slot.Block) error {
	const manyTables, maxBlocks = 64, 8
	for taken := 1; ; taken++ {
		if err := l.decode(block); err != nil {
			return err
		}
		if taken == maxBlocks || len(l.decoder.Batches()) < manyTables || len(l.stream.Blocks()) == 0 {
			break
		}
		block = <-l.stream.Blocks()
	}
	if err := l.reach(l.decoder.Origin()); err != nil {
		return err
	}
	return l.writer.MakeRoom()
}

func (l *loop) decode(block *slot.Block) error {
	defer l.stream.Release(block)
	for event, err := range l.decoder.Events(block.Messages()) {
		if err != nil {
			return fault.Permanent(err, "")
		}
		if err := l.apply(event); err != nil {
			return err
		}
	}
	l.backlog = block.Backlog
	return nil
}

func (l *loop) apply(event *decode.Event) error {
	at := event.Origin
	switch event.Kind {
	case decode.Begin:
		err := l.writer.Show(state.Commit{LSN: at.Position.Commit, XID: at.XID, Time: at.CommitTime})
		if !l.writer.Proving() {
			l.writer.ReachTime(time.UnixMicro(at.CommitTime))
		}
		return err
	case decode.Commit:
		// If the last checkpoint lies inside this Postgres transaction, another must
		// follow to show that the whole of it is published.
		if l.writer.State().Checkpoint.Next.Commit == at.Position.Commit {
			l.writer.RequestCommit()
		}
		return l.writer.Pass(l.decoder.Origin().Position.Commit)
	case decode.Idle:
		if !l.decoder.InTransaction() && l.monitor.atEnd(at.LSN) {
			l.writer.ReachTime(time.Now())
		}
		return l.writer.Pass(at.Position.Commit)
	case decode.Unbound:
		if err := l.reach(at); err != nil {
			return err
		}
		return l.binder.bind(event.Relations[0], at)
	case decode.Truncate:
		if err := l.reach(at); err != nil {
			return err
		}
		return l.binder.truncate(event.Relations, at)
	case decode.Message:
		return l.applyMessage(event.Prefix, event.Content, at)
	case decode.Nothing:
	}
	return nil
}

// applyMessage applies what a watermark stands for, and ignores any other message.
func (l *loop) applyMessage(prefix, content string, at record.Origin) error {
	if prefix == postgres.WatermarkPrefix && content == postgres.Nudge {
		l.writer.RequestCommit()
	}
	step, isStep := l.backfills.Claim(prefix, content)
	findings, isFindings := l.catalog.watcher.Claim(prefix, content)
	if !isStep && !isFindings {
		return nil
	}
	err := l.reach(at)
	if err == nil && isStep {
		err = l.tables.ApplyStep(step, at)
	}
	if err == nil && isFindings {
		err = l.tables.ApplyFindings(findings, at)
	}
	if err == nil {
		l.tables.StartBackfills(time.Now())
	}
	return err
}

// reach moves the writer to a position, and flushes the rows decoded before it.
func (l *loop) reach(at record.Origin) error {
	point := commit.Point{Position: at.Position}
	if l.decoder.InTransaction() {
		point.OpenXID = at.XID
	}
	l.writer.Reach(point)
	return l.tables.Flush()
}

func (l *loop) committed(checkpoint state.Checkpoint, took time.Duration) {
	l.metrics.commits.Inc()
	l.metrics.commitSeconds.Add(took.Seconds())
	l.metrics.sourceTime.Store(checkpoint.Time.UnixMicro())
	l.noteProgress()
}

// noteProgress keeps the pipeline ready. A commit that hangs counts as standing still.
func (l *loop) noteProgress() {
	if !l.catalog.polled.Load() {
		return
	}
	if began, sending := l.writer.SendingSince(); sending {
		l.metrics.progressed.Store(began.UnixNano())
		return
	}
	l.metrics.progressed.Store(time.Now().UnixNano())
	if reached := l.writer.SourceTime(); l.writer.Empty() && l.tables.Drained() && !reached.IsZero() {
		l.metrics.sourceTime.Store(reached.UnixMicro())
	}
}
