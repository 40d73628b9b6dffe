package table

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"pgcdc/emit"
	"pgcdc/record"
)

// omitDropped follows on_oversized for the values that the stream has dropped from a change.
func (t *Table) omitDropped(c *record.Change, dropped []*record.Cell) error {
	if len(dropped) > 0 && !t.active.route.OmitOversized {
		row := "a row"
		if key := t.active.mapping.Key; len(key) > 0 {
			row = fmt.Sprintf("the row with key (%s)", strings.Join(c.Row().Texts(key), ", "))
		}
		return Halt{&emit.RowError{
			Table: t.Name(), Position: c.Position, Fix: emit.FixByOmitting,
			Cause: fmt.Sprintf("%s has a value whose text is %s, and the limit of a row is %s", row, humanize.IBytes(uint64(dropped[0].Int())), humanize.IBytes(emit.MaxRowBytes)),
		}}
	}
	for _, cell := range dropped {
		*cell = record.Cell{}
	}
	return nil
}
