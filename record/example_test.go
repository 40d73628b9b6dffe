package record_test

import (
	"encoding/json"
	"fmt"
	"log"

	"pgcdc/record"
)

func Example() {
	schema, err := record.NewSchema([]record.Field{
		{Name: "id", Type: record.Int64},
		{Name: "note", Type: record.String, Nullable: true},
	})
	if err != nil {
		log.Fatal(err)
	}
	row, err := record.NewRow(schema, []any{7, "gift"})
	if err != nil {
		log.Fatal(err)
	}
	text, err := json.Marshal(schema)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(text))
	fmt.Println(row.Get("note"))
	// Output:
	// {"fields":[{"name":"id","type":"int64","nullable":false},{"name":"note","type":"string","nullable":true}]}
	// gift true
}

func ExampleValidateBatch() {
	schema, err := record.NewSchema([]record.Field{{Name: "id", Type: record.Int64}})
	if err != nil {
		log.Fatal(err)
	}
	batch := &record.Batch{Schema: schema}
	for _, cell := range []record.Cell{record.IntCell(1), record.NullCell()} {
		row := batch.NewRow()
		row.Cells()[0] = cell
		batch.Changes = append(batch.Changes, record.Change{Op: record.Create, After: row})
	}
	fmt.Println(record.ValidateBatch(batch))
	// Output: row 1: column "id": NULL in a field that is not nullable
}

func ExampleCompareCursor() {
	nine, _ := record.ParseCursor(record.Int64, "9")
	ten, _ := record.ParseCursor(record.Int64, "10")
	fmt.Println(record.CompareCursor(nine, ten))
	// Output: -1 <nil>
}
