package toast

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"pgcdc/decode"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// lockedFor is how long a table that was locked is left alone.
const lockedFor = time.Second

// storedRow is a row as the table has it.
type storedRow struct {
	cells []record.Cell // unsent where a column was not read
	xmin  uint32
	// firstCommand says that the row is from its transaction's first write, so no
	// change of that transaction came before it.
	firstCommand bool
}

// readTable reads the wanted rows, each from its own partition. One that cannot be read is no error.
func (l *Lookup) readTable(ctx context.Context) (err error) {
	byView := map[*view][]*want{}
	for _, w := range l.wants {
		if w.view.table != nil && (w.view.showsWriter || l.keepsRowsOff()) {
			byView[w.view] = append(byView[w.view], w)
		}
	}
	if len(byView) > 0 && time.Now().After(l.lockedUntil) {
		err = l.db.Briefly(ctx, func(tx pgx.Tx) error {
			for v, wants := range byView {
				if err := l.readRelation(ctx, tx, v, wants); err != nil || l.cutShort() {
					return err
				}
			}
			return nil
		})
	}
	for _, w := range l.wants {
		w.asked = w.stored != nil || !l.cutShort()
	}
	switch {
	case postgres.Busy(err):
		l.lockedUntil = time.Now().Add(lockedFor)
	case postgres.Is(err, postgres.BadReference, postgres.BadValue, postgres.NoSuchSchema):
		for v := range byView {
			v.outdated = true // a name may have changed
		}
	default:
		return err
	}
	return nil
}

func (l *Lookup) readRelation(ctx context.Context, tx pgx.Tx, v *view, wants []*want) (err error) {
	width := len(l.Mapping.Key)
	fields, columns := v.readable(l.fieldsOf(wants))
	if len(fields) <= width || !slices.Equal(fields[:width], l.Mapping.Key) {
		return nil
	}
	reader := postgres.Reader{Table: v.table, Columns: columns}
	if !v.location.Found() {
		if v.location, err = reader.Locate(ctx, tx, v.relation.OID); !v.location.Found() {
			return err
		}
	}
	target, err := decode.NewTarget(l.Mapping.Version, columns)
	if err != nil {
		return err
	}
	rows := map[string]*storedRow{}
	err = l.query(reader, v, wants).Each(ctx, tx, func(values [][]byte) (bool, error) {
		// Each row has memory of its own, so that the cache can keep it.
		read, err := target.Row(target.Prepare(&record.Batch{}), values[:len(columns)])
		if err != nil {
			return false, err
		}
		xmin, _ := strconv.ParseUint(string(values[len(columns)]), 10, 32)
		row := &storedRow{make([]record.Cell, len(v.columns)), uint32(xmin), string(values[len(columns)+1]) == "t"}
		for n, i := range fields {
			row.cells[i] = read.Cells()[n]
		}
		complete, _ := record.RowOf(l.Mapping.Target.Schema(), row.cells) // a cell for each column
		rows[l.rowKey(complete)], l.bytes, l.rows = row, l.bytes+read.Size(), l.rows+1
		return !l.cutShort(), nil
	})
	for _, w := range wants {
		w.stored = rows[w.key]
		if w.isStored() {
			w.values = w.stored.cells
		}
	}
	return err
}

// fieldsOf lists the key's fields, and then those that any of some changes lacks.
func (l *Lookup) fieldsOf(wants []*want) []int {
	fields := slices.Clone(l.Mapping.Key)
	for _, w := range wants {
		for _, i := range w.missing {
			if !slices.Contains(fields, i) {
				fields = append(fields, i)
			}
		}
	}
	return fields
}

func (l *Lookup) query(reader postgres.Reader, v *view, wants []*want) *postgres.Query {
	var keys [][]string
	var writers []uint32
	for _, w := range wants {
		keys, writers = append(keys, w.texts), append(writers, w.XID)
	}
	q := reader.QueryAt(v.location, v.relation.OID).Unaltered(v.table.Shape.OID, reader.Columns).In(reader.Columns[:len(l.Mapping.Key)], keys)
	if !v.showsWriter {
		return q.Also("0", "false") // no change has that transaction
	}
	if !l.keepsRowsOff() {
		q.WrittenBy(slices.Compact(writers)) // no other version is of use
	}
	return q.Also("xmin", "cmin = '0' AND xmax = '0'") // a later writer or locker overwrites cmin
}

// isStored reports whether the table has the missing values as the change left them.
func (w *want) isStored() bool {
	row := w.stored
	if row == nil || row.xmin != w.XID {
		return false
	}
	return !slices.ContainsFunc(w.missing, func(i int) bool {
		// A rewrite makes every row its own transaction's, with no event.
		mayBeRewritten := !w.view.recallable[i] && w.view.columns[i].Stamp == w.XID
		return !row.cells[i].Sent() || !row.firstCommand && (!w.last || mayBeRewritten)
	})
}
