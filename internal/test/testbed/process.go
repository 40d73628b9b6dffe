package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	killWithParent = syscall.SIGKILL
	pollInterval   = 20 * time.Millisecond
	sampleInterval = 100 * time.Millisecond
	// patience is generous because servers start side by side on small machines.
	patience = 3 * time.Minute
)

// Process is a running program whose output and resource use are recorded.
type Process struct {
	cmd  *exec.Cmd
	log  syncBuffer
	done chan struct{}

	mu      sync.Mutex
	peakRSS int64
	cpu     time.Duration
}

// StartProcess runs a program with env ("NAME=value") added to this process's
// environment.
func StartProcess(path string, args []string, env ...string) (*Process, error) {
	cmd := exec.Command(path, args...)
	cmd.Env = append(os.Environ(), env...)
	return start(cmd, killWithParent)
}

func start(cmd *exec.Cmd, onParentDeath syscall.Signal) (*Process, error) {
	p := &Process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.log, &p.log
	cmd.WaitDelay = time.Second // a surviving grandchild may hold the output open
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	signalOnParentDeath(cmd.SysProcAttr, onParentDeath)

	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // the outcome is read from cmd.ProcessState
			close(p.done)
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", cmd.Path, err)
	}
	go p.sampleUntilExit()
	return p, nil
}

// Log returns what the process has written so far to standard output and error.
func (p *Process) Log() string { return p.log.String() }

// WaitForLog waits until the log contains substr. It gives up at once if the
// process exits without writing it.
func (p *Process) WaitForLog(substr string, timeout time.Duration) error {
	return p.await(timeout, func(context.Context) error {
		if !strings.Contains(p.Log(), substr) {
			return fmt.Errorf("its log lacks %q", substr)
		}
		return nil
	})
}

// await polls ready until it succeeds, the process exits or the time is up.
func (p *Process) await(timeout time.Duration, ready func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	for {
		exited := p.Exited() // first, so that ready sees the process's last words
		err := ready(ctx)
		switch {
		case err == nil:
			return nil
		case exited:
			return p.failure(fmt.Sprintf("ended with %s, and %v", p.cmd.ProcessState, err))
		case ctx.Err() != nil:
			return p.failure(fmt.Sprintf("had %s, and %v", timeout, err))
		}
		time.Sleep(pollInterval)
	}
}

// Signal sends a signal to the process. After SIGSTOP it waits until the process
// has stopped, which on a busy machine takes a while.
func (p *Process) Signal(signal os.Signal) error {
	p.sample()
	err := p.cmd.Process.Signal(signal)
	for err == nil && signal == syscall.SIGSTOP && !p.Exited() && !stopped(p.cmd.Process.Pid) {
		time.Sleep(time.Millisecond)
	}
	return err
}

// Kill ends the process with SIGKILL, if it still runs, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.Signal(syscall.SIGKILL) // fails only if it is gone already
	<-p.done
}

// Wait returns the exit code, which is -1 after death by a signal. The error
// says that the process was still running after the timeout.
func (p *Process) Wait(timeout time.Duration) (exitCode int, err error) {
	select {
	case <-p.done:
	case <-time.After(timeout):
	}
	if !p.Exited() {
		return 0, p.failure("is still running after " + timeout.String())
	}
	return p.cmd.ProcessState.ExitCode(), nil
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// PeakRSS returns the most resident memory, in bytes, seen so far. Once the
// process has ended by itself, the figure may miss its last tenth of a second.
func (p *Process) PeakRSS() int64 {
	peakRSS, _ := p.sample()
	return peakRSS
}

// CPU returns the user and system time used so far.
func (p *Process) CPU() time.Duration {
	_, cpu := p.sample()
	return cpu
}

// CPU returns the time used so far by any running process, such as a Postgres backend.
func CPU(pid int) time.Duration {
	_, cpu := usage(pid)
	return cpu
}

// sampleUntilExit exists because the peak that Linux reports for a finished
// child includes the memory of the parent that forked it.
func (p *Process) sampleUntilExit() {
	for !p.Exited() {
		p.sample()
		time.Sleep(sampleInterval)
	}
}

func (p *Process) sample() (peakRSS int64, cpu time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Exited() {
		return p.peakRSS, p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
	}
	peakRSS, cpu = usage(p.cmd.Process.Pid)
	p.peakRSS, p.cpu = max(p.peakRSS, peakRSS), max(p.cpu, cpu)
	return p.peakRSS, p.cpu
}

func (p *Process) failure(what string) error {
	const shown = 8 << 10
	log := p.Log()
	return errors.New(filepath.Base(p.cmd.Path) + " " + what + "; its output ends:\n" + log[max(0, len(log)-shown):])
}

type syncBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (b *syncBuffer) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(data)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
