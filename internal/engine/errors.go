package engine

import (
	"crypto/tls"
	"errors"
	"fmt"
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

// needsNewSlot reports whether an error is one that --recover gets past.
func needsNewSlot(err error) bool {
	return errors.Is(err, state.ErrGap) || errors.Is(err, postgres.ErrUntranslatable)
}

// explainStream tells the failures that no new attempt could get past.
func explainStream(err error) error {
	const undefinedObject, prerequisite, pastLimit, internal = "42704", "55000", "54", "XX000"
	if fix, found := postgres.UntranslatableFix(err, "<table>"); found {
		return fault.Permanent(fmt.Errorf("%w: %w", postgres.ErrUntranslatable, err),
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
