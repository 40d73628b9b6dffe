package audit_test

import (
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

var (
	postgres *testbed.Postgres
	reader   audit.Reader
	schemas  sync.Map // by URL path
	lastID   atomic.Uint32
)

func TestMain(m *testing.M) {
	flag.Parse()
	if testing.Short() {
		m.Run()
		return
	}
	if err := runWithServers(m); err != nil {
		log.Fatal(err)
	}
}

func runWithServers(m *testing.M) error {
	kafka, err := testbed.StartKafka(testbed.KafkaOptions{Settings: map[string]string{"log.cleaner.backoff.ms": "100"}})
	if err != nil {
		return err
	}
	defer kafka.Stop()
	if postgres, err = testbed.StartPostgres(testbed.PostgresOptions{}); err != nil {
		return err
	}
	defer postgres.Stop()
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		schema, ok := schemas.Load(r.URL.Path)
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"schema": schema})
	}))
	defer registry.Close()
	reader.Brokers, reader.Registry = kafka.Brokers(), registry.URL
	m.Run()
	return nil
}

// encode registers a schema and frames a value given in Avro's JSON encoding,
// less the wrapping of unions. Logical types are written as their raw values.
func encode(t *testing.T, schema, value string) []byte {
	t.Helper()
	id := lastID.Add(1)
	schemas.Store(fmt.Sprint("/schemas/ids/", id), schema)
	codec, err := goavro.NewCodecForStandardJSON(strings.ReplaceAll(schema, "logicalType", "rawType"))
	require.NoError(t, err)
	native, _, err := codec.NativeFromTextual([]byte(value))
	require.NoError(t, err)
	framed, err := codec.BinaryFromNative(binary.BigEndian.AppendUint32([]byte{0}, id), native)
	require.NoError(t, err)
	return framed
}

func recordSchema(name, fields string) string {
	return `{"type": "record", "name": "shop.public.t.` + name + `", "fields": [` + fields + `]}`
}

func envelopeSchema(fields string) string {
	return recordSchema("Envelope", `
		{"name": "before", "type": ["null", `+recordSchema("Value", fields)+`], "default": null},
		{"name": "after", "type": ["null", "shop.public.t.Value"], "default": null},
		{"name": "source", "type": `+recordSchema("Source", `{"name": "commit_lsn", "type": "long"},
			{"name": "ordinal", "type": "long"}, {"name": "schema_version", "type": "int"}`)+`},
		{"name": "op", "type": "string"},
		{"name": "exact", "type": ["null", {"type": "map", "values": "string"}], "default": null},
		{"name": "reread", "type": ["null", {"type": "array", "items": "string"}], "default": null},
		{"name": "unavailable", "type": ["null", {"type": "array", "items": "string"}], "default": null}`)
}

// envelope encodes the given members at the position 16/B374D848:3, in version 2.
func envelope(t *testing.T, fields, members string) []byte {
	t.Helper()
	return encode(t, envelopeSchema(fields), `{"source": {"commit_lsn": 97500059720, "ordinal": 3, "schema_version": 2}, `+members+`}`)
}

type topic struct {
	*kgo.Client
	t    *testing.T
	name string
}

func newTopic(t *testing.T, partitions int32, configs map[string]*string) topic {
	t.Helper()
	testbed.SkipIfShort(t)
	topic := topic{t: t, name: fmt.Sprint("topic-", lastID.Add(1))}.producer()
	_, err := kadm.NewClient(topic.Client).CreateTopic(t.Context(), partitions, 1, configs, topic.name)
	require.NoError(t, err)
	return topic
}

// producer returns the same topic with a new client.
func (p topic) producer(options ...kgo.Opt) topic {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(reader.Brokers...), kgo.DefaultProduceTopic(p.name))...)
	require.NoError(p.t, err)
	p.t.Cleanup(client.Close)
	p.Client = client
	return p
}

func (p topic) send(records ...*kgo.Record) {
	p.t.Helper()
	require.NoError(p.t, p.ProduceSync(p.t.Context(), records...).FirstErr())
}

func (p topic) read() []audit.Event {
	p.t.Helper()
	events, err := reader.Read(p.t.Context(), p.name)
	require.NoError(p.t, err)
	return events
}

func lines[T fmt.Stringer](values []T) (lines []string) {
	for _, value := range values {
		lines = append(lines, value.String())
	}
	return lines
}

// connect runs sql in a schema of the test's own.
func connect(t *testing.T, sql string) *pgx.Conn {
	t.Helper()
	testbed.SkipIfShort(t)
	conn, err := pgx.Connect(t.Context(), postgres.URL("postgres", "postgres"))
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close(t.Context()) })
	_, err = conn.Exec(t.Context(), fmt.Sprintf("CREATE SCHEMA s%[1]d; SET search_path = s%[1]d; %s", lastID.Add(1), sql))
	require.NoError(t, err)
	return conn
}

func compare(t *testing.T, conn *pgx.Conn, events []audit.Event, options ...audit.Option) []audit.Difference {
	t.Helper()
	differences, err := audit.Compare(t.Context(), conn, "t", events, options...)
	require.NoError(t, err)
	return differences
}
