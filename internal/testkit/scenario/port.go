package scenario

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/weft-sm/weft/hw"
	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/madio/smp"
	"github.com/weft-sm/weft/internal/sm/discovery"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/metrics"
)

// defaultLifeTime is that of packet_life_time.
const defaultLifeTime = 0x12

// A Port is a manager's, with what that has discovered.
type Port struct {
	hw.Transport
	Net      *subnet.Draft
	Explorer *discovery.Explorer
	// Serve, if not nil, takes the requests that arrive.
	Serve func(hw.Packet)

	rig      *Rig
	pipeline *smp.Pipeline
	inbox    []hw.Packet
}

// Open attaches a manager that knows nothing of the fabric.
func (r *Rig) Open(place string) *Port {
	p := &Port{rig: r}
	p.pipeline = smp.NewPipeline(smp.Settings{MaxWindow: 64, PerSwitch: 2, Timeout: 200 * time.Millisecond, Retries: 3}, metrics.New().SMP)
	var err error
	p.Transport, err = r.AttachFunc(r.End(place), func(packet hw.Packet) {
		packet.MAD = slices.Clone(packet.MAD)
		p.inbox = append(p.inbox, packet)
	})
	r.Must(err)
	p.Forget()
	r.ports = append(r.ports, p)
	return p
}

// Forget drops what has been discovered.
func (p *Port) Forget() {
	p.Net = subnet.NewDraft()
	p.Explorer = discovery.NewExplorer(p.Net)
}

// Exchange is an smp.Exchange. It takes time only where SMPs are lost.
func (p *Port) Exchange(ops []smp.Op) {
	p.pipeline.Submit(p, &smp.Batch{Priority: smp.Bulk, Ops: ops})
	for p.pipeline.Busy() {
		packets := p.pipeline.Packets(time.Now())
		p.rig.Must(p.Send(packets))
		if !p.rig.deliver() && len(packets) == 0 && p.pipeline.Busy() {
			time.Sleep(smp.Tick)
			p.pipeline.Expire(time.Now())
		}
	}
	p.pipeline.Finished()
}

// deliver empties every port's inbox, and reports whether there was anything.
func (r *Rig) deliver() (delivered bool) {
	for _, p := range r.ports {
		for len(p.inbox) > 0 {
			packet := p.inbox[0]
			p.inbox, delivered = p.inbox[1:], true
			if packet.MAD.Method() == mad.GetResp {
				p.pipeline.Receive(&packet, time.Now())
			} else if p.Serve != nil {
				p.Serve(packet)
			}
		}
	}
	return delivered
}

// Explore is one walk, which visits one switch at a time.
func (p *Port) Explore(scope discovery.Scope, keys discovery.Keys, master bool) (discovery.Changes, error) {
	return p.Explorer.Explore(func(switches []int32, visit func(int32, smp.Exchange)) {
		for _, sw := range switches {
			visit(sw, p.Exchange)
		}
	}, scope, keys, master)
}

// End finds a place in what has been discovered.
func (p *Port) End(place string) subnet.End {
	e := p.rig.End(place)
	node, known := p.Net.Find(p.rig.Design.Nodes[e.Node].GUID)
	if !known {
		p.rig.T.Fatalf("%s has not been discovered", place)
	}
	return subnet.End{Node: node, Port: e.Port}
}

// Name is the inverse of End.
func (p *Port) Name(e subnet.End) string {
	return fmt.Sprintf("%s:%d", cmp.Or(p.Net.Nodes[e.Node].Description, "?"), e.Port)
}

// Configure does a master's part behind its back: it takes every link to Active, and gives
// the nth node LID n, with routes along shortest paths. Each end port gets an SM LID and an M_Key.
func (r *Rig) Configure(master string, key uint64, protection uint8) {
	cables := r.Topology()
	edit := func(e subnet.End, change func(*mad.PortInfo)) {
		info := r.PortInfo(e).ForSet()
		change(&info)
		r.Write(e, mad.AttrPortInfo, uint32(e.Port), info) // a port refuses a state that it is past
	}
	for e := range cables.EndPorts() {
		edit(e, func(p *mad.PortInfo) {
			p.SetLID(uint16(e.Node) + 1)
			p.SetSMLID(uint16(r.End(master).Node) + 1)
			p.SetMKey(key)
			p.SetMKeyProtection(protection)
		})
	}
	for _, state := range []mad.PortState{mad.Armed, mad.Active} {
		for _, n := range cables.Nodes {
			for _, p := range n.Ports {
				if p.Linked() {
					edit(p.Peer, func(p *mad.PortInfo) { p.SetState(state) })
				}
			}
		}
	}
	for node, n := range cables.Nodes {
		if n.Type == mad.Switch {
			r.route(int32(node))
		}
	}
}

func (r *Rig) route(sw int32) {
	cables, self := r.Topology(), subnet.End{Node: sw}
	row := [mad.DataSize]byte(slices.Repeat([]byte{mad.NoRoute}, mad.DataSize))
	row[sw+1] = 0
	for queue := []int32{sw}; len(queue) > 0; queue = queue[1:] {
		at := queue[0]
		for number, p := range cables.Nodes[at].Ports {
			if to := p.Peer.Node; p.Linked() && row[to+1] == mad.NoRoute && cables.Nodes[at].Type == mad.Switch {
				row[to+1], queue = row[at+1], append(queue, to)
				if at == sw {
					row[to+1] = uint8(number)
				}
			}
		}
	}
	info := *(*mad.SwitchInfo)(r.Read(self, mad.AttrSwitchInfo, 0))
	info.SetLinearTop(uint16(len(cables.Nodes)))
	info.SetLifeTime(defaultLifeTime)
	info.SetPortStateChange(false)
	r.Write(self, mad.AttrLFT, 0, row)
	r.Write(self, mad.AttrSwitchInfo, 0, info)
}
