package wire

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"pgcdc/record"
)

const (
	microsPerSecond = 1_000_000
	microsPerMinute = 60 * microsPerSecond
	microsPerHour   = 60 * microsPerMinute
	secondsPerDay   = record.MicrosPerDay / microsPerSecond
)

// count says how a date or a time becomes a number.
type count struct {
	// unit is how many of a cell's units make one of the number's.
	unit int64
	// limits are the numbers of the values that cells have only a stand-in for, by their text.
	limits map[string]int64
	// inKey says that those numbers are enough, and no text goes with them.
	inKey bool
}

// keyLimits keeps such values apart from their stand-ins in a key.
func keyLimits(f record.Field, inKey bool) count {
	switch {
	case !inKey:
		return count{unit: 1}
	case f.Refinement == record.Date:
		return count{1, infinities(math.MinInt32, math.MaxInt32), true}
	case f.Refinement == record.Time:
		return count{1, map[string]int64{endOfDay: record.MicrosPerDay}, true}
	}
	return count{1, infinities(math.MinInt64, math.MaxInt64), true}
}

const endOfDay = "24:00:00"

func infinities(earliest, latest int64) map[string]int64 {
	return map[string]int64{"-infinity": earliest, "infinity": latest}
}

func counted(f record.Field, t Type, by count) conversion {
	if by.unit == 1 && by.limits == nil {
		return conversion{Type: t}
	}
	return conversion{
		Type: t,
		to: func(_ *Scratch, c record.Cell) (record.Cell, bool) {
			text, standIn := c.Exact()
			if !standIn {
				return record.IntCell(c.Int() / by.unit), c.Int()%by.unit == 0
			}
			if n, isLimit := by.limits[string(text)]; isLimit {
				return record.IntCell(n), by.inKey
			}
			return record.IntCell(c.Int() / by.unit), false
		},
		from: func(value record.Cell) (record.Cell, bool) {
			for text, n := range by.limits {
				if n == value.Int() {
					return parseTime(f, text)
				}
			}
			return record.IntCell(value.Int() * by.unit), true
		},
	}
}

// debeziumTime has milliseconds for a column of up to three decimals, and Debezium's numbers for infinity.
func debeziumTime(f record.Field, form Form, inKey bool) conversion {
	typed, millis := record.Field{Type: record.Timestamp, Refinement: record.Local}, form.Digits <= 3
	t, by := debezium(Int64, "time.MicroTimestamp"), count{1, infinities(math.MinInt64, math.MaxInt64), inKey}
	switch {
	case form.Name == ZonedTimestamp:
		typed, t = record.Field{Type: record.Timestamp}, debezium(String, "time.ZonedTimestamp")
		t.zero = record.StringCell("1970-01-01T00:00:00Z")
		return parsed(f, typed, iso(typed, form.Digits, t))
	case form.Name == Days:
		typed, t, by.limits = record.Field{Type: record.Int64, Refinement: record.Date}, debezium(Int32, "time.Date"), infinities(-2147472691, 2146033979)
	case form.Name == Time && millis:
		typed, t, by.unit = record.Field{Type: record.Int64, Refinement: record.Time}, debezium(Int32, "time.Time"), 1000
		by.limits = map[string]int64{endOfDay: record.MicrosPerDay / 1000}
	case form.Name == Time:
		typed, t = record.Field{Type: record.Int64, Refinement: record.Time}, debezium(Int64, "time.MicroTime")
		by.limits = map[string]int64{endOfDay: record.MicrosPerDay}
	case millis:
		t, by.unit, by.limits = debezium(Int64, "time.Timestamp"), 1000, infinities(-9223372036832400000, 9223372036825200000)
	}
	return parsed(f, typed, counted(typed, t, by))
}

