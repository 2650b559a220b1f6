package sim_test

import (
	"encoding/binary"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
)

var be = binary.BigEndian

type (
	end   = topology.End
	block = [mad.DataSize]byte
)

// The test fabric. Each node's LID is its index plus one. Only near has an enhanced port 0.
//
//	manager -1 near 3=3 far 1- remote
//	  local -2      4=4
const (
	manager int32 = iota
	near
	far
	local
	remote
)

var routes = [...]string{manager: "", near: "\x01", far: "\x01\x03", local: "\x01\x02", remote: "\x01\x03\x01"}

func at(node int32, port uint8) end { return end{Node: node, Port: port} }

func endPort(node int32) end {
	if node == near || node == far {
		return at(node, 0)
	}
	return at(node, 1)
}

func lidOf(node int32) uint16 { return uint16(node + 1) }

func testTopology() *topology.Fabric {
	t := &topology.Fabric{Origin: at(manager, 1)}
	for i, name := range []string{"manager", "near", "far", "local", "remote"} {
		n := topology.Node{Type: mad.Adapter, GUID: uint64(i+1) << 8, Description: name, Ports: make([]topology.Port, 3)}
		if endPort(int32(i)).Port == 0 {
			n.Type, n.Ports, n.EnhancedPort0 = mad.Switch, make([]topology.Port, 6), name == "near"
		}
		t.Nodes = append(t.Nodes, n)
	}
	for _, cable := range [][2]end{
		{at(manager, 1), at(near, 1)}, {at(local, 1), at(near, 2)}, {at(remote, 1), at(far, 1)},
		{at(near, 3), at(far, 3)}, {at(near, 4), at(far, 4)},
	} {
		t.Connect(cable[0], cable[1], mad.Rate{Lanes: 4, Speed: mad.NDR})
	}
	return t
}

// A station is a transport whose packets a test can collect without blocking.
type station struct {
	hw.Transport
	t     *testing.T
	inbox chan hw.Packet
}

// A rig is the test fabric with a station at the manager's port.
type rig struct {
	*sim.Fabric
	*station
	key uint64
}

func withRig(t *testing.T, options sim.Options, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		f, err := sim.New(testTopology(), options)
		must(t, err)
		defer f.Close()
		test(t, &rig{Fabric: f, station: listen(t, f.Attach, manager)})
	})
}

func listen(t *testing.T, attach func(end) (hw.Transport, error), node int32) *station {
	transport, err := attach(endPort(node))
	must(t, err)
	s := &station{transport, t, make(chan hw.Packet, 10_000)}
	go func() {
		for {
			packets := make([]hw.Packet, 1)
			if _, err := transport.Receive(packets); err != nil {
				return
			}
			s.inbox <- packets[0]
		}
	}()
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expect[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

// collect returns what arrives within a time.
func (s *station) collect(d time.Duration) (packets []hw.Packet) {
	time.Sleep(d)
	synctest.Wait()
	for len(s.inbox) > 0 {
		packets = append(packets, <-s.inbox)
	}
	return packets
}

// ask returns the response to a request, or nil. It discards whatever else arrives.
func (s *station) ask(p hw.Packet) mad.MAD {
	s.t.Helper()
	must(s.t, s.Send([]hw.Packet{p}))
	for _, p := range s.collect(10 * time.Millisecond) {
		if p.MAD.Method().IsResponse() {
			return p.MAD
		}
	}
	return nil
}

func byLID(lid uint16, class mad.Class, method mad.Method, attr mad.Attr, modifier uint32) hw.Packet {
	p := hw.Packet{MAD: make(mad.MAD, mad.Size), Peer: hw.Address{LID: lid}, Timeout: time.Second}
	if p.MAD.Init(class, method, attr, modifier); !class.IsSMP() {
		p.Peer.QP = 1
	}
	return p
}

func directed(route string, method mad.Method, attr mad.Attr, modifier uint32) hw.Packet {
	p := byLID(mad.PermissiveLID, mad.ClassDirected, method, attr, modifier)
	p.MAD.SetRoute(route)
	return p
}

// noAnswer stands for a status where no response came.
const noAnswer mad.Status = 0xffff

func (r *rig) exchange(node int32, method mad.Method, attr mad.Attr, modifier uint32, data block) (block, mad.Status) {
	r.t.Helper()
	p := directed(routes[node], method, attr, modifier)
	p.MAD.SetMKey(r.key)
	*p.MAD.Data() = data
	if m := r.ask(p); m != nil {
		return *m.Data(), m.Status()
	}
	return block{}, noAnswer
}

func (r *rig) get(node int32, attr mad.Attr, modifier uint32) (block, mad.Status) {
	return r.exchange(node, mad.Get, attr, modifier, block{})
}

func (r *rig) set(node int32, attr mad.Attr, modifier uint32, data block) mad.Status {
	_, status := r.exchange(node, mad.Set, attr, modifier, data)
	return status
}

func (r *rig) mustSet(node int32, attr mad.Attr, modifier uint32, data block) {
	r.t.Helper()
	expect(r.t, "status of Set "+attr.String(), r.set(node, attr, modifier, data), 0)
}

func (r *rig) editPort(e end, edit func(*mad.PortInfo)) mad.Status {
	info := r.PortInfo(e).ForSet()
	edit(&info)
	return r.set(e.Node, mad.AttrPortInfo, uint32(e.Port)|mad.ExtendedSpeedsModifier, info)
}

func (r *rig) mustEditPort(e end, edit func(*mad.PortInfo)) {
	r.t.Helper()
	expect(r.t, "status of Set PortInfo", r.editPort(e, edit), 0)
}

func (r *rig) setState(e end, state mad.PortState) mad.Status {
	return r.editPort(e, func(p *mad.PortInfo) { p.SetState(state) })
}

func (r *rig) switchInfo(node int32) *mad.SwitchInfo {
	return (*mad.SwitchInfo)(r.Read(at(node, 0), mad.AttrSwitchInfo, 0))
}

func (r *rig) editSwitch(node int32, edit func(*mad.SwitchInfo)) mad.Status {
	info := r.switchInfo(node)
	info.SetPortStateChange(false)
	edit(info)
	return r.set(node, mad.AttrSwitchInfo, 0, *info)
}

// route gives out LIDs and LFTs, and leaves the links in Init.
func (r *rig) route() {
	for node := range int32(len(routes)) {
		r.mustEditPort(endPort(node), func(p *mad.PortInfo) {
			p.SetLID(lidOf(node))
			p.SetSMLID(lidOf(manager))
		})
	}
	for node, row := range map[int32]block{near: {0xff, 1, 0, 3, 2, 3}, far: {0xff, 3, 3, 0, 3, 1}} {
		r.mustSet(node, mad.AttrLFT, 0, row)
		expect(r.t, "status", r.editSwitch(node, func(s *mad.SwitchInfo) { s.SetLinearTop(5) }), 0)
	}
}

func (r *rig) bringUp() {
	r.route()
	for _, state := range []mad.PortState{mad.Armed, mad.Active} {
		for i, n := range testTopology().Nodes {
			for number, p := range n.Ports {
				if p.Linked() || number == 0 && n.EnhancedPort0 {
					expect(r.t, "status", r.setState(at(int32(i), uint8(number)), state), 0)
				}
			}
		}
	}
}

func words(values ...uint16) (b block) {
	for i, v := range values {
		be.PutUint16(b[2*i:], v)
	}
	return b
}
