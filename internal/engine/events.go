package engine

import (
	"context"
	"fmt"
	"slices"

	"pgcdc/internal/engine/table"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/slot"
)

// event is what a background task tells the loop, or asks of it. Unlike a watermark it
// has no position in the stream.
type event interface{ isEvent() }

type (
	windowMoved    struct{ marks []slot.Mark }
	requestArrived struct {
		request requests.Request
		offset  int64
	}
	// requestsReset says that the control topic was made anew.
	requestsReset struct{}

	topicsAsked  struct{ reply chan<- topicsInUse }
	topicDeleted struct{ topic string }
	// topicFreed says that a topic which was foreign or unfit has been deleted or corrected.
	topicFreed struct{ table record.Table }

	expiredAsked struct {
		horizon record.LSN
		reply   chan<- map[record.Table][]string
	}
	// tableEmptied says that an expired table's topics hold no record.
	tableEmptied struct {
		table   record.Table
		horizon record.LSN
	}
)

func (windowMoved) isEvent()    {}
func (requestArrived) isEvent() {}
func (requestsReset) isEvent()  {}
func (topicsAsked) isEvent()    {}
func (topicDeleted) isEvent()   {}
func (topicFreed) isEvent()     {}
func (expiredAsked) isEvent()   {}
func (tableEmptied) isEvent()   {}

type topicsInUse struct {
	ids      map[string]string // by name
	refusals []table.Refusal
}

// send reports false if the session has ended. Otherwise the loop has taken the event,
// and answers a question at once, on a channel that must have room.
func send(ctx context.Context, events chan<- event, e event) (taken bool) {
	select {
	case events <- e:
		return true
	case <-ctx.Done():
		return false
	}
}

func (l *loop) handle(e event) error {
	switch e := e.(type) {
	case windowMoved:
		l.writer.State().Window = e.marks
	case requestArrived:
		l.writer.ReachRequest(e.offset + 1)
		l.tables.Handle(e.request, e.offset)
	case requestsReset:
		l.writer.ReachRequest(0)
	case topicsAsked:
		e.reply <- topicsInUse{l.topics.IDs(), l.tables.Refusals()}
	case topicDeleted:
		// The next session makes a topic that is in use again, and fills it.
		if slices.Contains(topics.Own(l.name), e.topic) || l.tables.WritesTo(e.topic) || l.writer.State().Logs[e.topic] != nil {
			return fmt.Errorf("topic %s has been deleted", e.topic)
		}
		l.topics.Remove(e.topic)
	case topicFreed:
		l.tables.LiftRefusal(e.table)
	case expiredAsked:
		e.reply <- l.tables.Expired(e.horizon)
	case tableEmptied:
		if l.tables.RemoveIfExpired(e.table, e.horizon) {
			delete(l.metrics.counts, e.table)
		}
	}
	return nil
}
