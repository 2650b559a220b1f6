package election_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy/mkeys"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/election"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/scenario"
)

// The scripts have these commands besides the common ones. The first argument is a manager's host.
//
//	start H [priority=] [sm_key=] [m_key=] [allowed=(hosts)] [inactive] [once] [stay]
//	discover H             forgets the fabric, walks it and looks at the other managers
//	look H [busy] [swept]  polls them; with swept, after a master's walk
//	configure H [level=]   brings the fabric up as that master would, with its M_Key
//	resign H, kill H
//	ask H from=HOST [set=COMMAND] [m_key=] [sm_key=] [as-standby]  sends one SMInfo, as a tool would
func TestScenarios(t *testing.T) {
	scenario.Run(t, func(r *scenario.Rig) map[string]scenario.Command {
		managers := map[string]*manager{}
		commands := map[string]scenario.Command{"start": func(d *datadriven.TestData) { managers[d.CmdArgs[0].Key] = start(r, d) }}
		for name, command := range map[string]func(*manager, *datadriven.TestData){
			"discover": (*manager).discover, "look": (*manager).look, "configure": (*manager).configure,
			"resign": (*manager).resign, "kill": (*manager).kill, "ask": (*manager).ask,
		} {
			commands[name] = func(d *datadriven.TestData) { command(managers[d.CmdArgs[0].Key], d) }
		}
		return commands
	})
}

type manager struct {
	*election.Machine
	port *scenario.Port
	rig  *scenario.Rig
	name string
}

func number(r *scenario.Rig, d *datadriven.TestData, key string, otherwise uint64) uint64 {
	d.MaybeScanArgs(r.T, key, &otherwise)
	return otherwise
}

func start(r *scenario.Rig, d *datadriven.TestData) *manager {
	m := &manager{rig: r, name: d.CmdArgs[0].Key, port: r.Open(d.CmdArgs[0].Key)}
	state := mad.SMDiscovering
	if d.HasArg("inactive") {
		state = mad.SMNotActive
	}
	m.Machine = election.New(m.port.LocalPort().GUID, state, func(p hw.Packet) {
		r.Printf("%s sends trap %d to LID %d", m.name, (*mad.Notice)(p.MAD.Data()).Number(), p.Peer.LID)
	})
	m.Settings = election.Settings{
		Priority: uint8(number(r, d, "priority", 0)), Key: number(r, d, "sm_key", 1), MKeys: mkeys.Scheme{Key: number(r, d, "m_key", 0)},
		SilenceBudget: 40 * time.Second, StayMaster: d.HasArg("stay"), Once: d.HasArg("once"),
	}
	for _, host := range scenario.Values(d, "allowed") {
		m.Allowed = append(m.Allowed, r.Topology().Port(r.End(host)).GUID)
	}
	m.port.Serve = m.serve
	r.Must(m.port.SetIsSM(true))
	return m
}

func (m *manager) serve(p hw.Packet) {
	if p.MAD.Attr() != mad.AttrSMInfo {
		return
	}
	before := m.State()
	answered, decision := m.Answer(p.MAD)
	if m.State() != before || decision != (election.Decision{}) {
		m.print(decision)
	}
	if answered {
		m.rig.Must(m.port.Send([]hw.Packet{p}))
	}
}

func (m *manager) print(d election.Decision) {
	text := fmt.Sprintf("%s is %s", m.name, m.State())
	if why := m.Verdict(); why != nil && m.State() != mad.SMDiscovering && m.State() != mad.SMNotActive {
		text += ", and waits: " + why.Error()
	}
	m.rig.Printf("%s", strings.ReplaceAll(text, " port 1", ""))
	for word, decided := range map[string]bool{"discover": d.Discover && !d.TakeOver, "take over": d.TakeOver, "resweep": d.Resweep, "stand by": d.StandBy} {
		if decided {
			m.rig.Printf("  %s, because %s", word, strings.ReplaceAll(d.Cause, " port 1", ""))
		}
	}
}

func (m *manager) conclude(d election.Decision) {
	m.print(d)
	for _, fault := range m.Faults() {
		m.rig.Printf("  fault %s: %s", fault.Kind, strings.ReplaceAll(fault.Message, " port 1", ""))
	}
}

func (m *manager) walk(master bool) *subnet.Subnet {
	_, err := m.port.Explore(discovery.Scope{All: discovery.Everything}, discovery.Only(m.MKeys), master)
	m.rig.Must(err)
	return m.port.Net.Snapshot()
}

func (m *manager) discover(*datadriven.TestData) {
	m.port.Forget()
	m.conclude(m.Look(m.port.Exchange, m.walk(false), election.Discovered))
}

func (m *manager) look(d *datadriven.TestData) {
	var net *subnet.Subnet
	occasion := election.Idle
	if d.HasArg("swept") {
		m.walk(true)
		for e, p := range m.port.Net.EndPorts() {
			m.port.Net.SetLID(e, p.Info.LID(), 0)
		}
		net = m.port.Net.Snapshot()
	} else if d.HasArg("busy") {
		occasion = election.Busy
	}
	m.conclude(m.Look(m.port.Exchange, net, occasion))
}

func (m *manager) configure(d *datadriven.TestData) {
	m.rig.Configure(m.name, m.MKeys.Key, uint8(number(m.rig, d, "level", 1)))
}

func (m *manager) resign(*datadriven.TestData) {
	successor := m.Resign(m.port.Exchange)
	m.rig.Printf("%s is %s; its successor: %s", m.name, m.State(), strings.ReplaceAll(successor, " port 1", ""))
}

func (m *manager) kill(*datadriven.TestData) { m.rig.Must(m.port.Close()) }

func (m *manager) ask(d *datadriven.TestData) {
	tool := m.rig.Open(scenario.Values(d, "from")[0])
	defer tool.Close()
	_, err := tool.Explore(discovery.Scope{All: discovery.Everything}, discovery.Only(m.MKeys), false)
	m.rig.Must(err)
	target := smp.Target{Route: tool.Net.RouteTo(tool.End(m.name)), MKey: number(m.rig, d, "m_key", 0)}
	op := target.Get(mad.AttrSMInfo, 0)
	for _, word := range scenario.Values(d, "set") {
		state := mad.SMMaster
		if d.HasArg("as-standby") {
			state = mad.SMStandby
		}
		command := map[string]uint32{"handover": mad.SMHandover, "discover": mad.SMDiscover, "disable": mad.SMDisable, "standby": mad.SMGoStandby}[word]
		op = target.Set(mad.AttrSMInfo, command, mad.NewSMInfo(tool.LocalPort().GUID, number(m.rig, d, "sm_key", 1), 0, 0, state))
	}
	got := smp.Exchange(tool.Exchange).One(op)
	switch info := (*mad.SMInfo)(&got.Data); {
	case got.Lost:
		m.rig.Printf("no answer")
	case !got.OK():
		m.rig.Printf("refused")
	default:
		m.rig.Printf("answer: %s, SM_Key %d", info.State(), info.Key())
	}
}
