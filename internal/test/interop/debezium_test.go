//go:build interop

package interop

import (
	"encoding/binary"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// Both connectors follow one database, and the docs list each difference between their topics, and no other.
func TestDebezium(t *testing.T) {
	s := newSource(t)
	s.Start().Sync()
	c := comparison{source: s, found: map[string]bool{}, ours: newWire(t, s.Name, s.Kafka.Brokers(), s.Listen)}
	var catchUp, remove func()
	c.theirs, catchUp, remove = s.startDebezium(nil)
	s.change(func() { s.Sync(); catchUp() })

	for _, table := range c.compareTopics() {
		c.compareTable(table)
	}
	var listed []string
	for _, cells := range tableRows(section(t, "docs/debezium.md", "With pgcdc's defaults")) {
		listed = append(listed, strings.Join(cells[:3], " | "))
	}
	seen := slices.Sorted(maps.Keys(c.found))
	t.Logf("seen:\n| %s |", strings.Join(seen, " |\n| "))
	require.ElementsMatch(t, listed, seen, "list A is in the docs, and list B was seen")
	s.cutOver(remove)
}

// cutOver takes the steps of the docs, for a consumer that acts on each event.
func (s *source) cutOver(removeDebezium func()) {
	s.Run("schema", "accept", "orders") // the renamed column
	s.Run("check")
	s.Run("verify")
	lsn := rig.Query[string](s.Rig, `SELECT pg_current_wal_lsn()::text`)
	s.SQL(`INSERT INTO marks (n) VALUES (1)`).CatchUp()
	s.Run("seek", "--lsn", lsn, "--group", "moved")

	removeDebezium()
	s.Await("Debezium has left its slot", func() bool {
		return !rig.Query[bool](s.Rig, `SELECT active FROM pg_replication_slots WHERE slot_name = 'debezium'`)
	})
	s.Admin(`SELECT pg_drop_replication_slot('debezium')`).Admin(`DROP PUBLICATION dbz_publication`)
	s.SQL(`INSERT INTO marks (n) VALUES (2)`).Sync()

	consumer, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers()...), kgo.ConsumerGroup("moved"),
		kgo.ConsumeTopics(s.Name+".public.marks"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	require.NoError(s.T, err)
	defer consumer.Close()
	var ids []int64
	for range 2 {
		id, _ := binary.Varint(consumer.PollRecords(s.T.Context(), 1).Records()[0].Key[5:])
		ids = append(ids, id)
	}
	require.ElementsMatch(s.T, rig.Query[[]int64](s.Rig, `SELECT array_agg(id) FROM marks WHERE n IS NOT NULL`), ids)
}

// startDebezium returns when its snapshot has ended. catchUp waits until it has published every commit.
// changes are made to the example's settings.
func (s *source) startDebezium(changes map[string]string) (topics wire, catchUp, remove func()) {
	registry, err := testbed.StartRegistry()
	require.NoError(s.T, err)
	s.T.Cleanup(registry.Stop)
	s.T.Cleanup(func() {
		s.Await("Debezium's slot is free for the next test", func() bool {
			return s.Postgres.Exec(s.Name, `SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'debezium'`) == nil
		})
	})
	connect := startConnect(s.Rig, testbed.DebeziumPostgres, testbed.AvroConverter)
	host, port, _ := net.SplitHostPort(s.Postgres.Addr())
	s.SQL(`CREATE TABLE marks (id serial PRIMARY KEY, n int)`)
	settings := recipe(s.T, "connect/debezium.json", `"db"`, `"`+host+`"`, "5432", port, "cdc", s.Role, "shop", s.Name, "registry:8080", registry.Addr())
	connector := parseJSON[map[string]string](s.Rig, []byte(settings))
	connector["database.password"] = testbed.Password
	maps.Copy(connector, changes)
	require.NoError(s.T, connect.Create("old", connector))

	await := func(what string, condition func() bool) {
		s.Await(what, func() bool {
			require.NoError(s.T, connect.Check("old"))
			return condition()
		})
	}
	await("Debezium has its slot", func() bool {
		return rig.Query[bool](s.Rig, `SELECT EXISTS (SELECT FROM pg_replication_slots WHERE slot_name = 'debezium' AND confirmed_flush_lsn IS NOT NULL)`)
	})
	catchUp = func() {
		marks := rig.Query[int](s.Rig, `INSERT INTO marks DEFAULT VALUES RETURNING id`)
		await("Debezium has caught up", func() bool {
			records, _ := s.Reader().Records(s.T.Context(), "old.public.marks") // the topic comes with its first record
			return len(records) == marks
		})
	}
	catchUp()
	return newWire(s.T, "old", s.Kafka.Brokers(), registry.Addr()), catchUp, func() { require.NoError(s.T, connect.Delete("old")) }
}

// comparison collects differences as rows of the docs' tables: what, in Debezium, in pgcdc.
type comparison struct {
	*source
	theirs, ours wire
	found        map[string]bool
}

func (c *comparison) compare(what string, theirs, ours any) {
	cell := func(value any) string {
		if value == "" {
			return "none"
		}
		return fmt.Sprintf("`%.70s`", fmt.Sprint(value))
	}
	if fmt.Sprint(theirs) != fmt.Sprint(ours) {
		c.found[what+" | "+cell(theirs)+" | "+cell(ours)] = true
	}
}

// compareTopics returns the tables whose topics can be compared. That leaves out
// the partitioned one, for each partition of which Debezium has a topic too.
func (c *comparison) compareTopics() (shared []string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.Kafka.Brokers()...))
	require.NoError(c.T, err)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(c.T.Context())
	require.NoError(c.T, err)
	tablesOf := func(w wire) (tables []string) {
		for _, topic := range topics.Names() {
			if table, ok := strings.CutPrefix(topic, w.prefix+".public."); ok && table != "marks" {
				tables = append(tables, table)
			}
		}
		return tables
	}
	require.ElementsMatch(c.T, c.tables, tablesOf(c.ours))
	require.ElementsMatch(c.T, rig.Query[[]string](c.Rig, `SELECT array_agg(relname::text) FROM pg_class
		WHERE relkind IN ('r', 'p') AND relnamespace = 'public'::regnamespace AND relname <> 'marks'`), tablesOf(c.theirs))
	return slices.DeleteFunc(tablesOf(c.ours), func(table string) bool { return table == "readings" })
}

