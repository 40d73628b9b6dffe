package check

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
	"pgcdc/internal/command/sink"
	"pgcdc/internal/config"
	"pgcdc/record"
)

// checkSink notes what a sink cannot take. It returns an error only if the sink cannot be read.
func (s *source) checkSink(ctx context.Context, sinks *sink.Finder, declared config.Sink) error {
	if declared.Avro != "" {
		return s.checkReader(declared.Avro)
	}
	t, err := sinks.Find(ctx, declared)
	if err != nil {
		return err
	}
	var filled []string
	err = t.DB.QueryRow(ctx, `SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = $1 AND attidentity <> '')`, t.Shape.OID).Scan(&filled)
	if err != nil {
		return fmt.Errorf("%s cannot be read: %w", t.Label, err)
	}
	for _, f := range s.Schema.Fields() {
		from := s.columnOf(f)
		if to, ok := t.Column(f.Name); ok {
			filled = append(filled, to.Name)
			s.checkSinkColumn(t, from, to)
		} else if _, old := s.atBaseline(from); !old && from.Number != 0 {
			s.note(Warning, "sink", fmt.Sprintf("%s lacks column %s, which was added to %s", t.Label, f.Name, s.Table),
				fmt.Sprintf("ALTER TABLE %s ADD COLUMN %s %s;", t.Name.SQL(), record.Identifier(f.Name), portableName(from.Type)))
		}
	}
	for _, c := range t.Shape.Columns {
		if c.NotNull && !c.HasDefault && !slices.Contains(filled, c.Name) {
			s.note(Error, "sink", fmt.Sprintf("%s requires column %s, which %s does not publish", t.Label, c.Name, s.Table),
				allowNull(t, c, "   (or give it a default)"))
		}
	}
	return nil
}

var derivedTypes = map[record.Type]uint32{
	record.String: pgtype.TextOID, record.Int64: pgtype.Int8OID, record.Float64: pgtype.Float8OID, record.Bool: pgtype.BoolOID,
	record.Timestamp: pgtype.TimestamptzOID, record.Bytes: pgtype.ByteaOID, record.JSON: pgtype.JSONBOID,
}

// columnOf gives a published field as a column, which is NOT NULL if no published row has a NULL there.
func (s *source) columnOf(f record.Field) catalog.Column {
	name := f.Name
	for _, k := range s.Key {
		if k.Field == f.Name {
			name = k.Column
		}
	}
	c, ok := s.Shape.Column(name)
	if !ok || !s.settings.Publishes(&s.Shape, c) {
		c = catalog.Column{Name: name, Type: catalog.Type{Base: derivedTypes[f.Type], Name: f.TypeName()}}
	}
	contract := s.settings.Contract
	c.NotNull = c.NotNull || !f.Nullable || contract != nil && contract.Fields[f.Name].Required && contract.OnViolation != config.Log
	return c
}

func (s *source) checkSinkColumn(t *sink.Table, from, to catalog.Column) {
	note := func(what, fix string) {
		s.note(Error, "sink", fmt.Sprintf("column %s of %s %s", to.Name, t.Label, what), fix)
	}
	theirs := fmt.Sprintf("%s.%s", s.Table, from.Name)
	if to.NotNull && !from.NotNull {
		note(fmt.Sprintf("is NOT NULL, and %s can be NULL", theirs), allowNull(t, to, ""))
	}
	if labels := missingLabels(from.Type, to.Type); len(labels) > 0 {
		var statements []string
		for _, label := range labels {
			statements = append(statements, fmt.Sprintf("ALTER TYPE %s ADD VALUE %s;", strings.TrimSuffix(to.Type.Cast, "[]"), label))
		}
		note(fmt.Sprintf("lacks the enum label %s of %s", strings.Join(labels, ", "), theirs), strings.Join(statements, " "))
	}
	if loss := lossOf(from.Type, to.Type); loss != "" {
		note(fmt.Sprintf("is %s and %s is %s, so it %s", to.Type.Name, theirs, from.Type.Name, loss), widen(t, to, from.Type))
	}
}

func allowNull(t *sink.Table, c catalog.Column, remark string) string {
	if slices.Contains(t.Shape.Key, c.Name) {
		return "give the sink the same primary key as its source" // a key's column cannot be made nullable
	}
	return alterColumn(t, c, "DROP NOT NULL") + remark
}

// widen gives the SQL that widens a sink's column. The new type keeps the values that
// are there, and still accepts what the sink's consumer writes.
func widen(t *sink.Table, c catalog.Column, source catalog.Type) string {
	if isText(c.Type) && !isText(source) {
		source = catalog.Type{Base: pgtype.TextOID, Delimiter: source.Delimiter}
	}
	alter := alterColumn(t, c, "TYPE "+portableName(source))
	if c.Type.Base == pgtype.TimestampOID {
		// The session's zone says which instants the local times were, also inside an array.
		return "SET TimeZone = 'UTC'; " + alter
	}
	return alter
}

// lossOf says what a sink's type does to a source's values, if it cannot hold them all.
func lossOf(from, to catalog.Type) string {
	length, limited := to.Length()
	holder, isNumber := capacityOf(to)
	switch {
	case (from.Delimiter == 0) != (to.Delimiter == 0):
		return ""
	case from.Base == pgtype.TimestamptzOID && to.Base == pgtype.TimestampOID:
		return "stores an instant as a local time"
	case holder.float && (from.Base == pgtype.NumericOID || from.Base == catalog.MoneyOID):
		return "stores a decimal as a float"
	case narrowerNumber(to, from), limited && length < longestText(from), isNumber && isText(from):
		return "is narrower"
	}
	return ""
}

// missingLabels lists, as SQL literals, the labels of one enum that another lacks.
func missingLabels(from, to catalog.Type) (missing []string) {
	if !from.IsEnum() || !to.IsEnum() {
		return nil
	}
	has := slices.Collect(maps.Values(to.Labels))
	for _, label := range slices.Sorted(maps.Values(from.Labels)) {
		if !slices.Contains(has, label) {
			missing = append(missing, literal(label))
		}
	}
	return missing
}

func alterColumn(t *sink.Table, c catalog.Column, action string) string {
	return fmt.Sprintf("ALTER TABLE %s ALTER COLUMN %s %s;", t.Name.SQL(), record.Identifier(c.Name), action)
}

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }
