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
	// alone is a list of only that relation, which saves making one for each event.
	alone []*catalog.Relation
	// Binding has no target if the rows are skipped.
	Binding
	until record.Position // the binding's end; zero while there is none
}

// Binding decodes the rows of one relation as those of a target.
type Binding struct {
	target  *Target
	fields  []int // by column: its place in the target's rows, or -1
	dropped []*record.Cell
}

// Dropped lists the cells of the last change whose values the stream has dropped for their size.
// Each holds that size as a number, and must be replaced.
func (bound *Binding) Dropped() []*record.Cell { return bound.dropped }

// NewBinding matches columns as [Decoder.Bind] does.
func NewBinding(r *catalog.Relation, target *Target) (*Binding, error) {
	fields, err := target.match(r)
	return &Binding{target: target, fields: fields}, err
}

// OpOf is the operation of an [Event.Row].
func OpOf(message []byte) record.Op {
	switch message[0] {
	case 'I':
		return record.Create
	case 'D':
		return record.Delete
	}
	return record.Update
}

// Change decodes an [Event.Row] into the memory of a batch that the target has prepared.
func (bound *Binding) Change(b *record.Batch, at record.Origin, message []byte) (record.Change, error) {
	r, c := reader{data: message}, record.Change{Origin: at, Op: OpOf(message)}
	r.byte()
	r.uint32() // the relation
	if _, err := bound.images(b, &r, &c); err != nil {
		return c, fmt.Errorf("row at LSN %s: %w", at.LSN, err)
	}
	return c, nil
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

// UnbindRelation ends a relation's binding, so that its next row comes out as Unbound.
func (d *Decoder) UnbindRelation(oid uint32) {
	if rel := d.relations[oid]; rel != nil {
		rel.until = record.Position{}
	}
}
