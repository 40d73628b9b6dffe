package engine

import "time"

// This file shares the Kafka transactions between rows that flow live and the bulk work of lanes.
// A row waits for the commit in flight and then for its own, so at most one of the two is bulky.

const (
	// sharedBytes is how much the lanes may put into a transaction while other rows flow.
	sharedBytes = 256 << 10
	bulkyBytes  = sharedBytes / 4
)

// sharing reports whether rows are flowing live, so that their delay matters more than the rate of bulk work.
func (l *loop) sharing() bool { return !l.backlog && l.tables.Flowing(time.Now()) }

func (l *loop) bulkInFlight() bool { return l.fromLanes.sending > bulkyBytes && l.sharing() }

// hasRoom reports whether a lane may add to the open transaction.
func (l *loop) hasRoom() bool {
	return !l.writer.Full() && !l.bulkInFlight() && (l.writer.Size() < sharedBytes || !l.sharing())
}

// finish ends a commit. Rows that have waited for a bulky one go next, without more bulk.
func (l *loop) finish(outcome error) error {
	afterBulk := l.bulkInFlight()
	l.fromLanes.sending = 0
	if err := l.writer.Finish(outcome); err != nil || !afterBulk || l.writer.Empty() {
		return err
	}
	return l.commitIfDue(false)
}

func (l *loop) commitIfDue(moreComing bool) error {
	err := l.writer.CommitIfDue(time.Now(), moreComing)
	if _, sending := l.writer.SendingSince(); sending && l.writer.Empty() && l.fromLanes.open > 0 {
		l.fromLanes.open, l.fromLanes.sending = 0, l.fromLanes.open
	}
	return err
}
