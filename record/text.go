package record

import (
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

var arrayEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// Text formats a cell readably, and so that Postgres reads the same value
// back. A cell without a value is "NULL".
func (f Field) Text(c Cell) string {
	if text, ok := c.Exact(); ok {
		return string(text)
	}
	switch {
	case !c.HasValue():
		return "NULL"
	case f.Array:
		return f.arrayText(c)
	case f.Refinement == Time:
		return time.UnixMicro(c.Int()).UTC().Format("15:04:05.999999")
	case f.Refinement == Date:
		return eraText(time.Unix(c.Int()*secondsPerDay, 0), "-01-02")
	case f.Refinement == Local:
		return eraText(time.UnixMicro(c.Int()), "-01-02 15:04:05.999999")
	}
	switch f.Type {
	case Int64:
		return strconv.FormatInt(c.Int(), 10)
	case Float64:
		if math.IsInf(c.Float(), 0) {
			return strings.TrimPrefix(fmt.Sprint(c.Float()), "+") + "inity"
		}
		return strconv.FormatFloat(c.Float(), 'g', -1, 64)
	case Bool:
		return strconv.FormatBool(c.Bool())
	case Timestamp:
		return eraText(time.UnixMicro(c.Int()), "-01-02 15:04:05.999999-07")
	case Bytes:
		return `\x` + hex.EncodeToString(c.Bytes())
	default:
		return string(c.Bytes())
	}
}

func (f Field) arrayText(c Cell) string {
	var elements []string
	for element := range c.Elements() {
		text := f.Element().Text(element)
		if element.HasValue() && (f.Type == String || f.Type == JSON || strings.ContainsAny(text, ` \`)) {
			text = `"` + arrayEscaper.Replace(text) + `"`
		}
		elements = append(elements, text)
	}
	return "{" + strings.Join(elements, ",") + "}"
}

// eraText counts years as Postgres does: there is no year 0.
func eraText(t time.Time, afterYear string) string {
	t = t.UTC()
	if t.Year() <= 0 {
		return fmt.Sprintf("%04d%s BC", 1-t.Year(), t.Format(afterYear))
	}
	return fmt.Sprintf("%04d%s", t.Year(), t.Format(afterYear))
}
