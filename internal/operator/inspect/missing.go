package inspect

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-sm/weft/internal/operator/api"
	"github.com/weft-sm/weft/internal/telemetry/status"
	"github.com/weft-sm/weft/internal/text/exit"
	"github.com/weft-sm/weft/internal/text/plain"
)

// missingCables is the status's, read once.
func (f *Fabric) missingCables() []status.Cable {
	if f.missing == nil {
		f.missing = append([]status.Cable{}, f.Status.Missing()...)
	}
	return f.missing
}

// remembered names an end by what its node is called now, or else was last.
func (f *Fabric) remembered(e status.CableEnd) api.Port {
	if f.Has(e.GUID) {
		return f.Name(e.Place)
	}
	return api.Port{Node: api.Node{Name: plain.Text(f.Names.Name(e.GUID, e.Description)), GUID: api.GUID(e.GUID)}, Port: e.Port}
}

// Has reports whether a node is in the fabric.
func (f *Fabric) Has(guid uint64) bool {
	_, present := f.index(guid)
	return present
}

// isGone reports whether an end's switch has left the fabric. A manager that has lost its own link cannot tell.
func (f *Fabric) isGone(e status.CableEnd) bool { return e.Switch && !f.Has(e.GUID) && !f.Isolated() }

func (f *Fabric) isDisabled(c status.Cable) bool {
	return f.unused[c.Ends[0].Place] == disabled || f.unused[c.Ends[1].Place] == disabled
}

// Missing lists the switches, hosts and cables that are expected but gone.
func (f *Fabric) Missing() api.Missing {
	m := api.Missing{Switches: []api.MissingSwitch{}, Hosts: []api.MissingCable{}, Cables: []api.MissingCable{}}
	switches := map[uint64]*api.MissingSwitch{}
	for _, c := range f.missingCables() {
		from := func(i int) api.MissingCable {
			return api.MissingCable{
				Port: f.remembered(c.Ends[i]), Peer: f.remembered(c.Ends[1-i]), Since: c.Since, PeerMissing: f.isGone(c.Ends[1-i]), Disabled: f.isDisabled(c),
			}
		}
		if !c.Ends[1].Switch {
			m.Hosts = append(m.Hosts, from(1))
		} else if !f.isGone(c.Ends[0]) && !f.isGone(c.Ends[1]) {
			m.Cables = append(m.Cables, from(0))
		}
		for i, e := range c.Ends {
			if !f.isGone(e) {
				continue
			}
			sw := cmp.Or(switches[e.GUID], &api.MissingSwitch{Node: f.remembered(e).Node})
			if switches[e.GUID] = sw; c.Since.After(sw.Since) {
				sw.Since = c.Since
			}
			if c.Ends[1].Switch {
				sw.Cables = append(sw.Cables, from(i))
			} else {
				sw.Hosts++
			}
		}
	}
	for _, sw := range switches {
		if sw.Cables != nil { // or else another has taken its place
			m.Switches = append(m.Switches, *sw)
		}
	}
	slices.SortFunc(m.Switches, func(a, b api.MissingSwitch) int { return a.Compare(b.Node) })
	slices.SortStableFunc(m.Hosts, func(a, b api.MissingCable) int { return a.Compare(b.Node) })
	return m
}

// missingFaults has none for a cable that is disabled, nor for one whose ends are both out of sight.
func (f *Fabric) missingFaults() (faults []api.Fault) {
	for _, sw := range f.Missing().Switches {
		faults = append(faults, api.Fault{Kind: "switch_missing", Severity: api.Warning, GUID: sw.GUID, Since: sw.Since, Message: fmt.Sprintf(
			"%v is gone or cut off, with %d hosts and %d cables to other switches", sw.Node, sw.Hosts, len(sw.Cables))})
	}
	for _, c := range f.missingCables() {
		if f.isDisabled(c) || f.isGone(c.Ends[0]) && !f.Has(c.Ends[1].GUID) {
			continue
		}
		fault := api.Fault{
			Kind: "cable_down", Severity: api.Warning, GUID: api.GUID(c.Ends[0].GUID), Port: c.Ends[0].Port,
			Message: f.Names.Rename(c.String()) + " is down", Since: c.Since,
		}
		if !c.Ends[1].Switch {
			fault.Kind, fault.Severity = "host_link_down", api.Notice
		}
		faults = append(faults, fault)
	}
	return faults
}

