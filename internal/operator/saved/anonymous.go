package saved

import (
	"encoding/binary"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/hw/topology"
)

// harmless lists the attributes that are known to hold no name and no GUID.
var harmless = []mad.Attr{
	mad.AttrSwitchInfo, mad.AttrPortInfo, mad.AttrPKeyTable, mad.AttrSLToVL, mad.AttrVLArbitration, mad.AttrMFT, mad.AttrExtendedPortInfo,
	mad.AttrGeneralInfo, mad.AttrARInfo, mad.AttrPrivateLFTInfo, mad.AttrVirtualizationInfo, mad.AttrVPortState, mad.AttrVPortPKeyTable,
}

// guidOffsets says where the attributes of a virtual port have a GUID. Nothing that weft reads follows it.
var guidOffsets = map[mad.Attr]int{mad.AttrVPortInfo: 12, mad.AttrVNodeInfo: 4}

// virtualGUID returns that GUID, and what comes before it.
func (a *Answer) virtualGUID() (head []byte, guid uint64, has bool) {
	offset, has := guidOffsets[a.Attr]
	data := a.data()
	return data[:offset], binary.BigEndian.Uint64(data[offset:]), has && a.is(a.Attr)
}

// deviceName is the part of a host's description that says nothing of the site.
var deviceName = regexp.MustCompile(`^(HCA-\d{1,2}|mlx\d_\d{1,2})$`)

const aggregationNode = "Aggregation Node"

// Anonymous returns a copy with other GUIDs and descriptions. They sort as before, and the adapters
// of a server share a name, so that routes come out the same.
func (f *Fabric) Anonymous() *Fabric {
	guids, names := map[uint64]uint64{}, map[string]uint64{}
	for i, n := range f.Cables.Nodes {
		guids[n.GUID], guids[n.SystemGUID], names[nameOf(&n)] = 0, 0, 0
		for _, p := range n.Ports {
			guids[p.GUID] = 0
		}
		for _, a := range f.Nodes[i].Answers {
			if _, guid, has := a.virtualGUID(); has {
				guids[guid] = 0
			}
		}
		for _, s := range f.Nodes[i].Strangers {
			guids[s.Info.GUID()], guids[s.Info.SystemGUID()], guids[s.Info.PortGUID()] = 0, 0, 0
		}
	}
	for rank, guid := range slices.Sorted(maps.Keys(guids)) {
		if guid != 0 {
			guids[guid] = 0x0200_0000_0000_0000 | uint64(rank+1)<<8 // ibsim numbers ports upwards from their node's
		}
	}
	for rank, name := range slices.Sorted(maps.Keys(names)) {
		names[name] = uint64(rank)
	}
	replace := func(info *mad.NodeInfo) {
		for _, offset := range []int{4, 12, 20} {
			binary.BigEndian.PutUint64(info[offset:], guids[binary.BigEndian.Uint64(info[offset:])])
		}
	}
	other := &Fabric{Cables: &topology.Fabric{Nodes: slices.Clone(f.Cables.Nodes), Origin: f.Cables.Origin}, Nodes: slices.Clone(f.Nodes)}
	for i := range other.Nodes {
		n, answers := &other.Cables.Nodes[i], &other.Nodes[i]
		n.GUID, n.SystemGUID, n.Name, n.Description = guids[n.GUID], guids[n.SystemGUID], "", describe(n, names[nameOf(n)])
		n.Ports, answers.Strangers = slices.Clone(n.Ports), slices.Clone(answers.Strangers)
		for number := range n.Ports {
			n.Ports[number].GUID = guids[n.Ports[number].GUID]
		}
		for s := range answers.Strangers {
			replace(&answers.Strangers[s].Info)
		}
		answers.Answers = nil
		for _, a := range f.Nodes[i].Answers {
			head, guid, isVirtual := a.virtualGUID()
			switch data := a.data(); {
			case isVirtual:
				a.Data = Trim(binary.BigEndian.AppendUint64(head, guids[guid]))
			case a.is(mad.AttrVNodeDescription):
				a.Data = "guest"
			case a.IsAboutVPorts() && a.Status != 0:
				a.Data = ""
			case a.is(mad.AttrNodeInfo):
				replace((*mad.NodeInfo)(&data))
				a.Data = Trim(data[:])
			case a.is(mad.AttrExtendedNodeInfo):
				a.Data = Trim([]byte{15: data[15]})
			case a.Class == 0 && !slices.Contains(harmless, a.Attr):
				continue
			}
			answers.Answers = append(answers.Answers, a)
		}
	}
	return other
}

// nameOf returns a switch's description, or the server's name in an adapter's.
func nameOf(n *topology.Node) string {
	if n.Type == mad.Switch {
		return n.Description
	}
	name, _, _ := strings.Cut(n.Description, " ")
	return name
}

func describe(n *topology.Node, rank uint64) string {
	_, device, _ := strings.Cut(n.Description, " ")
	switch {
	case n.Type == mad.Switch:
		return fmt.Sprintf("n%05d switch", rank)
	case strings.Contains(n.Description, aggregationNode):
		return fmt.Sprintf("n%05d %s", rank, aggregationNode)
	case deviceName.MatchString(device):
		return fmt.Sprintf("n%05d %s", rank, device)
	}
	return fmt.Sprintf("n%05d", rank)
}
