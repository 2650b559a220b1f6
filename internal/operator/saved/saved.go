// Package saved holds a fabric as it was read, keeps it in a file, and powers on a copy of it.
package saved

import (
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/sim"
	"github.com/weft-sm/weft/hw/topology"
	"github.com/weft-sm/weft/routing"
	"github.com/weft-sm/weft/routing/lft"
)

// AttrPortCounters is of the performance class.
const AttrPortCounters mad.Attr = 0x12

// A Fabric is the cables, and what each device answered.
type Fabric struct {
	Cables *topology.Fabric
	// Nodes has the indexes of Cables. It is nil for a mere topology.
	Nodes []Node
}

// A Node is what one device answered.
type Node struct {
	// Answers begin with NodeInfo, SwitchInfo and PortInfo.
	Answers []Answer
	// LFT reaches to LinearFDBTop. It is nil if it could not be read, or cannot be believed.
	LFT       []byte
	Strangers []Stranger
}

// An Answer is that of an end port.
type Answer struct {
	Port uint8
	sim.Answer
}

// A Stranger is a node that cannot be part of a subnet, at the far end of a link that is up.
type Stranger struct {
	Port uint8
	// Info is zero for one that does not answer.
	Info       mad.NodeInfo
	Planarized bool
}

// Trim returns an attribute as an Answer holds it.
func Trim(data []byte) string { return strings.TrimRight(string(data), "\x00") }

func (a *Answer) is(attr mad.Attr) bool { return a.Class == 0 && a.Attr == attr && a.Status == 0 }

func (a *Answer) data() (data [mad.DataSize]byte) {
	copy(data[:], a.Data)
	return data
}

// Tables returns the LFTs, or nil unless every switch has one.
func (f *Fabric) Tables() (tables routing.Tables) {
	for i, n := range f.Nodes {
		if n.LFT == nil && f.Cables.Nodes[i].Type == mad.Switch {
			return nil
		}
		tables = append(tables, lft.New(n.LFT))
	}
	return tables
}

// Simulate powers on a copy, which has the same node indexes, and the strangers after them.
func (f *Fabric) Simulate(options sim.Options) (*sim.Fabric, *topology.Fabric, error) {
	cables := f.withStrangers()
	fabric, err := sim.New(cables, options)
	if err != nil {
		return nil, nil, err
	}
	for i := range f.Nodes {
		n, self := &f.Nodes[i], topology.End{Node: int32(i)}
		virtual := map[uint8][]sim.Answer{}
		for _, a := range n.Answers {
			if a.IsAboutVPorts() {
				virtual[a.Port] = append(virtual[a.Port], a.Answer)
			} else {
				load(fabric, topology.End{Node: self.Node, Port: a.Port}, a)
			}
		}
		for port, answers := range virtual {
			fabric.LoadVPorts(topology.End{Node: self.Node, Port: port}, answers)
		}
		for block := 0; block*mad.LFTBlockSize < len(n.LFT); block++ {
			data := [mad.DataSize]byte(slices.Repeat([]byte{mad.NoRoute}, mad.DataSize))
			copy(data[:], n.LFT[block*mad.LFTBlockSize:])
			fabric.Write(self, mad.AttrLFT, uint32(block), data)
		}
		for _, s := range n.Strangers {
			near := topology.End{Node: self.Node, Port: s.Port}
			loadStranger(fabric, cables.Port(near).Peer, fabric.PortInfo(near).State(), &s)
		}
	}
	return fabric, cables, nil
}

func load(fabric *sim.Fabric, at topology.End, a Answer) {
	if a.Class != mad.ClassPerformance {
		fabric.Load(at, a.Answer)
		return
	}
	var data [2 * mad.DataSize]byte
	copy(data[:], a.Data)
	at.Port = uint8(a.Modifier)
	for _, c := range mad.PortCounters() {
		if count := c.Get(data[:]); count > 0 && a.Attr == AttrPortCounters {
			_ = fabric.AddToCounter(at, c.Name, count) // the names are the simulation's own
		}
	}
}

func loadStranger(fabric *sim.Fabric, at topology.End, state mad.PortState, s *Stranger) {
	info := fabric.PortInfo(at)
	info.SetState(state)
	fabric.Load(at, sim.Answer{Attr: mad.AttrPortInfo, Modifier: uint32(at.Port), Data: string(info[:])})
	fabric.SetSilent(at.Node, s.Info.GUID() == 0)
	if s.Planarized {
		fabric.SetPlanarized(at.Node)
	}
}

func (f *Fabric) withStrangers() *topology.Fabric {
	cables := &topology.Fabric{Nodes: slices.Clone(f.Cables.Nodes), Origin: f.Cables.Origin}
	for i := range f.Nodes {
		for _, s := range f.Nodes[i].Strangers {
			far := topology.End{Node: int32(len(cables.Nodes)), Port: min(max(s.Info.LocalPort(), 1), mad.NoRoute-1)}
			n := topology.Node{
				Type: mad.Adapter, GUID: s.Info.GUID(), SystemGUID: s.Info.SystemGUID(), VendorID: s.Info.VendorID(), DeviceID: s.Info.DeviceID(),
				Ports: make([]topology.Port, 1+int(min(max(s.Info.Ports(), far.Port), mad.NoRoute-1))),
			}
			if n.Ports[far.Port].GUID = s.Info.PortGUID(); s.Info.Type() == mad.Switch {
				n.Type, n.Ports[0].GUID = mad.Switch, s.Info.PortGUID()
			}
			cables.Nodes[i].Ports = slices.Clone(cables.Nodes[i].Ports)
			cables.Nodes = append(cables.Nodes, n)
			cables.Connect(topology.End{Node: int32(i), Port: s.Port}, far, mad.Rate{})
		}
	}
	return cables
}
