// Command batches prints the changes of a publication, using only pgcdc's public
// packages. It makes the slot if there is none, and runs until it is interrupted.
//
//	batches URL PUBLICATION SLOT
package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/decode"
	"pgcdc/record"
	"pgcdc/slot"
)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: batches URL PUBLICATION SLOT")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Args[1], slot.Options{Publication: slot.Publication(os.Args[2]), Slot: os.Args[3]})
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, options slot.Options) error {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		return err
	}
	// The decoder reads values only as Postgres prints them under these settings.
	maps.Copy(config.RuntimeParams, decode.Settings())
	db, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer db.Close(ctx)

	conn, err := slot.Connect(ctx, &config.Config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := ensureSlot(ctx, db, conn, options); err != nil {
		return err
	}
	stream, err := conn.Start(ctx, options)
	if err != nil {
		return err
	}
	defer stream.Close()
	log.Printf("streaming from slot %s", options.Slot)

	var decoder decode.Decoder
	for {
		select {
		case block := <-stream.Blocks():
			if err := printBlock(ctx, db, &decoder, block); err != nil {
				return err
			}
			stream.Release(block)
			// Acknowledge only what has been handled: Postgres may discard this WAL at once.
			stream.Acknowledge(decoder.Origin().Position.Commit)
		case <-stream.Failed():
			return stream.Err()
		case <-ctx.Done():
			return nil
		}
	}
}

func ensureSlot(ctx context.Context, db *pgx.Conn, conn *slot.Conn, options slot.Options) error {
	exists, err := options.Publication.Check(ctx, db)
	if err != nil {
		return err
	}
	if !exists {
		return fmt.Errorf("there is no publication %s", options.Publication)
	}
	info, err := slot.Describe(ctx, db, options.Slot)
	if err != nil || info.Exists {
		return err
	}
	return conn.Create(ctx, options.Slot)
}

func printBlock(ctx context.Context, db *pgx.Conn, decoder *decode.Decoder, block *slot.Block) error {
	for event, err := range decoder.Events(block.Messages()) {
		if err != nil {
			return err
		}
		switch event.Kind {
		case decode.Unbound:
			if err := bind(ctx, db, decoder, event.Relations[0]); err != nil {
				return err
			}
		case decode.Truncate:
			printBatches(decoder) // their rows came before it
			for _, relation := range event.Relations {
				fmt.Println(event.Origin.Position, record.Truncate, relation.Name)
			}
		}
	}
	printBatches(decoder)
	return nil
}

// bind tells the decoder how to read a relation's rows. The decoder asks again
// whenever the relation's columns may have changed.
func bind(ctx context.Context, db *pgx.Conn, decoder *decode.Decoder, relation *catalog.Relation) error {
	types, err := live.Types(ctx, db, relation, nil)
	if err != nil {
		return err
	}
	version := &catalog.Version{Table: relation.Name, Shape: catalog.Shape{Key: relation.Key()}}
	for i, c := range relation.Columns {
		version.Shape.Columns = append(version.Shape.Columns, catalog.Column{Name: c.Name, Type: types[i]})
	}
	target, err := decode.NewTarget(version, version.Shape.Columns)
	if err != nil {
		return err
	}
	return decoder.Bind(relation.OID, target, decode.Forever)
}

func printBatches(decoder *decode.Decoder) {
	for _, batch := range decoder.Batches() {
		for _, change := range batch.Changes {
			line := fmt.Sprint(change.Position, " ", change.Op, " ", batch.Table)
			for i, cell := range change.Row().Cells() {
				// An UPDATE does not send a large value that it leaves unchanged.
				if cell.Sent() {
					field := batch.Schema.Field(i)
					line += fmt.Sprintf(" %s=%s", field.Name, field.Text(cell))
				}
			}
			fmt.Println(line)
		}
	}
	decoder.Reset()
}
