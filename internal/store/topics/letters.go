package topics

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/cespare/xxhash/v2"

	"pgcdc/emit/kafka"
	"pgcdc/record"
)

// Diverted knows which rows have dead letters. It is safe for concurrent use.
type Diverted struct {
	Kafka    *kafka.Client
	Pipeline string

	mu   sync.Mutex
	next int64
	// positions has that of each row's last letter, by the hash of its key.
	positions map[uint64]record.Position
}

// CatchUp returns once it has every letter that was committed before the call.
func (d *Diverted) CatchUp(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	topic := DeadLetters(d.Pipeline)
	spans, err := d.Kafka.Offsets(ctx, topic)
	if err != nil {
		return err
	}
	if d.positions == nil {
		d.positions = map[uint64]record.Position{}
	}
	// A tombstone only says that a retry was asked for, so the letter counts until the row has a later record.
	err = d.Kafka.Read(ctx, topic, 0, d.next, spans[0].End, func(r kafka.Record) error {
		var letter struct{ Position record.Position }
		if json.Unmarshal(r.Value, &letter) == nil {
			d.positions[xxhash.Sum64(r.Key)] = letter.Position
		}
		d.next = r.Offset + 1
		return nil
	})
	if err == nil {
		d.next = spans[0].End
	}
	return err
}

// Has reports whether a change is the last of its row that has been diverted.
func (d *Diverted) Has(table record.Table, key []string, position record.Position) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return position == d.positions[xxhash.Sum64(DeadLetter{Table: table, Key: key, Position: position}.RecordKey())]
}

// Since reports whether a change of a row after a position has been diverted.
func (d *Diverted) Since(table record.Table, key []string, position record.Position) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return position.Before(d.positions[xxhash.Sum64(DeadLetter{Table: table, Key: key}.RecordKey())])
}
