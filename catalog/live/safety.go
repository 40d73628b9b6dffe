package live

import (
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/record"
)

// tree is a table and the relations that hold its rows: its leaf partitions, or
// itself. What is set on a partitioned table does not reach its leaves, so each
// fix names all that need it.
type tree struct {
	Inspector
	root   *relationRow
	leaves []*relationRow
	// unsent are the generated columns that the stream does not carry.
	unsent []string
}

// faults are all that is wrong with a tree. They make one problem, since a fix of
// only some could publish a table whose UPDATEs then fail.
type faults struct {
	causes, statements, remarks []string
	// manual is the advice for faults that no statement fixes, which has to come first.
	manual []string
}

func (f *faults) add(of []*relationRow, one, several string, statements []string, advice string) {
	if len(of) == 0 {
		return
	}
	f.causes, f.statements = append(f.causes, sentence(of, one, several)), append(f.statements, statements...)
	if len(statements) == 0 {
		f.manual = append(f.manual, advice)
	} else if advice != "" {
		f.remarks = append(f.remarks, advice)
	}
}

func (f *faults) problems() []catalog.Problem {
	if len(f.causes) == 0 {
		return nil
	}
	fix := strings.Join(f.statements, " ")
	if len(f.manual) > 0 {
		fix = strings.Join(slices.Compact(f.manual), "; ")
	} else if len(f.remarks) > 0 {
		fix += "   (" + strings.Join(f.remarks, "; ") + ")"
	}
	return []catalog.Problem{{Kind: catalog.Unsafe, Cause: strings.Join(f.causes, "; "), Fix: fix}}
}

func sentence(of []*relationRow, one, several string) string {
	var names []record.Table
	for _, r := range of {
		names = append(names, r.table())
	}
	if len(names) == 1 {
		return catalog.List(names) + " " + one
	}
	return catalog.List(names) + " " + several
}

func alterEach(relations []*relationRow, action string) (statements []string) {
	for _, r := range relations {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s %s;", r.sql(), action))
	}
	return statements
}

func where(relations []*relationRow, holds func(*relationRow) bool) []*relationRow {
	return slices.DeleteFunc(slices.Clone(relations), func(r *relationRow) bool { return !holds(r) })
}

