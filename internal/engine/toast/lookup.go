package toast

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"pgcdc/decode"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

const (
	lookupBytes     = 4 << 20
	firstLookupRows = 16
	// The loop waits for a lookup, so it must give up on a lock at once.
	lockTimeoutMillis = 5
	// A forced lookup is tried this often, since most locks are brief.
	forcedAttempts = 10
	forcedPause    = 50 * time.Millisecond
)

// lookup is the last read of the table.
type lookup struct {
	rows     map[string]*storedRow // by key; every key that was asked for
	fields   []int                 // the positions that were asked for
	dropped  []int                 // those of them whose columns have been dropped
	snapshot postgres.Snapshot
	failed   bool // the table could not be read
	limit    int
}

// storedRow is a row as the table has it.
type storedRow struct {
	cells []record.Cell // nil if the row is gone; unsent where its column is
	xmin  uint32
	order int // among the keys asked for
	// firstCommand says that the row is from its transaction's first write, so no
	// change of that transaction came before it.
	firstCommand bool
	// last is its last waiting change, and complete that no more can follow in
	// that change's transaction.
	last     record.Position
	complete bool
}

type outcome uint8

const (
	filled outcome = iota
	later
	unreadable
)

// fromTable fills the first change's missing values, reading ahead for the rest.
func (f *Filler) fromTable(ctx context.Context, changes []record.Change, held []record.Cell, p Progress) (outcome, error) {
	c := &changes[0]
	for attempt := 1; !f.answers(c, p); attempt++ {
		err := f.read(ctx, changes, p)
		locked := postgres.Busy(err)
		gone := errors.Is(err, errGone) || postgres.Is(err, postgres.BadReference, postgres.BadValue, postgres.NoSuchSchema)
		switch {
		case err != nil && !locked && !gone:
			return later, err
		case err == nil && f.answers(c, p):
		case !gone && !p.Force:
			return later, nil
		case gone || attempt == forcedAttempts:
			f.lookup.failed = true
		default:
			time.Sleep(forcedPause)
		}
	}
	if f.lookup.failed {
		return unreadable, nil
	}
	row := f.lookup.rows[string(f.keyOf(c.After))]
	f.stored = row.cells
	exact := row.xmin == c.XID && (row.firstCommand || row.complete && row.last == c.Position)
	result := filled
	for i, cell := range row.cells {
		switch into := &c.After.Cells()[i]; {
		case into.Sent() || held != nil && held[i].Sent():
		case slices.Contains(f.lookup.dropped, i): // no later read could have it either
		case !cell.Sent():
			result = unreadable
		case exact:
			*into = cell
		default:
			*into = cell.AsReread()
		}
	}
	return result, nil
}

// answers reports whether the last read is enough to fill a change in.
func (f *Filler) answers(c *record.Change, p Progress) bool {
	l := &f.lookup
	row := l.rows[string(f.keyOf(c.After))]
	if row == nil || l.failed {
		return row != nil
	}
	for i, cell := range c.After.Cells() {
		if !cell.Sent() && !slices.Contains(l.fields, i) {
			return false
		}
	}
	// Whether a later change of the same transaction wrote the row shows only at its end.
	undecided := row.xmin == c.XID && !row.firstCommand && !row.complete
	return l.snapshot.Sees(c.XID) && (p.Force || !undecided)
}

// want chooses the keys and fields to read, and starts a new lookup.
func (f *Filler) want(changes []record.Change, p Progress) (keys [][]string) {
	l := &f.lookup
	*l = lookup{rows: map[string]*storedRow{}, fields: slices.Clone(f.mapping.Key), limit: l.limit}
	for n := range changes {
		c := &changes[n]
		if !c.After.Exists() {
			continue
		}
		wanted := len(keys) < l.limit && !c.After.Whole() && missing(c.After, f.held(c))
		key := f.keyOf(c.After)
		if wanted && l.rows[string(key)] == nil {
			l.rows[string(key)], keys = &storedRow{order: len(keys)}, append(keys, c.After.Texts(f.mapping.Key))
		}
		row := l.rows[string(key)]
		if row == nil {
			continue
		}
		row.last, row.complete = c.Position, c.XID != p.Open
		for i, cell := range c.After.Cells() {
			if !cell.Sent() && !slices.Contains(l.fields, i) {
				l.fields = append(l.fields, i)
			}
		}
	}
	return keys
}

func (f *Filler) read(ctx context.Context, changes []record.Change, p Progress) error {
	keys := f.want(changes, p)
	table, err := f.locate(ctx, f.db)
	if err != nil {
		return err
	}
	lock := postgres.Lock{Names: []record.Table{table.Name}, OIDs: []uint32{f.mapping.Version.Shape.OID}, TimeoutMillis: lockTimeoutMillis}
	return f.db.Locked(ctx, lock, func(r postgres.Read) error {
		locked, err := f.locate(ctx, r)
		if err != nil || locked.Name != table.Name {
			return err // with no snapshot, nothing is answered
		}
		if err := f.readRows(ctx, r, locked, keys); err != nil {
			return err
		}
		f.lookup.snapshot = r.Snapshot
		return nil
	})
}

func (f *Filler) readRows(ctx context.Context, tx pgx.Tx, table located, keys [][]string) error {
	l, width := &f.lookup, len(f.mapping.Key)
	fields, columns := table.present(f.mapping.Target.Columns(), l.fields)
	l.dropped = table.dropped(f.mapping.Target.Columns(), l.fields)
	if len(fields) < width || !slices.Equal(fields[:width], f.mapping.Key) {
		return errGone
	}
	target, err := decode.NewTarget(f.mapping.Version, columns)
	if err != nil {
		return err
	}
	memory, size, found := &record.Batch{}, 0, 0
	q := postgres.Select(&table.Table, columns).In(columns[:width], keys)
	if table.showsWriter {
		q.Also("xmin", "cmin = '0' AND xmax = '0'") // a later writer or locker overwrites cmin
	} else {
		q.Also("0", "false") // no change has that transaction, so every value counts as reread
	}
	err = q.Each(ctx, tx, func(values [][]byte) (bool, error) {
		read, err := target.Row(target.Prepare(memory), values[:len(columns)])
		if err != nil {
			return false, err
		}
		cells := make([]record.Cell, len(f.mapping.Target.Columns()))
		for n, i := range fields {
			cells[i] = read.Cells()[n].Clone() // on its own, so that the cache can keep it
		}
		whole, _ := record.RowOf(f.mapping.Target.Schema(), cells) // a cell for each column
		if row := l.rows[string(f.keyOf(whole))]; row != nil {
			xmin, _ := strconv.ParseUint(string(values[len(columns)]), 10, 32)
			row.cells, row.xmin, row.firstCommand = cells, uint32(xmin), string(values[len(columns)+1]) == "t"
		}
		size, found = size+read.Size(), found+1
		return size <= 4*lookupBytes || found == len(keys), nil
	})
	l.limit = max(min(4*l.limit, lookupBytes*max(found, 1)/max(size, 1), lookupBytes/256), 1)
	if err == nil && size > 4*lookupBytes && found < len(keys) {
		// The rows were far larger than those before, and the read was cut short.
		return f.readFewer(ctx, tx, table, keys)
	}
	return err
}

func (f *Filler) readFewer(ctx context.Context, tx pgx.Tx, table located, keys [][]string) error {
	keys = keys[:min(f.lookup.limit, len(keys)-1)]
	for key, row := range f.lookup.rows {
		row.cells = nil
		if row.order >= len(keys) {
			delete(f.lookup.rows, key)
		}
	}
	return f.readRows(ctx, tx, table, keys)
}
