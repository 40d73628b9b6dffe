package tail

import (
	"slices"
	"time"

	"pgcdc/emit"
	"pgcdc/record"
)

// Event is a published change, and where it is in Kafka.
type Event struct {
	emit.Message
	Table     record.Table
	Topic     string
	Partition int
	Offset    int64
}

// Time is when the change was committed. A lone tombstone, or a message outside a transaction, knows only when it was published.
func (e *Event) Time() time.Time { return time.UnixMicro(e.CommitTime).UTC() }

// inLog reports whether it is an outbox's event, a message or a transaction's boundary.
func (e *Event) inLog() bool {
	return slices.Contains([]record.Op{emit.OpEvent, emit.OpMessage, emit.OpBegin, emit.OpEnd}, e.Op)
}

// isKey reports whether a field is part of the key. In published records, only those are required.
func isKey(f record.Field) bool { return !f.Nullable }

// onlyKey reports whether a row has a key and no other value. The wire pads a
// deleted key with nulls that the row never held.
func onlyKey(row record.Row) (keyed bool) {
	for i, cell := range row.Cells() {
		if isKey(row.Schema().Field(i)) {
			keyed = true
		} else if cell.Sent() && !cell.Equal(record.NullCell()) {
			return false
		}
	}
	return keyed
}
