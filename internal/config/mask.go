package config

import (
	"errors"
	"fmt"
	"slices"

	"pgcdc/record/fault"
)

// minMaskKeyBytes keeps a key from being guessed by its fingerprint, or by a known value's hash.
const minMaskKeyBytes = 16

// maskKey is what mask_key_file held when the settings were read. Unlike a password it must not
// change under a running pipeline.
type maskKey struct {
	bytes []byte
	err   error
}

// MaskKey returns the key of the mask hash, or nil if none is set.
func (c *Config) MaskKey() ([]byte, error) { return c.maskKey.bytes, c.maskKey.err }

// readMaskKey keeps an error for the commands that need the key.
func (c *Config) readMaskKey() {
	if c.MaskKeyFile == "" {
		return
	}
	key, err := secret("", c.MaskKeyFile)()
	if err == nil && len(key) < minMaskKeyBytes {
		err = fmt.Errorf("%s has fewer than %d bytes", c.MaskKeyFile, minMaskKeyBytes)
	}
	if err != nil {
		c.maskKey.err = fault.Advise(fmt.Errorf("mask_key_file: %w", err), "give the pipeline's key; openssl rand -hex 32 prints a new one")
		return
	}
	c.maskKey.bytes = []byte(key)
}

func (c *Config) checkMask(p *place, mask map[string]string) {
	for column, how := range mask {
		need(p.at(column), how != "", "hash or redact")
		if how == MaskHash && c.MaskKeyFile == "" {
			p.at(column).fail(fault.Advise(errors.New("hash needs a key"), "set mask_key_file to a file with one, such as openssl rand -hex 32 prints"))
		}
	}
	need(p, !p.given() || len(mask) > 0, "columns and their masks, such as {email: hash}")
}

// MatchColumn reports whether a name in the settings means a column. It may hold the wildcard *,
// and the letter case does not count.
func MatchColumn(pattern, column string) bool { return part{text: pattern}.match(column) }

// Lenient reports whether only entries with a wildcard name a column, so that a table may lack it.
func (t Table) Lenient(column string) bool { return slices.Contains(t.lenient, column) }
