package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/subnet"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// A guest chooses its own description, so a virtual port is found only by its port GUID or its own LID.

// guest finds one, unless the number is a physical port's or node's.
func (f *Fabric) guest(text string) (subnet.Member, bool) {
	text = strings.TrimSpace(text)
	if _, physical := f.byNumber(text); physical {
		return subnet.Member{}, false
	}
	if guid, ok := ParseGUID(text); ok {
		if m, found := f.MemberByGUID(guid); found {
			return m, true
		}
	}
	if lid := asLID(text); lid != 0 {
		for m, v := range f.VPorts() {
			if v.LIDRequired && f.Port(m.End).LIDOf(v) == lid {
				return m, true
			}
		}
	}
	return subnet.Member{}, false
}

// FindMember is Find for a question that may be about a virtual port too.
func (f *Fabric) FindMember(text string) (subnet.Member, error) {
	if m, ok := f.guest(text); ok {
		return m, nil
	}
	e, err := f.Find(text)
	return subnet.Member{End: e}, err
}

func (f *Fabric) memberAt(m subnet.Member) api.EndPort {
	p := api.EndPort{Port: f.PortAt(m.End)}
	if v := f.VPort(m); v != nil {
		p.VPort = api.VPortID{Index: v.Index, GUID: api.GUID(v.GUID)}
	}
	return p
}

// members yields each end port, and then those of its virtual ports that are not barred.
func (f *Fabric) members(yield func(subnet.Member, *subnet.Port) bool) {
	for e, p := range f.EndPorts() {
		if !yield(subnet.Member{End: e}, p) {
			return
		}
		for _, v := range p.VPorts() {
			if m := (subnet.Member{End: e, Index: v.Index}); v.Barred == "" && !yield(m, f.AsPort(m)) {
				return
			}
		}
	}
}

// VPortHosts lists the virtual ports of the fabric, or those of a server, an adapter, a port or the hosts of a switch.
// A virtual port stands for itself.
func (f *Fabric) VPortHosts(text string) (hosts []api.VPortHost, err error) {
	places := []status.Place{{}}
	only, isGuest := f.guest(text)
	if isGuest {
		places[0] = f.Place(only.End)
	} else if text != "" {
		if places, err = f.Locate(text); err != nil {
			return nil, err
		}
		if guid := places[0].GUID; !f.Has(guid) && !f.Remembers(guid) {
			return nil, exit.BadInput(fmt.Errorf("no node, and no virtual port that is up, has the GUID %#016x", guid))
		}
	}
	for e, p := range f.EndPorts() {
		named := func(at status.Place) bool { return at.Covers(f.Place(e)) || p.Linked() && at.Covers(f.Place(p.Peer)) }
		if p.Virtual == nil || !slices.ContainsFunc(places, named) {
			continue
		}
		if virtual := f.virtual(p); virtual != nil {
			virtual.VPorts = slices.DeleteFunc(virtual.VPorts, func(v api.VPort) bool { return isGuest && v.Index != only.Index })
			hosts = append(hosts, api.VPortHost{Port: f.PortAt(e), Virtual: *virtual})
		}
	}
	slices.SortStableFunc(hosts, func(a, b api.VPortHost) int { return a.Compare(b.Node) })
	return hosts, nil
}

// virtual is nil for a port that has nothing to tell.
func (f *Fabric) virtual(p *subnet.Port) *api.Virtual {
	if p.Virtual == nil || len(p.VPorts()) == 0 && cmp.Or(p.Virtual.Refusal, p.Virtual.Trouble) == "" {
		return nil
	}
	say := func(message string) string { return plain.Text(f.Names.Rename(message)) }
	out := &api.Virtual{VPorts: []api.VPort{}, Refusal: say(p.Virtual.Refusal), Trouble: say(p.Virtual.Trouble)}
	for _, v := range p.VPorts() {
		each := api.VPort{
			VPortID: api.VPortID{Index: v.Index, GUID: api.GUID(v.GUID)}, NodeGUID: api.GUID(v.NodeGUID), Description: plain.Text(v.Description),
			State: v.State.String(), LID: p.LIDOf(&v), SharesLID: !v.LIDRequired, PKeys: []string{}, Tenants: []string{}, Barred: say(v.Barred),
		}
		for _, key := range v.PKeys {
			if key != 0 {
				each.PKeys = append(each.PKeys, fmt.Sprintf("%#04x", key))
			}
		}
		if v.Barred == "" {
			each.Tenants = f.tenantsOf(v.GUID)
		}
		out.VPorts = append(out.VPorts, each)
	}
	return out
}

// isAboutGuests reports whether a fault leaves its physical port as it should be.
func isAboutGuests(fault status.Fault) bool {
	return fault.VPort != 0 || strings.HasPrefix(fault.Kind, "vports")
}

// VPortGUIDs lists those by which virtual ports can be named.
func (f *Fabric) VPortGUIDs() (names []string) {
	for _, v := range f.VPorts() {
		if v.Barred == "" {
			names = append(names, api.GUID(v.GUID).String())
		}
	}
	return names
}
