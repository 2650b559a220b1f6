package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// patience bounds every wait for a manager. OpenSM needs minutes on the largest fabrics.
const patience = 30 * time.Minute

// restingTime is how long a manager must be idle to count as having finished.
const restingTime = 200 * time.Millisecond

// A manager is a running weft or OpenSM.
type manager struct {
	*lab.Process
	proc    procfs.Proc
	started time.Time
	// up is closed when the log has said SUBNET UP. The fields below are valid from then on.
	up chan struct{}
	// Only OpenSM's log gives routing, and the engine that last made the tables.
	bringUp, routing time.Duration
	engine           atomic.Value
}

func (m *manager) lastEngine() string {
	name, _ := m.engine.Load().(string)
	return name
}

// partitions makes both managers write P_Key tables and create broadcast groups.
const partitions = "Default=0x7fff, ipoib : ALL=full;\nstorage=0x0010, ipoib : ALL_CAS=full;\n"

// rootsFile stands, among OpenSM's flags, for a list of the top switches.
const rootsFile = "ROOTS"

func (s *session) startManager() error {
	file := func(name string) string { return filepath.Join(s.lab.Dir, name) }
	rules, options := partitions, ""
	if s.hasVPorts() {
		rules, options = partitions+guestPartitions, "virt_enabled 2\n"
	}
	err := errors.Join(
		os.WriteFile(file("partitions.conf"), []byte(rules), 0o600),
		os.WriteFile(file(rootsFile), s.layout.rootGUIDs(), 0o600),
		os.WriteFile(file("weft.conf"), []byte(options), 0o600),
		// These two modules log the lines between which OpenSM computes its tables.
		os.WriteFile(file("modules.conf"), []byte("osm_state_mgr.c 0x07\nosm_sw_info_rcv.c 0x0f\n"), 0o600),
		os.WriteFile(file("opensm.conf"), []byte("per_module_logging_file "+file("modules.conf")+"\n"), 0o600))
	if err != nil {
		return err
	}
	var cmd *exec.Cmd
	if s.record.isWeft() {
		args := []string{"run", "--ibsim", "-F", file("weft.conf"), "-P", file("partitions.conf"), "--listen", "127.0.0.1:0"}
		cmd = s.lab.Command(context.Background(), "", s.weft, slices.Concat(args, s.trial.weftFlags(), s.sharing)...)
	} else {
		args := []string{"-F", file("opensm.conf"), "-P", file("partitions.conf"), "-d2", "-f", "stdout", "--dump_files_dir", s.lab.Dir}
		flags := s.trial.openSMFlags()
		if i := slices.Index(flags, rootsFile); i >= 0 {
			flags[i] = file(rootsFile)
		}
		cmd = s.lab.Client(context.Background(), "", "opensm", append(args, flags...)...)
	}
	s.manager, err = launch(s.lab, cmd)
	return err
}

// openSMFlags gives OpenSM a wider window than its default of 4, which makes it faster on ibsim.
func (t trial) openSMFlags() []string {
	words := strings.Fields(t.rival)
	flags := append([]string{"-n", "64", "-R"}, words...)
	if slices.Contains([]string{"dfsssp", "lash", "torus-2QoS"}, words[0]) {
		flags = append(flags, "-Q")
	}
	return flags
}

func launch(l *lab.Lab, cmd *exec.Cmd) (*manager, error) {
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	cmd.Stdout, cmd.Stderr = input, input
	m := &manager{started: time.Now(), up: make(chan struct{})}
	if m.Process, err = l.Start(cmd); err != nil {
		return nil, errors.Join(err, output.Close())
	}
	go m.follow(output)
	m.proc, err = procfs.NewProc(cmd.Process.Pid)
	return m, err
}

var engineLine = regexp.MustCompile(`(\S+) tables configured on all switches`)

// openSMTime reads the start of a line such as "Dec 25 13:50:01 123456 [F00] 0x02 -> SUBNET UP".
func openSMTime(line string) (time.Time, bool) {
	if len(line) < len(time.StampMicro) {
		return time.Time{}, false
	}
	stamp, err := time.Parse(time.StampMicro, line[:len(time.Stamp)]+"."+line[len(time.Stamp)+1:len(time.StampMicro)])
	return stamp, err == nil
}

