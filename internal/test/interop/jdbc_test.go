//go:build interop

package interop

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

func startConnect(r *rig.Rig, plugins ...testbed.Plugin) *testbed.Connect {
	connect, err := testbed.StartConnect(testbed.ConnectOptions{
		Kafka: r.Kafka, Plugins: plugins, Settings: map[string]string{"offset.flush.interval.ms": "500"},
	})
	require.NoError(r.T, err)
	r.T.Cleanup(func() {
		connect.Stop()
		if log := connect.Process.Log(); r.T.Failed() {
			r.T.Logf("log of Connect ends:\n%s", log[max(len(log)-8000, 0):])
		}
	})
	return connect
}

// The sink runs while the tables change.
func TestJDBCSink(t *testing.T) {
	s, warehouse := newSource(t).withPagila(), rig.New(t)
	s.Start().Sync()
	connect := startConnect(s.Rig, testbed.JDBCSink, testbed.AvroConverter)
	settings := recipe(t, "connect/jdbc-sink.json", "shop", s.Name, "127.0.0.1:9480", s.Listen,
		"warehouse:5432/dw", warehouse.Postgres.Addr()+"/"+warehouse.Name, "loader", warehouse.Name,
		`"connection.password": ""`, `"connection.password": "`+testbed.Password+`"`)
	require.NoError(t, connect.Create("warehouse", parseJSON[map[string]string](s.Rig, []byte(settings))))
	s.change(func() { s.Sync() })
	s.awaitSink(connect, "warehouse")

	s.judge(consumer{heading: "Kafka Connect", ignoresExact: true, rows: func(table string) []audit.Row {
		return textRows(warehouse, s.Name+"_public_"+table)
	}})
}

// awaitSink waits until a sink has committed the last record of every partition.
func (s *source) awaitSink(connect *testbed.Connect, name string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers()...))
	require.NoError(s.T, err)
	defer client.Close()
	for _, table := range s.tables {
		topic, last := s.topic(table), map[int32]int64{}
		for _, record := range s.Records(topic) {
			last[record.Partition] = record.Offset
		}
		for partition, offset := range last {
			s.Await("the sink has written "+table, func() bool {
				require.NoError(s.T, connect.Check(name))
				offsets, err := kadm.NewClient(client).FetchOffsets(s.T.Context(), "connect-"+name)
				committed, _ := offsets.Lookup(topic, partition)
				return err == nil && committed.At > offset
			})
		}
	}
}

// textRows reads a table as Postgres prints it.
func textRows(r *rig.Rig, table string) []audit.Row {
	types := pgtype.NewMap()
	rows, _ := r.Conn().Query(r.T.Context(), "SELECT * FROM "+quoted(table), pgx.QueryExecModeSimpleProtocol) // CollectRows returns the error
	all, err := pgx.CollectRows(rows, func(in pgx.CollectableRow) (audit.Row, error) {
		row := audit.Row{}
		for i, text := range in.RawValues() {
			if field := in.FieldDescriptions()[i]; text != nil {
				row[field.Name] = string(text)
				if field.DataTypeOID == pgtype.TextArrayOID { // the source's array may have another delimiter
					var elements []any
					if err := types.Scan(field.DataTypeOID, field.Format, text, &elements); err != nil {
						return nil, err
					}
					row[field.Name] = elements
				}
			}
		}
		return row, nil
	})
	require.NoError(r.T, err)
	return all
}
