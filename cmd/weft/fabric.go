package main

import (
	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/ibsim"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/hw/umad"
	"github.com/weft-sm/weft/internal/config"
	"github.com/weft-sm/weft/internal/exit"
	"github.com/weft-sm/weft/internal/statedir"
)

// A fabricChoice is the flags that say which fabric to manage. With none it is the real one.
type fabricChoice struct {
	ibsim bool
	sim   string
}

func (f *fabricChoice) opener(c *config.Config) (func() (hw.Transport, error), error) {
	switch {
	case f.ibsim:
		return func() (hw.Transport, error) { return ibsim.Dial(ibsim.Options{}) }, nil
	case f.sim != "":
		t, err := topology.Load(f.sim)
		if err != nil {
			return nil, exit.BadInput(err)
		}
		fabric, err := sim.New(t, sim.Options{})
		origin := t.Origin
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

// stateDir keeps an embedded fabric out of the machine's real state, unless --state-dir names a place.
func (f *fabricChoice) stateDir(c *config.Config) (*statedir.Dir, error) {
	if f.sim != "" && c.Where("state_dir") != "--state-dir" {
		return statedir.Memory(), nil
	}
	return statedir.Open(statedir.Path(c.StateDir))
}
