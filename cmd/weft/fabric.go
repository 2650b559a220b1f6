package main

import (
	"os"
	"strings"
	"sync/atomic"

	"github.com/spf13/pflag"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/ibsim"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/umad"
	"github.com/weft-sm/weft/internal/operator/saved"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/state/etcd"
	"github.com/weft-sm/weft/internal/state/shared"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/text/exit"
)

// A fabricChoice is the flags that say which fabric to manage. With none it is the real one.
type fabricChoice struct {
	ibsim bool
	sim   string
}

// An opener opens the local port. One that only reads leaves the port's requests to its manager.
type opener func(readOnly bool) (hw.Transport, error)

func (open opener) toManage() (hw.Transport, error) { return open(false) }
func (open opener) toRead() (hw.Transport, error)   { return open(true) }

func (f *fabricChoice) opener(c *config.Config) (opener, error) {
	switch {
	case f.ibsim:
		return func(bool) (hw.Transport, error) { return ibsim.Dial(ibsim.Options{}) }, nil
	case f.sim != "":
		read, err := saved.Load(f.sim)
		if err != nil {
			return nil, exit.BadInput(err)
		}
		fabric, _, err := read.Simulate(sim.Options{})
		origin := read.Cables.Origin
		return func(bool) (hw.Transport, error) { return fabric.Attach(origin) }, exit.BadInput(err)
	}
	var guid atomic.Uint64
	guid.Store(c.GUID)
	return func(readOnly bool) (hw.Transport, error) {
		t, err := umad.Open(umad.Options{GUID: guid.Load(), ReadOnly: readOnly})
		if err == nil {
			guid.Store(t.LocalPort().GUID) // a device that comes back must not be mistaken for another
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

// etcd returns nil if none is configured. The embedded fabric has keys of its own there, since it may
// have the GUIDs of a real subnet, whose tenants it must not change.
func (f *fabricChoice) etcd(c *config.Config) (shared.Backend, error) {
	o := etcd.Options(c.Etcd)
	if len(o.Endpoints) == 0 {
		return nil, nil
	}
	if f.sim != "" {
		o.Prefix = strings.TrimSuffix(o.Prefix, "/") + "/sim"
	}
	return etcd.Open(o)
}
