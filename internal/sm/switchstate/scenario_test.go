package switchstate_test

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/policy"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/sm/switchstate"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/testkit/scenario"
	"github.com/weft-sm/weft/routing/lft"
)

// The scripts have these commands besides the common ones. The manager is at H1, and the nth node has LID n.
//
//	start [running] [m_key=]        discovers the fabric afresh; running first brings it up as an earlier master would
//	discover [tables]               follows the changes; tables also forgets those of every switch
//	do STEP at=(switches) [late] [quiet]  prints the SMPs and the outcome. The input is what to write:
//	    Address [stubborn]          with it, ports accept a SubnetTimeout but do not take it on
//	    WritePKeys                  a place and its keys a line
//	    WriteLFT top= [probe]       a LID and its port a line
//	    WriteMFT [remove-only]      the nth MLID and its ports a line
//	keyed                           records that every port has its keys, as the planner would
//	write PLACE ATTRIBUTE byte= value=  changes block 0 of a table behind the manager's back
func TestScenarios(t *testing.T) {
	scenario.Run(t, func(r *scenario.Rig) map[string]scenario.Command {
		m := &manager{rig: r}
		return map[string]scenario.Command{"start": m.start, "discover": m.discover, "do": m.do, "keyed": m.keyed, "write": m.write}
	})
}

type manager struct {
	rig *scenario.Rig
	*scenario.Port
	policy   *policy.Policy
	switches map[int32]*switchstate.Switch
}

func (m *manager) start(d *datadriven.TestData) {
	if d.HasArg("running") {
		m.rig.Configure("H1", 0, 0)
	}
	m.Port, m.policy, m.switches = m.rig.Open("H1"), policy.Default(), map[int32]*switchstate.Switch{}
	if d.MaybeScanArgs(m.rig.T, "m_key", &m.policy.Config.MKey) {
		m.policy.Config.MKeyProtectionLevel = 2
	}
	m.discover(d)
}

func (m *manager) discover(d *datadriven.TestData) {
	scope := discovery.Scope{All: discovery.Everything}
	if d.HasArg("tables") {
		scope.All = discovery.Tables
	}
	_, err := m.Explore(scope, discovery.Only(m.policy.Config.MKeys()), true)
	m.rig.Must(err)
	for e, p := range m.Net.EndPorts() {
		m.Net.SetLID(e, uint16(p.GUID>>8), 0)
	}
}

func (m *manager) keyed(*datadriven.TestData) {
	for e := range m.Net.EndPorts() {
		m.Net.EditPort(e).Keyed = true
	}
}

func (m *manager) write(d *datadriven.TestData) {
	at := m.rig.End(d.CmdArgs[0].Key)
	attr := map[string]mad.Attr{"LFT": mad.AttrLFT, "PKeyTable": mad.AttrPKeyTable, "SLToVL": mad.AttrSLToVL, "PortInfo": mad.AttrPortInfo}[d.CmdArgs[1].Key]
	var offset, value int
	d.ScanArgs(m.rig.T, "byte", &offset)
	d.ScanArgs(m.rig.T, "value", &value)
	data := *m.rig.Read(at, attr, 0)
	if attr == mad.AttrPortInfo {
		data = (*mad.PortInfo)(&data).ForSet()
	}
	data[offset] = byte(value)
	if !m.rig.Write(at, attr, 0, data) {
		m.rig.Printf("refused")
	}
}

var steps = map[string]switchstate.Step{
	"AddressSwitch": switchstate.AddressSwitch, "ReadPKeys": switchstate.ReadPKeys, "WritePKeys": switchstate.WritePKeys,
	"Address": switchstate.Address, "ReadLFT": switchstate.ReadLFT, "WriteLFT": switchstate.WriteLFT, "WriteQoS": switchstate.WriteQoS,
	"Arm": switchstate.Arm, "ActivateTrunks": switchstate.ActivateTrunks, "ActivateHosts": switchstate.ActivateHosts, "WriteMFT": switchstate.WriteMFT,
}

