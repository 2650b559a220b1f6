package daemontest

import (
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/judge"
)

// EndPorts lists the ports that need a LID among those that cables connect to a manager's port.
func (f *Fabric) EndPorts(manager topology.End) []topology.End {
	return judge.Read(f.Fabric).Subnet(manager)
}

// Audit returns why a manager's subnet is not up, by what the devices hold.
func (f *Fabric) Audit(manager topology.End) error { return judge.Read(f.Fabric).Up(manager) }

// Verify fails the test unless Audit passes for a manager at the design's origin.
func (f *Fabric) Verify() {
	f.t.Helper()
	if err := f.Audit(f.Design.Origin); err != nil {
		f.t.Fatal(err)
	}
}
