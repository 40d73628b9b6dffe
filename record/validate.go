package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"unicode/utf8"
)

// ValidateValue checks that a Go value, or a Cell, fits a field.
func ValidateValue(f Field, value any) error {
	if err := f.check(); err != nil {
		return err
	}
	if _, err := f.Cell(value); err != nil {
		return fmt.Errorf("column %q: %w", f.Name, err)
	}
	return nil
}

// ValidateBatch checks every change of a batch. Its error names the row,
// counted from 0, and the column.
func ValidateBatch(b *Batch) error {
	if b == nil || b.Schema == nil {
		return errors.New("the batch has no schema")
	}
	for i := range b.Changes {
		if err := validateChange(b.Schema, &b.Changes[i]); err != nil {
			return fmt.Errorf("row %d: %w", i, err)
		}
	}
	return nil
}

func validateChange(schema *Schema, c *Change) error {
	switch {
	case !c.Op.valid():
		return fmt.Errorf("unknown operation %q", c.Op)
	case c.After.Exists() != (c.Op != Delete && c.Op != Truncate),
		c.Op != Update && c.Before.Exists() != (c.Op == Delete):
		return fmt.Errorf("its images do not fit operation %q", c.Op)
	}
	for _, row := range []Row{c.Before, c.After} {
		if row.Exists() && row.schema != schema && !row.schema.Equal(schema) {
			return errors.New("its schema is not the batch's")
		}
	}
	for i, cell := range c.Before.cells {
		f := schema.fields[i]
		f.Nullable = f.Nullable || c.KeyOnly
		if err := f.validate(cell); err != nil {
			return fmt.Errorf("old column %q: %w", f.Name, err)
		}
	}
	for i, cell := range c.After.cells {
		if err := schema.fields[i].validate(cell); err != nil {
			return fmt.Errorf("column %q: %w", schema.fields[i].Name, err)
		}
	}
	return nil
}

func (f Field) validate(c Cell) error {
	_, inexact := c.Exact()
	switch {
	case inexact || !c.Sent():
		return nil
	case c.IsNull() && !f.Nullable:
		return errors.New("NULL in a field that is not nullable")
	case c.IsNull():
		return nil
	case f.Array:
		for element := range c.Elements() {
			if !element.Sent() || f.Element().validate(element) != nil {
				return fmt.Errorf("an element is not a valid %s", f.Element().TypeName())
			}
		}
	case !f.holds(c):
		return fmt.Errorf("the value is not a valid %s", f.TypeName())
	}
	return nil
}

func (f Field) holds(c Cell) bool {
	switch {
	case f.Refinement == Decimal:
		return isDecimal(c.Bytes(), f.Scale)
	case f.Refinement == UUID:
		return isUUID(c.Bytes())
	case f.Refinement == Date:
		return c.number >= math.MinInt32 && c.number <= math.MaxInt32
	case f.Refinement == Time:
		return c.number >= 0 && c.number < MicrosPerDay
	case f.Type == String:
		return c.number == 0 && utf8.Valid(c.Bytes())
	case f.Type == JSON:
		return utf8.Valid(c.Bytes()) && isJSON(c.Bytes())
	case f.Type == Bytes:
		return c.number == 0
	}
	return len(c.data) == 0
}

func isDecimal(text []byte, scale int) bool {
	integer, fraction, point := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	return isDigits(integer) && (!point || isDigits(fraction)) &&
		len(fraction) <= scale && len(bytes.TrimLeft(integer, "0"))+scale <= MaxDecimalDigits
}

func isDigits(text []byte) bool { return len(text) > 0 && len(bytes.TrimLeft(text, "0123456789")) == 0 }

func isUUID(text []byte) bool {
	const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"
	if len(text) != len(shape) {
		return false
	}
	for i, c := range text {
		hex := '0' <= c && c <= '9' || 'a' <= c && c <= 'f' || 'A' <= c && c <= 'F'
		if shape[i] == '-' && c != '-' || shape[i] == 'x' && !hex {
			return false
		}
	}
	return true
}

// isJSON trusts a document that is nested too deeply for encoding/json, since Postgres allows more.
func isJSON(text []byte) bool {
	return json.Valid(text) || strings.Contains(json.Unmarshal(text, new(any)).Error(), "exceeded max depth")
}
