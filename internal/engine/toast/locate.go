package toast

import (
	"context"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/record"
)

var errGone = errors.New("the table or its key is gone")

// located is a table under its present names, which a backlog may not have reached.
type located struct {
	catalog.Table
	columns []locatedColumn
	// showsWriter says that the role may read the system columns, which a grant of
	// only some columns does not include.
	showsWriter bool
}

type locatedColumn struct {
	Name     string
	Number   int16
	Type     uint32
	Modifier int32
}

func (f *Filler) locate(ctx context.Context, q live.Querier) (t located, err error) {
	err = q.QueryRow(ctx, `
		SELECT n.nspname, c.relname, c.relkind = 'p', (
			SELECT json_agg(json_build_object('name', attname, 'number', attnum, 'type', atttypid::bigint, 'modifier', atttypmod))
			FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
			(SELECT coalesce(bool_and(has_column_privilege(c.oid, name, 'SELECT')), false) FROM unnest('{xmin,cmin,xmax}'::text[]) name)
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = $1`, f.mapping.Version.Shape.OID,
	).Scan(&t.Name.Schema, &t.Name.Name, &t.Partitioned, &t.columns, &t.showsWriter)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errGone
	}
	return t, err
}

// present returns those of the fields whose columns are still there with the
// same type, and the columns under their present names.
func (t located) present(all []catalog.Column, fields []int) (kept []int, columns []catalog.Column) {
	for _, i := range fields {
		c := all[i]
		for _, now := range t.columns {
			if (now.Number == c.Number || c.Number == 0 && now.Name == c.Name) && now.Type == c.Type.OID &&
				(now.Modifier == c.Type.Modifier || c.Type.Field("").Refinement != record.Decimal) {
				c.Name = now.Name
				kept, columns = append(kept, i), append(columns, c)
			}
		}
	}
	return kept, columns
}

// dropped returns those of the fields whose columns are known to be gone.
func (t located) dropped(all []catalog.Column, fields []int) []int {
	return slices.DeleteFunc(slices.Clone(fields), func(i int) bool {
		return all[i].Number == 0 || slices.ContainsFunc(t.columns, func(now locatedColumn) bool { return now.Number == all[i].Number })
	})
}
