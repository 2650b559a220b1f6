package followup_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/internal/state/statedir"
	"github.com/weft-sm/weft/internal/testkit/daemontest"
)

// mixed has FDR10, QDR and EDR links, a router, and a host and a switch that are of no known make.
const mixed = `
vendid=0x2c9
devid=0x1003
Hca 1 "manager"
[1] "left"[1] # 4xFDR10

Hca 1 "qdr"
[1] "left"[2] # 4xQDR

Hca 1 "edr"
[1] "right"[1] # 4xEDR

Hca 1 "far"
[1] "right"[2] # 4xFDR10

devid=0xc738
Switch 8 "left" # enhanced port 0 lid 0 lmc 0
[1] "manager"[1] # 4xFDR10
[2] "qdr"[1] # 4xQDR
[7] "right"[7] # 4xFDR10
[8] "other"[8] # 4xQDR

Switch 8 "right"
[1] "edr"[1] # 4xEDR
[2] "far"[1] # 4xFDR10
[3] "router"[1] # 4xQDR
[7] "left"[7] # 4xFDR10

vendid=0x1175
devid=0x7322
Switch 8 "other"
[1] "stranger"[1] # 4xQDR
[8] "left"[8] # 4xQDR

Hca 1 "stranger"
[1] "other"[1] # 4xQDR

Rt 1 "router"
[1] "right"[3] # 4xQDR
`

const ccKey = 0x5ec4e7

// congestion uses every option. Its table takes two blocks.
func congestion() []string {
	delays := make([]string, 100)
	for i := range delays {
		delays[i] = fmt.Sprintf("%d:%d", i%4, 7*i)
	}
	options := []string{"congestion_control TRUE", fmt.Sprintf("cc_key %#x", ccKey), "cc_max_outstanding_mads 8", "cc_cct " + strings.Join(delays, ",")}
	for option := range strings.SplitSeq("control_map 0x1f;victim_mask 0xf00000000000001fe;credit_mask 6;threshold 9;packet_size 8;"+
		"credit_starvation_threshold 5;credit_starvation_return_delay 2:300;marking_rate 513", ";") {
		options = append(options, "cc_sw_cong_setting_"+option)
	}
	for option := range strings.SplitSeq("port_control 1;control_map 0x8003;ccti_timer 0 150;ccti_timer 15 4660;ccti_increase 0 1;"+
		"ccti_increase 1 3;trigger_threshold 1 2;ccti_min 15 4", ";") {
		options = append(options, "cc_ca_cong_setting_"+option)
	}
	return options
}

type rig struct {
	*daemontest.Fabric
	t *testing.T
}

func newRig(t *testing.T, options sim.Options) rig {
	design, err := topology.Parse("mixed", strings.NewReader(mixed))
	if err != nil {
		t.Fatal(err)
	}
	if options.Device == nil {
		options.Device = func(_ int32, d *sim.Device) { d.CCKey = ccKey }
	}
	return rig{daemontest.NewFabric(t, design, options), t}
}

// up starts a manager, and lets the fake clock run until it has followed up its first sweep.
func (r rig) up(options ...string) *daemontest.Daemon {
	d := r.Start(r.Design.Origin, statedir.Memory(), options...)
	d.WaitUp()
	pass(3 * time.Second)
	return d
}

func (r rig) once(options ...string) {
	r.t.Helper()
	d := r.Start(r.Design.Origin, statedir.Memory(), append(options, "once")...)
	defer d.Stop()
	if err := <-d.Ended(); err != nil {
		r.t.Fatal(err)
	}
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// state is what every port holds of congestion control and FDR10.
func (r rig) state() map[string]string {
	state := map[string]string{}
	for i, n := range r.Design.Nodes {
		for number, p := range n.Ports {
			e, name := topology.End{Node: int32(i), Port: uint8(number)}, fmt.Sprintf("%s[%d] ", n.Name, number)
			if p.Linked() {
				state[name+"FDR10"] = fmt.Sprintf("%x", r.Read(e, mad.AttrExtendedPortInfo, uint32(number))[:16])
			}
			if (number == 0) == (n.Type == mad.Switch) {
				state[name+"settings"] = fmt.Sprintf("%x", slices.Concat(r.Congestion(e, mad.AttrSwitchCongestionSetting, 0), r.Congestion(e, mad.AttrCACongestionSetting, 0)))
				state[name+"table"] = fmt.Sprintf("%x", slices.Concat(r.Congestion(e, mad.AttrCongestionControlTable, 0), r.Congestion(e, mad.AttrCongestionControlTable, 1)))
			}
		}
	}
	return state
}

// unconfigured lists the nodes that lack the last fields of the options of congestion.
func (r rig) unconfigured() string {
	var names []string
	holds := func(data []byte, offset int, want uint16) bool {
		return data != nil && binary.BigEndian.Uint16(data[offset:]) == want
	}
	for e := range r.Design.EndPorts() {
		if !holds(r.Congestion(e, mad.AttrSwitchCongestionSetting, 0), 74, 513) &&
			(!holds(r.Congestion(e, mad.AttrCACongestionSetting, 0), 4+8*15, 4660) || !holds(r.Congestion(e, mad.AttrCongestionControlTable, 1), 4+2*35, 3<<14|7*99)) {
			names = append(names, r.Design.Nodes[e.Node].Name)
		}
	}
	return strings.Join(names, " ")
}

// withoutFDR10 lists the linked ports that support FDR10 and have it disabled.
func (r rig) withoutFDR10() string {
	var names []string
	for i, n := range r.Design.Nodes {
		for number, p := range n.Ports {
			held := (*mad.ExtendedPortInfo)(r.Read(topology.End{Node: int32(i), Port: uint8(number)}, mad.AttrExtendedPortInfo, uint32(number)))
			if p.Linked() && held.FDR10Supported() && !held.FDR10Enabled() {
				names = append(names, fmt.Sprintf("%s[%d]", n.Name, number))
			}
		}
	}
	return strings.Join(names, " ")
}

func faults(d *daemontest.Daemon) (messages []string) {
	for _, f := range d.Status.Faults() {
		messages = append(messages, f.Message)
	}
	return messages
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// congestionSet clears a switch's marking rate.
func congestionSet(lid uint16) []hw.Packet {
	m := make(mad.MAD, mad.Size)
	m.Init(mad.ClassCongestion, mad.Set, mad.AttrSwitchCongestionSetting, 0)
	m.SetMKey(ccKey)
	m.Data()[3] = 0x10
	return []hw.Packet{{MAD: m, Peer: hw.Address{LID: lid, QP: 1}}}
}
