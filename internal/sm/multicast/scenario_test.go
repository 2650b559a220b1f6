package multicast_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/sa/groups"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/multicast"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/scenario"
)

// The scripts have these commands besides the common ones. The manager is at H1, and group n has the nth MLID.
//
//	sweep [tree=(places)] [tables]  discovers the fabric and gives it to the planner, with the tree of those cables
//	join hosts=() group= [send-only], leave hosts=() group=
//	rounds [fail=(switches)] [retry]  prints each round until there is none. The tables of some switches fail.
func TestScenarios(t *testing.T) {
	scenario.Run(t, func(r *scenario.Rig) map[string]scenario.Command {
		m := &manager{rig: r, registry: groups.NewRegistry(groups.Events{Group: func(*record.Member, bool, bool) {}, Changed: func() {}})}
		m.planner = multicast.NewPlanner(m.registry)
		standing := make([]record.Member, 40)
		for i := range standing {
			standing[i] = group(i)
		}
		m.registry.Configure(groups.Settings{MLIDs: 64}, standing)
		return map[string]scenario.Command{"sweep": m.sweep, "join": m.join, "leave": m.join, "rounds": m.rounds}
	})
}

func group(number int) (rec record.Member) {
	*rec.MGID() = record.GID{0xff, 0x12, 15: byte(number)}
	rec.SetPKey(0xffff)
	return rec
}

type manager struct {
	rig *scenario.Rig
	*scenario.Port
	registry *groups.Registry
	planner  *multicast.Planner
	cables   []string
}

// A tree is both ends of each of its cables.
type tree [][2]subnet.End

// Span drops the cables that lead only to switches without members.
func (t tree) Span(members []subnet.End) (ports []subnet.End) {
	var leadsToAMember func(in subnet.End) bool
	leadsToAMember = func(in subnet.End) bool {
		return slices.Contains(members, subnet.End{Node: in.Node}) || slices.ContainsFunc(t, func(c [2]subnet.End) bool {
			return c[0].Node == in.Node && c[0] != in && leadsToAMember(c[1]) || c[1].Node == in.Node && c[1] != in && leadsToAMember(c[0])
		})
	}
	for _, cable := range t {
		if leadsToAMember(cable[0]) && leadsToAMember(cable[1]) {
			ports = append(ports, cable[:]...)
		}
	}
	return ports
}

func (m *manager) sweep(d *datadriven.TestData) {
	if m.Port == nil {
		m.Port = m.rig.Open("H1")
	}
	scope := discovery.Scope{All: discovery.Everything}
	if d.HasArg("tables") {
		scope.All = discovery.Tables
	}
	for range 2 { // once as the fabric was found, and once with its links Active
		_, err := m.Explore(scope, discovery.Keys{}, true)
		m.rig.Must(err)
		m.rig.Configure("H1", 0, 0)
	}
	moved := d.MaybeScanArgs(m.rig.T, "tree", &m.cables)
	var t tree
	for _, place := range m.cables {
		t = append(t, [2]subnet.End{m.End(place), m.Net.Port(m.End(place)).Peer})
	}
	m.planner.SetFabric(m.Net.Snapshot(), t, moved, false)
}

func (m *manager) join(d *datadriven.TestData) {
	var number int
	d.ScanArgs(m.rig.T, "group", &number)
	for _, host := range scenario.Values(d, "hosts") {
		port := groups.Port{GUID: m.rig.Design.Nodes[m.rig.End(host).Node].GUID + 1, MTU: 5, Rate: 7, PKeys: record.PKeys{0xffff}}
		request := &groups.Request{Mask: record.ToJoin, Record: group(number), Port: port, Requester: port}
		*request.Record.PortGID() = record.NewGID(record.LinkLocalPrefix, port.GUID)
		request.Record.SetState(record.JoinFull)
		if d.HasArg("send-only") {
			request.Record.SetState(record.JoinSendOnly)
		}
		change := m.registry.Join
		if d.Cmd == "leave" {
			change = m.registry.Leave
		}
		_, refusal := change(request)
		if refusal != nil {
			m.rig.T.Fatal(refusal.Reason)
		}
	}
}

func (m *manager) rounds(d *datadriven.TestData) {
	if d.HasArg("retry") {
		m.planner.Retry()
	}
	for number, round := 1, m.planner.Next(); len(round) > 0; number, round = number+1, m.planner.Next() {
		lines := map[string]string{}
		for sw, table := range round {
			name := m.Net.Nodes[sw].Description
			ok := !slices.Contains(scenario.Values(d, "fail"), name)
			if lines[name] = describe(table); !ok {
				lines[name] += " (fails)"
			}
			m.planner.Done(sw, table, ok)
		}
		for _, name := range slices.Sorted(maps.Keys(lines)) {
			m.rig.Printf("%d: %s %s", number, name, lines[name])
		}
	}
	for sw, n := range m.Net.Switches() {
		if m.planner.Behind(sw) {
			m.rig.Printf("%s is behind", n.Description)
		}
	}
}

func describe(table *switchstate.MFT) string {
	var entries []string
	for number, block := range table.Blocks {
		for i := range block {
			if ports := block.Ports(i); ports != nil {
				entries = append(entries, fmt.Sprintf("%#x>%v", mad.FirstMulticastLID+number*subnet.MFTBlockSize+i, ports))
			}
		}
	}
	if entries == nil {
		entries = []string{"nothing"}
	}
	if table.RemoveOnly {
		return "keeps at most " + strings.Join(entries, " ")
	}
	return "gets " + strings.Join(entries, " ")
}
