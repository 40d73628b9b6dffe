package kafka

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"pgcdc/record/fault"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"
)

// Mechanism returns the SASL mechanism plain, scram-sha-256, scram-sha-512 or
// oauthbearer. secret gives the password or the token, and is called for each
// new connection, so that either can be rotated.
func Mechanism(name, user string, secret func() (string, error)) (sasl.Mechanism, error) {
	m := mechanism{name: strings.ToUpper(name), user: user, secret: secret}
	switch m.name {
	case "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512":
		if user == "" {
			return nil, fault.Permanent(fmt.Errorf("SASL mechanism %s needs a user", name), "set the Kafka user name")
		}
	case "OAUTHBEARER":
	default:
		return nil, fault.Permanent(fmt.Errorf("unknown SASL mechanism %q", name), "use plain, scram-sha-256, scram-sha-512 or oauthbearer")
	}
	if secret == nil {
		return nil, fault.Permanent(fmt.Errorf("SASL mechanism %s needs a secret", name), "set the Kafka password or token")
	}
	return m, nil
}

type mechanism struct {
	name, user string
	secret     func() (string, error)
}

func (m mechanism) Name() string { return m.name }

func (m mechanism) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	secret, err := m.secret()
	if err != nil {
		return nil, nil, fmt.Errorf("get the SASL secret: %w", err)
	}
	algorithm := scram.SHA256
	switch m.name {
	case "PLAIN":
		return plain.Mechanism{Username: m.user, Password: secret}.Start(ctx)
	case "OAUTHBEARER":
		return bearerSession{}, []byte("n,,\x01auth=Bearer " + secret + "\x01\x01"), nil
	case "SCRAM-SHA-512":
		algorithm = scram.SHA512
	}
	salted, err := scram.Mechanism(algorithm, m.user, secret)
	if err != nil { // The library's error quotes the password.
		return nil, nil, fault.Permanent(errors.New("the user or password has characters that SCRAM forbids"), "remove control characters, such as a final newline")
	}
	return salted.Start(ctx)
}

// bearerSession is the client's side of RFC 7628, where any challenge is a rejection.
type bearerSession struct{}

func (bearerSession) Next(_ context.Context, challenge []byte) (bool, []byte, error) {
	if len(challenge) > 0 {
		return false, nil, fmt.Errorf("the token was rejected: %s", challenge)
	}
	return true, nil, nil
}

func (c *conn) authenticate(ctx context.Context, mechanism sasl.Mechanism) error {
	if err := c.chooseMechanism(mechanism.Name()); err != nil {
		return err
	}
	session, message, err := mechanism.Start(ctx)
	if err != nil {
		return err
	}
	for done := false; !done; {
		sent := time.Now()
		response, err := roundTrip[*saslauthenticate.Response](c, &saslauthenticate.Request{AuthBytes: message})
		if err != nil {
			return fmt.Errorf("authenticate: %w", err)
		}
		if err := refused(response.ErrorCode, response.ErrorMessage, ""); err != nil {
			return err
		}
		if done, message, err = session.Next(ctx, response.AuthBytes); err != nil {
			return fault.Permanent(fmt.Errorf("authenticate: %w", err), fixCredentials)
		}
		// The broker hangs up on a request that arrives after the session's
		// end, which would cost a transaction. Retire the connection earlier.
		if lifetime := time.Duration(response.SessionLifetimeMs) * time.Millisecond; lifetime > 0 {
			c.expires = sent.Add(lifetime / 4 * 3)
		}
	}
	return nil
}

func (c *conn) chooseMechanism(name string) error {
	response, err := roundTrip[*saslhandshake.Response](c, &saslhandshake.Request{Mechanism: name})
	if err != nil {
		return fmt.Errorf("authenticate: %w", err)
	}
	return refused(response.ErrorCode, "the broker offers ["+strings.ToLower(strings.Join(response.Mechanisms, ", "))+"]", "")
}

// explainHangUp looks for the reason why a broker closed a new connection,
// which is all that it does about a client that should have authenticated.
func (c *Client) explainHangUp(ctx context.Context, address string, hangUp error) error {
	if c.config.SASL == nil {
		err := c.use(ctx, address, func(conn *conn) error { return conn.chooseMechanism("NONE") })
		if r, ok := errors.AsType[*refusal](err); ok && r.code == kafkago.UnsupportedSASLMechanism {
			return fault.Permanent(fmt.Errorf("broker %s requires SASL: %s", address, r.message), "set a SASL mechanism and its credentials")
		}
	}
	return fault.Advise(hangUp, "if the broker is running, check that the TLS and SASL settings match its listener")
}
