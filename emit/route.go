package emit

import (
	"pgcdc/emit/avro"
	"pgcdc/emit/codec"
	"pgcdc/emit/json"
	"pgcdc/emit/kafka"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// Route is where and how one version of a table is published.
type Route struct {
	Table  record.Table
	Topic  *kafka.Topic
	Format *codec.Format
	// OmitOversized leaves out the largest values of a row that is too large,
	// instead of failing.
	OmitOversized bool
	// Signed has flat rows name their pipeline, as envelopes do.
	Signed bool

	collectionName string
}

// collection is the table's name among the counts of a transaction.
func (r *Route) collection() string {
	if r.collectionName == "" {
		r.collectionName = r.Table.Schema + "." + r.Table.Name
	}
	return r.collectionName
}

// NewFormat makes the format of a spec, in its encoding. Only Avro has the ids of schemas.
func NewFormat(spec codec.Spec, keyID, valueID int32, source codec.Source) (*codec.Format, error) {
	l, err := codec.NewLayout(spec)
	if err != nil {
		return nil, err
	}
	if spec.Encoding == wire.Avro {
		return codec.NewFormat(l, avro.New(l, keyID, valueID, source), source), nil
	}
	return codec.NewFormat(l, json.New(l, source), source), nil
}

// PartitionOf returns the partition of a key, as the format encodes it.
func (r *Route) PartitionOf(key []byte) int {
	var row record.Row
	if len(r.Format.Layout.PartitionBy) > 0 {
		row, _ = r.Format.DecodeKey(key) // another program's key has no place
	}
	return r.partition(key, row)
}

// partition hashes Postgres's text of the fields to partition by, if there are any. So equal
// values meet in the same partition of every topic, whatever its table and encoding.
func (r *Route) partition(key []byte, row record.Row) int {
	if by := r.Format.Layout.PartitionBy; len(by) > 0 && row.Exists() {
		key = nil
		for n, name := range by {
			if n > 0 {
				key = append(key, 0)
			}
			i := row.Schema().IndexOf(name)
			key = append(key, row.Schema().Field(i).Text(row.Cells()[i])...)
		}
	}
	return kafka.PartitionOf(key, r.Topic.Partitions)
}
