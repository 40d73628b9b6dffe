package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"time"
)

// Stamp places a transaction among those of its transactional id. Each of its
// batches carries it.
//
// It is used to finish a hanging transaction: one that the coordinator has ended, but whose
// marker never reached a partition. Kafka 4.4 drops the marker of a partition that
// has no leader at that time. The producer's next marker there then ends the
// hanging records too, so a commit would make aborted ones visible.
type Stamp struct {
	Producer int64 `json:"producer"`
	Epoch    int16 `json:"epoch"`
	// Time is in Unix milliseconds, and rises with each transaction of an epoch.
	Time int64 `json:"time"`
}

// Stamp gives a transaction its stamp, before it is committed. Store the stamp in
// that same transaction, and pass it to the next producer's [Producer.Succeed].
// It may be called while another transaction is being committed.
func (p *Producer) Stamp(t *Transaction) Stamp {
	p.lastStamped = max(time.Now().UnixMilli(), p.lastStamped+1)
	t.time = p.lastStamped
	return Stamp{p.producerID, p.producerEpoch, t.time}
}

// Succeed tells the producer which of its predecessors' transactions was the last
// to commit. It then aborts any later one that it finds hanging. The zero Stamp
// says that this is unknown.
func (p *Producer) Succeed(lastCommitted Stamp) { p.inherited = lastCommitted }

// abortHanging must run before the first write to the partitions. A hanging
// transaction that did commit needs nothing, as that write's marker will end it.
func (p *Producer) abortHanging(ctx context.Context, partitions leaders) error {
	if p.inherited == (Stamp{}) {
		return nil
	}
	ends, err := p.client.listOffsets(ctx, partitions, latest, readUncommitted)
	if err != nil {
		return err
	}
	stable, err := p.client.listOffsets(ctx, partitions, latest, readCommitted)
	if err != nil {
		return err
	}
	aborted := map[string][]int32{}
	for id, offset := range stable {
		if offset >= ends[id] {
			continue
		}
		header, err := p.client.batchAt(ctx, partitions[id.topic][id.partition], id, offset)
		if err != nil {
			return fmt.Errorf("read the open transaction of %s: %w", id, err)
		}
		if p.wasAborted(header) {
			slog.Warn("Kafka has lost the marker of an aborted transaction, so it is aborted again", "topic", id.topic, "partition", id.partition, "offset", offset)
			aborted[id.topic] = append(aborted[id.topic], id.partition)
		}
	}
	if len(aborted) == 0 {
		return nil
	}
	if err := p.addPartitions(ctx, aborted); err != nil {
		return err
	}
	return p.end(ctx, false)
}

// wasAborted answers false when in doubt, since a duplicate record is better than a lost one.
func (p *Producer) wasAborted(h batchHeader) bool {
	last := p.inherited
	switch {
	case h.producerID != p.producerID || h.producerEpoch == p.producerEpoch || h.attributes&transactionalBit == 0:
		return false
	case h.producerID != last.Producer:
		return true // Kafka has renewed the id since, and nothing has committed under it
	case h.producerEpoch != last.Epoch:
		return h.producerEpoch > last.Epoch
	default:
		return h.attributes&logAppendTimeBit == 0 && h.baseTime > last.Time
	}
}

// batchAt returns the header of the batch at an offset, committed or not.
func (c *Client) batchAt(ctx context.Context, leader string, id partitionID, offset int64) (header batchHeader, err error) {
	err = c.use(ctx, leader, func(conn *conn) error {
		frame, err := conn.fetch(id, offset, 1, readUncommitted, nil)
		if err != nil {
			return err
		}
		f, err := parseFetch(frame)
		if err != nil {
			return err
		}
		if err := refusedByLeader(f.code, "Read"); err != nil {
			return err
		}
		batch, _ := cutBatch(f.batches)
		if batch == nil {
			return errIncomplete
		}
		header, err = parseBatchHeader(batch)
		return err
	})
	return header, err
}
