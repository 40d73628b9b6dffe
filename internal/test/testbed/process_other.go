//go:build !linux

package testbed

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// signalOnParentDeath does nothing: only Linux offers it. Children share the
// terminal's process group, so Ctrl-C still reaches them.
func signalOnParentDeath(*syscall.SysProcAttr, syscall.Signal) {}

func stopped(pid int) bool {
	return strings.HasPrefix(output("ps", "-o", "state=", "-p", strconv.Itoa(pid)), "T")
}

// usage returns zeros for a process that has just ended.
func usage(pid int) (rss int64, cpu time.Duration) {
	out, _ := exec.Command("ps", "-o", "rss=,time=", "-p", strconv.Itoa(pid)).Output()
	var minutes, seconds float64
	if _, err := fmt.Sscanf(string(out), "%d %f:%f", &rss, &minutes, &seconds); err != nil {
		return 0, 0
	}
	return rss << 10, time.Duration((minutes*60 + seconds) * float64(time.Second))
}
