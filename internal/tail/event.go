package tail

import (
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

// Time is when the change was committed. A lone tombstone knows only when it was published.
func (e *Event) Time() time.Time { return time.UnixMicro(e.CommitTime).UTC() }

// isKey rests on the wire format, in which only a key's fields are required.
func isKey(f record.Field) bool { return !f.Nullable }
