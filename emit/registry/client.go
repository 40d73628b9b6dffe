// Package registry gives Avro schemas their ids. [Client] asks a registry that
// speaks Confluent's API, and [Builtin] stands in where there is none.
package registry

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"pgcdc/record/fault"
)

const (
	contentType    = "application/vnd.schemaregistry.v1+json"
	requestTimeout = 10 * time.Second
	maxBodyBytes   = 64 << 20
)

// Config says how to reach a registry.
type Config struct {
	URL   string                 // user:password@ in it means basic authentication
	TLS   *tls.Config            // optional
	Token func() (string, error) // optional; gives a bearer token for each request
}

// Client is safe for concurrent use. It neither caches nor retries.
type Client struct {
	base  string // without credentials, so that errors can quote it
	user  *url.Userinfo
	token func() (string, error)
	http  *http.Client
}

// NewClient checks config, and does not connect.
func NewClient(config Config) (*Client, error) {
	// Neither the URL nor the parser's error may be quoted: both can hold the
	// password. A late "@" means that part of it was taken for the host.
	u, err := url.Parse(config.URL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.Contains(u.Path, "@") || strings.ContainsAny(config.URL, "?#") {
		return nil, fault.Permanent(errors.New("the registry's URL is not valid"), "write it as http(s)://[user:password@]host[:port][/path], with special characters in the password percent-encoded")
	}
	if u.User != nil && config.Token != nil {
		return nil, fault.Permanent(errors.New("the registry has both a password and a token"), "remove one of them")
	}
	c := &Client{user: u.User, token: config.Token, http: &http.Client{
		Timeout:   requestTimeout,
		Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: config.TLS.Clone(), IdleConnTimeout: 20 * time.Second},
		// A redirect would turn a POST into a GET, or take credentials elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	u.User = nil
	c.base = strings.TrimRight(u.String(), "/")
	return c, nil
}

// Register returns the id of schema, which it adds to subject unless it is
// there. It fails with ErrIncompatible if the subject's rules refuse it.
func (c *Client) Register(ctx context.Context, subject, schema string) (id int32, err error) {
	var answer struct{ ID *int32 }
	err = c.do(ctx, http.MethodPost, "/subjects/"+url.PathEscape(subject)+"/versions", schemaBody{schema}, &answer)
	if err == nil && answer.ID == nil {
		err = errNotRegistry
	}
	if err != nil {
		return 0, fmt.Errorf("register subject %s at %s: %w", subject, c.base, err)
	}
	return *answer.ID, nil
}

// Schema returns the schema with an id, or ErrNotFound.
func (c *Client) Schema(ctx context.Context, id int32) (string, error) {
	var answer schemaBody
	err := c.do(ctx, http.MethodGet, fmt.Sprintf("/schemas/ids/%d", id), nil, &answer)
	if err == nil && answer.Schema == "" {
		err = errNotRegistry
	}
	if err != nil {
		return "", fmt.Errorf("get schema %d from %s: %w", id, c.base, err)
	}
	return answer.Schema, nil
}

// Ping reports whether the registry answers and accepts the credentials.
func (c *Client) Ping(ctx context.Context) error {
	var subjects []string
	if err := c.do(ctx, http.MethodGet, "/subjects?limit=1", nil, &subjects); err != nil {
		return fmt.Errorf("reach the registry at %s: %w", c.base, err)
	}
	return nil
}

type schemaBody struct {
	Schema string `json:"schema"`
}

func (c *Client) do(ctx context.Context, method, path string, body, answer any) error {
	request, err := c.newRequest(ctx, method, path, body)
	if err != nil {
		return err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return transportError(err)
	}
	defer func() { _ = response.Body.Close() }()
	content, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes))
	switch {
	case err != nil:
		return err
	case response.StatusCode/100 != 2:
		return statusError(response.StatusCode, content)
	case json.Unmarshal(content, answer) != nil:
		return errNotRegistry
	}
	return nil
}

func (c *Client) newRequest(ctx context.Context, method, path string, body any) (*http.Request, error) {
	var content bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&content).Encode(body); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, &content)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", contentType+", application/json")
	request.Header.Set("Content-Type", contentType)
	if c.user != nil {
		password, _ := c.user.Password()
		request.SetBasicAuth(c.user.Username(), password)
	}
	if c.token != nil {
		token, err := c.token()
		if err != nil {
			return nil, fmt.Errorf("get the token: %w", err)
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	}
	return request, nil
}
