package catalog

import "slices"

// Interval is the time between two readings of one relation's catalog rows. The stream
// names a row's columns but does not number them, and any name may have changed hands
// meanwhile. An interval says which columns each name can have meant.
//
// It goes by two facts. A column whose catalog row is untouched has had its name all
// along. And columns never move, and are added only at the end.
type Interval struct {
	before *Shape
	// slots are the columns that may have been there, in order. They are nil if the relation is gone.
	slots []slot
}

// slot is one column number. before and now are nil where the column was not there.
type slot struct {
	number      int16
	before, now *Column
	// steady says that it was there whenever a later column was.
	steady bool
}

func (s slot) lasted() bool { return s.before != nil && s.now != nil }

func (s slot) untouched() bool {
	return s.lasted() && s.before.Stamp != 0 && s.before.Stamp == s.now.Stamp
}

// known has the column as each of the two readings has it.
func (s slot) known() (columns []Column) {
	for _, c := range []*Column{s.before, s.now} {
		if c != nil {
			columns = append(columns, *c)
		}
	}
	return columns
}

func (s slot) named(name string) bool {
	return slices.ContainsFunc(s.known(), func(c Column) bool { return c.Name == name })
}

// Between is the interval between two fingerprints, of which only the columns count.
// before is empty if the relation is new, and now is nil if it is gone.
func Between(before, now *Fingerprint) Interval {
	iv := Interval{before: &before.Shape}
	if now == nil {
		return iv
	}
	last := now.Attributes
	for _, c := range now.Shape.Columns {
		last = max(last, int(c.Number))
	}
	slots := make([]slot, last+1)
	for i, c := range now.Shape.Columns {
		slots[c.Number].now = &now.Shape.Columns[i]
	}
	had := before.Attributes
	for i, c := range before.Shape.Columns {
		if c.Number > 0 && int(c.Number) < len(slots) {
			slots[c.Number].before, had = &before.Shape.Columns[i], max(had, int(c.Number))
		}
	}
	for number, s := range slots {
		added := number > had
		s.number, s.steady = int16(number), s.lasted() || s.now != nil && added
		if s.before != nil || s.now != nil || added {
			iv.slots = append(iv.slots, s)
		}
	}
	return iv
}

// candidates lists, for each column of a row, the slots that it can be.
func (iv Interval) candidates(columns []RelationColumn, partition bool) [][]slot {
	pinned, lastedAfter, steadyBefore := map[string]slot{}, 0, 0
	for _, s := range iv.slots {
		if s.untouched() {
			pinned[s.now.Name] = s
		}
		if s.lasted() {
			lastedAfter++
		}
	}
	all, last, ordered := make([][]slot, len(columns)), len(columns)-1, iv.ordered(columns, partition)
	for n, s := range iv.slots {
		if s.lasted() {
			lastedAfter--
		}
		from, through := 0, last
		if ordered {
			from, through = max(steadyBefore, len(columns)-(len(iv.slots)-n)), min(n, last-lastedAfter)
		}
		for i := from; i <= through && !s.untouched(); i++ {
			all[i] = append(all[i], s)
		}
		if s.steady {
			steadyBefore++
		}
	}
	for i, c := range columns {
		if s, found := pinned[c.Name]; found {
			all[i] = []slot{s}
		}
	}
	return all
}

// Meanings gives the numbers of the columns that each name in a relation's rows can mean.
func (iv Interval) Meanings(r *Relation, partition bool) map[string][]int16 {
	meanings := make(map[string][]int16, len(r.Columns))
	for i, slots := range iv.candidates(r.Columns, partition) {
		for _, s := range slots {
			meanings[r.Columns[i].Name] = append(meanings[r.Columns[i].Name], s.number)
		}
	}
	return meanings
}

// ordered reports whether columns are in their table's order. A partition may have its own.
func (iv Interval) ordered(columns []RelationColumn, partition bool) bool {
	if !partition {
		return true
	}
	ranks := make(map[string]int, len(iv.before.Columns))
	for i, c := range iv.before.Columns {
		ranks[c.Name] = i
	}
	var order []int
	for _, c := range columns {
		if rank, found := ranks[c.Name]; found {
			order = append(order, rank)
		}
	}
	return slices.IsSorted(order)
}

// likeliest gives each column of a relation as the catalog knows it, or with no number.
func (iv Interval) likeliest(r *Relation, partition bool) []Column {
	columns, taken := make([]Column, len(r.Columns)), map[int16]bool{}
	for i, slots := range iv.candidates(r.Columns, partition) {
		name := r.Columns[i].Name
		if len(slots) > 1 {
			slots = slices.DeleteFunc(slots, func(s slot) bool { return !s.named(name) })
		}
		switch {
		case iv.slots == nil:
			columns[i], _ = iv.before.Column(name)
		case len(slots) > 0 && !taken[slots[0].number]:
			columns[i] = append(slots[0].known(), Column{Number: slots[0].number})[0]
			taken[slots[0].number] = true
		}
	}
	return columns
}

// Doubt returns a shape of a relation's rows as the stream vouches for it: without the
// catalog's stamps, and with the other columns that each may be.
func (iv Interval) Doubt(s Shape, r *Relation, partition bool) Shape {
	others := map[string][]Column{}
	for i, slots := range iv.candidates(r.Columns, partition) {
		if len(slots) == 0 {
			slots = iv.slots
		}
		for _, candidate := range slots {
			others[r.Columns[i].Name] = append(others[r.Columns[i].Name], candidate.known()...)
		}
	}
	s.Columns = slices.Clone(s.Columns)
	for i := range s.Columns {
		c := &s.Columns[i]
		c.Stamp, c.Suspect, c.Others = 0, false, others[c.Name]
		if iv.slots == nil && !slices.Contains(s.Key, c.Name) {
			c.Others = iv.displaced(s.Columns, *c)
		}
	}
	return s
}

// displaced is all that can be said of a table that is gone. A column may be any of
// those from the first that is not in its place, if it has that one's type or a new name.
func (iv Interval) displaced(columns []Column, c Column) []Column {
	before, first := iv.before.Columns, 0
	for first < min(len(before), len(columns)) && before[first].Name == columns[first].Name {
		first++
	}
	_, existed := iv.before.Column(c.Name)
	return slices.DeleteFunc(slices.Clone(before[first:]), func(old Column) bool { return existed && old.Type.OID != c.Type.OID })
}

// misnamed finds a column of a row whose values may be published under a name that is
// another column's now, or may be missing under the name that it has now.
func (iv Interval) misnamed(columns []RelationColumn, partition bool) (name string, found bool) {
	present := map[string]bool{}
	for _, s := range iv.slots {
		if s.now != nil {
			present[s.now.Name] = true
		}
	}
	for i, slots := range iv.candidates(columns, partition) {
		c := columns[i]
		// Another type would have taken a rewrite, which shows by itself.
		slots = slices.DeleteFunc(slots, func(s slot) bool {
			known := s.known()
			return len(known) > 0 && !slices.ContainsFunc(known, func(k Column) bool { return storedAlike(k.Type.OID, c.Type) })
		})
		misplaces := func(s slot) bool {
			if s.now == nil {
				return present[c.Name]
			}
			return s.now.Name != c.Name
		}
		if len(slots) == 0 || slices.ContainsFunc(slots, misplaces) {
			return c.Name, true
		}
	}
	return "", false
}
