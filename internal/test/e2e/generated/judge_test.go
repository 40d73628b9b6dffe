package generated_test

import (
	"errors"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
	"pgcdc/record"
)

// source is a table as Postgres has it in the end.
type source struct {
	Schema, Name string
	// Unsafe says that it, or a partition, has no replica identity or is unlogged.
	Unsafe bool
}

const sourcesQuery = `
SELECT nspname::text, t.relname::text, EXISTS (
	SELECT FROM pg_class c WHERE (c.oid = t.oid OR c.oid IN (SELECT relid FROM pg_partition_tree(t.oid)))
	AND (c.relpersistence <> 'p' OR c.relreplident <> 'f' AND NOT EXISTS (
		SELECT FROM pg_index WHERE indrelid = c.oid AND (indisreplident OR indisprimary AND c.relreplident = 'd'))))
FROM pg_class t JOIN pg_namespace n ON n.oid = relnamespace
WHERE relkind IN ('r', 'p') AND NOT relispartition AND nspname LIKE 'case%' ORDER BY 1, 2`

// judge gives a fault to each trial that has earned one.
func (p *pipeline) judge() {
	topics := p.openTopics()
	defer topics.close()
	p.findCanaries(topics)
	rows, _ := p.conn.Query(p.T.Context(), sourcesQuery) // CollectRows returns the error
	sources, err := pgx.CollectRows(rows, pgx.RowToStructByPos[source])
	require.NoError(p.T, err)
	p.SQL("RESET search_path")
	tables, reader := p.State().Tables, p.Reader()
	for _, c := range p.trials {
		for _, s := range sources {
			if c.owns(s.Schema) && c.fault == nil {
				p.judgeTable(c, s, tables[record.Table{Schema: s.Schema, Name: s.Name}], reader)
			}
		}
	}
	p.Kill()
	require.NoError(p.T, topics.remove(p.T.Context()))
}

func (p *pipeline) judgeTable(c *trial, s source, t *state.Table, reader *audit.Reader) {
	switch {
	case t == nil || t.Absent:
		c.fail("unpublished", "pgcdc does not have %s.%s", s.Schema, s.Name)
		return
	case len(t.Problems) > 0:
		if !slices.ContainsFunc(t.Problems, func(problem catalog.Problem) bool { return c.excuses(problem, s) }) {
			c.fail(c.kindOfBlock(t.Problems[0]), "%s: %s", t.Name, t.Problems[0].Cause)
		}
		return
	}
	events, err := reader.Read(p.T.Context(), t.History.Latest().Topic)
	if err != nil && !errors.Is(err, audit.ErrNoTopic) {
		c.fail("unreadable", "%v", err)
	}
	if faults := audit.CheckOrder(events, t.History.Latest().Style.PartitionBy...); faults != (audit.Faults{}) {
		c.fail("delivery", "%s: %s", t.Name, faults.Example)
	}
	differences, err := audit.Compare(p.T.Context(), p.conn, t.Name.String(), events, audit.Ignore(append(p.excludedColumns(c, t), p.undecidedColumns(c, t)...)...))
	require.NoError(p.T, err)
	if len(differences) > 0 {
		c.fail("unequal", "%s has %d differences, such as %.400s", t.Name, len(differences), differences[0])
	}
	if c.script.harmless {
		p.judgeUnread(c, t, events)
	}
}

// crowded is the fault of a case whose table may have been a partition in another case, for
// all that pgcdc can prove. It is run again without that one.
const crowded = "blocked by another case"

func (c *trial) kindOfBlock(problem catalog.Problem) string {
	if _, root, found := strings.Cut(problem.Cause, "may have been in "); found && !c.owns(root) {
		return crowded
	}
	return "blocked"
}

// excuses reports whether a problem is a right reason not to publish a table.
func (c *trial) excuses(problem catalog.Problem, s source) bool {
	if problem.Kind == catalog.Unsafe {
		return s.Unsafe || strings.Contains(problem.Cause, "is not the key of") // as an attached table's identity need not be
	}
	if strings.Contains(problem.Cause, "partition_by") {
		return !c.script.harmless // it has another key
	}
	aboutSecrets := strings.Contains(problem.Cause, "leave columns out") || strings.Contains(problem.Cause, "key")
	return problem.Kind == catalog.Misconfigured && aboutSecrets && c.script.excluded != "" && !c.script.harmless
}

// excludedColumns has the present names of those that have ever had the excluded one.
func (p *pipeline) excludedColumns(c *trial, t *state.Table) []string {
	if len(c.excluded) == 0 {
		return nil
	}
	return rig.Query[[]string](p.Rig, `SELECT array(SELECT attname::text FROM pg_attribute
		WHERE attrelid = $1::text::regclass AND `+columnID+` = ANY ($2::int8[]))`, t.Name.String(), c.excluded)
}

// undecidedColumns are those that no topic can have yet. One came with a table that took the
// name, and may be the excluded column of the table before. Or it is generated and not
// streamed, so that a field of its name is that of a column that was renamed or dropped.
func (p *pipeline) undecidedColumns(trial *trial, t *state.Table) (names []string) {
	latest := t.History.Latest()
	swapped := slices.ContainsFunc(t.History, func(v *catalog.Version) bool { return v.Shape.OID != latest.Shape.OID })
	for _, c := range latest.Shape.Columns {
		if swapped && len(c.Maybe)+len(c.Former) > 0 && (latest.Schema.IndexOf(c.Name) < 0 || trial.script.style != "" && slices.Contains(append(c.Names(), c.Maybe...), trial.script.excluded)) {
			names = append(names, c.Name)
		}
	}
	if t.Fingerprint != nil {
		names = append(names, t.Fingerprint.Generated...)
	}
	return names
}

func (p *pipeline) judgeUnread(c *trial, t *state.Table, events []audit.Event) {
	for _, e := range events {
		if e.Op == "r" && e.Position.LSN >= uint64(p.copied.Checkpoint.Next.Commit) {
			c.fail("repaired", "%s has the record %.200s", t.Name, e)
		}
	}
	if before := p.copied.Tables[t.Name]; before != nil && !before.Compared.Equal(t.Compared) {
		c.fail("repaired", "%s was compared with its topic", t.Name)
	}
}
