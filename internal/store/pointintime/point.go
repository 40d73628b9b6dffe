// Package pointintime finds a point of a pipeline's history, given as an LSN or as a
// time, in its topics. It needs only Kafka.
package pointintime

import (
	"fmt"
	"strings"
	"time"

	"pgcdc/internal/config"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Point is a point in a pipeline's history: Time if that is set, and otherwise LSN.
type Point struct {
	LSN  record.LSN
	Time time.Time
}

// Parse reads an LSN, an RFC 3339 time, or a duration before now.
func Parse(text string, now time.Time) (Point, error) {
	text = strings.TrimSpace(text)
	if lsn, err := record.ParseLSN(text); err == nil {
		return Point{LSN: lsn}, nil
	}
	if t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil && !t.IsZero() {
		return Point{Time: t}, nil
	}
	// A bare 0 is as likely to mean the beginning as the present.
	if ago, err := config.ParseDuration(text); err == nil && text != "0" {
		return Point{Time: now.Add(-ago)}, nil
	}
	return Point{}, fault.Advise(fmt.Errorf("%q is not an LSN, a time or a duration", text),
		"write it like 16/B374D848, 2026-12-31T09:00:00Z (with its zone), or 15m for that long ago")
}

// IsTime reports whether the point was given as a time.
func (point Point) IsTime() bool { return !point.Time.IsZero() }

func (point Point) String() string {
	if point.IsTime() {
		return point.Time.UTC().Format(time.RFC3339Nano)
	}
	return point.LSN.String()
}
