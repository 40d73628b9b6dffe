package spill_test

import (
	"fmt"
	"log"
	"os"

	"pgcdc/record"
	"pgcdc/record/spill"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	dir := must(os.MkdirTemp("", "spill"))
	defer func() { _ = os.RemoveAll(dir) }()

	schema := must(record.NewSchema([]record.Field{{Name: "id", Type: record.Int64}}))
	batch := &record.Batch{
		Table: record.Table{Schema: "public", Name: "orders"}, Version: 1, Schema: schema,
		Changes: []record.Change{{Op: record.Create, After: must(record.NewRow(schema, []any{9007199254740993}))}},
	}
	writer := must(spill.Create(dir))
	defer writer.Abort()
	if err := writer.Write(batch); err != nil {
		fmt.Println(err)
		return
	}
	if err := writer.Close(nil); err != nil {
		fmt.Println(err)
		return
	}

	for batch, err := range must(spill.Open(dir)).Batches() {
		for _, change := range must(batch, err).Changes {
			id, _ := change.After.Get("id")
			fmt.Println(batch.Table, change.Op, id)
		}
	}
	// Output: public.orders c 9007199254740993
}
