package emit

import "pgcdc/record"

// Tally counts the records that each Postgres transaction has had published.
type Tally interface {
	// Counter returns the count for one collection of a transaction, or nil if that is not
	// counted. It is valid until the next call.
	Counter(at record.Origin, collection string) *int64
}

// MessageCollection stands for a table where logical messages are counted.
const MessageCollection = "LogicalDecodingMessage"

// count has the next records counted as those of a change. tally may be nil.
func (e *Emitter) count(tally Tally, at record.Origin, collection string) {
	e.counter = nil
	if tally != nil {
		e.counter = tally.Counter(at, collection)
	}
}

// nextOrder is the number that the next record has in its collection, or 0 if it is not counted.
func (e *Emitter) nextOrder() int64 {
	if e.counter == nil {
		return 0
	}
	return *e.counter + 1
}

func (e *Emitter) counted() {
	if e.counter != nil {
		*e.counter++
	}
}
