package generated_test

var (
	keyMigrations = []func(*generator){(*generator).renameKey, (*generator).retypeKey, (*generator).replaceKey, (*generator).addColumn}
	// identityMigrations are for plain tables, since each partition has an identity of its own.
	identityMigrations = []func(*generator){
		(*generator).fullIdentity, (*generator).defaultIdentity, (*generator).indexIdentity, (*generator).loseIdentity,
		(*generator).dropKey, (*generator).replaceKey, (*generator).addIdentityColumn,
	}
)

func (g *generator) renameKey() {
	name := map[string]string{"id": "pk", "pk": "id"}[g.table.key]
	g.alter("RENAME %s TO %s", g.table.key, name)
	g.table.key = name
}

func (g *generator) retypeKey() {
	if !g.partitioned() && g.generatedColumn() == nil {
		g.alter("ALTER %[1]s TYPE %[2]s USING %[1]s + %[3]d", g.table.key, pick(g, []string{"int", "bigint", "numeric(12)"}), 6000*g.IntN(2))
	}
}

// keyColumns may add a column to the key. The model lacks it, so nothing else touches it.
func (g *generator) keyColumns() string {
	if g.oneIn(2) {
		return g.table.key
	}
	name := g.unique("part")
	g.alter("ADD %s int NOT NULL DEFAULT 0", name)
	return name + ", " + g.table.key
}

func (g *generator) replaceKey() {
	columns, drop := g.keyColumns(), ""
	if g.table.constraint != "" {
		drop = "DROP CONSTRAINT " + g.table.constraint + ", "
	}
	g.table.constraint = g.unique("key")
	g.alter("%sADD CONSTRAINT %s PRIMARY KEY (%s)", drop, g.table.constraint, columns)
}

func (g *generator) dropKey() {
	if g.table.constraint != "" {
		g.fullIdentity()
		g.alter("DROP CONSTRAINT %s", g.table.constraint)
		g.table.constraint = ""
	}
}

func (g *generator) fullIdentity() { g.alter("REPLICA IDENTITY FULL") }

func (g *generator) defaultIdentity() {
	if g.table.constraint == "" {
		g.replaceKey()
	}
	g.alter("REPLICA IDENTITY DEFAULT")
}

func (g *generator) indexIdentity() {
	index, columns := g.unique("index"), g.keyColumns()
	g.emit("CREATE UNIQUE INDEX %s ON %s (%s)", index, g.table.name, columns)
	g.alter("REPLICA IDENTITY USING INDEX %s", index)
}

func (g *generator) loseIdentity() {
	g.alter("REPLICA IDENTITY NOTHING")
	g.emit("%s", g.insertion(g.table.name, g.newKeys(0)))
	if !g.oneIn(4) {
		g.defaultIdentity()
	}
}

func (g *generator) addIdentityColumn() {
	g.alter("ADD %s int GENERATED ALWAYS AS IDENTITY", g.unique("serial"))
}
