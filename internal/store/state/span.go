package state

import (
	"slices"

	"pgcdc/record"
)

// Span is the LSNs from From up to, but not including, To. A To of 0 is open.
type Span struct {
	From record.LSN `json:"from"`
	To   record.LSN `json:"to,omitempty"`
}

// Contains reports whether the span holds an LSN.
func (s Span) Contains(lsn record.LSN) bool { return s.From <= lsn && (s.To == 0 || lsn < s.To) }

// Spans are the times at which something was so, oldest first.
type Spans []Span

// Contain reports whether it was so at an LSN.
func (s Spans) Contain(lsn record.LSN) bool {
	return slices.ContainsFunc(s, func(span Span) bool { return span.Contains(lsn) })
}

// Open reports whether it is so still.
func (s Spans) Open() bool { return len(s) > 0 && s[len(s)-1].To == 0 }

// Set records whether it is so from an LSN on.
func (s Spans) Set(so bool, at record.LSN) Spans {
	switch {
	case so && !s.Open():
		return append(s, Span{From: at})
	case !so && s.Open():
		s[len(s)-1].To = at
	}
	return s
}
