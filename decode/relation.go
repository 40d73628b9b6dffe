package decode

import (
	"fmt"
	"math"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Forever is the end of a binding that only a Relation message can end.
var Forever = record.Position{Commit: math.MaxUint64}

type relation struct {
	*catalog.Relation
	target *Target         // nil skips the rows
	until  record.Position // the binding's end; zero while there is none
	fields []int           // by column: its place in the target's rows, or -1
}

func (d *Decoder) describe(r *reader) {
	rel := &catalog.Relation{OID: r.uint32(), Name: record.Table{Schema: r.string(), Name: r.string()}}
	rel.FullIdentity = r.byte() == 'f'
	for count := r.uint16(); count > 0 && !r.truncated; count-- {
		rel.Columns = append(rel.Columns, catalog.RelationColumn{
			Identity: r.byte()&1 != 0, Name: r.string(), Type: r.uint32(), Modifier: int32(r.uint32()),
		})
	}
	if d.relations == nil {
		d.relations = map[uint32]*relation{}
	}
	d.relations[rel.OID] = &relation{Relation: rel}
}

func (d *Decoder) relation(r *reader) (*relation, error) {
	oid := r.uint32()
	rel := d.relations[oid]
	if rel == nil {
		return nil, fmt.Errorf("relation %d has not been described", oid)
	}
	return rel, nil
}

// Bind sends a relation's rows before the position until to a target, or skips
// them if it is nil. Columns are matched by name, and those that the target
// lacks are never parsed. Partitions may share a target.
func (d *Decoder) Bind(oid uint32, target *Target, until record.Position) error {
	rel := d.relations[oid]
	if rel == nil {
		return fmt.Errorf("relation %d has not been described", oid)
	}
	if target != nil {
		fields, err := target.match(rel.Relation)
		if err != nil {
			return err
		}
		rel.fields = fields
	}
	rel.target, rel.until = target, until
	return nil
}

// Unbind ends every binding to a target, so that the next row of each of its
// relations comes out as Unbound. A nil target means the skipped relations.
func (d *Decoder) Unbind(target *Target) {
	for _, rel := range d.relations {
		if rel.target == target {
			rel.until = record.Position{}
		}
	}
}
