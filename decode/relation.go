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

func (d *Decoder) relation(oid uint32) (*relation, error) {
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
	rel, err := d.relation(oid)
	if err != nil {
		return err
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