// follow times the log's lines as they come, and copies them to the process's log file.
func (m *manager) follow(output *os.File) {
	defer output.Close()
	kept, _ := os.Create(m.LogFile) // the copy only improves error messages
	defer kept.Close()
	var routingBegan, logged time.Time
	for lines := bufio.NewScanner(output); lines.Scan(); {
		line, now := lines.Text(), time.Now()
		fmt.Fprintln(kept, line)
		if stamp, ok := openSMTime(line); ok {
			logged = stamp
		}
		switch {
		case strings.Contains(line, "tables configured") && engineLine.MatchString(line):
			m.engine.Store(engineLine.FindStringSubmatch(line)[1])
		case m.bringUp != 0:
		case strings.Contains(line, "STARTING SWITCH TABLE CONFIG") && routingBegan.IsZero():
			routingBegan = logged
		case strings.Contains(line, "osm_si_rcv_process") && !routingBegan.IsZero() && m.routing == 0:
			m.routing = logged.Sub(routingBegan)
		case strings.Contains(line, "SUBNET UP"):
			m.bringUp = now.Sub(m.started)
			close(m.up)
		}
	}
}

func (m *manager) waitUp() error {
	select {
	case <-m.up:
		return nil
	case <-m.Exited():
		return m.failure("ended before the subnet was up")
	case <-time.After(patience):
		return m.failure("did not bring the subnet up")
	}
}

func (m *manager) failure(what string) error {
	text := m.Log()
	return fmt.Errorf("the manager %s\n%s", what, text[max(0, len(text)-2000):])
}

// cpuShare watches the manager for a while, and returns the share of one core that it used.
func (m *manager) cpuShare(span time.Duration) (float64, error) {
	before, err := m.proc.Stat()
	if err != nil {
		return 0, err
	}
	time.Sleep(span)
	after, err := m.proc.Stat()
	return (after.CPUTime() - before.CPUTime()) / span.Seconds(), err
}

// settle waits until the manager has stopped working, so that it does not disturb what is timed next.
func (m *manager) settle() error {
	for start := time.Now(); time.Since(start) < patience; {
		if share, err := m.cpuShare(restingTime); err != nil || share < 0.1 {
			return err
		}
	}
	return m.failure("never came to rest")
}

// memory returns the resident size now and at its peak, in MiB.
func (m *manager) memory() (now, peak float64, err error) {
	status, err := m.proc.NewStatus()
	return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20), err
}

// runJSON runs a command of weft's and decodes what it prints.
func runJSON(cmd *exec.Cmd, into any) error {
	var complaints strings.Builder
	cmd.Stderr = &complaints
	// Some commands print their result and then fail, to report on the fabric.
	out, err := cmd.Output()
	var failure api.Failure
	if err != nil && json.Unmarshal(out, &failure) == nil && failure.Error != "" {
		return fmt.Errorf("%s: %s", cmd, failure.Error)
	}
	if undecoded := json.Unmarshal(out, into); undecoded != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, errors.Join(err, undecoded), &complaints)
	}
	return nil
}

func (s *session) ctl(into any, words ...string) error {
	return runJSON(s.lab.Command(context.Background(), "", s.weft, slices.Concat([]string{"ctl", "--json"}, words)...), into)
}

// sweepAfter waits until weft has finished a sweep with a greater number that is wanted, and returns the first.
func (s *session) sweepAfter(number uint64, wanted func(api.Sweep) bool) (api.Sweep, error) {
	for start := time.Now(); time.Since(start) < patience; time.Sleep(5 * time.Millisecond) {
		var sweeps []api.Sweep
		if err := s.ctl(&sweeps, "sweeps"); err != nil {
			return api.Sweep{}, err
		}
		if i := slices.IndexFunc(sweeps, func(sweep api.Sweep) bool { return sweep.Number > number && wanted(sweep) }); i >= 0 {
			return sweeps[i], nil
		}
	}
	return api.Sweep{}, s.manager.failure("made no sweep")
}

// sweepCausedBy does something, and waits for the first sweep after it that is wanted.
func (s *session) sweepCausedBy(cause func() error, wanted func(api.Sweep) bool) (api.Sweep, error) {
	status := api.Status{LastSweep: new(api.Sweep)}
	if err := s.ctl(&status, "status"); err != nil {
		return api.Sweep{}, err
	}
	if err := cause(); err != nil {
		return api.Sweep{}, err
	}
	return s.sweepAfter(status.LastSweep.Number, wanted)
}

func isFull(sweep api.Sweep) bool { return sweep.Kind == "full" }
