package check

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
)

// checkPatterns compares the table names in the settings with the database's tables.
func (s *survey) checkPatterns() {
	for _, p := range s.cfg.Tables {
		if p.Explicit() {
			s.checkNamed(p)
		} else if !slices.ContainsFunc(s.matching(p), s.meantByWildcard) {
			s.add(Warning, "pattern", fmt.Sprintf("%s in the setting tables matches no table yet", p), "check its spelling, and the database in the setting postgres")
		}
	}
	for _, p := range s.cfg.Exclude {
		if len(s.matching(p)) == 0 {
			s.add(Warning, "pattern", fmt.Sprintf("%s in the setting exclude matches no table", p), "check its spelling, or remove it")
		}
	}
	for _, p := range s.cfg.TablePatterns() {
		s.checkEntry(p)
	}
}

func (s *survey) checkNamed(p config.Pattern) {
	matches := s.matching(p)
	if len(matches) == 0 {
		s.add(Error, "pattern", fmt.Sprintf("table %s does not exist in database %s", p, s.server.Database),
			"create it, or correct the setting tables").tolerated = s.everCaptured(p)
		return
	}
	matches = slices.DeleteFunc(matches, func(e live.Entry) bool { return !s.cfg.Selects(e.Name) })
	if len(matches) > 1 {
		var quoted []string
		for _, e := range matches {
			quoted = append(quoted, e.Name.SQL())
		}
		s.add(Error, "pattern", fmt.Sprintf("%s is ambiguous: it matches %d tables that differ in letter case", p, len(matches)),
			"in the setting tables, write "+strings.Join(quoted, " or ")).
			tolerated = !slices.ContainsFunc(matches, func(e live.Entry) bool { return !s.captured(e.Name) })
		return
	}
	for _, e := range matches {
		if !s.capturable(e) {
			cause, fix := whyNotCapturable(e)
			s.add(Error, "pattern", cause, fix).about(e.Name).tolerated = s.captured(e.Name)
		}
	}
}

func whyNotCapturable(e live.Entry) (cause, fix string) {
	if e.Partition {
		return fmt.Sprintf("table %s is a partition, whose rows belong on its root's topic", e.Name), "name the partitioned table in the setting tables"
	}
	return fmt.Sprintf("%s is a view or a foreign table, which writes no WAL", e.Name),
		fmt.Sprintf("poll it, with table: {%s: {poll: {cursor: <a column that grows>, key: [<its key>]}}}", e.Name)
}

// checkEntry reports an entry under the setting table that matches nothing. That is an
// error, because a misspelled entry leaves the real table without its exclude_columns.
func (s *survey) checkEntry(p config.Pattern) {
	entry := s.cfg.Table[p.String()]
	matched := slices.DeleteFunc(slices.Clone(s.tables), func(t *catalog.Table) bool { return !p.Match(t.Name) })
	if len(matched) > 0 {
		if !p.Explicit() {
			s.checkSharedColumns(p, entry, matched)
		}
		return
	}
	severity, cause := Error, fmt.Sprintf("the entry %s under table matches no selected table, so its settings apply to nothing", p)
	switch {
	case s.everCaptured(p):
		severity, cause = Warning, fmt.Sprintf("the entry %s under table matches no selected table any more", p)
	case s.awaitsRename(entry), !p.Explicit() && (len(s.tables) == 0 || len(entry.NamedColumns())+len(entry.Where) == 0):
		severity, cause = Warning, fmt.Sprintf("the entry %s under table matches no selected table yet", p)
	}
	s.add(severity, "pattern", cause, "correct its name, add the table to the setting tables, or remove the entry")
}

// awaitsRename reports whether an entry gives the topic of a table that exists, or makes an outbox as one is, for the name that this is to have.
func (s *survey) awaitsRename(entry config.Table) bool {
	return slices.ContainsFunc(s.tables, func(t *catalog.Table) bool {
		topic, _ := s.cfg.TopicOf(t.Name)
		return topic == entry.Topic || entry.Outbox != nil && reflect.DeepEqual(entry.Outbox, s.cfg.For(t.Name).Outbox)
	})
}

// checkSharedColumns reports a column that an entry for many tables names, and none has ever had.
func (s *survey) checkSharedColumns(p config.Pattern, entry config.Table, tables []*catalog.Table) {
	had := map[string]bool{}
	note := func(shape *catalog.Shape) {
		for _, c := range shape.Columns {
			had[c.Name] = true
		}
	}
	for _, t := range tables {
		note(&t.Shape)
	}
	for _, t := range cmp.Or(s.state, state.New()).Tables {
		for _, v := range t.History {
			if p.Match(t.Name) {
				note(&v.Shape)
			}
		}
	}
	for _, name := range entry.NamedColumns() {
		if !slices.ContainsFunc(slices.Collect(maps.Keys(had)), func(column string) bool { return config.MatchColumn(name, column) }) {
			s.add(Error, string(catalog.Misconfigured), fmt.Sprintf("the entry %s under table names the column %s, which none of its tables has ever had", p, name),
				"correct its spelling, or remove it until a table has it").tolerated = s.state == nil
		}
	}
}

func (s *survey) matching(p config.Pattern) (matches []live.Entry) {
	for _, e := range s.entries {
		if p.Match(e.Name) {
			matches = append(matches, e)
		}
	}
	return matches
}

func (s *survey) capturable(e live.Entry) bool {
	return e.Streams() || s.cfg.For(e.Name).Poll != nil
}

// meantByWildcard reports whether an entry counts as a wildcard's match: it is
// selected, or it could be captured but the setting exclude removes it.
func (s *survey) meantByWildcard(e live.Entry) bool {
	if !s.cfg.Selects(e.Name) {
		return s.capturable(e)
	}
	return slices.ContainsFunc(s.tables, func(t *catalog.Table) bool { return t.Name == e.Name })
}

func (s *survey) everCaptured(p config.Pattern) bool {
	if s.state == nil {
		return true
	}
	for name, t := range s.state.Tables {
		if p.Match(name) && s.captured(name) || slices.ContainsFunc(t.Formerly, p.Match) {
			return true
		}
	}
	return false
}
