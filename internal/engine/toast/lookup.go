package toast

import (
	"context"
	"errors"
	"iter"
	"slices"

	"pgcdc/catalog"
	"pgcdc/record"
)

const (
	// A lookup aims at lookupBytes of values, and is cut short at maxLookupBytes.
	lookupBytes     = 3 << 20
	maxLookupBytes  = 2 * lookupBytes
	firstLookupRows = 4
	// maxRelations keeps one transaction's locks within Postgres's default allowance.
	maxRelations = 20
)

// Waiting is a change that has not been published, and the relation that it is of.
type Waiting struct {
	record.Change
	Relation *catalog.Relation
	// Leaf says that the relation is a partition.
	Leaf bool
}

// Ahead yields a table's next changes. Each is valid until the following one. It ends with a
// zero change whose XID is that of a transaction which may have more, or 0.
type Ahead = iter.Seq[Waiting]

// Lookup is what the table and the topic have for some waiting changes. Close it soon.
type Lookup struct {
	*Filler
	wants      []*want
	byPosition map[record.Position]*want
	// inexact has what the topic gave for the keys whose last change could not be made exact.
	inexact map[string]finding
	// bytes is the size of the values found.
	bytes, rows int
}

// want is a change that lacks values.
type want struct {
	Waiting // without its rows
	view    *view
	missing []int
	// key is the row's after the change, and texts is that for a query.
	key   string
	texts []string
	// old is its key before, as that is published. It is set if no earlier waiting change has the row.
	old record.Row
	// last says that no later change of its transaction has the row.
	last bool
	// queued says that its key is waiting to be read again.
	queued bool

	// asked says that the table has answered, and stored is the row that it has, if any.
	asked  bool
	stored *storedRow
	topic  finding
	// values is set once all the missing ones are exact.
	values []record.Cell
}

// LookUp looks for the values that the first of a table's next changes lacks, and reads ahead for the others.
func (f *Filler) LookUp(ahead Ahead) (*Lookup, error) {
	for brief := true; ; brief = false {
		if !f.lookups.TryAcquire(1) {
			err := f.Waiter.Await("the lookups of other tables", func(ctx context.Context) error { return f.lookups.Acquire(ctx, 1) })
			if err != nil {
				return nil, err
			}
		}
		l := &Lookup{Filler: f, byPosition: map[record.Position]*want{}, inexact: map[string]finding{}}
		err := l.run(ahead, brief)
		if err == nil {
			return l, nil
		}
		l.Close()
		if errors.Is(err, errIndexBehind) {
			err = f.buildIndex()
		}
		if err != nil {
			return nil, err
		}
	}
}

// Close lets another table have a lookup.
func (l *Lookup) Close() { l.lookups.Release(1) }

func (l *Lookup) run(ahead Ahead, brief bool) error {
	l.plan(ahead)
	if err := l.lookAtCatalog(); err != nil {
		return err
	}
	if err := l.Waiter.Await("large values from the table", l.readTable); err != nil {
		return err
	}
	if err := l.askTopic(brief); err != nil {
		return err
	}
	// Growth is gradual, since rows past the bound are read and thrown away.
	l.limit = max(min(4*l.limit, lookupBytes*max(l.rows, 1)/max(l.bytes, 1), lookupBytes/256), 1)
	if l.cutShort() {
		l.limit = max(min(l.limit, len(l.wants)/2), 1)
	}
	return nil
}

func (l *Lookup) cutShort() bool { return l.bytes > maxLookupBytes }

// plan chooses the changes to look up.
func (l *Lookup) plan(ahead Ahead) {
	// latest has the rows that changes have touched, with the want of the last such change if it has one.
	latest, complete, relations := map[string]*want{}, map[string]bool{}, map[uint32]bool{}
	for c := range ahead {
		if c.Relation == nil {
			for _, w := range l.wants {
				w.last = w.last && w.XID != c.XID
			}
			return
		}
		oldKey, newKey := l.rowKey(oldRow(&c.Change)), l.rowKey(c.Row())
		_, touched := latest[oldKey]
		for _, key := range []string{oldKey, newKey} {
			if w := latest[key]; w != nil && w.XID == c.XID {
				w.last = false
			}
			latest[key] = nil
		}
		// The cache will have what an earlier change has shown in full.
		inHand := complete[oldKey] || !l.lacks(&c.Change, l.held(&c.Change))
		complete[newKey] = inHand
		if hasRoom := len(l.wants) < l.limit && (relations[c.Relation.OID] || len(relations) < maxRelations); !inHand && hasRoom {
			latest[newKey], relations[c.Relation.OID] = l.want(c, newKey, !touched), true
		}
	}
}

func (f *Filler) rowKey(row record.Row) string { return string(row.AppendKey(nil, f.Mapping.Key)) }

func (l *Lookup) want(c Waiting, key string, first bool) *want {
	w := &want{Waiting: c, key: key, texts: c.After.Texts(l.Mapping.Key), last: true}
	w.Before, w.After = record.Row{}, record.Row{}
	for i, cell := range c.After.Cells() {
		if !cell.Sent() {
			w.missing = append(w.missing, i)
		}
	}
	if first {
		w.old = l.Mapping.PublishedKey(oldRow(&c.Change))
	}
	l.wants, l.byPosition[c.Position] = append(l.wants, w), w
	return w
}

// Covers reports whether the lookup may have something for a change at a position, or after it.
func (l *Lookup) Covers(p record.Position) bool {
	return len(l.wants) > 0 && !l.wants[len(l.wants)-1].Position.Before(p)
}

// pass notes a change that needs nothing from the lookup.
func (l *Lookup) pass(c *record.Change) {
	if l != nil && len(l.inexact) > 0 {
		delete(l.inexact, l.rowKey(c.Row()))
	}
}

// answer gives the values for a change, where it has any.
func (l *Lookup) answer(c *record.Change) ([]record.Cell, Outcome) {
	if l == nil || l.byPosition[c.Position] == nil {
		return nil, NeedsLookup
	}
	w := l.byPosition[c.Position]
	if w.values != nil {
		l.pass(c)
		return w.values, Ready
	}
	if w.asked && !w.old.Exists() {
		w.topic = l.inexact[l.rowKey(oldRow(c))]
	}
	if w.topic == notAsked {
		return nil, NeedsLookup
	}
	l.inexact[w.key] = w.topic
	if w.topic == doubtful || l.Stored.AwaitsRows() || !l.keepsRowsOff() {
		return nil, Withheld
	}
	return l.inexactValues(w)
}

// keepsRowsOff reports whether settings may keep a row's state off the topic.
func (f *Filler) keepsRowsOff() bool {
	return f.Partial || f.Mapping.Selective() || f.Route.OmitOversized
}

// inexactValues is the best that can be had for a row that settings have kept off the topic.
func (l *Lookup) inexactValues(w *want) (values []record.Cell, outcome Outcome) {
	if w.topic == absent && !l.Partial && l.Mapping.FiltersOnlyOn(w.missing) {
		return nil, Ready // the filter left the row out for values that it still has
	}
	values = make([]record.Cell, l.Mapping.Target.Schema().Len())
	for _, i := range w.missing {
		switch {
		case w.stored != nil && w.stored.cells[i].Sent():
			values[i] = w.stored.cells[i].AsReread()
		case w.topic != absent && l.Mapping.Selective():
			values[i] = record.OpaqueCell(nil) // the filter has passed it before
		}
	}
	if slices.ContainsFunc(w.missing, func(i int) bool { return !values[i].Reread() }) {
		outcome = Lacking
	}
	return values, outcome
}
