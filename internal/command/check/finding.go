package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"pgcdc/internal/command/screen"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Severity says whether a finding fails a check.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// Finding is one thing that is wrong, and what fixes it.
type Finding struct {
	Severity Severity `json:"severity"`
	// Check names the kind of finding, for scripts.
	Check string `json:"check"`
	Table string `json:"table,omitempty"`
	// Tables stands in for Table in a finding about several.
	Tables []string `json:"tables,omitempty"`
	Cause  string   `json:"cause"`
	Fix    string   `json:"fix"`

	// tolerated errors do not keep a pipeline from starting.
	tolerated bool
	// logged says that a starting pipeline logs this by itself.
	logged bool
	// failure is set if a server did not answer a question, which waiting may heal.
	failure error
}

func (f Finding) String() string {
	return screen.Safe(f.Cause) + fault.FixLine(screen.Safe(f.Fix))
}

func (f *Finding) about(tables ...record.Table) *Finding {
	if len(tables) == 1 {
		f.Table = tables[0].String()
		return f
	}
	for _, t := range tables {
		f.Tables = append(f.Tables, t.String())
	}
	return f
}

func (f *Finding) concerns(table record.Table) bool {
	return f.Table == table.String() || slices.Contains(f.Tables, table.String())
}

type findings []*Finding

func (fs *findings) add(severity Severity, check, cause, fix string) *Finding {
	f := &Finding{Severity: severity, Check: check, Cause: cause, Fix: fix}
	*fs = append(*fs, f)
	return f
}

// addError adds an error's text, with the fix that it carries or else the one given.
func (fs *findings) addError(severity Severity, check string, err error, fix string) *Finding {
	cause, own := fault.Split(err)
	return fs.add(severity, check, cause, cmp.Or(own, fix))
}

func (fs findings) count(severity Severity) (n int) {
	for _, f := range fs {
		if f.Severity == severity {
			n++
		}
	}
	return n
}

// Report is the outcome of [Run].
type Report struct {
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	// Findings has the errors first.
	Findings []*Finding `json:"findings"`
}

func newReport(found findings) Report {
	sorted := append(findings{}, found...)
	slices.SortStableFunc(sorted, func(a, b *Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	return Report{sorted.count(Error), sorted.count(Warning), sorted}
}

// Text is the report for people.
func (r Report) Text() string {
	var text strings.Builder
	for _, f := range r.Findings {
		fmt.Fprintf(&text, "%s: %s\n\n", f.Severity, f)
	}
	fmt.Fprintf(&text, "%s, %s\n", english.Plural(r.Errors, "error", ""), english.Plural(r.Warnings, "warning", ""))
	return text.String()
}
