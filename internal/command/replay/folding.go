package replay

import (
	"context"
	"fmt"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// folding turns topics into their tables' rows, a partition at a time.
type folding struct {
	history  *pointintime.History
	out      *output
	boundary *pointintime.Boundary
	// origin is that of the next row. As in a snapshot, all rows share one commit.
	origin record.Origin
	// read and total count offsets.
	read, total int64
}

func (f *folding) run(ctx context.Context, tables []*state.Table, at record.LSN) (err error) {
	if f.boundary, err = f.history.Boundary(ctx, at+1); err != nil {
		return err
	}
	f.origin = record.Origin{Position: record.Position{Commit: at}, LSN: at, CommitTime: f.boundary.Committed.UnixMicro()}
	for _, t := range tables {
		v := t.History.After(at)
		if err := f.boundary.RequireRetained(v.Topic); err != nil {
			return f.errLost(v, err)
		}
		for i, p := range f.history.Partitions(v.Topic) {
			f.total += f.boundary.Offsets(v.Topic)[i] - p.Span.First
		}
	}
	for _, t := range tables {
		if err := f.table(ctx, t.History.After(at)); err != nil {
			return err
		}
	}
	return nil
}

func (f *folding) errLost(v *catalog.Version, cause error) error {
	return fault.Advise(fmt.Errorf("table %s cannot be had as it was at %s: %w", v.Table, f.origin.Position.Commit, cause),
		"choose a later point, if need be after pgcdc snapshot "+v.Table.Argument())
}

func (f *folding) table(ctx context.Context, v *catalog.Version) error {
	partitions, ends := f.history.Partitions(v.Topic), f.boundary.Offsets(v.Topic)
	for i, p := range partitions {
		p.Span.End = ends[i]
		if err := f.partition(ctx, v, p); err != nil {
			return err
		}
	}
	// Kafka goes on cleaning while a long export reads.
	spans, err := f.out.env.Kafka.Offsets(ctx, v.Topic)
	if err != nil {
		return err
	}
	for i, p := range partitions {
		if i >= len(spans) || spans[i].First != p.Span.First {
			return f.errLost(v, fmt.Errorf("topic %s lost records while it was read", v.Topic))
		}
	}
	if err := f.boundary.RequireRetained(v.Topic); err != nil {
		return f.errLost(v, err)
	}
	return nil
}

func (f *folding) partition(ctx context.Context, v *catalog.Version, p pointintime.Partition) error {
	rows := newRows(v)
	defer func() { rows.Close() }()
	complete := p.Span.First == 0
	err := p.Read(ctx, p.Span.First, p.Span.End, func(r kafka.Record, m emit.Message) (more bool, _ error) {
		f.out.env.Progress(float64(f.read+r.Offset-p.Span.First) / float64(f.total))
		if m.Op == record.Truncate {
			rows.Close()
			rows, complete = newRows(v), true
			return true, nil
		}
		return true, rows.apply(r.Key, &m)
	})
	f.read += p.Span.End - p.Span.First
	if err != nil {
		return err
	}
	if !complete {
		return f.errLost(v, fmt.Errorf("partition %d of topic %s has lost its records before offset %d", p.Index, p.Topic, p.Span.First))
	}
	return rows.each(func(row record.Row) error {
		change := record.Change{Origin: f.origin, Op: record.Read, After: row}
		f.origin.Position.Ordinal++
		if err := f.out.write(ctx, v, []record.Change{change}); err != nil {
			return err
		}
		return f.out.checkpoint(ctx)
	})
}
