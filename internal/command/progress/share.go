package progress

import (
	"fmt"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
)

const steps = 100

// Share is a bar for work that knows what part of it is done. It appears with the first step.
type Share struct {
	bar   *progressbar.ProgressBar
	shown int
}

// NewShare makes a bar, which must be closed.
func NewShare() *Share {
	return &Share{bar: progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionThrottle(200*time.Millisecond))}
}

// Show takes in how much is done, from 0 to 1.
func (s *Share) Show(done float64) {
	if step := int(done * steps); step > s.shown {
		s.shown = step
		_ = s.bar.Set(step)
	}
}

// Close ends the bar's line, and first fills the bar if the work is complete.
func (s *Share) Close(complete bool) {
	if s.shown == 0 {
		return
	}
	if complete {
		_ = s.bar.Finish()
	}
	fmt.Fprintln(os.Stderr)
}
