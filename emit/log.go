package emit

import (
	"cmp"
	"fmt"
	"time"

	"pgcdc/emit/avro"
	"pgcdc/emit/codec"
	"pgcdc/emit/json"
	"pgcdc/emit/kafka"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/record/wire"
)

// LogKind says what a log holds. A log is a topic of things that have happened, and equals no table.
type LogKind string

// The kinds of log.
const (
	Events       LogKind = "event"
	Messages     LogKind = "message"
	Transactions LogKind = "transaction"
)

func (k LogKind) types() (key, value *wire.Type) {
	if k == Messages {
		return &codec.MessageKey, &codec.MessageValue
	}
	return &codec.BoundaryKey, &codec.BoundaryValue
}

// Schemas are Avro's, of a log of messages or of transactions.
func (k LogKind) Schemas() (key, value string, err error) {
	keyType, valueType := k.types()
	key, keyErr := avro.SchemaOf(keyType)
	value, err = avro.SchemaOf(valueType)
	return key, value, cmp.Or(keyErr, err)
}

// Log is where and how messages, or the boundaries of transactions, are published. They all go
// to the first partition, and so have one order.
type Log struct {
	Topic  *kafka.Topic
	Source codec.Source
	// OmitOversized publishes a message that is too large without its content, instead of failing.
	OmitOversized bool

	kind       LogKind
	key, value codec.Document
}

// NewLog makes a log in an encoding. Only Avro has the ids of schemas.
func NewLog(kind LogKind, encoding string, keyID, valueID int32) *Log {
	switch key, value := kind.types(); {
	case kind == Events:
		return &Log{kind: kind}
	case encoding == wire.Avro:
		return &Log{kind: kind, key: avro.NewDocument(key, keyID), value: avro.NewDocument(value, valueID)}
	default:
		return &Log{kind: kind, key: json.NewDocument(key, encoding), value: json.NewDocument(value, encoding)}
	}
}

// PublishMessage adds a logical message. One outside a transaction has no XID.
func (e *Emitter) PublishMessage(l *Log, at record.Origin, prefix, content string, tally Tally) error {
	envelope := codec.Envelope{Origin: at, Op: OpMessage, Now: time.Now().UnixMicro()}
	if at.XID == 0 {
		envelope.CommitTime, tally = envelope.Now, nil
	}
	e.count(tally, at, MessageCollection)
	envelope.Order = e.nextOrder()
	e.resetHeaders()
	e.addOrigin(at)
	e.key = l.key.Append(e.key[:0], e.Struct(record.StringCell(prefix)))
	encode := func(content record.Cell) (size int) {
		e.value = l.value.Append(e.value[:0], e.Message(&l.Source, &envelope, prefix, content))
		return len(e.key) + len(e.value) + headerRoom
	}
	size := len(content)
	if l.Topic.Fits(size) {
		size = encode(record.StringCell(content))
	}
	if !l.Topic.Fits(size) && l.OmitOversized {
		size, e.headers = encode(record.NullCell()), markerHeaders(e.headers, codec.Markers{Unavailable: []string{"content"}})
	}
	if !l.Topic.Fits(size) {
		return fault.Permanent(tooLarge(fmt.Sprintf("the message with prefix %.60q at %s", prefix, at.LSN), size, l.Topic),
			"raise the topic's max.message.bytes, take the prefix out of the setting messages, or set on_oversized: omit to publish it without its content")
	}
	e.open.Append(l.Topic, 0, e.key, e.value, e.headers...)
	e.counted()
	e.release()
	return nil
}

// PublishBoundaries adds the BEGIN and the END of a transaction.
func (e *Emitter) PublishBoundaries(l *Log, at record.Origin, counts []codec.Count) {
	e.resetHeaders()
	e.addOrigin(at)
	key, begin, end := e.Boundaries(at, counts)
	e.key = l.key.Append(e.key[:0], key)
	for _, value := range [...]record.Cell{begin, end} {
		e.value = l.value.Append(e.value[:0], value)
		e.open.Append(l.Topic, 0, e.key, e.value, e.headers...)
	}
	e.Release()
}
