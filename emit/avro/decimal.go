package avro

import (
	"encoding/binary"
	"errors"
	"math/big"
	"math/bits"
	"strings"

	"pgcdc/record"
)

var errDecimal = errors.New("its value does not fit its decimal field")

// appendDecimal writes the unscaled value in the fewest bytes of two's
// complement. 38 digits fit 128 bits.
func appendDecimal(dst, text []byte, scale int) ([]byte, error) {
	negative := len(text) > 0 && text[0] == '-'
	if negative {
		text = text[1:]
	}
	var n unscaled
	decimals := -1
	for _, c := range text {
		switch {
		case c == '.' && decimals < 0:
			decimals = 0
		case c-'0' > 9:
			return nil, errDecimal
		default:
			n.push(c - '0')
			if decimals >= 0 {
				decimals++
			}
		}
	}
	for range scale - max(decimals, 0) {
		n.push(0)
	}
	if decimals > scale || n.digits > record.MaxDecimalDigits {
		return nil, errDecimal
	}
	if negative {
		var borrow uint64
		n.low, borrow = bits.Sub64(0, n.low, 0)
		n.high, _ = bits.Sub64(0, n.high, borrow)
	}
	var padded [16]byte
	binary.BigEndian.PutUint64(padded[:], n.high)
	binary.BigEndian.PutUint64(padded[8:], n.low)
	shortest := padded[:]
	for len(shortest) > 1 && shortest[0] == byte(int8(shortest[1])>>7) {
		shortest = shortest[1:]
	}
	return appendText(dst, shortest), nil
}

type unscaled struct {
	high, low uint64
	digits    int
}

func (n *unscaled) push(digit byte) {
	if n.digits > 0 || digit != 0 {
		n.digits++
	}
	overflow, low := bits.Mul64(n.low, 10)
	low, carry := bits.Add64(low, uint64(digit), 0)
	n.high, n.low = n.high*10+overflow+carry, low
}

// decimalText formats an unscaled value as Postgres does.
func decimalText(data []byte, scale int) []byte {
	n, sign := new(big.Int).SetBytes(data), ""
	if len(data) > 0 && data[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))), n)
		sign = "-"
	}
	digits := n.String()
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	point := len(digits) - scale
	return []byte(strings.TrimSuffix(sign+digits[:point]+"."+digits[point:], "."))
}
