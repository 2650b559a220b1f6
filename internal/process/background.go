package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/weft-sm/weft/internal/text/exit"
)

// detachedVariable marks the process that Detach started. It reports on readyFD.
const (
	detachedVariable = "WEFT_DETACHED"
	readyFD          = 3
)

// Detached reports whether this process was started by Detach.
func Detached() bool { return os.Getenv(detachedVariable) != "" }

// Detach runs this command again in the background, since a Go program cannot fork.
// It returns once that one is running, or with the reason why it is not.
func Detach() error {
	ready, report, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := &exec.Cmd{
		Path: self, Args: os.Args, Env: append(os.Environ(), detachedVariable+"=1"), Stderr: os.Stderr,
		ExtraFiles: []*os.File{report}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = child.Start()
	report.Close()
	if err != nil {
		return err
	}
	if n, _ := ready.Read(make([]byte, 1)); n == 1 {
		return nil
	}
	err = errors.New("weft did not start")
	if child.Wait() != nil && child.ProcessState.ExitCode() == 2 {
		return exit.BadInput(err)
	}
	return err
}

// Ready lets the process that called Detach return, and lets go of its terminal.
func Ready() {
	if !Detached() {
		return
	}
	_ = unix.Dup2(unix.Stdout, unix.Stderr) // stdout is /dev/null
	report := os.NewFile(readyFD, "ready")
	_, _ = report.Write([]byte{1}) // the parent may have been killed
	report.Close()
}

// WritePidfile writes the process ID to a file, if one is named, and returns its removal.
func WritePidfile(path string) (remove func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	return func() { os.Remove(path) }, renameio.WriteFile(path, fmt.Appendf(nil, "%d\n", os.Getpid()), 0o644)
}
