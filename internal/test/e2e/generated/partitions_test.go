package generated_test

import (
	"fmt"
	"slices"
)

var partitionMigrations = []func(*generator){
	(*generator).createPartition, (*generator).createUnlogged, (*generator).attachPartition, (*generator).detachPartition,
	(*generator).reattachPartition, (*generator).dropPartition, (*generator).truncatePartition, (*generator).passingPartition,
}

// partitionWidth is a multiple of 3, like the first rows' keys.
const partitionWidth = 1200

func bounds(partition int) string {
	return fmt.Sprintf("FOR VALUES FROM (%d) TO (%d)", partitionWidth*partition, partitionWidth*(partition+1))
}

// newPartition creates one and fills it through its root. It returns 0 for a plain table.
func (g *generator) newPartition(create string) int {
	if !g.partitioned() {
		return 0
	}
	n := g.next()
	g.emit("%s p%d PARTITION OF %s %s", create, n, g.table.name, bounds(n))
	g.emit("%s", g.insertion(g.table.name, g.newKeys(n)))
	g.table.partitions = append(g.table.partitions, n)
	return n
}

func (g *generator) createPartition() { g.newPartition("CREATE TABLE") }

func (g *generator) createUnlogged() {
	if n := g.newPartition("CREATE UNLOGGED TABLE"); n != 0 {
		g.emit("ALTER TABLE p%d SET LOGGED", n)
	}
}

// passingPartition is one that a poll may never see.
func (g *generator) passingPartition() {
	if n := g.newPartition("CREATE TABLE"); n != 0 {
		g.table.partitions = g.table.partitions[:len(g.table.partitions)-1]
		if g.oneIn(2) {
			g.alter("DETACH PARTITION p%d", n)
		} else {
			g.emit("DROP TABLE p%d", n)
		}
	}
}

// attachPartition copies no defaults, so the rows that it brings have no canary.
func (g *generator) attachPartition() {
	if !g.partitioned() {
		return
	}
	n := g.next()
	g.emit("CREATE TABLE p%d (LIKE %s INCLUDING ALL EXCLUDING DEFAULTS%s)", n, g.table.name, pick(g, []string{"", " EXCLUDING INDEXES"}))
	g.emit("%s", g.insertion(fmt.Sprint("p", n), g.newKeys(n)))
	g.attach(n)
}

func (g *generator) attach(n int) {
	g.alter("ATTACH PARTITION p%d %s", n, bounds(n))
	g.table.partitions = append(g.table.partitions, n)
}

// takePartition removes one from the model, but never the last.
func (g *generator) takePartition() (n int, found bool) {
	if len(g.table.partitions) < 2 {
		return 0, false
	}
	n = g.somePartition()
	g.table.partitions = slices.DeleteFunc(g.table.partitions, func(other int) bool { return other == n })
	return n, true
}

func (g *generator) detachPartition() {
	if n, found := g.takePartition(); found {
		g.alter("DETACH PARTITION p%d", n)
		g.table.detached = append(g.table.detached, n)
	}
}

func (g *generator) reattachPartition() {
	if len(g.table.detached) == 0 {
		g.detachPartition()
	}
	if len(g.table.detached) > 0 {
		n := g.table.detached[0]
		g.table.detached = g.table.detached[1:]
		g.emit("DELETE FROM p%d WHERE %s", n, g.someRows())
		g.attach(n)
	}
}

func (g *generator) dropPartition() {
	if n, found := g.takePartition(); found {
		g.emit("DROP TABLE p%d", n)
	}
}

func (g *generator) truncatePartition() {
	if g.partitioned() {
		g.emit("TRUNCATE p%d", g.somePartition())
	}
}
