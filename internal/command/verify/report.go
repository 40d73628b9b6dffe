package verify

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"pgcdc/internal/command/screen"
)

// Kind is the way in which a destination is wrong about a row.
type Kind string

// The kinds of difference.
const (
	Missing   Kind = "missing"
	Extra     Kind = "extra"
	Differing Kind = "differing"
)

// Difference is one row on which a destination is wrong.
type Difference struct {
	Kind Kind `json:"kind"`
	// Key has Postgres's text by field. For a table without a key it has every field.
	Key     map[string]string `json:"key"`
	Columns []string          `json:"columns,omitempty"`
}

func (d Difference) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(d.Key)) {
		parts = append(parts, fmt.Sprintf("%s=%.80s", name, d.Key[name]))
	}
	text := fmt.Sprintf("%-9s %s", d.Kind, strings.Join(parts, ", "))
	if len(d.Columns) > 0 {
		text += ": " + strings.Join(d.Columns, ", ")
	}
	return text
}

// Result is the comparison of one table with one destination.
type Result struct {
	Table string `json:"table"`
	// Against names the topic or the sink.
	Against string `json:"against"`
	Rows    int64  `json:"rows"`

	Missing   int64 `json:"missing"`
	Extra     int64 `json:"extra"`
	Differing int64 `json:"differing"`
	// Columns counts the differing rows by the columns in which they differ.
	Columns map[string]int64 `json:"columns,omitempty"`
	// Differences are the first few.
	Differences []Difference `json:"differences,omitempty"`

	// Diverted rows break the contract, and go to the dead letters instead.
	Diverted int64 `json:"diverted,omitempty"`
	// Busy rows changed too often to be compared.
	Busy int64 `json:"busy,omitempty"`
	// Repaired is the number of differences before a repair.
	Repaired int64    `json:"repaired,omitempty"`
	Notes    []string `json:"notes,omitempty"`
	// Error is why the comparison could not be made.
	Error string `json:"error,omitempty"`
}

const maxListed = 20

func (r *Result) count() int64 { return r.Missing + r.Extra + r.Differing }

func (r *Result) add(d Difference, times int64) {
	switch d.Kind {
	case Missing:
		r.Missing += times
	case Extra:
		r.Extra += times
	case Differing:
		r.Differing += times
	}
	for _, name := range d.Columns {
		if r.Columns == nil {
			r.Columns = map[string]int64{}
		}
		r.Columns[name] += times
	}
	if len(r.Differences) < maxListed {
		r.Differences = append(r.Differences, d)
		slices.SortFunc(r.Differences, func(a, b Difference) int { return cmp.Compare(a.String(), b.String()) })
	}
}

func (r *Result) summary() string {
	if r.Error != "" {
		return "not compared: " + r.Error
	}
	text := "equal"
	if r.count() > 0 {
		text = fmt.Sprintf("%s missing, %s extra, %s differing", humanize.Comma(r.Missing), humanize.Comma(r.Extra), humanize.Comma(r.Differing))
	}
	text += fmt.Sprintf(" (rows: %s", humanize.Comma(r.Rows))
	for i, n := range []int64{r.Diverted, r.Busy, r.Repaired} {
		if n > 0 {
			text += fmt.Sprintf(", %s: %s", []string{"diverted by the contract", "too busy to compare", "repaired"}[i], humanize.Comma(n))
		}
	}
	return text + ")"
}

// Report is the outcome of [Run].
type Report struct {
	// Equal says that every comparison was made and found no difference.
	Equal   bool      `json:"equal"`
	Results []*Result `json:"results"`
}

// Text is the report for people.
func (r Report) Text() string {
	var text strings.Builder
	for _, result := range r.Results {
		fmt.Fprintf(&text, "%s and %s: %s\n", result.Table, result.Against, screen.SafeLines(result.summary()))
		for _, d := range result.Differences {
			fmt.Fprintf(&text, "  %s\n", screen.Safe(d.String()))
		}
		if len(result.Differences) == maxListed && result.count() > maxListed {
			fmt.Fprintln(&text, "  and more")
			for _, name := range slices.Sorted(maps.Keys(result.Columns)) {
				fmt.Fprintf(&text, "  column %s differs in %s\n", screen.Safe(name), humanize.Comma(result.Columns[name]))
			}
		}
		for _, note := range result.Notes {
			fmt.Fprintf(&text, "  note: %s\n", screen.Safe(note))
		}
	}
	return text.String()
}
