package decode

import (
	"errors"
	"fmt"
	"slices"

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
		d.event.Kind, d.event.Relations = Unbound, rel.alone
		return nil
	case rel.target == nil:
		r.data = nil
	default:
		batch := d.batches.batchOf(rel.target, len(r.data))
		change := record.Change{Origin: d.origin, Op: op}
		complete, err := rel.images(batch, r, &change)
		if err != nil {
			return err
		}
		if len(rel.dropped) > 0 && !d.CompleteOnly {
			return errors.New("a value has been dropped for its size")
		}
		if (!complete || len(rel.dropped) > 0) && d.CompleteOnly {
			d.event.Kind, d.event.Relations = Incomplete, rel.alone
			return nil
		}
		batch.Changes = append(batch.Changes, change)
	}
	d.origin.Position.Ordinal++
	return nil
}

var errMarker = errors.New("a tuple has the wrong marker")

// images also reports whether the new row, if there is one, has every value.
func (bound *Binding) images(b *record.Batch, r *reader, c *record.Change) (complete bool, err error) {
	bound.dropped = nil
	marker := r.byte()
	if c.Op != record.Create && (marker == 'K' || marker == 'O') {
		c.KeyOnly = marker == 'K'
		if c.Before, _, err = bound.tuple(b, r, record.Row{}); err != nil || c.Op == record.Delete {
			return true, errors.Join(err, r.finish())
		}
		marker = r.byte()
	}
	if marker != 'N' || c.Op == record.Delete {
		return false, errMarker
	}
	if c.After, complete, err = bound.tuple(b, r, c.Before); err != nil {
		return false, err
	}
	return complete, r.finish()
}

func (bound *Binding) tuple(b *record.Batch, r *reader, before record.Row) (row record.Row, complete bool, err error) {
	t := bound.target
	if count := int(r.uint16()); count != len(bound.fields) {
		return row, false, fmt.Errorf("the row has %d columns, and version %d of %s has %d", count, t.version, t.table, len(bound.fields))
	}
	row, complete = b.NewRow(), true
	cells := row.Cells()
	for _, field := range bound.fields {
		switch kind := r.byte(); {
		case kind == 't':
			text := r.counted()
			if field >= 0 && !t.parsers[field](b, text, &cells[field]) {
				return row, false, t.invalid(field)
			}
		case kind == 'x':
			if length := r.uint32(); field >= 0 {
				cells[field], bound.dropped = record.IntCell(int64(length)), append(bound.dropped, &cells[field])
			}
		case kind != 'n' && kind != 'u':
			return row, false, fmt.Errorf("a value is of kind %q, not text", kind)
		case field < 0:
		case kind == 'n':
			cells[field] = record.NullCell()
		// An unchanged TOAST value is never NULL, so an old NULL is a column
		// that the old tuple leaves out.
		case before.Exists() && !before.Cells()[field].IsNull():
			cells[field] = before.Cells()[field]
			if slices.Contains(bound.dropped, &before.Cells()[field]) {
				bound.dropped = append(bound.dropped, &cells[field])
			}
		default:
			complete = false
		}
	}
	return row, complete, nil
}
