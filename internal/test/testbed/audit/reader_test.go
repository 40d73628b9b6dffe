package audit_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

const (
	idField   = `{"name": "id", "type": "long"}`
	rowFields = idField + `, {"name": "my_x20note", "pg.name": "my note", "type": ["null", "string"], "default": null}`
)

func headers(pairs ...string) (headers []kgo.RecordHeader) {
	for pair := range slices.Chunk(pairs, 2) {
		headers = append(headers, kgo.RecordHeader{Key: pair[0], Value: []byte(pair[1])})
	}
	return headers
}

func insert(t *testing.T, id int) *kgo.Record {
	t.Helper()
	return &kgo.Record{
		Key:   encode(t, recordSchema("Key", idField), fmt.Sprintf(`{"id": %d}`, id)),
		Value: envelope(t, idField, fmt.Sprintf(`"op": "c", "after": {"id": %d}`, id)),
	}
}

func TestReaderDecodesEveryKindOfRecord(t *testing.T) {
	key := encode(t, recordSchema("Key", idField), `{"id": 1}`)
	topic := newTopic(t, 3, nil)
	topic.send(
		&kgo.Record{Key: key, Value: envelope(t, rowFields, `"op": "c", "after": {"id": 1, "my_x20note": "a b"}, "reread": ["my_x20note"]`)},
		&kgo.Record{Key: key, Value: envelope(t, rowFields, `"op": "d", "before": {"id": 1}, "exact": {"before.my_x20note": "NaN"}`)},
		&kgo.Record{Key: key, Headers: headers("pgcdc.position", "16/B374D848:3")},
		&kgo.Record{Key: key, Value: encode(t, recordSchema("Value", rowFields), `{"id": 1}`), Headers: headers(
			"pgcdc.position", "16/B374D848:3", "pgcdc.schema_version", "7",
			"pgcdc.exact", `{"id": "1"}`, "pgcdc.reread", `["id"]`, "pgcdc.unavailable", `["my_x20note"]`)},
	)
	events := topic.read()
	require.Equal(t, []string{
		`c v2 id=1 my note="a b" reread:my note`,
		`d v2 id=1 my note=NULL exact:before.my note=NaN`,
		`tombstone id=1`,
		`row v7 id=1 my note=NULL exact:id=1 reread:id unavailable:my note`,
	}, lines(events))
	for i, e := range events {
		require.Equal(t, "16/B374D848:3", e.Position.String())
		require.EqualValues(t, i, e.Offset)
		require.Equal(t, 3, e.Partitions)
	}
	require.Zero(t, audit.CheckOrder(events))
}

func TestReaderRefusesWhatBreaksTheFormat(t *testing.T) {
	good := insert(t, 1)
	value := func(avroType, value string) *kgo.Record {
		return &kgo.Record{Value: envelope(t, `{"name": "v", "type": `+avroType+`}`, `"op": "c", "after": {"v": `+value+`}`)}
	}
	for want, record := range map[string]*kgo.Record{
		"lacks Confluent's framing":    {Value: []byte(`id=1`)},
		"404":                          {Value: []byte{0, 9, 9, 9, 9, 0}},
		"1 bytes follow":               {Value: append(slices.Clone(good.Value), 0)},
		"pgcdc.position":               {Key: good.Key},
		"pgcdc.schema_version":         {Value: good.Key},
		`op "t" does not go with key`:  {Key: good.Key, Value: envelope(t, idField, `"op": "t"`)},
		`"nope", which is not a field`: {Value: envelope(t, idField, `"op": "c", "after": {"id": 1}, "reread": ["nope"]`)},
		"not a time of day":            value(timeType, "86400000000"),
		"six decimals":                 value(zonedType, `"2024-03-10T12:34:56Z"`),
	} {
		topic := newTopic(t, 1, nil)
		topic.send(record)
		_, err := reader.Read(t.Context(), topic.name)
		require.ErrorContains(t, err, want)
	}
}

func TestReaderTellsAMissingTopicFromAnEmptyOne(t *testing.T) {
	testbed.SkipIfShort(t)
	_, err := reader.Read(t.Context(), "missing")
	require.ErrorIs(t, err, audit.ErrNoTopic)
	require.Empty(t, newTopic(t, 2, nil).read())
}

func TestCursorSeesOnlyCommittedRecordsAndEachOnce(t *testing.T) {
	topic := newTopic(t, 1, nil)
	producer := topic.producer(kgo.TransactionalID(topic.name))
	open := func(id int) {
		require.NoError(t, producer.BeginTransaction())
		producer.send(insert(t, id))
	}
	cursor := reader.Cursor(topic.name)
	news := func() []string {
		events, err := cursor.Read(t.Context())
		require.NoError(t, err)
		return lines(events)
	}

	open(1)
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	open(2)
	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryAbort))
	open(3)
	topic.send(insert(t, 4))
	require.Equal(t, []string{"c v2 id=1"}, news())
	require.Empty(t, news())

	require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	open(5)
	enough := errors.New("enough")
	require.ErrorIs(t, cursor.Each(t.Context(), func(e audit.Event) error {
		if e.After["id"] == int64(4) {
			return enough
		}
		return nil
	}), enough)
	require.Equal(t, []string{"c v2 id=4"}, news())
	require.Equal(t, []string{"c v2 id=1", "c v2 id=3", "c v2 id=4"}, lines(topic.read()))
}

func TestReaderStepsOverCompactedRecords(t *testing.T) {
	topic := newTopic(t, 1, map[string]*string{
		"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0"),
	})
	second := insert(t, 2)
	topic.send(insert(t, 1), second)
	for id := 3; id < 6; id++ {
		time.Sleep(5 * time.Millisecond) // outlast the segment
		topic.send(&kgo.Record{Key: second.Key, Value: insert(t, id).Value})
	}
	require.Eventually(t, func() bool { return len(topic.read()) == 3 }, time.Minute, 50*time.Millisecond)
	require.Equal(t, []string{"c v2 id=1", "c v2 id=4", "c v2 id=5"}, lines(topic.read()))
}