func (c *comparison) compareTable(table string) {
	theirs, ours := byKey(c.theirs.read(table)), byKey(c.ours.read(table))
	require.ElementsMatch(c.T, slices.Collect(maps.Keys(theirs)), slices.Collect(maps.Keys(ours)), table)
	for key := range ours {
		// pgcdc alone publishes a TRUNCATE and copies after a migration, so its history of a key may be longer.
		var added []string
		rest := theirs[key]
		for i, record := range ours[key] {
			if len(rest) > 0 && rest[0].op() == record.op() && (record.op() != "r" || i == 0) {
				c.compareRecords(table, rest[0], record)
				rest = rest[1:]
			} else if !slices.Contains(added, record.op()) {
				added = append(added, record.op())
			}
		}
		require.Empty(c.T, rest, "%s %s: records that only Debezium has", table, key)
		cause := map[string]string{"emptied": "TRUNCATE", "orders": "ALTER TABLE"}[table]
		c.compare("`"+cause+"` records", "", strings.Join(added, ", "))
	}
}

func byKey(records []wireRecord) map[string][]wireRecord {
	keys := map[string][]wireRecord{}
	for _, record := range records {
		keys[fmt.Sprint(record.key)] = append(keys[fmt.Sprint(record.key)], record)
	}
	return keys
}

func (r wireRecord) op() string {
	if r.value == nil {
		return "tombstone"
	}
	return r.value["op"].(string)
}

func (c *comparison) compareRecords(table string, theirs, ours wireRecord) {
	require.Equal(c.T, theirs.keySchema.name, ours.keySchema.name)
	for _, header := range slices.Concat(theirs.headers, ours.headers) {
		c.compare("`"+header+"` header", presence(theirs.headers, header), presence(ours.headers, header))
	}
	if ours.value == nil {
		return
	}
	require.Equal(c.T, theirs.valueSchema.name, ours.valueSchema.name)
	for record, prefix := range map[string]string{"Envelope": "", "Source": "source.", "block": "transaction."} {
		theirFields, ourFields := theirs.valueSchema.records[record], ours.valueSchema.records[record]
		for _, field := range names(theirFields, ourFields) {
			c.compare("`"+prefix+field+"` field", theirFields[field], ourFields[field])
		}
	}
	c.compareSources(ours.op(), theirs.value["source"].(object), ours.value["source"].(object))
	for _, image := range []string{"before", "after"} {
		theirRow, _ := theirs.value[image].(object)
		ourRow, _ := ours.value[image].(object)
		require.Equal(c.T, theirRow == nil, ourRow == nil, "%s of %s in %s", image, ours.op(), table)
		for _, column := range names(theirRow, ourRow) {
			c.compareColumn(table, column, theirs.valueSchema, ours.valueSchema, theirRow, ourRow)
		}
	}
}

var digits = regexp.MustCompile(`\d+`)

// compareSources tells values apart by their form where they must differ from run to run.
func (c *comparison) compareSources(op string, theirs, ours object) {
	kind := map[bool]string{true: "a copied row", false: "a change"}[op == "r"]
	for field, value := range ours {
		their, shared := theirs[field]
		if !shared || field == "name" || field == "version" || their == value {
			continue
		}
		c.compare("`source."+field+"` of "+kind, digits.ReplaceAllString(show(their), "N"), digits.ReplaceAllString(show(value), "M"))
	}
}

// compareColumn compares values only where the types make them comparable.
func (c *comparison) compareColumn(table, column string, theirs, ours *wireSchema, theirRow, ourRow object) {
	theirType, ourType := theirs.records["Value"][column], ours.records["Value"][column]
	if table == everyType && c.types[column] != "" {
		c.compare("`"+c.types[column]+"` type", theirType, ourType)
	}
	storage := func(description string) string {
		return strings.NewReplacer("int", "long", "float", "double").Replace(strings.Split(description, " ")[0])
	}
	if storage(theirType) != storage(ourType) || show(theirRow[column]) == show(ourRow[column]) {
		return
	}
	what := table + "." + column
	if table == everyType {
		what = c.samples[ourRow["id"].(int64)].String()
	}
	c.compare("`"+what+"`", show(theirRow[column]), show(ourRow[column]))
}

func show(value any) string {
	switch value := value.(type) {
	case nil:
		return "null"
	case []byte:
		return fmt.Sprintf(`\x%x`, value)
	case float32:
		return fmt.Sprint(float64(value))
	case []any:
		elements := make([]string, len(value))
		for i := range value {
			elements[i] = show(value[i])
		}
		return "[" + strings.Join(elements, ", ") + "]"
	}
	return javaIdentity.ReplaceAllString(fmt.Sprint(value), ";")
}

// Debezium prints a nested array as Java does, with an address that differs from run to run.
var javaIdentity = regexp.MustCompile(`;@[0-9a-f]+`)

func presence(list []string, item string) string {
	if slices.Contains(list, item) {
		return "present"
	}
	return ""
}

func names[V any](a, b map[string]V) []string {
	return slices.Concat(slices.Collect(maps.Keys(a)), slices.Collect(maps.Keys(b)))
}
