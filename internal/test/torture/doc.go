// Package torture tries to break pgcdc's promises. The tests that start servers need
// the build tag torture, and are run by make torture, torture-planted, scale and soak.
//
// Writers stamp each change with a value that is never used again, and note it
// in a ledger. Faults strike meanwhile. Afterwards an independent client reads
// the topics, which must hold exactly the ledger's committed changes.
//
// A seed fixes the sequences of statements and of faults, but not how they
// interleave, so a failure may take several runs of its seed to come back.
package torture
