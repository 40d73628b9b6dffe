package audit

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// literal spells a value of a Row, other than nil, as Postgres's input. The
// delimiter separates an array's elements.
func literal(value any, delimiter string) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return `\x` + hex.EncodeToString(value)
	case float64:
		if math.IsInf(value, 0) {
			return strings.TrimPrefix(fmt.Sprint(value), "+") + "inity"
		}
		return fmt.Sprint(value)
	case []any:
		elements := make([]string, len(value))
		for i, element := range value {
			elements[i] = "NULL"
			if element != nil {
				elements[i] = `"` + arrayEscaper.Replace(literal(element, delimiter)) + `"`
			}
		}
		return "{" + strings.Join(elements, delimiter) + "}"
	default:
		return fmt.Sprint(value)
	}
}

// spellDecimal reads a big-endian two's-complement integer.
func spellDecimal(raw []byte, scale int) (string, error) {
	if len(raw) == 0 {
		return "", fmt.Errorf("a decimal of scale %d has no bytes", scale)
	}
	unscaled := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		unscaled.Sub(unscaled, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return new(big.Rat).SetFrac(unscaled, unit).FloatString(scale), nil
}

// spellTemporal spells a number of an Avro logical type. Only in a key do the
// extreme numbers mean infinity and 24:00; elsewhere those need an exact marker.
func spellTemporal(logicalType string, n int64, inKey bool) (string, error) {
	const day = 24 * time.Hour
	const clock = "15:04:05.999999"
	extreme := int64(math.MaxInt64)
	if logicalType == "date" {
		extreme = math.MaxInt32
	}
	switch {
	case logicalType == "time-micros" && inKey && n == day.Microseconds():
		return "24:00:00", nil
	case logicalType == "time-micros" && (n < 0 || n >= day.Microseconds()):
		return "", fmt.Errorf("%d microseconds is not a time of day", n)
	case logicalType == "time-micros":
		return time.UnixMicro(n).UTC().Format(clock), nil
	case inKey && n == extreme:
		return "infinity", nil
	case inKey && n == -extreme-1:
		return "-infinity", nil
	}
	var t time.Time
	var layout string
	switch logicalType {
	case "date":
		t, layout = time.Unix(n*int64(day/time.Second), 0), "-01-02"
	case "local-timestamp-micros":
		t, layout = time.UnixMicro(n), "-01-02T"+clock
	case "timestamp-micros":
		t, layout = time.UnixMicro(n), "-01-02T15:04:05.000000Z"
	default:
		return "", fmt.Errorf("the logical type %s is not in the wire format", logicalType)
	}
	return withEra(t.UTC().Year(), t.UTC().Format(layout)), nil
}

var zonedTimestamp = regexp.MustCompile(`^(\d{4}|-\d{4,6}|\+\d{5,6})(-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z)$`)

// spellZoned changes only the years that ISO 8601 and Postgres write differently.
func spellZoned(text string) (string, error) {
	if text == "infinity" || text == "-infinity" {
		return text, nil
	}
	parts := zonedTimestamp.FindStringSubmatch(text)
	if parts == nil {
		return "", fmt.Errorf("%q is not a timestamp in UTC with six decimals", text)
	}
	year, err := strconv.Atoi(parts[1])
	return withEra(year, parts[2]), err
}

// withEra takes an astronomical year, in which 0 is 1 BC.
func withEra(year int, rest string) string {
	if year < 1 {
		return fmt.Sprintf("%04d%s BC", 1-year, rest)
	}
	return fmt.Sprintf("%04d%s", year, rest)
}
