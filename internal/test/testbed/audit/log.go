package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Block is a record's field transaction.
type Block struct {
	ID              string `json:"id"`
	TotalOrder      int64  `json:"total_order"`
	CollectionOrder int64  `json:"data_collection_order"`
}

// Logged is a record of events, messages or transactions.
type Logged struct {
	*kgo.Record `json:"-"`
	Position    Position `json:"-"`

	// A message has these.
	Op          string
	Source      struct{ TxID, LSN *int64 }
	Transaction *Block
	Message     struct {
		Prefix  string
		Content []byte
	}

	// A boundary has these.
	Status, ID  string
	Total       int64 `json:"event_count"`
	Collections []struct {
		Name  string `json:"data_collection"`
		Count int64  `json:"event_count"`
	} `json:"data_collections"`
}

// Header is the value of a header, or nil.
func (l Logged) Header(name string) []byte {
	if i := slices.IndexFunc(l.Headers, func(h kgo.RecordHeader) bool { return h.Key == name }); i >= 0 {
		return l.Headers[i].Value
	}
	return nil
}

// Log reads a topic of events, whose values it leaves alone, or else one of messages or transactions.
func (r *Reader) Log(ctx context.Context, topic string, ofEvents bool) (log []Logged, err error) {
	records, err := r.Records(ctx, topic)
	for _, record := range records {
		l := Logged{Record: record}
		e := Event{Headers: map[string]string{"pgcdc.position": string(l.Header("pgcdc.position"))}}
		if err = e.readPositionHeader(); err == nil && !ofEvents {
			err = r.readLogged(ctx, &l)
		}
		if err != nil {
			return nil, fmt.Errorf("topic %s offset %d: %w", topic, record.Offset, err)
		}
		l.Position = e.Position
		log = append(log, l)
	}
	return log, err
}

func (r *Reader) readLogged(ctx context.Context, l *Logged) error {
	if bytes.HasPrefix(l.Value, []byte(`{"schema":`)) {
		return json.Unmarshal(l.Value, &struct{ Payload *Logged }{l})
	}
	if bytes.HasPrefix(l.Value, []byte("{")) {
		return json.Unmarshal(l.Value, l)
	}
	d, err := r.unframe(ctx, l.Value, false)
	if err != nil {
		return err
	}
	return convert(d.row, l)
}

// convert fills a struct from a row, or from its JSON.
func convert(from, to any) error {
	if text, isJSON := from.(string); isJSON {
		return json.Unmarshal([]byte(text), to)
	}
	text, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, to)
}

// Member is a record that its transaction's END has to count.
type Member struct {
	Collection string
	Position   Position
	Published  time.Time
	// Block is nil for a record that has no such field.
	Block *Block
}

// Members picks those of a table's events that are in a transaction.
func Members(table string, events []Event) (members []Member) {
	for _, e := range events {
		if e.Transaction != nil {
			members = append(members, Member{table, e.Position, e.Published, e.Transaction})
		}
	}
	return members
}

// CheckTransactions holds the boundaries against all the records that they count, and describes
// each fault. It passes over the counts of some collections.
func CheckTransactions(boundaries []Logged, members []Member, unchecked ...string) (faults []string) {
	byCommit := map[uint64][]Member{}
	for _, m := range members {
		byCommit[m.Position.LSN] = append(byCommit[m.Position.LSN], m)
	}
	var last uint64
	for pair := range slices.Chunk(boundaries, 2) {
		begin, end := pair[0], pair[len(pair)-1]
		if begin.Status != "BEGIN" || end.Status != "END" || begin.ID != end.ID || end.Position.LSN <= last {
			faults = append(faults, fmt.Sprintf("%s %s and %s %s are out of order", begin.Status, begin.ID, end.Status, end.ID))
		}
		last = end.Position.LSN
		faults = append(faults, checkEnd(end, byCommit[last], unchecked)...)
		delete(byCommit, last)
	}
	for _, rest := range byCommit {
		faults = append(faults, fmt.Sprintf("the record of %s at %s has no END", rest[0].Collection, rest[0].Position))
	}
	return faults
}

func checkEnd(end Logged, members []Member, unchecked []string) (faults []string) {
	want, got, total := map[string]int64{}, map[string]int64{}, int64(0)
	for _, c := range end.Collections {
		if total += c.Count; !slices.Contains(unchecked, c.Name) {
			want[c.Name] = c.Count
		}
	}
	orders := map[string]bool{}
	for _, m := range members {
		got[m.Collection]++
		if m.Published.After(end.Timestamp) {
			faults = append(faults, fmt.Sprintf("END %s is older than its record of %s", end.ID, m.Collection))
		}
		if b := m.Block; b != nil {
			order := fmt.Sprint(m.Collection, b.CollectionOrder)
			if b.ID != end.ID || b.TotalOrder != m.Position.Ordinal+1 || b.CollectionOrder < 1 || b.CollectionOrder > want[m.Collection] || orders[order] {
				faults = append(faults, fmt.Sprintf("the record of %s at %s has the transaction %+v", m.Collection, m.Position, *b))
			}
			orders[order] = true
		}
	}
	if !maps.Equal(want, got) || total != end.Total || total == 0 {
		faults = append(faults, fmt.Sprintf("END %s counts %d, %v, and the topics have %v", end.ID, end.Total, want, got))
	}
	return faults
}
