package engine

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/emit/registry"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/slot"
)

// Permanent marks an error that waiting cannot heal.
func Permanent(err error) error { return &permanentError{err} }

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

func fatalf(format string, args ...any) error { return Permanent(fmt.Errorf(format, args...)) }

// gapError says that changes between the topics and the slot are lost.
type gapError struct{ cause string }

func gapf(format string, args ...any) error { return &gapError{fmt.Sprintf(format, args...)} }

func (e *gapError) Error() string {
	return "there is a gap in the stream: " + e.cause +
		"\n  fix: if the settings name, postgres and kafka are right, start with pgcdc run --recover, which makes a new slot and copies every table again"
}

func permanent(err error) bool {
	const badLogin, noDatabase, unsupported, notConfigured, limitReached = "28", "3D", "0A", "55000", "53400"
	return is[*permanentError](err) || is[*gapError](err) || is[*emit.RowError](err) || is[*tls.CertificateVerificationError](err) ||
		errors.Is(err, state.ErrUnreadable) || errors.Is(err, postgres.ErrURL) || errors.Is(err, slot.ErrNotDirect) || errors.Is(err, slot.ErrIncomplete) ||
		kafka.Permanent(err) || registry.Permanent(err) ||
		postgres.Is(err, badLogin, noDatabase, unsupported, notConfigured, limitReached, postgres.NoPrivilege)
}

func is[T error](err error) bool {
	_, ok := errors.AsType[T](err)
	return ok
}

// explainStream tells the failures that no new attempt could get past.
func explainStream(err error) error {
	const undefinedObject, prerequisite, pastLimit, internal = "42704", "55000", "54", "XX000"
	switch {
	case postgres.Is(err, undefinedObject, prerequisite):
		return gapf("%v", err) // the publication was dropped, or the slot invalidated
	case postgres.Is(err, postgres.BadValue, pastLimit),
		postgres.Is(err, internal) && strings.Contains(err.Error(), "invalid memory alloc request size"):
		return gapf("Postgres cannot send a value: %v", err)
	}
	return err
}

// torn notes that the open transaction holds part of something, and must not be committed.
func torn(err error) error {
	if rowErr, ok := errors.AsType[*emit.RowError](err); ok {
		rowErr.Torn = true
	}
	return err
}
