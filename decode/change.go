package decode

import (
	"errors"
	"fmt"

	"pgcdc/catalog"
	"pgcdc/record"
)

// change decodes an Insert, Update or Delete: a relation, an old tuple marked
// 'K' (the key) or 'O' (the complete row), and a new tuple marked 'N'.
func (d *Decoder) change(op record.Op, r *reader) error {
	if !d.open {
		return errOutside
	}
	rel, err := d.relation(r.uint32())
	switch {
	case err != nil:
		return err
	case !d.origin.Position.Before(rel.until):
		d.event.Kind, d.event.Relations = Unbound, []*catalog.Relation{rel.Relation}
		return nil
	case rel.target == nil:
		r.data = nil
	default:
		batch := d.batches.batchOf(rel.target, len(r.data))
		change := record.Change{Origin: d.origin, Op: op}
		if err := rel.images(batch, r, &change); err != nil {
			return err
		}
		batch.Changes = append(batch.Changes, change)
	}
	d.origin.Position.Ordinal++
	return nil
}

var errMarker = errors.New("a tuple has the wrong marker")

func (rel *relation) images(b *record.Batch, r *reader, c *record.Change) (err error) {
	marker := r.byte()
	if c.Op != record.Create && (marker == 'K' || marker == 'O') {
		c.KeyOnly = marker == 'K'
		if c.Before, err = rel.tuple(b, r, record.Row{}); err != nil || c.Op == record.Delete {
			return errors.Join(err, r.finish())
		}
		marker = r.byte()
	}
	if marker != 'N' || c.Op == record.Delete {
		return errMarker
	}
	if c.After, err = rel.tuple(b, r, c.Before); err != nil {
		return err
	}
	return r.finish()
}

func (rel *relation) tuple(b *record.Batch, r *reader, before record.Row) (record.Row, error) {
	t := rel.target
	if count := int(r.uint16()); count != len(rel.fields) {
		return record.Row{}, fmt.Errorf("the row has %d columns, and version %d of %s has %d", count, t.version, t.table, len(rel.fields))
	}
	row := b.NewRow()
	cells := row.Cells()
	for _, field := range rel.fields {
		switch kind := r.byte(); {
		case kind == 't':
			text := r.counted()
			if field >= 0 && !t.parsers[field](b, text, &cells[field]) {
				return record.Row{}, t.invalid(field)
			}
		case kind != 'n' && kind != 'u':
			return record.Row{}, fmt.Errorf("a value is of kind %q, not text", kind)
		case field < 0:
		case kind == 'n':
			cells[field] = record.NullCell()
		// An unchanged TOAST value is never NULL, so an old NULL is a column
		// that the old tuple leaves out.
		case before.Exists() && !before.Cells()[field].IsNull():
			cells[field] = before.Cells()[field]
		}
	}
	return row, nil
}
