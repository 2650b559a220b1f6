package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

const (
	pollInterval = 5 * time.Millisecond
	stopTimeout  = 10 * time.Second
)

// A Process is a program running in the background.
type Process struct {
	Cmd *exec.Cmd
	// LogFile holds whatever output the command did not send elsewhere.
	LogFile string
	exited  chan struct{}
}

// Start runs a Command or Client in the background, until Close at the latest.
func (l *Lab) Start(cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(l.Dir, "*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = log
	}
	if cmd.Stderr == nil {
		cmd.Stderr = log
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{Cmd: cmd, LogFile: log.Name(), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // the outcome stays in ProcessState
		close(p.exited)
	}()
	l.processes = append(l.processes, p)
	return p, nil
}

// Exited is closed once the program has ended and Cmd.ProcessState is set.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Log returns the output so far.
func (p *Process) Log() string {
	text, err := os.ReadFile(p.LogFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// WaitFor waits until the log holds text.
func (p *Process) WaitFor(text string, timeout time.Duration) error {
	return p.Until(fmt.Sprintf("log %q", text), timeout, func() bool { return strings.Contains(p.Log(), text) })
}

// Until waits for a condition while the program runs. Goal completes "did not".
func (p *Process) Until(goal string, timeout time.Duration, done func() bool) error {
	for deadline := time.After(timeout); !done(); {
		select {
		case <-time.After(pollInterval):
		case <-deadline:
			return fmt.Errorf("%s did not %s within %v:\n%s", p.Cmd, goal, timeout, p.Log())
		case <-p.exited:
			if !done() {
				return fmt.Errorf("%s ended (%v) and did not %s:\n%s", p.Cmd, p.Cmd.ProcessState, goal, p.Log())
			}
		}
	}
	return nil
}

// Stop asks the program to end, which frees its place in ibsim, and kills it if it will not.
func (p *Process) Stop() {
	_ = p.Cmd.Process.Signal(syscall.SIGTERM) // it may have ended already
	select {
	case <-p.exited:
	case <-time.After(stopTimeout):
		p.Kill()
	}
}

// Kill ends the program at once.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // it may have ended already
	<-p.exited
}
