package upgrade

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
)

// restore leaves the servers as the earlier build left its own. It edits the state
// as text, so that today's types have no say in what is stored.
func restore(r *rig.Rig) {
	state := sample(r.T, "state.tsv")
	servers := local{Rig: r, slotStart: restoreDatabase(r, state), topicIDs: map[string]string{}}
	client := newClient(r)
	for _, topic := range samples[topicSample](r.T, "topics.jsonl") {
		created, err := kadm.NewClient(client).CreateTopic(r.T.Context(), topic.Partitions, 1, topic.Settings, topic.Name)
		require.NoError(r.T, err)
		servers.topicIDs[topic.Name] = hex.EncodeToString(created.ID[:])
	}

	var records []*kgo.Record
	for _, s := range samples[recordSample](r.T, "records.jsonl") {
		records = append(records, &kgo.Record{Topic: s.Topic, Partition: s.Partition, Key: s.Key, Value: s.Value, Headers: s.Headers})
	}
	for line := range strings.Lines(state) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		value = servers.localize(key, value)
		records = append(records, &kgo.Record{Topic: stateTopic, Key: []byte(key), Value: []byte(value)})
	}
	require.NoError(r.T, client.ProduceSync(r.T.Context(), records...).FirstErr())
}

// restoreDatabase makes the publication and the slots, and returns where the slots start.
func restoreDatabase(r *rig.Rig, state string) (slotStart string) {
	// The records hold LSNs too. With the WAL moved past them, they can stay as they are.
	recorded := regexp.MustCompile(`"next":"([0-9A-F/]+):`).FindStringSubmatch(state)[1]
	for rig.Query[bool](r, `SELECT pg_current_wal_lsn() <= $1::pg_lsn`, recorded) {
		r.Admin(`SELECT pg_logical_emit_message(false, 'filler', '')`).Admin(`SELECT pg_switch_wal()`)
	}
	publication := `CREATE PUBLICATION pgcdc_upgrade FOR TABLE keys, shaped, keyless, big`
	if r.Postgres.Version() >= 18 {
		publication += ` WITH (publish_generated_columns = stored)`
	}
	r.Admin(publication).Admin(`ALTER PUBLICATION pgcdc_upgrade OWNER TO ` + r.Role)
	slotStart = rig.Query[string](r, `SELECT lsn::text FROM pg_create_logical_replication_slot('pgcdc_upgrade', 'pgoutput')`)
	r.SQL(`SELECT pg_copy_logical_replication_slot('pgcdc_upgrade', 'pgcdc_upgrade_replay')`)
	// The slot still has these published changes, as after a crash before their
	// acknowledgement. Only the checkpoint keeps them from being sent again.
	r.SQL(sample(r.T, "changes.sql"))
	return slotStart
}

// local is the test's servers, which differ from the recorded ones in their identifiers.
type local struct {
	*rig.Rig
	slotStart string
	topicIDs  map[string]string
}

// localize replaces what is particular to a server in a record of the state.
func (l local) localize(key, value string) string {
	replace := func(pattern, text string) {
		require.Regexp(l.T, pattern, value, key)
		value = regexp.MustCompile(pattern).ReplaceAllLiteralString(value, text)
	}
	setText := func(field, text string) { replace(`"`+field+`":"[^"]*"`, fmt.Sprintf("%q:%q", field, text)) }
	setNumber := func(field, number string) { replace(`"`+field+`":\d+`, fmt.Sprintf("%q:%s", field, number)) }
	ask := func(sql string, args ...any) string { return rig.Query[string](l.Rig, sql, args...) }

	kind, table, _ := strings.Cut(key, "/")
	table, _, _ = strings.Cut(table, "/")
	if kind == "version" || kind == "fingerprint" {
		// The other OIDs are those of built-in types, which have fewer digits.
		replace(`"oid":\d{5,}`, `"oid":`+ask(`SELECT $1::regclass::oid::text`, table))
	}
	switch kind {
	case "source":
		setText("system", ask(`SELECT system_identifier::text FROM pg_control_system()`))
	case "checkpoint":
		setText("next", ask(`SELECT pg_current_wal_lsn() || ':0'`))
	case "window":
		setText("lsn", l.slotStart)
	case "table":
		setText("topic_id", l.topicIDs[name+"."+table])
	case "fingerprint":
		setNumber("file", ask(`SELECT pg_relation_filenode($1::regclass)::text`, table))
		setNumber("membership", ask(`SELECT oid::text FROM pg_publication_rel WHERE prrelid = $1::regclass`, table))
		setNumber("publication", ask(`SELECT xmin::text FROM pg_publication`))
		for _, attribute := range regexp.MustCompile(`"n":(\d+),"x":\d+`).FindAllStringSubmatch(value, -1) {
			xmin := ask(`SELECT xmin::text FROM pg_attribute WHERE attrelid = $1::regclass AND attnum = $2::int`, table, attribute[1])
			replace(attribute[0], fmt.Sprintf(`"n":%s,"x":%s`, attribute[1], xmin))
		}
	}
	return value
}

func newClient(r *rig.Rig) *kgo.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka.DirectBrokers()...), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return client
}

func sample(t testing.TB, file string) string {
	text, err := os.ReadFile(filepath.Join("testdata", file))
	require.NoError(t, err)
	return string(text)
}

func samples[T any](t testing.TB, file string) (values []T) {
	for line := range strings.Lines(sample(t, file)) {
		var value T
		require.NoError(t, json.Unmarshal([]byte(line), &value))
		values = append(values, value)
	}
	return values
}
