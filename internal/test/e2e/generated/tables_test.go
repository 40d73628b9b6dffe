package generated_test

var tableMigrations = []func(*generator){
	(*generator).renameTable, (*generator).renameTable, (*generator).swapTable, (*generator).recreateTable,
	(*generator).moveSchema, (*generator).truncate, (*generator).becomePartition,
}

func (g *generator) renameTo(name string) {
	g.alter("RENAME TO %s", name)
	g.table.name = name
}

func (g *generator) renameTable() {
	for range 1 + g.IntN(2) {
		if g.table.name == "t" {
			g.renameTo("u")
		} else {
			g.renameTo("t")
		}
		g.writes()
	}
}

// create makes and fills a table with no canary, which is then the one that is written to.
func (g *generator) create(name string) {
	g.table = g.newTable(name)
	g.emit("%s", g.table.definition())
	g.emit("%s", g.insertion(name, "generate_series(300, 2400, 300)"))
}

func (g *generator) swapTable() {
	name := g.table.name
	g.create(g.unique("fresh"))
	g.emit("ALTER TABLE %s RENAME TO %s", name, g.unique("old"))
	g.renameTo(name)
}

// recreateTable spares a table with a secret. If its columns had just been shuffled,
// nothing would be left to show which was which.
func (g *generator) recreateTable() {
	if g.script.excluded == "" {
		g.emit("DROP TABLE %s", g.table.name)
		g.create(g.table.name)
	}
}

// moveSchema counts on the search path, which has $schema and then $other.
func (g *generator) moveSchema() {
	if g.otherSchema {
		g.swapSchemas()
		g.writes()
		g.swapSchemas()
		return
	}
	g.emit("ALTER SCHEMA $schema RENAME TO $other")
	g.writes()
	switch g.IntN(3) {
	case 0:
		g.emit("ALTER SCHEMA $other RENAME TO $schema")
		return
	case 1:
		g.emit("CREATE SCHEMA $schema")
		g.create(g.table.name)
	default:
		g.emit("CREATE SCHEMA $schema")
		g.alter("SET SCHEMA $schema")
	}
	g.otherSchema = true
}

func (g *generator) swapSchemas() {
	g.emit("ALTER SCHEMA $schema RENAME TO $spare")
	g.emit("ALTER SCHEMA $other RENAME TO $schema")
	g.emit("ALTER SCHEMA $spare RENAME TO $other")
}

func (g *generator) truncate() {
	g.emit("TRUNCATE %s", g.table.name)
	g.emit("%s", g.insertion(g.table.name, g.newKeys(g.somePartition())))
}

// becomePartition puts the table under another that is published, and may take it out again.
func (g *generator) becomePartition() {
	if g.partitioned() {
		return
	}
	root := g.unique("root")
	g.emit("CREATE TABLE %s (LIKE %s INCLUDING INDEXES INCLUDING GENERATED) PARTITION BY RANGE (%s)", root, g.table.name, g.table.key)
	g.emit("ALTER TABLE %s ATTACH PARTITION %s DEFAULT", root, g.table.name)
	g.write()
	if !g.oneIn(4) {
		g.emit("ALTER TABLE %s DETACH PARTITION %s", root, g.table.name)
	}
}
