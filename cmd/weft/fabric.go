package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/ibsim"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/umad"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/exit"
)

// A fabricChoice is the flags that say which fabric to manage. With none it is the real one.
type fabricChoice struct {
	ibsim bool
	sim   string
}

// An opener opens the local port.
type opener = func() (hw.Transport, error)

func (f *fabricChoice) opener(c *config.Config) (opener, error) {
	switch {
	case f.ibsim:
		return func() (hw.Transport, error) { return ibsim.Dial(ibsim.Options{}) }, nil
	case f.sim != "":
		read, err := saved.Load(f.sim)
		if err != nil {
			return nil, exit.BadInput(err)
		}
		fabric, _, err := read.Simulate(sim.Options{})
		origin := read.Cables.Origin
		return func() (hw.Transport, error) { return fabric.Attach(origin) }, exit.BadInput(err)
	}
	guid := c.GUID
	return func() (hw.Transport, error) {
		t, err := umad.Open(umad.Options{GUID: guid})
		if err == nil {
			guid = t.LocalPort().GUID // a device that comes back must not be mistaken for another
		}
		return t, err
	}, nil
}

// confine keeps a run on the embedded fabric away from the files of the machine's real manager,
// which opensm.conf and the defaults name. Only flags can send its output to lasting places.
func confine(given *pflag.FlagSet, flags *config.Flags) (release func(), err error) {
	for option, flag := range map[string]string{"state_dir": "state-dir", "log_file": "log_file", "pidfile": "pidfile"} {
		if !given.Changed(flag) {
			flags.Set(option, "(null)")
		}
	}
	if given.Changed("dump_files_dir") {
		return func() {}, nil
	}
	if given.Changed("state-dir") {
		c, _, err := config.Load(flags, nil)
		if err == nil {
			flags.Set("dump_files_dir", c.StateDir)
		}
		return func() {}, exit.BadInput(err)
	}
	scratch, err := os.MkdirTemp("", "weft")
	flags.Set("dump_files_dir", scratch)
	return func() { os.RemoveAll(scratch) }, err
}

func (f *fabricChoice) stateDir(c *config.Config) (*statedir.Dir, error) {
	if f.sim != "" && c.StateDir == "" {
		return statedir.Memory(), nil
	}
	local, _ := umad.GUIDs() // a simulator needs none
	return statedir.OpenFor(statedir.Path(c.StateDir), c.GUID, local)
}
