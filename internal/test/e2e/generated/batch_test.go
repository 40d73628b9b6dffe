package generated_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgcdc/internal/test/rig"
)

// runAll returns each script's outcome, in order.
func runAll(t *testing.T, scripts []script) []outcome {
	outcomes := make([]outcome, len(scripts))
	var waiting []*outcome
	for i, s := range scripts {
		outcomes[i].script = s
		waiting = append(waiting, &outcomes[i])
	}
	batches := make(chan []*outcome, len(waiting))
	for batch := range slices.Chunk(waiting, *batchSize) {
		batches <- batch
	}
	close(batches)
	var group sync.WaitGroup
	for range *pipelines {
		group.Go(func() {
			for batch := range batches {
				persist(t, batch)
			}
		})
	}
	group.Wait()
	return outcomes
}

// persist runs a batch until each case has an outcome. A breakdown that names no case
// fails the test. It may have been a race, so the cases get a second chance.
func persist(t *testing.T, batch []*outcome) {
	for chances := 2; len(batch) > 0; {
		if !t.Run(fmt.Sprint(len(batch), " cases"), func(t *testing.T) { batch = runBatch(t, batch) }) {
			chances--
		}
		if chances == 0 && len(batch) > 0 {
			t.Errorf("%d cases, from %q on, were not judged: run them with a smaller -batch", len(batch), batch[0].script.name)
			return
		}
	}
}

// runBatch fills in the outcomes of cases that share a pipeline. If some bring it down,
// they fail, and it returns the others to be run again.
func runBatch(t *testing.T, batch []*outcome) (again []*outcome) {
	r := rig.New(t).Set("tables", "*.*")
	r.Program = *program
	p := &pipeline{Rig: r, conn: r.Conn(), gate: r.HoldCopies()}
	for n, o := range batch {
		p.trials = append(p.trials, newTrial(o.script, n))
	}
	complaint := p.attempt(p.play)
	if complaint == "" {
		p.judge()
	} else if !p.blame() {
		t.Fatal(complaint)
	}
	isCrowded := func(c *trial) bool { return c.fault != nil && c.fault.kind == crowded }
	someStay := slices.ContainsFunc(p.trials, func(c *trial) bool { return !isCrowded(c) })
	for n, c := range p.trials {
		if complaint != "" && c.fault == nil || isCrowded(c) && someStay {
			again = append(again, batch[n])
		} else {
			*batch[n] = c.outcome
		}
	}
	return again
}

// trap turns the rig's failures into a panic, so that they need not end the test.
type trap struct {
	testing.TB
	complaint string
}

func (t *trap) Errorf(format string, args ...any) { t.complaint += fmt.Sprintf(format, args...) }

func (t *trap) FailNow() { panic(t) }

// attempt returns the complaint of the rig, if it gives up.
func (p *pipeline) attempt(work func()) (complaint string) {
	caught := &trap{TB: p.T}
	p.T = caught
	defer func() {
		p.T, complaint = caught.TB, caught.complaint
		if cause := recover(); cause != nil && cause != any(caught) {
			panic(cause)
		}
	}()
	work()
	return ""
}

// blame fails the cases that have stopped or stalled the pipeline, and reports whether it found any.
func (p *pipeline) blame() bool {
	if p.Process == nil {
		return false
	}
	lines := strings.Split(strings.TrimSpace(p.Process.Log()), "\n")
	ending, tables := strings.Join(lines[max(len(lines)-2, 0):], "\n"), p.State().Sorted()
	for _, c := range p.trials {
		if p.Process.Exited() {
			if strings.Contains(ending, c.schema) {
				c.fail("exit", "%s", ending)
			}
			continue
		}
		for _, t := range tables {
			busy := t.Condition() == "copying" || t.Condition() == "sweeping" || len(t.Keys) > 0
			if busy && c.owns(t.Name.Schema) {
				c.fail("stalled", "%s is %s, with %d keys to read: %s", t.Name, t.Condition(), len(t.Keys), t.Failure)
			}
		}
	}
	return slices.ContainsFunc(p.trials, func(c *trial) bool { return c.fault != nil })
}
