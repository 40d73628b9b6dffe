package codec

import (
	"slices"
	"strconv"

	"pgcdc/record"
	"pgcdc/record/wire"
)

// Document is one encoding of the values of one struct, both ways.
type Document interface {
	Append(dst []byte, value record.Cell) []byte
	Read(data []byte) (record.Cell, error)
}

var (
	textType, longType = wire.Type{Kind: wire.String}, wire.Type{Kind: wire.Int64}

	sourceType = wire.Type{Kind: wire.Struct, Name: "io.debezium.connector.postgresql.Source", Members: members(sourceFields)}
	blockType  = wire.Type{Kind: wire.Struct, Name: "event.block", Optional: true, Members: []wire.Member{
		{Name: "id", Type: textType}, {Name: "total_order", Type: longType}, {Name: "data_collection_order", Type: longType},
	}}
	countType = structOf("event.collection", wire.Member{Name: "data_collection", Type: textType}, wire.Member{Name: "event_count", Type: longType}).OrNull()
)

// The records of logical messages, and of the boundaries of transactions, are Debezium's.
var (
	MessageKey   = structOf("io.debezium.connector.postgresql.MessageKey", wire.Member{Name: "prefix", Type: textType.OrNull()})
	MessageValue = structOf("io.debezium.connector.postgresql.MessageValue",
		wire.Member{Name: "op", Type: textType},
		wire.Member{Name: "ts_ms", Type: longType.OrNull()},
		wire.Member{Name: "source", Type: sourceType},
		wire.Member{Name: "transaction", Type: structOf(blockType.Name, blockType.Members...).OrNull()},
		wire.Member{Name: "message", Type: structOf("io.debezium.connector.postgresql.Message",
			wire.Member{Name: "prefix", Type: textType.OrNull()}, wire.Member{Name: "content", Type: wire.Type{Kind: wire.Bytes}.OrNull()})})

	BoundaryKey   = structOf("io.debezium.connector.common.TransactionMetadataKey", wire.Member{Name: "id", Type: textType})
	BoundaryValue = structOf("io.debezium.connector.common.TransactionMetadataValue",
		wire.Member{Name: "status", Type: textType},
		wire.Member{Name: "id", Type: textType},
		wire.Member{Name: "event_count", Type: longType.OrNull()},
		wire.Member{Name: "data_collections", Type: wire.Type{Kind: wire.Array, Items: &countType}.OrNull()},
		wire.Member{Name: "ts_ms", Type: longType})
)

// The statuses of a boundary.
const (
	Begin = "BEGIN"
	End   = "END"
)

func structOf(name string, members ...wire.Member) wire.Type {
	return wire.Type{Kind: wire.Struct, Name: name, Version: 1, Members: members}
}

// Count is how many records a transaction has in one collection, such as a table.
type Count struct {
	Collection string `json:"in"`
	Records    int64  `json:"n"`
}

// AppendTransactionID appends the id of a change's transaction: its xid and its commit's LSN.
func AppendTransactionID(dst []byte, at *record.Origin) []byte {
	return strconv.AppendUint(append(strconv.AppendUint(dst, uint64(at.XID), 10), ':'), uint64(at.Position.Commit), 10)
}

// Struct makes the value of a struct or an array. Like the others below, it is valid until [Encoder.Release].
func (e *Encoder) Struct(cells ...record.Cell) record.Cell {
	start := len(e.lists)
	for _, c := range cells {
		e.lists = record.AppendElement(e.lists, c)
	}
	return record.BytesCell(slices.Clip(e.lists[start:]))
}

func (e *Encoder) transactionID(at *record.Origin) record.Cell {
	start := len(e.lists)
	e.lists = AppendTransactionID(e.lists, at)
	return record.BytesCell(slices.Clip(e.lists[start:]))
}

// Message makes a [MessageValue].
func (e *Encoder) Message(s *Source, m *Envelope, prefix string, content record.Cell) record.Cell {
	e.values = e.values[:0]
	for _, f := range sourceFields {
		e.values = append(e.values, f.get(s, m))
	}
	block := record.NullCell()
	if m.Order > 0 {
		block = e.Struct(e.transactionID(&m.Origin), record.IntCell(m.TotalOrder()), record.IntCell(m.Order))
	}
	return e.Struct(record.StringCell(m.Op.String()), record.IntCell(m.Now/1000), e.Struct(e.values...), block, e.Struct(record.StringCell(prefix), content))
}

// Boundaries makes a transaction's [BoundaryKey], and its two values.
func (e *Encoder) Boundaries(at record.Origin, counts []Count) (key, begin, end record.Cell) {
	var total int64
	e.values = e.values[:0]
	for _, c := range counts {
		total, e.values = total+c.Records, append(e.values, e.Struct(record.StringCell(c.Collection), record.IntCell(c.Records)))
	}
	id, millis := e.transactionID(&at), record.IntCell(at.CommitTime/1000)
	return e.Struct(id),
		e.Struct(record.StringCell(Begin), id, record.NullCell(), record.NullCell(), millis),
		e.Struct(record.StringCell(End), id, record.IntCell(total), e.Struct(e.values...), millis)
}
