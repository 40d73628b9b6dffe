// Command atomic keeps copies of some tables in another Postgres database, and applies each of
// the source's transactions there as one. It saves its offsets in that same transaction, so it
// can be stopped at any time.
//
//	atomic -brokers localhost:9092 -name shop -target postgres://loader@warehouse/dw public.accounts public.orders
//
// The pipeline needs encoding: json and transactions: true. The target needs the tables, with their keys.
package main

import (
	"context"
	"flag"
	"log"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func main() {
	brokers := flag.String("brokers", "", "the brokers, separated by commas")
	name := flag.String("name", "", "the pipeline's name")
	target := flag.String("target", "", "the URL of the database to write to")
	if flag.Parse(); *brokers == "" || *name == "" || *target == "" || flag.NArg() == 0 {
		log.Fatal("give -brokers, -name, -target and the tables, such as public.orders")
	}
	log.Fatal(run(context.Background(), strings.Split(*brokers, ","), *name, *target, flag.Args()))
}

func run(ctx context.Context, brokers []string, name, target string, tables []string) error {
	db, err := pgx.Connect(ctx, target)
	if err != nil {
		return err
	}
	// The lock keeps a second consumer out, and outwaits the last transaction of one that was killed.
	_, err = db.Exec(ctx, `SELECT pg_advisory_lock(hashtext('pgcdc_offsets'));
		CREATE TABLE IF NOT EXISTS pgcdc_offsets (topic text, partition int, next bigint, PRIMARY KEY (topic, partition))`)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	if err := resume(ctx, client, db, name, tables); err != nil {
		return err
	}
	for waiting := newAssembler(name, tables); ; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			if err := waiting.add(r); err != nil {
				return err
			}
		}
		for changes := waiting.next(); len(changes) > 0; changes = waiting.next() {
			if err := apply(ctx, db, changes); err != nil {
				return err
			}
		}
	}
}

// resume reads every partition from its saved offset.
func resume(ctx context.Context, client *kgo.Client, db *pgx.Conn, name string, tables []string) error {
	topics := []string{name + ".transaction"}
	for _, table := range tables {
		topics = append(topics, name+"."+table)
	}
	starts, err := kadm.NewClient(client).ListStartOffsets(ctx, topics...)
	if err == nil {
		err = starts.Error()
	}
	if err != nil {
		return err
	}
	offsets := starts.KOffsets()
	var topic string
	var partition int32
	var next int64
	rows, _ := db.Query(ctx, `SELECT topic, partition, next FROM pgcdc_offsets WHERE topic = ANY ($1)`, topics)
	_, err = pgx.ForEachRow(rows, []any{&topic, &partition, &next}, func() error {
		offsets[topic][partition] = kgo.NewOffset().At(next)
		return nil
	})
	client.AddConsumePartitions(offsets)
	return err
}
