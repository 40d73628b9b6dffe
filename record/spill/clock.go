package spill

import (
	"strconv"
	"time"

	"pgcdc/record"
	"pgcdc/record/celljson"
)

const (
	day = record.MicrosPerDay

	// The years 0 to 9999, which ISO 8601 can express, in days since 1970.
	firstDay = -719_528
	endDay   = 2_932_897
)

// A clock formats a cell's number as a date or a time where it can.
type clock struct {
	layout    string
	unit      int64 // in microseconds
	from, end int64 // the numbers that the layout can express
	zero      int64 // what parsing gives for the number 0, in microseconds
}

var (
	instants   = &clock{layout: "2006-01-02T15:04:05.999999Z", unit: 1, from: firstDay * day, end: endDay * day}
	localTimes = &clock{layout: "2006-01-02T15:04:05.999999", unit: 1, from: firstDay * day, end: endDay * day}
	dates      = &clock{layout: time.DateOnly, unit: day, from: firstDay, end: endDay}
	timesOfDay = &clock{layout: "15:04:05.999999", unit: 1, end: day, zero: firstDay * day}
)

func clockOf(f record.Field) *clock {
	switch {
	case f.Refinement == record.Local:
		return localTimes
	case f.Refinement == record.Date:
		return dates
	case f.Refinement == record.Time:
		return timesOfDay
	case f.Type == record.Timestamp:
		return instants
	}
	return nil
}

func (c *clock) append(dst []byte, n int64) []byte {
	if n < c.from || n >= c.end {
		return strconv.AppendInt(dst, n, 10)
	}
	return append(time.UnixMicro(n*c.unit).UTC().AppendFormat(append(dst, '"'), c.layout), '"')
}

func (c *clock) parse(value []byte) (n int64, ok bool) {
	text, ok := celljson.Unquote(value)
	if !ok {
		return parseInt(value)
	}
	t, err := time.Parse(c.layout, string(text))
	return (t.UnixMicro() - c.zero) / c.unit, err == nil && t.Nanosecond()%1000 == 0
}
