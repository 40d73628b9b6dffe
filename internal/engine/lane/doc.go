// Package lane lets one table wait while the loop goes on with the others.
//
// A [Lane] holds rows and tasks that have to be done in order. Its code runs as a coroutine
// of the loop: only one of the two runs at a time, so both use the state without locks, and
// the lane's code reads from top to bottom. It hands whatever may take time to [Lane.Await],
// which runs that on another goroutine.
//
// # What the code of a lane must keep to
//
// The loop may commit whenever a lane waits. The checkpoint then lists the table as lagging
// at the lane's first entry, which the stream sends again after a crash. So a task waits
// before it changes anything, or else must be safe to do again. A lane never commits.
//
// Lanes run only between two blocks of the stream, when the commit writer's point is past
// every entry. So an entry that is done is never sent again.
//
// # Memory
//
// Rows are parked as the stream sent them. Those of all lanes share one budget, and past it
// go to files that have no name. Nothing else can read or damage those, and a crash leaves none.
package lane
