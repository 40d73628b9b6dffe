//go:build interop

package interop

import (
	"maps"
	"slices"
	"strings"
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
	s := newSource(t).withPagila()
	s.judge(consumer{heading: "Kafka Connect", ignoresExact: true, rows: s.throughSink(nil)})
}

func TestJDBCSinkWithConnectsJSON(t *testing.T) {
	s := newSource(t).withPagila()
	// The sink refuses some of Debezium's rarer types, whoever writes them.
	s.Set("encoding", "json-with-schema").Set("types", "debezium").Configure(`table: {every_type: {types: exact}}`)
	s.samples = slices.DeleteFunc(s.samples, func(v sample) bool { return v.typeName == "date[]" })
	s.judge(consumer{heading: "With JSON", ignoresExact: true, rows: s.throughSink(withSchemas)})
}

// throughSink returns what the sink has made of each table's last topic. changes are made to the example's settings.
func (s *source) throughSink(changes map[string]string) (rows func(table string) []audit.Row) {
	warehouse := rig.New(s.T)
	s.Start().Sync()
	connect := startConnect(s.Rig, testbed.JDBCSink, testbed.AvroConverter)
	settings := parseJSON[map[string]string](s.Rig, []byte(recipe(s.T, "connect/jdbc-sink.json", "shop", s.Name, "127.0.0.1:9480", s.Listen,
		"warehouse:5432/dw", warehouse.Postgres.Addr()+"/"+warehouse.Name, "loader", warehouse.Name,
		`"connection.password": ""`, `"connection.password": "`+testbed.Password+`"`)))
	maps.Copy(settings, changes)
	settings["consumer.override.metadata.max.age.ms"] = "1000" // to find a table's next topic
	require.NoError(s.T, connect.Create("warehouse", settings))
	s.change(func() { s.Sync() })
	s.awaitSink(connect, "warehouse")
	return func(table string) []audit.Row {
		return textRows(warehouse, strings.ReplaceAll(s.topic(table), ".", "_"))
	}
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
