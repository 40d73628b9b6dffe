package contract

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
)

// maxDigits is the most significant digits that an int64 or the shortest
// text of a float64 can have.
const maxDigits = 19

// A number is digits × 10^exponent with no trailing zero in digits, so that
// equal numbers are equal structs however they were written.
type number struct {
	negative bool
	digits   uint64
	exponent int
}

func numberOf(text json.Number) (n number, ok bool) {
	if !json.Valid([]byte(text)) {
		return number{}, false
	}
	return parseNumber([]byte(text))
}

// parseNumber reads a JSON number or a decimal without allocating. It reports
// false for one that neither numeric type could hold.
func parseNumber(text []byte) (n number, ok bool) {
	text, n.negative = bytes.CutPrefix(text, []byte("-"))
	if e := bytes.IndexAny(text, "eE"); e >= 0 {
		exponent, err := strconv.ParseInt(string(text[e+1:]), 10, 24)
		if err != nil {
			return number{}, false
		}
		text, n.exponent = text[:e], int(exponent)
	}
	if point := bytes.IndexByte(text, '.'); point >= 0 {
		n.exponent -= len(text) - point - 1
	}
	significant := bytes.TrimRight(text, "0.")
	n.exponent += bytes.Count(text[len(significant):], []byte("0"))
	count := 0
	for _, c := range bytes.TrimLeft(significant, "0.") {
		if c == '.' {
			continue
		}
		count++
		if count > maxDigits || c < '0' || c > '9' {
			return number{}, false
		}
		n.digits = n.digits*10 + uint64(c-'0')
	}
	if n.digits == 0 {
		n.exponent = 0
	}
	return n, true
}

func (n number) fits(t Type) (exact bool) {
	if t == Int64 {
		_, exact = n.int()
	} else {
		_, exact = n.float()
	}
	return exact
}

func (n number) int() (value int64, exact bool) {
	magnitude := n.digits
	for range n.exponent {
		if magnitude > math.MaxInt64/10 {
			return 0, false
		}
		magnitude *= 10
	}
	if n.negative {
		return -int64(magnitude), n.exponent >= 0 && magnitude <= 1<<63
	}
	return int64(magnitude), n.exponent >= 0 && magnitude < 1<<63
}

// float counts a number as exact if printing the float64 gives it back, as
// with 19.99: no binary fraction equals that, yet no digit is lost.
func (n number) float() (value float64, exact bool) {
	var buffer [32]byte
	text := buffer[:0]
	if n.negative {
		text = append(text, '-')
	}
	text = append(strconv.AppendUint(text, n.digits, 10), 'e')
	value, err := strconv.ParseFloat(string(strconv.AppendInt(text, int64(n.exponent), 10)), 64)
	if err != nil {
		return 0, false
	}
	if integer, ok := n.int(); ok && intFitsFloat(integer) {
		return value, true
	}
	printed, _ := parseNumber(strconv.AppendFloat(buffer[:0], value, 'e', -1, 64))
	return value, printed == n
}

func intFitsFloat(n int64) bool { return float64(n) < 1<<63 && int64(float64(n)) == n }

func floatFitsInt(f float64) bool { return f == math.Trunc(f) && f >= -1<<63 && f < 1<<63 }
