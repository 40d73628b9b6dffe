package generated_test

import (
	"fmt"
	"strings"
)

// kinds are the types of columns. Text is there often, since like columns are the easiest to confuse.
var kinds = []string{"text", "text", "text", "text", "int", "int", "varchar(20)", "numeric(10, 2)", "mood", "mood[]", "amount", "jsonb", "timestamptz"}

// value is an expression of a kind, which varies with an integer expression where it can.
func (g *generator) value(kind, from string) string {
	switch n := g.next(); {
	case kind == "mood":
		return fmt.Sprintf("'%s'::mood", pick(g, g.labels))
	case kind == "mood[]":
		return fmt.Sprintf("'{%s,%s}'::mood[]", pick(g, g.labels), pick(g, g.labels))
	case kind == "jsonb":
		return fmt.Sprintf("jsonb_build_array(%s, %d)", from, n)
	case kind == "timestamptz":
		return fmt.Sprintf("to_timestamp(%s + %d)", from, n)
	case kind == "text" || strings.HasPrefix(kind, "varchar"):
		return fmt.Sprintf("('v%d-' || %s)", n, from)
	default:
		return fmt.Sprintf("(%s + %d)", from, n)
	}
}

// largeValue does not compress enough to stay in its row.
func (g *generator) largeValue() string {
	return fmt.Sprintf("(SELECT string_agg(md5((n + %d)::text), '') FROM generate_series(1, 150) n)", g.next())
}

// insertion adds a row for each key that a function returns.
func (g *generator) insertion(into, keys string) string {
	names, values := []string{g.table.key}, []string{"g"}
	for _, c := range g.table.columns {
		if writable(c) {
			names, values = append(names, c.name), append(values, g.value(c.kind, "g"))
		}
	}
	return fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s g", into, strings.Join(names, ", "), strings.Join(values, ", "), keys)
}

// newKey is in a partition's range. Unlike the first rows' keys, it is no multiple of 3.
func (g *generator) newKey(partition int) int { return partitionWidth*partition + 3*(g.next()%330) + 1 }

func (g *generator) newKeys(partition int) string {
	key := g.newKey(partition)
	return fmt.Sprintf("generate_series(%d, %d)", key, key+1)
}

func (g *generator) somePartition() int {
	if g.partitioned() {
		return pick(g, g.table.partitions)
	}
	return g.IntN(2)
}

func (g *generator) someRows() string { return fmt.Sprintf("%s %% 7 = %d", g.table.key, g.IntN(7)) }

func (g *generator) writes() {
	for range g.IntN(3) {
		g.write()
	}
}

func (g *generator) write() {
	t, c := g.table, g.column(writable)
	switch n := g.IntN(10); {
	case n < 3 || c == nil:
		g.emit("%s", g.insertion(t.name, g.newKeys(g.somePartition())))
	case n == 3:
		g.emit("DELETE FROM %s WHERE %s %% 11 = %d", t.name, t.key, g.IntN(11))
	case n == 4:
		g.emit("UPDATE %[1]s SET %[2]s = %[3]d WHERE %[2]s = (SELECT max(%[2]s) FROM %[1]s)", t.name, t.key, g.newKey(g.somePartition()))
	case n == 5:
		g.emit("UPDATE %s SET %s = NULL WHERE %s", t.name, c.name, g.someRows())
	case n == 6 && c.kind == "text":
		g.emit("UPDATE %s SET %s = %s WHERE %s", t.name, c.name, g.largeValue(), g.someRows())
	default:
		g.fill(c)
	}
}

func (g *generator) fill(c *column) {
	g.emit("UPDATE %s SET %s = %s WHERE %s", g.table.name, c.name, g.value(c.kind, g.table.key), g.someRows())
}
