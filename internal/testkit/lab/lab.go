// Package lab runs a private ibsim, with OpenSM and the InfiniBand diagnostics attached to it,
// for interoperability tests and benchmarks.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/ibsim"
)

// commandTimeout ends a client that waits for ever: under ibsim they have no timers of their own.
const commandTimeout = time.Minute

// A Lab is a scratch folder and a socket name that nothing else uses.
type Lab struct {
	// Dir is the clients' working folder, and OpenSM's cache.
	Dir string
	// Socket is the value of IBSIM_SOCKNAME.
	Socket string

	simulator *Process
	console   io.WriteCloser
	processes []*Process
	serial    atomic.Int32
}

// Open makes a lab with no simulator yet. Call StartIbsim, or serve Socket some other way.
func Open() (*Lab, error) {
	dir, err := os.MkdirTemp("", "weft-lab")
	if err != nil {
		return nil, err
	}
	return &Lab{Dir: dir, Socket: fmt.Sprintf("%s-%d", filepath.Base(dir), os.Getpid())}, nil
}

// Close ends every process that Start began, the simulator last, and removes the folder.
func (l *Lab) Close() error {
	for i := len(l.processes) - 1; i >= 0; i-- {
		l.processes[i].Kill()
	}
	return os.RemoveAll(l.Dir)
}

// Dial attaches a transport at the named node; "" is the first.
func (l *Lab) Dial(host string) (hw.Transport, error) {
	return ibsim.Dial(ibsim.Options{Socket: l.Socket, Host: host})
}

// Command prepares a program that speaks ibsim's protocol itself, such as weft, to attach at host.
// It cannot outlive this process.
func (l *Lab) Command(ctx context.Context, host, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = l.Dir
	cmd.Env = append(os.Environ(), "IBSIM_SOCKNAME="+l.Socket, "SIM_HOST="+host, "OSM_CACHE_DIR="+l.Dir, "OSM_TMP_DIR="+l.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.WaitDelay = time.Second
	return cmd
}

// Client is Command for a program built on libibumad, such as opensm or saquery.
func (l *Lab) Client(ctx context.Context, host, program string, args ...string) *exec.Cmd {
	return l.Command(ctx, host, "ibsim-run", append([]string{locate(program)}, args...)...)
}

// Run runs a Client to its end and returns its standard output. An error quotes its standard error.
func (l *Lab) Run(host, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	out, err := l.Client(ctx, host, program, args...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("%s %q: %w\n%s", program, args, err, exit.Stderr)
	}
	return string(out), err
}

// Missing returns those of the programs that are not installed.
func Missing(programs ...string) (missing []string) {
	for _, program := range programs {
		if _, err := exec.LookPath(locate(program)); err != nil {
			missing = append(missing, program)
		}
	}
	return missing
}

// locate also looks where Debian puts OpenSM and the diagnostics, which is not on a user's PATH.
func locate(program string) string {
	for _, candidate := range []string{program, filepath.Join("/usr/sbin", program)} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	return program
}