// iso writes 2024-03-10T12:34:56.123456Z, or the parts of that which a field has. A year
// outside 0 to 9999 takes a sign.
func iso(f record.Field, decimals int, t Type) conversion {
	unit := int64(math.Pow10(6 - decimals))
	return conversion{
		Type: t,
		to: func(s *Scratch, c record.Cell) (record.Cell, bool) {
			day, micros, finite := split(f, c)
			if !finite {
				return record.BytesCell(c.Bytes()), true
			}
			text := s.data
			if f.Refinement != record.Time {
				text = appendDate(text, day)
			}
			if f.Type == record.Timestamp {
				text = append(text, 'T')
			}
			if f.Refinement != record.Date {
				text = appendClock(text, micros, decimals)
			}
			if f.Refinement == record.Plain {
				text = append(text, 'Z')
			}
			return s.keep(text), decimals == 6 || micros%unit == 0
		},
		from: func(value record.Cell) (record.Cell, bool) { return parseTime(f, string(value.Bytes())) },
	}
}

// split gives a cell's day and its time of that day.
func split(f record.Field, c record.Cell) (day, micros int64, finite bool) {
	switch text, standIn := c.Exact(); {
	case standIn:
		return scanTime(string(text))
	case f.Refinement == record.Date:
		return c.Int(), 0, true
	}
	day, micros = c.Int()/record.MicrosPerDay, c.Int()%record.MicrosPerDay
	if micros < 0 {
		return day - 1, micros + record.MicrosPerDay, true
	}
	return day, micros, true
}

func appendDate(dst []byte, day int64) []byte {
	year, month, dayOfMonth := time.Unix(day*secondsPerDay, 0).UTC().Date()
	if year < 0 || year > 9999 {
		dst = fmt.Appendf(dst, "%+05d", year)
	} else {
		dst = appendPair(appendPair(dst, year/100), year%100)
	}
	return appendPair(append(appendPair(append(dst, '-'), int(month)), '-'), dayOfMonth)
}

func appendClock(dst []byte, micros int64, decimals int) []byte {
	seconds, fraction := int(micros/microsPerSecond), int(micros%microsPerSecond)
	dst = append(appendPair(dst, seconds/3600), ':')
	dst = append(appendPair(dst, seconds/60%60), ':')
	dst = appendPair(dst, seconds%60)
	if decimals == 0 {
		return dst
	}
	dst = appendPair(appendPair(appendPair(append(dst, '.'), fraction/10000), fraction/100%100), fraction%100)
	return dst[:len(dst)-(6-decimals)]
}

