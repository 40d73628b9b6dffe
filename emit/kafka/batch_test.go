package kafka

import (
	"bytes"
	"errors"
	"io"
	"math"
	"testing"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/stretchr/testify/require"
)

// BenchmarkRecordBatch writes and reads one uncompressed batch, with our code and with kafka-go's.
func BenchmarkRecordBatch(b *testing.B) {
	const records = 1000
	topic, key, value := &Topic{Name: "t", Partitions: 1}, noise(10), noise(200)
	var (
		transaction Transaction
		space       workspace
		buffer      bytes.Buffer
	)
	write := func() ([]byte, error) {
		transaction.Reset()
		space.encoded = space.encoded[:0]
		for range records {
			transaction.Append(topic, 0, key, value)
		}
		return new(writer).encode(&space, &transaction, delivery{batch: &transaction.batches[0]})
	}
	encoded, err := write()
	require.NoError(b, err)
	encoded = bytes.Clone(encoded)

	run := func(name string, once func() error) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, once())
			}
		})
	}
	run("write/ours", func() error {
		_, err := write()
		return err
	})
	theirs := make([]protocol.Record, records)
	run("write/kafka-go", func() error {
		for i := range theirs {
			theirs[i] = protocol.Record{Key: protocol.NewBytes(key), Value: protocol.NewBytes(value)}
		}
		buffer.Reset()
		_, err := (&protocol.RecordSet{Version: 2, Records: protocol.NewRecordReader(theirs...)}).WriteTo(&buffer)
		return err
	})
	run("read/ours", func() error {
		s := scanner{end: math.MaxInt64, yield: func(Record) bool { return true }}
		return s.scan(fetched{batches: encoded[4:]})
	})
	run("read/kafka-go", func() error { return readWithKafkaGo(encoded) })
}

func readWithKafkaGo(encoded []byte) error {
	var set protocol.RecordSet
	if _, err := set.ReadFrom(bytes.NewReader(encoded)); err != nil {
		return err
	}
	for {
		r, err := set.Records.ReadRecord()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := errors.Join(r.Key.Close(), r.Value.Close()); err != nil {
			return err
		}
	}
}
