package generated_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/store/state"
	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// pipeline takes trials through the schedule together.
type pipeline struct {
	*rig.Rig
	conn   *pgx.Conn
	gate   *testbed.Gate
	trials []*trial
	// settings are those of the tables that have been set up.
	settings []string
	runs     []*testbed.Process
	// copied is the state after the first copies.
	copied *state.State
}

func (p *pipeline) play() {
	p.firstCopies()
	for round, when := range schedule {
		if when == copying || !p.wants(round) {
			continue
		}
		switch when {
		case unseen:
			p.unseenRound(round)
		case stopped:
			p.stoppedRound(round)
		case repairing:
			p.Stop()
			p.heldRound(round)
			p.start()
		case killed:
			p.advance(round)
			p.advance(round)
			p.Kill()
			p.advance(round)
			p.start().finish(round)
		case uncached:
			p.advance(round)
			p.Kill()
			require.NoError(p.T, os.RemoveAll(p.CacheDir()))
			p.start().finish(round)
		default:
			p.finish(round)
		}
		p.Sync()
	}
}

// firstCopies sets up the cases that want their copy held before the others, since each held copy takes a worker.
func (p *pipeline) firstCopies() {
	if round := slices.Index(schedule, copying); p.wants(round) {
		p.setUp(true)
		p.heldRound(round)
	}
	p.setUp(false)
	p.copied = p.start().Sync().State()
}

func (p *pipeline) setUp(held bool) {
	for _, c := range p.trials {
		if c.ready || c.script.uses(copying) != held {
			continue
		}
		require.NoError(p.T, c.setUp(p.T.Context(), p.conn))
		p.settings = append(p.settings, c.entries()...)
	}
	p.WithMaskKey(rig.MaskKey).Configure("table: {" + strings.Join(p.settings, ", ") + "}")
}

// unseenRound has the stream follow each transaction, while no poll does.
func (p *pipeline) unseenRound(round int) {
	p.Stop()
	p.launch(p.RoleURL(), workers, "1h")
	p.awaitPoll()
	for n := 0; p.advance(round); n++ {
		if n < 4 {
			p.CatchUp()
		}
	}
	p.CatchUp()
	p.Stop()
	p.start()
}

// stoppedRound leaves the repairs that it causes to the next round, which holds them.
func (p *pipeline) stoppedRound(round int) {
	p.Stop()
	p.finish(round)
	if schedule[round+1] == repairing && p.wants(round+1) {
		p.heldRound(round + 1)
	}
	p.start()
}

// heldRound starts pgcdc, runs a round while backfills are held between chunks, and kills pgcdc.
func (p *pipeline) heldRound(round int) {
	p.gate.Allow(1)
	p.launch(p.Through(p.gate.Addr()), heldWorkers, p.pollEvery())
	p.awaitPoll()
	p.awaitHeld()
	p.finish(round)
	p.gate.Allow(1) // each reads on in its migrated table
	p.awaitHeld()
	p.Kill()
	p.gate.Open()
}

// awaitHeld waits until no more backfills arrive at the gate. One that comes late only has another timing.
func (p *pipeline) awaitHeld() {
	p.CatchUp()
	for held := -1; held != p.gate.Holding(); time.Sleep(300 * time.Millisecond) {
		held = p.gate.Holding()
	}
	p.CatchUp()
}

func (p *pipeline) awaitPoll() {
	p.AwaitRunning("the watcher has polled", func() bool { return p.Metric("pgcdc_catalog_polls_total") > 0 })
	p.CatchUp()
}

// pollEvery grows with the cost of a poll, which would otherwise be most of the work.
func (p *pipeline) pollEvery() string { return fmt.Sprint(150+5*len(p.trials), "ms") }

// Small backfills mostly wait for commits, which many can share. One that is held keeps its worker.
const workers, heldWorkers = "12", "40"

func (p *pipeline) start() *pipeline {
	p.launch(p.RoleURL(), workers, p.pollEvery())
	return p
}

func (p *pipeline) launch(postgres, workerCount, watchEvery string) {
	p.Set("postgres", postgres).Set("snapshot.workers", workerCount).Set("watch_every", watchEvery).Launch()
	p.runs = append(p.runs, p.Process)
	p.AwaitReady()
}

func (p *pipeline) wants(round int) bool {
	return slices.ContainsFunc(p.trials, func(c *trial) bool { return len(c.left) > 0 && c.left[0][0].round == round })
}

// advance runs one transaction of each case that has one left in a round, and reports whether any had.
func (p *pipeline) advance(round int) (advanced bool) {
	for _, c := range p.trials {
		ran, err := c.advance(p.T.Context(), p.conn, round)
		require.NoError(p.T, err)
		advanced = advanced || ran
	}
	return advanced
}

func (p *pipeline) finish(round int) {
	for p.wants(round) {
		p.advance(round)
	}
}