func appendPair(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

// scanTime reads a date, a time or both, in UTC, as ISO 8601 or Postgres writes them.
func scanTime(text string) (day, micros int64, ok bool) {
	text, bc := strings.CutSuffix(text, " BC")
	date, clock := strings.TrimSuffix(strings.TrimSuffix(text, "Z"), "+00"), "00:00:00"
	if at := strings.IndexAny(date, "T "); at >= 0 {
		date, clock = date[:at], date[at+1:]
	} else if strings.Contains(date, ":") {
		date, clock = "1970-01-01", date
	}
	clock, fraction, _ := strings.Cut(clock, ".")
	n := len(date)
	if n < len("0000-01-01") || n > len("+0000000-01-01") || len(clock) != len(endOfDay) {
		return 0, 0, false
	}
	var parts [7]int
	for i, digits := range [...]string{date[:n-6], date[n-5 : n-3], date[n-2:], clock[:2], clock[3:5], clock[6:], (fraction + "000000")[:6]} {
		var err error
		if parts[i], err = strconv.Atoi(digits); err != nil {
			return 0, 0, false
		}
	}
	if bc {
		parts[0] = 1 - parts[0]
	}
	day = time.Date(parts[0], time.Month(parts[1]), parts[2], 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
	return day, int64((parts[3]*60+parts[4])*60+parts[5])*microsPerSecond + int64(parts[6]), true
}

// parseTime gives the cell that the stream would, with the same stand-ins.
func parseTime(f record.Field, text string) (record.Cell, bool) {
	day, micros, ok := scanTime(text)
	infinite := text == "infinity" || text == "-infinity"
	if infinite {
		day = infinities(record.EarliestDay, record.LatestDay)[text]
	}
	c := record.IntCell(day*record.MicrosPerDay + micros)
	if f.Refinement == record.Date {
		c = record.IntCell(day)
	}
	switch {
	case infinite:
		return c.WithExact([]byte(text)), true
	case f.Refinement == record.Time && micros == record.MicrosPerDay:
		return record.IntCell(micros - 1).WithExact([]byte(endOfDay)), true
	case f.Type == record.Timestamp && day > (math.MaxInt64-1-micros)/record.MicrosPerDay:
		layout := "2006-01-02 15:04:05.999999"
		if f.Refinement == record.Plain {
			layout += "-07"
		}
		return record.IntCell(math.MaxInt64).WithExact(time.Unix(day*secondsPerDay, micros*1000).UTC().AppendFormat(nil, layout)), ok
	}
	return c, ok
}

var zonedClock = regexp.MustCompile(`^(.*)([-+])(\d\d(?::\d\d)*)$`)

// zonedTime is in UTC, so it loses any other zone.
func zonedTime() conversion {
	parse := func(text string) record.Cell {
		parts := zonedClock.FindStringSubmatch(text)
		if parts == nil {
			return record.NullCell()
		}
		_, micros, _ := scanTime(parts[1])
		_, offset, _ := scanTime((parts[3] + ":00:00")[:len(endOfDay)])
		if parts[2] == "+" {
			offset = -offset
		}
		if offset != 0 {
			micros = (micros + offset + record.MicrosPerDay) % record.MicrosPerDay
		}
		return record.StringCell(trimZeros(string(appendClock(nil, micros, 6))) + "Z")
	}
	return ofText(debezium(String, "time.ZonedTime"), parse, func(value record.Cell) string {
		return strings.TrimSuffix(string(value.Bytes()), "Z") + "+00"
	})
}

// trimZeros shortens a number that has a point.
func trimZeros(text string) string { return strings.TrimSuffix(strings.TrimRight(text, "0"), ".") }

var isoDuration = regexp.MustCompile(`^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?$`)

// duration counts a month as a twelfth of 365.25 days, so it is exact only for hours and less.
func duration() conversion {
	const microsPerMonth = 365.25 / 12 * record.MicrosPerDay
	units := []int64{12 * microsPerMonth, microsPerMonth, record.MicrosPerDay, microsPerHour, microsPerMinute}
	parse := func(text string) record.Cell {
		parts := isoDuration.FindStringSubmatch(text)
		if parts == nil {
			return record.NullCell()
		}
		seconds, _ := time.ParseDuration(parts[6] + "s") // a part that is absent is 0
		micros, estimate := seconds.Microseconds(), 0.0
		for i, unit := range units {
			n, _ := strconv.ParseInt(parts[i+1], 10, 64)
			micros, estimate = micros+n*unit, estimate+float64(n)*float64(unit)
		}
		if math.Abs(estimate) >= math.MaxInt64-microsPerHour {
			micros = int64(math.Copysign(1, estimate)) * math.MaxInt64
		}
		return record.IntCell(micros)
	}
	return ofText(debezium(Int64, "time.MicroDuration"), parse, func(value record.Cell) string {
		n, text := value.Int(), "PT"
		if hours := n / microsPerHour; hours != 0 {
			text += fmt.Sprint(hours, "H")
		}
		if minutes := n % microsPerHour / microsPerMinute; minutes != 0 {
			text += fmt.Sprint(minutes, "M")
		}
		if micros := n % microsPerMinute; micros != 0 || n == 0 {
			text += strconv.FormatFloat(float64(micros)/microsPerSecond, 'f', -1, 64) + "S"
		}
		return text
	})
}
