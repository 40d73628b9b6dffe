package topics

import (
	"encoding/json"
	"fmt"
	"time"

	"pgcdc/catalog"
	"pgcdc/record"
)

// NoticeFormat is the version of the JSON of announcements and dead letters.
const NoticeFormat = 1

// Announcement is a record of the schemas topic.
type Announcement struct {
	Format   int             `json:"format"`
	Table    string          `json:"table"`
	Version  int             `json:"version"`
	Position record.Position `json:"position"`
	Time     time.Time       `json:"time"`
	Topic    string          `json:"topic"`
	SchemaID int32           `json:"schema_id"`
	// Encoding is absent for Avro. JSON has no schema id.
	Encoding string            `json:"encoding,omitempty"`
	Key      []string          `json:"key"`
	Columns  []AnnouncedColumn `json:"columns"`
	catalog.Difference
}

// AnnouncedColumn is a published field. One that is derived has no Postgres type.
type AnnouncedColumn struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Postgres string `json:"postgres,omitempty"`
	NotNull  bool   `json:"not_null"`
}

// Announce describes a version and how it differs from the one before.
func Announce(v *catalog.Version, d catalog.Difference) Announcement {
	a := Announcement{
		Format: NoticeFormat, Table: v.Table.Key(), Version: v.Number, Position: v.Position, Time: v.Time,
		Topic: v.Topic, SchemaID: v.ValueID, Encoding: v.Style.Encoding, Key: append([]string{}, v.KeyFields()...), Difference: d,
	}
	for i, f := range v.Schema.Fields() {
		c, _ := v.Shape.Column(f.Name)
		a.Columns = append(a.Columns, AnnouncedColumn{f.Name, v.Published(i).String(), c.Type.Name, c.NotNull || !f.Nullable})
	}
	return a
}

// RecordKey is the announcement's key in Kafka.
func (a Announcement) RecordKey() []byte { return fmt.Appendf(nil, "%s/%d", a.Table, a.Version) }

// DeadLetter is a record of the dead-letter topic. A tombstone with its key
// says that the row has been retried.
type DeadLetter struct {
	Format   int             `json:"format"`
	Table    record.Table    `json:"table"`
	Version  int             `json:"version"`
	Position record.Position `json:"position"`
	Time     time.Time       `json:"time"`
	Op       record.Op       `json:"op"`
	Key      []string        `json:"key"`
	// Row has the published fields as Postgres's text, and null for NULL.
	Row     map[string]*string `json:"row"`
	Reasons []string           `json:"reasons"`
}

// NewDeadLetter describes a change, in its published form, that was turned away.
func NewDeadLetter(v *catalog.Version, key []int, c *record.Change, reasons []string) DeadLetter {
	letter := DeadLetter{
		Format: NoticeFormat, Table: v.Table, Version: v.Number, Position: c.Position, Time: time.UnixMicro(c.CommitTime).UTC(),
		Op: c.Op, Key: c.After.Texts(key), Row: map[string]*string{}, Reasons: reasons,
	}
	for i, cell := range c.After.Cells() {
		f := v.Schema.Field(i)
		if _, inexact := cell.Exact(); cell.HasValue() || inexact {
			letter.Row[f.Name] = new(f.Text(cell))
		} else if cell.Sent() {
			letter.Row[f.Name] = nil
		}
	}
	return letter
}

// RecordKey is the letter's key in Kafka: its table and key, or for a table
// without one its position.
func (l DeadLetter) RecordKey() []byte {
	parts := append([]string{l.Table.Key()}, l.Key...)
	if len(l.Key) == 0 {
		parts = append(parts, l.Position.String())
	}
	key, _ := json.Marshal(parts) // strings always marshal
	return key
}
