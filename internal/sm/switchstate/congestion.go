package switchstate

import (
	"encoding/binary"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/policy/config"
	"github.com/weft-sm/weft/internal/subnet"
)

const delaysPerBlock = 64

// congestionContents is a device's congestion setting and, on an adapter, its table of delays.
type congestionContents []block

func (c congestionContents) blocks() int            { return len(c) }
func (c congestionContents) block(number int) block { return c[number] }

// An attribute is one of congestion control while it is being built.
type attribute struct{ data, counted []byte }

// add appends a field. It counts if the device is to take it, and so to show it when it is read.
func (a *attribute) add(field any, counts bool) {
	a.data, _ = binary.Append(a.data, binary.BigEndian, field) // every field has a fixed size
	fill := "\x00"
	if counts {
		fill = "\xff"
	}
	a.counted = append(a.counted, strings.Repeat(fill, len(a.data)-len(a.counted))...)
}

func (a *attribute) block(attr mad.Attr, modifier uint32) block {
	return block{attr: attr, modifier: modifier, data: [mad.DataSize]byte(a.data), rest: string(a.data[mad.DataSize:]), counted: string(a.counted)}
}

func switchCongestion(c *config.SwitchCongestion, ports int) congestionContents {
	var a attribute
	a.add(c.ControlMap, false)
	for i, mask := range []config.PortMask{c.VictimMask, c.CreditMask} {
		a.add(mask, false)
		// A switch need not keep the bits of ports that it lacks, nor that of a base port 0.
		for port := 1; port < ports && c.ControlMap&(config.UsesVictimMask<<i) != 0; port++ {
			a.counted[len(a.counted)-1-port/8] |= 1 << (port % 8)
		}
	}
	a.add([]uint8{c.Threshold << 4, c.PacketSize}, c.ControlMap&config.UsesThreshold != 0)
	a.add([]uint16{uint16(c.StarvationThreshold) << 12, uint16(c.ReturnDelay)}, c.ControlMap&config.UsesStarvation != 0)
	a.add(c.MarkingRate, c.ControlMap&config.UsesMarkingRate != 0)
	return congestionContents{a.block(mad.AttrSwitchCongestionSetting, 0)}
}

func adapterCongestion(c *config.AdapterCongestion, delays []config.Delay) congestionContents {
	var setting attribute
	setting.add(c.PortControl, true)
	setting.add(c.ControlMap, false)
	for sl := range c.Timer {
		taken := c.ControlMap>>sl&1 != 0
		setting.add(c.Timer[sl], taken)
		setting.add([]uint8{c.Increase[sl], c.TriggerThreshold[sl], c.Min[sl]}, taken)
		setting.add([3]byte{}, false)
	}
	contents := congestionContents{setting.block(mad.AttrCACongestionSetting, 0)}
	// Even no table takes a block, which sets the highest index to 0.
	for first := 0; first < max(len(delays), 1); first += delaysPerBlock {
		var a attribute
		own := delays[first:min(first+delaysPerBlock, len(delays))]
		a.add(uint16(max(len(delays), 1)-1), true)
		a.add([2]byte{}, false)
		a.add(own, true)
		a.add(make([]config.Delay, delaysPerBlock-len(own)), false)
		contents = append(contents, a.block(mad.AttrCongestionControlTable, uint32(first/delaysPerBlock)))
	}
	return contents
}

// reachesByLID reports whether MADs on a data VL can get to an end port.
func (v *visit) reachesByLID(e subnet.End) bool {
	carries := func(e subnet.End) bool { return e.Port == 0 || v.Net.Port(e).Info.State() == mad.Active }
	p := v.Net.Port(e)
	return v.addressed(e, &p.Info) && !p.Silent && carries(e) && carries(v.Net.Local) && (v.node.Carrying() || e == v.Net.Local)
}

// writeCongestion brings the switch and its adapters in line with the cc_* options. Routers have no such settings.
func (v *visit) writeCongestion(f *FollowUp) {
	c := &v.Policy.Config.Congestion
	if !c.On {
		return
	}
	var tables []*table
	forAdapters := adapterCongestion(&c.Adapter, c.Table)
	for _, e := range v.endPorts() {
		n, contents := v.Net.Nodes[e.Node], forAdapters
		if n.Info.Type() == mad.Router || !v.reachesByLID(e) {
			continue
		}
		if n.IsSwitch() {
			contents = switchCongestion(&c.Switch, len(n.Ports))
		}
		t := &f.port(v.Net, e).congestion
		t.want(contents)
		tables = append(tables, t)
	}
	// Reading first spares the devices that are right, and those that do not answer are not asked twice.
	differing := v.compare(tables...)
	var answering []*table
	for _, t := range tables {
		if differing[t] != nil && (t.failure == nil || !t.failure.Lost) {
			answering = append(answering, t)
		}
	}
	v.write(answering...)
	for _, t := range tables {
		v.reportCongestion(t)
	}
}

func (v *visit) reportCongestion(t *table) {
	warn := func(format string, args ...any) {
		v.fault(t.end, subnet.Warning, "congestion_control", format, args...)
	}
	switch op := t.failure; {
	case t.ready():
	case op != nil && op.Cause != nil:
		v.out.Again = true
	case op != nil && op.Lost:
		v.out.Again = true
		warn("it ignores congestion control, or has another cc_key: %v", t.err())
	case op != nil && (op.Status == mad.StatusBadVersion || op.Status == mad.StatusUnsupportedMethod || op.Status == mad.StatusUnsupportedAttr):
		warn("it has no congestion control: %v", t.err())
	default:
		warn("its congestion control is not as configured: %v", t.err())
	}
}
