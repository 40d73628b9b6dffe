package live

import (
	"context"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
)

// MoneyDecimalsSetting is the session setting that says how many decimals the database's
// currency has, since values are printed under another locale. Without it there are two.
const MoneyDecimalsSetting = "pgcdc.money_decimals"

const typesQuery = `
WITH RECURSIVE used(oid, parts) AS (
	SELECT 0::oid, $1::oid[]
	UNION
	SELECT t.oid, array_remove(
		ARRAY[t.typbasetype, t.typelem]
		|| ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = t.typrelid AND attnum > 0 ORDER BY attnum)
		|| ARRAY(SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)), 0::oid)
	FROM used u JOIN pg_type t ON t.oid = ANY (u.parts)
)
SELECT t.oid, format_type(t.oid, -1), n.nspname, t.typbasetype, t.typtypmod,
	CASE WHEN t.typoutput = 'array_out'::regproc THEN t.typelem ELSE 0::oid END, t.typdelim, u.parts,
	(SELECT json_object_agg(e.oid, e.enumlabel) FROM pg_enum e WHERE e.enumtypid = t.oid),
	coalesce((SELECT string_agg(attnum::text, ',' ORDER BY attnum) FROM pg_attribute
		WHERE attrelid = t.typrelid AND attnum > 0 AND NOT attisdropped), ''),
	coalesce((SELECT json_object_agg(e.oid, e.xmin::text::bigint) FROM pg_enum e WHERE e.enumtypid = t.oid),
		(SELECT json_build_object(oid::text, relnatts) FROM pg_class WHERE oid = t.typrelid)),
	has_schema_privilege(n.oid, 'USAGE'),
	CASE WHEN t.oid = 'money'::regtype THEN coalesce(current_setting('` + MoneyDecimalsSetting + `', true)::int - 2, 0) ELSE 0 END
FROM used u JOIN pg_type t ON t.oid = u.oid JOIN pg_namespace n ON n.oid = t.typnamespace`

type typeRow struct {
	OID          uint32
	Cast         string
	Namespace    string
	Base         uint32
	BaseModifier int32
	Element      uint32
	Delimiter    byte
	Parts        []uint32
	Labels       map[uint32]string
	Members      string
	Stamps       map[uint32]uint32
	CanName      bool
	MoneyShift   int
}

// typeSet holds some types and every type inside them.
type typeSet map[uint32]typeRow

func readTypes(ctx context.Context, q Querier, oids []uint32) (typeSet, error) {
	rows, _ := q.Query(ctx, typesQuery, oids)
	list, err := pgx.CollectRows(rows, pgx.RowToStructByPos[typeRow])
	if err != nil {
		return nil, fmt.Errorf("read types: %w", err)
	}
	types := make(typeSet, len(list))
	for _, t := range list {
		types[t.OID] = t
	}
	return types, nil
}

// Types describes the types of a relation's columns. One that has been dropped
// since is taken from known if it is there, and is otherwise read as text. The error
// is a [catalog.Problem] if the relation is a partition whose rows lack a column of its table.
func Types(ctx context.Context, q Querier, r *catalog.Relation, known []catalog.Column) ([]catalog.Type, error) {
	oids, modifiers := make([]uint32, len(r.Columns)), make([]int32, len(r.Columns))
	for i, c := range r.Columns {
		oids[i], modifiers[i] = c.Type, c.Modifier
	}
	var names, lacking []string
	err := q.QueryRow(ctx, `SELECT ARRAY(SELECT format_type(o, m) FROM unnest($1::oid[], $2::int[]) u(o, m)),
		(SELECT `+generatedAlone+` FROM pg_class c WHERE c.oid = $3)`, oids, modifiers, r.OID).Scan(&names, &lacking)
	if err != nil {
		return nil, fmt.Errorf("read type names: %w", err)
	}
	if len(lacking) > 0 {
		return nil, catalog.Problem{Kind: catalog.Unsafe, Cause: fmt.Sprintf("column %q was generated in its partition %s only", lacking[0], r.Name)}
	}
	set, err := readTypes(ctx, q, oids)
	if err != nil {
		return nil, err
	}
	types := make([]catalog.Type, len(oids))
	for i, c := range r.Columns {
		types[i] = set.resolve(c.Type, c.Modifier, names[i])
		for _, old := range known {
			if old.Type.OID == c.Type && old.Type.Modifier == c.Modifier {
				types[i] = old.Type
			}
		}
	}
	return types, nil
}

func (s typeSet) resolve(oid uint32, modifier int32, name string) catalog.Type {
	t := catalog.Type{OID: oid, Modifier: modifier, Name: name, Base: pgtype.TextOID, BaseModifier: -1, Cast: "text"}
	if _, exists := s[oid]; !exists {
		return t
	}
	t.Base, t.BaseModifier = s.underDomains(oid, modifier)
	base := s[t.Base]
	if base.CanName {
		t.Cast = base.Cast
	}
	if base.CanName && base.Namespace != "pg_catalog" {
		t.Namespace = base.Namespace
	}
	if base.Element != 0 {
		t.Delimiter = s[base.Element].Delimiter
		t.Base, t.BaseModifier = s.underDomains(base.Element, t.BaseModifier)
	}
	t.MoneyShift = s[t.Base].MoneyShift
	s.collectParts(oid, &t)
	return t
}

func (s typeSet) underDomains(oid uint32, modifier int32) (base uint32, baseModifier int32) {
	for s[oid].Base != 0 {
		oid, modifier = s[oid].Base, s[oid].BaseModifier
	}
	return oid, modifier
}

func (s typeSet) collectParts(oid uint32, into *catalog.Type) {
	row := s[oid]
	if len(row.Labels) > 0 {
		if into.Labels == nil {
			into.Labels = map[uint32]string{}
		}
		maps.Copy(into.Labels, row.Labels)
	}
	if row.Members != "" {
		into.Members += "(" + row.Members + ")"
	}
	for _, part := range row.Parts {
		s.collectParts(part, into)
	}
}

func (s typeSet) addStamps(oid uint32, into *catalog.Fingerprint) {
	if row := s[oid]; len(row.Stamps) > 0 {
		if into.TypeStamps == nil {
			into.TypeStamps = map[uint32]uint32{}
		}
		maps.Copy(into.TypeStamps, row.Stamps)
	}
	for _, part := range s[oid].Parts {
		s.addStamps(part, into)
	}
}
