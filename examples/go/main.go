// This program folds the topic of a keyed table, and prints its rows as JSON lines.
//
//	go run ./examples/go BROKERS REGISTRY TOPIC
package main

import (
	"context"
	"encoding/json"
	"log"
	"maps"
	"os"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: go run ./examples/go BROKERS REGISTRY TOPIC")
	}
	if err := printTable(context.Background(), os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func printTable(ctx context.Context, brokers, registry, topic string) error {
	t := table{decoder: newDecoder(registry), rows: map[string]object{}}
	if err := readToEnd(ctx, brokers, topic, t.apply); err != nil {
		return err
	}
	out := json.NewEncoder(os.Stdout)
	for _, row := range t.rows {
		if err := out.Encode(row); err != nil {
			return err
		}
	}
	return nil
}

// table keeps the last row of each key.
type table struct {
	decoder *decoder
	rows    map[string]object
}

func (t table) apply(record *kgo.Record) error {
	if record.Value == nil { // a tombstone, which follows every delete
		delete(t.rows, string(record.Key))
		return nil
	}
	envelope, err := t.decoder.decode(record.Value)
	if err != nil {
		return err
	}
	after, ok := unwrap(envelope["after"]).(object)
	if !ok {
		return nil
	}
	exact, _ := unwrap(envelope["exact"]).(object)
	for name, value := range after {
		after[name] = printable(value)
		if text, ok := exact[name]; ok {
			after[name] = text
		}
	}
	t.rows[string(record.Key)] = after
	return nil
}

// readToEnd visits the committed records that a topic holds now.
func readToEnd(ctx context.Context, brokers, topic string, visit func(*kgo.Record) error) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(strings.Split(brokers, ",")...),
		kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition's last offset is a transaction's marker
	)
	if err != nil {
		return err
	}
	defer client.Close()
	ends, err := kadm.NewClient(client).ListCommittedOffsets(ctx, topic)
	if err != nil {
		return err
	}
	if err := ends.Error(); err != nil {
		return err
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= unread[record.Partition].Offset {
				delete(unread, record.Partition)
			}
			if record.Attrs.IsControl() {
				continue
			}
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}
