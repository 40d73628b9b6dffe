package kafka

import (
	"context"
	"fmt"
	"math"
	"strconv"

	"pgcdc/record/fault"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/endtxn"
)

const fixTransactionLog = "start the missing brokers, or lower the brokers' transaction.state.log.replication.factor and transaction.state.log.min.isr (to 1 for a single broker)"

// CheckTransactions reports whether NewProducer would work, without disturbing
// a running producer. Like any first use of transactions, it makes the cluster
// create its transaction log.
func (c *Client) CheckTransactions(ctx context.Context, transactionalID string) (err error) {
	defer during(&err, "check transactional id %s", transactionalID)
	if _, err := compressionNamed(c.config.Compression); err != nil {
		return err
	}
	return throughFailover(ctx, func() error {
		coordinator, err := c.transactionCoordinator(ctx, transactionalID)
		if err != nil {
			return err
		}
		// The coordinator checks the right to write before it finds that no
		// such producer exists.
		probe := &endtxn.Request{TransactionalID: transactionalID, ProducerID: math.MaxInt64}
		response, err := call[*endtxn.Response](ctx, c, coordinator, probe)
		if err != nil {
			return err
		}
		err = refused(response.ErrorCode, "", "")
		if fault.IsPermanent(err) || hasCode(err, kafkago.GroupLoadInProgress, kafkago.GroupCoordinatorNotAvailable, kafkago.NotCoordinatorForGroup) {
			return err
		}
		return nil
	})
}

func (c *Client) transactionCoordinator(ctx context.Context, transactionalID string) (string, error) {
	l, err := c.layout(ctx)
	if err != nil {
		return "", err
	}
	if err := c.use(ctx, l.controller, supportsTransactions); err != nil {
		return "", err
	}
	address, err := c.coordinator(ctx, kafkago.CoordinatorKeyTypeTransaction, transactionalID)
	if !hasCode(err, kafkago.GroupCoordinatorNotAvailable) {
		return address, err
	}
	if replicas, brokers := c.transactionLogNeeds(ctx); replicas > brokers {
		return "", fault.Permanent(fmt.Errorf("the transaction log cannot be created: its replication factor is %d, and the number of brokers is %d", replicas, brokers), fixTransactionLog)
	}
	return "", fault.Advise(fmt.Errorf("no transaction coordinator: %w", err), fixTransactionLog)
}

func supportsTransactions(c *conn) error {
	for _, api := range []protocol.ApiKey{protocol.InitProducerId, protocol.AddPartitionsToTxn, protocol.EndTxn} {
		if _, err := c.version(api, api.MinVersion(), api.MaxVersion()); err != nil {
			return err
		}
	}
	return nil
}

// transactionLogNeeds returns the replicas that the transaction log is waiting
// for and the brokers there are. Both are zero if the log exists, or if the
// user may not know.
func (c *Client) transactionLogNeeds(ctx context.Context) (replicas, brokers int) {
	const log, setting = "__transaction_state", "transaction.state.log.replication.factor"
	l, err := c.layout(ctx, log)
	_, state := l.partitions(log)
	if err != nil || !missing(state) {
		return 0, 0
	}
	for id, address := range l.brokers {
		response, err := call[*describeconfigs.Response](ctx, c, address, &describeconfigs.Request{Resources: []describeconfigs.RequestResource{
			{ResourceType: brokerResource, ResourceName: strconv.Itoa(int(id)), ConfigNames: []string{setting}},
		}})
		if err != nil || len(response.Resources) != 1 || len(response.Resources[0].ConfigEntries) != 1 {
			continue
		}
		if replicas, err := strconv.Atoi(response.Resources[0].ConfigEntries[0].ConfigValue); err == nil {
			return replicas, len(l.brokers)
		}
	}
	return 0, 0
}
