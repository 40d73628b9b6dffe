package registry

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
)

var (
	// ErrIncompatible means that a subject's compatibility rule refuses a schema.
	ErrIncompatible = errors.New("the schema is incompatible with the subject's earlier versions")
	// ErrNotFound means that the registry has no such thing.
	ErrNotFound = errors.New("not found")

	errNotRegistry = permanent(errors.New("the answer is not a schema registry's"), fixURL)
)

const fixURL = "check that the URL is the root of the registry's Confluent API (for Apicurio, /apis/ccompat/v6 or later)"

// Permanent reports whether waiting cannot heal err. ErrIncompatible and
// ErrNotFound are permanent.
func Permanent(err error) bool {
	return errors.As(err, new(*permanentError))
}

type permanentError struct {
	cause error
	fix   string
}

func permanent(cause error, fix string) error { return &permanentError{cause, fix} }

func (e *permanentError) Error() string { return e.cause.Error() + "\n  fix: " + e.fix }
func (e *permanentError) Unwrap() error { return e.cause }

// errorBody is an error in Confluent's API.
type errorBody struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func statusError(status int, content []byte) error {
	err := fmt.Errorf("HTTP %d %s", status, http.StatusText(status))
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		// The body is left out: a gateway may repeat the credentials in it.
		return permanent(err, "check the registry's user and password or token, and that they may read and write this pipeline's subjects")
	}
	var body errorBody
	if json.Unmarshal(content, &body) == nil && body.Message != "" {
		err = fmt.Errorf("%w: %.1000s", err, body.Message)
	}
	switch {
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return err
	case status == http.StatusConflict:
		return permanent(fmt.Errorf("%w: %w", ErrIncompatible, err), "relax the subject's compatibility level, or publish to a new topic")
	case status == http.StatusNotFound:
		return permanent(fmt.Errorf("%w: %w", ErrNotFound, err), fixURL+", and that it is the registry that the topics were written with")
	case status == http.StatusUnprocessableEntity:
		return permanent(err, "check that the registry takes Avro and that the subject's mode is READWRITE")
	default:
		return permanent(err, fixURL)
	}
}

func transportError(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The caller names the URL.
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return permanent(err, "trust the authority that signed the registry's certificate, and use a host name that the certificate lists")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return permanent(err, "use http://, or the registry's TLS port")
	}
	// crypto/tls exports a peer's alert only as text.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if text := alert.Err.Error(); strings.Contains(text, "certificate") || strings.Contains(text, "handshake failure") {
			return permanent(err, "give a client certificate and key that the registry trusts")
		}
	}
	return err
}