// Locate is Find for a node that may have gone. The name of a server gives all its adapters.
func (f *Fabric) Locate(text string) ([]status.Place, error) {
	e, err := f.Find(text)
	if err == nil && (e.Port != 0 || f.Nodes[e.Node].IsSwitch() || !f.isServer(text, e.Node)) {
		return []status.Place{f.Place(e)}, nil
	}
	text = strings.TrimSpace(text)
	name, port := SplitPort(text)
	if _, isGuest := f.guest(name); isGuest || name == "" || len(text) > maxQuery {
		return nil, err
	}
	var places []status.Place
	for _, e := range f.candidates(name) {
		if int(port) >= len(f.Nodes[e.Node].Ports) || f.Nodes[e.Node].IsSwitch() {
			return nil, err
		}
		places = append(places, status.Place{GUID: f.Place(e).GUID, Port: port})
	}
	guid, isGUID := ParseGUID(name)
	for _, end := range f.formerEnds() {
		at := status.Place{GUID: end.GUID, Port: port}
		if !f.Has(end.GUID) && isNamed(f.remembered(end).Node, name) && !slices.Contains(places, at) {
			places = append(places, at)
		}
	}
	switch {
	case len(places) > mostAdapters:
		return nil, exit.BadInput(fmt.Errorf("%q fits %d nodes; give a full name, a GUID or a LID", name, len(places)))
	case places == nil && isGUID && guid != 0:
		return []status.Place{{GUID: guid, Port: port}}, nil
	case places == nil:
		return nil, err
	}
	return places, nil
}

// isNamed reports whether text is a node's GUID or, if it is no GUID, its name or short name.
func isNamed(n api.Node, text string) bool {
	if guid, isGUID := ParseGUID(text); isGUID {
		return guid == uint64(n.GUID)
	}
	return strings.EqualFold(n.Name, text) || isShortFor(text, n.Name)
}

// goneMatches lists the switches and hosts that have gone, and are wanted.
func (f *Fabric) goneMatches(wanted func(api.Node) bool) (matches []api.Match) {
	m := f.Missing()
	for _, sw := range m.Switches {
		if wanted(sw.Node) {
			matches = append(matches, api.Match{Node: sw.Node, Type: "switch", Switch: sw.GUID, LastAt: &sw.Cables[0].Peer, MissingSince: sw.Since})
		}
	}
	for _, host := range m.Hosts {
		if !f.Has(uint64(host.GUID)) && wanted(host.Node) {
			matches = append(matches, api.Match{Node: host.Node, Type: "ca", Switch: host.Peer.GUID, LastAt: &host.Peer, MissingSince: host.Since})
		}
	}
	return matches
}

// mostAdapters is more than any server has.
const mostAdapters = 64

// isServer reports whether text is only the first word of a node's name, which others may share that have gone.
func (f *Fabric) isServer(text string, node int32) bool {
	first, _, longer := strings.Cut(f.Node(node).Name, " ")
	return longer && strings.EqualFold(first, strings.TrimSpace(text))
}

// formerEnds lists the ends of the cables that are missed or disabled.
func (f *Fabric) formerEnds() (ends []status.CableEnd) {
	for _, c := range f.missingCables() {
		ends = append(ends, c.Ends[:]...)
	}
	for _, d := range f.State.Disabled {
		ends = append(ends, d.Ends[:]...)
	}
	return slices.DeleteFunc(ends, func(e status.CableEnd) bool { return e.GUID == 0 })
}

// PeerOf returns where a port leads, or last did.
func (f *Fabric) PeerOf(at status.Place) (status.Place, bool) {
	if e, present := f.end(at); present && f.Port(e).Linked() {
		return f.Place(f.Port(e).Peer), true
	}
	f.remember()
	peer, known := f.formerPeers[at]
	return peer, known
}

// remember indexes the cables that are missed or disabled.
func (f *Fabric) remember() {
	if f.formerPeers != nil {
		return
	}
	f.formerPeers, f.formerNames, f.downSince = map[status.Place]status.Place{}, map[uint64]string{}, map[status.Place]time.Time{}
	enter := func(ends [2]status.CableEnd) {
		for i, e := range ends {
			if f.formerNames[e.GUID] = e.Description; ends[1].GUID != 0 {
				f.formerPeers[e.Place] = ends[1-i].Place
			}
		}
	}
	for _, d := range f.State.Disabled {
		enter(d.Ends)
	}
	for _, c := range f.missingCables() {
		enter(c.Ends)
		f.downSince[c.Ends[0].Place], f.downSince[c.Ends[1].Place] = c.Since, c.Since
	}
}

// Remembers reports whether a node is at a cable that is missed or disabled.
func (f *Fabric) Remembers(guid uint64) bool {
	f.remember()
	_, known := f.formerNames[guid]
	return known
}
