package kafka

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"syscall"

	"pgcdc/record/fault"

	kafkago "github.com/segmentio/kafka-go"
)

var (
	// ErrNoTopic means that a topic or partition does not exist.
	ErrNoTopic = errors.New("no such topic or partition")
	// ErrFenced means that a newer producer has the transactional id, or that
	// the transaction timed out: Kafka reports both alike.
	ErrFenced = errors.New("the producer was fenced")
	// ErrTooFewBrokers means that a topic cannot have its replicas. It counts as
	// permanent, but a broker that is restarting causes it too.
	ErrTooFewBrokers = errors.New("there are fewer brokers than replicas")
	// ErrTopicRefused means that the cluster does not allow a topic, its name or its settings.
	ErrTopicRefused = errors.New("the topic is refused")
	// ErrTopicName is that, if the name is illegal or too like another topic's.
	ErrTopicName = errors.New("the topic's name is refused")
	// ErrGroupLive means that a consumer group has members.
	ErrGroupLive = errors.New("the group has running consumers")

	errClosed      = errors.New("the Kafka client is closed")
	errUnreachable = errors.New("cannot reach Kafka")
)

// refusal is an error code in a broker's answer.
type refusal struct {
	code    kafkago.Error
	message string
}

func (r *refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("%s (Kafka error %d): %s", r.code.Title(), int(r.code), r.message), ": ")
}

func (r *refusal) Is(target error) bool {
	switch r.code {
	case kafkago.UnknownTopicOrPartition:
		return target == ErrNoTopic
	case kafkago.InvalidProducerEpoch, kafkago.ProducerFenced:
		return target == ErrFenced
	case kafkago.InvalidReplicationFactor:
		return target == ErrTooFewBrokers
	case kafkago.InvalidTopic:
		return target == ErrTopicRefused || target == ErrTopicName
	case kafkago.TopicAuthorizationFailed, kafkago.InvalidConfiguration, kafkago.PolicyViolation:
		return target == ErrTopicRefused
	default:
		return false
	}
}

const (
	fixCredentials = "check the Kafka user and its password or token"
	fixUnsupported = "use Kafka 2.4 or later, or a service that supports its transactions"
	fixTooLarge    = "raise the topic's max.message.bytes and segment.bytes, or leave the large column out"
	fixSettings    = "change the setting partitions, replication_factor or topic_config if the refusal names it, or else create the topic beforehand"
)

// fixes has the next step for each code that waiting cannot heal.
var fixes = map[kafkago.Error]string{
	kafkago.SASLAuthenticationFailed:           fixCredentials,
	kafkago.UnsupportedSASLMechanism:           "use a SASL mechanism that the broker offers",
	kafkago.IllegalSASLState:                   "turn SASL off, or use the broker's SASL port",
	kafkago.TransactionalIDAuthorizationFailed: "grant the Kafka user the ACL Write on this transactional id",
	kafkago.GroupAuthorizationFailed:           "grant the Kafka user the ACL Read on this group",
	kafkago.ClusterAuthorizationFailed:         "grant the Kafka user the ACL IdempotentWrite on the cluster",
	kafkago.UnsupportedVersion:                 fixUnsupported,
	kafkago.UnsupportedForMessageFormat:        fixUnsupported,
	kafkago.UnsupportedCompressionType:         "choose another compression",
	kafkago.InvalidTopic:                       "use at most 249 letters, digits, '.', '_' and '-', in a name that differs from every other topic's by more than '.' and '_'",
	kafkago.InvalidGroupId:                     "give the name of a consumer group",
	kafkago.InvalidPartitionNumber:             "ask for at least one partition",
	kafkago.InvalidReplicationFactor:           "ask for no more replicas than there are brokers, with the setting replication_factor",
	kafkago.InvalidConfiguration:               fixSettings,
	kafkago.PolicyViolation:                    fixSettings,
	kafkago.InvalidRequest:                     "see the broker's log for what it objects to",
	kafkago.TopicDeletionDisabled:              "set delete.topic.enable=true on the brokers",
	kafkago.MessageSizeTooLarge:                fixTooLarge,
	kafkago.RecordListTooLarge:                 fixTooLarge,
	kafkago.InvalidRecord:                      "if the records have no key, set the topic's cleanup.policy to delete",
	kafkago.InvalidTimestamp:                   "set this machine's clock and the brokers' to the right time",
	kafkago.InvalidTransactionTimeout:          "raise the brokers' transaction.max.timeout.ms to at least 60000",
}

// refused turns an answer's error code into an error, or nil. topicACL is the
// operation that the request must be allowed on its topic.
func refused(code int16, message, topicACL string) error {
	if code == 0 {
		return nil
	}
	err := &refusal{kafkago.Error(code), message}
	if err.code == kafkago.TopicAuthorizationFailed {
		return fault.Permanent(err, "grant the Kafka user the ACL "+topicACL+" on this topic")
	}
	if fix, ok := fixes[err.code]; ok {
		return fault.Permanent(err, fix)
	}
	return err
}

func hasCode(err error, codes ...kafkago.Error) bool {
	r, ok := errors.AsType[*refusal](err)
	return ok && slices.Contains(codes, r.code)
}

func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func explainTLS(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fault.Permanent(err, "trust the authority that signed the broker's certificate, and use a host name that the certificate lists")
	}
	if header, ok := errors.AsType[tls.RecordHeaderError](err); ok && header.Conn != nil {
		return fault.Permanent(err, "turn TLS off, or use the broker's TLS port")
	}
	// crypto/tls exports a peer's alert only as text.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Op == "remote error" {
		if text := alert.Err.Error(); strings.Contains(text, "certificate") || strings.Contains(text, "handshake failure") {
			return fault.Permanent(err, "give a client certificate and key that the broker trusts")
		}
	}
	return err
}

// during puts the operation in front of *err, if there is one.
func during(err *error, format string, args ...any) {
	if *err != nil {
		*err = fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), *err)
	}
}

func inTopic(topic string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("topic %s: %w", topic, err)
}
