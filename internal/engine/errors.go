package engine

import (
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record/fault"
)

// permanent also knows the errors of Postgres and TLS that waiting cannot heal.
func permanent(err error) bool {
	const badLogin, noDatabase, unsupported, notConfigured, limitReached = "28", "3D", "0A", "55000", "53400"
	return fault.IsPermanent(err) || is[*tls.CertificateVerificationError](err) ||
		postgres.Is(err, badLogin, noDatabase, unsupported, notConfigured, limitReached, postgres.NoPrivilege)
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

var (
	errUntranslatable = errors.New("a row has a character that Postgres cannot convert from the database's encoding to UTF-8")
	// untranslatable finds the character's bytes, which the message has in every language.
	untranslatable = regexp.MustCompile(`(0x[0-9a-f]{2}(?: 0x[0-9a-f]{2})*).*\(SQLSTATE 22P05\)`)
)

// untranslatableFix says how to rid a table of the character that an error's text complains of.
func untranslatableFix(text, table string) (fix string, found bool) {
	match := untranslatable.FindStringSubmatch(text)
	if match == nil {
		return "", false
	}
	character := "E'" + strings.NewReplacer("0x", `\x`, " ", "").Replace(match[1]) + "'"
	if single, err := strconv.ParseUint(match[1], 0, 8); err == nil {
		character = fmt.Sprintf("chr(%d)", single) // the log would double a backslash
	}
	return fmt.Sprintf("remove it from each row, as with UPDATE %s SET <column> = replace(<column>, %s, '') WHERE strpos(<column>, %[2]s) > 0;", table, character), true
}

// needsNewSlot reports whether an error is one that --recover gets past.
func needsNewSlot(err error) bool {
	return errors.Is(err, state.ErrGap) || errors.Is(err, errUntranslatable)
}

// explainStream tells the failures that no new attempt could get past.
func explainStream(err error) error {
	const undefinedObject, prerequisite, pastLimit, internal = "42704", "55000", "54", "XX000"
	if fix, found := untranslatableFix(err.Error(), "<table>"); found {
		return fault.Permanent(fmt.Errorf("%w: %w", errUntranslatable, err),
			fix+" the WAL keeps the character, so then start with pgcdc run --recover, which makes a new slot and repairs every topic")
	}
	switch {
	case postgres.Is(err, undefinedObject, prerequisite):
		return state.Gap("%v", err) // the publication was dropped, or the slot invalidated
	case postgres.Is(err, postgres.BadValue, pastLimit),
		postgres.Is(err, internal) && strings.Contains(err.Error(), "invalid memory alloc request size"):
		return state.Gap("Postgres cannot send a value: %v", err)
	}
	return err
}
