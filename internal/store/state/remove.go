package state

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit/registry"
	"pgcdc/record"
)

// Remove takes a table out of the state, with its versions and their schemas.
func (s *State) Remove(t *Table) {
	s.saved.obsolete = append(s.saved.obsolete, keyOf(kindTable, t.Name.Key()), keyOf(kindFingerprint, t.Name.Key()))
	s.removeVersions(t, 0)
	delete(s.Tables, t.Name)
	delete(s.saved.touched, t)
	delete(s.saved.fingerprints, t)
	s.removeUnusedSchemas()
}

// HandOver gives all that is known of a table, and so its topics, to another name that has no history.
func (s *State) HandOver(from, to *Table) {
	heir := *from
	heir.Name, heir.History, heir.Formerly = to.Name, nil, append(slices.Clone(from.Formerly), from.Name)
	heir.Absent, heir.GoneAt, heir.Problems = false, 0, nil
	for _, v := range from.History {
		renamed := *v
		renamed.Table = to.Name
		heir.History = append(heir.History, &renamed)
	}
	s.removeVersions(from, 0)
	*from, *to = Table{Name: from.Name, Absent: from.Absent, GoneAt: from.GoneAt}, heir
	s.Touch(from)
	s.Touch(to)
}

// removeVersions removes the versions of a table that have a number above last.
func (s *State) removeVersions(t *Table, last int) {
	kept := 0
	for _, v := range t.History {
		if v.Number <= last {
			kept++
			continue
		}
		s.saved.obsolete = append(s.saved.obsolete, keyOf(kindVersion, t.Name.Key(), v.Number))
		delete(s.saved.versions, v)
	}
	t.History = t.History[:kept]
}

// schemaUse is a schema under one subject.
type schemaUse struct {
	subject string
	id      int32
}

func schemasOf(v *catalog.Version) []schemaUse {
	if !v.Registered() {
		return nil
	}
	uses := []schemaUse{{v.Topic + "-value", v.ValueID}}
	if v.KeyID != 0 {
		uses = append(uses, schemaUse{v.Topic + "-key", v.KeyID})
	}
	return uses
}

func (s *State) removeUnusedSchemas() {
	used := map[schemaUse]bool{}
	for _, t := range s.Tables {
		for _, v := range t.History {
			for _, use := range schemasOf(v) {
				used[use] = true
			}
		}
	}
	for _, l := range s.Logs {
		used[schemaUse{l.Topic + "-key", l.KeyID}], used[schemaUse{l.Topic + "-value", l.ValueID}] = true, true
	}
	s.Schemas = slices.DeleteFunc(s.Schemas, func(e registry.Entry) bool {
		if used[schemaUse{e.Subject, e.ID}] {
			return false
		}
		key := keyOf(kindSchema, e.Subject, e.Version)
		s.saved.obsolete = append(s.saved.obsolete, key)
		delete(s.saved.schemas, key)
		return true
	})
}

// removeLeftovers finishes the removals whose tombstones were missed. Kafka keeps
// those only briefly, so a slow reader or a replica that was down can be left with
// any part of a removed table, even beside a later table of the same name.
func (s *State) removeLeftovers(records map[record.Table]tableRecord) {
	stored := map[schemaUse]bool{}
	for _, e := range s.Schemas {
		stored[schemaUse{e.Subject, e.ID}] = true
	}
	lacksSchema := func(v *catalog.Version) bool {
		return s.Source.Registry == "" && slices.ContainsFunc(schemasOf(v), func(use schemaUse) bool { return !stored[use] })
	}
	for _, t := range s.Tables {
		r, listed := records[t.Name]
		if r.Versions != nil {
			s.removeVersions(t, *r.Versions)
		}
		if !listed || t.Absent && (r.missingVersion() != 0 || slices.ContainsFunc(t.History, lacksSchema)) {
			s.Remove(t)
		}
	}
	s.removeUnusedSchemas()
}
