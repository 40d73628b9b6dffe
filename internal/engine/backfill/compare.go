package backfill

import (
	"context"

	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/keyindex"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// comparison picks a job's rows that differ from the topic's. A nil one picks them all.
type comparison struct {
	index *keyindex.Session
	// mapping is its own, since the loop's is for one goroutine.
	mapping *mapping.Mapping
	audit   bool
	rows    keyindex.Rows
}

func (s *source) useIndex() (*keyindex.Session, error) {
	return s.indexes.Use(keyindex.Topic{Kafka: s.kafka, Route: s.Route, Versions: s.OnTopic})
}

// currentIndex returns the topic's index once it has all that was published before the job began.
func (s *source) currentIndex(ctx context.Context, c *state.Copy) (*keyindex.Session, error) {
	if _, err := receive(ctx, s.published); err != nil {
		return nil, err
	}
	index, err := s.useIndex()
	if err != nil {
		return nil, err
	}
	if c.Compares() {
		err = index.ResumeComparison(c.Receipt)
	}
	if err == nil {
		err = index.CatchUp(ctx)
	}
	if err != nil {
		index.Close()
		return nil, err
	}
	return index, nil
}

// compare joins a backfill's comparison, if it has one. c may be nil.
func (s *source) compare(ctx context.Context, c *state.Copy) (*comparison, error) {
	if c == nil || !c.Compares() {
		return nil, nil
	}
	m, err := mapping.Compile(s.version())
	if err != nil {
		return nil, err
	}
	index, err := s.currentIndex(ctx, c)
	if err != nil {
		return nil, err
	}
	return &comparison{index: index, mapping: m, audit: c.Audit}, nil
}

func (c *comparison) close() {
	if c != nil {
		c.index.Close()
	}
}

// catchUp prepares the index between two chunks. It adds what the stream had published when a chunk was last given back.
func (c *comparison) catchUp(ctx context.Context, ch *chunk) error {
	if c == nil {
		return nil
	}
	if err := c.index.MergeIfSlow(ctx); err != nil || ch.published == nil {
		return err
	}
	if _, err := receive(ctx, ch.published); err != nil {
		return err
	}
	return c.index.CatchUp(ctx)
}

// differing keeps the rows that are not on the topic as they would be published. It may change rows.
func (c *comparison) differing(ctx context.Context, rows []record.Row) ([]record.Row, state.Receipt, error) {
	if c == nil {
		return rows, state.Receipt{}, nil
	}
	diverted := map[int]bool{}
	for i, row := range rows {
		published, violates := c.mapping.Preview(row)
		c.index.Add(&c.rows, published)
		// Such a row has had its dead letter, and would have another with every audit.
		if violates && c.audit && c.mapping.OnViolation == config.DeadLetter {
			diverted[i] = true
		}
	}
	places, receipt, err := c.index.Compare(ctx, &c.rows)
	kept := rows[:0]
	for _, i := range places {
		if !diverted[i] {
			kept = append(kept, rows[i])
		}
	}
	return kept, receipt, err
}
