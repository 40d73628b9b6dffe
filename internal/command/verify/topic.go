package verify

import (
	"context"
	"slices"
	"time"

	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// topic is a table's present topic.
type topic struct {
	*verifier
	source  *source
	format  *codec.Format
	encoder codec.Encoder
	decoder *topics.Decoder
	// scanned is where the scan ended.
	scanned []int64

	// positions says where the latest version's fields are in rows of each schema, or -1.
	positions map[*record.Schema][]int
	cells     []record.Cell
	key       []byte
}

func (v *verifier) compareTopic(ctx context.Context, s *source, repair bool, r *Result) (err error) {
	r.Against = "topic " + s.version.Topic
	t := &topic{verifier: v, source: s, positions: map[*record.Schema][]int{}}
	if t.format, err = topics.Format(s.version); err != nil {
		return err
	}
	if t.decoder, err = topics.NewDecoder(s.state.History.OnTopic()); err != nil {
		return err
	}
	c := &comparison{source: s, destination: t, result: r}
	switch {
	case len(s.key) == 0 && repair:
		return t.repairKeyless(ctx, r)
	case len(s.key) == 0:
		return t.compareKeyless(ctx, r)
	case repair:
		return t.repairKeys(ctx, c)
	}
	return c.run(ctx)
}

func (t *topic) fields() []string { return fieldNames(t.source.version.Schema.Fields()) }

func fieldNames(fields []record.Field) (names []string) {
	for _, f := range fields {
		names = append(names, f.Name)
	}
	return names
}

func (t *topic) expect(row record.Row) (_ []byte, _ digest, err error) {
	t.key, err = t.encoder.AppendKey(t.key[:0], t.format, row)
	return t.key, digestOf(row.Cells()), err
}

func (t *topic) keyTexts(key []byte) []string {
	row, err := t.format.DecodeKey(key)
	if err != nil {
		return nil
	}
	return row.Texts(t.format.Key())
}

func (*topic) merge(_, newer digest) digest { return newer }

func (t *topic) seesEveryState() bool { return t.source.poll == nil }

func (t *topic) scan(ctx context.Context, see func([]byte, digest) error) (err error) {
	if _, err := t.follow(ctx, t.source); err != nil {
		return err
	}
	t.scanned, err = t.read(ctx, nil, func(r kafka.Record) error { return see(r.Key, t.digestOf(r)) })
	return err
}

// longestPollWait keeps a source that is seldom polled from holding a comparison up.
const longestPollWait = time.Minute

func (t *topic) catchUp(ctx context.Context, batch *suspectBatch) (finished bool, err error) {
	if poll := t.source.poll; poll != nil && !t.stopped {
		if err := sleep(ctx, min(poll.Every, longestPollWait)+time.Second); err != nil {
			return false, err
		}
	}
	now, err := t.follow(ctx, t.source)
	if err != nil {
		return false, err
	}
	if batch.offsets == nil {
		batch.offsets = t.scanned
	}
	batch.offsets, err = t.read(ctx, batch.offsets, func(r kafka.Record) error {
		if s := batch.suspects[string(r.Key)]; s != nil {
			s.update(pair{s.table, t.digestOf(r)})
		}
		return nil
	})
	// Keys that wait to be read again may be among the suspects.
	finished = t.stopped || len(now.Keys) == 0 && !now.Backfilling()
	if err == nil && !finished {
		err = sleep(ctx, time.Second)
	}
	return finished, err
}

// read goes from some offsets, or the start, to the end of each partition, which it returns.
func (t *topic) read(ctx context.Context, from []int64, each func(kafka.Record) error) (ends []int64, err error) {
	spans, err := t.spans(ctx)
	if err != nil {
		return nil, err
	}
	from = append(slices.Clone(from), make([]int64, len(spans))...)
	for partition, span := range spans {
		if err := t.kafka.Read(ctx, t.source.version.Topic, partition, from[partition], span.End, each); err != nil {
			return nil, err
		}
		ends = append(ends, span.End)
	}
	return ends, nil
}

// spans does not wait for the transaction that a dead pipeline has left open.
func (t *topic) spans(ctx context.Context) ([]kafka.Span, error) {
	if t.stopped {
		return t.kafka.StableOffsets(ctx, t.source.version.Topic)
	}
	return t.kafka.Offsets(ctx, t.source.version.Topic)
}

func (t *topic) digestOf(r kafka.Record) digest {
	if r.Value == nil {
		return absent
	}
	m, err := t.decoder.Decode(r)
	switch {
	case err != nil:
		return foreign
	case !m.After.Exists():
		return absent
	}
	return digestOf(t.latest(m.After))
}

// latest gives a row of any version the latest one's fields, by name. The cells
// are valid until the next call.
func (t *topic) latest(row record.Row) []record.Cell {
	fields, schema := t.source.version.Schema.Fields(), row.Schema()
	if t.positions[schema] == nil {
		for _, f := range fields {
			t.positions[schema] = append(t.positions[schema], schema.IndexOf(f.Name))
		}
	}
	t.cells = t.cells[:0]
	for n, i := range t.positions[schema] {
		cell := record.NullCell()
		if i >= 0 {
			cell = row.Cells()[i]
		}
		if cell.HasValue() && !schema.Field(i).ReadsAs(fields[n]) {
			cell = record.Cell{} // equal bits would mean another value
		}
		t.cells = append(t.cells, cell)
	}
	return t.cells
}
