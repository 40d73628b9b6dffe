//go:build interop

package interop

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

// Both connectors follow one database. What differs is taken out here, and listed in docs/events.md.
func TestEventsAsDebeziumHasThem(t *testing.T) {
	s := &source{Rig: rig.New(t)}
	s.SQL(`CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY)`)
	s.Configure(`{encoding: json-with-schema, types: debezium, transactions: true, messages: ['*'], tables: [a, b]}`).Set("tables", "").Start().Sync()
	s.deleteTopics("old.")
	_, catchUp, _ := s.startDebezium(with(withSchemas, "provide.transaction.metadata", "true", "message.prefix.include.list", "app"))
	s.SQL(`INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1); DELETE FROM a WHERE id = 1; SELECT pg_logical_emit_message(true, 'app', '\x00ff'::bytea)`,
		`SELECT pg_logical_emit_message(false, 'app', 'loose')`).Sync()
	catchUp()

	read := func(topic string) (keys, values []object) {
		for _, r := range s.Records(topic) {
			if r.Value != nil {
				keys, values = append(keys, parseJSON[object](s.Rig, r.Key)), append(values, parseJSON[object](s.Rig, r.Value))
			}
		}
		return keys, values
	}
	ourKeys, ours := read(s.Name + ".transaction")
	theirKeys, theirs := read("old.transaction")
	xid, _, _ := strings.Cut(payloadOf(ours[0])["id"].(string), ":")
	theirs = slices.DeleteFunc(theirs, func(v object) bool { return !strings.HasPrefix(payloadOf(v)["id"].(string), xid+":") })
	slices.SortFunc(theirs, func(a, b object) int {
		return strings.Compare(payloadOf(a)["status"].(string), payloadOf(b)["status"].(string))
	})
	require.Len(t, ours, 2)
	require.Len(t, theirs, 2)
	for i := range ours {
		assert.Equal(t, theirKeys[0]["schema"], ourKeys[i]["schema"])
		assert.Equal(t, comparableOf(theirs[i]), comparableOf(ours[i]))
	}

	ourKeys, ours = read(s.Name + ".message")
	theirKeys, theirs = read("old.message")
	require.Len(t, ours, 2)
	assert.Equal(t, theirKeys, ourKeys)
	for i := range ours {
		assert.Equal(t, comparableOf(theirs[i]), comparableOf(ours[i]))
	}

	for _, table := range []string{"a", "b"} {
		_, ours = read(s.Name + ".public." + table)
		_, theirs = read("old.public." + table)
		require.Len(t, ours, len(theirs))
		for i := range ours {
			assert.Equal(t, withXID(payloadOf(theirs[i])["transaction"]), withXID(payloadOf(ours[i])["transaction"]))
		}
	}
}

func payloadOf(value object) object { return value["payload"].(object) }

// withXID cuts the LSN off an id.
func withXID(value any) any {
	if o, isObject := value.(object); isObject && o["id"] != nil {
		o["id"], _, _ = strings.Cut(o["id"].(string), ":")
	}
	return value
}

// comparableOf keeps of a source only the fields that do not depend on the connector.
func comparableOf(value object) object {
	payload := withXID(payloadOf(value)).(object)
	withXID(payload["transaction"])
	if source, has := payload["source"].(object); has {
		payload["source"], payload["ts_ms"] = []any{source["db"], source["schema"], source["table"], source["txId"], source["lsn"]}, nil
	}
	if counts, has := payload["data_collections"].([]any); has {
		for _, count := range counts {
			if c := count.(object); strings.Contains(c["data_collection"].(string), "$LogicalDecodingMessageId@") {
				c["data_collection"] = "LogicalDecodingMessage"
			}
		}
		slices.SortFunc(counts, func(a, b any) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	}
	schema := value["schema"].(object)
	schema["fields"] = slices.DeleteFunc(schema["fields"].([]any), func(f any) bool { return f.(object)["field"] == "source" })
	return value
}

func TestOutboxAsDebeziumRoutesIt(t *testing.T) {
	s := &source{Rig: rig.New(t)}
	s.SQL(`CREATE TABLE outbox (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype text, aggregateid text, payload jsonb)`)
	s.Allow("run", "outbox").Configure(`table: {outbox: {outbox: {}}}`).Start().Sync()
	s.deleteTopics("old.")
	const text = "org.apache.kafka.connect.storage.StringConverter"
	_, catchUp, _ := s.startDebezium(map[string]string{
		"key.converter": text, "value.converter": text, "extended.headers.enabled": "false",
		"transforms": "outbox", "transforms.outbox.type": "io.debezium.transforms.outbox.EventRouter", "transforms.outbox.route.topic.replacement": "old.event.${routedByValue}",
		"transforms.outbox.predicate": "isOutbox", "predicates": "isOutbox", "predicates.isOutbox.pattern": `.*\.outbox`,
		"predicates.isOutbox.type": "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
	})
	s.SQL(`INSERT INTO outbox (aggregatetype, aggregateid, payload) VALUES ('order', 'é 1', '{"a": null, "b": []}'), ('order', 'é 1', '2'), ('user', '2', '"x"');
		UPDATE outbox SET payload = '0'; DELETE FROM outbox`).Sync()
	catchUp()
	events := func(topic string) (lines []string) {
		for _, r := range s.Records(topic) {
			line := fmt.Sprintf("%s %s", r.Key, r.Value)
			for _, h := range r.Headers {
				if !strings.HasPrefix(h.Key, "pgcdc.") {
					line += fmt.Sprintf(" %s=%s", h.Key, h.Value)
				}
			}
			lines = append(lines, line)
		}
		return lines
	}
	for kind, count := range map[string]int{"order": 2, "user": 1} {
		require.Len(t, events("outbox.event."+kind), count)
		require.Equal(t, events("old.event."+kind), events("outbox.event."+kind))
	}
}
