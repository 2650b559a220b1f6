package lab

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/weft-sm/weft/hw"
)

const loadTimeout = 10 * time.Minute

// StartIbsim starts ibsim on a topology file, with room for a whole LID space, and waits for it.
func (l *Lab) StartIbsim(topologyFile string) error {
	path, err := filepath.Abs(topologyFile)
	if err != nil {
		return err
	}
	return l.StartSimulator(l.Command(context.Background(), "", "ibsim", "-s", "-N", "50000", "-S", "8192", "-P", "600000", "-L", "49152", path))
}

// StartSimulator starts ibsim or weft sim with a console, and waits for it.
func (l *Lab) StartSimulator(cmd *exec.Cmd) (err error) {
	if l.console, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if l.simulator, err = l.Start(cmd); err != nil {
		return err
	}
	return l.simulator.Until("open its sockets", loadTimeout, func() bool {
		t, err := l.Dial("")
		if err == nil {
			err = t.Close()
		}
		return !errors.Is(err, hw.ErrGone)
	})
}

// Simulator is the process that StartIbsim began.
func (l *Lab) Simulator() *Process { return l.simulator }

// Console gives ibsim a command, such as `Unlink "L3"[5]`, and waits until it has taken effect.
func (l *Lab) Console(command string) error {
	// ibsim echoes comments, and runs lines in order.
	marker := fmt.Sprintf("# done %d", l.serial.Add(1))
	if _, err := fmt.Fprintf(l.console, "%s\n%s.\n", command, marker); err != nil {
		return err
	}
	return l.simulator.WaitFor(marker+".", commandTimeout)
}

// StartOpenSM starts OpenSM at host, with a cache folder of its own and its log as the Process's.
func (l *Lab) StartOpenSM(host string, args ...string) (*Process, error) {
	cache, err := os.MkdirTemp(l.Dir, "opensm")
	if err != nil {
		return nil, err
	}
	return l.StartOpenSMIn(cache, host, args...)
}

// StartOpenSMIn is StartOpenSM with a cache directory that may hold files.
func (l *Lab) StartOpenSMIn(cache, host string, args ...string) (*Process, error) {
	// -d2 flushes the log after each line.
	args = append([]string{"-F", os.DevNull, "-d2", "-f", "stdout", "--dump_files_dir", cache}, args...)
	cmd := l.Client(context.Background(), host, "opensm", args...)
	cmd.Env = append(cmd.Env, "OSM_CACHE_DIR="+cache)
	return l.Start(cmd)
}

// LinkStates counts the linked ports that iblinkinfo finds from host, and those of them that are Active.
func (l *Lab) LinkStates(host string) (linked, active int, err error) {
	out, err := l.Run(host, "iblinkinfo")
	return strings.Count(out, "LinkUp"), strings.Count(out, "Active/"), err
}
