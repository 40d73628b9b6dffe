package testbed

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"
)

func signalOnParentDeath(attr *syscall.SysProcAttr, signal syscall.Signal) {
	attr.Pdeathsig = signal
}

func stopped(pid int) bool {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // it may have ended
	return strings.Contains(string(text), ") T ")
}

// usage returns zeros for a process that has just ended.
func usage(pid int) (peakRSS int64, cpu time.Duration) {
	const clockTick = 10 * time.Millisecond
	field := func(file, after string, index int) int64 {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
		_, rest, _ := strings.Cut(string(text), after)
		fields := strings.Fields(rest)
		if index >= len(fields) {
			return 0
		}
		n, _ := strconv.ParseInt(fields[index], 10, 64)
		return n
	}
	userTicks, systemTicks := field("stat", ") ", 11), field("stat", ") ", 12)
	return field("status", "VmHWM:", 0) << 10, time.Duration(userTicks+systemTicks) * clockTick
}
