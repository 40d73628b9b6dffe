package decode

import "pgcdc/record"

// Reused batches keep their memory. These bounds keep a thousand tables, or one
// huge row, from pinning it.
const (
	roomyBatches    = 8
	smallBatchBytes = 8 << 10
	roomyBatchBytes = 4 << 20
)

type batchPool struct {
	batches []*record.Batch // the first len(targets) are in use
	sizes   []int
	targets []*Target
}

func (p *batchPool) batchOf(t *Target, messageSize int) *record.Batch {
	if t.batch == nil {
		t.slot = len(p.targets)
		if t.slot == len(p.batches) {
			p.batches, p.sizes = append(p.batches, &record.Batch{}), append(p.sizes, 0)
		}
		t.batch, p.targets = t.Prepare(p.batches[t.slot]), append(p.targets, t)
	}
	p.sizes[t.slot] += messageSize
	return t.batch
}

// Batches returns the rows decoded since the last Reset, a batch for each target.
func (d *Decoder) Batches() []*record.Batch { return d.batches.batches[:len(d.batches.targets)] }

// Reset takes the batches back, to fill them again.
func (d *Decoder) Reset() {
	p := &d.batches
	for i, t := range p.targets {
		if p.sizes[i] > roomyBatchBytes || i >= roomyBatches && p.sizes[i] > smallBatchBytes {
			p.batches[i] = &record.Batch{}
		}
		t.batch, p.sizes[i] = nil, 0
	}
	p.targets = p.targets[:0]
}
