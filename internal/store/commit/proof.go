package commit

import (
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// proof holds a resumed stream against the checkpoint. A server with the history that was
// published shows the checkpoint's last transaction again, and then no other before its position.
type proof struct {
	last state.Commit
	next record.LSN
	// awaited says that last has yet to be shown.
	awaited bool
}

// Prove has the writer check a stream that starts at an LSN, by what is passed to
// [Writer.Show] and [Writer.Pass]. Until the stream has reached the checkpoint, nothing is
// acknowledged and the last transaction stays stored, so that a crash cannot skip the proof.
func (w *Writer) Prove(start record.LSN) {
	c := w.state.Checkpoint
	awaited := start <= c.Last.LSN
	if c.Last != (state.Commit{}) && (awaited || start < c.Next.Commit) {
		w.proof = &proof{last: c.Last, next: c.Next.Commit, awaited: awaited}
	}
}

// Proving reports whether the stream has yet to show that the server's history is the published one.
func (w *Writer) Proving() bool { return w.proof != nil }

// Show notes a transaction that the stream begins. Its error is a gap.
func (w *Writer) Show(c state.Commit) error {
	w.shown = c
	p := w.proof
	switch {
	case p == nil || c.LSN < p.last.LSN: // the rows of lagging tables may lie before it
		return nil
	case c == p.last:
		p.awaited = false
	case p.awaited:
		return p.missing()
	case c.LSN < p.next:
		return state.Gap("the topics reach %s, and this server has transaction %d at %s, which was not there before; "+
			"a restore or failover has changed its history", p.next, c.XID, c.LSN)
	}
	return w.Pass(c.LSN)
}

// Pass notes that the stream has shown every transaction before an LSN. Its error is a gap.
func (w *Writer) Pass(lsn record.LSN) error {
	switch p := w.proof; {
	case p == nil:
	case p.awaited && lsn > p.last.LSN:
		return p.missing()
	case !p.awaited && lsn >= p.next:
		w.proof = nil
		w.RequestCommit() // only a commit lets anything be acknowledged
	}
	return nil
}

func (p *proof) missing() error {
	return state.Gap("the topics reach transaction %d at %s, and this server does not have it; "+
		"a restore or failover has undone published changes", p.last.XID, p.last.LSN)
}
