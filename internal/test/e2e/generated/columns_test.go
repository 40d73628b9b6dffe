package generated_test

import (
	"fmt"
	"slices"
	"strings"
)

type column struct {
	name, kind        string
	secret, generated bool
}

// columnNames are few, so that they change hands often.
var columnNames = []string{"a", "b", "c", "d", "e"}

var (
	nameMigrations = []func(*generator){
		(*generator).addColumn, (*generator).dropColumn, (*generator).renameColumn, (*generator).renameColumn,
		(*generator).swapColumns, (*generator).replaceColumn,
	}
	valueMigrations = []func(*generator){
		(*generator).addWithDefault, (*generator).changeDefault, (*generator).addGenerated, (*generator).dropExpression,
		(*generator).retype, (*generator).retype, (*generator).dropColumn, (*generator).vacuum,
	}
	typeMigrations = []func(*generator){
		(*generator).addLabel, (*generator).renameLabel, (*generator).alterDomain, (*generator).addEnumColumn, (*generator).retype,
	}
)

func anyColumn(*column) bool { return true }

func writable(c *column) bool { return !c.secret && !c.generated }

func ofKind(prefix string) func(*column) bool {
	return func(c *column) bool { return writable(c) && strings.HasPrefix(c.kind, prefix) }
}

// column picks one that fits, or nil.
func (g *generator) column(fits func(*column) bool) *column {
	columns := slices.DeleteFunc(slices.Clone(g.table.columns), func(c *column) bool { return !fits(c) })
	if len(columns) == 0 {
		return nil
	}
	return pick(g, columns)
}

// freeName may well be one that another column has had.
func (g *generator) freeName() string {
	names := slices.DeleteFunc(append(slices.Clone(columnNames), secretName), func(name string) bool {
		return slices.ContainsFunc(g.table.columns, func(c *column) bool { return c.name == name })
	})
	if len(names) == 0 {
		return g.unique("c")
	}
	return pick(g, names)
}

func (g *generator) add(name, kind, clause string) *column {
	g.alter("%s", strings.TrimSpace("ADD "+name+" "+kind+" "+clause))
	c := &column{name: name, kind: kind}
	g.table.columns = append(g.table.columns, c)
	return c
}

func (g *generator) drop(c *column) {
	if c != nil {
		g.alter("DROP %s", c.name)
		g.table.columns = slices.DeleteFunc(g.table.columns, func(other *column) bool { return other == c })
	}
}

func (g *generator) rename(c *column, name string) {
	g.alter("RENAME %s TO %s", c.name, name)
	c.name = name
}

func (g *generator) addColumn() { g.fill(g.add(g.freeName(), pick(g, kinds), "")) }

func (g *generator) addEnumColumn() { g.fill(g.add(g.freeName(), "mood", "")) }

func (g *generator) dropColumn() { g.drop(g.column(anyColumn)) }

func (g *generator) renameColumn() {
	c := g.column(anyColumn)
	if c == nil {
		return
	}
	was := c.name
	g.rename(c, g.freeName())
	if g.oneIn(4) {
		g.write()
		g.rename(c, was)
	}
}

func (g *generator) swapColumns() {
	x := g.column(anyColumn)
	y := g.column(func(c *column) bool { return c != x })
	if y == nil {
		return
	}
	for range 1 + g.IntN(2) {
		first, second := x.name, y.name
		g.rename(x, "spare")
		g.rename(y, first)
		g.rename(x, second)
		g.writes()
	}
}

// replaceColumn gives a dropped column's name to a new column, or to an old one.
func (g *generator) replaceColumn() {
	old := g.column(anyColumn)
	if old == nil {
		return
	}
	g.drop(old)
	if heir := g.column(anyColumn); heir != nil && g.oneIn(2) {
		g.rename(heir, old.name)
		g.write()
		g.add(g.freeName(), heir.kind, "")
	} else {
		g.add(old.name, old.kind, "")
	}
}

func (g *generator) addWithDefault() {
	kind := pick(g, kinds)
	// The second is volatile, and so rewrites the table.
	c := g.add(g.freeName(), kind, "DEFAULT "+g.value(kind, pick(g, []string{"1", "(random() * 0)::int"})))
	if g.oneIn(3) {
		g.alter("ALTER %s DROP DEFAULT", c.name)
	}
}

func (g *generator) changeDefault() {
	if c := g.column(writable); c != nil {
		g.alter("ALTER %s SET DEFAULT %s", c.name, g.value(c.kind, "1"))
	}
}

func (g *generator) addGenerated() {
	g.add(g.freeName(), "int", fmt.Sprintf("GENERATED ALWAYS AS (%s * 2) STORED", g.table.key)).generated = true
}

func (g *generator) generatedColumn() *column {
	return g.column(func(c *column) bool { return c.generated })
}

func (g *generator) dropExpression() {
	if g.generatedColumn() == nil {
		g.addGenerated()
	}
	c := g.generatedColumn()
	g.alter("ALTER %s DROP EXPRESSION", c.name)
	c.generated = false
}

func (g *generator) retype() {
	c := g.column(func(c *column) bool { return !c.generated })
	if c == nil {
		return
	}
	switch n := g.IntN(4); {
	case c.secret:
		c.kind = pick(g, []string{"text", "varchar", "varchar(99)"})
		g.alter("ALTER %s TYPE %s", c.name, c.kind)
	case n == 0 && c.kind == "int":
		c.kind = pick(g, []string{"bigint", "amount", "numeric(10, 2)"})
		g.alter("ALTER %s TYPE %s", c.name, c.kind)
	case n <= 1:
		c.kind = "text"
		g.alter("ALTER %[1]s DROP DEFAULT, ALTER %[1]s TYPE text", c.name)
	default:
		c.kind = pick(g, []string{c.kind, pick(g, kinds)})
		g.alter("ALTER %[1]s DROP DEFAULT, ALTER %[1]s TYPE %[2]s USING %[3]s", c.name, c.kind, g.value(c.kind, g.table.key))
	}
}

// useLabel writes a label, if a column takes it.
func (g *generator) useLabel(label string) {
	if c := g.column(ofKind("mood")); c != nil {
		if c.kind == "mood[]" {
			label = "{" + label + "}"
		}
		g.emit("UPDATE %s SET %s = '%s' WHERE %s", g.table.name, c.name, label, g.someRows())
	}
}

func (g *generator) addLabel() {
	label := g.unique("label")
	g.emitAlone("ALTER TYPE mood ADD VALUE '%s'", label)
	g.labels = append(g.labels, label)
	g.useLabel(label)
}

func (g *generator) renameLabel() {
	i := g.IntN(len(g.labels))
	names := []string{g.unique("label"), g.labels[i]}
	for _, name := range names[:1+g.IntN(2)] {
		g.emit("ALTER TYPE mood RENAME VALUE '%s' TO '%s'", g.labels[i], name)
		g.labels[i] = name
		g.useLabel(name)
	}
}

// alterDomain may add a column that takes its values from the domain's default.
func (g *generator) alterDomain() {
	g.emit("ALTER DOMAIN amount %s", pick(g, []string{g.unique("SET DEFAULT "), "DROP DEFAULT", "ADD CHECK (VALUE >= 0)"}))
	if g.oneIn(2) {
		g.add(g.freeName(), "amount", "")
	}
}