func sameColumns(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

// all is the root and the leaves, each once.
func (t tree) all() []*relationRow {
	if t.root.Kind != 'p' {
		return t.leaves
	}
	return append([]*relationRow{t.root}, t.leaves...)
}

func (t tree) unsafe() []catalog.Problem {
	var f faults
	if foreign := where(t.leaves, func(r *relationRow) bool { return r.Kind == 'f' }); len(foreign) > 0 {
		f.add(foreign, "is a foreign partition, which writes no WAL", "are foreign partitions, which write no WAL",
			nil, "read "+t.root.table().String()+" with the setting poll")
		return f.problems()
	}
	if generating := where(t.leaves, func(r *relationRow) bool { return r != t.root && len(r.GeneratedAlone) > 0 }); len(generating) > 0 {
		column := generating[0].GeneratedAlone[0]
		cause := fmt.Sprintf(" the column %q, which %s does not, so the stream lacks its values", column, t.root.table())
		f.add(generating, "generates"+cause, "generate"+cause, nil,
			fmt.Sprintf("detach each such partition, run ALTER TABLE ... ALTER %s DROP EXPRESSION on it, and attach it again; a trigger can fill the column", record.Identifier(column)))
	}
	// A column list has to go before REPLICA IDENTITY FULL is set.
	filtered := where(t.all(), func(r *relationRow) bool { return r.Filtered })
	var unfilter []string
	for _, r := range filtered {
		unfilter = append(unfilter, t.alterPublication("DROP", r), t.alterPublication("ADD", r))
	}
	const hides = " a row filter or column list in the publication, which hides changes"
	f.add(filtered, "has"+hides, "have"+hides, unfilter, "and use the settings where and columns")

	if i := slices.IndexFunc(t.root.key(), func(name string) bool { return slices.Contains(t.unsent, name) }); i >= 0 {
		t.addGeneratedKey(&f, t.root.key()[i])
	} else {
		t.addIdentityFaults(&f)
	}
	// This comes last, as a publication of all tables takes a table once it is logged.
	unlogged := where(t.leaves, func(r *relationRow) bool { return r.Persistence == 'u' })
	f.add(unlogged, "is unlogged, so it writes no WAL", "are unlogged, so they write no WAL", alterEach(unlogged, "SET LOGGED"), "")
	return f.problems()
}

func (t tree) addGeneratedKey(f *faults, column string) {
	var statements []string
	for _, r := range t.all() {
		statements = append(statements, fmt.Sprintf("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s;", r.sql(), record.Identifier(r.SpareIndex)))
	}
	remark := ""
	if slices.ContainsFunc(t.all(), func(r *relationRow) bool { return r.SpareIndex == "" }) {
		statements, remark = nil, "give it a unique index on other columns that are NOT NULL, and run pgcdc check again"
	}
	f.add([]*relationRow{t.root}, fmt.Sprintf("has the generated column %q in its key, which the stream does not carry", column), "", statements, remark)
}

func (t tree) addIdentityFaults(f *faults) {
	const its, their = ", so publishing it would make its UPDATEs fail", ", so publishing them would make their UPDATEs fail"
	add := func(holds func(*relationRow) bool, one, several, remark string) {
		leaves := where(t.leaves, holds)
		targets := leaves
		// Records have the old row only if the root has REPLICA IDENTITY FULL too.
		if t.root.Kind == 'p' && t.root.lacksIdentity() {
			targets = append([]*relationRow{t.root}, leaves...)
		}
		if slices.ContainsFunc(leaves, t.fullBreaksWrites) {
			f.add(leaves, one, several, nil, "give "+t.root.table().String()+" a primary key that is not deferrable, as the default replica identity")
		} else {
			f.add(leaves, one, several, alterEach(targets, "REPLICA IDENTITY FULL"), remark)
		}
	}
	add(func(r *relationRow) bool { return r.lacksIdentity() && !r.hasDeferrableIdentity() },
		"has no replica identity"+its, "have no replica identity"+their, "or add a primary key")
	const deferrable = " a deferrable primary key, which is no replica identity"
	add((*relationRow).hasDeferrableIdentity, "has"+deferrable+its, "have"+deferrable+their, "")
	otherKey := " whose replica identity is not the key of " + t.root.table().String()
	add(func(r *relationRow) bool {
		return r.Identity != 'f' && !r.lacksIdentity() && !sameColumns(r.key(), t.root.key())
	}, "is a partition"+otherKey, "are partitions"+otherKey, "")

	if full := where(t.leaves, t.fullWithUnsent); len(full) > 0 {
		statements, remark := alterEach(where(t.all(), t.fullWithUnsent), "REPLICA IDENTITY DEFAULT"), ""
		if len(t.root.PrimaryKey) == 0 || t.root.Deferrable {
			statements, remark = nil, "give "+t.root.table().String()+" a primary key that is not deferrable, and run pgcdc check again"
		}
		generated := fmt.Sprintf(" REPLICA IDENTITY FULL and the unpublished generated column %q", t.unsent[0])
		f.add(full, "has"+generated+its, "have"+generated+their, statements, remark)
	}
}

func (t tree) refusesWrites() bool {
	return slices.ContainsFunc(t.leaves, func(r *relationRow) bool { return r.Kind == 'r' && (r.lacksIdentity() || t.fullWithUnsent(r)) })
}

// From 18 on, Postgres refuses UPDATEs under FULL unless every column is published.
func (t tree) fullWithUnsent(r *relationRow) bool {
	return r.Identity == 'f' && t.ServerVersion >= 18 && len(t.unsent) > 0
}

func (t tree) fullBreaksWrites(r *relationRow) bool {
	return t.ServerVersion >= 18 && len(t.unsent) > 0 || r.NarrowedElsewhere || t.root.NarrowedElsewhere
}
