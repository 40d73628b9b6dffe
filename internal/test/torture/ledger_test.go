//go:build torture

package torture

import (
	"sync"
	"sync/atomic"

	"pgcdc/internal/test/rig"
)

// change is a write of a row, or with a stamp of 0 its removal.
type change struct {
	table     string
	id, stamp int64
}

// ledger has the changes of every transaction that may have committed.
type ledger struct {
	stamps atomic.Int64

	mu        sync.Mutex
	byReceipt map[int64][]change
	// bodies has the digest of each written row's body, as Postgres gave it then. That of NULL is empty.
	bodies map[change]string
}

func newLedger() *ledger {
	return &ledger{byReceipt: map[int64][]change{}, bodies: map[change]string{}}
}

// stamp is never 1, which the first rows have.
func (l *ledger) stamp() int64 { return l.stamps.Add(1) + 1 }

func (l *ledger) note(receipt int64, changes []change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byReceipt[receipt] = changes
}

func (l *ledger) noteBody(c change, digest string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bodies[c] = digest
}

// committed counts the changes whose transaction's receipt is in the database.
// That also settles the commits that a crash left unanswered.
func (l *ledger) committed(r *rig.Rig) map[change]int {
	counts := map[change]int{}
	for _, receipt := range rig.Query[[]int64](r, `SELECT array_agg(id) FROM private.receipts`) {
		for _, c := range l.byReceipt[receipt] {
			counts[c]++
		}
	}
	return counts
}
