package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"pgcdc/internal/test/testbed"
	"pgcdc/record/fault"

	"github.com/stretchr/testify/require"
)

const password = "s3cret"

func recordOf(fieldType string) string {
	return `{"type":"record","name":"Value","fields":[{"name":"id","type":"` + fieldType + `"}]}`
}

func newClient(t *testing.T, config Config) *Client {
	client, err := NewClient(config)
	require.NoError(t, err)
	return client
}

func serve(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func requirePermanent(t *testing.T, err error, mention string) {
	t.Helper()
	require.True(t, fault.IsPermanent(err), "not permanent: %v", err)
	require.ErrorContains(t, err, mention)
	require.ErrorContains(t, err, "\n  fix: ")
	require.NotContains(t, err.Error(), password)
}

func TestApicurio(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a schema registry")
	}
	server, err := testbed.StartRegistry()
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	client, ctx := newClient(t, Config{URL: server.URL() + "/"}), t.Context()
	require.NoError(t, client.Ping(ctx))

	const subject = "shop.public.orders-value"
	id, err := client.Register(ctx, subject, recordOf("long"))
	require.NoError(t, err)
	again, err := client.Register(ctx, subject, recordOf("long"))
	require.NoError(t, err)
	require.Equal(t, id, again)
	schema, err := client.Schema(ctx, id)
	require.NoError(t, err)
	require.JSONEq(t, recordOf("long"), schema)
	_, err = client.Schema(ctx, id+1000)
	require.ErrorIs(t, err, ErrNotFound)

	require.NoError(t, client.do(ctx, http.MethodPut, "/config/"+subject, map[string]string{"compatibility": "BACKWARD"}, new(any)))
	_, err = client.Register(ctx, subject, recordOf("string"))
	require.ErrorIs(t, err, ErrIncompatible)
	require.ErrorContains(t, err, subject)

	requirePermanent(t, newClient(t, Config{URL: "http://" + server.Addr()}).Ping(ctx), "ccompat")
	server.Stop()
	err = client.Ping(ctx)
	require.Error(t, err)
	require.False(t, fault.IsPermanent(err))
}

func TestWhichStatusesHeal(t *testing.T) {
	for status, heals := range map[int]bool{301: false, 400: false, 401: false, 403: false, 404: false, 409: false, 422: false, 408: true, 429: true, 500: true, 503: true} {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
		})
		_, err := newClient(t, Config{URL: server.URL}).Register(t.Context(), "s", `"int"`)
		require.ErrorContains(t, err, fmt.Sprint("HTTP ", status))
		require.Equal(t, !heals, fault.IsPermanent(err), status)
	}
}

func TestAnswerThatIsNotARegistrys(t *testing.T) {
	for _, body := range []string{"<html>", "{}"} {
		server := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) })
		client := newClient(t, Config{URL: server.URL})
		_, registerErr := client.Register(t.Context(), "s", `"int"`)
		_, schemaErr := client.Schema(t.Context(), 1)
		for _, err := range []error{registerErr, schemaErr, client.Ping(t.Context())} {
			requirePermanent(t, err, "not a schema registry's")
		}
	}
}

func TestSilentRegistryTimesOut(t *testing.T) {
	client := newClient(t, Config{URL: serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }).URL})
	client.http.Timeout = 20 * time.Millisecond
	err := client.Ping(t.Context())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.False(t, fault.IsPermanent(err))
}

func TestCredentials(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		user, given, _ := r.BasicAuth()
		if user+":"+given == "me:p@/"+password || r.Header.Get("Authorization") == "Bearer "+password {
			_, _ = io.WriteString(w, "[]")
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
		_, _ = fmt.Fprintf(w, `{"message":%q}`, given+r.Header.Get("Authorization"))
	})
	basic := func(credentials string) error {
		return newClient(t, Config{URL: strings.Replace(server.URL, "//", "//"+credentials+"@", 1)}).Ping(t.Context())
	}
	bearer := func(token string, err error) error {
		return newClient(t, Config{URL: server.URL, Token: func() (string, error) { return token, err }}).Ping(t.Context())
	}
	require.NoError(t, basic("me:p%40%2F"+password))
	require.NoError(t, bearer(password+"\n", nil))
	requirePermanent(t, basic("you:"+password), "401")
	requirePermanent(t, bearer("old-"+password, nil), "401")
	down := errors.New("vault is down")
	require.ErrorIs(t, bearer("", down), down)
}

func TestBadURLsAreNotQuoted(t *testing.T) {
	for _, url := range []string{"", "host:8081", "ftp://me:s3cret@host", "http://me:s3cret%zz@host", "http://me:1/s3cret@host", "http://me:1#s3cret@host", "http://me:1?s3cret@host"} {
		_, err := NewClient(Config{URL: url})
		requirePermanent(t, err, "not valid")
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(new(Builtin))
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	ping := func(url string, config *tls.Config) error {
		return newClient(t, Config{URL: url, TLS: config}).Ping(t.Context())
	}

	trusting := server.Client().Transport.(*http.Transport).TLSClientConfig.Clone()
	requirePermanent(t, ping(server.URL, nil), "trust the authority")
	trusting.MaxVersion = tls.VersionTLS12 // With 1.3 the refusal races with the request.
	requirePermanent(t, ping(server.URL, trusting), "client certificate")
	trusting.MaxVersion, trusting.Certificates = 0, server.TLS.Certificates
	require.NoError(t, ping(server.URL, trusting))
	requirePermanent(t, ping(strings.Replace(serve(t, http.NotFound).URL, "http", "https", 1), trusting), "use http://")
}
