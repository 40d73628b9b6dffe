// Package replay goes back in a pipeline's history: [Env.Replay] decodes the WAL
// again, [Env.Export] folds the topics up to an LSN, [Env.Load] reads a spill, and
// [Env.Seek] moves a consumer group. None of them writes to the live topics or state.
//
// # Why a spill and topics get the same records
//
// Replay, Export and Load are sources of changes in their published form, and
// each hands them to the same output, whose destination is a folder or a prefix.
// A spill keeps changes as they arrive there, with the versions that encode them,
// so loading it repeats the calls that a direct replay would have made.
//
// # Why an interrupted one resumes without duplicates
//
// A prefix has a state topic of its own, in a pipeline's format. The request,
// its resolved range and the progress are written there in the same transaction
// as the records. A later call fences the earlier one, reads that state, and
// skips what it covers.
package replay
