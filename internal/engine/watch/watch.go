// Package watch polls the catalog for what the stream does not show: tables that
// come and go, and migrations that write no row events. It keeps the publication
// in step, and places each finding in the stream with a watermark.
package watch

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// Finding is how a selected name stands at its watermark.
type Finding struct {
	Name record.Table
	// Table is nil if no selected table has the name. Unless it has problems, its
	// shape is exact at the watermark.
	Table *catalog.Table
	// Empty says that a table new to the watcher has no rows but those that the
	// stream carries.
	Empty bool
	// AtStart says that the table was there when the run began.
	AtStart bool
}

// Watcher polls one database.
type Watcher struct {
	cfg        *config.Config
	db         *postgres.DB
	watermarks *postgres.Watermarks
	atStart    map[record.Table]bool

	mu sync.Mutex
	// known is what the loop has applied. A nil entry differs from any table.
	known map[record.Table]*catalog.Table
	// sent has the names with a finding on its way, which bounds them in a backlog.
	sent      map[record.Table]bool
	histories map[record.Table]catalog.History
}

// New makes a watcher that knows no table.
func New(cfg *config.Config, db *postgres.DB, watermarks *postgres.Watermarks) *Watcher {
	return &Watcher{
		cfg: cfg, db: db, watermarks: watermarks,
		known: map[record.Table]*catalog.Table{}, sent: map[record.Table]bool{}, histories: map[record.Table]catalog.History{},
	}
}

// Know records a table as the loop has it, so that only a difference is reported.
// A nil table asks for a finding in any case.
func (w *Watcher) Know(name record.Table, t *catalog.Table) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.known[name] = t
}

// KnowHistory records what has been published of a table, which says whether it
// has a topic and what its columns were called.
func (w *Watcher) KnowHistory(name record.Table, history catalog.History) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(history) == 0 {
		delete(w.histories, name)
		return
	}
	w.histories[name] = slices.Clone(history)
}

func (w *Watcher) historyOf(name record.Table) catalog.History {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.histories[name]
}

// Applied tells the watcher that the loop has applied one of its findings.
func (w *Watcher) Applied(f Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.sent, f.Name)
	if f.Table == nil {
		delete(w.known, f.Name)
	}
}

// Poll brings the publication up to date, and reports what has changed.
func (w *Watcher) Poll(ctx context.Context) error {
	tables, err := w.Publish(ctx)
	if err != nil {
		return err
	}
	if w.atStart == nil {
		w.atStart = map[record.Table]bool{}
		for _, t := range tables {
			w.atStart[t.Name] = true
		}
	}
	healthy, others := w.differences(tables)
	if len(others) > 0 {
		if err := pgx.BeginFunc(ctx, w.db, func(tx pgx.Tx) error { return w.send(ctx, tx, others) }); err != nil {
			return err
		}
	}
	return inGroups(healthy, func(group []*catalog.Table) error { return w.report(ctx, group) })
}

func (w *Watcher) differences(tables []*catalog.Table) (healthy []*catalog.Table, others []Finding) {
	w.mu.Lock()
	defer w.mu.Unlock()
	present := make(map[record.Table]bool, len(tables))
	for _, t := range tables {
		present[t.Name] = true
		switch known := w.known[t.Name]; {
		case w.sent[t.Name] || known != nil && Same(known, t):
		case len(t.Problems) > 0:
			others = append(others, Finding{Name: t.Name, Table: t})
		case w.awaitsPublication(t):
		default:
			healthy = append(healthy, t)
		}
	}
	for name := range w.known {
		if !present[name] && !w.sent[name] {
			others = append(others, Finding{Name: name})
			delete(w.atStart, name)
		}
	}
	return healthy, others
}

// Same reports whether two sightings of a table would give the same finding.
func Same(a, b *catalog.Table) bool {
	return reflect.DeepEqual(a.Fingerprint, b.Fingerprint) && slices.Equal(a.Problems, b.Problems)
}

func (w *Watcher) send(ctx context.Context, tx pgx.Tx, findings []Finding) error {
	w.mu.Lock()
	for _, f := range findings {
		w.sent[f.Name] = true
	}
	w.mu.Unlock()
	return w.watermarks.Write(ctx, tx, findings)
}
