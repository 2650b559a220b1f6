package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sa/record"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A HostPort is what is remembered of an adapter's port, for when it is down.
type HostPort struct {
	Node        api.GUID `json:"node"`
	Port        uint8    `json:"port"`
	Description string   `json:"name"`
}

// HostPorts returns, by GUID, the ports of the adapters that have changed since an older snapshot, which may be nil.
func (f *Fabric) HostPorts(since *subnet.Subnet) map[uint64]HostPort {
	ports := map[uint64]HostPort{}
	for i, pair := range f.ChangedSince(since) {
		if n := pair[1]; n != nil && n.Info.Type() == mad.Adapter {
			for _, guid := range f.portsOf(i) {
				e, _ := f.ByGUID(guid)
				ports[guid] = HostPort{api.GUID(n.Info.GUID()), e.Port, plain.Text(n.Description)}
			}
		}
	}
	return ports
}

// UFMPorts describes some ports, in order of GUID.
func (f *Fabric) UFMPorts(ports map[uint64]HostPort) []api.UFMPort {
	list := make([]api.UFMPort, 0, len(ports))
	for guid, p := range ports {
		server, adapter, _ := strings.Cut(plain.Text(f.Names.Name(uint64(p.Node), p.Description)), " ")
		u := api.UFMPort{
			GUID: api.UFMGUID(guid), Name: fmt.Sprintf("%016x_%d", guid, p.Port), SystemID: api.UFMGUID(p.Node), SystemName: server,
			DisplayName: fmt.Sprintf("%s/%d", cmp.Or(adapter, "HCA-1"), p.Port), NodeDescription: p.Description, PhysicalState: "Link Down", LogicalState: "Down",
		}
		if e, present := f.ByGUID(guid); present && f.Port(e).Linked() {
			info := &f.Port(e).Info
			u.PhysicalState, u.LogicalState = "Link Up", cmp.Or(logicalStates[info.State()], "Down")
			u.LID, u.ActiveSpeed, u.MTU = f.Port(e).LID, info.Rate().Speed.String(), record.MTUBytes(info.NeighborMTU())
		}
		list = append(list, u)
	}
	slices.SortFunc(list, func(a, b api.UFMPort) int { return cmp.Compare(a.GUID, b.GUID) })
	return list
}

var logicalStates = map[mad.PortState]string{mad.Init: "Initialize", mad.Armed: "Armed", mad.Active: "Active"}
