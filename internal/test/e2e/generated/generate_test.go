package generated_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

const secretName = "secret"

// generator writes a script, and keeps enough of a model that most statements are valid.
// No verdict rests on the model, since Postgres may refuse a statement and shrinking drops many.
type generator struct {
	*rand.Rand
	script script
	table  table
	labels []string
	// serial makes names and values unique.
	serial             int
	round, transaction int
	// together says that statements join the open transaction.
	together bool
	// otherSchema says that $other exists.
	otherSchema bool
}

// table is the one that is being written to.
type table struct {
	name, key string
	// constraint names the primary key, if there is one.
	constraint string
	columns    []*column
	// partitions are numbered. A plain table has none.
	partitions, detached []int
}

func generate(seed uint64) script {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0)), labels: []string{"sad", "glad"}}
	g.script = script{name: fmt.Sprint("seed ", seed), harmless: g.oneIn(4), style: []string{"", byName, "", byPattern}[seed%4]}
	if g.oneIn(3) {
		g.script.excluded = secretName
	}
	held := !g.script.harmless && g.oneIn(3)
	g.setUp(held)
	// A case keeps to a few families, so that its migrations meet each other.
	var migrations []func(*generator)
	for range 1 + g.IntN(3) {
		migrations = append(migrations, pick(g, g.families())...)
	}
	for round, when := range schedule {
		needsHold := when == copying || when == repairing
		if needsHold && !held || !needsHold && g.oneIn(2) {
			continue
		}
		g.round, g.together = round, false
		g.writes()
		if g.script.harmless {
			pick(g, everyday)(g)
			g.writes()
			continue
		}
		g.together = g.oneIn(4)
		for range 1 + g.IntN(3) {
			pick(g, migrations)(g)
			g.writes()
		}
	}
	return g.script
}

func (g *generator) families() [][]func(*generator) {
	if g.partitioned() {
		return append(slices.Clone(commonFamilies), partitionMigrations, partitionMigrations, partitionMigrations)
	}
	return append(slices.Clone(commonFamilies), identityMigrations)
}

var commonFamilies = [][]func(*generator){everyday, nameMigrations, nameMigrations, valueMigrations, typeMigrations, keyMigrations, tableMigrations}

// setUp gives a table whose copy is to be held enough rows for several chunks.
func (g *generator) setUp(held bool) {
	g.table = g.newTable("t")
	if g.script.excluded != "" {
		// Only this default writes the canary, so it follows the column and reaches no other.
		secret := &column{name: secretName, kind: "text", secret: true}
		g.table.columns = slices.Insert(g.table.columns, g.IntN(len(g.table.columns)+1), secret)
	}
	create := g.table.definition()
	if g.oneIn(3) {
		g.table.partitions = []int{0, 1}
		create += " PARTITION BY RANGE (id); CREATE TABLE p0 PARTITION OF t " + bounds(0) + "; CREATE TABLE p1 PARTITION OF t " + bounds(1)
	}
	keys := "generate_series(150, 1800, 150)"
	if held {
		keys = "generate_series(6, 1800, 6)"
	}
	g.script.setup = []string{"CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN amount AS int", create, g.insertion("t", keys)}
	if c := g.column(ofKind("text")); c != nil && g.oneIn(2) {
		g.script.setup = append(g.script.setup, fmt.Sprintf("UPDATE t SET %s = %s WHERE id %% 300 = 0", c.name, g.largeValue()))
	}
}

func (g *generator) newTable(name string) table {
	t := table{name: name, key: "id", constraint: g.unique("key")}
	for _, name := range columnNames[:2+g.IntN(2)] {
		t.columns = append(t.columns, &column{name: name, kind: pick(g, kinds)})
	}
	return t
}

func (t table) definition() string {
	parts := []string{fmt.Sprintf("%s int CONSTRAINT %s PRIMARY KEY", t.key, t.constraint)}
	for _, c := range t.columns {
		part := c.name + " " + c.kind
		if c.secret {
			part += " DEFAULT '$canary'"
		}
		parts = append(parts, part)
	}
	return fmt.Sprintf("CREATE TABLE %s (%s)", t.name, strings.Join(parts, ", "))
}

func (g *generator) emit(format string, args ...any) {
	steps := g.script.steps
	if !g.together || len(steps) == 0 || steps[len(steps)-1].round != g.round {
		g.transaction++
	}
	g.script.steps = append(g.script.steps, step{g.round, g.transaction, fmt.Sprintf(format, args...)})
}

// emitAlone is for a statement that cannot share a transaction.
func (g *generator) emitAlone(format string, args ...any) {
	g.transaction++
	g.emit(format, args...)
	g.transaction++
}

func (g *generator) alter(format string, args ...any) {
	g.emit("ALTER TABLE %s %s", g.table.name, fmt.Sprintf(format, args...))
}

func (g *generator) partitioned() bool { return len(g.table.partitions) > 0 }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g *generator) next() int {
	g.serial++
	return g.serial
}

func (g *generator) unique(prefix string) string { return fmt.Sprint(prefix, g.next()) }

func pick[T any](g *generator, choices []T) T { return choices[g.IntN(len(choices))] }
