package discovery_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/testkit/scenario"
)

// The scripts have these commands besides the common ones:
//
//	start at=PLACE            attaches a manager that knows nothing
//	configure by=N [key= level=]  brings the fabric up behind its back, as the master at N would
//	explore [all=DEPTH] [DEPTH=(switches)] [key=] [former=()] [candidate] [smps] [quiet]
//	                          walks, and prints the changes, the faults and with smps the requests
//	show                      prints the switches' routes and cables
func TestScenarios(t *testing.T) {
	scenario.Run(t, func(r *scenario.Rig) map[string]scenario.Command {
		m := &manager{rig: r}
		return map[string]scenario.Command{"start": m.start, "configure": m.configure, "explore": m.explore, "show": m.show}
	})
}

type manager struct {
	rig *scenario.Rig
	*scenario.Port
}

func (m *manager) start(d *datadriven.TestData) { m.Port = m.rig.Open(scenario.Values(d, "at")[0]) }

func (m *manager) configure(d *datadriven.TestData) {
	var key, level uint64
	d.MaybeScanArgs(m.rig.T, "key", &key)
	d.MaybeScanArgs(m.rig.T, "level", &level)
	m.rig.Configure(scenario.Values(d, "by")[0], key, uint8(level))
}

var depths = map[string]discovery.Depth{"poll": discovery.Poll, "ports": discovery.Ports, "everything": discovery.Everything, "tables": discovery.Tables}

func (m *manager) explore(d *datadriven.TestData) {
	var scope discovery.Scope
	var key uint64
	var former []uint64
	for word, depth := range depths {
		if slices.Contains(scenario.Values(d, "all"), word) {
			scope.All = depth
		}
		for _, name := range scenario.Values(d, word) {
			scope.Add(m.rig.Design.Nodes[m.rig.End(name).Node].GUID, depth)
		}
	}
	d.MaybeScanArgs(m.rig.T, "part", &scope.Part, &scope.Parts)
	d.MaybeScanArgs(m.rig.T, "key", &key)
	d.MaybeScanArgs(m.rig.T, "former", &former)
	keys := discovery.Only(mkeys.Scheme{Key: key})
	for _, key := range former {
		keys.Note(mkeys.Scheme{Key: key})
	}
	changes, err := m.Explore(scope, keys, !d.HasArg("candidate"))
	if d.HasArg("smps") {
		m.rig.PrintSMPs(func(mad.MAD) string { return "" })
	}
	if err != nil {
		m.rig.Printf("error: %v", err)
		return
	}
	if !d.HasArg("quiet") {
		m.printChanges(&changes)
	}
	var faults []string
	for owner, fault := range m.Explorer.Faults {
		faults = append(faults, fmt.Sprintf("fault %s, retry at %s: %s", fault.Kind, m.Net.Nodes[owner].Description, fault.Message))
	}
	for _, fault := range slices.Sorted(slices.Values(faults)) {
		m.rig.Printf("%s", fault)
	}
}

func (m *manager) printChanges(c *discovery.Changes) {
	var examined, flags []string
	for _, sw := range c.Examined {
		examined = append(examined, m.Net.Nodes[sw].Description)
	}
	for name, set := range map[string]bool{
		"cabling": c.Cabling, "new-end-ports": c.NewEndPorts, "restarted": c.Restarted, "moved": c.Moved, "strayed": c.Strayed,
		"managers": c.Managers, "unknown": c.Unknown, fmt.Sprint("trunks-added=", len(c.Added)): len(c.Added) > 0,
	} {
		if set {
			flags = append(flags, name)
		}
	}
	slices.Sort(examined)
	slices.Sort(flags)
	m.rig.Printf("examined %s; changes: %s", cmp.Or(strings.Join(examined, " "), "none"), cmp.Or(strings.Join(flags, " "), "none"))
	for _, loss := range c.Lost {
		m.rig.Printf("lost %s", status.Cable{Ends: loss.Ends}.String())
	}
}

func (m *manager) show(*datadriven.TestData) {
	var lines []string
	for sw, n := range m.Net.Switches() {
		line := fmt.Sprintf("%s at %s:", cmp.Or(n.Description, "?"), n.Route)
		for number, p := range n.Ports {
			if p.Linked() {
				line += fmt.Sprintf(" %d-%s", number, m.Name(p.Peer))
			}
			if p.Linked() && m.Net.Port(p.Peer).Silent {
				line += "(silent)"
			}
		}
		if m.Explorer.OutOfTouch(sw) {
			line += "; out of touch"
		}
		lines = append(lines, line)
	}
	for _, line := range slices.Sorted(slices.Values(lines)) {
		m.rig.Printf("%s", line)
	}
	for _, e := range m.Net.Unread() {
		m.rig.Printf("unread, but in use: %s", m.Name(e))
	}
	if net := m.Net; net.Isolated() {
		m.rig.Printf("isolated")
	} else if peer := net.Port(net.Local).Peer; len(lines) == 0 && peer != (subnet.End{}) {
		m.rig.Printf("%s-%s", m.Name(net.Local), m.Name(peer))
	}
}
