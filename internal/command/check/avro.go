package check

import (
	"fmt"
	"os"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/twmb/avro"

	"pgcdc/catalog"
	"pgcdc/internal/store/topics"
)

// reader compares a consumer's Avro schema with a source. It goes field by field,
// because Avro's own compatibility check stops at the first mismatch.
type reader struct {
	*source
	path string
	// seesKeyOnly says that it reads old images which hold nothing but the key.
	seesKeyOnly bool
}

// checkReader checks the Avro schema in a file, which may be an envelope's or a bare row's.
func (s *source) checkReader(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("a reader schema cannot be read: %w", err)
	}
	theirs, err := avro.Parse(string(text))
	if err != nil {
		return fmt.Errorf("%s is not an Avro schema: %w", path, err)
	}
	if !s.Registered() {
		return fmt.Errorf("%s is an Avro schema, and %s is published as JSON", path, s.Table)
	}
	_, value, err := topics.SchemasOf(s.Version)
	if err != nil {
		return err
	}
	ours, err := avro.Parse(value)
	if err != nil {
		return err
	}
	return (&reader{source: s, path: path}).check(ours.Root(), theirs.Root())
}

func (r *reader) check(written, read *avro.SchemaNode) error {
	if read.Type != "record" {
		return fmt.Errorf("%s is not the schema of a record", r.path)
	}
	writtenRow, readRow := rowOf(written), rowOf(read)
	switch {
	case readRow != read && r.Flat:
		r.note(Error, "sink", fmt.Sprintf("%s reads an envelope, and %s is published flat", r.path, r.Table), "keep only the row's record in "+r.path)
	case readRow != read:
		r.seesKeyOnly = fieldNamed(read, "before") >= 0 && !r.Shape.FullIdentity && !r.settings.Output.Debezium // which fills them in
		r.checkEnvelope(written, read)
	}
	for _, f := range readRow.Fields {
		if i := r.find(writtenRow, f); i >= 0 && i < r.Schema.Len() { // any others are added to a flat row
			r.checkField(r.columnOf(r.Schema.Field(i)), writtenRow.Fields[i], f, r.Schema.Field(i).Nullable)
		}
	}
	return nil
}

func (r *reader) checkEnvelope(written, read *avro.SchemaNode) {
	for _, f := range read.Fields {
		if f.Name == "before" || f.Name == "after" {
			continue
		}
		if i := r.find(written, f); i >= 0 {
			if err := resolves(&written.Fields[i].Type, &f.Type); err != nil {
				r.noteField(f, "cannot read the envelope: "+err.Error(), "remove it, or give it the type that pgcdc schema show --as avro prints")
			}
		}
	}
}

// find returns the position of the written field that a field reads. If there is
// none, the field needs a default.
func (r *reader) find(written *avro.SchemaNode, f avro.SchemaField) int {
	i := fieldNamed(written, append([]string{f.Name}, f.Aliases...)...)
	if i < 0 && !f.HasDefault {
		r.noteField(f, fmt.Sprintf("is required, and %s does not publish it", r.Table), "give it a default, or remove it")
	}
	return i
}

func (r *reader) checkField(c catalog.Column, written, read avro.SchemaField, nullable bool) {
	ours, _ := branches(&written.Type)
	theirs, takesNull := branches(&read.Type)
	fix := "give it the type " + formatType(&written.Type)
	if !takesNull && !c.NotNull {
		r.noteField(read, fmt.Sprintf("takes no null, and %s.%s can be NULL", r.Table, c.Name), fix)
	} else if !takesNull && nullable && r.seesKeyOnly {
		r.noteField(read, "takes no null, and the old image of a delete has only the key", fix)
	}
	loss := "reads nothing but null"
	for _, branch := range theirs {
		loss = misreading(c.Type, ours[0], branch)
		if loss == "" {
			return
		}
	}
	r.noteField(read, fmt.Sprintf("%s: %s.%s is %s", loss, r.Table, c.Name, c.Type.Name), fix)
}

func (r *reader) noteField(f avro.SchemaField, what, fix string) {
	r.note(Error, "sink", fmt.Sprintf("field %s of %s %s", f.Name, r.path, what), fmt.Sprintf("in %s, %s", r.path, fix))
}

// misreading says how a reader's type would distort a column's values, and is empty
// if it reads them correctly. Most readers ignore logical types when they resolve a
// schema, and then misplace a decimal's point or a time's unit.
func misreading(t catalog.Type, written, read *avro.SchemaNode) string {
	precision, scale, _ := t.Digits()
	switch decimal := written.LogicalType == "decimal"; {
	case decimal && (read.Type == "float" || read.Type == "double"):
		return "reads a decimal as a float"
	case decimal && read.LogicalType == "decimal" && read.Type == "bytes":
		if read.Scale != written.Scale {
			return fmt.Sprintf("has the scale %d, so it misplaces the point", read.Scale)
		}
		if read.Precision < precision-min(scale, 0) {
			return fmt.Sprintf("is narrower, with %d digits", read.Precision)
		}
		return ""
	case written.LogicalType == "timestamp-micros" && read.LogicalType == "local-timestamp-micros":
		return "reads an instant as a local time"
	case written.LogicalType != "" && read.LogicalType != "" && written.LogicalType != read.LogicalType:
		return fmt.Sprintf("reads %s as %s", written.LogicalType, read.LogicalType)
	case resolves(written, read) != nil:
		return fmt.Sprintf("cannot read %s as %s", written.Type, read.Type)
	case written.Type == "long" && narrowerNumber(floatTypes[read.Type], t):
		return "is narrower, as a " + read.Type
	}
	return ""
}

var floatTypes = map[string]catalog.Type{"float": {Base: pgtype.Float4OID}, "double": {Base: pgtype.Float8OID}}

func resolves(written, read *avro.SchemaNode) error {
	writer, err := written.Schema()
	if err != nil {
		return err
	}
	reader, err := read.Schema()
	if err != nil {
		return err
	}
	return avro.CheckCompatibility(writer, reader)
}

// rowOf returns the row's record of an envelope, and any other record itself.
func rowOf(record *avro.SchemaNode) *avro.SchemaNode {
	for _, f := range record.Fields {
		if types, _ := branches(&f.Type); (f.Name == "after" || f.Name == "before") && len(types) == 1 {
			// Going through a schema follows a reference to a named record.
			if row, err := types[0].Schema(); err == nil && row.Root().Type == "record" {
				return row.Root()
			}
		}
	}
	return record
}

func fieldNamed(record *avro.SchemaNode, names ...string) int {
	return slices.IndexFunc(record.Fields, func(f avro.SchemaField) bool { return slices.Contains(names, f.Name) })
}

// branches lists a union's alternatives other than null, and reports whether null is one.
func branches(t *avro.SchemaNode) (others []*avro.SchemaNode, null bool) {
	if t.Branches == nil {
		return []*avro.SchemaNode{t}, false
	}
	for i := range t.Branches {
		if t.Branches[i].Type != "null" {
			others = append(others, &t.Branches[i])
		}
	}
	return others, len(others) < len(t.Branches)
}

func formatType(t *avro.SchemaNode) string {
	schema, err := t.Schema()
	if err != nil {
		return t.Type
	}
	return schema.String()
}
