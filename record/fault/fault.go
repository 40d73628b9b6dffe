// Package fault is the one kind of error that tells a person what to do next.
//
// It prints as its cause, and then the fix on a line of its own:
//
//	table public.orders has no replica identity
//	  fix: ALTER TABLE public.orders REPLICA IDENTITY FULL;
package fault

import (
	"errors"
	"strings"
)

// Error is a cause with the next step.
type Error struct {
	Cause error
	// Fix is empty if the cause already says what to do, or nothing is known to help.
	Fix string
	// Permanent says that waiting cannot heal it, so that a retry is of no use.
	Permanent bool
}

// Advise adds the next step to an error, and leaves open whether waiting heals it.
func Advise(cause error, fix string) error { return &Error{Cause: cause, Fix: fix} }

// Permanent adds the next step to an error that waiting cannot heal.
func Permanent(cause error, fix string) error { return &Error{Cause: cause, Fix: fix, Permanent: true} }

func (e *Error) Error() string { return e.Cause.Error() + FixLine(e.Fix) }

func (e *Error) Unwrap() error { return e.Cause }

// FixLine is the text that follows a cause. It is empty if there is no fix.
func FixLine(fix string) string {
	if fix == "" {
		return ""
	}
	return "\n  fix: " + fix
}

var errPermanent = errors.New("permanent")

// Is lets [IsPermanent] search wrapped and joined errors.
func (e *Error) Is(target error) bool { return e.Permanent && target == errPermanent }

// IsPermanent reports whether any error in err's tree is permanent.
func IsPermanent(err error) bool { return errors.Is(err, errPermanent) }

// Split returns an error's text without its fix, and the fix. That is empty if the
// error has none.
func Split(err error) (cause, fix string) {
	for rest := err; ; {
		e, found := errors.AsType[*Error](rest)
		if !found {
			return err.Error(), ""
		}
		if e.Fix != "" {
			return strings.Replace(err.Error(), FixLine(e.Fix), "", 1), e.Fix
		}
		rest = e.Cause
	}
}

// OneLine gives an error's cause and fix for a place that shows one line.
func OneLine(err error) string {
	cause, fix := Split(err)
	if fix == "" {
		return cause
	}
	return cause + "; " + fix
}
