// Package selection finds the tables that the settings choose, and what keeps any of
// them from being published.
package selection

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// Matching describes the tables whose names the settings match, in a fixed number
// of queries. It needs no state, and [Select] does the rest.
func Matching(ctx context.Context, cfg *config.Config, db *postgres.DB) (tables []*catalog.Table, entries []live.Entry, err error) {
	err = db.Consistently(ctx, func(tx pgx.Tx) error {
		if entries, err = live.List(ctx, tx); err != nil {
			return err
		}
		var oids []uint32
		for _, e := range entries {
			if cfg.Selects(e.Name) && (e.Streams() || cfg.For(e.Name).Poll != nil) {
				oids = append(oids, e.OID)
			}
		}
		tables, err = db.Tables(ctx, tx, oids...)
		return err
	})
	return tables, entries, err
}

// Select keeps those of the matching tables that are to be published, and adjusts them.
func Select(cfg *config.Config, tables []*catalog.Table, historyOf func(record.Table) catalog.History) []*catalog.Table {
	tables = slices.DeleteFunc(tables, func(t *catalog.Table) bool {
		// A recovery publishes before it knows any history.
		added := cfg.Publication == "" && t.Membership != 0
		return t.Extension && !added && !Insists(cfg, t.Name, historyOf(t.Name))
	})
	for _, t := range tables {
		Adjust(cfg, t, historyOf(t.Name))
	}
	return tables
}

// Insists reports whether a matching table is published even if it belongs to an
// extension. A wildcard skips such tables, so it must be named, or have a topic already:
// that topic's consumers would not notice if it stopped.
func Insists(cfg *config.Config, name record.Table, history catalog.History) bool {
	return len(history) > 0 || cfg.Names(name)
}

// Adjust makes a table's problems those that it has under its settings. A polled
// source is never published, and a column that is left out is never read.
func Adjust(cfg *config.Config, t *catalog.Table, history catalog.History) {
	poll := cfg.For(t.Name).Poll
	if poll != nil {
		t.Membership, t.Publication, t.KeyConstraint, t.Stores = 0, 0, 0, nil
		if !t.Hypertable { // a poll reads only the table's own rows
			t.Problems = only(catalog.Unreadable, t.Problems)
		}
	} else if t.Access.ComesWithOwner {
		t.Problems = append(only(catalog.Unpublished, t.Problems), ChildProblems(cfg, t)...)
		return
	}
	t.Problems = append(t.Problems, ChildProblems(cfg, t)...)
	t.Problems = append(t.Problems, mapping.SettingsOf(cfg, t.Name).AccessProblems(t, history, poll)...)
}

// ChildProblems reports the children that the settings neither select nor exclude. A query
// of their parent shows their rows, and its topic does not.
func ChildProblems(cfg *config.Config, t *catalog.Table) []catalog.Problem {
	var missed []record.Table
	for _, child := range t.Children {
		captured := cfg.Selects(child.Name) && (!child.Foreign || cfg.For(child.Name).Poll != nil)
		if !captured && !slices.ContainsFunc(cfg.Exclude, func(p config.Pattern) bool { return p.Match(child.Name) }) {
			missed = append(missed, child.Name)
		}
	}
	if len(missed) == 0 {
		return nil
	}
	return []catalog.Problem{{
		Kind:  catalog.Inherited,
		Cause: fmt.Sprintf("table %s is inherited by %s, whose rows would be on no topic", t.Name, catalog.List(missed)),
		Fix:   "add each child to the setting tables, which gives it a topic of its own, or to exclude",
	}}
}

func only(kind catalog.ProblemKind, problems []catalog.Problem) []catalog.Problem {
	return slices.DeleteFunc(problems, func(p catalog.Problem) bool { return p.Kind != kind })
}
