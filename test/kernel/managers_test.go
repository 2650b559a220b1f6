//go:build guest

package kernel_test

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/testkit/lab"
)

// A manager starts a subnet manager on the home adapter. Both take OpenSM's flags.
type manager func(r *rig, flags string) *lab.Process

func weft(r *rig, flags string) *lab.Process {
	return r.start("weft run --state-dir %s %s", r.emptyFolder(), flags)
}

func openSM(r *rig, flags string) *lab.Process { return r.openSMOn(r.home, flags) }

func (r *rig) openSMOn(a *adapter, flags string) *lab.Process {
	// -d2 flushes the log after each line.
	return r.start("env OSM_CACHE_DIR=%s opensm -d2 -f stdout -g %s %s", r.emptyFolder(), a.guid(), flags)
}

// emptyFolder lets each manager start with no stored state.
func (r *rig) emptyFolder() string {
	dir, err := os.MkdirTemp(r.lab.Dir, "state")
	r.must(err)
	return dir
}

// bringUp starts a manager and waits until the fabric works.
func (r *rig) bringUp(start manager, flags string) *lab.Process {
	r.Helper()
	p := start(r, flags)
	r.must(p.WaitFor("SUBNET UP", patience))
	r.eventually(r.works)
	return p
}

// works checks, inside the fabric, that every linked port is Active and every host reaches every other.
func (r *rig) works() error {
	now := r.fabric.Topology()
	var hosts []topology.End
	for i, node := range now.Nodes {
		for number, p := range node.Ports {
			at := topology.End{Node: int32(i), Port: uint8(number)}
			if p.Linked() && r.fabric.PortInfo(at).State() != mad.Active {
				return fmt.Errorf("%s port %d is not Active", node.Description, number)
			}
			if p.Linked() && node.Type == mad.Adapter {
				hosts = append(hosts, at)
			}
		}
	}
	for _, from := range hosts {
		for _, to := range hosts {
			if d := r.fabric.Trace(from, sim.Probe{LID: now.Port(to).LID, PKey: 0xffff}); !slices.Contains(d.Receivers, to) {
				return fmt.Errorf("%s does not reach %s", now.Nodes[from.Node].Description, now.Nodes[to.Node].Description)
			}
		}
	}
	return nil
}

// SMInfo's states, as sminfo prints them.
const (
	standby = "SMINFO_STANDBY"
	master  = "SMINFO_MASTER"
)

// expectState waits until the manager on an adapter tells sminfo so, and until the hosts obey it if it is master.
func (r *rig) expectState(a *adapter, state string) {
	r.Helper()
	r.eventually(func() error {
		lid := r.fabric.PortInfo(a.at).LID()
		out, err := r.try("sminfo -C %s %d", r.far.name, lid)
		switch {
		case err != nil:
			return err
		case !strings.Contains(out, state):
			return fmt.Errorf("on %s: %s", a.name, out)
		case state == master && r.fabric.PortInfo(r.far.at).SMLID() != lid:
			return fmt.Errorf("%s does not know that LID %d is master", r.far.name, lid)
		}
		return nil
	})
}