func (m *manager) do(d *datadriven.TestData) {
	step, known := steps[d.CmdArgs[0].Key]
	if !known {
		d.Fatalf(m.rig.T, "there is no such step")
	}
	var outcomes []*switchstate.Outcome
	net, x := m.Net.Snapshot(), func(ops []smp.Op) {
		for i := range ops {
			if d.HasArg("stubborn") && ops[i].Attr == mad.AttrPortInfo {
				(*mad.PortInfo)(&ops[i].Data).SetSubnetTimeout(1)
			}
		}
		m.Exchange(ops)
	}
	for _, name := range scenario.Values(d, "at") {
		sw := m.End(name).Node
		job := switchstate.Job{Step: step, Net: net, Policy: m.policy, MKeyStored: true, Late: d.HasArg("late"), Probe: d.HasArg("probe")}
		m.complete(&job, sw, d)
		m.switches[sw] = cmp.Or(m.switches[sw], new(switchstate.Switch))
		o := m.switches[sw].Do(x, sw, &job)
		m.Net.Apply(sw, &o.Report)
		if outcomes = append(outcomes, o); o.Row != nil {
			m.Net.SetTable(sw, o.Row)
		}
	}
	if !d.HasArg("quiet") {
		m.rig.PrintSMPs(describeSet)
	}
	for _, o := range outcomes {
		m.printOutcome(o, d.HasArg("quiet"))
	}
}

func (m *manager) numbers(words []string) (numbers []uint16) {
	for _, word := range words {
		number, err := strconv.ParseUint(word, 0, 16)
		m.rig.Must(err)
		numbers = append(numbers, uint16(number))
	}
	return numbers
}

// complete adds what the input says is to be written.
func (m *manager) complete(job *switchstate.Job, sw int32, d *datadriven.TestData) {
	var top int
	d.MaybeScanArgs(m.rig.T, "top", &top)
	row, block := slices.Repeat([]byte{mad.NoRoute}, top+1), new(subnet.MFTBlock)
	for line := range strings.Lines(d.Input) {
		switch words := strings.Fields(line); job.Step {
		case switchstate.WritePKeys:
			job.PKeys = append(job.PKeys, subnet.PKeyTable{End: m.End(words[0]), Keys: m.numbers(words[1:])})
		case switchstate.WriteLFT:
			row[m.numbers(words)[0]] = byte(m.numbers(words)[1])
		case switchstate.WriteMFT:
			for _, port := range m.numbers(words[1:]) {
				block[m.numbers(words)[0]].Add(uint8(port))
			}
		}
	}
	job.Row, job.Top = lft.New(row), uint16(top)
	job.MFT = &switchstate.MFT{Blocks: []*subnet.MFTBlock{block}, Planned: job.Net.Nodes[sw], RemoveOnly: d.HasArg("remove-only")}
}

func words(data *[mad.DataSize]byte) (list []uint16) {
	for entry := range slices.Chunk(data[:], 2) {
		list = append(list, binary.BigEndian.Uint16(entry))
	}
	return subnet.TrimPKeys(list)
}

func describeSet(m mad.MAD) string {
	switch data := m.Data(); m.Attr() {
	case mad.AttrSwitchInfo:
		info := (*mad.SwitchInfo)(data)
		return fmt.Sprintf("top=%d multicast-top=%#x", info.LinearTop(), info.MulticastTop())
	case mad.AttrPKeyTable:
		return fmt.Sprintf("%#x", words(data))
	case mad.AttrMFT:
		return fmt.Sprintf("%#b", words(data))
	case mad.AttrPortInfo:
		info, text := (*mad.PortInfo)(data), ""
		if info.LID() != 0 {
			text += fmt.Sprintf(" lid=%d sm=%d", info.LID(), info.SMLID())
		}
		if info.MKey() != 0 {
			text += fmt.Sprintf(" m_key=%d", info.MKey())
		}
		if info.ClientReregister() {
			text += " reregister"
		}
		if info.State() != mad.KeepState {
			text += " " + info.State().String()
		}
		return strings.TrimSpace(text)
	}
	return ""
}

func (m *manager) printOutcome(o *switchstate.Outcome, onlyTrouble bool) {
	name := m.Net.Nodes[o.Switch].Description
	if o.Row != nil && !onlyTrouble {
		var entries []string
		for lid, port := range o.Row.Bytes() {
			if port != mad.NoRoute {
				entries = append(entries, fmt.Sprintf("%d>%d", lid, port))
			}
		}
		m.rig.Printf("%s has the routes %s", name, strings.Join(entries, " "))
	}
	for _, t := range o.PKeys {
		if !onlyTrouble {
			m.rig.Printf("%s has the keys %#x", m.Name(t.End), t.Keys)
		}
	}
	for _, t := range o.Unconfirmed {
		m.rig.Printf("%s may have the keys %#x", m.Name(t.End), t.Keys)
	}
	if o.Checks != (switchstate.Checks{}) {
		m.rig.Printf("%s: %+v", name, o.Checks)
	}
	for _, fault := range o.Faults {
		m.rig.Printf("%s %s: %s", []string{"warning", "error", "incomplete"}[fault.Severity], fault.Kind, fault.Message)
	}
}
