package replay

import (
	"bytes"
	"context"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/pointintime"
	"pgcdc/record"
)

// readAheadBytes is what a cursor holds of its partition.
const readAheadBytes = 1 << 20

// cursor reads forwards through a live partition, whose positions never go back.
// The start of its span is the next offset to read.
type cursor struct {
	pointintime.Partition
	placed bool
	ahead  []publishedRow
}

type publishedRow struct {
	position record.Position
	key      []byte
	after    record.Row
}

func (c *cursor) find(ctx context.Context, key []byte, at record.Position) (after record.Row, found bool, err error) {
	if !c.placed {
		if c.Span.First, err = c.Search(ctx, at.Commit); err != nil {
			return after, false, err
		}
		c.placed = true
	}
	for len(c.ahead) > 0 || c.Span.First < c.Span.End {
		if len(c.ahead) == 0 {
			if err := c.readAhead(ctx, at); err != nil {
				return after, false, err
			}
			continue
		}
		row := c.ahead[0]
		if at.Before(row.position) {
			break
		}
		c.ahead[0], c.ahead = (publishedRow{}), c.ahead[1:]
		if row.position == at && bytes.Equal(row.key, key) {
			return row.after, true, nil
		}
	}
	return after, false, nil
}

func (c *cursor) readAhead(ctx context.Context, from record.Position) error {
	size, next := 0, c.Span.End
	err := c.Read(ctx, c.Span.First, c.Span.End, func(r kafka.Record, m emit.Message) (more bool, _ error) {
		if m.Position.Before(from) {
			return true, nil
		}
		c.ahead = append(c.ahead, publishedRow{m.Position, bytes.Clone(r.Key), m.After.Clone()})
		size += len(r.Key) + m.Footprint()
		if size >= readAheadBytes {
			next = r.Offset + 1
		}
		return size < readAheadBytes, nil
	})
	c.Span.First = next
	return err
}
