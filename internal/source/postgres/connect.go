package postgres

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"pgcdc/record"
	"pgcdc/record/fault"
)

// ErrURL means that the server will refuse every connection made with this URL.
var ErrURL = errors.New("the server does not take the URL")

// explainConnect shortens pgx's list of failed attempts to those that show the cause,
// and adds a fix if the URL is at fault.
func explainConnect(err error) error {
	failed, ok := errors.AsType[*pgconn.ConnectError](err)
	if !ok {
		return err
	}
	attempts := []error{failed.Unwrap()}
	if joined, ok := failed.Unwrap().(interface{ Unwrap() []error }); ok {
		attempts = joined.Unwrap()
	}
	attempts = slices.CompactFunc(slices.Clone(attempts), func(a, b error) bool { return a.Error() == b.Error() })
	var causes []error
	for i, attempt := range attempts {
		// Under sslmode prefer, the same address is tried again without TLS.
		if !refusedTLS(attempt) || i+1 == len(attempts) || addressOf(attempts[i+1]) != addressOf(attempt) {
			causes = append(causes, attempt)
		}
	}
	err = causes[0]
	for _, cause := range causes[1:] {
		err = fmt.Errorf("%w; %w", err, cause)
	}

	const unknownSetting, badValue, fixedSetting = "42704", "22023", "55P02"
	switch {
	case Is(err, unknownSetting, badValue, fixedSetting):
		err = fault.Permanent(fmt.Errorf("%w: %w", ErrURL, err), "remove or correct that parameter in the URL or in PGOPTIONS")
	case !slices.ContainsFunc(causes, func(cause error) bool { return !refusedTLS(cause) }):
		err = fault.Permanent(fmt.Errorf("%w: %w", ErrURL, err),
			"turn ssl on at the server, or on a network that you trust add sslmode=disable to the URL")
	}
	return fmt.Errorf("connect to Postgres as %s: %w", record.Identifier(failed.Config.User), err)
}

// pgx gives these two only as text.
func refusedTLS(attempt error) bool {
	return strings.HasSuffix(attempt.Error(), "server refused TLS connection")
}

func addressOf(attempt error) string {
	address, _, _ := strings.Cut(attempt.Error(), " ")
	return address
}
