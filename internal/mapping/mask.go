package mapping

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// RedactedText is what the mask redact gives.
const RedactedText = "REDACTED"

// fingerprint tells keys apart, and is of no use for hashing a value. The text that it hashes
// is no column's, since none can hold a zero byte.
func fingerprint(key []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("\x00fingerprint"))
	return hex.EncodeToString(mac.Sum(nil)[:8])
}

// asText has a masked column decoded as Postgres prints it, whatever its type.
func asText(c catalog.Column) catalog.Column {
	c.Type.Base, c.Type.BaseModifier, c.Type.Delimiter, c.Type.MoneyShift = pgtype.TextOID, -1, 0, 0
	return c
}

// Unlock gives the mapping the settings' key, if that is the one that its version was made with.
// Until then, and otherwise, the values that it would hash are unavailable.
func (m *Mapping) Unlock(cfg *config.Config) {
	if key, _ := cfg.MaskKey(); key != nil && fingerprint(key) == m.settings.MaskKey {
		m.mac = hmac.New(sha256.New, key)
	}
}

// RequireKey fails if a mapping that has been given the settings' key still cannot hash.
func (m *Mapping) RequireKey(cfg *config.Config) error {
	if m.mac != nil || !slices.ContainsFunc(m.outputs, func(o output) bool { return o.exposure == Hashed }) {
		return nil
	}
	if _, err := cfg.MaskKey(); err != nil {
		return err
	}
	return fault.Advise(fmt.Errorf("table %s is masked with a key that these settings do not have", m.Version.Table), "give the pipeline's mask_key_file")
}

// masked takes a cell that has a value.
func (m *Mapping) masked(how Exposure, value record.Cell) (masked record.Cell) {
	switch {
	case how == Redacted:
		return record.StringCell(RedactedText)
	case m.mac == nil:
		return record.Cell{}
	}
	m.mac.Reset()
	m.mac.Write(value.Bytes())
	m.sum = m.mac.Sum(m.sum[:0])
	var digits [2 * sha256.Size]byte
	hex.Encode(digits[:], m.sum)
	masked = record.BytesCell(m.out.Keep(digits[:]))
	if value.Reread() {
		masked = masked.AsReread()
	}
	return masked
}
