// Package moment finds a point of a pipeline's history, given as an LSN or as a
// time, in its topics. It needs only Kafka.
package moment

import (
	"fmt"
	"strings"
	"time"

	"pgcdc/internal/config"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Moment is a time, or if that is zero an LSN.
type Moment struct {
	LSN  record.LSN
	Time time.Time
}

// Parse reads an LSN, an RFC 3339 time, or a duration before now.
func Parse(text string, now time.Time) (Moment, error) {
	text = strings.TrimSpace(text)
	if lsn, err := record.ParseLSN(text); err == nil {
		return Moment{LSN: lsn}, nil
	}
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil && !t.IsZero() {
		return Moment{Time: t}, nil
	}
	// A bare 0 is as likely to mean the beginning as the present.
	if ago, err := config.ParseDuration(text); err == nil && text != "0" {
		return Moment{Time: now.Add(-ago)}, nil
	}
	return Moment{}, fault.Advise(fmt.Errorf("%q is not an LSN, a time or a duration", text),
		"write it like 16/B374D848, 2026-12-31T09:00:00Z (with its zone), or 15m for that long ago")
}

// IsTime reports whether the moment was given as a time.
func (m Moment) IsTime() bool { return !m.Time.IsZero() }

func (m Moment) String() string {
	if m.IsTime() {
		return m.Time.UTC().Format(time.RFC3339Nano)
	}
	return m.LSN.String()
}
