package catalog

import (
	"slices"

	"pgcdc/record"
)

// Relation is the stream's description of a table or partition. It is exact at
// its position, but knows less than the catalog does.
type Relation struct {
	OID          uint32
	Name         record.Table
	FullIdentity bool
	Columns      []RelationColumn
}

// RelationColumn is a column of a [Relation].
type RelationColumn struct {
	Name     string `json:"name"`
	Type     uint32 `json:"type"`
	Modifier int32  `json:"-"`
	Identity bool   `json:"-"`
}

// Key is the replica identity in column order, and empty under FULL.
func (r *Relation) Key() []string {
	var key []string
	for _, c := range r.Columns {
		if c.Identity && !r.FullIdentity {
			key = append(key, c.Name)
		}
	}
	return key
}

// Fits reports whether the relation's rows have the given shape. A partition
// may order its columns in its own way, and have its own replica identity.
func (r *Relation) Fits(s *Shape, partition bool) bool {
	if len(r.Columns) != len(s.Columns) || !partition && (r.OID != s.OID || r.FullIdentity != s.FullIdentity) {
		return false
	}
	for i, sent := range r.Columns {
		c := s.Columns[i]
		if partition && c.Name != sent.Name {
			c, _ = s.Column(sent.Name)
		}
		if c.Name != sent.Name || c.Type.OID != sent.Type || c.Type.Modifier != sent.Modifier {
			return false
		}
	}
	return r.FullIdentity || len(s.Key) > 0 && sameSet(r.Key(), s.Key)
}

// Infer gives the relation's shape when the catalog has moved on. The key comes from the
// shape before, and the columns' numbers from the interval that the rows lie in. types has
// one entry for each of the relation's columns. It reports false if the rows have no usable identity.
func (r *Relation) Infer(before *Shape, iv Interval, types []Type, partition bool) (Shape, bool) {
	s := Shape{OID: r.OID, FullIdentity: r.FullIdentity, Key: r.Key(), Columns: iv.likeliest(r, partition)}
	for i, sent := range r.Columns {
		s.Columns[i].Name, s.Columns[i].Type = sent.Name, types[i]
	}
	if partition {
		s.OID, s.FullIdentity = before.OID, before.FullIdentity
	}
	if !iv.ordered(r.Columns, partition) {
		s.orderLike(before)
	}
	key := s.carriedKey(before)
	if r.FullIdentity || sameSet(key, s.Key) {
		s.Key, s.DeferrableKey = key, before.DeferrableKey
	}
	return s, len(s.Key) > 0 || r.FullIdentity && len(before.Key) == 0
}

func (s *Shape) orderLike(before *Shape) {
	rank := make(map[string]int, len(before.Columns))
	for i, c := range before.Columns {
		rank[c.Name] = i - len(before.Columns) // new columns rank 0, which is last
	}
	slices.SortStableFunc(s.Columns, func(a, b Column) int { return rank[a.Name] - rank[b.Name] })
}

// carriedKey gives the earlier key under its present names, or nil if part of
// it is gone.
func (s *Shape) carriedKey(before *Shape) []string {
	var key []string
	for _, name := range before.Key {
		old, _ := before.Column(name)
		c, ok := s.Successor(before, old)
		if !ok {
			if c, ok = s.Column(name); !ok {
				return nil
			}
		}
		key = append(key, c.Name)
	}
	return key
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}
