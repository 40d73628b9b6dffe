package check

import (
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
)

// Two new servers give the same OID and transaction id to their first tables.
func TestAnOIDSharedByChanceIsNoClone(t *testing.T) {
	firstTable := func(names ...string) catalog.Fingerprint {
		f := catalog.Fingerprint{Shape: catalog.Shape{OID: firstUserOID}, Attributes: len(names), Stores: []catalog.Store{{OID: firstUserOID}}}
		for i, name := range names {
			f.Shape.Columns = append(f.Shape.Columns, catalog.Column{Name: name, Number: int16(i + 1), Type: catalog.Type{OID: pgtype.Int4OID}})
			f.Stores[0].Attributes = append(f.Stores[0].Attributes, catalog.Attribute{Number: int16(i + 1), Xmin: 730})
		}
		return f
	}
	production := firstTable("id", "a", "b")
	known := &state.Table{Fingerprint: &production}
	numberOf := func(staged catalog.Fingerprint, name string) int16 {
		migrated := asIfMigrated(staged, known)
		c, _ := migrated.Shape.Column(name)
		return c.Number
	}
	assert.EqualValues(t, 3, numberOf(firstTable("id", "b", "a"), "b"), "columns in another order are matched by name")

	renamed := firstTable("id", "c", "b")
	assert.EqualValues(t, 4, numberOf(renamed, "c"), "an untouched catalog row cannot have been renamed")
	renamed.Stores[0].Attributes[1].Xmin++
	assert.EqualValues(t, 2, numberOf(renamed, "c"))
}
