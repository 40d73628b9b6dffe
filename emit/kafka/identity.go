package kafka

import (
	"context"
	"encoding/hex"
	"errors"
	"strings"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// idsVersion is the first Metadata that has topics' ids, from Kafka 2.8. kafka-go stops before it.
const idsVersion = 10

type idsRequest struct {
	_                 struct{}   `kafka:"min=v10,max=v10,tag"`
	Topics            []idsTopic `kafka:"min=v10,max=v10"`
	Create            bool       `kafka:"min=v10,max=v10"`
	ClusterOperations bool       `kafka:"min=v10,max=v10"`
	TopicOperations   bool       `kafka:"min=v10,max=v10"`
}

type idsTopic struct {
	High int64  `kafka:"min=v10,max=v10"` // of the id, which a request by name leaves zero
	Low  int64  `kafka:"min=v10,max=v10"`
	Name string `kafka:"min=v10,max=v10"`
}

func (*idsRequest) ApiKey() protocol.ApiKey { return protocol.Metadata } //nolint:revive // kafka-go's spelling

func (*idsRequest) TypeKey() protocol.OverrideTypeKey { return idsVersion }

func init() { protocol.RegisterOverride(&idsRequest{}, &metadata.Response{}, idsVersion) }

// TopicIDs returns the ids of those of the named topics that exist. A topic that
// is deleted and made again has another. Brokers that give none leave it empty.
func (c *Client) TopicIDs(ctx context.Context, names ...string) (ids map[string]string, err error) {
	defer during(&err, "identify topics")
	request := &idsRequest{}
	for _, name := range names {
		request.Topics = append(request.Topics, idsTopic{Name: name})
	}
	err = c.useAny(ctx, func(conn *conn) error {
		ids = map[string]string{}
		if conn.versions[protocol.Metadata].MaxVersion < idsVersion {
			for _, name := range names {
				ids[name] = ""
			}
			return nil
		}
		frame, err := conn.exchange(request, idsVersion, nil)
		if err == nil {
			ids, err = parseIDs(frame)
		}
		return err
	})
	return ids, err
}

func parseIDs(frame []byte) (map[string]string, error) {
	c, ids := cursor{data: frame}, map[string]string{}
	c.take(frameHeaderSize)
	c.skipTags()
	c.take(4) // throttle time
	c.each(func() {
		_, _, _, _ = c.take(4), c.compact(1), c.take(4), c.compact(1) // a broker's id, host, port and rack
	})
	_, _ = c.compact(1), c.take(4) // the cluster and its controller
	c.each(func() {
		code, name, id := c.fixed(2), c.compact(1), hex.EncodeToString(c.take(16))
		if strings.Trim(id, "0") == "" {
			id = ""
		}
		if !missing(refused(int16(code), "", "")) {
			ids[string(name)] = id
		}
		c.take(1) // whether it is internal
		c.each(func() {
			_, _, _, _ = c.take(2+4+4+4), c.compact(4), c.compact(4), c.compact(4) // a partition and its replicas
		})
		c.take(4) // operations
	})
	if c.bad {
		return nil, errors.New("the broker's description of topics is cut short")
	}
	return ids, nil
}
