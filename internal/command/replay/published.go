package replay

import (
	"context"
	"log/slog"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// published looks up, in the live topics, the changes whose unchanged large values are
// missing from the WAL. It must be asked in the order of each table's changes.
type published struct {
	history  *pointintime.History
	out      *output
	routes   map[*catalog.Version]*emit.Route
	cursors  map[string][]cursor
	boundary *pointintime.Boundary // at the replay's start; nil until it is needed
	warned   map[record.Table]bool
}

func newPublished(h *pointintime.History, out *output) *published {
	return &published{history: h, out: out, routes: map[*catalog.Version]*emit.Route{}, cursors: map[string][]cursor{}, warned: map[record.Table]bool{}}
}

// complete maps a change that lacks a value. The filter and the contract may have
// judged that very value, so the published record decides for them too.
func (p *published) complete(ctx context.Context, m *mapping.Mapping, c *record.Change) ([]record.Change, error) {
	v := m.Version
	if len(v.Key) == 0 {
		return apply(m, []record.Change{*c})
	}
	key := m.PublishedKey(c.After)
	row, found, err := p.find(ctx, v, key, c.Position)
	if err != nil {
		return nil, err
	}
	if !found {
		leftOut, err := p.wasLeftOut(ctx, m)
		if err != nil {
			return nil, err
		}
		if !leftOut {
			p.warn(v.Table, c.Position)
			return apply(m, []record.Change{*c})
		}
		if !c.MovesKey(m.Key) {
			return nil, nil
		}
	}
	mapped := record.Change{Origin: c.Origin, Op: c.Op, After: row}
	if !row.Exists() {
		mapped.Op, mapped.Before, mapped.KeyOnly = record.Delete, key, true
	}
	if c.Before.Exists() {
		mapped.Before, mapped.KeyOnly = m.PublishedKey(c.Before), true
	}
	return []record.Change{mapped}, nil
}

// find gives the row that a key was left with at a position, and none if it was deleted.
func (p *published) find(ctx context.Context, v *catalog.Version, key record.Row, at record.Position) (row record.Row, found bool, err error) {
	if p.routes[v] == nil {
		if p.routes[v], err = topics.Route(p.out.env.Config, v, kafka.Topic{Partitions: p.out.contents.Partitions[v.Topic]}, topics.Publisher{}); err != nil {
			return row, false, err
		}
	}
	if p.cursors[v.Topic] == nil {
		for _, partition := range p.history.Partitions(v.Topic) {
			p.cursors[v.Topic] = append(p.cursors[v.Topic], cursor{Partition: partition})
		}
	}
	encoded, err := p.routes[v].Format.EncodeKey(key)
	partition := p.routes[v].PartitionOf(encoded)
	if err != nil || partition >= len(p.cursors[v.Topic]) {
		return row, false, err
	}
	row, found, err = p.cursors[v.Topic][partition].find(ctx, encoded, at)
	return reshape(row, v.Schema), found, err
}

// wasLeftOut reports whether a missing record means that the filter or the contract left
// the row out, or that the pipeline left it to a backfill.
// That is certain only if the topic has retained all records since the start.
func (p *published) wasLeftOut(ctx context.Context, m *mapping.Mapping) (_ bool, err error) {
	if p.boundary == nil {
		if p.boundary, err = p.history.Boundary(ctx, p.out.contents.From); err != nil {
			return false, err
		}
	}
	return p.boundary.RequireRetained(m.Version.Topic) == nil, nil
}

func (p *published) warn(table record.Table, at record.Position) {
	if !p.warned[table] {
		slog.Warn("large values that an update did not change are unavailable: Kafka no longer has their records", "table", table, "first", at)
	}
	p.warned[table] = true
}
