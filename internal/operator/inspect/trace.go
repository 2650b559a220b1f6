package inspect

import (
	"cmp"
	"fmt"

	"github.com/weft-sm/weft/hw/mad"
	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/sa"
	"github.com/weft-sm/weft/internal/subnet"
)

// Trace follows the installed tables from one node to another and back, and asks the SA for the path.
func (f *Fabric) Trace(administrator *sa.Server, fromText, toText string) (api.Trace, error) {
	from, slid, errFrom := f.address(fromText)
	to, dlid, errTo := f.address(toText)
	if err := cmp.Or(errFrom, errTo); err != nil {
		return api.Trace{}, err
	}
	t := api.Trace{From: f.memberAt(from), To: f.memberAt(to), SLID: slid, DLID: dlid, Hops: []api.Hop{}}
	exits, problem := f.walk(from, to, dlid)
	for _, e := range exits {
		p := f.Port(e)
		t.Hops = append(t.Hops, api.Hop{Out: f.PortAt(e), In: f.PortAt(p.Peer), Rate: p.Rate().String(), Problem: f.problem(e)})
	}
	t.Problem = problem
	if problem != "" {
		if t.Stop = &t.From.Port; len(t.Hops) > 0 {
			t.Stop = &t.Hops[len(t.Hops)-1].In
		}
		return t, nil
	}
	if _, problem = f.walk(to, from, slid); problem != "" {
		t.Problem = "packets arrive, but on the way back " + problem
		return t, nil
	}
	if p, err := administrator.Path(from, to); err != nil {
		t.Problem = "packets arrive, but the SA gives no path: " + err.Error()
	} else {
		t.Path = new(path(p.SL(), p.MTU().Code(), p.Rate().Code(), p.PKey()))
	}
	return t, nil
}

// address finds an end port or a virtual port, and the LID to reach it by: the one that text gives, or else its first.
func (f *Fabric) address(text string) (subnet.Member, uint16, error) {
	m, err := f.FindMember(text)
	if err != nil {
		return m, 0, err
	}
	m.End = f.endPort(m.End)
	if owner, ok := f.ByLID(asLID(text)); ok && owner == m.End {
		return m, asLID(text), nil
	}
	return m, f.AsPort(m).LID, nil
}

// walk lists the ports by which a packet leaves each node, and says why it does not arrive.
func (f *Fabric) walk(from, to subnet.Member, lid uint16) (exits []subnet.End, problem string) {
	if lid == 0 {
		return nil, fmt.Sprintf("%v has no LID", f.memberAt(to))
	}
	for _, m := range []subnet.Member{from, to} {
		if v := f.VPort(m); v != nil && v.State != mad.Active {
			return nil, fmt.Sprintf("%v is in state %v", f.memberAt(m), v.State)
		}
	}
	visited := map[int32]bool{}
	for at := from.End; f.EndPort(at) != to.End; at = f.Port(at).Peer {
		n := f.Nodes[at.Node]
		switch {
		case n.IsSwitch() && visited[at.Node]:
			return exits, fmt.Sprintf("LID %d goes round in a loop through %v", lid, f.Node(at.Node))
		case n.IsSwitch():
			visited[at.Node], at.Port = true, f.route(at.Node, lid)
			if at.Port == 0 || int(at.Port) >= len(n.Ports) {
				return exits, fmt.Sprintf("%v has no route to LID %d", f.Node(at.Node), lid)
			}
		case len(exits) > 0:
			return exits, fmt.Sprintf("LID %d is delivered to %v", lid, f.PortAt(at))
		}
		if !f.Port(at).Linked() {
			return exits, fmt.Sprintf("the route leaves by %v, which has no link", f.PortAt(at))
		}
		exits = append(exits, at)
		if state := min(f.Port(at).Info.State(), f.Port(f.Port(at).Peer).Info.State()); state != mad.Active {
			return exits, fmt.Sprintf("the link at %v is in state %v", f.PortAt(at), state)
		}
	}
	return exits, ""
}
