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

	"pgcdc/record/fault"
)

var (
	// ErrIncompatible means that a subject's compatibility rule refuses a schema.
	ErrIncompatible = errors.New("the schema is incompatible with the subject's earlier versions")
	// ErrNotFound means that the registry has no such thing. Both are permanent.
	ErrNotFound = errors.New("not found")

	errNotRegistry = fault.Permanent(errors.New("the answer is not a schema registry's"), fixURL)
)

const fixURL = "check that the URL is the root of the registry's Confluent API (for Apicurio, /apis/ccompat/v6 or later)"

// errorBody is an error in Confluent's API.
type errorBody struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

func statusError(status int, content []byte) error {
	err := fmt.Errorf("HTTP %d %s", status, http.StatusText(status))
	if status == http.StatusUnauthorized || status == http.StatusForbidden {
		// The body is left out: a gateway may repeat the credentials in it.
		return fault.Permanent(err, "check the registry's user and password or token, and that they may read and write this pipeline's subjects")
	}
	var body errorBody
	if json.Unmarshal(content, &body) == nil && body.Message != "" {
		err = fmt.Errorf("%w: %.1000s", err, body.Message)
	}
	switch {
	case status >= 500, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests:
		return err
	case status == http.StatusConflict:
		return fault.Permanent(fmt.Errorf("%w: %w", ErrIncompatible, err), "relax the subject's compatibility level, or publish to a new topic")
	case status == http.StatusNotFound:
		return fault.Permanent(fmt.Errorf("%w: %w", ErrNotFound, err), fixURL+", and that it is the registry that the topics were written with")
	case status == http.StatusUnprocessableEntity:
		return fault.Permanent(err, "check that the registry takes Avro and that the subject's mode is READWRITE")
	default:
		return fault.Permanent(err, fixURL)
	}
}

func transportError(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The caller names the URL.
	}
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return fault.Permanent(err, "trust the authority that signed the registry's certificate, and use a host name that the certificate lists")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fault.Permanent(err, "use http://, or the registry's TLS port")
	}
	// crypto/tls exports a peer's alert only as text.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if text := alert.Err.Error(); strings.Contains(text, "certificate") || strings.Contains(text, "handshake failure") {
			return fault.Permanent(err, "give a client certificate and key that the registry trusts")
		}
	}
	return err
}
