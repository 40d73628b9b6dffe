package record

import (
	"strconv"
	"strings"
	"time"
)

const (
	secondsPerDay = 24 * 60 * 60

	// MicrosPerDay converts a Date, which counts days, to a Timestamp.
	MicrosPerDay = secondsPerDay * 1_000_000

	// PostgresEpoch is 2000-01-01 as a Timestamp. The replication protocol counts from there.
	PostgresEpoch = 946_684_800_000_000
)

// Infinite dates and times are published as these days, which every consumer's calendar has.
const (
	EarliestDay = -719_161  // 0001-01-02
	LatestDay   = 2_932_896 // 9999-12-31
)

// ParseTime is [time.Parse] for any year that Postgres has, with the first of some layouts
// that fits. Each layout must start with the year. The result is in UTC.
func ParseTime(text string, layouts ...string) (t time.Time, ok bool) {
	unsigned := strings.TrimLeft(text, "+-")
	afterYear := strings.TrimLeft(unsigned, "0123456789")
	year, err := strconv.Atoi(text[:len(text)-len(afterYear)])
	if digits := len(unsigned) - len(afterYear); err != nil || digits < 4 || digits > 6 {
		return time.Time{}, false
	}
	// Go parses only four digits, so it is given a year with the same calendar.
	standIn := year
	if year < 0 || year > 9999 || len(text) != 4+len(afterYear) {
		standIn = 2000 + year%400
		text = strconv.Itoa(standIn) + afterYear
	}
	for _, layout := range layouts {
		if t, err := time.Parse(layout, text); err == nil {
			return t.UTC().AddDate(year-standIn, 0, 0), true
		}
	}
	return time.Time{}, false
}
