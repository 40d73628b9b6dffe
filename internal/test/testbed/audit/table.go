package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// A tuple is a row as Postgres prints it, in a form that can key a map. Each
// cell is "=text", or empty for NULL, and ends with a byte that no text holds.
type tuple string

const cellEnd = "\x00"

func appendCell(row, text []byte) []byte {
	if text != nil {
		row = append(append(row, '='), text...)
	}
	return append(row, cellEnd...)
}

// cells returns the tuple's values, each nil or a string.
func (t tuple) cells() (cells []any) {
	for cell := range strings.SplitAfterSeq(string(t), cellEnd) {
		switch {
		case cell == cellEnd:
			cells = append(cells, nil)
		case cell != "":
			cells = append(cells, cell[1:len(cell)-1])
		}
	}
	return cells
}

type table struct {
	conn    *pgconn.PgConn
	from    string // what follows FROM
	columns []column
	// masks give what the topic must have for a column's text.
	masks map[string]func(text []byte) string
}

type column struct {
	Name      string
	Type      string // under its domains and without its modifier, so that a cast cannot round or cut
	Delimiter string // between array elements
	Generated bool
}

// wireType is the type in which the wire format carries the column.
func (c column) wireType() string {
	return cmp.Or(map[string]string{"real": "float8", "real[]": "float8[]", "money": "numeric"}[c.Type], c.Type)
}

const columnsQuery = `
WITH RECURSIVE typed AS (
	SELECT attnum, attname, attgenerated, atttypid AS type FROM pg_attribute
	WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
	UNION ALL
	SELECT attnum, attname, attgenerated, typbasetype FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
)
SELECT attname::text, format_type(type, -1), typdelim::text, attgenerated <> ''
FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum`

func describeTable(ctx context.Context, tx pgx.Tx, name string) (*table, error) {
	t := &table{conn: tx.Conn().PgConn()}
	// A partition's rows go to its root's topic, but an heir's rows go to its own.
	err := tx.QueryRow(ctx, `SELECT CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || oid::regclass::text
		FROM pg_class WHERE oid = $1::text::regclass`, name).Scan(&t.from)
	if err != nil {
		return nil, err
	}
	rows, _ := tx.Query(ctx, columnsQuery, name) // CollectRows returns the error
	t.columns, err = pgx.CollectRows(rows, pgx.RowToStructByPos[column])
	return t, err
}

// scan calls visit for each row of the table for which the condition holds.
func (t *table) scan(ctx context.Context, where string, visit func(tuple)) error {
	selected := make([]string, len(t.columns))
	for i, c := range t.columns {
		selected[i] = pgx.Identifier{c.Name}.Sanitize()
		if t.masks[c.Name] == nil {
			selected[i] += "::" + c.wireType()
		}
	}
	sql := fmt.Sprintf("SELECT %s FROM %s WHERE %s", strings.Join(selected, ", "), t.from, cmp.Or(where, "true"))
	result := t.conn.ExecParams(ctx, sql, nil, nil, nil, nil)
	var row []byte
	for result.NextRow() {
		row = row[:0]
		for i, text := range result.Values() {
			if mask := t.masks[t.columns[i].Name]; mask != nil && text != nil {
				text = []byte(mask(text))
			}
			row = appendCell(row, text)
		}
		visit(tuple(row))
	}
	_, err := result.Close()
	return err
}

// print has Postgres read the events' After rows and print them as it prints its own.
func (t *table) print(ctx context.Context, events []Event) ([]tuple, error) {
	tuples := make([]tuple, 0, len(events))
	for chunk := range slices.Chunk(events, 5000) {
		rows := make([][]byte, len(chunk))
		for _, c := range t.columns {
			if err := t.printColumn(ctx, c, chunk, rows); err != nil {
				return nil, fmt.Errorf("column %s: %w", c.Name, err)
			}
		}
		for _, row := range rows {
			tuples = append(tuples, tuple(row))
		}
	}
	return tuples, nil
}

// printColumn appends one cell to each event's row.
func (t *table) printColumn(ctx context.Context, c column, events []Event, rows [][]byte) error {
	if t.masks[c.Name] != nil {
		c.Type = "text"
	}
	literals, exacts := make([]any, len(events)), make([]any, len(events))
	for i, e := range events {
		switch value, exact := e.value(c.Name, false); {
		case exact:
			exacts[i] = value
		case e.texts != nil && value != nil:
			literals[i] = literal(jsonValue(e.texts[c.Name], c.Type), c.Delimiter)
		case value != nil:
			literals[i] = literal(value, c.Delimiter)
		}
	}
	sql := fmt.Sprintf(`SELECT coalesce(exact::%[1]s::%[2]s, literal::%[2]s)
		FROM unnest($1::text[], $2::text[]) WITH ORDINALITY AS u (exact, literal, n) ORDER BY n`, c.Type, c.wireType())
	result := t.conn.ExecParams(ctx, sql, [][]byte{[]byte(literal(exacts, ",")), []byte(literal(literals, ","))}, nil, nil, nil)
	for i := 0; result.NextRow(); i++ {
		rows[i] = appendCell(rows[i], result.Values()[0])
	}
	_, err := result.Close()
	return err
}
