package engine

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/table"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// router hands each row, TRUNCATE and watermark of the stream to its table, in order.
//
// Only the catalog can say whose a new relation is. The router then waits in a lane of its own,
// and holds every table that the answer may be. All that is for a held table queues in that
// lane, and the other tables go on.
type router struct {
	cfg     *config.Config
	db      *postgres.DB
	decoder *decode.Decoder
	tables  *table.Set
	state   *state.State
	// resumed is where the session took over. Before it, only lagging tables have rows to publish.
	resumed record.Position

	// placed is the latest word on each relation. The state may not have it yet, since tables lag.
	placed map[uint32]placement
	// met has the last description of each relation, to tell a new one.
	met map[uint32]*catalog.Relation

	lane *lane.Lane
	// queued has the relations that the lane has anything about.
	queued map[uint32]bool
	// held has the descriptions whose tables are held.
	held map[*catalog.Relation]bool
}

// placement says whose topic a relation's rows belong on.
type placement struct {
	// table is nil if they are passed over.
	table *table.Table
	leaf  bool
	// until is the first position at which the relation has to be placed anew.
	until record.Position
	// former is the table that has lost the relation, if no other has it yet.
	former *table.Table
}

func newRouter(cfg *config.Config, db *postgres.DB, decoder *decode.Decoder, tables *table.Set, writer *commit.Writer, lanes *lane.Set) *router {
	r := &router{
		cfg: cfg, db: db, decoder: decoder, tables: tables, state: writer.State(), resumed: writer.Resumed(),
		placed: map[uint32]placement{}, met: map[uint32]*catalog.Relation{}, queued: map[uint32]bool{}, held: map[*catalog.Relation]bool{},
	}
	r.lane = lanes.NewLane("", r.takeQueued)
	tables.Unplaced = r.lane
	return r
}

// row deals with a row that the decoder has not taken.
func (r *router) row(event *decode.Event) error {
	relation, at := event.Relations[0], event.Origin
	row := lane.Row{Origin: at, Source: lane.Source{Relation: relation}, Message: event.Row}
	p, free := r.free(relation, at)
	row.Leaf = p.leaf
	switch unbound := event.Kind == decode.Unbound; {
	case !free:
		r.hold(relation, at)
		r.lane.Park(row)
	case p.table == nil && unbound:
		return r.decoder.Bind(relation.OID, nil, p.until)
	case p.table == nil:
	case at.Position.Before(p.table.Resume()) && unbound:
		return r.decoder.Bind(relation.OID, nil, p.table.Resume())
	default:
		if unbound {
			if direct, err := p.table.Direct(row.Source, p.until); direct {
				return err
			}
		}
		p.table.Park(row)
	}
	r.decoder.Skip()
	return nil
}

// free reports whether a relation's place is known, and nothing in the lane has to come first.
func (r *router) free(relation *catalog.Relation, at record.Origin) (p placement, free bool) {
	if r.queued[relation.OID] {
		return p, false
	}
	p, known := r.known(relation, at.Position)
	return p, known && (p.table == nil || !p.table.Held())
}

// hold keeps all that may concern a relation's table behind what is about to be queued.
func (r *router) hold(relation *catalog.Relation, at record.Origin) {
	if r.held[relation] {
		return
	}
	if len(r.held) == 0 {
		r.tables.HoldPartitioned(at, r.lane)
	}
	r.held[relation] = true
	r.holdRelation(relation.OID, at)
	if t := r.tables.Find(relation.Name); t != nil {
		t.Hold(at, r.lane)
	}
}

func (r *router) holdRelation(oid uint32, at record.Origin) {
	r.queued[oid] = true
	r.decoder.UnbindRelation(oid)
	for _, stored := range r.state.TablesOf(oid) {
		r.tables.Get(stored.Name).Hold(at, r.lane)
	}
	if t := r.placed[oid].table; t != nil {
		t.Hold(at, r.lane)
	}
}

// releaseIfDone ends the holds once the lane is empty.
func (r *router) releaseIfDone() {
	if len(r.held) > 0 && r.lane.Idle() {
		r.tables.Release()
		clear(r.queued)
		clear(r.held)
	}
}

// takeQueued hands over the rows that come first in the lane, as far as their tables are known.
func (r *router) takeQueued() error {
	window, err := r.lane.Rows()
	if err != nil {
		return err
	}
	done := 0
	for row := range window.All() {
		p, known := r.known(row.Relation, row.Position)
		if !known {
			r.lane.Drop(window, done)
			return r.place(row.Relation, row.Origin)
		}
		row.Leaf = p.leaf
		if p.table != nil {
			p.table.Park(row)
		}
		done++
	}
	r.lane.Drop(window, done)
	return nil
}

func (r *router) truncate(relations []*catalog.Relation, at record.Origin) error {
	truncate := func() error {
		oids, tables := map[uint32]bool{}, map[*table.Table]bool{}
		for _, relation := range relations {
			if _, known := r.known(relation, at.Position); !known {
				if err := r.place(relation, at); err != nil {
					return err
				}
			}
			oids[relation.OID], tables[r.placed[relation.OID].table] = true, true
		}
		delete(tables, nil)
		for t := range tables {
			t.Truncate(oids, at)
		}
		return nil
	}
	mustQueue := func(relation *catalog.Relation) bool {
		_, free := r.free(relation, at)
		return !free
	}
	if !slices.ContainsFunc(relations, mustQueue) {
		return truncate()
	}
	for _, relation := range relations {
		r.hold(relation, at)
	}
	r.lane.Do(at, truncate)
	return nil
}

func (r *router) step(step *backfill.Step, at record.Origin) {
	if t := r.tables.Find(step.Table); t == nil || !t.Held() {
		r.tables.ApplyStep(step, at)
		return
	}
	r.lane.Do(at, func() error {
		r.tables.ApplyStep(step, at)
		return nil
	})
}

func (r *router) findings(findings []watch.Finding, at record.Origin) {
	if r.lane.Idle() {
		r.applyFindings(findings, at)
		return
	}
	for _, f := range findings {
		r.tables.Get(f.Name).Hold(at, r.lane)
		if f.Table != nil {
			for _, oid := range f.Table.Relations() {
				r.holdRelation(oid, at)
			}
		}
	}
	r.lane.Do(at, func() error {
		r.applyFindings(findings, at)
		return nil
	})
}

func (r *router) applyFindings(findings []watch.Finding, at record.Origin) {
	for _, f := range findings {
		r.placeFound(f, at)
	}
	r.tables.ApplyFindings(findings, at)
}
