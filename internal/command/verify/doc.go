// Package verify compares tables with their topics or sinks, value for value.
//
// # Why a busy table gives no false finding
//
// A table and its destination, a topic or a sink, are read at different times, so a
// key on which they disagree is only a suspect. It is read from the table again, and
// the topic is then followed up to a watermark written after that read. Every
// committed state of a row is published, so the state that was read is among those
// that the topic went through, or the topic is wrong.
//
// A polled source and a sink can skip states, and no watermark reaches them. They
// are given time instead, and a key is a finding only if it did not change meanwhile.
//
// # Why memory is bounded
//
// Rows are reduced to a hash of each field and folded on disk, and suspects are
// checked again in batches.
package verify
