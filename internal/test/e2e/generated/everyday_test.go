package generated_test

import "fmt"

// everyday are the migrations that pgcdc must prove harmless, if each has a poll to itself.
var everyday = []func(*generator){
	(*generator).addNullable, (*generator).dropPublished, (*generator).addLabel, (*generator).widen, (*generator).addIndex,
	(*generator).addConstraint, (*generator).grant, (*generator).createPartition, (*generator).vacuum,
}

func (g *generator) addNullable() { g.fill(g.add(g.unique("c"), pick(g, kinds), "")) }

func (g *generator) dropPublished() { g.drop(g.column(writable)) }

func (g *generator) widen() {
	c := g.column(ofKind("varchar("))
	if c == nil {
		g.add(g.unique("c"), "varchar(20)", "")
		return
	}
	c.kind = fmt.Sprintf("varchar(%d)", 20+g.next())
	g.alter("ALTER %s TYPE %s", c.name, c.kind)
}

func (g *generator) addIndex() { g.emit("CREATE INDEX ON %s (%s)", g.table.name, g.table.key) }

func (g *generator) addConstraint() { g.alter("ADD CHECK (%s >= 0)", g.table.key) }

func (g *generator) grant() {
	if c := g.column(writable); c != nil && g.oneIn(2) {
		g.emit("GRANT SELECT (%s) ON %s TO PUBLIC", c.name, g.table.name)
	} else {
		g.emit("GRANT SELECT ON %s TO PUBLIC", g.table.name)
	}
}

func (g *generator) vacuum() { g.emitAlone("VACUUM FULL %s", g.table.name) }
