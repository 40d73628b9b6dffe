package live

import (
	"context"
	"fmt"
	"slices"

	"pgcdc/catalog"
)

// readableCatalogs lists those of the catalogs in shellKinds that the database has.
const readableCatalogs = `ARRAY(SELECT k.relname::text FROM pg_class k JOIN pg_namespace s ON s.oid = k.relnamespace
	WHERE k.relname IN ('hypertable', 'pg_dist_partition')
	  AND (s.nspname, k.relname) IN (('_timescaledb_catalog', 'hypertable'), ('pg_catalog', 'pg_dist_partition'))
	  AND has_schema_privilege(s.oid, 'USAGE') AND has_table_privilege(k.oid, 'SELECT'))`

// shellKinds describes, by the name of an extension's catalog, the tables whose rows
// that extension keeps elsewhere.
var shellKinds = map[string]struct{ query, cause string }{
	"hypertable": {
		`SELECT c.oid FROM _timescaledb_catalog.hypertable h JOIN pg_namespace n ON n.nspname = h.schema_name
		JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = h.table_name`,
		"is a TimescaleDB hypertable, whose rows are in its chunks",
	},
	"pg_dist_partition": {
		`SELECT logicalrelid::oid FROM pg_catalog.pg_dist_partition`,
		"is a distributed table of Citus, whose rows are in its shards",
	},
}

// refuseShells gives such tables one problem in place of their others, whose fixes would not help.
func refuseShells(ctx context.Context, q Querier, catalogs []string, tables []*catalog.Table) error {
	for _, name := range catalogs {
		var shells []uint32
		if err := q.QueryRow(ctx, "SELECT ARRAY("+shellKinds[name].query+")").Scan(&shells); err != nil {
			return fmt.Errorf("read the catalog %s: %w", name, err)
		}
		for _, t := range tables {
			if !slices.Contains(shells, t.Shape.OID) {
				continue
			}
			t.Hypertable, t.Children = name == "hypertable", nil
			t.Problems = []catalog.Problem{{
				Kind:  catalog.Unsafe,
				Cause: fmt.Sprintf("table %s %s, so its topic would be empty", t.Name, shellKinds[name].cause),
				Fix:   "add it to the setting exclude; a view over it can be read with the setting poll",
			}}
		}
	}
	return nil
}
